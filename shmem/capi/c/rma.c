/* Put and get, with and without signals. */
#include "internal.h"

/* Finds a PE's copy of an array, as inline code finds a scalar. Null if it is not mapped, or if anything is
 * wrong. */
static inline char *find(shmem_ctx_t ctx, const void *array, size_t size, int pe) {
    const struct culvert_shmem_state *state = &culvert_shmem_state_v1;
    const struct culvert_shmem_context *entry =
        &culvert_shmem_contexts_v1[(uintptr_t)ctx % CULVERT_SHMEM_CONTEXTS];
    if (entry->handle_ != (uintptr_t)ctx || (unsigned)pe >= entry->n_pes_) return NULL;
    size_t in_job = entry->first_ + (unsigned)pe * entry->stride_;
    const struct culvert_shmem_window *window = &state->heap_;
    if ((uintptr_t)array - window->start_ >= window->limit_) window = &state->statics_;
    uintptr_t offset = (uintptr_t)array - window->start_;
    if (offset >= window->limit_ || size > window->limit_ - offset || in_job >= state->n_pes_) return NULL;
    char *peer = __atomic_load_n(&window->peers_[in_job], __ATOMIC_ACQUIRE);
    return peer ? peer + offset : NULL;
}

/* A word is moved whole, and takes no call. */
static inline void copy(void *dest, const void *source, size_t size) {
    switch (size) {
    case 1: __builtin_memmove(dest, source, 1); break;
    case 2: __builtin_memmove(dest, source, 2); break;
    case 4: __builtin_memmove(dest, source, 4); break;
    case 8: __builtin_memmove(dest, source, 8); break;
    default: culvert_copy(dest, source, size);
    }
}

/* Defines put and get, which copy at once between neighbours, and leave all else to the library. */
#define TRY_MAPPED(NAME, REMOTE, LOCAL, TO, FROM)                                                         \
    __attribute__((noinline)) static void NAME(const char *call, shmem_ctx_t ctx, void *dest,             \
                                               const void *source, size_t nelems,                         \
                                               struct culvert_where at) {                                 \
        size_t size;                                                                                      \
        char *found;                                                                                      \
        if (LOCAL && !__builtin_mul_overflow(nelems, at.element_size, &size) &&                           \
            (found = find(ctx, REMOTE, size, at.pe)))                                                     \
            copy(TO, FROM, size);                                                                         \
        else                                                                                              \
            culvert_##NAME(call, ctx, dest, source, nelems, at);                                          \
    }
TRY_MAPPED(put, dest, source, found, source)
TRY_MAPPED(get, source, dest, dest, found)

#define TRANSFER(NAME, ENTRY, TYPE, SIZE, IMPLICIT)                           \
    BOTH(void, NAME, (TYPE *dest, const TYPE *source, size_t nelems, int pe), \
         ENTRY(CALL, ctx, dest, source, nelems, WHERE(SIZE, IMPLICIT)))

#define SIGNALLED(NAME, TYPE, SIZE, IMPLICIT)                                                            \
    BOTH(void, NAME,                                                                                     \
         (TYPE *dest, const TYPE *source, size_t nelems, uint64_t *sig_addr, uint64_t value, int sig_op, \
          int pe),                                                                                       \
         culvert_put_signal(CALL, ctx, dest, source, nelems, WHERE(SIZE, IMPLICIT),                      \
                            &(struct culvert_signal){sig_addr, value, sig_op}))

#define CONTIGUOUS(PUT, GET, TYPE, SIZE)       \
    TRANSFER(PUT, put, TYPE, SIZE, false)      \
    TRANSFER(GET, get, TYPE, SIZE, false)      \
    TRANSFER(PUT##_nbi, put, TYPE, SIZE, true) \
    TRANSFER(GET##_nbi, get, TYPE, SIZE, true) \
    SIGNALLED(PUT##_signal, TYPE, SIZE, false) \
    SIGNALLED(PUT##_signal_nbi, TYPE, SIZE, true)

#define STRIDED(NAME, BLOCKED_NAME, ENTRY, TYPE, SIZE)                                                      \
    BOTH(void, NAME, (TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
         ENTRY(CALL, ctx, dest, source, &(struct culvert_strides){dst, sst, 1, nelems, SIZE}, pe))          \
    BOTH(void, BLOCKED_NAME,                                                                                \
         (TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks,       \
          int pe),                                                                                          \
         ENTRY(CALL, ctx, dest, source, &(struct culvert_strides){dst, sst, bsize, nblocks, SIZE}, pe))

#define TYPED(D, NAME, TYPE)                                                               \
    D(void, NAME##_p, (TYPE *dest, TYPE value, int pe),                                    \
      put(CALL, ctx, dest, &value, 1, WHERE(sizeof value, false)))                         \
    D(TYPE, NAME##_g, (const TYPE *source, int pe), TYPE value;                            \
      get(CALL, ctx, &value, source, 1, WHERE(sizeof value, false)); return value)         \
    CONTIGUOUS(NAME##_put, NAME##_get, TYPE, sizeof(TYPE))                                 \
    STRIDED(NAME##_iput, NAME##_ibput, culvert_iput, TYPE, sizeof(TYPE))                   \
    STRIDED(NAME##_iget, NAME##_ibget, culvert_iget, TYPE, sizeof(TYPE))
CULVERT_SHMEM_RMA_TYPES(TYPED, BOTH)

#define SIZED(TYPE, BITS)                                            \
    CONTIGUOUS(_put##BITS, _get##BITS, TYPE, BITS / 8)               \
    STRIDED(_iput##BITS, _ibput##BITS, culvert_iput, TYPE, BITS / 8) \
    STRIDED(_iget##BITS, _ibget##BITS, culvert_iget, TYPE, BITS / 8)
CULVERT_SHMEM_RMA_SIZES(SIZED, void)

CONTIGUOUS(_putmem, _getmem, void, 1)

#define SIGNAL(NAME, OPERATION)                                        \
    BOTH(void, NAME, (uint64_t *sig_addr, uint64_t value, int pe),     \
         culvert_put_signal(CALL, ctx, NULL, NULL, 0, WHERE(1, false), \
                            &(struct culvert_signal){sig_addr, value, OPERATION}))
SIGNAL(_signal_set, SHMEM_SIGNAL_SET)
SIGNAL(_signal_add, SHMEM_SIGNAL_ADD)
