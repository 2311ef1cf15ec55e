/* OpenSHMEM against size, through the 1.4 API alone. Puts and gets go from PE 0 to the last PE. The size of a
 * collective is that of one PE's block. The heap must hold the largest size twice for each PE, and twice
 * more. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <shmem.h>

#include "sweep.h"

static int me, npes, last;
static char *source, *target;
static float *reduce_work[2];
static long *psync[2];
static double started, *elapsed;

static void start(void) {
    shmem_barrier_all();
    started = now_ns();
}

/* PE 0's time, returned on every PE. */
static double stop(void) {
    if (me == 0) *elapsed = now_ns() - started;
    shmem_barrier_all();
    return shmem_double_g(elapsed, 0);
}

static void prepare_block(void) {
    fill(source, bytes, me);
    memset(target, BLANK, bytes);
}

static double put(long n) {
    start();
    for (long i = 0; me == 0 && i < n; i++) {
        shmem_putmem(target, source, bytes, last);
        shmem_quiet();
    }
    return stop();
}

static double put_stream(long n) {
    start();
    for (long i = 0; me == 0 && i < n; i++) {
        shmem_putmem_nbi(target, source, bytes, last);
        EACH_TIME();
    }
    shmem_quiet();
    return stop();
}

static void check_from_first(void) { CHECK(me != last || holds(target, bytes, 0)); }

static double get(long n) {
    start();
    for (long i = 0; me == 0 && i < n; i++) {
        shmem_getmem(target, source, bytes, last);
        EACH_TIME();
    }
    return stop();
}

static void check_from_last(void) { CHECK(me != 0 || holds(target, bytes, last)); }

static double barrier(long n) {
    start();
    for (long i = 0; i < n; i++) shmem_barrier_all();
    return stop();
}

static void no_data(void) {}

/* Includes a barrier: without one the root may run ahead and nothing is measured. */
static double broadcast(long n) {
    start();
    for (long i = 0; i < n; i++) {
        shmem_broadcast32(target, source, bytes / 4, 0, 0, 0, npes, psync[i & 1]);
        shmem_barrier_all();
    }
    return stop();
}

static void prepare_reduce(void) {
    fill_terms(source, bytes, me);
    memset(target, BLANK, bytes);
}

/* The targets alternate, since a library may keep partial sums there. */
static double reduce(long n) {
    start();
    for (long i = 0; i < n; i++)
        shmem_float_sum_to_all((float *)(target + (i & 1) * bytes), (float *)source, (int)(bytes / 4), 0, 0,
                               npes, reduce_work[i & 1], psync[i & 1]);
    return stop();
}

static void check_reduce(void) { CHECK(holds_sums(target, bytes, npes)); }

/* Block `to` of PE `from` has the pattern of `from + to * npes`. */
static void prepare_blocks(void) {
    for (int to = 0; to < npes; to++) fill(source + to * bytes, bytes, me + to * npes);
    memset(target, BLANK, npes * bytes);
}

static void check_blocks(int to) {
    for (int from = 0; from < npes; from++) CHECK(holds(target + from * bytes, bytes, from + to * npes));
}

static double fcollect(long n) {
    start();
    for (long i = 0; i < n; i++) shmem_fcollect32(target, source, bytes / 4, 0, 0, npes, psync[i & 1]);
    return stop();
}

static void check_fcollect(void) { check_blocks(0); }

static double alltoall(long n) {
    start();
    for (long i = 0; i < n; i++) shmem_alltoall32(target, source, bytes / 4, 0, 0, npes, psync[i & 1]);
    return stop();
}

static void check_alltoall(void) { check_blocks(me); }

static void *allocate(size_t size) {
    void *memory = shmem_align(4 * KIB, size);
    CHECK(memory != NULL);
    return memory;
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    shmem_init();
    me = shmem_my_pe(), npes = shmem_n_pes(), last = npes - 1;
    CHECK(npes >= 2);
    pin_rank(me, npes);
    source = allocate(npes * largest), target = allocate(npes * largest), elapsed = allocate(sizeof *elapsed);
    for (int k = 0; k < 2; k++) {
        reduce_work[k] = allocate(largest / 2 + (1 + SHMEM_REDUCE_MIN_WRKDATA_SIZE) * sizeof(float));
        psync[k] = allocate(SHMEM_SYNC_SIZE * sizeof(long));
        for (int i = 0; i < SHMEM_SYNC_SIZE; i++) psync[k][i] = SHMEM_SYNC_VALUE;
    }
    const Series series[] = {
        {"put", 1, largest, prepare_block, put, check_from_first},
        {"put_stream", 1, largest, prepare_block, put_stream, check_from_first},
        {"get", 1, largest, prepare_block, get, check_from_last},
        {"barrier", 1, largest, no_data, barrier, no_data},
        {"broadcast", 4, largest, prepare_block, broadcast, check_from_first},
        {"reduce", 4, largest, prepare_reduce, reduce, check_reduce},
        {"fcollect", 4, largest, prepare_blocks, fcollect, check_fcollect},
        {"alltoall", 4, largest, prepare_blocks, alltoall, check_alltoall},
    };
    sweep_named(series, COUNT_OF(series), me, argc, argv);
    shmem_finalize();
    return 0;
}
