/* Memory kinds. The arguments are cuda or rocm, and then perhaps a mistake for rank 0 to make. */
#include <gasnetex.h>

#include <gasnet_coll.h>
#include <gasnet_mk.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>

#include "client.h"

enum { SIZE = 2 << 20, HALF = SIZE / 2, LANDED = GEX_AM_INDEX_BASE };
/* The endpoints, by their index. The last has memory that the client has brought. */
enum { HOST, ALLOCATED, BROUGHT, ENDPOINTS };

static gex_EP_t eps[ENDPOINTS];
static char *own[ENDPOINTS];
static char expected[HALF], found[HALF];
static void *volatile landed_at;

static void on_landed(gex_Token_t token, void *payload, size_t size) {
    (void)token, (void)size, landed_at = payload;
}

static char *pattern(int seed, gex_Rank_t rank) {
    for (size_t i = 0; i < HALF; i++) expected[i] = (char)(i * 7 + i / 251 + (size_t)seed * 31 + rank);
    return expected;
}

/* The CPU must not touch a segment, so this rank reaches its own by put and get too. */
static void fill(int index, size_t offset, const char *bytes) {
    gex_RMA_PutBlocking(gex_TM_Pair(ep, index), me, own[index] + offset, bytes, HALF, 0);
}

static int holds(int index, size_t offset, const char *bytes, size_t size) {
    gex_RMA_GetBlocking(gex_TM_Pair(ep, index), found, me, own[index] + offset, size, 0);
    return memcmp(found, bytes, size) == 0;
}

static void check_pairing(int local, int remote, size_t size, int seed) {
    gex_TM_t pair = gex_TM_Pair(eps[local], remote);
    char *far = segment_of(pair, next);
    fill(local, 0, pattern(seed, me));
    barrier();
    if (seed % 2) gex_Event_Wait(gex_RMA_PutNB(pair, next, far + HALF, own[local], size, GEX_EVENT_NOW, 0));
    else gex_RMA_PutNBI(pair, next, far + HALF, own[local], size, GEX_EVENT_DEFER, 0);
    gex_NBI_Wait(GEX_EC_ALL, 0);
    barrier();
    CHECK(holds(remote, HALF, pattern(seed, previous), size));
    fill(local, 0, pattern(0, 0));
    gex_RMA_GetBlocking(pair, own[local], next, far + HALF, size, 0);
    CHECK(holds(local, 0, pattern(seed, me), size));
    barrier();
}

static void check_strided(int local, int remote) {
    gex_TM_t pair = gex_TM_Pair(eps[local], remote);
    ptrdiff_t dense[] = {24}, sparse[] = {100};
    size_t count[] = {50};
    char *far = segment_of(pair, next) + HALF;
    fill(local, 0, pattern(local + remote, me));
    gex_VIS_StridedPutBlocking(pair, next, far, sparse, own[local], dense, 24, count, 1, 0);
    gex_VIS_StridedGetBlocking(pair, own[local] + 4096, dense, next, far, sparse, 24, count, 1, 0);
    barrier();
    CHECK(holds(local, 4096, expected, 24 * 50));
    CHECK(holds(remote, HALF + 4900, pattern(local + remote, previous) + 24 * 49, 24));
    barrier();
}

static void check_long_message(size_t size) {
    gex_TM_t pair = gex_TM_Pair(ep, ALLOCATED);
    landed_at = NULL;
    barrier();
    gex_AM_RequestLong0(pair, next, LANDED, pattern(9, me), size, segment_of(pair, next), GEX_EVENT_NOW, 0);
    GASNET_BLOCKUNTIL(landed_at == own[ALLOCATED]);
    CHECK(holds(ALLOCATED, 0, pattern(9, previous), size));
}

static void check_refusals(gex_MK_t kind, gex_MK_Create_args_t args) {
    gex_Segment_t segment;
    gex_System_SetVerboseErrors(0);
    CHECK(gex_Segment_Create(&segment, client, NULL, (uintptr_t)1 << 44, kind, 0) == GASNET_ERR_RESOURCE);
    CHECK(gex_Segment_Create(&segment, client, NULL, 0, kind, 0) == GASNET_ERR_BAD_ARG);
    CHECK(gex_Segment_Create(&segment, client, found, HALF, kind, 0) == GASNET_ERR_BAD_ARG);
    CHECK(gex_Segment_Create(&segment, client, own[BROUGHT], 8, GEX_MK_HOST, 0) == GASNET_ERR_BAD_ARG);
    CHECK(gex_Segment_Create(&segment, client, NULL, 8, GEX_MK_INVALID, 0) == GASNET_ERR_BAD_ARG);
    args.gex_args.gex_class_cuda_uva.gex_CUdevice = 99;
    CHECK(gex_MK_Create(&kind, client, &args, 0) == GASNET_ERR_BAD_ARG);
    args.gex_class = GEX_MK_CLASS_ZE;
    CHECK(gex_MK_Create(&kind, client, &args, 0) == GASNET_ERR_BAD_ARG);
    gex_System_SetVerboseErrors(1);
}

