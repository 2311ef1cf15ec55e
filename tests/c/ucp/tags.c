/* Tagged messages, and the life of requests. */
#include "pair.h"

static ucp_tag_message_h await_message(ucp_tag_t tag, int removes, ucp_tag_recv_info_t *info) {
    ucp_tag_message_h message;
    UNTIL((message = ucp_tag_probe_nb(b.worker, tag, EXACT, removes, info)));
    return message;
}

static void every_length_expected_and_not(void) {
    for (size_t turn = 0; turn < 3 * COUNT(lengths); turn++) {
        size_t length = lengths[turn / 3];
        struct note note = {0};
        ucp_tag_recv_info_t info;
        ucp_request_param_t *param = NOTED(recv, on_tag, &note, FLAG(NO_IMM_CMPL));
        void *send, *receive = NULL;
        fill(length);
        if (turn % 3 == 0) receive = ucp_tag_recv_nbx(b.worker, received, LONGEST, 0x100, 0xf00, param);
        send = ucp_tag_send_nbx(a.ep, length ? sent : NULL, length, 0x142, PLAIN);
        if (turn % 3 > 0) {
            ucp_tag_message_h message = await_message(0x142, turn % 3 == 2, &info);
            CHECK(info.length == length && info.sender_tag == 0x142);
            CHECK(!ucp_tag_probe_nb(b.worker, 0, 0, 0, &info) == (turn % 3 == 2));
            receive = turn % 3 == 2 ? ucp_tag_msg_recv_nbx(b.worker, received, LONGEST, message, param)
                                    : ucp_tag_recv_nbx(b.worker, received, LONGEST, 0, 0, param);
        }
        CHECK(UCS_PTR_IS_PTR(receive));
        UNTIL(ucp_tag_recv_request_test(receive, &info) != UCS_INPROGRESS);
        CHECK(note.calls == 1 && note.length == length && note.tag == 0x142 && has_arrived(length));
        CHECK(info.length == length && info.sender_tag == 0x142);
        OK(finish(receive));
        OK(finish(send));
    }
}

static void a_receive_of_what_is_there_needs_no_request(void) {
    struct note note = {0};
    ucp_tag_recv_info_t info, told = {0};
    ucp_request_param_t *param = NOTED(recv, on_tag, &note, FIELD(RECV_INFO) | FLAG(FORCE_IMM_CMPL));
    param->recv_info.tag_info = &told;
    FAILS(ucp_tag_recv_nbx(b.worker, received, 9, 1, EXACT, param), UCS_ERR_NO_RESOURCE);
    fill(5);
    void *send;
    UNTIL((send = ucp_tag_send_nbx(a.ep, sent, 5, 1, PARAM(FLAG(FORCE_IMM_CMPL), ))) !=
          UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE));
    CHECK(send == NULL);
    FAILS(ucp_tag_send_nbx(a.ep, sent, LONGEST, 1, PARAM(FLAG(FORCE_IMM_CMPL), )), UCS_ERR_NO_RESOURCE);
    await_message(1, 0, &info);
    CHECK(ucp_tag_recv_nbx(b.worker, received, 9, 1, EXACT, param) == NULL);
    CHECK(note.calls == 0 && told.length == 5 && told.sender_tag == 1 && has_arrived(5));
}

static void a_synchronous_send_waits_for_its_receive(void) {
    struct note note = {0};
    void *send = ucp_tag_send_sync_nbx(a.ep, sent, 8, 2, NOTED(send, on_send, &note, 0));
    linger();
    CHECK(note.calls == 0 && !ucp_request_is_completed(send));
    char text[64];
    ucp_request_attr_t attr = {.field_mask = 15, .debug_string = text, .debug_string_size = sizeof text};
    OK(ucp_request_query(send, &attr));
    CHECK(attr.status == UCS_INPROGRESS && attr.mem_type == UCS_MEMORY_TYPE_HOST && strstr(text, "send"));
    OK(finish(ucp_tag_recv_nbx(b.worker, received, 8, 2, EXACT, PLAIN)));
    OK(finish(send));
    CHECK(note.calls == 1);
}

