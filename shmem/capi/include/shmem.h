/* Culvert's OpenSHMEM. The routines behave as the OpenSHMEM 1.6 specification says; this header has the
 * part of it that is provided. */
#ifndef CULVERT_SHMEM_H
#define CULVERT_SHMEM_H

#include "shmem/types.h"

#define SHMEM_MAJOR_VERSION 1
#define SHMEM_MINOR_VERSION 6
#define SHMEM_MAX_NAME_LEN 256
#define SHMEM_VENDOR_STRING "Culvert"

#define SHMEM_CMP_EQ 0
#define SHMEM_CMP_NE 1
#define SHMEM_CMP_GT 2
#define SHMEM_CMP_LE 3
#define SHMEM_CMP_LT 4
#define SHMEM_CMP_GE 5

/* The work arrays of the active-set collectives. The library never touches them. */
#define SHMEM_SYNC_VALUE 0L
#define SHMEM_SYNC_SIZE 16
#define SHMEM_BARRIER_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_BCAST_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_REDUCE_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_COLLECT_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_ALLTOALL_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_ALLTOALLS_SYNC_SIZE SHMEM_SYNC_SIZE
#define SHMEM_REDUCE_MIN_WRKDATA_SIZE 16

/* The specification has long long routines, whatever dialect the program is in. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wlong-long"

#ifdef __cplusplus
extern "C" {
#endif

/* Declares a routine, and its twin in the profiling interface. */
#define CULVERT_SHMEM_API(RESULT, NAME, PARAMETERS) \
    RESULT NAME PARAMETERS;                         \
    RESULT p##NAME PARAMETERS;

/* Set-up and queries */
CULVERT_SHMEM_API(void, shmem_init, (void))
CULVERT_SHMEM_API(void, shmem_finalize, (void))
CULVERT_SHMEM_API(__attribute__((__noreturn__)) void, shmem_global_exit, (int status))
CULVERT_SHMEM_API(int, shmem_my_pe, (void))
CULVERT_SHMEM_API(int, shmem_n_pes, (void))
CULVERT_SHMEM_API(int, shmem_pe_accessible, (int pe))
CULVERT_SHMEM_API(int, shmem_addr_accessible, (const void *addr, int pe))
CULVERT_SHMEM_API(void *, shmem_ptr, (const void *dest, int pe))
CULVERT_SHMEM_API(void, shmem_info_get_version, (int *major, int *minor))
CULVERT_SHMEM_API(void, shmem_info_get_name, (char *name))

/* The symmetric heap */
CULVERT_SHMEM_API(void *, shmem_malloc, (size_t size))
CULVERT_SHMEM_API(void *, shmem_calloc, (size_t count, size_t size))
CULVERT_SHMEM_API(void, shmem_free, (void *ptr))

