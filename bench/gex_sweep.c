/* GASNet-EX against size, from rank 0 to the last rank, through the documented API alone.
 * Active messages stop at the library's own limit. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "gex_job.h"
#include "sweep.h"

enum { MEDIUM = FIRST_FREE_HANDLER, MEDIUM_ONE_WAY, LONG };

static char *local_block;
static volatile long arrivals;
static double started;

/* A payload that nobody read would cost a library that leaves it in the sender's cache nothing. */
static void on_medium_one_way(gex_Token_t token, void *data, size_t size) {
    (void)token;
    CHECK(size == bytes);
    memcpy(mine, data, size);
    arrivals++;
}

static void on_medium(gex_Token_t token, void *data, size_t size) {
    on_medium_one_way(token, data, size);
    on_ping(token);
}

static void on_long(gex_Token_t token, void *data, size_t size) {
    CHECK(size == bytes && data == mine);
    on_ping(token);
}

static void start(void) {
    pongs = arrivals = 0;
    wait_for_all();
    started = now_ns();
}

/* Rank 0's time, returned on every rank. */
static double stop(void) {
    double own = now_ns() - started, shared;
    gex_Event_Wait(gex_Coll_BroadcastNB(team, 0, &shared, &own, sizeof own, 0));
    return shared;
}

static void prepare_send(void) {
    fill(local_block, bytes, me);
    memset(mine, BLANK, bytes);
}

static void check_sent(void) { CHECK(me != last || holds(mine, bytes, 0)); }

static double put(long n) {
    start();
    for (long i = 0; me == 0 && i < n; i++) {
        gex_RMA_PutBlocking(team, last, theirs, local_block, bytes, 0);
        EACH_TIME();
    }
    return stop();
}

static void prepare_get(void) {
    fill(mine, bytes, me);
    memset(local_block, BLANK, bytes);
}

static double get(long n) {
    start();
    for (long i = 0; me == 0 && i < n; i++) {
        gex_RMA_GetBlocking(team, local_block, last, theirs, bytes, 0);
        EACH_TIME();
    }
    return stop();
}

static void check_get(void) { CHECK(me != 0 || holds(local_block, bytes, last)); }

static double medium_round_trip(long n) {
    start();
    for (long i = 1; me == 0 && i <= n; i++) {
        gex_AM_RequestMedium0(team, last, MEDIUM, local_block, bytes, GEX_EVENT_NOW, 0);
        GASNET_BLOCKUNTIL(pongs == i);
    }
    return stop();
}

static double medium_stream(long n) {
    start();
    for (long i = 0; me == 0 && i < n; i++)
        gex_AM_RequestMedium0(team, last, MEDIUM_ONE_WAY, local_block, bytes, GEX_EVENT_NOW, 0);
    if (me == last) GASNET_BLOCKUNTIL(arrivals == n);
    wait_for_all();
    return stop();
}

static double long_round_trip(long n) {
    start();
    for (long i = 1; me == 0 && i <= n; i++) {
        gex_AM_RequestLong0(team, last, LONG, local_block, bytes, theirs, GEX_EVENT_NOW, 0);
        GASNET_BLOCKUNTIL(pongs == i);
    }
    return stop();
}

int main(int argc, char **argv) {
    join_job(&argc, &argv);
    read_arguments(argc, argv);
    pin_rank(me, ranks);
    add_handler(MEDIUM, (gex_AM_Fn_t)on_medium, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM);
    add_handler(MEDIUM_ONE_WAY, (gex_AM_Fn_t)on_medium_one_way, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM);
    add_handler(LONG, (gex_AM_Fn_t)on_long, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_LONG);
    CHECK(posix_memalign((void **)&local_block, 4 * KIB, largest) == 0);
    attach_segment(largest);
    const Series series[] = {
        {"put", 1, largest, prepare_send, put, check_sent},
        {"get", 1, largest, prepare_get, get, check_get},
        {"am_medium", 1, gex_AM_LUBRequestMedium(), prepare_send, medium_round_trip, check_sent},
        {"am_medium_stream", 1, gex_AM_LUBRequestMedium(), prepare_send, medium_stream, check_sent},
        {"am_long", 1, gex_AM_LUBRequestLong(), prepare_send, long_round_trip, check_sent},
    };
    sweep_named(series, COUNT_OF(series), me, argc, argv);
    leave_job();
    return 0;
}
