/* Active messages. Include <gasnetex.h>, not this file.
 *
 * A payload is always free when its call returns, whichever kind of local completion was asked for. */
#ifndef CULVERT_GASNETEX_AM_H
#define CULVERT_GASNETEX_AM_H

#include "arguments.h"
#include "rma.h"

typedef struct culvert_gex_token *gex_Token_t;
typedef uint8_t gex_AM_Index_t;
typedef int32_t gex_AM_Arg_t;

#pragma GCC diagnostic push
#ifndef __cplusplus
#pragma GCC diagnostic ignored "-Wstrict-prototypes"
#endif
/* Before C23, any handler converts to this without a cast. */
typedef void (*gex_AM_Fn_t)();
#pragma GCC diagnostic pop

typedef struct {
    gex_AM_Index_t gex_index;
    gex_AM_Fn_t gex_fnptr;
    gex_Flags_t gex_flags;
    unsigned int gex_nargs;
    const void *gex_cdata;
    const char *gex_name;
} gex_AM_Entry_t;

#define GEX_AM_INDEX_BASE 128
/* The count of a handler that GASNet-1 has registered, which takes as many as are sent. */
#define CULVERT_GEX_ANY_COUNT 255

int gex_EP_RegisterHandlers(gex_EP_t ep, gex_AM_Entry_t *table, size_t count);

#define gex_AM_MaxArgs() 16U

/* The limits depend on no argument, but each is evaluated once. */
extern size_t culvert_gex_max_medium;
#define gex_AM_LUBRequestMedium() (+culvert_gex_max_medium)
#define gex_AM_LUBReplyMedium() gex_AM_LUBRequestMedium()
#define gex_AM_LUBRequestLong() ((size_t)INT32_MAX)
#define gex_AM_LUBReplyLong() gex_AM_LUBRequestLong()

#define CULVERT_GEX_LIMITS(CATEGORY, NAME, ...)                                                        \
    CULVERT_GEX_INLINE size_t NAME##CATEGORY(__VA_ARGS__, const gex_Event_t *local_, gex_Flags_t flags_, \
                                             unsigned int count_) {                                    \
        (void)local_, (void)flags_, (void)count_;                                                      \
        return gex_AM_LUBRequest##CATEGORY();                                                          \
    }
#define CULVERT_GEX_ALL_LIMITS(CATEGORY)                                                                 \
    CULVERT_GEX_LIMITS(CATEGORY, gex_AM_MaxRequest, CULVERT_GEX_UNUSED gex_TM_t tm_,                     \
                       CULVERT_GEX_UNUSED gex_Rank_t rank_)                                              \
    CULVERT_GEX_LIMITS(CATEGORY, gex_AM_MaxReply, CULVERT_GEX_UNUSED gex_TM_t tm_,                       \
                       CULVERT_GEX_UNUSED gex_Rank_t rank_)                                              \
    CULVERT_GEX_LIMITS(CATEGORY, gex_Token_MaxReply, CULVERT_GEX_UNUSED gex_Token_t token_)
#define CULVERT_GEX_UNUSED __attribute__((__unused__))
CULVERT_GEX_ALL_LIMITS(Medium)
CULVERT_GEX_ALL_LIMITS(Long)

typedef struct {
    gex_Rank_t gex_srcrank;
    gex_EP_t gex_ep;
    const gex_AM_Entry_t *gex_entry;
    int gex_is_req, gex_is_long;
} gex_Token_Info_t;

typedef unsigned int gex_TI_t;
#define GEX_TI_SRCRANK ((gex_TI_t)1 << 0)
#define GEX_TI_ENTRY ((gex_TI_t)1 << 1)
#define GEX_TI_IS_REQ ((gex_TI_t)1 << 2)
#define GEX_TI_IS_LONG ((gex_TI_t)1 << 3)
#define GEX_TI_EP ((gex_TI_t)1 << 4)
#define GEX_TI_ALL (((gex_TI_t)1 << 5) - 1)

#define GASNET_SUPPORTS_TI_SRCRANK 1
#define GASNET_SUPPORTS_TI_ENTRY 1
#define GASNET_SUPPORTS_TI_IS_REQ 1
#define GASNET_SUPPORTS_TI_IS_LONG 1
#define GASNET_SUPPORTS_TI_EP 1

