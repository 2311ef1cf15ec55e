/* Puts, gets and atomics on memory that no other thread touches, so that a copy here predicts each result.
 *
 * An operation that overlaps an incomplete one first gets the weakest call that orders the two. */
#include "soak.h"

#include <string.h>

enum { MAX_PENDING = 1500, GUARD = 8, ARENA = 3 * PLOT };

struct pending {
    int rank;
    size_t start, end;
    bool writes, is_atomic, is_fenced;
    /* Where its result lands, if it has one, and what that must be. Both have guards. */
    const unsigned char *result, *expected;
    size_t result_length;
};

static struct model {
    struct plot copies[MAX_RANKS];
    struct pending pending[MAX_PENDING];
    size_t pending_count;
    /* The buffers of incomplete operations. */
    _Alignas(8) unsigned char arena[ARENA];
    size_t used;
    /* Operations crowd here, so that they overlap. */
    int hot_rank;
    size_t hot_offset;
    /* How seldom this round's operations go there. */
    size_t spread;
} models[MAX_THREADS];

static unsigned char *remote(const struct actor *actor, int rank, size_t offset) {
    return (unsigned char *)&areas[(me + actor->thread + rank) % 2]->plots[me][actor->thread] + offset;
}

static void check_result(const struct pending *done) {
    if (done->result)
        expect_bytes(done->is_atomic ? "an atomic's result with its guards" : "a get with its guards",
                     done->result - GUARD, done->expected - GUARD, done->result_length + 2 * GUARD);
}

static void complete_all(struct actor *actor) {
    struct model *model = &models[actor->thread];
    api_quiet(actor);
    for (size_t i = 0; i < model->pending_count; i++) check_result(&model->pending[i]);
    model->pending_count = model->used = 0;
}

static void complete_at(struct actor *actor, int rank) {
    struct model *model = &models[actor->thread];
    size_t kept = 0;
    api_quiet_at(actor, rank);
    for (size_t i = 0; i < model->pending_count; i++)
        if (model->pending[i].rank == rank) check_result(&model->pending[i]);
        else model->pending[kept++] = model->pending[i];
    model->pending_count = kept;
}

/* Also makes room for it. A fence orders puts and atomics, but no gets. */
static void order(struct actor *actor, const struct pending *next, size_t length) {
    struct model *model = &models[actor->thread];
    bool needs_fence = false, needs_quiet = false;
    if (model->pending_count == MAX_PENDING || model->used + 2 * (length + 4 * GUARD) > ARENA)
        complete_all(actor);
    for (size_t i = 0; i < model->pending_count; i++) {
        const struct pending *earlier = &model->pending[i];
        if (earlier->rank != next->rank || earlier->end <= next->start || next->end <= earlier->start)
            continue;
        if (earlier->writes && next->writes) needs_fence |= !earlier->is_fenced;
        else needs_quiet |= earlier->writes || next->writes;
    }
    if (needs_fence && !needs_quiet && api_fence(actor)) {
        for (size_t i = 0; i < model->pending_count; i++) model->pending[i].is_fenced = true;
    } else if (needs_fence || needs_quiet) {
        if (below(&actor->random, 2)) complete_at(actor, next->rank);
        else complete_all(actor);
    }
}

static unsigned char *take(struct model *model, size_t length, size_t misalignment) {
    unsigned char *buffer = model->arena + model->used + GUARD + misalignment;
    model->used += (length + misalignment + 2 * GUARD + 7) / 8 * 8;
    memset(buffer - GUARD, 0xA5, length + 2 * GUARD);
    return buffer;
}

static void record(struct model *model, const struct pending *started, enum stage stage) {
    if (stage == COMPLETE) check_result(started);
    else model->pending[model->pending_count++] = *started;
}

static void transfer(struct actor *actor, struct pieces pieces, size_t offset, bool writes) {
    struct model *model = &models[actor->thread];
    size_t start = offsetof(struct plot, bytes) + offset, total = pieces.length * pieces.count;
    struct pending next = {.rank = pieces.rank, .start = start, .writes = writes};
    next.end = start + (pieces.count - 1) * pieces.stride + pieces.length;
    pieces.remote = remote(actor, pieces.rank, start);
    order(actor, &next, total);

    unsigned char *copy = model->copies[pieces.rank].bytes + offset;
    unsigned char *buffer = take(model, total, below(&actor->random, 2) ? 0 : below(&actor->random, 8));
    if (writes) {
        fill(buffer, total, draw(&actor->random));
        for (size_t i = 0; i < pieces.count; i++)
            memcpy(copy + i * pieces.stride, buffer + i * pieces.length, pieces.length);
        enum stage stage = api_put(actor, pieces, buffer);
        if (stage != STARTED) memset(buffer, 0xEE, total);
        record(model, &next, stage);
    } else {
        unsigned char *expected = take(model, total, 0);
        for (size_t i = 0; i < pieces.count; i++)
            memcpy(expected + i * pieces.length, copy + i * pieces.stride, pieces.length);
        next.result = buffer, next.expected = expected, next.result_length = total;
        record(model, &next, api_get(actor, pieces, buffer));
    }
}

