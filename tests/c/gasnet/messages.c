/* Active messages of every category, length and count of arguments, sent to the next rank. */
#include "client.h"

enum { SIXTEEN = 128, NONE, MEDIUM, LONG, ECHOED, COUNTED, STREAMED, IGNORED };
#define SEGMENT (4 << 20)
#ifndef FLOOD
#define FLOOD 60000
#endif
#define BOTH GEX_FLAG_AM_REQREP

static volatile long answers, counted, streamed;
static char *source;

static char pattern(size_t seed, size_t place) { return (char)(seed * 31 + place * 7 + place / 251); }

static void fill(void *buffer, size_t size) {
    for (size_t place = 0; place < size; place++) ((char *)buffer)[place] = pattern(size, place);
}

static int is_filled(const void *buffer, size_t size) {
    for (size_t place = 0; place < size; place++)
        if (((const char *)buffer)[place] != pattern(size, place)) return 0;
    return 1;
}

/* Returns whether it is a request. */
static int check_token(gex_Token_t token, gex_AM_Index_t index, int is_long) {
    gex_Token_Info_t info;
    CHECK(gex_Token_Info(token, &info, GEX_TI_ALL) == GEX_TI_ALL);
    CHECK(info.gex_srcrank == (info.gex_is_req ? previous : next) && info.gex_ep == ep);
    CHECK(info.gex_entry->gex_index == index && info.gex_is_long == is_long);
    return info.gex_is_req;
}

#define ARG(INDEX) , gex_AM_Arg_t a##INDEX
#define EACH(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15)
#define ELEMENT(INDEX) a##INDEX,

static void on_sixteen(gex_Token_t token EACH(ARG)) {
    const gex_AM_Arg_t args[] = {EACH(ELEMENT)};
    for (int index = 0; index < 15; index++) CHECK(args[index] == index - 3);
    CHECK(a15 == INT32_MIN);
    if (check_token(token, SIXTEEN, 0)) gex_AM_ReplyShort0(token, NONE, 0);
    else answers++;
}

static void on_none(gex_Token_t token) {
    if (!check_token(token, NONE, 0)) answers++;
    else gex_AM_ReplyShort(token, SIXTEEN, 0, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, INT32_MIN);
}

static void on_medium(gex_Token_t token, void *payload, size_t size, gex_AM_Arg_t sent, gex_AM_Arg_t drafts) {
    CHECK(size == (size_t)sent && is_filled(payload, size) && (size == 0 || (uintptr_t)payload % 8 == 0));
    if (!check_token(token, MEDIUM, 0)) {
        answers++;
    } else if (drafts) {
        gex_AM_SrcDesc_t prepared = gex_AM_PrepareReplyMedium(token, NULL, size, size, NULL, 0, 2);
        fill(gex_AM_SrcDescAddr(prepared), size);
        gex_AM_CommitReplyMedium2(prepared, MEDIUM, size, sent, drafts);
    } else {
        gex_AM_ReplyMedium2(token, MEDIUM, payload, size, GEX_EVENT_NOW, 0, sent, drafts);
    }
}

/* Requests land in the first half of a segment, and replies in the second. */
static void on_long(gex_Token_t token, void *payload, size_t size, gex_AM_Arg_t sent) {
    int is_request = check_token(token, LONG, 1);
    CHECK(size == (size_t)sent && is_filled(payload, size));
    CHECK(payload == mine + 1 + (is_request ? 0 : SEGMENT / 2));
    static char *back;
    if (!back) back = segment_of(world, previous) + 1 + SEGMENT / 2;
    if (is_request) gex_AM_ReplyLong1(token, LONG, payload, size, back, GEX_EVENT_NOW, 0, sent);
    else answers++;
}

static void on_counted(gex_Token_t token, gex_AM_Arg_t number) {
    CHECK(number == counted++);
    if (number % 3 == 0) gex_AM_ReplyShort1(token, ECHOED, 0, number);
}

static void on_echoed(gex_Token_t token, gex_AM_Arg_t number) {
    (void)token;
    CHECK(number == 3 * answers++);
}

/* Long runs of one length, which take one cell, several, or an annex, and then every length in turn. */
static size_t streamed_size(int number) {
    static const size_t runs[] = {24, 64, 200, 256, 512};
    return number / 400 < (int)COUNT(runs) ? runs[number / 400] : (size_t)number % 513;
}

static void on_streamed(gex_Token_t token, void *payload, size_t size, gex_AM_Arg_t number) {
    (void)token;
    CHECK(number == streamed++ && size == streamed_size(number) && is_filled(payload, size));
    CHECK(size == 0 || (uintptr_t)payload % 8 == 0);
}

static void on_ignored(gex_Token_t token) { (void)token; }

static void await_answer(void) {
    GASNET_BLOCKUNTIL(answers == 1);
    answers = 0;
}

static void shorts(void) {
    gex_AM_RequestShort0(world, next, NONE, 0);
    await_answer();
    gex_AM_RequestShort16(world, next, SIXTEEN, 0, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, INT32_MIN);
    await_answer();
}

static void medium(size_t size) {
    gex_Event_t local;
    gex_Event_t *const options[] = {GEX_EVENT_NOW, GEX_EVENT_GROUP, &local};
    for (size_t option = 0; option < COUNT(options); option++) {
        fill(source, size);
        gex_AM_RequestMedium2(world, next, MEDIUM, source, size, options[option], 0, size, 0);
        if (options[option] == GEX_EVENT_GROUP) gex_NBI_Wait(GEX_EC_AM, 0);
        if (options[option] == &local) gex_Event_Wait(local);
        memset(source, 0, size);
        await_answer();
    }
    for (int own = 0; own < 2; own++) {
        gex_AM_SrcDesc_t prepared = gex_AM_PrepareRequestMedium(world, next, own ? source : NULL, size, SIZE_MAX,
                                                                own ? GEX_EVENT_NOW : NULL, 0, 2);
        CHECK(gex_AM_SrcDescSize(prepared) >= size && (gex_AM_SrcDescAddr(prepared) == source) == own);
        fill(gex_AM_SrcDescAddr(prepared), size);
        gex_AM_CommitRequestMedium2(prepared, MEDIUM, size, size, 1);
        await_answer();
    }
}

