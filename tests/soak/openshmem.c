/* The random program's calls in OpenSHMEM. Each thread draws a context for each round. */
#include "soak.h"

#include <pthread.h>
#include <shmem.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct area static_area;
static shmem_ctx_t contexts[MAX_THREADS];
static shmem_team_t teams[MAX_THREADS];

/* A PE raises `guarded` while it holds the lock. Its threads may not contend, so only the first does. */
static long lock;
static uint64_t guarded, raised;

#define CONTEXT contexts[actor->thread]
#define EITHER below(&actor->random, 2)

static void *stand_by(void *unused) {
    for (;;) pause();
    return unused;
}

void api_start(void) {
    int provided;
    pthread_t bystander;
    /* A PE that has a second thread by now cannot let its neighbours map its variables. */
    if (getenv("SOAK_EARLY_THREAD")) pthread_create(&bystander, NULL, stand_by, NULL);
    if (shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) != 0) fail("cannot start");
    me = shmem_my_pe(), ranks = shmem_n_pes();
    /* Its pages are zeros, and most are never touched. */
    areas[0] = shmem_malloc(sizeof static_area), areas[1] = &static_area;
    if (!areas[0]) fail("the heap is too small");
    memset(areas[0]->counters, 0, sizeof static_area.counters);
    memset(areas[0]->flags, 0, sizeof static_area.flags);
    for (int place = 0; place < MAX_RANKS * MAX_THREADS; place++)
        memset(&areas[0]->plots[place % MAX_RANKS][place / MAX_RANKS], 0, offsetof(struct plot, bytes));
    shmem_barrier_all();
}

void api_finish(void) {
    expect_value("a count under a lock", api_sum(guarded), api_sum(raised));
    shmem_finalize();
    exit(0);
}

void api_barrier(void) { shmem_barrier_all(); }

uint64_t api_sum(uint64_t share) {
    /* A PE that has entered one sum is done with the result of the last but one. */
    static uint64_t source, sums[2], turn;
    uint64_t *sum = &sums[turn++ % 2];
    source = share;
    shmem_uint64_sum_reduce(SHMEM_TEAM_WORLD, sum, &source, 1);
    return *sum;
}

void api_make_team(const struct actor *actor, bool replaces_one) {
    shmem_team_t row, *team = &teams[actor->thread];
    if (replaces_one) shmem_team_destroy(*team);
    if (shmem_team_split_2d(SHMEM_TEAM_WORLD, actor->stride, NULL, 0, &row, NULL, 0, team) != 0)
        fail("cannot split");
    shmem_team_destroy(row);
}

void api_begin_round(struct actor *actor) {
    const long OPTIONS[] = {0, SHMEM_CTX_PRIVATE, SHMEM_CTX_SERIALIZED};
    size_t choice = below(&actor->random, 6);
    CONTEXT = SHMEM_CTX_DEFAULT;
    if (choice < 3 && shmem_ctx_create(OPTIONS[choice], &CONTEXT) != 0) fail("cannot create a context");
}

void api_end_round(struct actor *actor) {
    if (CONTEXT == SHMEM_CTX_DEFAULT) shmem_quiet();
    else shmem_ctx_destroy(CONTEXT);
}

static bool is_word(struct pieces pieces, const void *local) {
    return pieces.length == 8 && (uintptr_t)pieces.remote % 8 == 0 && (uintptr_t)local % 8 == 0;
}

enum stage api_put(struct actor *actor, struct pieces to, const void *source) {
    if (to.count > 1) {
        shmem_ctx_ibput8(CONTEXT, to.remote, source, to.stride, to.length, to.length, to.count, to.rank);
    } else if (EITHER) {
        shmem_ctx_putmem_nbi(CONTEXT, to.remote, source, to.length, to.rank);
        return STARTED;
    } else if (is_word(to, source)) {
        uint64_t value;
        memcpy(&value, source, sizeof value);
        shmem_ctx_uint64_p(CONTEXT, (uint64_t *)to.remote, value, to.rank);
    } else if (CONTEXT == SHMEM_CTX_DEFAULT) {
        shmem_putmem(to.remote, source, to.length, to.rank);
    } else {
        shmem_ctx_putmem(CONTEXT, to.remote, source, to.length, to.rank);
    }
    return SOURCE_FREE;
}

enum stage api_get(struct actor *actor, struct pieces from, void *target) {
    if (from.count > 1) {
        shmem_ctx_ibget8(CONTEXT, target, from.remote, from.length, from.stride, from.length, from.count,
                         from.rank);
    } else if (EITHER) {
        shmem_ctx_getmem_nbi(CONTEXT, target, from.remote, from.length, from.rank);
        return STARTED;
    } else if (is_word(from, target)) {
        memcpy(target, &(uint64_t){shmem_ctx_uint64_g(CONTEXT, (uint64_t *)from.remote, from.rank)}, 8);
    } else {
        shmem_ctx_getmem(CONTEXT, target, from.remote, from.length, from.rank);
    }
    return COMPLETE;
}