static void too_long_a_message_is_truncated(void) {
    for (size_t length = 10; length < LONGEST; length *= 40) {
        struct note note = {0};
        fill(length);
        void *receive = ucp_tag_recv_nbx(b.worker, received, 4, 0, 0, NOTED(recv, on_tag, &note, 0));
        OK(finish(ucp_tag_send_nbx(a.ep, sent, length, 3, PLAIN)));
        CHECK(finish(receive) == UCS_ERR_MESSAGE_TRUNCATED && note.tag == 3 && !received[4]);
    }
}

static void cancelling_and_letting_go(void) {
    struct note cancelled = {0}, freed = {0}, released = {0};
    void *receive = ucp_tag_recv_nbx(b.worker, received, 8, 4, EXACT, NOTED(recv, on_tag, &cancelled, 0));
    ucp_request_cancel(b.worker, receive);
    CHECK(cancelled.calls == 1 && cancelled.status == UCS_ERR_CANCELED);
    ucp_request_cancel(b.worker, receive);
    CHECK(finish(receive) == UCS_ERR_CANCELED && cancelled.calls == 1);

    fill(16);
    ucp_request_free(ucp_tag_recv_nbx(b.worker, received, 8, 4, EXACT, NOTED(recv, on_tag, &freed, 0)));
    ucp_request_release(
        ucp_tag_recv_nbx(b.worker, received + 8, 8, 4, EXACT, NOTED(recv, on_tag, &released, 0)));
    OK(finish(ucp_tag_send_nbx(a.ep, sent, 8, 4, PLAIN)));
    OK(finish(ucp_tag_send_nbx(a.ep, sent + 8, 8, 4, PLAIN)));
    UNTIL(released.calls);
    CHECK(freed.calls == 0 && has_arrived(16));
}

static void requests_in_the_clients_storage(void) {
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    OK(ucp_context_query(a.context, &attr));
    char *first = malloc(attr.request_size), *second = malloc(attr.request_size);
    void *send = first + attr.request_size, *receive = second + attr.request_size;
    for (size_t turn = 0; turn < 2 * COUNT(lengths); turn++) {
        size_t length = lengths[turn / 2];
        ucp_tag_recv_info_t info;
        fill(length);
        ucs_status_t status = ucp_tag_send_nbr(a.ep, sent, length, BYTES, 5, send);
        if (turn % 2) await_message(5, 0, &info);
        OK(ucp_tag_recv_nbr(b.worker, received, length, BYTES, 5, EXACT, receive));
        UNTIL(ucp_request_test(receive, &info) == UCS_OK);
        UNTIL(status == UCS_OK || ucp_request_check_status(send) == UCS_OK);
        CHECK(info.length == length && has_arrived(length));
    }
    free(first), free(second);
}

static void on_older_tag(void *request, ucs_status_t status, ucp_tag_recv_info_t *info) {
    take_note(request, status, info->length, info->sender_tag);
}

static void the_older_forms(void) {
    ucp_tag_recv_info_t info;
    fill(24);
    struct note *send = ucp_tag_send_sync_nb(a.ep, sent, 3, ucp_dt_make_contig(8), 6, on_older_send);
    send->calls = 0;
    struct note *note =
        ucp_tag_msg_recv_nb(b.worker, received, 24, BYTES, await_message(6, 1, &info), on_older_tag);
    UNTIL(send->calls && ucp_request_is_completed(note));
    CHECK(note->length == 24 && note->tag == 6 && has_arrived(24));
    ucp_request_free(send), ucp_request_free(note);

    note = ucp_tag_recv_nb(b.worker, received, 24, BYTES, 7, EXACT, on_older_tag);
    OK(finish(ucp_tag_send_nb(a.ep, sent, 2, BYTES, 7, on_older_send)));
    UNTIL(ucp_request_is_completed(note));
    CHECK(note->length == 2 && note->tag == 7);
    ucp_request_free(note);
}

enum { BOUNCES = 3000 };
static int bounces, ball;

static void await_ball(struct side *side);

