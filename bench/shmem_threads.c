/* The time of one operation when one thread of PE 0 makes them, and when two share the work. Each thread has
 * a CPU, a private context and words of its own on PE 1, which sleeps. It needs
 * --bind-to none. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <shmem.h>
#include <unistd.h>

#include "timing.h"

#define WORDS 512
#define NAP_US 50000

typedef void Loop(shmem_ctx_t context, long *words, long n);

static long *table, *finished;
static pthread_barrier_t gate;

/* The row being measured. */
static Loop *loop;
static int threads;
static long operations_each;
static double started[2], ended[2];

static void put(shmem_ctx_t context, long *words, long n) {
    for (long i = 0; i < n; i++) {
        shmem_ctx_long_p(context, &words[i % WORDS], i, 1);
        EACH_TIME();
    }
    shmem_ctx_quiet(context);
    CHECK(shmem_ctx_long_g(context, &words[(n - 1) % WORDS], 1) == n - 1);
}

static void put_quiet(shmem_ctx_t context, long *words, long n) {
    for (long i = 1; i <= n; i++) {
        shmem_ctx_long_p(context, words, i, 1);
        shmem_ctx_quiet(context);
    }
    CHECK(shmem_ctx_long_g(context, words, 1) == n);
}

static void fetch_add(shmem_ctx_t context, long *words, long n) {
    long first = shmem_ctx_long_g(context, words, 1);
    for (long i = 0; i < n; i++) CHECK(shmem_ctx_long_atomic_fetch_add(context, words, 1, 1) == first + i);
}

/* What the machine allows: two CPUs that share a core gain little. */
static void no_library(shmem_ctx_t context, long *words, long n) {
    (void)context;
    long first = *words;
    for (long i = 0; i < n; i++) CHECK(__atomic_fetch_add(words, 1, __ATOMIC_SEQ_CST) == first + i);
}

static void *work(void *argument) {
    long thread = (long)argument;
    shmem_ctx_t context;
    pin_rank((int)thread, 2);
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &context) == 0);
    pthread_barrier_wait(&gate);
    started[thread] = now_ns();
    loop(context, table + 2 * WORDS * thread, operations_each);
    ended[thread] = now_ns();
    shmem_ctx_destroy(context);
    return NULL;
}

/* From the first start to the last end, so that threads that took turns gain nothing. */
static double batch(long n) {
    pthread_t workers[2];
    operations_each = n;
    pthread_barrier_init(&gate, NULL, threads);
    for (long t = 0; t < threads; t++) CHECK(pthread_create(&workers[t], NULL, work, (void *)t) == 0);
    for (int t = 0; t < threads; t++) pthread_join(workers[t], NULL);
    pthread_barrier_destroy(&gate);
    int other = threads - 1;
    return ended[ended[other] > ended[0]] - started[started[other] < started[0]];
}

int main(int argc, char **argv) {
    int provided;
    CHECK(argc == 2 && (threads = atoi(argv[1])) >= 1 && threads <= 2);
    CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0 && provided == SHMEM_THREAD_MULTIPLE);
    cpu_set_t cpus;
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) >= threads);
    table = shmem_calloc(4 * WORDS, sizeof *table), finished = shmem_calloc(1, sizeof *finished);
    CHECK(shmem_n_pes() == 2 && table && finished);
    const struct {
        const char *name;
        Loop *loop;
    } rows[] = {{"put8_rate", put}, {"put8_quiet", put_quiet}, {"fetch_add", fetch_add},
                {"no_library", no_library}};
    if (shmem_my_pe() == 0) {
        for (size_t r = 0; r < sizeof rows / sizeof rows[0]; r++) {
            loop = rows[r].loop;
            print_row(rows[r].name, median_ns(batch) / threads);
        }
        shmem_long_atomic_set(finished, 1, 1);
    } else {
        while (!shmem_long_test(finished, SHMEM_CMP_EQ, 1)) usleep(NAP_US);
    }
    shmem_finalize();
    return 0;
}
