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

int main(void) {
    begin();
    bytes_come_in_order_however_they_are_cut();
    only_whole_elements_are_received();
    waiting_for_all_with_the_older_forms();
    polling_finds_the_streams_with_data();
    polling_finds_what_came_between_calls();
    return end();
}
