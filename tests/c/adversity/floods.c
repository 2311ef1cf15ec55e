/* With a count, every rank sends every other so many medium requests, which are all answered. Without,
 * threads of rank 0 send to rank 1 for as long as that takes no waiting, while rank 1 does not poll. */
#include "../gasnet/client.h"

#include <pthread.h>
#include <unistd.h>

enum { ASK = 128, ANSWER, NOTE, THREADS = 4, SIZE = 3000 };

static long answers, notes, accepted;
static pthread_barrier_t all_prepared;

static void on_ask(gex_Token_t token, void *bytes, size_t size) {
    gex_AM_ReplyMedium0(token, ANSWER, bytes, size, GEX_EVENT_NOW, 0);
}

static void on_answer(gex_Token_t token, char *bytes, size_t size) {
    (void)token;
    CHECK(size == 500 && bytes[499] == (char)me);
    answers++;
}

static void on_note(gex_Token_t token, char *bytes, size_t size) {
    (void)token;
    CHECK(size == SIZE && bytes[0] == 7 && bytes[SIZE - 1] == 7);
    notes++;
}

static void all_to_all(long count) {
    char payload[500] = {[499] = (char)me};
    for (long sent = 0; sent < count; sent++)
        for (gex_Rank_t step = 1; step < ranks; step++)
            gex_AM_RequestMedium0(world, (me + step) % ranks, ASK, payload, sizeof payload, GEX_EVENT_NOW, 0);
    GASNET_BLOCKUNTIL(answers == count * (ranks - 1));
}

/* All prepare before any commits, so that in the end they are promised the same room. */
static void *send_while_possible(void *unused) {
    for (int turn = 0; turn < 200; turn++) {
        gex_AM_SrcDesc_t prepared =
            gex_AM_PrepareRequestMedium(world, 1, NULL, SIZE, SIZE, NULL, GEX_FLAG_IMMEDIATE, 0);
        pthread_barrier_wait(&all_prepared);
        if (prepared == GEX_AM_SRCDESC_NO_OP) continue;
        memset(gex_AM_SrcDescAddr(prepared), 7, SIZE);
        gex_AM_CommitRequestMedium0(prepared, NOTE, SIZE);
        __atomic_fetch_add(&accepted, 1, __ATOMIC_RELAXED);
    }
    return unused;
}

static void immediate(void) {
    volatile long *total = (volatile long *)mine;
    pthread_t threads[THREADS];
    if (me == 0) {
        /* Rank 1 may still be polling in the barrier, until it says otherwise. */
        while (!*total) usleep(1000);
        pthread_barrier_init(&all_prepared, NULL, THREADS);
        for (int index = 0; index < THREADS; index++)
            pthread_create(&threads[index], NULL, send_while_possible, NULL);
        for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
        CHECK(accepted > 0 && accepted < 100 * THREADS);
        gex_RMA_PutBlockingVal(world, 1, theirs, accepted, sizeof accepted, 0);
    } else {
        gex_RMA_PutBlockingVal(world, 0, theirs, 1, sizeof accepted, 0);
        while (!*total) usleep(1000);
        GASNET_BLOCKUNTIL(notes == *total);
    }
}

int main(int argc, char **argv) {
    gex_AM_Entry_t handlers[] = {
        {ASK, (gex_AM_Fn_t)on_ask, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 0, NULL, NULL},
        {ANSWER, (gex_AM_Fn_t)on_answer, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_MEDIUM, 0, NULL, NULL},
        {NOTE, (gex_AM_Fn_t)on_note, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 0, NULL, NULL},
    };
    start(GASNET_PAGESIZE, handlers, COUNT(handlers));
    if (argc > 1) all_to_all(atol(argv[1]));
    else immediate();
    return finish();
}
