/* The library leaves its process alone: the code of libc, the signals' dispositions, and the program's own
 * handler for faults. Also a long put with a signal, from a second thread. */
#include "check.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

enum { PAGE = 1 << 16, LONG = 1 << 20, CODE = 64 };

static const char *const OFTEN_PATCHED[] = {"munmap", "mmap", "mremap", "madvise", "brk", "sbrk", "shmdt"};
#define FUNCTIONS (sizeof OFTEN_PATCHED / sizeof *OFTEN_PATCHED)

struct state {
    unsigned char code[FUNCTIONS][CODE];
    void (*handlers[NSIG])(int);
    int flags[NSIG], is_blocked[NSIG];
};

static char *guard;
static volatile sig_atomic_t repairs;
static uint64_t arrived;
static char *target;

static void repair(int number) {
    (void)number;
    repairs++;
    mprotect(guard, PAGE, PROT_READ | PROT_WRITE);
}

static void observe(struct state *state) {
    sigset_t blocked;
    void *libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
    CHECK(libc && pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0);
    memset(state, 0, sizeof *state);
    for (size_t i = 0; i < FUNCTIONS; i++) memcpy(state->code[i], dlsym(libc, OFTEN_PATCHED[i]), CODE);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) != 0) continue;
        state->handlers[number] = action.sa_handler, state->flags[number] = action.sa_flags;
        state->is_blocked[number] = sigismember(&blocked, number);
    }
}

static void *exchange(void *unused) {
    char *source = malloc(LONG);
    for (int round = 1; round <= 4; round++) {
        memset(source, round * pes + me, LONG);
        (round % 2 ? shmem_putmem_signal : shmem_putmem_signal_nbi)(
            target, source, LONG, &arrived, round > 2 ? 1 : round,
            round > 2 ? SHMEM_SIGNAL_ADD : SHMEM_SIGNAL_SET, next);
        shmem_signal_wait_until(&arrived, SHMEM_CMP_EQ, round);
        for (int i = LONG - 1; i >= 0; i -= 63) CHECK(target[i] == round * pes + previous);
        shmem_barrier_all();
    }
    free(source);
    return unused;
}

int main(void) {
    static struct state before, after;
    pthread_t thread;
    guard = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = repair}, NULL) == 0);
    observe(&before);
    begin();
    target = shmem_malloc(LONG);
    CHECK(pthread_create(&thread, NULL, exchange, NULL) == 0 && pthread_join(thread, NULL) == 0);
    *(volatile char *)guard = 1;
    observe(&after);
    CHECK(repairs == 1 && memcmp(&before, &after, sizeof before) == 0);
    return end();
}
