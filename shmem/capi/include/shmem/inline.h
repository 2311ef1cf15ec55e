/* Inline forms of the small operations. On a neighbour whose memory is mapped, each is a range check and
 * one access; anything else, every error included, goes to the library. Include <shmem.h>, not this file.
 *
 * They are used when optimising, unless SHMEM_NO_INLINE is defined. */
#ifndef CULVERT_SHMEM_INLINE_H
#define CULVERT_SHMEM_INLINE_H

/* Compiled programs read these structures, so a change of layout needs a new variable beside this one. */
struct culvert_shmem_window {
    uintptr_t start_;
    size_t limit_;       /* any scalar fits at an offset below this; 0 while not initialized */
    char *const *peers_; /* for each PE, where its window is mapped here, or null */
};

struct culvert_shmem_state {
    struct culvert_shmem_window heap_, statics_;
    size_t n_pes_;
    size_t all_mapped_; /* no operation uses a transport, so the CPU's fences are enough */
};

extern struct culvert_shmem_state culvert_shmem_state_v1;

#if defined(__GNUC__) && defined(__OPTIMIZE__) && !defined(SHMEM_NO_INLINE)

/* No code is emitted for these: taking an address gives the library's routine. */
#define CULVERT_SHMEM_INLINE extern __inline__ __attribute__((__gnu_inline__, __always_inline__))
#if __GNUC__ >= 9
/* The plain hint is too weak to keep the usual path in one straight piece. */
#define CULVERT_SHMEM_LIKELY(CONDITION) __builtin_expect_with_probability(!!(CONDITION), 1, 0.999)
#else
#define CULVERT_SHMEM_LIKELY(CONDITION) __builtin_expect(!!(CONDITION), 1)
#endif
/* The compiler may keep no more in registers across an inline routine than across a call. */
#define CULVERT_SHMEM_OPAQUE() __asm__ __volatile__("" ::: "memory")

/* Finds PE's copy of a scalar. False if it is not mapped, or not aligned as asked. */
CULVERT_SHMEM_INLINE int culvert_shmem_find(const void *object_, size_t alignment_, int pe_, char **found_) {
    const struct culvert_shmem_state *state_;
    uintptr_t address_ = (uintptr_t)object_, offset_;
    char *const *peers_;
    char *peer_;
    /* With the address in a register, x86 fuses each comparison below with its branch. */
    __asm__("" : "=r"(state_) : "0"(&culvert_shmem_state_v1));
    offset_ = address_ - state_->heap_.start_;
    peers_ = state_->heap_.peers_;
    if (!CULVERT_SHMEM_LIKELY(offset_ < state_->heap_.limit_)) {
        offset_ = address_ - state_->statics_.start_;
        peers_ = state_->statics_.peers_;
        if (!CULVERT_SHMEM_LIKELY(offset_ < state_->statics_.limit_)) return 0;
    }
    if (!CULVERT_SHMEM_LIKELY((size_t)pe_ < state_->n_pes_)) return 0;
    if (!CULVERT_SHMEM_LIKELY((address_ & (alignment_ - 1)) == 0)) return 0;
    peer_ = __atomic_load_n(&peers_[pe_], __ATOMIC_RELAXED);
    if (!CULVERT_SHMEM_LIKELY(peer_ != 0)) return 0;
    *found_ = peer_ + offset_;
    return 1;
}

/* Runs MAPPED, with `remote_` pointing at PE's copy of OBJECT, or else OTHERWISE. */
#define CULVERT_SHMEM_ALIGNED(ALIGNMENT, TYPE, OBJECT, MAPPED, OTHERWISE)                \
    do {                                                                                 \
        char *found_;                                                                    \
        if (CULVERT_SHMEM_LIKELY(culvert_shmem_find(OBJECT, ALIGNMENT, pe_, &found_))) { \
            volatile TYPE *remote_ = (volatile TYPE *)(void *)found_;                    \
            CULVERT_SHMEM_OPAQUE();                                                      \
            MAPPED;                                                                      \
            CULVERT_SHMEM_OPAQUE();                                                      \
        } else {                                                                         \
            OTHERWISE;                                                                   \
        }                                                                                \
    } while (0)