gex_TI_t gex_Token_Info(gex_Token_t token, gex_Token_Info_t *info, gex_TI_t wanted);

/* What all the calls that send have in common. */
struct culvert_gex_message {
    const gex_AM_Arg_t *args_;
    const void *payload_;
    size_t size_;
    void *dest_;
    gex_Flags_t flags_;
    gex_AM_Index_t handler_;
    uint8_t count_;
};

int culvert_gex_request_short(gex_TM_t tm, gex_Rank_t rank, const struct culvert_gex_message *message);
int culvert_gex_request_medium(gex_TM_t tm, gex_Rank_t rank, const struct culvert_gex_message *message);
int culvert_gex_request_long(gex_TM_t tm, gex_Rank_t rank, const struct culvert_gex_message *message);
int culvert_gex_reply_short(gex_Token_t token, const struct culvert_gex_message *message);
int culvert_gex_reply_medium(gex_Token_t token, const struct culvert_gex_message *message);
int culvert_gex_reply_long(gex_Token_t token, const struct culvert_gex_message *message);

/* A first try for a message that may fit one cell of a ring. These return whether it has left. */
#define CULVERT_GEX_MAX_SMALL 40
uint8_t culvert_gex_try_request_short(gex_TM_t tm, gex_Rank_t rank, uint16_t call, const gex_AM_Arg_t *args);
uint8_t culvert_gex_try_request_medium(gex_TM_t tm, gex_Rank_t rank, uint16_t call, const gex_AM_Arg_t *args,
                                       const void *payload, uint8_t size);
uint8_t culvert_gex_try_reply_short(gex_Token_t token, uint16_t call, const gex_AM_Arg_t *args);
uint8_t culvert_gex_try_reply_medium(gex_Token_t token, uint16_t call, const gex_AM_Arg_t *args,
                                     const void *payload, uint8_t size);
#define CULVERT_GEX_CALL(COUNT) (uint16_t)(handler_ | COUNT << 8), args_

/* Declares `message_`. */
#define CULVERT_GEX_DESCRIBE(COUNT, PAYLOAD, SIZE, DEST, FLAGS) \
    const struct culvert_gex_message message_ = {args_, PAYLOAD, SIZE, DEST, FLAGS, handler_, COUNT}
#define CULVERT_GEX_MESSAGE(COUNT, ...) \
    CULVERT_GEX_GATHER(COUNT);          \
    CULVERT_GEX_DESCRIBE(COUNT, __VA_ARGS__)

/* The peer is given by parameters in parentheses, and then by the same as arguments. */
#define CULVERT_GEX_SENDS(N, Direction, direction, PEER, ...)                                                  \
    CULVERT_GEX_INLINE int gex_AM_##Direction##Short##N(CULVERT_GEX_LIST PEER, gex_AM_Index_t handler_,        \
                                                        gex_Flags_t flags_ CULVERT_GEX_PARAMETERS(N)) {        \
        CULVERT_GEX_GATHER(N);                                                                                 \
        if (4 * N > CULVERT_GEX_MAX_SMALL ||                                                                   \
            !culvert_gex_try_##direction##_short(__VA_ARGS__, CULVERT_GEX_CALL(N))) {                          \
            CULVERT_GEX_DESCRIBE(N, 0, 0, 0, flags_);                                                          \
            return culvert_gex_##direction##_short(__VA_ARGS__, &message_);                                    \
        }                                                                                                      \
        return 0;                                                                                              \
    }                                                                                                          \
    CULVERT_GEX_INLINE int gex_AM_##Direction##Medium##N(                                                      \
        CULVERT_GEX_LIST PEER, gex_AM_Index_t handler_, const void *source_, size_t size_,                     \
        gex_Event_t *local_, gex_Flags_t flags_ CULVERT_GEX_PARAMETERS(N)) {                                   \
        CULVERT_GEX_GATHER(N);                                                                                 \
        int refused_ = 0;                                                                                      \
        if (size_ > CULVERT_GEX_MAX_SMALL || !source_ ||                                                       \
            !culvert_gex_try_##direction##_medium(__VA_ARGS__, CULVERT_GEX_CALL(N), source_, (uint8_t)size_)) {\
            CULVERT_GEX_DESCRIBE(N, source_, size_, 0, flags_);                                                \
            refused_ = culvert_gex_##direction##_medium(__VA_ARGS__, &message_);                               \
        }                                                                                                      \
        culvert_gex_source_is_free(local_);                                                                    \
        return refused_;                                                                                       \
    }                                                                                                          \
    CULVERT_GEX_INLINE int gex_AM_##Direction##Long##N(                                                        \
        CULVERT_GEX_LIST PEER, gex_AM_Index_t handler_, const void *source_, size_t size_, void *dest_,        \
        gex_Event_t *local_, gex_Flags_t flags_ CULVERT_GEX_PARAMETERS(N)) {                                   \
        CULVERT_GEX_MESSAGE(N, source_, size_, dest_, flags_);                                                 \
        int refused_ = culvert_gex_##direction##_long(__VA_ARGS__, &message_);                                 \
        culvert_gex_source_is_free(local_);                                                                    \
        return refused_;                                                                                       \
    }