/* Put and get */
#define CULVERT_SHMEM_CONTIGUOUS(PUT, GET, TYPE)                                               \
    CULVERT_SHMEM_API(void, PUT, (TYPE *dest, const TYPE *source, size_t nelems, int pe))       \
    CULVERT_SHMEM_API(void, GET, (TYPE *dest, const TYPE *source, size_t nelems, int pe))       \
    CULVERT_SHMEM_API(void, PUT##_nbi, (TYPE *dest, const TYPE *source, size_t nelems, int pe)) \
    CULVERT_SHMEM_API(void, GET##_nbi, (TYPE *dest, const TYPE *source, size_t nelems, int pe))

#define CULVERT_SHMEM_STRIDED(NAME, TYPE) \
    CULVERT_SHMEM_API(void, NAME, (TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe))

#define CULVERT_SHMEM_TYPED_RMA(NAME, TYPE)                                     \
    CULVERT_SHMEM_API(void, shmem_##NAME##_p, (TYPE *dest, TYPE value, int pe)) \
    CULVERT_SHMEM_API(TYPE, shmem_##NAME##_g, (const TYPE *source, int pe))     \
    CULVERT_SHMEM_CONTIGUOUS(shmem_##NAME##_put, shmem_##NAME##_get, TYPE)      \
    CULVERT_SHMEM_STRIDED(shmem_##NAME##_iput, TYPE)                            \
    CULVERT_SHMEM_STRIDED(shmem_##NAME##_iget, TYPE)
CULVERT_SHMEM_RMA_TYPES(CULVERT_SHMEM_TYPED_RMA)

#define CULVERT_SHMEM_SIZED_RMA(BITS)                                \
    CULVERT_SHMEM_CONTIGUOUS(shmem_put##BITS, shmem_get##BITS, void) \
    CULVERT_SHMEM_STRIDED(shmem_iput##BITS, void)                    \
    CULVERT_SHMEM_STRIDED(shmem_iget##BITS, void)
CULVERT_SHMEM_RMA_SIZES(CULVERT_SHMEM_SIZED_RMA)

CULVERT_SHMEM_CONTIGUOUS(shmem_putmem, shmem_getmem, void)

/* Atomics */
#define CULVERT_SHMEM_FETCHING(NAME, TYPE)                          \
    CULVERT_SHMEM_API(TYPE, NAME, (TYPE *dest, TYPE value, int pe)) \
    CULVERT_SHMEM_API(void, NAME##_nbi, (TYPE *fetch, TYPE *dest, TYPE value, int pe))

#define CULVERT_SHMEM_UPDATE(NAME, FETCH_NAME, TYPE)                \
    CULVERT_SHMEM_API(void, NAME, (TYPE *dest, TYPE value, int pe)) \
    CULVERT_SHMEM_FETCHING(FETCH_NAME, TYPE)

#define CULVERT_SHMEM_EXTENDED_AMO(NAME, TYPE)                                                         \
    CULVERT_SHMEM_API(TYPE, shmem_##NAME##_atomic_fetch, (const TYPE *source, int pe))                  \
    CULVERT_SHMEM_API(void, shmem_##NAME##_atomic_fetch_nbi, (TYPE *fetch, const TYPE *source, int pe)) \
    CULVERT_SHMEM_UPDATE(shmem_##NAME##_atomic_set, shmem_##NAME##_atomic_swap, TYPE)
CULVERT_SHMEM_EXTENDED_AMO_TYPES(CULVERT_SHMEM_EXTENDED_AMO)

#define CULVERT_SHMEM_STANDARD_AMO(NAME, TYPE)                                                               \
    CULVERT_SHMEM_API(TYPE, shmem_##NAME##_atomic_compare_swap, (TYPE *dest, TYPE cond, TYPE value, int pe)) \
    CULVERT_SHMEM_API(void, shmem_##NAME##_atomic_compare_swap_nbi,                                          \
                      (TYPE *fetch, TYPE *dest, TYPE cond, TYPE value, int pe))                              \
    CULVERT_SHMEM_API(void, shmem_##NAME##_atomic_inc, (TYPE *dest, int pe))                                 \
    CULVERT_SHMEM_API(TYPE, shmem_##NAME##_atomic_fetch_inc, (TYPE *dest, int pe))                           \
    CULVERT_SHMEM_API(void, shmem_##NAME##_atomic_fetch_inc_nbi, (TYPE *fetch, TYPE *dest, int pe))          \
    CULVERT_SHMEM_UPDATE(shmem_##NAME##_atomic_add, shmem_##NAME##_atomic_fetch_add, TYPE)
CULVERT_SHMEM_STANDARD_AMO_TYPES(CULVERT_SHMEM_STANDARD_AMO)

#define CULVERT_SHMEM_BITWISE_AMO(NAME, TYPE)                                              \
    CULVERT_SHMEM_UPDATE(shmem_##NAME##_atomic_and, shmem_##NAME##_atomic_fetch_and, TYPE) \
    CULVERT_SHMEM_UPDATE(shmem_##NAME##_atomic_or, shmem_##NAME##_atomic_fetch_or, TYPE)   \
    CULVERT_SHMEM_UPDATE(shmem_##NAME##_atomic_xor, shmem_##NAME##_atomic_fetch_xor, TYPE)
CULVERT_SHMEM_BITWISE_AMO_TYPES(CULVERT_SHMEM_BITWISE_AMO)

/* Ordering, waiting and locks */
CULVERT_SHMEM_API(void, shmem_fence, (void))
CULVERT_SHMEM_API(void, shmem_quiet, (void))

#define CULVERT_SHMEM_WAIT(NAME, TYPE)                                                        \
    CULVERT_SHMEM_API(void, shmem_##NAME##_wait_until, (TYPE *ivar, int cmp, TYPE cmp_value)) \
    CULVERT_SHMEM_API(int, shmem_##NAME##_test, (TYPE *ivar, int cmp, TYPE cmp_value))
CULVERT_SHMEM_WAIT_TYPES(CULVERT_SHMEM_WAIT)

CULVERT_SHMEM_API(void, shmem_set_lock, (long *lock))
CULVERT_SHMEM_API(int, shmem_test_lock, (long *lock))
CULVERT_SHMEM_API(void, shmem_clear_lock, (long *lock))

/* Collectives */
CULVERT_SHMEM_API(void, shmem_barrier_all, (void))
CULVERT_SHMEM_API(void, shmem_sync_all, (void))
CULVERT_SHMEM_API(void, shmem_barrier, (int PE_start, int logPE_stride, int PE_size, long *pSync))

#define CULVERT_SHMEM_SIZED_COLLECTIVES(BITS)                                                                 \
    CULVERT_SHMEM_API(void, shmem_broadcast##BITS,                                                            \
                      (void *dest, const void *source, size_t nelems, int PE_root, int PE_start,              \
                       int logPE_stride, int PE_size, long *pSync))                                           \
    CULVERT_SHMEM_API(void, shmem_alltoall##BITS,                                                             \
                      (void *dest, const void *source, size_t nelems, int PE_start, int logPE_stride,         \
                       int PE_size, long *pSync))
CULVERT_SHMEM_COLLECTIVE_SIZES(CULVERT_SHMEM_SIZED_COLLECTIVES)

#define CULVERT_SHMEM_TO_ALL(NAME, TYPE)                                                            \
    CULVERT_SHMEM_API(void, NAME,                                                                   \
                      (TYPE *dest, const TYPE *source, int nreduce, int PE_start, int logPE_stride, \
                       int PE_size, TYPE *pWrk, long *pSync))

#define CULVERT_SHMEM_BITWISE_TO_ALL(NAME, TYPE)          \
    CULVERT_SHMEM_TO_ALL(shmem_##NAME##_and_to_all, TYPE) \
    CULVERT_SHMEM_TO_ALL(shmem_##NAME##_or_to_all, TYPE)  \
    CULVERT_SHMEM_TO_ALL(shmem_##NAME##_xor_to_all, TYPE)
CULVERT_SHMEM_BITWISE_TO_ALL_TYPES(CULVERT_SHMEM_BITWISE_TO_ALL)

#define CULVERT_SHMEM_ORDERED_TO_ALL(NAME, TYPE)          \
    CULVERT_SHMEM_TO_ALL(shmem_##NAME##_max_to_all, TYPE) \
    CULVERT_SHMEM_TO_ALL(shmem_##NAME##_min_to_all, TYPE)
CULVERT_SHMEM_ORDERED_TO_ALL_TYPES(CULVERT_SHMEM_ORDERED_TO_ALL)

#define CULVERT_SHMEM_ARITHMETIC_TO_ALL(NAME, TYPE)       \
    CULVERT_SHMEM_TO_ALL(shmem_##NAME##_sum_to_all, TYPE) \
    CULVERT_SHMEM_TO_ALL(shmem_##NAME##_prod_to_all, TYPE)
CULVERT_SHMEM_ARITHMETIC_TO_ALL_TYPES(CULVERT_SHMEM_ARITHMETIC_TO_ALL)

#include "shmem/inline.h"

#ifdef __cplusplus
}
#endif

#pragma GCC diagnostic pop

#endif
