/* Active messages. */
#include "pair.h"

enum { ID = 40000, ANSWER = 3, ALIGNMENT = 128 };
enum plan { RECEIVE_AT_ONCE, KEEP, DROP };

static struct seen {
    enum plan plan;
    int calls;
    size_t header_length, length;
    void *data, *request;
    ucp_am_recv_param_t param;
} seen;

static char header[16 << 10];

static ucs_status_t handle(void *arg, const void *got, size_t header_length, void *data, size_t length,
                           const ucp_am_recv_param_t *param) {
    CHECK(arg == &seen && pthread_equal(pthread_self(), main_thread));
    CHECK(header_length == 0 || !memcmp(got, header, header_length));
    seen = (struct seen){seen.plan, seen.calls + 1, header_length, length, data, NULL, *param};
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        if (seen.plan == RECEIVE_AT_ONCE)
            seen.request = ucp_am_recv_data_nbx(b.worker, data, received, length, PLAIN);
    } else if (length > 0) {
        CHECK((uintptr_t)data % ALIGNMENT == 0);
        if (seen.plan == RECEIVE_AT_ONCE) memcpy(received, data, length);
    }
    return seen.plan == KEEP ? UCS_INPROGRESS : UCS_OK;
}

static void set_handler(ucp_worker_h worker, unsigned id, ucp_am_recv_callback_t callback, unsigned flags) {
    ucp_am_handler_param_t param = {.field_mask = 15, .id = id, .flags = flags, .cb = callback, .arg = &seen};
    OK(ucp_worker_set_am_recv_handler(worker, &param));
}

