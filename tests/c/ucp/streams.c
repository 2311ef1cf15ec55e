/* Streams. */
#include "pair.h"

static void send_part(size_t offset, size_t length) {
    OK(finish(ucp_stream_send_nbx(a.ep, sent + offset, length, PLAIN)));
}

static size_t receive(size_t offset, size_t count, ucp_datatype_t datatype) {
    size_t length = 0;
    void *request = ucp_stream_recv_nbx(b.ep, received + offset, count, &length, TYPED(datatype));
    if (request) UNTIL(ucp_stream_recv_request_test(request, &length) != UCS_INPROGRESS);
    OK(finish(request));
    return length;
}

static void bytes_come_in_order_however_they_are_cut(void) {
    fill(LONGEST);
    void *send = ucp_stream_send_nbx(a.ep, sent, LONGEST, PLAIN);
    for (size_t filled = 0, turn = 0; filled < LONGEST; turn++) {
        size_t length = 0;
        void *lent = turn % 2 ? ucp_stream_recv_data_nb(b.ep, &length) : NULL;
        CHECK(!UCS_PTR_IS_ERR(lent));
        if (lent) memcpy(received + filled, lent, length), ucp_stream_data_release(b.ep, lent);
        filled += lent ? length : receive(filled, LONGEST - filled < 9999 ? LONGEST - filled : 9999, BYTES);
    }
    CHECK(finish(send) == UCS_OK && has_arrived(LONGEST));
}

static void only_whole_elements_are_received(void) {
    fill(24);
    send_part(0, 13);
    size_t filled = receive(0, 3, ucp_dt_make_contig(8));
    CHECK(filled == 8);
    send_part(13, 11);
    while (filled < 24) {
        CHECK(filled % 8 == 0);
        filled += receive(filled, (24 - filled) / 8, ucp_dt_make_contig(8));
    }
    CHECK(has_arrived(24));
}

static void on_older_length(void *request, ucs_status_t status, size_t length) {
    take_note(request, status, length, 0);
}

static void waiting_for_all_with_the_older_forms(void) {
    size_t length;
    fill(100);
    struct note *note = ucp_stream_recv_nb(b.ep, received, 100, BYTES, on_older_length, &length,
                                           UCP_STREAM_RECV_FLAG_WAITALL);
    note->calls = 0;
    send_part(0, 60);
    linger();
    CHECK(note->calls == 0);
    OK(finish(ucp_stream_send_nb(a.ep, sent + 60, 40, BYTES, on_older_send, 0)));
    UNTIL(note->calls);
    CHECK(note->length == 100 && finish(note) == UCS_OK && has_arrived(100));
}

static void polling_finds_the_streams_with_data(void) {
    ucp_stream_poll_ep_t found[2];
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_USER_DATA, .user_data = found};
    ucp_ep_h out = connect_to(a.worker, b.worker, params);
    linger();
    CHECK(ucp_stream_worker_poll(b.worker, found, 2, 0) == 0);
    void *send = ucp_stream_send_nbx(out, sent, 3, PLAIN);
    linger();
    CHECK(ucp_stream_worker_poll(b.worker, found, 2, 0) == 0);
    ucp_ep_h in = connect_to(b.worker, a.worker, params);
    UNTIL(ucp_stream_worker_poll(b.worker, found, 2, 0) == 1);
    CHECK(found[0].ep == in && found[0].user_data == found && finish(send) == UCS_OK);
    size_t length;
    ucp_stream_data_release(in, ucp_stream_recv_data_nb(in, &length));
    CHECK(length == 3 && !ucp_stream_recv_data_nb(in, &length) &&
          !ucp_stream_worker_poll(b.worker, found, 2, 0));

    /* A close ends the receives at both ends, and one that is cut short does not pass for complete. */
    void *here = ucp_stream_recv_nbx(out, received, 8, &length, PLAIN);
    void *there = ucp_stream_recv_nbx(in, received, 8, &length, FLAGS(UCP_STREAM_RECV_FLAG_WAITALL));
    OK(finish(ucp_stream_send_nbx(out, sent, 3, PLAIN)));
    OK(finish(ucp_ep_close_nbx(out, PLAIN)));
    CHECK(finish(here) == UCS_ERR_CANCELED);
    UNTIL(ucp_request_check_status(there) == UCS_ERR_CONNECTION_RESET);
    OK(finish(ucp_ep_close_nbx(in, PLAIN)));
    CHECK(finish(there) != UCS_OK);
}

/* The worker's thread takes the bytes in while it lets the program's output out. */
static void polling_finds_what_came_between_calls(void) {
    ucp_stream_poll_ep_t found;
    for (int round = 0; round < 50; round++) {
        /* So the thread finds the program busy. */
        for (int turn = 0; turn < 2; turn++) {
            usleep(200);
            OK(finish(ucp_tag_send_nbx(a.ep, sent, 1, 1, PLAIN)));
            OK(finish(ucp_tag_recv_nbx(b.worker, received, 1, 1, EXACT, PLAIN)));
        }
        CHECK(ucp_stream_worker_poll(b.worker, &found, 1, 0) == 0);
        void *other = ucp_tag_send_nbx(b.ep, sent, 1, 1, PLAIN);
        void *send = ucp_stream_send_nbx(a.ep, sent, 1, PLAIN);
        ucp_worker_progress(a.worker);
        while (ucp_stream_worker_poll(b.worker, &found, 1, 0) == 0) usleep(100);
        CHECK(receive(0, 1, BYTES) == 1 && finish(send) == UCS_OK && finish(other) == UCS_OK);
        OK(finish(ucp_tag_recv_nbx(a.worker, received, 1, 1, EXACT, PLAIN)));
    }
}

