/* Clients, segments, endpoints and team members. Include <gasnetex.h>, not this file.
 *
 * Each object begins with the fields below, and the library keeps more after them. */
#ifndef CULVERT_GASNETEX_OBJECTS_H
#define CULVERT_GASNETEX_OBJECTS_H

typedef struct culvert_gex_client *gex_Client_t;
typedef struct culvert_gex_segment *gex_Segment_t;
typedef struct culvert_gex_ep *gex_EP_t;
typedef struct culvert_gex_tm *gex_TM_t;
typedef struct culvert_gex_mk *gex_MK_t;

#define GEX_CLIENT_INVALID ((gex_Client_t)0)
#define GEX_SEGMENT_INVALID ((gex_Segment_t)0)
#define GEX_EP_INVALID ((gex_EP_t)0)
#define GEX_TM_INVALID ((gex_TM_t)0)
#define GEX_MK_INVALID ((gex_MK_t)0)
#define GEX_MK_HOST ((gex_MK_t)(uintptr_t)1)

typedef struct {
    void *gex_addr;
    size_t gex_len;
} gex_Memvec_t;

struct culvert_gex_object {
    void *cdata_;
    gex_Flags_t flags_;
};

struct culvert_gex_client {
    struct culvert_gex_object object_;
    const char *name_;
};

struct culvert_gex_segment {
    struct culvert_gex_object object_;
    void *address_;
    uintptr_t size_;
};

struct culvert_gex_ep {
    struct culvert_gex_object object_;
    gex_Segment_t segment_;
    gex_EP_Index_t index_;
};

/* A peer's segment. The size stays 0 until the library has mapped it. */
struct culvert_gex_mapping {
    uintptr_t address_, size_;
    char *local_;
};

struct culvert_gex_tm {
    struct culvert_gex_object object_;
    gex_Rank_t rank_, size_;
    gex_EP_t ep_;
    const struct culvert_gex_mapping *mappings_; /* one for each rank */
};

/* The one client, once there is one. */
extern gex_Client_t culvert_gex_the_client;

/* Not 0 while this thread is in a handler, holds a handler-safe lock or has prepared a message. */
extern __thread unsigned culvert_gex_restrictions __attribute__((__tls_model__("initial-exec")));

void culvert_gex_refuse_handle(const char *call, const void *handle) GASNETT_NORETURN;

/* A call that returns a field. GEX_MK_HOST, like the invalid handles, points to nothing. */
#define CULVERT_GEX_QUERY(TYPE, NAME, HANDLE, FIELD)                               \
    CULVERT_GEX_INLINE TYPE NAME(HANDLE handle_) {                                 \
        if_pf ((uintptr_t)handle_ <= 1) culvert_gex_refuse_handle(#NAME, handle_); \
        return handle_->FIELD;                                                     \
    }

#define CULVERT_GEX_OBJECT_CALLS(KIND)                                                          \
    CULVERT_GEX_INLINE void gex_##KIND##_SetCData(gex_##KIND##_t handle_, const void *value_) { \
        if_pf ((uintptr_t)handle_ <= 1) culvert_gex_refuse_handle(__func__, handle_);           \
        handle_->object_.cdata_ = (void *)(uintptr_t)value_;                                    \
    }                                                                                           \
    CULVERT_GEX_QUERY(void *, gex_##KIND##_QueryCData, gex_##KIND##_t, object_.cdata_)          \
    CULVERT_GEX_QUERY(gex_Flags_t, gex_##KIND##_QueryFlags, gex_##KIND##_t, object_.flags_)

CULVERT_GEX_OBJECT_CALLS(Client)
CULVERT_GEX_OBJECT_CALLS(Segment)
CULVERT_GEX_OBJECT_CALLS(EP)
CULVERT_GEX_OBJECT_CALLS(TM)

CULVERT_GEX_QUERY(const char *, gex_Client_QueryName, gex_Client_t, name_)

CULVERT_GEX_QUERY(void *, gex_Segment_QueryAddr, gex_Segment_t, address_)
CULVERT_GEX_QUERY(uintptr_t, gex_Segment_QuerySize, gex_Segment_t, size_)
#define gex_Segment_QueryClient(segment) ((void)(segment), culvert_gex_the_client)

CULVERT_GEX_QUERY(gex_Segment_t, gex_EP_QuerySegment, gex_EP_t, segment_)
CULVERT_GEX_QUERY(gex_EP_Index_t, gex_EP_QueryIndex, gex_EP_t, index_)
#define gex_EP_QueryClient(ep) ((void)(ep), culvert_gex_the_client)

CULVERT_GEX_QUERY(gex_Rank_t, gex_TM_QueryRank, gex_TM_t, rank_)
CULVERT_GEX_QUERY(gex_Rank_t, gex_TM_QuerySize, gex_TM_t, size_)
CULVERT_GEX_QUERY(gex_EP_t, gex_TM_QueryEP, gex_TM_t, ep_)
#define gex_TM_QueryClient(tm) ((void)(tm), culvert_gex_the_client)

int gex_Segment_Attach(gex_Segment_t *segment, gex_TM_t tm, uintptr_t size);
int gex_Segment_Create(gex_Segment_t *segment, gex_Client_t client, gex_Addr_t address, uintptr_t size,
                       gex_MK_t kind, gex_Flags_t flags);
void gex_Segment_Destroy(gex_Segment_t segment, gex_Flags_t flags);
int gex_Segment_QueryBound(gex_TM_t tm, gex_Rank_t rank, void **owner_address, void **local_address,
                           uintptr_t *size);

/* If set, it is called with the start and the size of the attached segment before any peer may use that. */
extern void (*gasnet_client_attach_hook)(void *, uintptr_t);

int gex_EP_Create(gex_EP_t *ep, gex_Client_t client, gex_EP_Capabilities_t capabilities, gex_Flags_t flags);
int gex_EP_BindSegment(gex_EP_t ep, gex_Segment_t segment, gex_Flags_t flags);
int gex_EP_PublishBoundSegment(gex_TM_t tm, gex_EP_t *eps, size_t count, gex_Flags_t flags);
gex_Event_t gex_EP_QueryBoundSegmentNB(gex_TM_t tm, gex_Rank_t rank, void **owner_address,
                                       void **local_address, uintptr_t *size, gex_Flags_t flags);

gex_TM_t gex_TM_Pair(gex_EP_t local_ep, gex_EP_Index_t remote_index);

#endif
