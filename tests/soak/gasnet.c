/* The random program's calls in GASNet-EX, and its active messages. */
#include "soak.h"

#include <gasnet_coll.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>
#include <gasnetex.h>

enum { ECHO_SHORT = GEX_AM_INDEX_BASE, ECHO_MEDIUM, ECHOED_SHORT, ECHOED_MEDIUM, DELIVER };
enum { MAX_EVENTS = 64, MAX_ECHO = 64 << 10 };

#define OPERATIONS_USED                                                                           \
    (GEX_OP_GET | GEX_OP_SET | GEX_OP_SWAP | GEX_OP_FCAS | GEX_OP_ADD | GEX_OP_FADD | GEX_OP_AND | \
     GEX_OP_FAND | GEX_OP_OR | GEX_OP_FOR | GEX_OP_XOR | GEX_OP_FXOR)

static gex_TM_t world;
static gex_AD_t wide, narrow;
static char *segments[MAX_RANKS];

static struct state {
    gex_TM_t team;
    gex_Event_t events[MAX_EVENTS];
    size_t event_count;
    /* The sums of the keys of requests, and of those that have been answered. */
    uint64_t asked, answered;
    unsigned char payload[MAX_ECHO];
} states[MAX_THREADS];

/* Only a thread that runs handlers has one. */
static _Thread_local unsigned char reply_payload[MAX_ECHO];
/* Handlers may not use an atomic domain, so they raise this twin of a flag instead. */
static uint64_t delivered[2][MAX_RANKS * MAX_THREADS * LETTERS];

#define STATE (&states[actor->thread])
#define EITHER below(&actor->random, 2)

static void *at(int rank, const void *twin) { return segments[rank] + ((const char *)twin - segments[me]); }

static size_t echo_length(uint64_t random) {
    return draw_length(&random, gex_AM_LUBReplyMedium() < MAX_ECHO ? gex_AM_LUBReplyMedium() : MAX_ECHO);
}

static void on_echo_short(gex_Token_t token, gex_AM_Arg_t thread, gex_AM_Arg_t key) {
    size_t length = echo_length(~key);
    if (key % 3 == 0) {
        gex_AM_ReplyShort2(token, ECHOED_SHORT, 0, thread, key);
    } else if (key % 3 == 1) {
        fill(reply_payload, length, ~key);
        gex_AM_ReplyMedium2(token, ECHOED_MEDIUM, reply_payload, length, GEX_EVENT_NOW, 0, thread, key);
    } else {
        gex_AM_SrcDesc_t draft = gex_AM_PrepareReplyMedium(token, NULL, length, length, NULL, 0, 2);
        fill(gex_AM_SrcDescAddr(draft), length, ~key);
        gex_AM_CommitReplyMedium2(draft, ECHOED_MEDIUM, length, thread, key);
    }
}

static void on_echo_medium(gex_Token_t token, void *payload, size_t length, gex_AM_Arg_t thread,
                           gex_AM_Arg_t key) {
    expect_value("a request's length", length, echo_length(key));
    /* The payload has to outlast the reply, which may wait for room. */
    on_echo_short(token, thread, key);
    expect_filled("a request", payload, length, key);
}

static void on_echoed_short(gex_Token_t token, gex_AM_Arg_t thread, gex_AM_Arg_t key) {
    (void)token;
    __atomic_add_fetch(&states[thread].answered, key, __ATOMIC_RELAXED);
}

static void on_echoed_medium(gex_Token_t token, void *payload, size_t length, gex_AM_Arg_t thread,
                             gex_AM_Arg_t key) {
    expect_value("a reply's length", length, echo_length(~key));
    expect_filled("a reply", payload, length, ~key);
    on_echoed_short(token, thread, key);
}

static void on_deliver(gex_Token_t token, void *payload, size_t length, gex_AM_Arg_t area, gex_AM_Arg_t index,
                       gex_AM_Arg_t value) {
    (void)token, (void)payload, (void)length;
    __atomic_store_n(&delivered[area][index], (uint32_t)value, __ATOMIC_RELEASE);
}

