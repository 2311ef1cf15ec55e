/* Collectives, and the arithmetic of the reductions, which includes types that Rust lacks. */
#include "internal.h"

#define SET ((struct culvert_active_set){PE_start, logPE_stride, PE_size})
#define UNUSED __attribute__((unused))

ROUTINE(void, shmem_barrier_all, (void)) { culvert_barrier_all(CALL); }
ROUTINE(void, shmem_sync_all, (void)) { culvert_sync_all(CALL); }

ROUTINE(void, shmem_barrier, (int PE_start, int logPE_stride, int PE_size, UNUSED long *pSync)) {
    culvert_barrier(CALL, SET);
}

#define SIZED(BITS)                                                                                      \
    ROUTINE(void, shmem_broadcast##BITS,                                                                 \
            (void *dest, const void *source, size_t nelems, int PE_root, int PE_start, int logPE_stride, \
             int PE_size, UNUSED long *pSync)) {                                                         \
        culvert_broadcast(CALL, SET, dest, source, nelems, BITS / 8, PE_root);                           \
    }                                                                                                    \
    ROUTINE(void, shmem_alltoall##BITS,                                                                  \
            (void *dest, const void *source, size_t nelems, int PE_start, int logPE_stride, int PE_size, \
             UNUSED long *pSync)) {                                                                      \
        culvert_alltoall(CALL, SET, dest, source, nelems, BITS / 8);                                     \
    }
CULVERT_SHMEM_COLLECTIVE_SIZES(SIZED)

/* RESULT combines the elements `a` and `b`. */
#define TO_ALL(NAME, TYPE, RESULT)                                                                     \
    static void combine_##NAME(void *restrict left, const void *restrict right, size_t count) {        \
        for (size_t i = 0; i < count; i++) {                                                           \
            TYPE a = ((TYPE *)left)[i], b = ((const TYPE *)right)[i];                                  \
            ((TYPE *)left)[i] = (TYPE)(RESULT);                                                        \
        }                                                                                              \
    }                                                                                                  \
    ROUTINE(void, NAME,                                                                                \
            (TYPE *dest, const TYPE *source, int nreduce, int PE_start, int logPE_stride, int PE_size, \
             UNUSED TYPE *pWrk, UNUSED long *pSync)) {                                                 \
        culvert_reduce(CALL, SET, dest, source, nreduce, sizeof(TYPE), combine_##NAME);                \
    }

#define BITWISE(NAME, TYPE)                        \
    TO_ALL(shmem_##NAME##_and_to_all, TYPE, a & b) \
    TO_ALL(shmem_##NAME##_or_to_all, TYPE, a | b)  \
    TO_ALL(shmem_##NAME##_xor_to_all, TYPE, a ^ b)
CULVERT_SHMEM_BITWISE_TO_ALL_TYPES(BITWISE)

#define ORDERED(NAME, TYPE)                                \
    TO_ALL(shmem_##NAME##_max_to_all, TYPE, a > b ? a : b) \
    TO_ALL(shmem_##NAME##_min_to_all, TYPE, a < b ? a : b)
CULVERT_SHMEM_ORDERED_TO_ALL_TYPES(ORDERED)

#define ARITHMETIC(NAME, TYPE)                     \
    TO_ALL(shmem_##NAME##_sum_to_all, TYPE, a + b) \
    TO_ALL(shmem_##NAME##_prod_to_all, TYPE, a * b)
CULVERT_SHMEM_ARITHMETIC_TO_ALL_TYPES(ARITHMETIC)
