/* Atomics from all threads on the same words. Between rounds, each word must account for all its updates. */
#include "soak.h"

/* What one thread has done to one rank's counters. */
static struct tally {
    uint64_t added, toggled, tickets, ticket_sum, next_ticket, swapped;
} tallies[MAX_THREADS][MAX_RANKS];

static uint64_t *counter(int kind) { return &areas[kind % 2]->counters[kind]; }

static uint64_t fetch(struct actor *actor, int rank, int kind, enum operation operation, uint64_t operand,
                      uint64_t comparand) {
    uint64_t result;
    struct atomic atomic = {rank, counter(kind), sizeof result, operation, operand, comparand, &result};
    if (api_atomic(actor, atomic) != COMPLETE) api_quiet_at(actor, rank);
    return result;
}

void counters_step(struct actor *actor) {
    int rank = below(&actor->random, ranks);
    uint64_t operand = draw(&actor->random), found;
    struct tally *tally = &tallies[actor->thread][rank];
    switch (below(&actor->random, 6)) {
    case 0:
        found = fetch(actor, rank, TICKETS, ADD, 1, 0);
        if (found < tally->next_ticket) fail("the tickets of rank %d have gone backwards", rank);
        tally->tickets++, tally->ticket_sum += found, tally->next_ticket = found + 1;
        break;
    case 1:
        found = fetch(actor, rank, SWAPPED, FETCH, 0, 0);
        if (fetch(actor, rank, SWAPPED, COMPARE_SWAP, operand, found) == found)
            tally->swapped += operand - found;
        break;
    case 2:
        api_atomic(actor, (struct atomic){rank, counter(PARITY), sizeof operand, XOR, operand, 0, NULL});
        tally->toggled ^= operand;
        break;
    default:
        api_atomic(actor, (struct atomic){rank, counter(SUM), sizeof operand, ADD, operand, 0, NULL});
        tally->added += operand;
    }
}

/* The bits that are set in an odd number of shares. Every fourth bit leaves room for the carries. */
static uint64_t parity_of(uint64_t share) {
    const uint64_t SPACED = 0x1111111111111111u;
    uint64_t parity = 0;
    for (int shift = 0; shift < 4; shift++) parity |= (api_sum(share >> shift & SPACED) & SPACED) << shift;
    return parity;
}

/* One rank's are checked in each round. */
void counters_check(void) {
    int rank = round_number % ranks;
    struct tally own = {0};
    for (int thread = 0; thread < threads; thread++) {
        const struct tally *tally = &tallies[thread][rank];
        own.added += tally->added, own.toggled ^= tally->toggled, own.swapped += tally->swapped;
        own.tickets += tally->tickets, own.ticket_sum += tally->ticket_sum;
    }
    uint64_t values[COUNTERS];
    for (int kind = 0; kind < COUNTERS; kind++) values[kind] = api_sum(me == rank ? *counter(kind) : 0);
    expect_value("a sum of atomic additions", values[SUM], api_sum(own.added));
    expect_value("a word after atomic exclusive ors", values[PARITY], parity_of(own.toggled));
    expect_value("a word after compare-and-swaps", values[SWAPPED], api_sum(own.swapped));
    expect_value("the number of tickets", values[TICKETS], api_sum(own.tickets));
    uint64_t issued = values[TICKETS];
    expect_value("the sum of the tickets", api_sum(own.ticket_sum), issued * (issued - 1) / 2);
}