static void long_message(size_t size) {
    fill(source, size);
    gex_AM_RequestLong1(world, next, LONG, source, size, theirs + 1, GEX_EVENT_NOW, 0, size);
    memset(source, 0, size);
    await_answer();
    gex_AM_SrcDesc_t prepared = gex_AM_PrepareRequestLong(world, next, NULL, size, size, NULL, NULL, 0, 1);
    fill(gex_AM_SrcDescAddr(prepared), size);
    gex_AM_CommitRequestLong1(prepared, LONG, size, theirs + 1, size);
    await_answer();
}

/* More drafts are given up than there are buffers for. */
static void cancels(void) {
    for (int turn = 0; turn < 300; turn++) {
        gex_AM_SrcDesc_t prepared = gex_AM_PrepareRequestMedium(world, next, NULL, 9000, 9000, NULL, 0, 0);
        CHECK(gex_AM_CancelRequestMedium(prepared, 0) == GASNET_OK);
    }
}

/* Far more than the credit, from every rank at once, and in order. */
static void flood(void) {
    enum { MESSAGES = FLOOD };
    for (int number = 0; number < MESSAGES; number++) gex_AM_RequestShort1(world, next, COUNTED, 0, number);
    GASNET_BLOCKUNTIL(counted == MESSAGES && answers == MESSAGES / 3);
}

/* With no replies, and from every other rank, so that its target does nothing but receive. */
static void stream(void) {
    enum { MESSAGES = 3000 };
    for (int number = 0; me % 2 == 0 && number < MESSAGES; number++) {
        fill(source, streamed_size(number));
        gex_AM_RequestMedium1(world, next, STREAMED, source, streamed_size(number), GEX_EVENT_NOW, 0, number);
    }
    if (previous % 2 == 0) GASNET_BLOCKUNTIL(streamed == MESSAGES);
}

/* A rank that only waits for accesses that cross a transport still runs its handlers. */
static void handlers_run_in_waits(void) {
    void *mapped;
    char byte;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, next, NULL, &mapped, NULL, 0));
    for (int form = 0; form < 3; form++) {
        answers = 0;
        gex_AM_RequestShort0(world, next, NONE, 0);
        while (!answers) {
            if (mapped) gasnet_AMPoll();
            else if (form == 0) gex_RMA_GetBlocking(world, &byte, next, theirs, 1, 0);
            else if (form == 1) gex_Event_Wait(gex_RMA_GetNB(world, &byte, next, theirs, 1, 0));
            else gex_RMA_GetNBI(world, &byte, next, theirs, 1, 0), gex_NBI_Wait(GEX_EC_GET, 0);
        }
    }
}

/* Rank 1 runs no handler until it has been written to, which rank 0 does only once it has been refused. */
static void immediate(void) {
    if (ranks == 1) return;
    *mine = 0;
    barrier();
    if (me == 0) {
        while (gex_AM_RequestShort0(world, 1, IGNORED, GEX_FLAG_IMMEDIATE) == 0) {}
        gex_RMA_PutBlockingVal(world, 1, theirs, 1, 1, 0);
    }
    while (me == 1 && !*(volatile char *)mine) gasnett_sched_yield();
}

int main(void) {
    gex_AM_Entry_t handlers[] = {
        {SIXTEEN, (gex_AM_Fn_t)on_sixteen, BOTH | GEX_FLAG_AM_SHORT, 16, NULL, NULL},
        {NONE, (gex_AM_Fn_t)on_none, BOTH | GEX_FLAG_AM_SHORT, 0, NULL, NULL},
        {MEDIUM, (gex_AM_Fn_t)on_medium, BOTH | GEX_FLAG_AM_MEDIUM, 2, NULL, NULL},
        {LONG, (gex_AM_Fn_t)on_long, BOTH | GEX_FLAG_AM_LONG, 1, NULL, NULL},
        {ECHOED, (gex_AM_Fn_t)on_echoed, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_SHORT, 1, NULL, NULL},
        {COUNTED, (gex_AM_Fn_t)on_counted, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 1, NULL, NULL},
        {STREAMED, (gex_AM_Fn_t)on_streamed, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 1, NULL, NULL},
        {IGNORED, (gex_AM_Fn_t)on_ignored, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, NULL},
    };
    start(SEGMENT, handlers, COUNT(handlers));
    const char *limit = getenv("GASNET_UCX_MAX_MEDIUM");
    size_t most = gex_AM_LUBRequestMedium();
    CHECK(limit ? most == strtoul(limit, NULL, 10) : most >= 64000);
    CHECK((source = malloc(SEGMENT)) != NULL);

    shorts();
    const size_t sizes[] = {0, 1, 7, 8, 24, 31, 32, 33, 100, 511, 2000, 2048, 2100, 33000, 65535, 65536, 65537};
    for (size_t size = 0; size < COUNT(sizes); size++) {
        if (sizes[size] <= most) medium(sizes[size]);
        long_message(sizes[size]);
    }
    medium(most);
    long_message(SEGMENT / 2 - 1);
    if (most >= 9000) cancels();
    barrier();
    flood();
    stream();
    handlers_run_in_waits();
    immediate();
    return finish();
}
