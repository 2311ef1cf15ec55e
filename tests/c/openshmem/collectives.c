/* The collectives over teams: empty, short and long, apart and in place. */
#include "../check.h"

#include <complex.h>

enum { MOST = 60000, MOST_PES = 8 };

static shmem_team_t team;
static int own, size;

static long value(int member, size_t index) { return member * 1000003L + (long)index; }

static void fill(long *dest, long *source, size_t count, size_t dest_count) {
    for (size_t i = 0; i <= dest_count; i++) dest[i] = -1;
    for (size_t i = 0; i < count; i++) source[i] = value(own, i);
    if (dest == source && count > dest_count) dest[count] = -1;
    shmem_sync(team);
}

static void moves(long *dest, long *source, size_t count) {
    size_t all = count * size, end = 0;
    fill(dest, source, count, count);
    CHECK(!shmem_broadcast(team, dest, source, count, size / 2) && dest[count] == -1);
    for (size_t i = 0; i < count; i++) CHECK(dest[i] == value(size / 2, i));

    fill(dest, source, count, all);
    CHECK(!shmem_fcollect(team, dest, source, count) && dest[all] == -1);
    for (size_t i = 0; i < all; i++) CHECK(dest[i] == value(i / count, i % count));

    fill(dest, source, count * (own % 3) / 2, all);
    CHECK(!shmem_collectmem(team, dest, source, count * (own % 3) / 2 * sizeof *dest));
    for (int member = 0; member < size; member++)
        for (size_t i = 0; i < count * (member % 3) / 2; i++) CHECK(dest[end++] == value(member, i));
    CHECK(dest[end] == -1);

    fill(dest, source, all, all);
    CHECK(!shmem_alltoall(team, dest, source, count) && dest[all] == -1);
    for (size_t i = 0; i < all; i++) CHECK(dest[i] == value(i / count, own * count + i % count));

    count /= 3, all = count * size;
    fill(dest, source, 2 * all, 3 * all);
    CHECK(!shmem_alltoalls(team, dest, source, 3, 2, count));
    for (size_t i = 0; i < all; i++) {
        CHECK(dest[3 * i] == value(i / count, 2 * (own * count + i % count)));
        CHECK(dest == source || dest[3 * i + 1] == -1);
    }
}

/* Each member's source lies elsewhere: in its place in dest, beyond dest, or in another kind of memory. */
static void collects_from_anywhere(long *dest, long *other, size_t count) {
    for (int turn = 0; turn < 3; turn++) {
        long *sources[] = {dest + own * count, dest + size * count + own, other + own};
        long *source = sources[(own + turn) % 3];
        fill(dest, source, count, size * count - 1);
        CHECK(!shmem_collect(team, dest, source, count));
        memset(source, 0, source == sources[0] ? 0 : count * sizeof *source);
        for (size_t i = 0; i < size * count; i++) CHECK(dest[i] == value(i / count, i % count));
    }
}

/* Small enough for products to be exact. The imaginary part is lost on real types. */
#define OPERAND(TYPE, MEMBER, INDEX) ((TYPE)(((MEMBER) * 5 + (INDEX)) % 3 + 1 + ((MEMBER) % 2) * I))

#define COMBINES(ROUTINE, TYPE, MEMBERS, RESULT)                                                           \
    {                                                                                                      \
        TYPE *from = source, *to = dest;                                                                   \
        for (size_t i = 0; i < count; i++) from[i] = OPERAND(TYPE, own, i);                                \
        to[count] = 77;                                                                                    \
        shmem_sync(team);                                                                                  \
        CHECK(!ROUTINE(team, to, from, count) && to[count] == 77);                                         \
        for (size_t i = 0; i < count; i++) {                                                               \
            TYPE a = MEMBERS ? OPERAND(TYPE, 0, i) : 0, b;                                                 \
            for (int other = 1; other < MEMBERS; other++) b = OPERAND(TYPE, other, i), a = (TYPE)(RESULT); \
            CHECK(to[i] == a);                                                                             \
        }                                                                                                  \
    }
#define BITWISE(A, NAME, TYPE)                            \
    COMBINES(shmem##NAME##_and_reduce, TYPE, size, a & b) \
    COMBINES(shmem##NAME##_or_reduce, TYPE, size, a | b)  \
    COMBINES(shmem##NAME##_xor_reduce, TYPE, size, a ^ b)
#define ORDERED(A, NAME, TYPE)                                    \
    COMBINES(shmem##NAME##_max_reduce, TYPE, size, a < b ? b : a) \
    COMBINES(shmem##NAME##_min_reduce, TYPE, size, a < b ? a : b)
#define ARITHMETIC(A, NAME, TYPE)                            \
    COMBINES(shmem##NAME##_sum_reduce, TYPE, size, a + b)    \
    COMBINES(shmem##NAME##_prod_reduce, TYPE, size, a * b)   \
    COMBINES(shmem##NAME##_sum_inscan, TYPE, own + 1, a + b) \
    COMBINES(shmem##NAME##_sum_exscan, TYPE, own, a + b)

static void one_type(void *dest, void *source, size_t count) { ARITHMETIC(, _long, long) }

static void every_type(void *dest, void *source, size_t count) {
    CULVERT_SHMEM_BITWISE_TYPES(BITWISE, )
    CULVERT_SHMEM_RMA_TYPES(ORDERED, )
    CULVERT_SHMEM_ARITHMETIC_TYPES(ARITHMETIC, )
}

/* Sums whose rounding depends on the order must still be the same everywhere. */
static void same_bits(double *dest, double *source, size_t count) {
    for (size_t i = 0; i < count; i++) source[i] = 1.0 / (3 + own + i) * (own % 2 ? 1e8 : 1);
    shmem_sync(team);
    shmem_sum_reduce(team, dest, source, count);
    shmem_broadcast(team, source, dest, count, 0);
    CHECK(!memcmp(source, dest, count * sizeof *dest));
}

int main(void) {
    static _Alignas(16) long variable[MOST * MOST_PES + 1];
    begin();
    CHECK(pes <= MOST_PES);
    void *heap = shmem_malloc(sizeof variable);
    shmem_team_t teams[] = {SHMEM_TEAM_WORLD, SHMEM_TEAM_SHARED, SHMEM_TEAM_INVALID};
    CHECK(!shmem_team_split_strided(SHMEM_TEAM_WORLD, pes - 1, -1, pes - pes / 3, NULL, 0, &teams[2]));
    const size_t counts[] = {0, 1, 9, 700, MOST};
    for (int which = 0; which < 3; which++) {
        team = teams[which], own = shmem_team_my_pe(team), size = shmem_team_n_pes(team);
        for (int i = 0; team != SHMEM_TEAM_INVALID && i < 5; i++) {
            moves(heap, variable, counts[i]);
            moves(heap, heap, counts[i]);
            one_type(variable, heap, counts[i]);
            one_type(heap, heap, counts[i]);
            same_bits(heap, (double *)variable, counts[i]);
        }
        for (size_t count = 1; team != SHMEM_TEAM_INVALID && count < MOST / 2; count *= 9)
            collects_from_anywhere(heap, variable, count);
        if (which == 0) every_type(heap, variable, 9);
        shmem_sync_all();
    }
    return end();
}
