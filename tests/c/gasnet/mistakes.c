/* The last rank makes the mistake that the argument names, while the others wait for it. */
#include "client.h"

enum { ACT = 128, QUIET, UNREGISTERED };
#define SIZE (1 << 16)

static const char *mistake;
static gex_HSL_t lock = GEX_HSL_INITIALIZER;
static char buffer[1 << 17];

#define IF(NAME) if (strcmp(mistake, NAME) == 0)

static void on_quiet(gex_Token_t token) {
    IF("reply-to-reply") gex_AM_ReplyShort0(token, QUIET, 0);
}

static void on_act(gex_Token_t token) {
    IF("put-in-handler") gex_RMA_PutBlocking(world, next, theirs, buffer, 8, 0);
    IF("poll-in-handler") gasnet_AMPoll();
    IF("request-in-handler") gex_AM_RequestShort0(world, next, QUIET, 0);
    IF("oversized-reply") gex_AM_ReplyMedium0(token, QUIET, buffer, sizeof buffer, GEX_EVENT_NOW, 0);
    gex_AM_ReplyShort0(token, QUIET, 0);
    IF("second-reply") gex_AM_ReplyShort0(token, QUIET, 0);
    IF("lock-kept") gex_HSL_Lock(&lock);
}

static void make_mistake(void) {
    gex_AM_SrcDesc_t prepared;
    IF("unregistered") gex_AM_RequestShort0(world, me, UNREGISTERED, 0);
    IF("wrong-count") gex_AM_RequestShort1(world, me, QUIET, 0, 1);
    IF("wrong-category") gex_AM_RequestMedium0(world, me, QUIET, buffer, 1, GEX_EVENT_NOW, 0);
    IF("oversized") gex_AM_RequestMedium0(world, next, QUIET, buffer, sizeof buffer, GEX_EVENT_NOW, 0);
    IF("long-outside") gex_AM_RequestLong0(world, next, QUIET, buffer, 9, theirs + SIZE - 8, GEX_EVENT_NOW, 0);
    IF("no-such-rank") gex_AM_RequestShort0(world, ranks, QUIET, 0);
    IF("put-outside") gex_RMA_PutBlocking(world, next, theirs + SIZE - 7, buffer, 8, 0);
    IF("get-outside") gex_RMA_GetNBI(world, buffer, next, theirs - 1, 8, 0);
    IF("put-to-nobody") gex_RMA_PutNB(world, ranks, theirs, buffer, 8, GEX_EVENT_NOW, 0);
    IF("put-without-team") gex_RMA_PutBlocking(GEX_TM_INVALID, next, theirs, buffer, 8, 0);
    IF("get-without-team") gex_RMA_GetNBI(GEX_TM_INVALID, buffer, next, theirs, 8, 0);
    IF("request-without-team") gex_AM_RequestShort0(GEX_TM_INVALID, next, QUIET, 0);
    IF("rank-without-team") gex_TM_QueryRank(GEX_TM_INVALID);
    IF("data-without-segment") gex_Segment_SetCData(GEX_SEGMENT_INVALID, buffer);
    IF("nothing-prepared") gex_AM_SrcDescAddr(GEX_AM_SRCDESC_NO_OP);
    IF("unpublished") gex_RMA_PutBlocking(gex_TM_Pair(ep, 1), next, theirs, buffer, 8, 0);
    IF("long-value") gex_RMA_PutBlockingVal(world, next, theirs, 0, 9, 0);
    IF("no-op-event") gex_Event_Wait(GEX_EVENT_NO_OP);
    IF("nested-region") gex_NBI_BeginAccessRegion(0), gex_NBI_BeginAccessRegion(0);
    IF("lock-twice") gex_HSL_Lock(&lock), gex_HSL_Lock(&lock);
    IF("poll-with-lock") gex_HSL_Lock(&lock), gasnet_AMPoll();
    IF("commit-too-much") {
        prepared = gex_AM_PrepareRequestMedium(world, next, NULL, 8, 8, NULL, 0, 0);
        gex_AM_CommitRequestMedium0(prepared, QUIET, 9);
    }
    IF("commit-with-lock") {
        prepared = gex_AM_PrepareRequestMedium(world, next, NULL, 8, 8, NULL, 0, 0);
        gex_HSL_Lock(&lock);
        gex_AM_CommitRequestMedium0(prepared, QUIET, 8);
    }
    IF("send-while-prepared") gex_AM_PrepareRequestMedium(world, next, NULL, 8, 8, NULL, 0, 0);
    gex_AM_RequestShort0(world, me, ACT, 0);
    for (int poll = 0; poll < 100000; poll++) gasnet_AMPoll();
    CHECK(!"the mistake was noticed");
}

int main(int argc, char **argv) {
    gex_AM_Entry_t handlers[] = {
        {ACT, (gex_AM_Fn_t)on_act, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, NULL},
        {QUIET, (gex_AM_Fn_t)on_quiet, GEX_FLAG_AM_REQREP | GEX_FLAG_AM_SHORT, 0, NULL, "quiet"},
    };
    mistake = argv[argc - 1];
    IF("before-init") gasnet_AMPoll();
    start(SIZE, handlers, COUNT(handlers));
    /* The first access maps the segment, after which inline code does the checking. */
    gex_RMA_PutBlocking(world, next, theirs, buffer, 8, 0);
    if (me == ranks - 1) make_mistake();
    return finish();
}
