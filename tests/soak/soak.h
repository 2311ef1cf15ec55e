/* A seeded random program, and what it needs from OpenSHMEM or from GASNet-EX.
 *
 * The program knows what every read must return, and synchronises no more than the specification demands.
 * A seed fixes each thread's calls, though not their timing. */
#ifndef SOAK_H
#define SOAK_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_RANKS = 4,
    MAX_THREADS = 3,
    /* Longer than any frame. */
    PLOT = 1200 << 10,
    WORDS = 4,
    LETTERS = 6,
    /* Longer than a message that carries its payload. */
    LETTER = 80 << 10,
    COLLECTED = 16 << 10,
};

/* What only one thread of one rank touches. */
struct plot {
    uint64_t wide[WORDS];
    uint32_t narrow[WORDS];
    unsigned char bytes[PLOT];
};

/* What all threads update at once. Each word has one kind of update. */
enum { SUM, PARITY, TICKETS, SWAPPED, COUNTERS };

/* Each rank has two of these. For OpenSHMEM one is on the heap, and the other is static. */
struct area {
    struct plot plots[MAX_RANKS][MAX_THREADS];
    uint64_t counters[COUNTERS];
    uint64_t flags[MAX_RANKS][MAX_THREADS][LETTERS];
    unsigned char letters[MAX_RANKS][MAX_THREADS][LETTERS][LETTER];
    uint64_t sources[MAX_THREADS][MAX_RANKS * COLLECTED], results[MAX_THREADS][MAX_RANKS * COLLECTED];
};

/* One thread of this rank. */
struct actor {
    int thread;
    uint64_t random;
    /* This thread's team is the ranks that equal this one modulo the stride. */
    int stride;
};

extern int me, ranks, threads;
extern uint64_t seed, round_number;
extern struct area *areas[2];

/* numbers.c */
uint64_t hash(uint64_t a, uint64_t b);
uint64_t draw(uint64_t *random);
static inline size_t below(uint64_t *random, size_t limit) { return draw(random) % limit; }
/* From 1 to `most`. Short ones, and those near a power of two, are likelier. */
size_t draw_length(uint64_t *random, size_t most);
void fill(void *bytes, size_t length, uint64_t key);
void expect_filled(const char *what, const void *bytes, size_t length, uint64_t key);
void expect_bytes(const char *what, const void *found, const void *expected, size_t length);
void expect_value(const char *what, uint64_t found, uint64_t expected);
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

/* plots.c */
void plots_prepare(struct actor *actor);
void plots_step(struct actor *actor);
void plots_finish_round(struct actor *actor);

/* letters.c */
void letters_prepare(struct actor *actor);
void letters_send_next(struct actor *actor);
void letters_look(struct actor *actor);
void letters_finish_round(struct actor *actor);

/* counters.c */
void counters_step(struct actor *actor);
void counters_check(void);

/* collectives.c */
void collectives_step(struct actor *actor, uint64_t *common_random);

/* usage.c */
void usage_sample(double fraction_of_run);
void usage_judge(void);

/* The rest is in openshmem.c and in gasnet.c. A remote address is given as its twin on this rank. Where there
 * are several calls for one purpose, one is drawn. */

/* How far the specification says that an operation has come when its call returns. */
enum stage { STARTED, SOURCE_FREE, COMPLETE };

/* `count` pieces of `length` bytes. They are contiguous here, and `stride` bytes apart at the other rank. */
struct pieces {
    int rank;
    unsigned char *remote;
    size_t length, count, stride;
};

enum operation { FETCH, SWAP, COMPARE_SWAP, ADD, AND, OR, XOR, OPERATIONS };

struct atomic {
    int rank;
    void *word;
    size_t width;
    enum operation operation;
    uint64_t operand, comparand;
    /* Of the word's width. If it is null, the operation is one from SWAP on, and not COMPARE_SWAP. */
    void *result;
};

enum collective { BROADCAST, SUM_TO_ALL, SUM_TO_ONE, GATHER_TO_ALL, ALL_TO_ALL, SCAN, BARRIER, COLLECTIVES };

void api_start(void);
__attribute__((noreturn)) void api_finish(void);
/* Of all ranks, while no other thread runs. */
void api_barrier(void);
uint64_t api_sum(uint64_t share);
void api_make_team(const struct actor *actor, bool replaces_one);

void api_begin_round(struct actor *actor);
void api_end_round(struct actor *actor);
enum stage api_put(struct actor *actor, struct pieces pieces, const void *source);
enum stage api_get(struct actor *actor, struct pieces pieces, void *target);
enum stage api_atomic(struct actor *actor, struct atomic atomic);
/* Orders the thread's writes to each rank. False if there is no such call. */
bool api_fence(struct actor *actor);
/* Completes the thread's operations, or at least those at one rank. */
void api_quiet(struct actor *actor);
void api_quiet_at(struct actor *actor, int rank);
/* Writes the data, and then raises the flag at the same rank by one, to `value`. The source is free only
 * after a quiet. */
void api_deliver(struct actor *actor, struct pieces data, const void *source, uint64_t *flag, uint64_t value);
/* The same without the data. */
void api_raise(struct actor *actor, int rank, uint64_t *flag, uint64_t value);
bool api_is_raised(struct actor *actor, uint64_t *flag, uint64_t value, bool waits);
/* Whatever only this interface has. */
void api_step(struct actor *actor);
/* On `count` words for each member. False if there is no such call. */
bool api_collective(struct actor *actor, enum collective kind, uint64_t *result, uint64_t *source,
                    size_t count, int root);
#endif
