/* Shared by the size sweeps, which take: MILLISECONDS SIZE,SIZE,... SERIES... A row is "SERIES/BYTES
 * NANOSECONDS": the median time of one operation over batches of about MILLISECONDS. */
#ifndef BENCH_SWEEP_H
#define BENCH_SWEEP_H
#include "timing.h"

#define MOST_SIZES 1024
#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])
/* Data repeats after a prime number of words, so that a misplaced block shows, and memcmp can check it. */
#define PERIOD_WORDS 251
#define PERIOD (PERIOD_WORDS * sizeof(float))
/* No pattern holds this byte. */
#define BLANK 0xff

static double batch_ns;
static size_t sizes[MOST_SIZES], size_count, largest;

/* The row being measured. */
static size_t bytes;
static int seed;

typedef struct {
    const char *name;
    /* Only multiples of the unit, up to the limit, are measured. */
    size_t unit, limit;
    void (*prepare)(void);
    double (*batch)(long);
    void (*check)(void);
} Series;

static inline void read_arguments(int argc, char **argv) {
    if (argc < 3 || (batch_ns = atof(argv[1]) * 1e6) <= 0) {
        fprintf(stderr, "usage: %s MILLISECONDS SIZE,SIZE,... [SERIES]...\n", argv[0]);
        exit(2);
    }
    for (char *word = strtok(argv[2], ","); word; word = strtok(NULL, ",")) {
        size_t size = strtoull(word, NULL, 10);
        CHECK(size > 0 && size_count < MOST_SIZES);
        sizes[size_count++] = size;
        if (size > largest) largest = size;
    }
}

/* Copies the first period over the rest. */
static inline void repeat_period(char *data, size_t size) {
    for (size_t have = PERIOD; have < size; have *= 2)
        memcpy(data + have, data, have < size - have ? have : size - have);
}

static inline int is_periodic(const char *data, size_t size) {
    return size <= PERIOD || memcmp(data, data + PERIOD, size - PERIOD) == 0;
}

static inline char pattern_byte(size_t offset, int owner) {
    return (char)((offset + seed + 17 * owner) % PERIOD_WORDS);
}

static inline void fill(char *data, size_t size, int owner) {
    for (size_t i = 0; i < size && i < PERIOD; i++) data[i] = pattern_byte(i, owner);
    repeat_period(data, size);
}

static inline int holds(const char *data, size_t size, int owner) {
    for (size_t i = 0; i < size && i < PERIOD; i++)
        if (data[i] != pattern_byte(i, owner)) return 0;
    return is_periodic(data, size);
}

/* Small whole numbers, whose sum is exact in any order. */
static inline void fill_terms(char *data, size_t size, int rank) {
    for (size_t i = 0; i < size / sizeof(float) && i < PERIOD_WORDS; i++)
        ((float *)data)[i] = i + seed + rank;
    repeat_period(data, size);
}

static inline int holds_sums(const char *data, size_t size, int ranks) {
    for (size_t i = 0; i < size / sizeof(float) && i < PERIOD_WORDS; i++)
        if (((const float *)data)[i] != ranks * (i + seed) + ranks * (ranks - 1) / 2) return 0;
    return is_periodic(data, size);
}

/* Like median_ns, but in about seven times batch_ns, or in four operations if those take longer. */
static inline double brief_median_ns(double (*batch)(long)) {
    long n = 1;
    batch(n);
    double ns = batch(n), each[ROUNDS];
    while (ns < batch_ns / 2) {
        n *= ns < batch_ns / 16 ? 8 : 2;
        ns = batch(n);
    }
    int rounds = ns > 2 * batch_ns && n == 1 ? 3 : ROUNDS;
    each[0] = ns / n;
    for (int round = 1; round < rounds; round++) each[round] = batch(n) / n;
    qsort(each, rounds, sizeof each[0], ascending);
    return each[rounds / 2];
}

static inline const char *row_name(const char *series) {
    static char name[64];
    snprintf(name, sizeof name, "%s/%zu", series, bytes);
    return name;
}

static inline void sweep(const Series *series, int rank) {
    for (size_t i = 0; i < size_count; i++) {
        bytes = sizes[i];
        if (bytes % series->unit || bytes > series->limit) continue;
        seed = (seed + 1) % PERIOD_WORDS;
        series->prepare();
        double ns = brief_median_ns(series->batch);
        series->check();
        if (rank == 0) print_row(row_name(series->name), ns);
    }
}

static inline void sweep_named(const Series *all, size_t count, int rank, int argc, char **argv) {
    for (int i = 3; i < argc; i++) {
        const Series *series = all;
        while (series < all + count && strcmp(series->name, argv[i]) != 0) series++;
        if (series == all + count) {
            fprintf(stderr, "%s: there is no series %s\n", argv[0], argv[i]);
            exit(2);
        }
        sweep(series, rank);
    }
}
#endif