static void add_on_gpu(void) {
    gex_TM_t team;
    gex_AD_t domain;
    gex_EP_Location_t member = {0, ALLOCATED};
    gex_TM_Create(&team, 1, world, &member, 1, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    gex_AD_Create(&domain, team, GEX_DT_U64, GEX_OP_ADD, 0);
    gex_AD_OpNBI_U64(domain, NULL, 0, own[ALLOCATED], GEX_OP_ADD, 1, 0, 0);
}

/* Gives a GPU's memory to a call that would copy it with the CPU. */
static void misplace(const char *call) {
    char *device = own[ALLOCATED];
    gex_Memvec_t there = {theirs, 8}, here = {device, 8};
    size_t count = 2;
    ptrdiff_t stride = 16;
    if (!strcmp(call, "gex_RMA_PutBlocking")) gex_RMA_PutBlocking(world, next, theirs, device, 5000, 0);
    if (!strcmp(call, "gex_RMA_GetNBI")) gex_RMA_GetNBI(world, device, next, theirs, 5000, 0);
    if (!strcmp(call, "gex_VIS_VectorPutNBI")) gex_VIS_VectorPutNBI(world, next, 1, &there, 1, &here, 0);
    if (!strcmp(call, "gex_VIS_StridedGetNBI"))
        gex_VIS_StridedGetNBI(world, device, &stride, next, theirs, &stride, 8, &count, 1, 0);
    if (!strcmp(call, "gex_AM_RequestLong"))
        gex_AM_RequestLong0(world, next, LANDED, device, 8, theirs, GEX_EVENT_NOW, 0);
    if (!strcmp(call, "gex_Coll_BroadcastNB")) gex_Coll_BroadcastNB(world, 0, device, mine, 8, 0);
}

int main(int argc, char **argv) {
    gex_AM_Entry_t handler = {LANDED, on_landed, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_LONG, 0, NULL, NULL};
    gex_MK_Class_t class = strcmp(argv[1], "cuda") ? GEX_MK_CLASS_HIP : GEX_MK_CLASS_CUDA_UVA;
    gex_MK_Create_args_t args = {.gex_class = class};
    gex_Segment_t segments[ENDPOINTS];
    gex_MK_t kind;
    start(SIZE, NULL, 0);
    if (gex_MK_Create(&kind, client, &args, 0) != GASNET_OK) gasnet_exit(3);
    gex_MK_SetCData(kind, found);
    CHECK(gex_MK_QueryClass(kind) == args.gex_class && gex_MK_QueryClient(kind) == client);
    CHECK(gex_MK_QueryCData(kind) == found && gex_MK_QueryFlags(kind) == 0);

    /* The first is only a way to get memory without the vendor's library. */
    CHECK(gex_Segment_Create(&segments[0], client, NULL, 2 * SIZE, kind, 0) == GASNET_OK);
    eps[HOST] = ep, own[HOST] = mine;
    for (int index = ALLOCATED; index < ENDPOINTS; index++) {
        char *brought = index == BROUGHT ? (char *)gex_Segment_QueryAddr(segments[0]) + 4099 : NULL;
        CHECK(gex_Segment_Create(&segments[index], client, brought, SIZE, kind, 0) == GASNET_OK);
        CHECK(gex_EP_Create(&eps[index], client, GEX_EP_CAPABILITY_ALL, 0) == GASNET_OK);
        CHECK(gex_EP_BindSegment(eps[index], segments[index], 0) == GASNET_OK);
        own[index] = gex_Segment_QueryAddr(segments[index]);
    }
    CHECK(gex_EP_RegisterHandlers(eps[ALLOCATED], &handler, 1) == GASNET_OK);
    CHECK(gex_EP_PublishBoundSegment(world, eps + 1, ENDPOINTS - 1, 0) == GASNET_OK);
    if (argc > 2 && strcmp(argv[2], "atomic") == 0) add_on_gpu();
    if (argc > 2 && strcmp(argv[2], "in-use") == 0) gex_MK_Destroy(kind, 0);
    if (argc > 2) misplace(argv[2]);

    int seed = 0;
    for (int local = 0; local < ENDPOINTS; local++)
        for (int remote = 0; remote < ENDPOINTS; remote++) {
            check_pairing(local, remote, 8, ++seed);
            check_pairing(local, remote, 5000, ++seed);
            check_pairing(local, remote, HALF - 3, ++seed);
            check_strided(local, remote);
        }
    check_long_message(16), check_long_message(HALF);
    check_refusals(kind, args);
    barrier();
    for (int index = ENDPOINTS; index-- > 0;) gex_Segment_Destroy(segments[index], 0);
    gex_MK_Destroy(kind, 0);
    return finish();
}
