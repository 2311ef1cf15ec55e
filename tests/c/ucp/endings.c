/* What a close, a peer's goodbye and a forked child leave behind. */
#include "pair.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <sys/wait.h>

#define FORCE FLAGS(UCP_EP_CLOSE_FLAG_FORCE)
#define RESET UCS_ERR_CONNECTION_RESET

enum { CLIENTS = 30 };
static ucp_ep_h reply_ep;

static ucs_status_t note_sender(void *arg UCS_V_UNUSED, const void *header UCS_V_UNUSED,
                                size_t header_length UCS_V_UNUSED, void *data UCS_V_UNUSED,
                                size_t length UCS_V_UNUSED, const ucp_am_recv_param_t *param) {
    reply_ep = param->reply_ep;
    return UCS_OK;
}

static ucp_ep_h connect_plainly(struct side *from, struct side *to) {
    return connect_to(from->worker, to->worker, (ucp_ep_params_t){0});
}

/* Returns the endpoint that B is handed. */
static ucp_ep_h introduce(ucp_ep_h client) {
    reply_ep = NULL;
    OK(finish(ucp_am_send_nbx(client, 1, NULL, 0, NULL, 0, FLAGS(UCP_AM_SEND_FLAG_REPLY))));
    UNTIL(reply_ep);
    return reply_ep;
}