/* It frees its own request, posts the next and sends. */
static void bounce(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *side) {
    CHECK(status == UCS_OK && info->sender_tag == (ucp_tag_t)bounces);
    ucp_request_free(request);
    if (++bounces < BOUNCES - 1) await_ball(side);
    void *send =
        bounces < BOUNCES ? ucp_tag_send_nbx(((struct side *)side)->ep, sent, 4, bounces, PLAIN) : NULL;
    if (send) ucp_request_free(send);
}

static void await_ball(struct side *side) {
    ucp_tag_recv_nbx(side->worker, &ball, sizeof ball, 0, 0, NOTED(recv, bounce, side, FLAG(NO_IMM_CMPL)));
}

static void callbacks_call_the_library_and_requests_are_reused(void) {
    int before = areas;
    await_ball(&a), await_ball(&b);
    OK(finish(ucp_tag_send_nbx(a.ep, sent, 4, 0, PLAIN)));
    UNTIL(bounces == BOUNCES);
    CHECK(areas == before);
}

static void many_under_way_keep_their_order(void) {
    enum { MANY = 5000 };
    static int numbers[MANY], got[MANY];
    static void *sends[MANY], *receives[MANY];
    for (int at = 0; at < MANY; at++) {
        numbers[at] = at;
        sends[at] = ucp_tag_send_nbx(a.ep, &numbers[at], sizeof(int), 8, PARAM(FLAG(MULTI_SEND), ));
    }
    for (int at = 0; at < MANY; at++)
        receives[at] = ucp_tag_recv_nbx(b.worker, &got[at], sizeof(int), 8, EXACT, PLAIN);
    for (int at = MANY; at--;)
        CHECK(finish(sends[at]) == UCS_OK && finish(receives[at]) == UCS_OK && got[at] == at);
}

static void mapped_buffers_and_a_worker_that_sends_to_itself(void) {
    ucp_mem_h from = map(&a, sent, LONGEST, 0), to = map(&b, received, LONGEST, 0);
    ucp_ep_h self = connect_to(b.worker, b.worker, (ucp_ep_params_t){0});
    for (int turn = 0; turn < 2; turn++) {
        fill(LONGEST);
        void *receive =
            ucp_tag_recv_nbx(b.worker, received, LONGEST, 9, EXACT, PARAM(FIELD(MEMH), .memh = to));
        OK(finish(ucp_tag_send_nbx(turn ? self : a.ep, sent, LONGEST, 9,
                                   PARAM(turn ? 0 : FIELD(MEMH), .memh = from))));
        CHECK(finish(receive) == UCS_OK && has_arrived(LONGEST));
    }
    ucp_ep_destroy(self);
    OK(ucp_mem_unmap(a.context, from));
    OK(ucp_mem_unmap(b.context, to));
}

static void a_probed_message_is_received_with_a_request(void) {
    ucp_tag_recv_info_t info;
    struct note note = {0};
    fill(8);
    void *send = ucp_tag_send_nbx(a.ep, sent, 8, 11, PLAIN);
    ucp_tag_message_h message = await_message(11, 1, &info);
    void *receive = ucp_tag_msg_recv_nbx(b.worker, received, 8, message, NOTED(recv, on_tag, &note, 0));
    CHECK(UCS_PTR_IS_PTR(receive) && note.calls == 0);
    CHECK(finish(receive) == UCS_OK && finish(send) == UCS_OK);
    CHECK(note.calls == 1 && note.length == 8 && note.tag == 11 && has_arrived(8));
}

int main(void) {
    begin();
    every_length_expected_and_not();
    if (!getenv("UCX_RNDV_THRESH")) a_receive_of_what_is_there_needs_no_request();
    a_synchronous_send_waits_for_its_receive();
    too_long_a_message_is_truncated();
    a_probed_message_is_received_with_a_request();
    cancelling_and_letting_go();
    requests_in_the_clients_storage();
    the_older_forms();
    callbacks_call_the_library_and_requests_are_reused();
    many_under_way_keep_their_order();
    mapped_buffers_and_a_worker_that_sends_to_itself();
    /* The worker takes a receive that is still posted with it. */
    CHECK(UCS_PTR_IS_PTR(ucp_tag_recv_nbx(b.worker, received, 1, 10, EXACT, PLAIN)));
    return end();
}
