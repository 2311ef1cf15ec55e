/* The last rank makes the mistake that the argument names, while the others carry on. */
#include <gasnet_coll.h>

#include "client.h"

#define BARE GEX_FLAG_TM_NO_SCRATCH

static const char *mistake;
static int64_t source[100000], target[100000];

#define IF(NAME) if (strcmp(mistake, NAME) == 0)

static void on_request(gex_Token_t token) {
    (void)token;
    gex_Coll_BarrierBlocking(world, 0);
}

static void polls(const void *left, void *right, size_t count, const void *data) {
    (void)left, (void)right, (void)count, (void)data;
    if (me == ranks - 1) gasnet_AMPoll();
}

static void reduce(gex_DT_t type, size_t size, size_t count, gex_OP_t op, gex_Coll_ReduceFn_t fn) {
    gex_Event_Wait(gex_Coll_ReduceToAllNB(world, target, source, type, size, count, op, fn, NULL, 0));
}

static void create(gex_Rank_t first, gex_Rank_t second, gex_EP_Index_t index, size_t room,
                   gex_Flags_t flags) {
    gex_TM_t tms[2];
    gex_EP_Location_t members[] = {{first, 0}, {second, index}};
    gex_TM_Create(tms, room, world, members, 2, NULL, 64, flags);
}

static void make_mistake(void) {
    gex_TM_t tm;
    IF("root") gex_Coll_BroadcastNB(world, ranks, target, source, 8, 0);
    IF("reduce-root") gex_Coll_ReduceToOneNB(world, 9, target, source, GEX_DT_I64, 8, 1, GEX_OP_ADD, 0, 0, 0);
    IF("null") gex_Coll_BroadcastNB(world, me, target, NULL, 8, 0);
    IF("overlap") gex_Coll_ReduceToAllNB(world, source + 1, source, GEX_DT_I64, 8, 2, GEX_OP_ADD, 0, 0, 0);
    IF("type") reduce(GEX_DT_I32 | GEX_DT_U32, 4, 1, GEX_OP_ADD, NULL);
    IF("type-size") reduce(GEX_DT_DBL, 4, 1, GEX_OP_ADD, NULL);
    IF("operation") reduce(GEX_DT_DBL, 8, 1, GEX_OP_XOR, NULL);
    IF("no-function") reduce(GEX_DT_USER, 8, 1, GEX_OP_USER, NULL);
    IF("count") reduce(GEX_DT_I64, 8, SIZE_MAX / 4, GEX_OP_ADD, NULL);
    IF("pair") gex_Coll_BarrierNB(gex_TM_Pair(ep, 0), 0);
    IF("no-team") gex_Coll_BarrierNB(GEX_TM_INVALID, 0);
    IF("in-handler") {
        gex_AM_RequestShort0(world, me, 128, 0);
        GASNET_BLOCKUNTIL(0);
    }
    IF("no-notify") gasnet_barrier_try(0, 0);
    IF("color") gex_TM_Split(&tm, world, -2, 0, NULL, 0, BARE);
    IF("no-scratch") gex_TM_Split(&tm, world, 0, 0, mine, 0, 0);
    IF("scratch-flags") create(0, me, 0, 1, 0);
    IF("no-such-member") create(ranks, me, 0, 1, BARE);
    IF("room") create(0, me, 0, 2, BARE);
    IF("destroy-world") gex_TM_Destroy(world, NULL, 0);
    IF("translate") gex_TM_TranslateRankToJobrank(world, ranks);
    IF("translate-back") gex_TM_TranslateJobrankToRank(world, ranks);
}

/* These need the others to take part. */
static void make_mistake_together(int culprit) {
    int id;
    IF("two-notifies") gasnet_barrier_notify(0, 0), culprit ? gasnet_barrier_notify(0, 0) : (void)0;
    IF("early-result") gasnet_barrier_notify(0, 0), culprit ? (void)gasnet_barrier_result(&id) : (void)0;
    IF("named-twice") create(me, me, !culprit, 2, BARE);
    IF("lists-differ") {
        if (culprit) create(0, me, 0, 1, BARE);
        else gex_TM_Create(NULL, 0, world, NULL, 0, NULL, 0, BARE);
    }
    IF("no-endpoint") create(me, me, culprit ? 2 : 1, 2, BARE);
    IF("polls-in-function") reduce(GEX_DT_USER, 8, 1, GEX_OP_USER, polls);
    IF("sizes-differ") reduce(GEX_DT_I64, 8, culprit ? 100 : 1, GEX_OP_ADD, NULL);
    IF("long-sizes-differ") reduce(GEX_DT_I64, 8, culprit ? 99999 : 100000, GEX_OP_ADD, NULL);
    IF("one-size-is-long") reduce(GEX_DT_I64, 8, culprit ? 100000 : 100, GEX_OP_ADD, NULL);
    /* One side's halves are short enough to be sent, and the other's are not. */
    IF("types-differ") reduce(culprit ? GEX_DT_I32 : GEX_DT_I64, 8 >> culprit, 16385 << culprit, GEX_OP_ADD, NULL);
    IF("roots-differ") gex_Event_Wait(gex_Coll_BroadcastNB(world, culprit, target, source, 8, 0));
    IF("calls-differ") if (culprit) gasnet_barrier(0, 0);
}

int main(int argc, char **argv) {
    gex_AM_Entry_t handler = {128, (gex_AM_Fn_t)on_request, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, 0, 0};
    gex_EP_t second;
    mistake = argv[argc - 1];
    start(1 << 16, &handler, 1);
    CHECK(gex_EP_Create(&second, client, GEX_EP_CAPABILITY_ALL, 0) == GASNET_OK);
    if (me == ranks - 1) make_mistake();
    make_mistake_together(me == ranks - 1);
    return finish();
}