static int descriptors(void) {
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

/* It has no transport left. */
static int has_ended(ucp_ep_h ep) {
    ucp_ep_evaluate_perf_param_t question = {.field_mask = 1, .message_size = 8};
    return ucp_ep_evaluate_perf(ep, &question, &(ucp_ep_evaluate_perf_attr_t){0}) == UCS_ERR_NOT_CONNECTED;
}

static void an_endpoint_that_the_server_has_made_outlasts_the_goodbye(void) {
    ucp_ep_h client = connect_plainly(&a, &b), handed = introduce(client);
    CHECK(connect_plainly(&b, &a) == handed);
    OK(finish(ucp_ep_close_nbx(client, PLAIN)));
    linger();
    OK(finish(ucp_tag_send_nbx(handed, sent, 8, 1, PLAIN)));
    OK(finish(ucp_tag_recv_nbx(a.worker, received, 8, 1, EXACT, PLAIN)));
    OK(finish(ucp_ep_close_nbx(handed, PLAIN)));
}

static void clients_come_and_go(void) {
    ucp_ep_h handed[CLIENTS];
    int before = descriptors();
    for (int at = 0; at < CLIENTS; at++) {
        ucp_ep_h client = connect_plainly(&a, &b);
        handed[at] = introduce(client);
        OK(finish(ucp_ep_close_nbx(client, at % 3 ? PLAIN : FORCE)));
        UNTIL(has_ended(handed[at]));
    }
    UNTIL(descriptors() < before + CLIENTS / 3);

    /* None of them leads to a later client. */
    ucp_ep_h client = connect_plainly(&a, &b), live = introduce(client);
    for (int at = 0; at < CLIENTS; at++) {
        size_t length;
        FAILS(ucp_tag_send_nbx(handed[at], sent, 8, 2, PLAIN), RESET);
        FAILS(ucp_am_send_nbx(handed[at], 1, NULL, 0, NULL, 0, PLAIN), RESET);
        FAILS(ucp_stream_recv_data_nb(handed[at], &length), RESET);
        if (at % 2) OK(finish(ucp_ep_close_nbx(handed[at], PLAIN)));
    }
    OK(finish(ucp_ep_close_nbx(live, PLAIN)));
    OK(finish(ucp_ep_close_nbx(client, PLAIN)));
}

static void what_a_client_leaves_behind_is_still_received(void) {
    size_t length;
    ucp_ep_h client = connect_plainly(&a, &b), handed = introduce(client);
    fill(8);
    OK(finish(ucp_stream_send_nbx(client, sent, 8, PLAIN)));
    OK(finish(ucp_ep_close_nbx(client, PLAIN)));
    linger();
    CHECK(ucp_stream_recv_nbx(handed, received, 8, &length, PLAIN) == NULL && has_arrived(8));
    UNTIL(has_ended(handed));
}

static void a_forced_close_is_complete_at_once_and_runs_only_its_own_callbacks(void) {
    struct note own = {0}, other = {0};
    ucp_ep_h ep = connect_plainly(&a, &b);
    void *send = ucp_tag_send_sync_nbx(ep, sent, 8, 3, NOTED(send, on_send, &own, 0));
    void *receive = ucp_tag_recv_nbx(a.worker, received, 8, 4, EXACT, NOTED(recv, on_tag, &other, 0));
    fill(8);
    void *answer = ucp_tag_send_nbx(b.ep, sent, 8, 4, PLAIN);
    while (!__atomic_load_n(&received[7], __ATOMIC_RELAXED)) ucp_worker_progress(b.worker), usleep(100);
    CHECK(ucp_ep_close_nbx(ep, FORCE) == NULL);
    CHECK(own.calls == 1 && own.status == UCS_ERR_CANCELED && other.calls == 0);
    CHECK(finish(send) == UCS_ERR_CANCELED && finish(receive) == UCS_OK && finish(answer) == UCS_OK);
}

static void a_close_that_is_refused_closes_all_the_same(void) {
    const ucp_request_param_t *mistakes[] = {FLAGS(2), PARAM(FIELD(REQUEST), ),
                                             PARAM(FLAG(FORCE_IMM_CMPL), )};
    for (size_t at = 0; at < COUNT(mistakes); at++) {
        ucp_ep_h client = connect_plainly(&a, &b), handed = introduce(client);
        CHECK(UCS_PTR_IS_ERR(ucp_ep_close_nbx(client, mistakes[at])));
        UNTIL(has_ended(handed));
    }
}

static void on_caller(ucp_conn_request_h request UCS_V_UNUSED, void *arg UCS_V_UNUSED) { abort(); }

static void a_forked_child_tidies_up(void) {
    struct sockaddr_in any_port = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    ucp_listener_params_t params = {
        .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
        .sockaddr = {(struct sockaddr *)&any_port, sizeof any_port},
        .conn_handler = {on_caller, NULL}};
    ucp_listener_h listener;
    OK(ucp_listener_create(b.worker, &params, &listener));
    fill(8);
    void *receive = ucp_tag_recv_nbx(b.worker, received, 8, 5, EXACT, PLAIN);
    pid_t child = fork();
    if (child == 0) {
        ucp_request_cancel(b.worker, receive);
        ucp_request_free(receive);
        ucp_listener_destroy(listener);
        CHECK(UCS_PTR_STATUS(ucp_tag_send_nbx(a.ep, sent, 8, 5, PLAIN)) == UCS_ERR_NOT_CONNECTED);
        CHECK(UCS_PTR_STATUS(ucp_tag_recv_nbx(b.worker, received, 8, 5, EXACT, PLAIN)) == UCS_ERR_NOT_CONNECTED);
        CHECK(ucp_worker_progress(b.worker) == 0);
        CHECK(ucp_listener_create(b.worker, &params, &listener) == UCS_ERR_NOT_CONNECTED);
        CHECK(ucp_ep_flush(a.ep) == UCS_ERR_NOT_CONNECTED);
        CHECK(ucp_worker_flush(a.worker) == UCS_ERR_NOT_CONNECTED);
        CHECK(ucp_ep_close_nbx(a.ep, FORCE) == NULL);
        ucp_ep_destroy(b.ep);
        close_side(&a), close_side(&b);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    OK(finish(ucp_tag_send_nbx(a.ep, sent, 8, 5, PLAIN)));
    CHECK(finish(receive) == UCS_OK && has_arrived(8));
    ucp_listener_destroy(listener);
}

int main(void) {
    begin();
    ucp_am_handler_param_t handler = {.field_mask = 15, .id = 1, .cb = note_sender};
    OK(ucp_worker_set_am_recv_handler(b.worker, &handler));
    an_endpoint_that_the_server_has_made_outlasts_the_goodbye();
    clients_come_and_go();
    what_a_client_leaves_behind_is_still_received();
    a_forced_close_is_complete_at_once_and_runs_only_its_own_callbacks();
    a_close_that_is_refused_closes_all_the_same();
    a_forked_child_tidies_up();
    return end();
}
