/* Data and then a flag, from one thread to its namesake on another rank: whoever sees the flag must find the
 * data. Some letters are left at a third rank, which only a completed put reaches in time. */
#include "soak.h"

#include <string.h>

struct letter {
    int reader, depot;
    unsigned char *data;
    size_t length;
    uint64_t key, *flag, flag_value;
};

static struct desk {
    unsigned char outgoing[LETTERS][LETTER], incoming[LETTER];
    int sent;
    bool is_read[MAX_RANKS][LETTERS];
} desks[MAX_THREADS];

/* Both ends work this out. A flag is always at the same reader, so that it counts the rounds. */
static struct letter letter_of(int writer, int thread, int number) {
    uint64_t route = hash(hash(hash(seed, writer), thread), number), random = hash(route, round_number);
    struct letter letter = {.reader = (writer + 1 + number) % ranks, .flag_value = round_number};
    letter.depot = below(&random, 4) ? letter.reader : (int)below(&random, ranks);
    letter.length = below(&random, 2) ? draw_length(&random, LETTER) : 1 + below(&random, LETTER);
    letter.data = areas[below(&random, 2)]->letters[writer][thread][number];
    letter.flag = &areas[route % 2]->flags[writer][thread][number];
    letter.key = draw(&random);
    return letter;
}

static struct pieces body_of(const struct letter *letter) {
    return (struct pieces){letter->depot, letter->data, letter->length, 1, letter->length};
}

/* Touches every page that letters will, since that would otherwise look like growth. */
void letters_prepare(struct actor *actor) {
    struct desk *desk = &desks[actor->thread];
    memset(desk, 0, sizeof *desk);
    for (int place = 0; place < 2 * ranks; place++) {
        unsigned char *slots = (unsigned char *)areas[place % 2]->letters[me][actor->thread];
        api_put(actor, (struct pieces){place / 2, slots, sizeof desk->outgoing, 1, 0}, desk->outgoing);
    }
    api_quiet(actor);
}

void letters_send_next(struct actor *actor) {
    struct desk *desk = &desks[actor->thread];
    if (desk->sent == LETTERS) return;
    struct letter letter = letter_of(me, actor->thread, desk->sent);
    unsigned char *source = desk->outgoing[desk->sent++];
    fill(source, letter.length, letter.key);
    if (letter.depot == letter.reader && below(&actor->random, 2)) {
        api_deliver(actor, body_of(&letter), source, letter.flag, letter.flag_value);
        return;
    }
    bool is_complete = api_put(actor, body_of(&letter), source) == COMPLETE;
    if (!is_complete && !(letter.depot == letter.reader && api_fence(actor)))
        api_quiet_at(actor, letter.depot);
    api_raise(actor, letter.reader, letter.flag, letter.flag_value);
}

static void read_letters(struct actor *actor, bool waits) {
    struct desk *desk = &desks[actor->thread];
    for (int place = 0; place < ranks * LETTERS; place++) {
        int writer = place % ranks, number = place / ranks;
        if (desk->is_read[writer][number]) continue;
        struct letter letter = letter_of(writer, actor->thread, number);
        if (letter.reader != me || !api_is_raised(actor, letter.flag, letter.flag_value, waits)) continue;
        desk->is_read[writer][number] = true;
        if (letter.depot == me) {
            expect_filled("a letter whose flag is raised", letter.data, letter.length, letter.key);
            continue;
        }
        /* When this happens depends on timing, which must not change the thread's other calls. */
        uint64_t random = actor->random;
        if (api_get(actor, body_of(&letter), desk->incoming) != COMPLETE) api_quiet_at(actor, letter.depot);
        actor->random = random;
        expect_filled("a letter at a third rank", desk->incoming, letter.length, letter.key);
    }
}

void letters_look(struct actor *actor) { read_letters(actor, false); }

void letters_finish_round(struct actor *actor) {
    struct desk *desk = &desks[actor->thread];
    while (desk->sent < LETTERS) letters_send_next(actor);
    /* Nothing says that a non-blocking operation moves before this. */
    api_quiet(actor);
    read_letters(actor, true);
    desk->sent = 0;
    memset(desk->is_read, 0, sizeof desk->is_read);
}
