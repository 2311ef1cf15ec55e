/* Barriers, broadcasts and reductions, on the whole job and on teams whose neighbours are not consecutive. */
#include <gasnet_coll.h>

#include "client.h"

enum { PING = 128, PONG };
/* Past a board's note, and past what is sent at once. */
static const size_t SIZES[] = {0, 1, 64, 65, 65536, 65537, 300000};
#define LARGEST 300000

static int pings, pongs;

static void on_ping(gex_Token_t token) {
    __atomic_fetch_add(&pings, 1, __ATOMIC_RELAXED);
    gex_AM_ReplyShort0(token, PONG, 0);
}

static void on_pong(gex_Token_t token) {
    (void)token;
    __atomic_fetch_add(&pongs, 1, __ATOMIC_RELAXED);
}

static gex_TM_t split(int color, int key) {
    gex_TM_t tm;
    gex_TM_Split(&tm, world, color, key, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    return tm;
}

static void broadcasts(gex_TM_t tm) {
    static unsigned char source[LARGEST], target[LARGEST + 1];
    gex_Rank_t own = gex_TM_QueryRank(tm), size = gex_TM_QuerySize(tm);
    for (size_t s = 0; s < COUNT(SIZES); s++)
        for (gex_Rank_t root = 0; root < size; root++) {
            unsigned char *from = own != root ? NULL : s % 2 ? source : target;
            memset(target, 255, SIZES[s] + 1);
            for (size_t i = 0; from && i < SIZES[s]; i++) from[i] = (i + root) % 251;
            gex_Event_Wait(gex_Coll_BroadcastNB(tm, root, target, from, SIZES[s], 0));
            for (size_t i = 0; i < SIZES[s]; i++) CHECK(target[i] == (i + root) % 251);
            CHECK(target[SIZES[s]] == 255);
        }
}

/* Small enough for floats to be exact, and negative where the type allows. */
#define OPERAND(TYPE, RANK, INDEX) ((TYPE)((int)(((RANK) * 5 + (INDEX)) % 7) - 2))

#define REDUCTIONS(TYPE, DT, OP, RESULT)                                                              \
    for (size_t count = 1; count < 40; count += 19) {                                                 \
        TYPE source[40], to_one[40], to_all[40];                                                      \
        gex_Rank_t root = count % size;                                                               \
        for (size_t i = 0; i < count; i++) source[i] = to_all[i] = OPERAND(TYPE, own, i);             \
        gex_Event_t events[2];                                                                        \
        events[0] = gex_Coll_ReduceToOneNB(tm, root, own == root ? to_one : NULL, source, DT,         \
                                           sizeof(TYPE), count, OP, NULL, NULL, 0);                   \
        events[1] = gex_Coll_ReduceToAllNB(tm, to_all, to_all, DT, sizeof(TYPE), count, OP, 0, 0, 0); \
        gex_Event_WaitAll(events, 2, 0);                                                              \
        for (size_t i = 0; i < count; i++) {                                                          \
            TYPE a = OPERAND(TYPE, 0, i), b;                                                          \
            for (gex_Rank_t rank = 1; rank < size; rank++) b = OPERAND(TYPE, rank, i), a = RESULT;    \
            CHECK(to_all[i] == a && (own != root || to_one[i] == a));                                 \
            CHECK(source[i] == OPERAND(TYPE, own, i));                                                \
        }                                                                                             \
    }

#define ARITHMETIC(TYPE, DT)                        \
    REDUCTIONS(TYPE, DT, GEX_OP_ADD, a + b)         \
    REDUCTIONS(TYPE, DT, GEX_OP_MULT, a * b)        \
    REDUCTIONS(TYPE, DT, GEX_OP_MIN, a < b ? a : b) \
    REDUCTIONS(TYPE, DT, GEX_OP_MAX, a > b ? a : b)

#define INTEGER(TYPE, DT)                   \
    ARITHMETIC(TYPE, DT)                    \
    REDUCTIONS(TYPE, DT, GEX_OP_AND, a & b) \
    REDUCTIONS(TYPE, DT, GEX_OP_OR, a | b)  \
    REDUCTIONS(TYPE, DT, GEX_OP_XOR, a ^ b)

/* Optimizing all these loops would take longer than running them. */
__attribute__((optimize("O0"))) static void built_in_reductions(gex_TM_t tm) {
    gex_Rank_t own = gex_TM_QueryRank(tm), size = gex_TM_QuerySize(tm);
    INTEGER(int32_t, GEX_DT_I32)
    INTEGER(uint32_t, GEX_DT_U32)
    INTEGER(int64_t, GEX_DT_I64)
    INTEGER(uint64_t, GEX_DT_U64)
    ARITHMETIC(float, GEX_DT_FLT)
    ARITHMETIC(double, GEX_DT_DBL)
}

/* A range of members, and how many have been counted. */
typedef struct {
    uint32_t first, end, count;
} Span;

static void join(const void *left, void *right, size_t count, const void *in_order) {
    const Span *a = left;
    for (Span *b = right; count--; a++, b++) {
        CHECK(!in_order || a->end == b->first);
        *b = (Span){MIN(a->first, b->first), MAX(a->end, b->end), a->count + b->count};
    }
}

static void user_reductions(gex_TM_t tm, gex_OP_t op) {
    static Span source[7000], target[7000];
    static const size_t counts[] = {1, 6, 7000};
    gex_Rank_t own = gex_TM_QueryRank(tm), size = gex_TM_QuerySize(tm);
    void *in_order = op == GEX_OP_USER_NC ? &op : NULL;
    for (size_t c = 0; c < COUNT(counts); c++)
        for (gex_Rank_t root = 0; root <= size; root++) {
            size_t count = counts[c];
            Span *into = root % 2 ? source : target;
            for (size_t i = 0; i < count; i++) source[i] = (Span){own, own + 1, i}, target[i].end = 0;
            gex_Event_Wait(root < size ? gex_Coll_ReduceToOneNB(tm, root, into, source, GEX_DT_USER,
                                                                sizeof(Span), count, op, join, in_order, 0)
                                       : gex_Coll_ReduceToAllNB(tm, into, source, GEX_DT_USER, sizeof(Span),
                                                                count, op, join, in_order, 0));
            int gets_result = own == root || root == size;
            Span expected = gets_result ? (Span){0, size, size} : (Span){own, own + 1, 1};
            for (size_t i = 0; i < count; i++) {
                Span got = gets_result ? into[i] : source[i];
                CHECK(got.first == expected.first && got.end == expected.end);
                CHECK(got.count == i * expected.count);
            }
        }
}

static gex_Event_t start_sum(gex_TM_t tm, int64_t *values, size_t count) {
    return gex_Coll_ReduceToAllNB(tm, values, values, GEX_DT_I64, 8, count, GEX_OP_ADD, NULL, NULL, 0);
}

/* Each rank goes through the teams in an order of its own, and waits from the last event backwards. */
static void many_at_once(const gex_TM_t *teams, int count) {
    enum { EACH = 120, WORDS = 20 };
    int64_t values[count][EACH][WORDS];
    gex_Event_t events[count][EACH];
    for (int turn = 0; turn < count; turn++) {
        int t = (turn + me) % count;
        for (int i = 0; i < EACH; i++) {
            int64_t *own = values[t][i];
            size_t words = i % 2 ? 1 : WORDS;
            own[0] = i + gex_TM_QueryRank(teams[t]);
            memset(own + 1, 0, 8 * (WORDS - 1));
            events[t][i] = i % 3 == 0   ? gex_Coll_BarrierNB(teams[t], 0)
                           : i % 3 == 1 ? gex_Coll_BroadcastNB(teams[t], 0, own, own, 8 * words, 0)
                                        : start_sum(teams[t], own, words);
        }
    }
    for (int t = 0; t < count; t++)
        for (int i = EACH - 1; i >= 0; i--) {
            int64_t size = gex_TM_QuerySize(teams[t]);
            if (i % 5 == 0) gex_Event_Wait(events[t][i]);
            else while (gex_Event_Test(events[t][i]) != GASNET_OK) continue;
            if (i % 3) CHECK(values[t][i][0] == (i % 3 == 1 ? i : i * size + size * (size - 1) / 2));
        }
}

/* The first rank only polls until all the others have finished, which they cannot without its part. */
static void polling_is_enough(void) {
    int64_t values[20] = {1};
    barrier();
    gex_Event_t event = start_sum(world, values, COUNT(values));
    if (me == 0) GASNET_BLOCKUNTIL(pings == (int)ranks - 1);
    gex_Event_Wait(event);
    CHECK(values[0] == ranks);
    if (me > 0) gex_AM_RequestShort0(world, 0, PING, 0);
    GASNET_BLOCKUNTIL(me == 0 || pongs == 1);
    barrier();
}

/* The last rank joins each collective only when the first, which has gone to sleep in it, has replied. */
static void sleepers_run_handlers(void) {
    for (int kind = 0; kind < 4; kind++) {
        int64_t value = 1;
        if (me == ranks - 1) {
            int before = pongs;
            gasnett_nsleep(4000000);
            gex_AM_RequestShort0(world, 0, PING, 0);
            GASNET_BLOCKUNTIL(pongs > before);
        }
        if (kind == 0) barrier();
        if (kind == 1) gex_Coll_BarrierBlocking(world, 0);
        if (kind == 2) CHECK(gasnet_barrier(1, 0) == GASNET_OK);
        if (kind == 3) gex_Event_Wait(start_sum(world, &value, 1));
    }
}

static void await_without_polling(int sign) {
    while (!__atomic_load_n(mine + sign, __ATOMIC_ACQUIRE)) gasnett_sched_yield();
}

/* Among neighbours a barrier can be over before the first to arrive waits for it. */
static void a_wait_that_is_over_at_once_runs_handlers(void) {
    enum { ARRIVED = 100, SENT };
    gex_Rank_t neighbours, last = ranks - 1;
    gex_System_QueryNbrhdInfo(NULL, &neighbours, NULL);
    if (ranks == 1 || neighbours < ranks) return;
    mine[ARRIVED] = mine[SENT] = 0;
    barrier();
    int before = pings, answers = pongs;
    if (me == last) await_without_polling(ARRIVED);
    gex_Event_t event = gex_Coll_BarrierNB(world, 0);
    if (me == 0) {
        gex_RMA_PutBlockingVal(world, last, segment_of(world, last) + ARRIVED, 1, 1, 0);
        await_without_polling(SENT);
        /* Idle links are left to the progress thread. */
        gasnett_nsleep(200000000);
    }
    gex_Event_Wait(event);
    if (me == last) {
        gex_AM_RequestShort0(world, 0, PING, 0);
        gex_RMA_PutBlockingVal(world, 0, segment_of(world, 0) + SENT, 1, 1, 0);
        GASNET_BLOCKUNTIL(pongs > answers);
    }
    CHECK(me != 0 || pings > before);
}

static void barriers_order_puts(void) {
    for (uint64_t round = 1; round < 100; round++) {
        gex_RMA_PutBlockingVal(world, next, theirs + round % 2 * 8, round, 8, 0);
        if ((round + me) % 2) barrier();
        else gex_Coll_BarrierBlocking(world, 0);
        CHECK(((uint64_t *)mine)[round % 2] == round);
    }
}

static int split_phase(int id, int flags, int wait_id, int wait_flags) {
    int code;
    gasnet_barrier_notify(id, flags);
    if (me % 2) return gasnet_barrier_wait(wait_id, wait_flags);
    while ((code = gasnet_barrier_try(wait_id, wait_flags)) == GASNET_ERR_NOT_READY) continue;
    return code;
}

static void named_barriers(void) {
    enum { ANY = GASNET_BARRIERFLAG_ANONYMOUS, WRONG = GASNET_ERR_BARRIER_MISMATCH };
    int id;
    CHECK(gasnet_barrier(me, GASNET_BARRIERFLAG_UNNAMED) == GASNET_OK && gasnet_barrier_result(&id));
    CHECK(split_phase(me, ANY, 5, 0) == GASNET_OK && gasnet_barrier_result(&id));
    CHECK(split_phase(1, 0, 2, 0) == WRONG);
    for (gex_Rank_t odd = 0; odd < ranks; odd++) {
        int flags = me == odd ? 0 : ANY;
        CHECK((me ? split_phase(-1 - me, flags, 0, ANY) : gasnet_barrier(-1, flags)) == GASNET_OK);
        CHECK(!gasnet_barrier_result(&id) && id == -1 - (int)odd);
        CHECK(split_phase(7, flags, 8, 0) == WRONG);
        CHECK(gasnet_barrier(me == odd, 0) == (ranks > 1 ? WRONG : GASNET_OK));
        CHECK(split_phase(3, me == odd ? GASNET_BARRIERFLAG_MISMATCH : 0, 3, 0) == WRONG);
    }
}

static void gatherings(void) {
    for (size_t size = 4; size < 200; size *= 30) {
        char own[size], all[ranks][size];
        memset(own, me, size);
        gasnet_coll_gather_all(GASNET_TEAM_ALL, all, own, size,
                               GASNET_COLL_LOCAL | GASNET_COLL_IN_MYSYNC | GASNET_COLL_OUT_ALLSYNC);
        for (gex_Rank_t rank = 0; rank < ranks; rank++)
            CHECK(all[rank][0] == (char)rank && all[rank][size - 1] == (char)rank);
    }
}

/* The polls of either thread may move the other's collectives on. */
static void *use_team(void *tm) {
    many_at_once((gex_TM_t[]){tm}, 1);
    return NULL;
}

int main(void) {
    gex_AM_Entry_t handlers[] = {
        {PING, (gex_AM_Fn_t)on_ping, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, NULL},
        {PONG, (gex_AM_Fn_t)on_pong, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_SHORT, 0, NULL, NULL},
    };
    start(1 << 16, handlers, COUNT(handlers));
    gex_TM_t teams[] = {world, split(0, me % 2), split(me == 0, -(int)me)};
    built_in_reductions(world);
    for (size_t t = 0; t < COUNT(teams); t++) {
        broadcasts(teams[t]);
        user_reductions(teams[t], GEX_OP_USER);
        user_reductions(teams[t], GEX_OP_USER_NC);
    }
    many_at_once(teams, COUNT(teams));
    polling_is_enough();
    sleepers_run_handlers();
    a_wait_that_is_over_at_once_runs_handlers();
    barriers_order_puts();
    named_barriers();
    gatherings();

    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, use_team, teams[1]) == 0);
    use_team(world);
    CHECK(pthread_join(thread, NULL) == 0);
    return finish();
}