#define CULVERT_GEX_LIST(...) __VA_ARGS__
#define CULVERT_GEX_ALL_SENDS(N)                                                         \
    CULVERT_GEX_SENDS(N, Request, request, (gex_TM_t tm_, gex_Rank_t rank_), tm_, rank_) \
    CULVERT_GEX_SENDS(N, Reply, reply, (gex_Token_t token_), token_)
CULVERT_GEX_EACH_COUNT(CULVERT_GEX_ALL_SENDS)

/* Negotiated payloads. */

#define GASNET_SUPPORTS_AM_CANCEL 20240418L
#define GASNET_SUPPORTS_AM_COMMIT_V2 20240906L

typedef struct culvert_gex_prepared {
    void *address_;
    size_t size_;
} *gex_AM_SrcDesc_t;
#define GEX_AM_SRCDESC_NO_OP ((gex_AM_SrcDesc_t)0)

CULVERT_GEX_QUERY(void *, gex_AM_SrcDescAddr, gex_AM_SrcDesc_t, address_)
CULVERT_GEX_QUERY(size_t, gex_AM_SrcDescSize, gex_AM_SrcDesc_t, size_)

gex_AM_SrcDesc_t gex_AM_PrepareRequestMedium(gex_TM_t tm, gex_Rank_t rank, const void *buffer, size_t least,
                                             size_t most, gex_Event_t *local_completion, gex_Flags_t flags,
                                             unsigned int count);
gex_AM_SrcDesc_t gex_AM_PrepareRequestLong(gex_TM_t tm, gex_Rank_t rank, const void *buffer, size_t least,
                                           size_t most, void *dest, gex_Event_t *local_completion,
                                           gex_Flags_t flags, unsigned int count);
gex_AM_SrcDesc_t gex_AM_PrepareReplyMedium(gex_Token_t token, const void *buffer, size_t least, size_t most,
                                           gex_Event_t *local_completion, gex_Flags_t flags, unsigned int count);
gex_AM_SrcDesc_t gex_AM_PrepareReplyLong(gex_Token_t token, const void *buffer, size_t least, size_t most,
                                         void *dest, gex_Event_t *local_completion, gex_Flags_t flags,
                                         unsigned int count);

/* `kind` is two of the flags that handlers are registered with. */
int culvert_gex_commit(gex_AM_SrcDesc_t prepared, gex_Flags_t kind, const struct culvert_gex_message *message);
int culvert_gex_cancel(gex_AM_SrcDesc_t prepared, gex_Flags_t kind, gex_Flags_t flags);