#define FETCHING(NAME, ...)                                                       \
    if (waits) *result = shmem_atomic_##NAME(CONTEXT, __VA_ARGS__, atomic.rank);  \
    else shmem_atomic_##NAME##_nbi(CONTEXT, result, __VA_ARGS__, atomic.rank);    \
    break
#define UPDATING(NAME, FETCHING_NAME)                                 \
    if (result) {                                                     \
        FETCHING(FETCHING_NAME, word, atomic.operand);                \
    }                                                                 \
    shmem_atomic_##NAME(CONTEXT, word, atomic.operand, atomic.rank);  \
    break
#define ATOMIC(TYPE)                                                                       \
    TYPE *word = atomic.word, *result = atomic.result;                                     \
    switch (atomic.operation) {                                                            \
    case SWAP: UPDATING(set, swap);                                                        \
    case ADD: UPDATING(add, fetch_add);                                                    \
    case AND: UPDATING(and, fetch_and);                                                    \
    case OR: UPDATING(or, fetch_or);                                                       \
    case XOR: UPDATING(xor, fetch_xor);                                                    \
    case COMPARE_SWAP: FETCHING(compare_swap, word, atomic.comparand, atomic.operand);     \
    default: FETCHING(fetch, word);                                                        \
    }

enum stage api_atomic(struct actor *actor, struct atomic atomic) {
    bool waits = EITHER;
    if (atomic.width == 8) {
        ATOMIC(uint64_t)
    } else {
        ATOMIC(uint32_t)
    }
    return waits && atomic.result ? COMPLETE : STARTED;
}

bool api_fence(struct actor *actor) {
    if (CONTEXT == SHMEM_CTX_DEFAULT) shmem_fence();
    else shmem_ctx_fence(CONTEXT);
    return true;
}

void api_quiet(struct actor *actor) { shmem_ctx_quiet(CONTEXT); }

void api_quiet_at(struct actor *actor, int rank) { shmem_ctx_pe_quiet(CONTEXT, &rank, 1); }

void api_deliver(struct actor *actor, struct pieces to, const void *source, uint64_t *flag, uint64_t value) {
    int how = EITHER ? SHMEM_SIGNAL_SET : SHMEM_SIGNAL_ADD;
    if (how == SHMEM_SIGNAL_ADD) value = 1;
    if (EITHER) shmem_ctx_putmem_signal(CONTEXT, to.remote, source, to.length, flag, value, how, to.rank);
    else shmem_ctx_putmem_signal_nbi(CONTEXT, to.remote, source, to.length, flag, value, how, to.rank);
}

void api_raise(struct actor *actor, int rank, uint64_t *flag, uint64_t value) {
    switch (below(&actor->random, 4)) {
    case 0: shmem_ctx_signal_set(CONTEXT, flag, value, rank); break;
    case 1: shmem_ctx_signal_add(CONTEXT, flag, 1, rank); break;
    case 2: shmem_atomic_set(CONTEXT, flag, value, rank); break;
    default: shmem_atomic_inc(CONTEXT, flag, rank);
    }
}

bool api_is_raised(struct actor *actor, uint64_t *flag, uint64_t value, bool waits) {
    (void)actor;
    if (waits) expect_value("a signal", shmem_signal_wait_until(flag, SHMEM_CMP_GE, value), value);
    return waits || shmem_test(flag, SHMEM_CMP_EQ, value);
}

void api_step(struct actor *actor) {
    if (actor->thread > 0 || below(&actor->random, 12) > 0) return;
    shmem_set_lock(&lock);
    shmem_p(&guarded, shmem_g(&guarded, ranks - 1) + 1, ranks - 1);
    raised++;
    shmem_clear_lock(&lock);
}

bool api_collective(struct actor *actor, enum collective kind, uint64_t *result, uint64_t *source,
                    size_t count, int root) {
    shmem_team_t team = teams[actor->thread];
    if (kind == SUM_TO_ONE) return false;
    /* Every member's result must be ready before any of them starts. */
    int status = shmem_team_sync(team);
    switch (kind) {
    case BROADCAST: status |= shmem_broadcast(team, result, source, count, root); break;
    case SUM_TO_ALL: status |= shmem_sum_reduce(team, result, source, count); break;
    case ALL_TO_ALL: status |= shmem_alltoall(team, result, source, count); break;
    case SCAN: status |= shmem_sum_inscan(team, result, source, count); break;
    case GATHER_TO_ALL:
        status |= (count % 2 ? shmem_uint64_collect : shmem_uint64_fcollect)(team, result, source, count);
        break;
    default: break;
    }
    expect_value("a collective's status", status, 0);
    return true;
}
