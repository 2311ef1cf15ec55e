/* Atomic memory operations. */
#include "internal.h"

#define START(OPERATOR, OPERAND, EXPECTED, FETCHED, IMPLICIT) \
    culvert_atomic(CALL, dest, &(struct culvert_atomic){OPERATOR, sizeof *dest, OPERAND, EXPECTED, FETCHED}, pe, IMPLICIT)

/* A routine that returns the old value, and its _nbi form. The last arguments are their parameters. */
#define FETCHING(NAME, TYPE, OPERATOR, OPERAND, EXPECTED, ...) \
    ROUTINE(TYPE, NAME, (__VA_ARGS__)) {                       \
        TYPE old;                                              \
        START(OPERATOR, OPERAND, EXPECTED, &old, false);       \
        return old;                                            \
    }                                                          \
    ROUTINE(void, NAME##_nbi, (TYPE *fetch, __VA_ARGS__)) { START(OPERATOR, OPERAND, EXPECTED, fetch, true); }

#define UPDATE(NAME, FETCH_NAME, TYPE, OPERATOR)                                                          \
    ROUTINE(void, NAME, (TYPE *dest, TYPE value, int pe)) { START(OPERATOR, &value, NULL, NULL, false); } \
    FETCHING(FETCH_NAME, TYPE, OPERATOR, &value, NULL, TYPE *dest, TYPE value, int pe)

#define EXTENDED(NAME, TYPE)                                                                \
    FETCHING(shmem_##NAME##_atomic_fetch, TYPE, LOAD, NULL, NULL, const TYPE *dest, int pe) \
    UPDATE(shmem_##NAME##_atomic_set, shmem_##NAME##_atomic_swap, TYPE, SWAP)
CULVERT_SHMEM_EXTENDED_AMO_TYPES(EXTENDED)

#define STANDARD(NAME, TYPE)                                                                                       \
    FETCHING(shmem_##NAME##_atomic_compare_swap, TYPE, COMPARE_SWAP, &value, &cond, TYPE *dest, TYPE cond,         \
             TYPE value, int pe)                                                                                   \
    ROUTINE(void, shmem_##NAME##_atomic_inc, (TYPE *dest, int pe)) { START(ADD, &(TYPE){1}, NULL, NULL, false); } \
    FETCHING(shmem_##NAME##_atomic_fetch_inc, TYPE, ADD, &(TYPE){1}, NULL, TYPE *dest, int pe)                     \
    UPDATE(shmem_##NAME##_atomic_add, shmem_##NAME##_atomic_fetch_add, TYPE, ADD)
CULVERT_SHMEM_STANDARD_AMO_TYPES(STANDARD)

#define BITWISE(NAME, TYPE)                                                       \
    UPDATE(shmem_##NAME##_atomic_and, shmem_##NAME##_atomic_fetch_and, TYPE, AND) \
    UPDATE(shmem_##NAME##_atomic_or, shmem_##NAME##_atomic_fetch_or, TYPE, OR)    \
    UPDATE(shmem_##NAME##_atomic_xor, shmem_##NAME##_atomic_fetch_xor, TYPE, XOR)
CULVERT_SHMEM_BITWISE_AMO_TYPES(BITWISE)
