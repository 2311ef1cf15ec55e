/* All PEs wait for a sleeper in each kind of wait, and must use less than 5% of a CPU meanwhile. */
#include "../check.h"

#include <time.h>

#define SLEEP_US 700000

static long lock, flag, turns[64], taken;

static double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void in_barrier(void) {
    if (me == 0) usleep(SLEEP_US);
    shmem_barrier_all();
}

/* A plain store where there is a mapping. */
static void for_store(void) {
    if (me != 0) return shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    usleep(SLEEP_US);
    for (int pe = 1; pe < pes; pe++) {
        volatile long *theirs = shmem_ptr(&flag, pe);
        if (theirs) *theirs = 1;
        else shmem_long_p(&flag, 1, pe);
    }
}

static void for_lock(void) {
    if (me == 0) usleep(SLEEP_US);
    else shmem_set_lock(&lock);
    shmem_clear_lock(&lock);
}

static void waits_lightly(const char *name, void (*wait)(void)) {
    shmem_barrier_all();
    double cpu = seconds(CLOCK_PROCESS_CPUTIME_ID), wall = seconds(CLOCK_MONOTONIC);
    wait();
    double share = (seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (seconds(CLOCK_MONOTONIC) - wall);
    if (share >= 0.05) fprintf(stderr, "PE %d used %.2f%% %s\n", me, 100 * share, name);
}

/* Sleepers get the lock in the order in which they asked. A PE asks once the one before it is in the
 * queue, which shows as a change in some PE's copy of the lock. */
static long queue_state(void) {
    long sum = 0;
    for (int pe = 0; pe < pes; pe++) sum += shmem_long_atomic_fetch(&lock, pe) & 0xffffffff;
    return sum;
}

static void first_come_first_served(void) {
    static long may_ask;
    shmem_barrier_all();
    if (me != 0) shmem_long_wait_until(&may_ask, SHMEM_CMP_EQ, 1);
    shmem_set_lock(&lock);
    for (int pe = pes - 1; me == 0 && pe > 0; pe--) {
        long before = queue_state();
        shmem_long_atomic_set(&may_ask, 1, pe);
        while (queue_state() == before) usleep(2000);
    }
    shmem_long_p(&turns[shmem_long_atomic_fetch_inc(&taken, 0)], me, 0);
    shmem_clear_lock(&lock);
    shmem_barrier_all();
    for (int turn = 1; me == 0 && turn < pes; turn++) CHECK(turns[turn] == pes - turn);
}

int main(void) {
    begin();
    if (me == 0) shmem_set_lock(&lock);
    waits_lightly("in a barrier", in_barrier);
    waits_lightly("for a store", for_store);
    waits_lightly("for a lock", for_lock);
    first_come_first_served();
    return end();
}