void api_start(void) {
    gex_AM_Entry_t handlers[] = {
        {ECHO_SHORT, (gex_AM_Fn_t)on_echo_short, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 2, NULL, NULL},
        {ECHO_MEDIUM, (gex_AM_Fn_t)on_echo_medium, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 2, NULL, NULL},
        {ECHOED_SHORT, (gex_AM_Fn_t)on_echoed_short, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_SHORT, 2, NULL, NULL},
        {ECHOED_MEDIUM, (gex_AM_Fn_t)on_echoed_medium, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_MEDIUM, 2, NULL, NULL},
        {DELIVER, (gex_AM_Fn_t)on_deliver, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_LONG, 3, NULL, NULL},
    };
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_Segment_t segment;
    size_t size = (2 * sizeof(struct area) / GASNET_PAGESIZE + 1) * GASNET_PAGESIZE;
    if (gex_Client_Init(&client, &endpoint, &world, "SOAK", NULL, NULL, 0) != GASNET_OK ||
        gex_EP_RegisterHandlers(endpoint, handlers, sizeof handlers / sizeof *handlers) != GASNET_OK ||
        gex_Segment_Attach(&segment, world, size) != GASNET_OK)
        fail("cannot start");
    me = gex_TM_QueryRank(world), ranks = gex_TM_QuerySize(world);
    for (int rank = 0; rank < ranks && rank < MAX_RANKS; rank++)
        gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, rank, (void **)&segments[rank], NULL, NULL, 0));
    areas[0] = gex_Segment_QueryAddr(segment), areas[1] = areas[0] + 1;
    gex_AD_Create(&wide, world, GEX_DT_U64, OPERATIONS_USED, 0);
    gex_AD_Create(&narrow, world, GEX_DT_U32, OPERATIONS_USED, 0);
    api_barrier();
}

void api_finish(void) {
    api_barrier();
    gasnet_exit(0);
}

void api_barrier(void) { gex_Event_Wait(gex_Coll_BarrierNB(world, 0)); }

uint64_t api_sum(uint64_t share) {
    gex_Event_Wait(
        gex_Coll_ReduceToAllNB(world, &share, &share, GEX_DT_U64, 8, 1, GEX_OP_ADD, NULL, NULL, 0));
    return share;
}

