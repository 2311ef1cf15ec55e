/* The heap, static variables, shmem_ptr and fork. Run with SHMEM_SYMMETRIC_SIZE=1.5m.
 * Arguments: how many PEs share a mapped heap, how many share mapped static variables, and optionally
 * "threaded", to have a thread running before shmem_init. */
#include "check.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define HEAP (3 << 19)
#define HUGE (1 << 30)

static long initialised = 42, set_early, untouched, preparing, is_child;
static char huge[HUGE];

static void *idle(void *unused) {
    pause();
    return unused;
}

static void prepare_fork(void) { preparing++; }
static void enter_child(void) { is_child = 1; }

static long resident_kib(void) {
    long pages = -1;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

/* Whether a core dump would leave the address out. */
static int is_undumped(void *address) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    char line[1024];
    uintptr_t start, end;
    int inside = 0, undumped = 0;
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2) inside = start <= (uintptr_t)address && (uintptr_t)address < end;
        if (inside && !strncmp(line, "VmFlags:", 8)) undumped = strstr(line, " dd") != NULL;
    }
    fclose(maps);
    return undumped;
}

static void pointers(long *object, int group) {
    *object = -1;
    shmem_barrier_all();
    for (int pe = 0; pe < pes; pe++) {
        CHECK((shmem_ptr(object, pe) != NULL) == (pe / group == me / group));
        CHECK(shmem_addr_accessible(object, pe) && shmem_pe_accessible(pe));
    }
    long *theirs = shmem_ptr(object, next);
    theirs ? (void)(*theirs = me) : shmem_long_p(object, me, next);
    shmem_barrier_all();
    CHECK(*object == previous && shmem_ptr(object, me) == object);
    CHECK(!shmem_ptr(&theirs, me) && !shmem_addr_accessible(&theirs, me) && !shmem_pe_accessible(pes));
}

static void heap(int group) {
    char *first = shmem_malloc(1);
    CHECK(!is_undumped(first) && is_undumped(first + HEAP / 2));
    shmem_free(first);

    char *whole = shmem_malloc(HEAP);
    CHECK(whole && !shmem_malloc(0) && !shmem_calloc(0, 8));
    memset(whole, 1, HEAP);
    shmem_barrier_all();
    shmem_char_p(&whole[HEAP - 1], 2, next);
    shmem_barrier_all();
    CHECK(whole[HEAP - 1] == 2);
    shmem_free(whole);
    shmem_free(NULL);

    char *odd = shmem_malloc(3);
    long *zeroed = shmem_calloc(1000, sizeof(long));
    CHECK((uintptr_t)zeroed % _Alignof(max_align_t) == 0);
    for (int i = 0; i < 1000; i++) CHECK(zeroed[i] == 0);
    pointers(zeroed, group);
    shmem_free(odd), shmem_free(zeroed);
    CHECK(shmem_malloc(HEAP) == whole);
}

/* The child sees the variables as they were at the fork, and neither side sees the other's later stores. */
static void forking(void) {
    int parent_has_written[2], status;
    char byte;
    CHECK(pipe(parent_has_written) == 0 && system("true") == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(parent_has_written[0], &byte, 1) == 1);
        CHECK(initialised == 42 && set_early == me && huge[HUGE / 2] == 9);
        CHECK(preparing == 1 && is_child);
        set_early = 1000;
        if (fork() == 0) exit(set_early == 1000 ? 5 : 6);
        CHECK(wait(&status) > 0);
        exit(WEXITSTATUS(status));
    }
    initialised = 43;
    CHECK(write(parent_has_written[1], "", 1) == 1 && waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 5 && set_early == me && !is_child);
    shmem_barrier_all();
    CHECK(shmem_long_g(&initialised, next) == 43);
}

int main(int argc, char **argv) {
    pthread_t thread;
    CHECK(argc < 4 || pthread_create(&thread, NULL, idle, NULL) == 0);
    /* Sends each PE's later mappings somewhere else, even without ASLR. */
    CHECK(mmap(NULL, (size_t)(getpid() % 97 + 1) << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    set_early = atoi(getenv("CULVERT_RANK"));
    huge[HUGE / 2] = 9;
    CHECK(pthread_atfork(prepare_fork, NULL, enter_child) == 0);
    begin();

    CHECK(shmem_long_g(&initialised, next) == 42 && shmem_long_g(&set_early, next) == next);
    CHECK(shmem_char_g(&huge[HUGE / 2], next) == 9 && shmem_char_g(&huge[HUGE - 1], next) == 0);
    pointers(&untouched, atoi(argv[2]));
    heap(atoi(argv[1]));
    forking();
    CHECK(resident_kib() < HUGE / 1024 / 8);

    /* Calls nest, and the library can start again. */
    shmem_init();
    shmem_finalize();
    CHECK(shmem_long_g(&set_early, next) == next);
    shmem_finalize();
    begin();
    pointers(&untouched, atoi(argv[2]));
    heap(atoi(argv[1]));
    end();
    shmem_free(NULL);
}
