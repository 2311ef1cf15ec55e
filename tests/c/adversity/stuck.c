/* A job that gets stuck in the way that the argument names. PE 0 prints a line when all are about to.
 * With a second argument, each PE has another thread. */
#include "../check.h"

#include <pthread.h>
#include <signal.h>

static long lock, flag = -3, work_sync[SHMEM_SYNC_SIZE];
static unsigned flags[4] = {1, 1, 0, 0};

static void compute(void) {
    for (;;) pause();
}

static void *beside(void *nothing) {
    compute();
    return nothing;
}

int main(int argc, char **argv) {
    CHECK(argc >= 2);
#define ON(NAME) if (!strcmp(argv[1], NAME))
    ON("init") if (atoi(getenv("CULVERT_RANK")) == 1) compute();
    begin();
    long *heap = shmem_calloc(4, sizeof(long));
    pthread_t thread;
    if (argc > 2) CHECK(pthread_create(&thread, NULL, beside, NULL) == 0);
    ON("variously") if (me == 2) shmem_set_lock(&lock);
    ON("keeps") if (me == 1) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 0) puts("stuck"), fflush(stdout);
    ON("variously") {
        if (me == 2) shmem_long_wait_until(&flag, SHMEM_CMP_GE, 5);
        if (me >= 3 && me <= 5) shmem_set_lock(&lock);
        if (me == 6) shmem_uint_wait_until_all(flags, 4, NULL, SHMEM_CMP_EQ, 1);
        if (me == 7) shmem_long_wait_until(heap, SHMEM_CMP_NE, 0);
        if (me == 8) compute();
        if (me == 9)
            while (!shmem_long_test(heap, SHMEM_CMP_NE, 0)) continue;
    }
    ON("stopped") if (me == 1) raise(SIGSTOP);
    ON("teams") {
        if (me == 3) compute();
        shmem_barrier(me % 2, 1, pes / 2, work_sync);
    }
    ON("leaves") {
        if (me == 1) return 0;
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 0);
    }
    ON("keeps") {
        if (me == 1) return 0;
        shmem_set_lock(&lock);
    }
    ON("skips") if (me == 1) shmem_finalize();
    ON("sum") {
        if (me == 1) compute();
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, heap, &flag, 1);
    }
    ON("roots") shmem_long_broadcast(SHMEM_TEAM_WORLD, heap, &flag, 1, next);
    shmem_barrier_all();
    return end();
}
