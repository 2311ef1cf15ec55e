/* A short job, with one death in it. It is an OpenSHMEM program, or with -DCLIENT a GASNet client.
 * Arguments: SEED [RANK STAGE MICROSECONDS SIGNAL LAUNCHER]
 * That long after the rank has reached the stage, from 0 to 3, it gets the signal. If LAUNCHER is not 0,
 * that process gets it instead. The time of the signal is printed. Without those arguments, the ranks only
 * dawdle at random. */
#ifndef CLIENT
#define _GNU_SOURCE
#endif
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef CLIENT
#include "../gasnet/client.h"

static void answer(gex_Token_t token) { (void)token; }
static gex_AM_Entry_t handler = {.gex_fnptr = answer, .gex_flags = GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST};

static void initialize(void) { start(GASNET_PAGESIZE, &handler, 1); }

static void communicate(void) {
    gex_AM_RequestShort0(world, previous, handler.gex_index, 0);
    gex_RMA_PutBlockingVal(world, next, theirs, 1, 8, 0);
    barrier();
}

static void finalize(int may_exit) {
    barrier();
    if (may_exit) gasnet_exit(0);
}
#else
#include "../check.h"

static long counter, lock, global, *heap;

static void initialize(void) { begin(), heap = shmem_malloc(sizeof *heap); }

static void communicate(void) {
    shmem_set_lock(&lock);
    shmem_long_atomic_fetch_inc(&counter, next);
    shmem_clear_lock(&lock);
    shmem_long_p(&global, me + 1, next), shmem_long_p(heap, me + 1, next);
    shmem_barrier_all();
    CHECK(global == previous + 1 && *heap == previous + 1);
}

static void finalize(int may_exit) { (void)may_exit, shmem_finalize(); }
#endif

static int is_chosen, fatal_stage, fatal_signal, launcher;
static long delay_us;

static void strike(int unused) {
    (void)unused;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char digits[14] = {[13] = '\n'};
    long milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    for (int place = 12; place >= 0; place--, milliseconds /= 10) digits[place] = '0' + milliseconds % 10;
    if (write(1, digits, sizeof digits) > 0) kill(launcher ? launcher : getpid(), fatal_signal);
}

static void reach(int stage) {
    if (is_chosen && stage == fatal_stage) signal(SIGALRM, strike), ualarm(delay_us, 0);
    if (!fatal_signal || stage == 0) usleep(rand() % 5000);
}

int main(int argc, char **argv) {
    int rank = atoi(getenv("CULVERT_RANK"));
    srand(atoi(argv[1]) + rank);
    if (argc == 7) {
        is_chosen = rank == atoi(argv[2]), fatal_stage = atoi(argv[3]), delay_us = atol(argv[4]);
        fatal_signal = atoi(argv[5]), launcher = atoi(argv[6]);
    }
    /* No two ranks have their memory at the same addresses. */
    size_t shift = (rand() % 100000 + 1) * 4096L;
    if (mmap(NULL, shift, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) abort();
    reach(0);
    reach(1);
    initialize();
    reach(2);
    for (int round = 0; round < (fatal_signal ? 10 : 1); round++) communicate();
    reach(3);
    finalize(!is_chosen);
    /* The job must not be over before the signal. */
    while (is_chosen) pause();
    return 0;
}
