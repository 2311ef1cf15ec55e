/* Random numbers, the data made from them, and the report of a wrong value. */
#include "soak.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

uint64_t hash(uint64_t a, uint64_t b) {
    uint64_t mixed = a * 0x9E3779B97F4A7C15u + b + 1;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9u;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EBu;
    return mixed ^ mixed >> 31;
}

uint64_t draw(uint64_t *random) { return hash(++*random, 0); }

size_t draw_length(uint64_t *random, size_t most) {
    size_t rarity = below(random, 32), length;
    size_t power = (size_t)1 << below(random, rarity == 0 ? 22 : rarity < 8 ? 18 : rarity < 16 ? 13 : 7);
    switch (below(random, 3)) {
    case 0: length = power; break;
    case 1: length = power + 8 - below(random, power < 80 ? power : 80); break;
    default: length = power + below(random, power);
    }
    return length < most ? length : most;
}

static uint64_t word_of(uint64_t key, size_t offset) { return (key + offset) * 0x9E3779B97F4A7C15u ^ key; }

void fill(void *bytes, size_t length, uint64_t key) {
    size_t at = 0;
    for (; at + 8 <= length; at += 8) memcpy((char *)bytes + at, &(uint64_t){word_of(key, at)}, 8);
    memcpy((char *)bytes + at, &(uint64_t){word_of(key, at)}, length - at);
}

void expect_filled(const char *what, const void *bytes, size_t length, uint64_t key) {
    for (size_t at = 0; at < length; at += 8) {
        const char *found = (const char *)bytes + at;
        uint64_t word = word_of(key, at);
        if (length - at >= 8 ? memcmp(found, &word, 8) : memcmp(found, &word, length - at))
            fail("%s of %zu bytes is wrong at byte %zu", what, length, at);
    }
}

void expect_bytes(const char *what, const void *found, const void *expected, size_t length) {
    const unsigned char *is = found, *should = expected;
    if (memcmp(is, should, length) == 0) return;
    size_t at = 0;
    while (at + 1 < length && is[at] == should[at]) at++;
    fail("%s of %zu bytes has %#x at byte %zu, and not %#x", what, length, is[at], at, should[at]);
}

void expect_value(const char *what, uint64_t found, uint64_t expected) {
    if (found != expected) fail("%s is %#" PRIx64 ", and not %#" PRIx64, what, found, expected);
}

void fail(const char *format, ...) {
    char problem[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    fprintf(stderr, "seed %" PRIu64 ", round %" PRIu64 ", rank %d: %s\n", seed, round_number, me, problem);
    _exit(1);
}
