/* Atomic domains.
 *
 * An operation on a neighbour is a few checks and the CPU's own instruction. Anything else, every error
 * included, goes to the library. */
#ifndef CULVERT_GASNET_RATOMIC_H
#define CULVERT_GASNET_RATOMIC_H

#include "gasnetex.h"

GASNETT_BEGIN_EXTERNC

typedef struct culvert_gex_ad *gex_AD_t;
#define GEX_AD_INVALID ((gex_AD_t)0)

/* The library keeps more after these fields. */
struct culvert_gex_ad {
    struct culvert_gex_object object_;
    gex_TM_t tm_;
    gex_TM_t by_jobrank_; /* the same peers, under their ranks in the job */
    gex_DT_t dt_;
    gex_OP_t ops_;
};

void gex_AD_Create(gex_AD_t *ad, gex_TM_t tm, gex_DT_t dt, gex_OP_t ops, gex_Flags_t flags);
void gex_AD_Destroy(gex_AD_t ad);

CULVERT_GEX_OBJECT_CALLS(AD)
CULVERT_GEX_QUERY(gex_TM_t, gex_AD_QueryTM, gex_AD_t, tm_)
CULVERT_GEX_QUERY(gex_DT_t, gex_AD_QueryDT, gex_AD_t, dt_)
CULVERT_GEX_QUERY(gex_OP_t, gex_AD_QueryOps, gex_AD_t, ops_)

/* One call, but for its result and its two operands, which have the type that `dt_` names. */
struct culvert_gex_atomic {
    gex_AD_t ad_;
    void *target_;
    gex_Rank_t rank_;
    gex_DT_t dt_;
    gex_OP_t op_;
    gex_Flags_t flags_;
    int completion_;
};

gex_Event_t culvert_gex_start_atomic(const struct culvert_gex_atomic *call, void *result,
                                     const void *operands);

#define CULVERT_GEX_IS_FETCHING(op) ((op) >= GEX_OP_FAND)

/* Finds a peer's word in this process. False if the library has to deal with the operation. */
CULVERT_GEX_INLINE int culvert_gex_find_word(gex_AD_t ad_, gex_DT_t dt_, gex_OP_t op_, gex_Flags_t flags_,
                                             gex_Rank_t rank_, const void *target_, size_t size_,
                                             char **found_) {
    if_pf (!ad_ || ad_->dt_ != dt_ || !(ad_->ops_ & op_) || (uintptr_t)target_ % size_) return 0;
    if_pf (flags_ & (GEX_FLAG_SELF_SEG_OFFSET | GEX_FLAG_PEER_SEG_OFFSET)) return 0;
    return culvert_gex_find(flags_ & GEX_FLAG_RANK_IS_JOBRANK ? ad_->by_jobrank_ : ad_->tm_, rank_, target_,
                            size_, found_);
}

/* For what the CPU has no instruction for. */
#define CULVERT_GEX_RETRY(VALUE)                   \
    __atomic_load(word_, &old_, __ATOMIC_RELAXED); \
    do new_ = (VALUE);                             \
    while (!__atomic_compare_exchange(word_, &old_, &new_, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED))

#define CULVERT_GEX_CASES(OP, ACTION) \
    case GEX_OP_##OP:                 \
    case GEX_OP_F##OP: ACTION; break;

#define CULVERT_GEX_INTEGER_CASES                                                        \
    CULVERT_GEX_CASES(ADD, old_ = __atomic_fetch_add(word_, first_, __ATOMIC_RELAXED))   \
    CULVERT_GEX_CASES(SUB, old_ = __atomic_fetch_sub(word_, first_, __ATOMIC_RELAXED))   \
    CULVERT_GEX_CASES(INC, old_ = __atomic_fetch_add(word_, 1, __ATOMIC_RELAXED))        \
    CULVERT_GEX_CASES(DEC, old_ = __atomic_fetch_sub(word_, 1, __ATOMIC_RELAXED))        \
    CULVERT_GEX_CASES(AND, old_ = __atomic_fetch_and(word_, first_, __ATOMIC_RELAXED))   \
    CULVERT_GEX_CASES(OR, old_ = __atomic_fetch_or(word_, first_, __ATOMIC_RELAXED))     \
    CULVERT_GEX_CASES(XOR, old_ = __atomic_fetch_xor(word_, first_, __ATOMIC_RELAXED))

#define CULVERT_GEX_FLOAT_CASES                              \
    CULVERT_GEX_CASES(ADD, CULVERT_GEX_RETRY(old_ + first_)) \
    CULVERT_GEX_CASES(SUB, CULVERT_GEX_RETRY(old_ - first_)) \
    CULVERT_GEX_CASES(INC, CULVERT_GEX_RETRY(old_ + 1))      \
    CULVERT_GEX_CASES(DEC, CULVERT_GEX_RETRY(old_ - 1))