/* Only atomics depend on alignment. */
#define CULVERT_SHMEM_PLAIN(TYPE, OBJECT, MAPPED, OTHERWISE) CULVERT_SHMEM_ALIGNED(1, TYPE, OBJECT, MAPPED, OTHERWISE)
#define CULVERT_SHMEM_ATOMIC(TYPE, OBJECT, MAPPED, OTHERWISE) \
    CULVERT_SHMEM_ALIGNED(sizeof(TYPE), TYPE, OBJECT, MAPPED, OTHERWISE)

/* The shapes of routine. STATEMENT finds the operand in `value_`, and leaves any result in `old_`. */
#define CULVERT_SHMEM_INLINE_READ(NAME, TYPE, ACCESS, STATEMENT)        \
    CULVERT_SHMEM_INLINE TYPE NAME(const TYPE *source_, int pe_) {      \
        TYPE old_;                                                      \
        ACCESS(TYPE, source_, STATEMENT, return p##NAME(source_, pe_)); \
        return old_;                                                    \
    }

#define CULVERT_SHMEM_INLINE_WRITE(NAME, TYPE, ACCESS, STATEMENT)       \
    CULVERT_SHMEM_INLINE void NAME(TYPE *dest_, TYPE value_, int pe_) { \
        ACCESS(TYPE, dest_, STATEMENT, p##NAME(dest_, value_, pe_));    \
    }

#define CULVERT_SHMEM_INLINE_EXCHANGE(NAME, TYPE, STATEMENT)                              \
    CULVERT_SHMEM_INLINE TYPE NAME(TYPE *dest_, TYPE value_, int pe_) {                   \
        TYPE old_;                                                                        \
        CULVERT_SHMEM_ATOMIC(TYPE, dest_, STATEMENT, return p##NAME(dest_, value_, pe_)); \
        return old_;                                                                      \
    }

/* A transfer that is known to be of one element is a `p` or a `g`. */
#define CULVERT_SHMEM_INLINE_TRANSFER(NAME, TYPE, REMOTE, STATEMENT)                             \
    CULVERT_SHMEM_INLINE void NAME(TYPE *dest_, const TYPE *source_, size_t nelems_, int pe_) {  \
        if (__builtin_constant_p(nelems_) && nelems_ == 1 && dest_ && source_)                   \
            CULVERT_SHMEM_PLAIN(TYPE, REMOTE, STATEMENT, p##NAME(dest_, source_, nelems_, pe_)); \
        else                                                                                     \
            p##NAME(dest_, source_, nelems_, pe_);                                               \
    }

#define CULVERT_SHMEM_INLINE_RMA(NAME, TYPE)                                                   \
    CULVERT_SHMEM_INLINE_WRITE(shmem_##NAME##_p, TYPE, CULVERT_SHMEM_PLAIN, *remote_ = value_) \
    CULVERT_SHMEM_INLINE_READ(shmem_##NAME##_g, TYPE, CULVERT_SHMEM_PLAIN, old_ = *remote_)    \
    CULVERT_SHMEM_INLINE_TRANSFER(shmem_##NAME##_put, TYPE, dest_, *remote_ = *source_)        \
    CULVERT_SHMEM_INLINE_TRANSFER(shmem_##NAME##_put_nbi, TYPE, dest_, *remote_ = *source_)    \
    CULVERT_SHMEM_INLINE_TRANSFER(shmem_##NAME##_get, TYPE, source_, *dest_ = *remote_)        \
    CULVERT_SHMEM_INLINE_TRANSFER(shmem_##NAME##_get_nbi, TYPE, source_, *dest_ = *remote_)
CULVERT_SHMEM_RMA_TYPES(CULVERT_SHMEM_INLINE_RMA)

#define CULVERT_SHMEM_INLINE_UPDATE(NAME, FETCH_NAME, TYPE, BUILTIN)                                               \
    CULVERT_SHMEM_INLINE_WRITE(NAME, TYPE, CULVERT_SHMEM_ATOMIC, (void)BUILTIN(remote_, value_, __ATOMIC_SEQ_CST)) \
    CULVERT_SHMEM_INLINE_EXCHANGE(FETCH_NAME, TYPE, old_ = BUILTIN(remote_, value_, __ATOMIC_SEQ_CST))

#define CULVERT_SHMEM_INLINE_EXTENDED_AMO(NAME, TYPE)                                  \
    CULVERT_SHMEM_INLINE_READ(shmem_##NAME##_atomic_fetch, TYPE, CULVERT_SHMEM_ATOMIC, \
                              __atomic_load(remote_, &old_, __ATOMIC_ACQUIRE))         \
    CULVERT_SHMEM_INLINE_WRITE(shmem_##NAME##_atomic_set, TYPE, CULVERT_SHMEM_ATOMIC,  \
                               __atomic_store(remote_, &value_, __ATOMIC_RELEASE))     \
    CULVERT_SHMEM_INLINE_EXCHANGE(shmem_##NAME##_atomic_swap, TYPE,                    \
                                  __atomic_exchange(remote_, &value_, &old_, __ATOMIC_SEQ_CST))
CULVERT_SHMEM_EXTENDED_AMO_TYPES(CULVERT_SHMEM_INLINE_EXTENDED_AMO)

#define CULVERT_SHMEM_INLINE_STANDARD_AMO(NAME, TYPE)                                                             \
    CULVERT_SHMEM_INLINE_UPDATE(shmem_##NAME##_atomic_add, shmem_##NAME##_atomic_fetch_add, TYPE,                 \
                                __atomic_fetch_add)                                                               \
    CULVERT_SHMEM_INLINE void shmem_##NAME##_atomic_inc(TYPE *dest_, int pe_) {                                   \
        CULVERT_SHMEM_ATOMIC(TYPE, dest_, (void)__atomic_fetch_add(remote_, 1, __ATOMIC_SEQ_CST),                 \
                             pshmem_##NAME##_atomic_inc(dest_, pe_));                                             \
    }                                                                                                             \
    CULVERT_SHMEM_INLINE TYPE shmem_##NAME##_atomic_fetch_inc(TYPE *dest_, int pe_) {                             \
        TYPE old_;                                                                                                \
        CULVERT_SHMEM_ATOMIC(TYPE, dest_, old_ = __atomic_fetch_add(remote_, 1, __ATOMIC_SEQ_CST),                \
                             return pshmem_##NAME##_atomic_fetch_inc(dest_, pe_));                                \
        return old_;                                                                                              \
    }                                                                                                             \
    CULVERT_SHMEM_INLINE TYPE shmem_##NAME##_atomic_compare_swap(TYPE *dest_, TYPE cond_, TYPE value_, int pe_) { \
        CULVERT_SHMEM_ATOMIC(                                                                                     \
            TYPE, dest_,                                                                                          \
            (void)__atomic_compare_exchange_n(remote_, &cond_, value_, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST),    \
            return pshmem_##NAME##_atomic_compare_swap(dest_, cond_, value_, pe_));                               \
        return cond_;                                                                                             \
    }
CULVERT_SHMEM_STANDARD_AMO_TYPES(CULVERT_SHMEM_INLINE_STANDARD_AMO)

#define CULVERT_SHMEM_INLINE_BITWISE_AMO(NAME, TYPE)                                                                  \
    CULVERT_SHMEM_INLINE_UPDATE(shmem_##NAME##_atomic_and, shmem_##NAME##_atomic_fetch_and, TYPE, __atomic_fetch_and) \
    CULVERT_SHMEM_INLINE_UPDATE(shmem_##NAME##_atomic_or, shmem_##NAME##_atomic_fetch_or, TYPE, __atomic_fetch_or)    \
    CULVERT_SHMEM_INLINE_UPDATE(shmem_##NAME##_atomic_xor, shmem_##NAME##_atomic_fetch_xor, TYPE, __atomic_fetch_xor)
CULVERT_SHMEM_BITWISE_AMO_TYPES(CULVERT_SHMEM_INLINE_BITWISE_AMO)

CULVERT_SHMEM_INLINE void shmem_fence(void) {
    if (CULVERT_SHMEM_LIKELY(culvert_shmem_state_v1.all_mapped_))
        __atomic_thread_fence(__ATOMIC_ACQ_REL);
    else
        pshmem_fence();
}

CULVERT_SHMEM_INLINE void shmem_quiet(void) {
    if (CULVERT_SHMEM_LIKELY(culvert_shmem_state_v1.all_mapped_))
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
    else
        pshmem_quiet();
}

#endif
#endif
