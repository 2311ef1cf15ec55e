/* Shared by the GASNet programs: joining the job, and a round trip of short messages. */
#ifndef BENCH_GEX_JOB_H
#define BENCH_GEX_JOB_H
#include <gasnetex.h>

#include <gasnet_coll.h>

#include "timing.h"

enum { PING = 200, PONG, FIRST_FREE_HANDLER };

static gex_TM_t team;
static gex_EP_t endpoint;
static gex_Rank_t me, ranks, last;
/* The segments of this rank and of the last. */
static char *mine, *theirs;
static volatile long pongs;

static void on_ping(gex_Token_t token) { gex_AM_ReplyShort0(token, PONG, 0); }

static void on_pong(gex_Token_t token) {
    (void)token;
    pongs++;
}

static inline void wait_for_all(void) { gex_Event_Wait(gex_Coll_BarrierNB(team, 0)); }

static inline void add_handler(gex_AM_Index_t index, gex_AM_Fn_t function, gex_Flags_t kind) {
    gex_AM_Entry_t entry = {index, function, kind, 0, NULL, NULL};
    CHECK(gex_EP_RegisterHandlers(endpoint, &entry, 1) == GASNET_OK);
}

static inline void join_job(int *argc, char ***argv) {
    gex_Client_t client;
    CHECK(gex_Client_Init(&client, &endpoint, &team, "BENCH", argc, argv, 0) == GASNET_OK);
    me = gex_TM_QueryRank(team), ranks = gex_TM_QuerySize(team), last = ranks - 1;
    CHECK(ranks >= 2);
    add_handler(PING, (gex_AM_Fn_t)on_ping, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT);
    add_handler(PONG, (gex_AM_Fn_t)on_pong, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_SHORT);
}

/* Ends with a barrier, after which every rank's handlers are in place. */
static inline void attach_segment(size_t size) {
    gex_Segment_t segment;
    CHECK(gex_Segment_Attach(&segment, team, (size / MIB + 1) * MIB) == GASNET_OK);
    mine = gex_Segment_QueryAddr(segment);
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, last, (void **)&theirs, NULL, NULL, 0));
    wait_for_all();
}

static inline void ping(gex_Rank_t rank) {
    long before = pongs;
    gex_AM_RequestShort0(team, rank, PING, 0);
    GASNET_BLOCKUNTIL(pongs > before);
}

static inline void leave_job(void) {
    wait_for_all();
    gasnet_exit(0);
}
#endif
