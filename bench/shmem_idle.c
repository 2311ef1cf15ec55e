/* Half a round trip of puts, beside idle PEs. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <limits.h>
#include <shmem.h>

#include "idle.h"

#define FINISHED LONG_MAX

static long *ball, *greetings, turn;

static double pingpong(long n) {
    double started = now_ns();
    for (long i = 0; i < n; i++) {
        shmem_long_p(ball, ++turn, 1);
        shmem_long_wait_until(ball, SHMEM_CMP_EQ, turn);
    }
    return (now_ns() - started) / 2;
}

static void answer(void) {
    for (;;) {
        shmem_long_wait_until(ball, SHMEM_CMP_GE, ++turn);
        if (*ball == FINISHED) return;
        shmem_long_p(ball, turn, 0);
    }
}

int main(int argc, char **argv) {
    shmem_init();
    int me = shmem_my_pe(), npes = shmem_n_pes();
    ball = shmem_calloc(1, 256), greetings = shmem_calloc(1, 256);
    CHECK(npes >= ACTIVE && ball && greetings);
    for (int pe = 0; pe < ACTIVE; pe++) shmem_long_atomic_fetch_inc(greetings, pe);
    shmem_barrier_all();
    CHECK(me >= ACTIVE || *greetings == npes);
    if (me < ACTIVE) pin_rank(me, ACTIVE), usleep(SETTLING_US);
    if (me == 0) {
        print_row("pingpong", median_ns(pingpong));
        for (int pe = 1; pe < npes; pe++) shmem_long_p(ball, FINISHED, pe);
    } else if (me == 1) {
        answer();
    } else if (idles_asleep(argc, argv)) {
        while (!shmem_long_test(ball, SHMEM_CMP_EQ, FINISHED)) usleep(NAP_US);
    }
    shmem_barrier_all();
    shmem_finalize();
    return 0;
}
