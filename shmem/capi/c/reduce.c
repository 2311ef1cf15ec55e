/* Reductions and scans, and their arithmetic, which includes types that Rust lacks. */
#include "internal.h"

#define RESULT_and(a, b) a & b
#define RESULT_or(a, b) a | b
#define RESULT_xor(a, b) a ^ b
#define RESULT_max(a, b) a > b ? a : b
#define RESULT_min(a, b) a < b ? a : b
#define RESULT_sum(a, b) a + b
#define RESULT_prod(a, b) a * b

/* A loop is compiled twice, and the CPU decides at run time. Neither form fuses a product with a sum, so both give
 * the same bits. Fewer than 16 elements would not fill a turn of the wider one. */
#ifdef __x86_64__
#define WIDE __attribute__((target("avx2")))
#define IS_WIDE_BETTER(count) ((count) >= 16 && __builtin_cpu_supports("avx2"))
#else
#define WIDE
#define IS_WIDE_BETTER(count) 0
#endif

#define LOOP(OPERATION, TYPE)                                     \
    for (size_t i = 0; i < count; i++) {                          \
        TYPE a = ((TYPE *)left)[i], b = ((const TYPE *)right)[i]; \
        ((TYPE *)left)[i] = (TYPE)(OPERATION(a, b));              \
    }

#define COMBINE(OPERATION, NAME, TYPE)                                                                      \
    WIDE static void wide##NAME##OPERATION(void *restrict left, const void *restrict right, size_t count) { \
        LOOP(RESULT##OPERATION, TYPE)                                                                       \
    }                                                                                                       \
    static void combine##NAME##OPERATION(void *restrict left, const void *restrict right, size_t count) {   \
        if (IS_WIDE_BETTER(count)) wide##NAME##OPERATION(left, right, count);                               \
        else LOOP(RESULT##OPERATION, TYPE)                                                                  \
    }

#define ON_TEAM(OPERATION, NAME, TAIL, TYPE, EXTENT)                                                \
    ROUTINE(int, shmem##NAME##OPERATION##TAIL,                                                      \
            (shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems)) {                   \
        culvert_reduce(CALL, TEAM, ARRAYS(nelems, sizeof(TYPE)), EXTENT, combine##NAME##OPERATION); \
        return 0;                                                                                   \
    }

#define REDUCE(OPERATION, NAME, TYPE) \
    COMBINE(OPERATION, NAME, TYPE)    \
    ON_TEAM(OPERATION, NAME, _reduce, TYPE, ALL)
CULVERT_SHMEM_BITWISE_TYPES(REDUCE, _and)
CULVERT_SHMEM_BITWISE_TYPES(REDUCE, _or)
CULVERT_SHMEM_BITWISE_TYPES(REDUCE, _xor)
CULVERT_SHMEM_RMA_TYPES(REDUCE, _max)
CULVERT_SHMEM_RMA_TYPES(REDUCE, _min)
CULVERT_SHMEM_ARITHMETIC_TYPES(REDUCE, _sum)
CULVERT_SHMEM_ARITHMETIC_TYPES(REDUCE, _prod)

#define SCANS(OPERATION, NAME, TYPE)                   \
    ON_TEAM(OPERATION, NAME, _inscan, TYPE, INCLUSIVE) \
    ON_TEAM(OPERATION, NAME, _exscan, TYPE, EXCLUSIVE)
CULVERT_SHMEM_ARITHMETIC_TYPES(SCANS, _sum)

#define TO_ALL(OPERATION, NAME, TYPE)                                                                  \
    ROUTINE(void, shmem##NAME##OPERATION##_to_all,                                                     \
            (TYPE *dest, const TYPE *source, int nreduce, CULVERT_SHMEM_ACTIVE_SET, UNUSED TYPE *pWrk, \
             UNUSED long *pSync)) {                                                                    \
        size_t count = culvert_nreduce(CALL, nreduce);                                                 \
        culvert_reduce(CALL, SET, ARRAYS(count, sizeof(TYPE)), ALL, combine##NAME##OPERATION);         \
    }

/* Teams have no bitwise reductions under these names. */
#define BITWISE_TO_ALL(OPERATION, NAME, TYPE) COMBINE(OPERATION, NAME, TYPE) TO_ALL(OPERATION, NAME, TYPE)
CULVERT_SHMEM_OLD_INTEGER_TYPES(BITWISE_TO_ALL, _and)
CULVERT_SHMEM_OLD_INTEGER_TYPES(BITWISE_TO_ALL, _or)
CULVERT_SHMEM_OLD_INTEGER_TYPES(BITWISE_TO_ALL, _xor)
CULVERT_SHMEM_OLD_ORDERED_TYPES(TO_ALL, _max)
CULVERT_SHMEM_OLD_ORDERED_TYPES(TO_ALL, _min)
CULVERT_SHMEM_OLD_ARITHMETIC_TYPES(TO_ALL, _sum)
CULVERT_SHMEM_OLD_ARITHMETIC_TYPES(TO_ALL, _prod)