static void random_transfer(struct actor *actor, bool is_hot) {
    struct model *model = &models[actor->thread];
    uint64_t *random = &actor->random;
    struct pieces pieces = {.rank = model->hot_rank, .length = draw_length(random, PLOT), .count = 1};
    pieces.stride = pieces.length;
    if (below(random, 8) == 0) {
        pieces.stride += below(random, 100);
        pieces.count = pieces.stride > PLOT / 2 ? 1 : draw_length(random, PLOT / pieces.stride);
    }
    size_t last = PLOT - ((pieces.count - 1) * pieces.stride + pieces.length);
    size_t offset = is_hot ? model->hot_offset + below(random, 16) : below(random, PLOT);
    if (offset > last) offset = last;
    if (below(random, 2)) offset -= offset % 8;
    /* The end of a long transfer is the last to arrive. */
    model->hot_offset = below(random, 2) ? offset : offset + pieces.length - 1;
    transfer(actor, pieces, offset, below(random, 3) > 0);
}

static uint64_t apply(const struct atomic *atomic, uint64_t old) {
    switch (atomic->operation) {
    case SWAP: return atomic->operand;
    case COMPARE_SWAP: return old == atomic->comparand ? atomic->operand : old;
    case ADD: return old + atomic->operand;
    case AND: return old & atomic->operand;
    case OR: return old | atomic->operand;
    case XOR: return old ^ atomic->operand;
    default: return old;
    }
}

static void random_atomic(struct actor *actor) {
    struct model *model = &models[actor->thread];
    uint64_t *random = &actor->random;
    struct plot *copy = &model->copies[model->hot_rank];
    size_t index = below(random, WORDS), width = below(random, 2) ? 8 : 4;
    unsigned char *word = width == 8 ? (void *)&copy->wide[index] : (void *)&copy->narrow[index];
    size_t start = word - (unsigned char *)copy;
    struct pending next = {model->hot_rank, start, start + width, .writes = true, .is_atomic = true};
    order(actor, &next, width);

    uint64_t old = width == 8 ? copy->wide[index] : copy->narrow[index];
    struct atomic atomic = {next.rank, remote(actor, next.rank, start), width, .result = NULL};
    atomic.operation = below(random, OPERATIONS);
    atomic.operand = draw(random);
    atomic.comparand = old ^ below(random, 2);
    if (atomic.operation == FETCH || atomic.operation == COMPARE_SWAP || below(random, 2)) {
        next.result = atomic.result = take(model, width, 0);
        next.expected = memcpy(take(model, width, 0), word, width);
        next.result_length = width;
    }
    if (width == 8) copy->wide[index] = apply(&atomic, old);
    else copy->narrow[index] = apply(&atomic, old);
    record(model, &next, api_atomic(actor, atomic));
}

static void transfer_whole(struct actor *actor, int rank, bool writes) {
    transfer(actor, (struct pieces){.rank = rank, .length = PLOT, .count = 1, .stride = PLOT}, 0, writes);
}

void plots_prepare(struct actor *actor) {
    memset(&models[actor->thread], 0, sizeof *models);
    models[actor->thread].spread = 2;
    for (int rank = 0; rank < ranks; rank++) transfer_whole(actor, rank, true);
    complete_all(actor);
}

void plots_step(struct actor *actor) {
    struct model *model = &models[actor->thread];
    /* Short operations come in bursts, as the transports gather those. */
    for (size_t left = below(&actor->random, 16) ? 1 : below(&actor->random, 40); left > 0; left--) {
        bool is_hot = below(&actor->random, model->spread) == 0;
        if (below(&actor->random, 4) == 0) model->hot_rank = below(&actor->random, ranks);
        if (below(&actor->random, 2 * model->spread) == 0) random_atomic(actor);
        else random_transfer(actor, is_hot);
    }
}

void plots_finish_round(struct actor *actor) {
    /* This finds bytes that went astray. */
    if (round_number % 4 == 0) transfer_whole(actor, round_number / 4 % ranks, false);
    complete_all(actor);
    models[actor->thread].spread = (size_t)1 << below(&actor->random, 6);
}
