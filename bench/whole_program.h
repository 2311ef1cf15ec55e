/* Included before an example, for every library alike. PE 0 then prints the row "run": the time from a warm-up
 * after shmem_init until all PEs have reached shmem_finalize. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <shmem.h>
#include <stdint.h>

#include "timing.h"

/* A virtual CPU that has been idle, as during a slow start-up, can compute a quarter faster for its first 0.1 s. */
#define WARM_UP_NS 3e8

static double program_started;

/* Open MPI declares the collectives on teams but has not implemented them, so the examples' few calls, all on
 * the world, become those of version 1.4. */
#if SHMEM_MAJOR_VERSION == 1 && SHMEM_MINOR_VERSION < 5
#define MOST_TERMS 4

static long *world_sync;
static void *world_work, *world_terms;

static void prepare_collectives(void) {
    world_sync = shmem_malloc(SHMEM_SYNC_SIZE * sizeof(long));
    world_work = shmem_malloc((MOST_TERMS + SHMEM_REDUCE_MIN_WRKDATA_SIZE) * sizeof(long));
    world_terms = shmem_malloc(MOST_TERMS * sizeof(long));
    CHECK(world_sync && world_work && world_terms);
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++) world_sync[i] = SHMEM_SYNC_VALUE;
}

/* The barrier frees the work arrays of the call before. The copy lets a sum be made in place. */
#define REDUCE_WORLD(routine, target, source, count)                                                  \
    do {                                                                                              \
        CHECK((count) <= MOST_TERMS && sizeof *(source) == sizeof(long));                             \
        shmem_barrier_all();                                                                          \
        memcpy(world_terms, source, (count) * sizeof *(source));                                      \
        routine((void *)(target), world_terms, count, 0, 0, shmem_n_pes(), world_work, world_sync);   \
    } while (0)

#undef shmem_sum_reduce
#undef shmem_fcollect
#define shmem_sum_reduce(team, ...) REDUCE_WORLD(shmem_long_sum_to_all, __VA_ARGS__)
#define shmem_double_max_reduce(team, ...) REDUCE_WORLD(shmem_double_max_to_all, __VA_ARGS__)
#define shmem_fcollect(team, target, source, count) \
    shmem_fcollect32(target, source, (count) * sizeof *(source) / 4, 0, 0, shmem_n_pes(), world_sync)
#else
static void prepare_collectives(void) {}
#endif

static void timed_init(void) {
    shmem_init();
    pin_rank(shmem_my_pe(), shmem_n_pes());
    prepare_collectives();
    for (double began = now_ns(); now_ns() - began < WARM_UP_NS;) {}
    shmem_barrier_all();
    program_started = now_ns();
}

static void timed_finalize(void) {
    shmem_barrier_all();
    if (shmem_my_pe() == 0) print_row("run", now_ns() - program_started);
    shmem_finalize();
}

#define shmem_init timed_init
#define shmem_finalize timed_finalize
