/* The job's layout, and further endpoints with segments of their own. The argument is the largest neighbourhood. */
#include "client.h"

#define SIZE (1 << 16)

static gex_EP_t endpoints[3];
static volatile int arrivals;

static void on_long(gex_Token_t token, void *payload, size_t size, gex_AM_Arg_t index) {
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_EP | GEX_TI_IS_REQ | GEX_TI_ENTRY);
    CHECK(info.gex_ep == endpoints[index] && info.gex_entry->gex_cdata == &endpoints[index]);
    if (info.gex_is_req) {
        CHECK(payload == gex_Segment_QueryAddr(gex_EP_QuerySegment(info.gex_ep)));
        CHECK(size == 6 && strcmp(payload, "hello") == 0);
        gex_AM_ReplyLong1(token, 255, NULL, 0, NULL, GEX_EVENT_NOW, 0, 3 - index);
    }
    arrivals++;
}

static void layout(gex_Rank_t most) {
    gex_RankInfo_t *members;
    gex_Rank_t count, own, groups, group, hosts, host;
    gex_System_QueryNbrhdInfo(&members, &count, &own);
    CHECK(count == MIN(most, ranks - me / most * most) && own == me % most && members[own].gex_jobrank == me);
    gex_System_QueryHostInfo(&members, &count, &own);
    CHECK(count == ranks && own == me && members[next].gex_jobrank == next);
    gex_System_QueryMyPosition(&groups, &group, &hosts, &host);
    CHECK(groups == (ranks + most - 1) / most && group == me / most && hosts == 1 && host == 0);

    void *local;
    uintptr_t size;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, next, NULL, &local, &size, 0));
    CHECK(size == SIZE && (local != NULL) == (next / most == me / most));
}

static void objects(void) {
    CHECK(strcmp(gex_Client_QueryName(client), "TEST") == 0 && gex_TM_QueryEP(world) == ep);
    CHECK(gex_EP_QueryIndex(ep) == 0 && gex_EP_QueryClient(ep) == client && gex_EP_QueryCData(ep) == NULL);
    gex_EP_SetCData(ep, &me);
    CHECK(gex_EP_QueryCData(ep) == &me && gex_Segment_QuerySize(gex_EP_QuerySegment(ep)) == SIZE);
}

static void refusals(void) {
    gex_Segment_t segment;
    gex_EP_t extra;
    gex_AM_Entry_t entry = {255, (gex_AM_Fn_t)on_long, GEX_FLAG_AM_REQREP | GEX_FLAG_AM_LONG, 1, NULL, NULL};
    gex_System_SetVerboseErrors(0);
    CHECK(gex_EP_RegisterHandlers(endpoints[1], &entry, 1) == GASNET_ERR_BAD_ARG);
    entry.gex_index = 5;
    CHECK(gex_EP_RegisterHandlers(endpoints[1], &entry, 1) == GASNET_ERR_BAD_ARG);
    CHECK(gex_EP_BindSegment(endpoints[1], gex_EP_QuerySegment(ep), 0) == GASNET_ERR_BAD_ARG);
    CHECK(gex_Segment_Create(&segment, client, NULL, 0, GEX_MK_HOST, 0) == GASNET_ERR_BAD_ARG);
    CHECK(gex_Segment_Create(&segment, client, NULL, (uintptr_t)1 << 60, GEX_MK_HOST, 0) == GASNET_ERR_BAD_ARG);
    CHECK(gex_EP_Create(&extra, client, 0, 0) == GASNET_ERR_BAD_ARG);
    for (int index = 3; index < GASNET_MAXEPS; index++)
        CHECK(gex_EP_Create(&extra, client, GEX_EP_CAPABILITY_RMA, 0) == GASNET_OK);
    CHECK(gex_EP_Create(&extra, client, GEX_EP_CAPABILITY_RMA, 0) == GASNET_ERR_RESOURCE);
}

int main(int argc, char **argv) {
    start(SIZE, NULL, 0);
    CHECK(argc == 2);
    layout(atoi(argv[1]));
    objects();

    /* Endpoint 1 has memory from the library, and endpoint 2 an odd piece of the client's. */
    for (int index = 1; index <= 2; index++) {
        gex_Segment_t segment;
        gex_AM_Entry_t entry = {0, (gex_AM_Fn_t)on_long, GEX_FLAG_AM_REQREP | GEX_FLAG_AM_LONG, 1,
                                &endpoints[index], NULL};
        char *own = index == 1 ? NULL : (char *)malloc(SIZE + 3) + 3;
        CHECK(gex_EP_Create(&endpoints[index], client, GEX_EP_CAPABILITY_ALL, 0) == GASNET_OK);
        CHECK(gex_EP_QueryIndex(endpoints[index]) == index);
        CHECK(gex_EP_RegisterHandlers(endpoints[index], &entry, 1) == GASNET_OK && entry.gex_index == 255);
        CHECK(gex_Segment_Create(&segment, client, own, SIZE, GEX_MK_HOST, 0) == GASNET_OK);
        CHECK(gex_EP_BindSegment(endpoints[index], segment, 0) == GASNET_OK);
    }
    gex_EP_t invalid = GEX_EP_INVALID;
    int was_verbose = gex_System_GetVerboseErrors();
    gex_System_SetVerboseErrors(0);
    if (me == 0) CHECK(gex_EP_PublishBoundSegment(world, &invalid, 1, 0) == GASNET_ERR_BAD_ARG);
    CHECK(gex_EP_PublishBoundSegment(world, &endpoints[1], 2, 1) == GASNET_ERR_BAD_ARG);
    gex_System_SetVerboseErrors(was_verbose);
    CHECK(gex_EP_PublishBoundSegment(world, &endpoints[1], 2, 0) == GASNET_OK);

    for (int index = 1; index <= 2; index++) {
        gex_TM_t pair = gex_TM_Pair(endpoints[3 - index], index);
        char *remote = segment_of(pair, next);
        CHECK(pair == gex_TM_Pair(endpoints[3 - index], index));
        gex_RMA_PutBlockingVal(pair, next, remote + SIZE - 4, 100 * index + me, 4, 0);
        CHECK(gex_RMA_GetBlockingVal(pair, next, remote + SIZE - 4, 4, 0) == 100 * index + me);
        gex_AM_RequestLong1(pair, next, 255, "hello", 6, remote, GEX_EVENT_NOW, 0, index);
    }
    GASNET_BLOCKUNTIL(arrivals == 4);
    for (int index = 1; index <= 2; index++) {
        uint32_t last;
        memcpy(&last, (char *)gex_Segment_QueryAddr(gex_EP_QuerySegment(endpoints[index])) + SIZE - 4, 4);
        CHECK(last == 100 * index + previous);
    }
    refusals();
    barrier();
    gex_Segment_Destroy(gex_EP_QuerySegment(endpoints[1]), 0);
    CHECK(gex_EP_QuerySegment(endpoints[1]) == GEX_SEGMENT_INVALID && gex_EP_QuerySegment(endpoints[2]));
    return finish();
}
