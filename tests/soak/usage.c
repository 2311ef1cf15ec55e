/* Whether this rank's use of the system stays flat: the least of the run's last fifth is compared with the
 * most of its first half. So buffers that are in use just then are not taken for leaks. */
#include "soak.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* In a shorter run, pools and connections may not have reached their size by half time. */
enum { FEWEST_ROUNDS = 200 };
/* In a shorter one, a connection may yet meet its first long frame, so memory gets a wider allowance. */
enum { SETTLED_ROUNDS = 3000, WIDER = 4 };

enum { PRIVATE, SHARED, DESCRIPTORS, MAPPINGS, THREADS, MEASURES };

static struct measure {
    const char *name;
    long allowance, early, late;
} measures[MEASURES] = {
    {"KiB private", 2048, 0, -1},
    /* The pages of a neighbour's pool count from when they are first read. */
    {"KiB shared", 16384, 0, -1},
    {"descriptors", 0, 0, -1},
    {"mappings", 8, 0, -1},
    {"threads", 0, 0, -1},
};

static long count_lines(const char *path, long values[MEASURES]) {
    FILE *file = fopen(path, "r");
    if (!file) fail("cannot read %s", path);
    long lines = 0;
    for (char line[512]; fgets(line, sizeof line, file); lines++) {
        sscanf(line, "RssAnon: %ld", &values[PRIVATE]);
        sscanf(line, "RssShmem: %ld", &values[SHARED]);
        sscanf(line, "Threads: %ld", &values[THREADS]);
    }
    fclose(file);
    return lines;
}

void usage_sample(double fraction_of_run) {
    long values[MEASURES] = {0};
    count_lines("/proc/self/status", values);
    values[MAPPINGS] = count_lines("/proc/self/maps", values);
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors) fail("cannot list /proc/self/fd");
    while (readdir(descriptors)) values[DESCRIPTORS]++;
    closedir(descriptors);
    for (int i = 0; i < MEASURES; i++) {
        struct measure *measure = &measures[i];
        if (fraction_of_run < 0.5 && values[i] > measure->early) measure->early = values[i];
        if (fraction_of_run > 0.8 && (measure->late < 0 || values[i] < measure->late))
            measure->late = values[i];
    }
}

void usage_judge(void) {
    if (round_number < SETTLED_ROUNDS) measures[PRIVATE].allowance *= WIDER;
    if (me == 0) printf("%" PRIu64 " rounds", round_number);
    for (struct measure *measure = measures; measure < measures + MEASURES; measure++) {
        if (round_number >= FEWEST_ROUNDS && measure->late > measure->early + measure->allowance)
            fail("it has grown from %ld to %ld %s", measure->early, measure->late, measure->name);
        if (me == 0) printf(", %ld to %ld %s", measure->early, measure->late, measure->name);
    }
    if (me == 0) puts(round_number < FEWEST_ROUNDS ? "; too few rounds to judge" : "");
    fflush(stdout);
}