/* A product is formed in FACTOR, where it cannot overflow. */
#define CULVERT_GEX_ATOMICS(DT, TYPE, FACTOR, OWN_CASES)                                                     \
    /* False if `op_` is no single operation on this type. It is worth inlining only for a constant one. */  \
    static __inline__ int culvert_gex_apply_##DT(TYPE *word_, TYPE *result_, gex_OP_t op_, TYPE first_,      \
                                                 TYPE second_, gex_Flags_t flags_) {                         \
        TYPE old_ = first_, new_;                                                                            \
        if (flags_ & GEX_FLAG_AD_REL) __atomic_thread_fence(__ATOMIC_RELEASE);                               \
        switch (op_) {                                                                                       \
            OWN_CASES                                                                                        \
            CULVERT_GEX_CASES(MULT, CULVERT_GEX_RETRY((TYPE)((FACTOR)old_ * (FACTOR)first_)))                \
            CULVERT_GEX_CASES(MIN, CULVERT_GEX_RETRY(old_ < first_ ? old_ : first_))                         \
            CULVERT_GEX_CASES(MAX, CULVERT_GEX_RETRY(old_ > first_ ? old_ : first_))                         \
            CULVERT_GEX_CASES(CAS, (void)__atomic_compare_exchange(word_, &old_, &second_, 0,                \
                                                                   __ATOMIC_RELAXED, __ATOMIC_RELAXED))      \
        case GEX_OP_SET: __atomic_store(word_, &first_, __ATOMIC_RELAXED); break;                            \
        case GEX_OP_GET: __atomic_load(word_, &old_, __ATOMIC_RELAXED); break;                               \
        case GEX_OP_SWAP: __atomic_exchange(word_, &first_, &old_, __ATOMIC_RELAXED); break;                 \
        default: return 0;                                                                                   \
        }                                                                                                    \
        if (flags_ & GEX_FLAG_AD_ACQ) __atomic_thread_fence(__ATOMIC_ACQUIRE);                               \
        if (CULVERT_GEX_IS_FETCHING(op_)) *result_ = old_;                                                   \
        return 1;                                                                                            \
    }                                                                                                        \
                                                                                                             \
    CULVERT_GEX_INLINE gex_Event_t culvert_gex_atomic_##DT(gex_AD_t ad_, TYPE *result_, gex_Rank_t rank_,    \
                                                           void *target_, gex_OP_t op_, TYPE first_,         \
                                                           TYPE second_, gex_Flags_t flags_, int how_) {     \
        char *word_;                                                                                         \
        if_pt ((result_ || !CULVERT_GEX_IS_FETCHING(op_)) &&                                                 \
               culvert_gex_find_word(ad_, GEX_DT_##DT, op_, flags_, rank_, target_, sizeof(TYPE), &word_) && \
               culvert_gex_apply_##DT((TYPE *)(void *)word_, result_, op_, first_, second_, flags_)) {       \
            return GEX_EVENT_INVALID;                                                                        \
        } else {                                                                                             \
            const struct culvert_gex_atomic call_ = {ad_, target_, rank_, GEX_DT_##DT, op_, flags_, how_};   \
            const TYPE operands_[2] = {first_, second_};                                                     \
            return culvert_gex_start_atomic(&call_, result_, operands_);                                     \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    CULVERT_GEX_INLINE gex_Event_t gex_AD_OpNB_##DT(gex_AD_t ad_, TYPE *result_, gex_Rank_t rank_,           \
                                                    void *target_, gex_OP_t op_, TYPE first_, TYPE second_,  \
                                                    gex_Flags_t flags_) {                                    \
        return culvert_gex_atomic_##DT(ad_, result_, rank_, target_, op_, first_, second_, flags_,           \
                                       CULVERT_GEX_NB);                                                      \
    }                                                                                                        \
                                                                                                             \
    CULVERT_GEX_INLINE int gex_AD_OpNBI_##DT(gex_AD_t ad_, TYPE *result_, gex_Rank_t rank_, void *target_,   \
                                             gex_OP_t op_, TYPE first_, TYPE second_, gex_Flags_t flags_) {  \
        culvert_gex_atomic_##DT(ad_, result_, rank_, target_, op_, first_, second_, flags_,                  \
                                CULVERT_GEX_NBI);                                                            \
        return 0;                                                                                            \
    }

CULVERT_GEX_ATOMICS(I32, int32_t, uint32_t, CULVERT_GEX_INTEGER_CASES)
CULVERT_GEX_ATOMICS(U32, uint32_t, uint32_t, CULVERT_GEX_INTEGER_CASES)
CULVERT_GEX_ATOMICS(I64, int64_t, uint64_t, CULVERT_GEX_INTEGER_CASES)
CULVERT_GEX_ATOMICS(U64, uint64_t, uint64_t, CULVERT_GEX_INTEGER_CASES)
CULVERT_GEX_ATOMICS(FLT, float, float, CULVERT_GEX_FLOAT_CASES)
CULVERT_GEX_ATOMICS(DBL, double, double, CULVERT_GEX_FLOAT_CASES)

GASNETT_END_EXTERNC

#endif
