/* Shared by the test programs. Each PE that gets to the end prints "ok". */
#ifndef CHECK_H
#define CHECK_H
#define _GNU_SOURCE
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                    \
    do {                                                                                    \
        if (!(condition)) {                                                                 \
            fprintf(stderr, "%s:%d: %s: not so: %s\n", __FILE__, __LINE__, __func__, #condition); \
            abort();                                                                        \
        }                                                                                   \
    } while (0)

static int me, pes, next, previous;

static inline void begin(void) {
    shmem_init();
    me = shmem_my_pe(), pes = shmem_n_pes();
    next = (me + 1) % pes, previous = (me + pes - 1) % pes;
}

static inline int end(void) {
    shmem_finalize();
    puts("ok");
    return 0;
}
#endif