/* B's thread fills its receives, and their callbacks stay queued. */
static void send_unnoticed(ucp_ep_h ep, size_t length) {
    void *send = ucp_stream_send_nbx(ep, sent, length, PLAIN);
    if (send) ucp_request_free(send);
    while (!__atomic_load_n(&received[0], __ATOMIC_RELAXED)) ucp_worker_progress(a.worker), usleep(100);
}

static void on_later_length(void *request, ucs_status_t status, size_t length, void *earlier) {
    CHECK(((struct note *)earlier)->calls == 1);
    take_note(request, status, length, 0);
}

static void later_bytes_wait_for_an_earlier_callback(void) {
    struct note note = {0};
    ucp_stream_poll_ep_t found;
    size_t length;
    fill(8);
    void *first = ucp_stream_recv_nbx(b.ep, received, 4, &length, NOTED(recv_stream, on_length, &note, 0));
    send_unnoticed(a.ep, 8);
    CHECK(!ucp_stream_recv_data_nb(b.ep, &length) && !ucp_stream_worker_poll(b.worker, &found, 1, 0));
    FAILS(ucp_stream_recv_nbx(b.ep, received + 4, 2, &length, PARAM(FLAG(FORCE_IMM_CMPL), )),
          UCS_ERR_NO_RESOURCE);
    struct note *second =
        ucp_stream_recv_nbx(b.ep, received + 4, 2, &length, NOTED(recv_stream, on_later_length, &note, 0));
    CHECK(UCS_PTR_IS_PTR(second));
    UNTIL(ucp_request_is_completed(second));
    CHECK(second->length == 2 && finish(second) == UCS_OK && finish(first) == UCS_OK);
    CHECK(ucp_stream_worker_poll(b.worker, &found, 1, 0) == 1 && receive(6, 2, BYTES) == 2 && has_arrived(8));
}

static void ignore_error(void *arg UCS_V_UNUSED, ucp_ep_h ep UCS_V_UNUSED,
                         ucs_status_t status UCS_V_UNUSED) {}

static ucp_ep_h connect_quietly(struct side *from, struct side *to) {
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLER, .err_handler.cb = ignore_error};
    return connect_to(from->worker, to->worker, params);
}

static void calls_that_never_wait_tell_of_the_end(void) {
    for (unsigned by_force = 0; by_force < 2; by_force++) {
        ucp_ep_h out = connect_quietly(&a, &b), in = connect_quietly(&b, &a);
        ucp_request_param_t *at_once = PARAM(FLAG(FORCE_IMM_CMPL), );
        size_t length;
        OK(finish(ucp_stream_send_nbx(out, sent, 3, PLAIN)));
        OK(finish(ucp_ep_flush_nbx(out, PLAIN)));
        OK(finish(ucp_ep_close_nbx(out, FLAGS(by_force))));
        linger();
        void *lent = ucp_stream_recv_data_nb(in, &length);
        CHECK(UCS_PTR_IS_PTR(lent) && length == 3);
        ucp_stream_data_release(in, lent);
        UNTIL((lent = ucp_stream_recv_data_nb(in, &length)));
        FAILS(lent, UCS_ERR_CONNECTION_RESET);
        FAILS(ucp_stream_recv_nbx(in, received, 1, &length, at_once), UCS_ERR_CONNECTION_RESET);
        FAILS(ucp_stream_send_nbx(in, sent, 1, at_once), UCS_ERR_CONNECTION_RESET);
        OK(finish(ucp_ep_close_nbx(in, FLAGS(UCP_EP_CLOSE_FLAG_FORCE))));
    }
}

static void a_receive_that_this_end_cuts_short_is_cancelled(void) {
    for (int way = 0; way < 3; way++) {
        ucp_ep_h out = connect_quietly(&a, &b), in = connect_quietly(&b, &a);
        size_t length;
        fill(8);
        void *receive = ucp_stream_recv_nbx(in, received, 8, &length, FLAGS(UCP_STREAM_RECV_FLAG_WAITALL));
        send_unnoticed(out, 3);
        if (way == 0) ucp_request_cancel(b.worker, receive);
        OK(finish(ucp_ep_close_nbx(in, FLAGS(way == 1 ? UCP_EP_CLOSE_FLAG_FORCE : 0))));
        UNTIL(ucp_stream_recv_request_test(receive, &length) != UCS_INPROGRESS);
        CHECK(finish(receive) == UCS_ERR_CANCELED && length == 3);
        OK(finish(ucp_ep_close_nbx(out, FLAGS(UCP_EP_CLOSE_FLAG_FORCE))));
    }
}

int main(void) {
    begin();
    bytes_come_in_order_however_they_are_cut();
    only_whole_elements_are_received();
    waiting_for_all_with_the_older_forms();
    polling_finds_the_streams_with_data();
    polling_finds_what_came_between_calls();
    later_bytes_wait_for_an_earlier_callback();
    calls_that_never_wait_tell_of_the_end();
    a_receive_that_this_end_cuts_short_is_cancelled();
    return end();
}