void api_make_team(const struct actor *actor, bool replaces_one) {
    if (replaces_one) gex_TM_Destroy(STATE->team, NULL, 0);
    gex_TM_Split(&STATE->team, world, me % actor->stride, me, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
}

void api_begin_round(struct actor *actor) { STATE->asked = STATE->answered = 0; }

void api_end_round(struct actor *actor) {
    api_quiet(actor);
    GASNET_BLOCKUNTIL(__atomic_load_n(&STATE->answered, __ATOMIC_RELAXED) >= STATE->asked);
    expect_value("the sum of the replies' keys", STATE->answered, STATE->asked);
}

static void await_events(struct actor *actor) {
    gex_Event_WaitAll(STATE->events, STATE->event_count, 0);
    STATE->event_count = 0;
}

/* Waits for the event now, or at the next quiet. */
static enum stage follow(struct actor *actor, gex_Event_t event, enum stage otherwise) {
    if (below(&actor->random, 4) == 0) {
        gex_Event_Wait(event);
        return COMPLETE;
    }
    if (STATE->event_count == MAX_EVENTS) await_events(actor);
    STATE->events[STATE->event_count++] = event;
    return otherwise;
}

enum stage api_put(struct actor *actor, struct pieces to, const void *source) {
    void *target = at(to.rank, to.remote);
    ptrdiff_t there = to.stride, here = to.length;
    gex_Event_t local, event;
    if (to.count > 1) {
        event = gex_VIS_StridedPutNB(world, to.rank, target, &there, source, &here, to.length, &to.count,
                                     1, 0);
        return follow(actor, event, STARTED);
    }
    switch (below(&actor->random, 7)) {
    case 0: gex_RMA_PutBlocking(world, to.rank, target, source, to.length, 0); return COMPLETE;
    case 1: gex_RMA_PutNBI(world, to.rank, target, source, to.length, GEX_EVENT_NOW, 0); return SOURCE_FREE;
    case 2: gex_RMA_PutNBI(world, to.rank, target, source, to.length, GEX_EVENT_DEFER, 0); return STARTED;
    case 3:
        gex_RMA_PutNBI(world, to.rank, target, source, to.length, GEX_EVENT_GROUP, 0);
        gex_NBI_Wait(GEX_EC_LC, 0);
        return SOURCE_FREE;
    case 4:
        event = gex_RMA_PutNB(world, to.rank, target, source, to.length, &local, 0);
        gex_Event_Wait(local);
        return follow(actor, event, SOURCE_FREE);
    case 5:
        event = gex_RMA_PutNB(world, to.rank, target, source, to.length, GEX_EVENT_NOW, 0);
        return follow(actor, event, SOURCE_FREE);
    default:
        event = gex_RMA_PutNB(world, to.rank, target, source, to.length, GEX_EVENT_DEFER, 0);
        return follow(actor, event, STARTED);
    }
}

enum stage api_get(struct actor *actor, struct pieces from, void *target) {
    void *source = at(from.rank, from.remote);
    ptrdiff_t there = from.stride, here = from.length;
    if (from.count > 1) {
        gex_VIS_StridedGetNBI(world, target, &here, from.rank, source, &there, from.length, &from.count,
                              1, 0);
        return STARTED;
    }
    switch (below(&actor->random, 3)) {
    case 0: gex_RMA_GetBlocking(world, target, from.rank, source, from.length, 0); return COMPLETE;
    case 1: gex_RMA_GetNBI(world, target, from.rank, source, from.length, 0); return STARTED;
    default: return follow(actor, gex_RMA_GetNB(world, target, from.rank, source, from.length, 0), STARTED);
    }
}

enum stage api_atomic(struct actor *actor, struct atomic atomic) {
    static const gex_OP_t CODES[OPERATIONS][2] = {
        [FETCH] = {0, GEX_OP_GET},         [SWAP] = {GEX_OP_SET, GEX_OP_SWAP},
        [COMPARE_SWAP] = {0, GEX_OP_FCAS}, [ADD] = {GEX_OP_ADD, GEX_OP_FADD},
        [AND] = {GEX_OP_AND, GEX_OP_FAND}, [OR] = {GEX_OP_OR, GEX_OP_FOR},
        [XOR] = {GEX_OP_XOR, GEX_OP_FXOR}};
    gex_OP_t code = CODES[atomic.operation][atomic.result != NULL];
    uint64_t first = atomic.operation == COMPARE_SWAP ? atomic.comparand : atomic.operand;
#define ARGUMENTS atomic.result, atomic.rank, at(atomic.rank, atomic.word), code, first, atomic.operand, 0
    if (EITHER) {
        atomic.width == 8 ? gex_AD_OpNBI_U64(wide, ARGUMENTS) : gex_AD_OpNBI_U32(narrow, ARGUMENTS);
        return STARTED;
    }
    if (atomic.width == 8) return follow(actor, gex_AD_OpNB_U64(wide, ARGUMENTS), STARTED);
    return follow(actor, gex_AD_OpNB_U32(narrow, ARGUMENTS), STARTED);
}

bool api_fence(struct actor *actor) {
    (void)actor;
    return false;
}

void api_quiet(struct actor *actor) {
    await_events(actor);
    gex_NBI_Wait(GEX_EC_ALL, 0);
}

void api_quiet_at(struct actor *actor, int rank) {
    (void)rank;
    api_quiet(actor);
}

static int area_of(const uint64_t *flag) { return (const void *)flag >= (void *)areas[1]; }
static int index_of(const uint64_t *flag) { return flag - (uint64_t *)areas[area_of(flag)]->flags; }

void api_deliver(struct actor *actor, struct pieces to, const void *source, uint64_t *flag, uint64_t value) {
    gex_AM_RequestLong3(world, to.rank, DELIVER, source, to.length, at(to.rank, to.remote),
                        EITHER ? GEX_EVENT_NOW : GEX_EVENT_GROUP, 0, area_of(flag), index_of(flag), value);
}

void api_raise(struct actor *actor, int rank, uint64_t *flag, uint64_t value) {
    (void)actor;
    gex_AD_OpNBI_U64(wide, NULL, rank, at(rank, flag), GEX_OP_SET, value, 0, GEX_FLAG_AD_REL);
}

static bool is_raised(uint64_t *flag, uint64_t value) {
    uint64_t found;
    gex_Event_Wait(gex_AD_OpNB_U64(wide, &found, me, flag, GEX_OP_GET, 0, 0, GEX_FLAG_AD_ACQ));
    return found == value ||
           __atomic_load_n(&delivered[area_of(flag)][index_of(flag)], __ATOMIC_ACQUIRE) == (uint32_t)value;
}

bool api_is_raised(struct actor *actor, uint64_t *flag, uint64_t value, bool waits) {
    (void)actor;
    if (waits) GASNET_BLOCKUNTIL(is_raised(flag, value));
    return is_raised(flag, value);
}

static void ask(struct actor *actor, int rank, gex_Flags_t flags) {
    gex_AM_Arg_t key = 1 + below(&actor->random, INT32_MAX - 1), thread = actor->thread;
    size_t length = echo_length(key), kind = below(&actor->random, 3);
    int refused;
    if (kind == 0) {
        refused = gex_AM_RequestShort2(world, rank, ECHO_SHORT, flags, thread, key);
    } else if (kind == 1) {
        fill(STATE->payload, length, key);
        refused = gex_AM_RequestMedium2(world, rank, ECHO_MEDIUM, STATE->payload, length, GEX_EVENT_NOW,
                                        flags, thread, key);
    } else {
        gex_AM_SrcDesc_t draft =
            gex_AM_PrepareRequestMedium(world, rank, NULL, length, length, NULL, flags, 2);
        if (draft == GEX_AM_SRCDESC_NO_OP) return;
        fill(gex_AM_SrcDescAddr(draft), length, key);
        refused = gex_AM_CommitRequestMedium2_v2(draft, ECHO_MEDIUM, length, 0, thread, key);
    }
    if (!refused) STATE->asked += key;
}

void api_step(struct actor *actor) {
    int rank = below(&actor->random, ranks);
    gex_Flags_t flags = below(&actor->random, 4) ? 0 : GEX_FLAG_IMMEDIATE;
    for (size_t left = below(&actor->random, 8) ? 1 : below(&actor->random, 60); left > 0; left--)
        ask(actor, rank, flags);
    if (EITHER) gasnet_AMPoll();
}

bool api_collective(struct actor *actor, enum collective kind, uint64_t *result, uint64_t *source,
                    size_t count, int root) {
    gex_TM_t team = STATE->team;
    gex_Event_t event;
    switch (kind) {
    case BROADCAST: event = gex_Coll_BroadcastNB(team, root, result, source, 8 * count, 0); break;
    case SUM_TO_ALL:
        event = gex_Coll_ReduceToAllNB(team, result, source, GEX_DT_U64, 8, count, GEX_OP_ADD, NULL, NULL, 0);
        break;
    case SUM_TO_ONE:
        event = gex_Coll_ReduceToOneNB(team, root, result, source, GEX_DT_U64, 8, count, GEX_OP_ADD, NULL,
                                       NULL, 0);
        break;
    case BARRIER: event = gex_Coll_BarrierNB(team, 0); break;
    default: return false;
    }
    if (EITHER) api_step(actor);
    gex_Event_Wait(event);
    return true;
}
