/* The last PE does what the argument names, while the others wait, compute and keep it busy. */
#include "check.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>

static long word, never, lock, work_sync[SHMEM_SYNC_SIZE];
static const long constant = 1;

static void stay_busy(void) {
    if (me % 4 == 0)
        for (;;) shmem_long_atomic_fetch_inc(&word, pes - 1);
    if (me % 4 == 1) shmem_barrier_all();
    if (me % 4 == 2) shmem_long_wait_until(&never, SHMEM_CMP_NE, 0);
    for (;;) __asm__ volatile("");
}

static void *heap_at_exit;

static void clean_up(void) {
    shmem_free(heap_at_exit);
    shmem_finalize();
    printf(", cleaned up");
}

static void checkpoint(int signal_number) { _exit(write(1, "saved\n", 6) == 6 ? 0 : signal_number); }

static void slow_checkpoint(int signal_number) { poll(NULL, 0, 200), checkpoint(signal_number); }

static void *take_signals(void *unused) {
    for (;;) pause();
    return unused;
}

/* The main thread goes on meanwhile, and finds its peers gone. */
static void checkpoint_in_a_thread(void) {
    pthread_t thread;
    sigset_t term;
    signal(SIGTERM, slow_checkpoint);
    CHECK(pthread_create(&thread, NULL, take_signals, NULL) == 0);
    sigemptyset(&term), sigaddset(&term, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &term, NULL);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
#define ON(NAME) if (!strcmp(argv[1], NAME))
    long local = 0;
    ON("before-init") shmem_long_p(&word, 1, 0);
    ON("never-inits") if (atoi(getenv("CULVERT_RANK")) == atoi(getenv("CULVERT_SIZE")) - 1) return 0;
    begin();
    int is_last = me == pes - 1;
    long *heap = shmem_calloc(4, sizeof(long)), *volatile null = NULL;
    ON("nobody-finalizes") {
        /* The last PE is long gone from main when PE 0 reads its memory. */
        *heap = me;
        shmem_barrier_all();
        if (me == 1) usleep(900000), shmem_long_p(&word, 1, 0);
        if (me == 0) shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1), printf("%ld\n", shmem_long_g(heap, pes - 1));
        return 0;
    }
    ON("init-again-too-late") {
        signal(SIGTERM, checkpoint);
        shmem_finalize();
        if (is_last) usleep(500000), shmem_init();
        return 0;
    }
    ON("exhausted") {
        CHECK(!shmem_malloc((size_t)1 << 40) && !shmem_calloc(SIZE_MAX / 2, 4) && shmem_malloc(8));
        return end();
    }
    ON("after-finalize") shmem_finalize(), shmem_long_p(heap, 1, 0);
    ON("sizes-differ") shmem_broadcast64(heap, &word, is_last, 0, 0, 0, pes, work_sync), shmem_barrier_all();
    ON("finalize-early") is_last ? shmem_finalize() : me ? shmem_barrier_all() : shmem_long_wait_until(&never, SHMEM_CMP_NE, 0);
    ON("exit-0-awaited") is_last ? exit(0) : shmem_long_wait_until(&never, SHMEM_CMP_NE, 0);
    ON("announce") if (me == 1) signal(SIGTERM, checkpoint);
    ON("slow-checkpoint") if (me == 1) checkpoint_in_a_thread();
    printf("unfinished %d", me);
    shmem_barrier_all();
    /* A PE that is blocked reading holds the lock of its newest stream. */
    int silent[2];
    ON("global-exit-7") if (me == 2 && pipe(silent) == 0) getc(fdopen(silent[0], "r"));
    if (!is_last) stay_busy();

    ON("crash") raise(SIGSEGV);
    ON("kill") raise(SIGKILL);
    ON("exit-3") exit(3);
    ON("exit-0") exit(0);
    ON("vanish") _exit(0);
    ON("global-exit-0") heap_at_exit = heap, atexit(clean_up), shmem_global_exit(0);
    ON("global-exit-7") usleep(50000), shmem_global_exit(7);
    ON("announce") puts(""), fflush(stdout), stay_busy();
    ON("slow-checkpoint") puts(""), fflush(stdout), stay_busy();
    ON("pe-too-high") shmem_long_p(heap, 1, pes);
    ON("pe-negative") shmem_long_atomic_fetch_add(&word, 1, -1);
    ON("pe-for-ptr") shmem_ptr(heap, 99);
    ON("stack") shmem_long_g(&local, 0);
    ON("malloc") shmem_putmem(malloc(8), &local, 8, 0);
    ON("constant") shmem_long_p((long *)&constant, 2, 0);
    ON("overrun") shmem_getmem(&local, heap, (size_t)1 << 40, 0);
    ON("overflow") shmem_long_put(heap, &local, SIZE_MAX / 4, 0);
    ON("null") shmem_long_get(null, heap, 1, 0);
    ON("misaligned") shmem_int_atomic_add((int *)((char *)heap + 2), 1, me);
    ON("stride") shmem_long_iput(heap, &local, 0, 1, 2, 0);
    ON("stride-overrun") shmem_long_iget(&local, heap, 1, 1L << 40, 2, 0);
    ON("wait-on-stack") shmem_long_wait_until(&local, SHMEM_CMP_EQ, 1);
    ON("comparison") shmem_long_wait_until(heap, 17, 1);
    ON("free") shmem_free(heap + 1);
    ON("lock-twice") shmem_set_lock(&lock), shmem_set_lock(&lock);
    ON("unlock") shmem_clear_lock(&lock);
    ON("set-too-large") shmem_barrier(0, 1, pes, work_sync);
    ON("not-a-member") shmem_barrier(0, 0, 2, work_sync);
    ON("root") shmem_broadcast64(heap, &word, 1, pes, 0, 0, pes, work_sync);
    ON("overlap") shmem_long_sum_to_all(heap, heap + 1, 2, 0, 0, pes, &local, work_sync);
    ON("negative-count") shmem_long_sum_to_all(heap, heap, -4, 0, 0, pes, &local, work_sync);
    CHECK(!"the job went on");
}
