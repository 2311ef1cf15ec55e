/* Usage: PROGRAM SEED SECONDS THREADS
 * Runs rounds until the time is up. In each, the threads take random steps, and the books are checked. */
#include "soak.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { STEPS = 120, ROUNDS_OF_A_TEAM = 8, SECONDS_FOR_A_ROUND = 120 };

int me, ranks, threads;
uint64_t seed, round_number;
struct area *areas[2];

static struct actor actors[MAX_THREADS];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void on_alarm(int signal) {
    (void)signal;
    fail("it hangs");
}

static void take_steps(struct actor *actor) {
    /* All ranks draw the same numbers from this one. */
    uint64_t common = hash(hash(seed, round_number), actor->thread);
    for (int step = 0; step < STEPS; step++) {
        if (below(&common, 30) == 0) collectives_step(actor, &common);
        size_t kind = below(&actor->random, 20);
        if (kind == 0) letters_send_next(actor);
        else if (kind < 4) counters_step(actor);
        else if (kind < 8) api_step(actor);
        else if (kind < 12) letters_look(actor);
        else plots_step(actor);
    }
    plots_finish_round(actor);
    letters_finish_round(actor);
}

static void *act(void *argument) {
    struct actor *actor = argument;
    actor->random = hash(hash(hash(seed, round_number), actor->thread), me);
    api_begin_round(actor);
    if (round_number == 0) plots_prepare(actor), letters_prepare(actor);
    else take_steps(actor);
    api_end_round(actor);
    return NULL;
}

static void run_round(void) {
    pthread_t others[MAX_THREADS];
    alarm(SECONDS_FOR_A_ROUND);
    for (int thread = 0; thread < threads && round_number % ROUNDS_OF_A_TEAM == 0; thread++) {
        actors[thread].thread = thread;
        actors[thread].stride = hash(hash(seed, thread), round_number) % 3 ? 1 : 2;
        api_make_team(&actors[thread], round_number > 0);
    }
    for (int thread = 1; thread < threads; thread++)
        if (pthread_create(&others[thread], NULL, act, &actors[thread]) != 0) fail("cannot start a thread");
    act(&actors[0]);
    for (int thread = 1; thread < threads; thread++) pthread_join(others[thread], NULL);
    api_barrier();
    counters_check();
}

int main(int count, char **arguments) {
    if (count != 4) fail("expected SEED SECONDS THREADS");
    seed = strtoull(arguments[1], NULL, 10), threads = atoi(arguments[3]);
    double seconds = atof(arguments[2]);
    signal(SIGALRM, on_alarm);
    api_start();
    if (ranks > MAX_RANKS || threads < 1 || threads > MAX_THREADS)
        fail("there is room for %d ranks of %d threads", MAX_RANKS, MAX_THREADS);
    run_round();

    double started = now(), passed, sampled = 0;
    do {
        round_number++;
        run_round();
        passed = (now() - started) / seconds;
        if (passed > sampled + 0.005) usage_sample(sampled = passed);
    } while (api_sum(me == 0 && passed < 1));
    usage_judge();
    api_finish();
}