static void *deliver(enum plan plan, size_t header_length, size_t length, unsigned flags) {
    fill(length);
    seen = (struct seen){.plan = plan};
    void *send = ucp_am_send_nbx(a.ep, ID, header, header_length, sent, length, FLAGS(flags));
    CHECK(!UCS_PTR_IS_ERR(send));
    UNTIL(seen.calls);
    CHECK(seen.calls == 1 && seen.header_length == header_length && seen.length == length);
    int is_rendezvous = (seen.param.recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
    if (flags & (UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_RNDV))
        CHECK(is_rendezvous == ((flags & UCP_AM_SEND_FLAG_RNDV) != 0));
    CHECK(!(seen.param.recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) == !(flags & UCP_AM_SEND_FLAG_REPLY));
    return send;
}

static void every_length_and_protocol(void) {
    const unsigned protocols[] = {0, UCP_AM_SEND_FLAG_EAGER, UCP_AM_SEND_FLAG_RNDV};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    OK(ucp_worker_query(a.worker, &attr));
    CHECK(attr.max_am_header >= 1000 && attr.max_am_header <= sizeof header);
    const size_t headers[] = {0, 5, 248, 249, 1000, attr.max_am_header, 8};
    for (size_t turn = 0; turn < 3 * COUNT(lengths); turn++) {
        size_t length = lengths[turn / 3], header_length = headers[turn % COUNT(headers)], told = 1;
        set_handler(b.worker, ID, handle, 0);
        void *send = deliver(RECEIVE_AT_ONCE, header_length, length, protocols[turn % 3]);
        CHECK(finish(seen.request) == UCS_OK && finish(send) == UCS_OK && has_arrived(length));
        OK(finish(deliver(DROP, header_length, length, protocols[turn % 3])));

        set_handler(b.worker, ID, handle, UCP_AM_FLAG_PERSISTENT_DATA);
        send = deliver(KEEP, header_length, length, protocols[turn % 3]);
        ucp_am_data_release(b.worker, seen.data);
        OK(finish(send));

        send = deliver(KEEP, header_length, length, protocols[turn % 3]);
        struct note note = {0};
        ucp_request_param_t *param = NOTED(recv_am, on_length, &note, FIELD(RECV_INFO));
        param->recv_info.length = &told;
        OK(finish(ucp_am_recv_data_nbx(b.worker, seen.data, received, LONGEST, param)));
        CHECK(finish(send) == UCS_OK && (note.calls ? note.length : told) == length && has_arrived(length));
    }
}

static void a_receive_that_fails_lets_the_sender_complete(void) {
    void *send = deliver(KEEP, 0, LONGEST, UCP_AM_SEND_FLAG_RNDV);
    FAILS(ucp_am_recv_data_nbx(b.worker, seen.data, received, 1, TYPED(UCP_DATATYPE_STRIDED)),
          UCS_ERR_UNSUPPORTED);
    OK(finish(send));
    send = deliver(KEEP, 0, LONGEST, UCP_AM_SEND_FLAG_RNDV);
    FAILS(ucp_am_recv_data_nbx(b.worker, seen.data, received, LONGEST, PARAM(FLAG(FORCE_IMM_CMPL), )),
          UCS_ERR_NO_RESOURCE);
    OK(finish(send));
}

static int answers;

static ucs_status_t older(void *arg, void *data, size_t length, ucp_ep_h sender,
                          unsigned flags UCS_V_UNUSED) {
    CHECK(arg == &answers && !sender);
    memcpy(received, data, length);
    answers++;
    return UCS_OK;
}

static void replies_and_the_older_forms(void) {
    OK(ucp_worker_set_am_handler(a.worker, ANSWER, older, &answers, UCP_AM_FLAG_WHOLE_MSG));
    OK(finish(deliver(DROP, 0, 8, UCP_AM_SEND_FLAG_REPLY)));
    CHECK(seen.param.reply_ep == b.ep);

    /* B has no endpoint for this connection, and so is given one. */
    ucp_ep_h first = a.ep;
    a.ep = connect_to(a.worker, b.worker, (ucp_ep_params_t){0});
    OK(finish(deliver(DROP, 0, 8, UCP_AM_SEND_FLAG_REPLY)));
    ucp_ep_h back = seen.param.reply_ep;
    CHECK(back && back != b.ep);
    for (size_t turn = 0; turn < COUNT(lengths); turn++) {
        fill(lengths[turn]);
        OK(finish(ucp_am_send_nb(back, ANSWER, sent, lengths[turn], BYTES, on_older_send, 0)));
        UNTIL(answers > (int)turn);
        CHECK(has_arrived(lengths[turn]));
    }
    fill(LONGEST);
    OK(finish(ucp_am_send_nbx(back, ANSWER, NULL, 0, sent, LONGEST, FLAGS(UCP_AM_SEND_FLAG_RNDV))));
    UNTIL(answers > (int)COUNT(lengths));
    CHECK(has_arrived(LONGEST));
    CHECK(connect_to(b.worker, a.worker, (ucp_ep_params_t){0}) == back);
    OK(finish(ucp_ep_close_nbx(back, PLAIN)));
    OK(finish(ucp_ep_close_nbx(a.ep, PLAIN)));
    a.ep = first;
}

static ucs_status_t answer(void *arg UCS_V_UNUSED, const void *got UCS_V_UNUSED,
                           size_t header_length UCS_V_UNUSED, void *data, size_t length UCS_V_UNUSED,
                           const ucp_am_recv_param_t *param) {
    ucp_am_data_release(b.worker, data);
    CHECK(ucp_am_send_nbx(param->reply_ep, ANSWER + 1, NULL, 0, sent, 1, FLAGS(UCP_AM_SEND_FLAG_EAGER)) ==
          NULL);
    answers = -1;
    return UCS_INPROGRESS;
}

/* Both have come while A made no call, and it sets the answer's handler only when its send is complete. */
static void a_send_completes_before_its_answer_is_handled(void) {
    set_handler(b.worker, ID, answer, 0);
    void *send =
        ucp_am_send_nbx(a.ep, ID, NULL, 0, sent, 8, FLAGS(UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_RNDV));
    while (answers >= 0) ucp_worker_progress(b.worker);
    usleep(10000);
    OK(finish(send));
    OK(ucp_worker_set_am_handler(a.worker, ANSWER + 1, older, &answers, 0));
    UNTIL(answers == 0);
}

enum { FLOOD = 3000, FLOOD_LENGTH = 1000 };
static int echoes;

/* It sends far more than the peer has room for. */
static ucs_status_t echo(void *arg UCS_V_UNUSED, const void *number, size_t header_length,
                         void *data UCS_V_UNUSED, size_t length UCS_V_UNUSED,
                         const ucp_am_recv_param_t *param) {
    static int numbers[FLOOD];
    if (header_length) {
        CHECK(!memcmp(number, &echoes, sizeof echoes));
        echoes++;
    }
    for (int at = 0; at < FLOOD && !header_length; at++) {
        numbers[at] = at;
        void *send =
            ucp_am_send_nbx(param->reply_ep, ANSWER, &numbers[at], sizeof at, sent, FLOOD_LENGTH, PLAIN);
        CHECK(!UCS_PTR_IS_ERR(send));
        if (send) ucp_request_free(send);
    }
    return UCS_OK;
}

int main(void) {
    for (size_t at = 0; at < sizeof header; at++) header[at] = (char)(at * 7);
    begin_with(
        (ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT, .am_alignment = ALIGNMENT});
    every_length_and_protocol();
    a_receive_that_fails_lets_the_sender_complete();
    replies_and_the_older_forms();
    a_send_completes_before_its_answer_is_handled();

    set_handler(a.worker, ANSWER, echo, 0), set_handler(b.worker, ANSWER, echo, 0);
    OK(finish(ucp_am_send_nbx(a.ep, ANSWER, NULL, 0, NULL, 0, FLAGS(UCP_AM_SEND_FLAG_REPLY))));
    UNTIL(echoes == FLOOD);
    return end();
}
