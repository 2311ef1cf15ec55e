/* Shared by the programs that bench/counts runs under callgrind. */
#ifndef BENCH_COUNTED_H
#define BENCH_COUNTED_H
#include <valgrind/callgrind.h>

#include "timing.h"

#define CALLS 15
/* Few enough that a ring has room for all the messages. bench/counts has the same number. */
#define BURST 32

/* Defines count_ROW, which makes the operation BURST times, with the number `i`, and dumps what they executed.
 * Callgrind collects only in functions named counted_*. */
#define COUNTED(row, operation)                                 \
    __attribute__((noinline)) static void counted_##row(void) { \
        for (long i = 0; i < BURST; i++) {                      \
            operation;                                          \
            EACH_TIME();                                        \
        }                                                       \
    }                                                           \
    static void count_##row(void) {                             \
        counted_##row();                                        \
        CALLGRIND_DUMP_STATS_AT(#row);                          \
    }
#endif
