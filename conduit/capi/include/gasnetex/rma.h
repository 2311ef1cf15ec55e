/* Put and get. Include <gasnetex.h>, not this file.
 *
 * An access to a neighbour is a range check and a copy. Anything else, every error included, goes to the
 * library. */
#ifndef CULVERT_GASNETEX_RMA_H
#define CULVERT_GASNETEX_RMA_H

typedef uintptr_t gex_RMA_Value_t;
#define SIZEOF_GEX_RMA_VALUE_T __SIZEOF_POINTER__

/* The library knows quicker ways to copy more. */
#define CULVERT_GEX_MAX_INLINE 2048

/* How a call tells of its completion. */
enum { CULVERT_GEX_BLOCKING, CULVERT_GEX_NB, CULVERT_GEX_NBI, CULVERT_GEX_UNCONFIRMED };

gex_Event_t culvert_gex_put(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source, size_t size,
                            gex_Event_t *local_completion, int completion);
gex_Event_t culvert_gex_get(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source, size_t size,
                            int completion);
void culvert_gex_copy_long(void *dest, const void *source, size_t size, int is_put, int completion);
void culvert_gex_refuse_value(size_t size) GASNETT_NORETURN;

/* Finds a peer's bytes in this process. False if the library has to deal with the access. */
CULVERT_GEX_INLINE int culvert_gex_find(gex_TM_t tm_, gex_Rank_t rank_, const void *address_, size_t size_,
                                        char **found_) {
    const struct culvert_gex_mapping *peer_;
    uintptr_t offset_, limit_;
    if_pf (rank_ >= tm_->size_ || culvert_gex_restrictions) return 0;
    peer_ = &tm_->mappings_[rank_];
    limit_ = __atomic_load_n(&peer_->size_, __ATOMIC_ACQUIRE);
    offset_ = (uintptr_t)address_ - peer_->address_;
    if_pf (offset_ >= limit_ || size_ > limit_ - offset_) return 0;
    *found_ = peer_->local_ + offset_;
    return 1;
}

CULVERT_GEX_INLINE void culvert_gex_copy_two_words(char *dest_, const char *source_, size_t second_) {
    uint64_t front_, back_;
    memcpy(&front_, source_, 8), memcpy(&back_, source_ + second_, 8);
    memcpy(dest_, &front_, 8), memcpy(dest_ + second_, &back_, 8);
}

/* A word is moved whole, so that a peer never sees half of it. */
CULVERT_GEX_INLINE void culvert_gex_copy(void *dest_, const void *source_, size_t size_, int is_put_,
                                         int completion_) {
    /* The compiler must take no access for one that it has made already. */
    __asm__ __volatile__("" : "+r"(dest_), "+r"(source_) : : "memory");
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
    if (size_ > CULVERT_GEX_MAX_INLINE) culvert_gex_copy_long(dest_, source_, size_, is_put_, completion_);
    else if (size_ > 16) memmove(dest_, source_, size_);
    else if (size_ > 8) culvert_gex_copy_two_words((char *)dest_, (const char *)source_, size_ - 8);
    else switch (size_) {
        case 0: break;
        case 1: memcpy(dest_, source_, 1); break;
        case 2: memcpy(dest_, source_, 2); break;
        case 4: memcpy(dest_, source_, 4); break;
        case 8: memcpy(dest_, source_, 8); break;
        default: memmove(dest_, source_, size_);
    }
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
    __asm__ __volatile__("" : : "r"(dest_) : "memory");
}

/* Says that the source is free, to a caller that has asked for an event. */
CULVERT_GEX_INLINE void culvert_gex_source_is_free(gex_Event_t *local_) {
    if ((uintptr_t)local_ > (uintptr_t)GEX_EVENT_GROUP) *local_ = GEX_EVENT_INVALID;
}

CULVERT_GEX_INLINE gex_Event_t culvert_gex_put_inline(gex_TM_t tm_, gex_Rank_t rank_, void *dest_,
                                                      const void *source_, size_t size_, gex_Event_t *local_,
                                                      int completion_) {
    char *mapped_;
    if_pf (!tm_ || !culvert_gex_find(tm_, rank_, dest_, size_, &mapped_))
        return culvert_gex_put(tm_, rank_, dest_, source_, size_, local_, completion_);
    culvert_gex_copy(mapped_, source_, size_, 1, completion_);
    culvert_gex_source_is_free(local_);
    return GEX_EVENT_INVALID;
}

CULVERT_GEX_INLINE gex_Event_t culvert_gex_get_inline(gex_TM_t tm_, gex_Rank_t rank_, void *dest_,
                                                      const void *source_, size_t size_, int completion_) {
    char *mapped_;
    if_pf (!tm_ || !culvert_gex_find(tm_, rank_, source_, size_, &mapped_))
        return culvert_gex_get(tm_, rank_, dest_, source_, size_, completion_);
    culvert_gex_copy(dest_, mapped_, size_, 0, completion_);
    return GEX_EVENT_INVALID;
}

