/* Collectives on each thread's own team, whose members all know what the others contribute. */
#include "soak.h"

static uint64_t share(uint64_t key, int member, size_t index) { return (key + member) * (2 * index + 1); }

static uint64_t sum_of(uint64_t key, int members, size_t index) {
    uint64_t sum = 0;
    for (int member = 0; member < members; member++) sum += share(key, member, index);
    return sum;
}

void collectives_step(struct actor *actor, uint64_t *common_random) {
    static const char *const NAMES[COLLECTIVES] = {
        "a broadcast", "a sum", "a sum for one", "a gathering", "an all-to-all", "a scan", "a barrier"};
    int member = me / actor->stride, members = (ranks - me % actor->stride - 1) / actor->stride + 1;
    enum collective kind = below(common_random, COLLECTIVES);
    size_t count = draw_length(common_random, COLLECTED - 1);
    int root = below(common_random, members);
    uint64_t key = draw(common_random);
    uint64_t *source = areas[below(common_random, 2)]->sources[actor->thread];
    uint64_t *result = areas[below(common_random, 2)]->results[actor->thread];

    size_t given = kind == ALL_TO_ALL ? members * count : count;
    size_t taken = kind == ALL_TO_ALL || kind == GATHER_TO_ALL ? members * count : count;
    if (kind == BARRIER || (kind == SUM_TO_ONE && member != root)) taken = 0;
    for (size_t i = 0; i < given; i++) source[i] = share(key, member, i);
    result[taken] = key;
    if (!api_collective(actor, kind, result, source, count, root)) return;
    /* The source is free, though other members may still be at work. */
    for (size_t i = 0; i < given; i++) source[i] = 0;

    for (size_t i = 0; i < taken; i++) {
        uint64_t expected;
        switch (kind) {
        case BROADCAST: expected = share(key, root, i); break;
        case GATHER_TO_ALL: expected = share(key, i / count, i % count); break;
        case ALL_TO_ALL: expected = share(key, i / count, member * count + i % count); break;
        case SCAN: expected = sum_of(key, member + 1, i); break;
        default: expected = sum_of(key, members, i);
        }
        expect_value(NAMES[kind], result[i], expected);
    }
    expect_value("the word after a collective's result", result[taken], key);
}
