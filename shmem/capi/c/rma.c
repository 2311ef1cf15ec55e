/* Put and get. */
#include "internal.h"

#define TRANSFER(NAME, ENTRY, TYPE, SIZE)                                          \
    ROUTINE(void, NAME, (TYPE *dest, const TYPE *source, size_t nelems, int pe)) { \
        ENTRY(CALL, dest, source, nelems, SIZE, pe);                               \
    }

#define CONTIGUOUS(PUT, GET, TYPE, SIZE)             \
    TRANSFER(PUT, culvert_put, TYPE, SIZE)           \
    TRANSFER(GET, culvert_get, TYPE, SIZE)           \
    TRANSFER(PUT##_nbi, culvert_put_nbi, TYPE, SIZE) \
    TRANSFER(GET##_nbi, culvert_get_nbi, TYPE, SIZE)

#define STRIDED(NAME, ENTRY, TYPE, SIZE)                                                                         \
    ROUTINE(void, NAME, (TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe)) { \
        ENTRY(CALL, dest, source, (struct culvert_strides){dst, sst, nelems, SIZE}, pe);                         \
    }

#define TYPED(NAME, TYPE)                                                  \
    ROUTINE(void, shmem_##NAME##_p, (TYPE *dest, TYPE value, int pe)) {    \
        culvert_put(CALL, dest, &value, 1, sizeof value, pe);              \
    }                                                                      \
    ROUTINE(TYPE, shmem_##NAME##_g, (const TYPE *source, int pe)) {        \
        TYPE value;                                                        \
        culvert_get(CALL, &value, source, 1, sizeof value, pe);            \
        return value;                                                      \
    }                                                                      \
    CONTIGUOUS(shmem_##NAME##_put, shmem_##NAME##_get, TYPE, sizeof(TYPE)) \
    STRIDED(shmem_##NAME##_iput, culvert_iput, TYPE, sizeof(TYPE))         \
    STRIDED(shmem_##NAME##_iget, culvert_iget, TYPE, sizeof(TYPE))
CULVERT_SHMEM_RMA_TYPES(TYPED)

#define SIZED(BITS)                                              \
    CONTIGUOUS(shmem_put##BITS, shmem_get##BITS, void, BITS / 8) \
    STRIDED(shmem_iput##BITS, culvert_iput, void, BITS / 8)      \
    STRIDED(shmem_iget##BITS, culvert_iget, void, BITS / 8)
CULVERT_SHMEM_RMA_SIZES(SIZED)

CONTIGUOUS(shmem_putmem, shmem_getmem, void, 1)