/* The low `size_` bytes of a value. */
CULVERT_GEX_INLINE char *culvert_gex_low_bytes(gex_RMA_Value_t *value_, size_t size_) {
    if_pf (size_ > sizeof *value_) culvert_gex_refuse_value(size_);
    return (char *)value_ + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof *value_ - size_ : 0);
}

/* No flag changes what these do. In particular they queue, and so never refuse an immediate operation. */

CULVERT_GEX_INLINE int gex_RMA_PutBlocking(gex_TM_t tm_, gex_Rank_t rank_, void *dest_, const void *source_,
                                           size_t size_, gex_Flags_t flags_) {
    (void)flags_;
    culvert_gex_put_inline(tm_, rank_, dest_, source_, size_, GEX_EVENT_DEFER, CULVERT_GEX_BLOCKING);
    return 0;
}

CULVERT_GEX_INLINE gex_Event_t gex_RMA_PutNB(gex_TM_t tm_, gex_Rank_t rank_, void *dest_, const void *source_,
                                             size_t size_, gex_Event_t *local_, gex_Flags_t flags_) {
    (void)flags_;
    return culvert_gex_put_inline(tm_, rank_, dest_, source_, size_, local_, CULVERT_GEX_NB);
}

CULVERT_GEX_INLINE int gex_RMA_PutNBI(gex_TM_t tm_, gex_Rank_t rank_, void *dest_, const void *source_,
                                      size_t size_, gex_Event_t *local_, gex_Flags_t flags_) {
    (void)flags_;
    culvert_gex_put_inline(tm_, rank_, dest_, source_, size_, local_, CULVERT_GEX_NBI);
    return 0;
}

CULVERT_GEX_INLINE int gex_RMA_GetBlocking(gex_TM_t tm_, void *dest_, gex_Rank_t rank_, const void *source_,
                                           size_t size_, gex_Flags_t flags_) {
    (void)flags_;
    culvert_gex_get_inline(tm_, rank_, dest_, source_, size_, CULVERT_GEX_BLOCKING);
    return 0;
}

CULVERT_GEX_INLINE gex_Event_t gex_RMA_GetNB(gex_TM_t tm_, void *dest_, gex_Rank_t rank_, const void *source_,
                                             size_t size_, gex_Flags_t flags_) {
    (void)flags_;
    return culvert_gex_get_inline(tm_, rank_, dest_, source_, size_, CULVERT_GEX_NB);
}

CULVERT_GEX_INLINE int gex_RMA_GetNBI(gex_TM_t tm_, void *dest_, gex_Rank_t rank_, const void *source_,
                                      size_t size_, gex_Flags_t flags_) {
    (void)flags_;
    culvert_gex_get_inline(tm_, rank_, dest_, source_, size_, CULVERT_GEX_NBI);
    return 0;
}

CULVERT_GEX_INLINE gex_RMA_Value_t gex_RMA_GetBlockingVal(gex_TM_t tm_, gex_Rank_t rank_, const void *source_,
                                                          size_t size_, gex_Flags_t flags_) {
    gex_RMA_Value_t value_ = 0;
    gex_RMA_GetBlocking(tm_, culvert_gex_low_bytes(&value_, size_), rank_, source_, size_, flags_);
    return value_;
}

CULVERT_GEX_INLINE int gex_RMA_PutBlockingVal(gex_TM_t tm_, gex_Rank_t rank_, void *dest_,
                                              gex_RMA_Value_t value_, size_t size_, gex_Flags_t flags_) {
    return gex_RMA_PutBlocking(tm_, rank_, dest_, culvert_gex_low_bytes(&value_, size_), size_, flags_);
}

CULVERT_GEX_INLINE gex_Event_t gex_RMA_PutNBVal(gex_TM_t tm_, gex_Rank_t rank_, void *dest_,
                                                gex_RMA_Value_t value_, size_t size_, gex_Flags_t flags_) {
    return gex_RMA_PutNB(tm_, rank_, dest_, culvert_gex_low_bytes(&value_, size_), size_, GEX_EVENT_NOW, flags_);
}

CULVERT_GEX_INLINE int gex_RMA_PutNBIVal(gex_TM_t tm_, gex_Rank_t rank_, void *dest_, gex_RMA_Value_t value_,
                                         size_t size_, gex_Flags_t flags_) {
    return gex_RMA_PutNBI(tm_, rank_, dest_, culvert_gex_low_bytes(&value_, size_), size_, GEX_EVENT_NOW, flags_);
}

#endif