#define CULVERT_GEX_COMMITS(N, Direction, KIND)                                                              \
    CULVERT_GEX_INLINE int gex_AM_Commit##Direction##Medium##N##_v2(                                         \
        gex_AM_SrcDesc_t prepared_, gex_AM_Index_t handler_, size_t size_,                                   \
        gex_Flags_t flags_ CULVERT_GEX_PARAMETERS(N)) {                                                      \
        CULVERT_GEX_MESSAGE(N, 0, size_, 0, flags_);                                                         \
        return culvert_gex_commit(prepared_, KIND | GEX_FLAG_AM_MEDIUM, &message_);                          \
    }                                                                                                        \
    CULVERT_GEX_INLINE int gex_AM_Commit##Direction##Long##N##_v2(                                           \
        gex_AM_SrcDesc_t prepared_, gex_AM_Index_t handler_, size_t size_, void *dest_,                      \
        gex_Flags_t flags_ CULVERT_GEX_PARAMETERS(N)) {                                                      \
        CULVERT_GEX_MESSAGE(N, 0, size_, dest_, flags_);                                                     \
        return culvert_gex_commit(prepared_, KIND | GEX_FLAG_AM_LONG, &message_);                            \
    }                                                                                                        \
    CULVERT_GEX_INLINE void gex_AM_Commit##Direction##Medium##N(                                             \
        gex_AM_SrcDesc_t prepared_, gex_AM_Index_t handler_, size_t size_ CULVERT_GEX_PARAMETERS(N)) {       \
        gex_AM_Commit##Direction##Medium##N##_v2(prepared_, handler_, size_, 0 CULVERT_GEX_PASS(N));         \
    }                                                                                                        \
    CULVERT_GEX_INLINE void gex_AM_Commit##Direction##Long##N(gex_AM_SrcDesc_t prepared_,                    \
                                                              gex_AM_Index_t handler_, size_t size_,         \
                                                              void *dest_ CULVERT_GEX_PARAMETERS(N)) {       \
        gex_AM_Commit##Direction##Long##N##_v2(prepared_, handler_, size_, dest_, 0 CULVERT_GEX_PASS(N));    \
    }
#define CULVERT_GEX_ALL_COMMITS(N) \
    CULVERT_GEX_COMMITS(N, Request, GEX_FLAG_AM_REQUEST) CULVERT_GEX_COMMITS(N, Reply, GEX_FLAG_AM_REPLY)
CULVERT_GEX_EACH_COUNT(CULVERT_GEX_ALL_COMMITS)

#define gex_AM_CancelRequestMedium(sd, f) culvert_gex_cancel(sd, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, f)
#define gex_AM_CancelRequestLong(sd, f) culvert_gex_cancel(sd, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_LONG, f)
#define gex_AM_CancelReplyMedium(sd, f) culvert_gex_cancel(sd, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_MEDIUM, f)
#define gex_AM_CancelReplyLong(sd, f) culvert_gex_cancel(sd, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_LONG, f)

/* The forms that count their arguments. */
#define gex_AM_RequestShort(...) \
    CULVERT_GEX_NUMBERED(gex_AM_RequestShort, , ~, ~, ~, ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_RequestMedium(...) CULVERT_GEX_NUMBERED(gex_AM_RequestMedium, , ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_RequestLong(...) CULVERT_GEX_NUMBERED(gex_AM_RequestLong, , __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_ReplyShort(...) \
    CULVERT_GEX_NUMBERED(gex_AM_ReplyShort, , ~, ~, ~, ~, ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_ReplyMedium(...) CULVERT_GEX_NUMBERED(gex_AM_ReplyMedium, , ~, ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_ReplyLong(...) CULVERT_GEX_NUMBERED(gex_AM_ReplyLong, , ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_CommitRequestMedium(...) \
    CULVERT_GEX_NUMBERED(gex_AM_CommitRequestMedium, , ~, ~, ~, ~, ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_CommitRequestLong(...) \
    CULVERT_GEX_NUMBERED(gex_AM_CommitRequestLong, , ~, ~, ~, ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_CommitReplyMedium(...) \
    CULVERT_GEX_NUMBERED(gex_AM_CommitReplyMedium, , ~, ~, ~, ~, ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_CommitReplyLong(...) \
    CULVERT_GEX_NUMBERED(gex_AM_CommitReplyLong, , ~, ~, ~, ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_CommitRequestMedium_v2(...) \
    CULVERT_GEX_NUMBERED(gex_AM_CommitRequestMedium, _v2, ~, ~, ~, ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_CommitRequestLong_v2(...) \
    CULVERT_GEX_NUMBERED(gex_AM_CommitRequestLong, _v2, ~, ~, ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_CommitReplyMedium_v2(...) \
    CULVERT_GEX_NUMBERED(gex_AM_CommitReplyMedium, _v2, ~, ~, ~, ~, __VA_ARGS__)(__VA_ARGS__)
#define gex_AM_CommitReplyLong_v2(...) \
    CULVERT_GEX_NUMBERED(gex_AM_CommitReplyLong, _v2, ~, ~, ~, __VA_ARGS__)(__VA_ARGS__)

#endif
