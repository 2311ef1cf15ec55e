/* Listeners, closing, and peers that die. */
#include "pair.h"

#include <arpa/inet.h>
#include <signal.h>
#include <sys/wait.h>

static ucp_conn_request_h caller;
static struct sockaddr_storage server;

static void on_caller(ucp_conn_request_h request, void *place) { *(ucp_conn_request_h *)place = request; }
static void on_endpoint(ucp_ep_h ep, void *place) { *(ucp_ep_h *)place = ep; }
static void on_error(void *note, ucp_ep_h ep UCS_V_UNUSED, ucs_status_t status) {
    take_note(note, status, 0, 0);
}

static struct sockaddr_in loopback(int last) {
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(0x7f000000 | last)};
}

static ucp_listener_h listen_for(uint64_t handler) {
    struct sockaddr_in any_port = loopback(1);
    ucp_listener_params_t params = {UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | handler,
                                    {(struct sockaddr *)&any_port, sizeof any_port},
                                    {on_endpoint, &b.ep},
                                    {on_caller, &caller}};
    ucp_listener_h listener, second;
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    OK(ucp_listener_create(b.worker, &params, &listener));
    OK(ucp_listener_query(listener, &attr));
    server = attr.sockaddr, params.sockaddr.addr = (struct sockaddr *)&server;
    CHECK(ucp_listener_create(b.worker, &params, &second) == UCS_ERR_BUSY);
    return listener;
}

static ucp_ep_params_t watched(struct note *note) {
    return (ucp_ep_params_t){
        .field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_error, note}};
}

static void dial(struct note *note) {
    struct sockaddr_in from = loopback(7);
    ucp_ep_params_t params = watched(note);
    params.field_mask |=
        UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
    params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER | UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID;
    params.sockaddr = (ucs_sock_addr_t){(struct sockaddr *)&server, sizeof from};
    params.local_sockaddr = (ucs_sock_addr_t){(struct sockaddr *)&from, sizeof from};
    caller = NULL, b.ep = NULL;
    OK(ucp_ep_create(a.worker, &params, &a.ep));
}

static void close_by_force(ucp_ep_h *ep) {
    OK(finish(ucp_ep_close_nb(*ep, UCP_EP_CLOSE_MODE_FORCE)));
    *ep = NULL;
}

static void a_client_is_accepted_and_leaves(void) {
    struct note at_client = {0}, at_server = {0}, last = {0};
    ucp_listener_h listener = listen_for(UCP_LISTENER_PARAM_FIELD_CONN_HANDLER);
    dial(&at_client);
    void *flush = ucp_ep_flush_nbx(a.ep, PLAIN);
    UNTIL(caller);
    CHECK(ucp_request_check_status(flush) == UCS_INPROGRESS);
    ucp_conn_request_attr_t who = {.field_mask = 3};
    OK(ucp_conn_request_query(caller, &who));
    CHECK(who.client_id == 99 &&
          ((struct sockaddr_in *)&who.client_address)->sin_addr.s_addr == loopback(7).sin_addr.s_addr);

    ucp_ep_params_t params = watched(&at_server);
    params.field_mask |= UCP_EP_PARAM_FIELD_CONN_REQUEST, params.conn_request = caller;
    OK(ucp_ep_create(b.worker, &params, &b.ep));
    OK(finish(flush));
    ucp_ep_attr_t ends = {.field_mask = UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR};
    OK(ucp_ep_query(a.ep, &ends));
    CHECK(!memcmp(&ends.local_sockaddr, &who.client_address, 8) &&
          !memcmp(&ends.remote_sockaddr, &server, 8));

    fill(LONGEST);
    ucp_request_release(
        ucp_tag_recv_nbx(b.worker, received, LONGEST, 1, EXACT, NOTED(recv, on_tag, &last, 0)));
    OK(finish(ucp_tag_send_nbx(a.ep, sent, LONGEST, 1, PLAIN)));
    void *close = ucp_disconnect_nb(a.ep);
    UNTIL(at_server.calls);
    CHECK(at_server.status == UCS_ERR_CONNECTION_RESET && last.calls == 1 && has_arrived(LONGEST));
    close_by_force(&b.ep);
    CHECK(finish(close) == UCS_OK && at_client.calls == 0 && at_server.calls == 1);

    dial(&at_client);
    void *send = ucp_tag_send_nbx(a.ep, sent, 8, 1, PLAIN);
    UNTIL(caller);
    OK(ucp_listener_reject(listener, caller));
    UNTIL(at_client.calls);
    CHECK(at_client.status == UCS_ERR_REJECTED && finish(send) == UCS_ERR_REJECTED);
    CHECK(finish(ucp_ep_flush_nbx(a.ep, PLAIN)) == UCS_ERR_REJECTED);
    close_by_force(&a.ep);

    /* What is only for a client is refused, and so is the caller. */
    const uint64_t of_client[] = {UCP_EP_PARAM_FIELD_FLAGS, UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR};
    for (size_t at = 0; at < COUNT(of_client); at++) {
        struct note refused = {0};
        dial(&refused);
        UNTIL(caller);
        params = (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST | of_client[at],
                                   .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                                   .conn_request = caller};
        CHECK(ucp_ep_create(b.worker, &params, &b.ep) ==
              (at ? UCS_ERR_UNSUPPORTED : UCS_ERR_INVALID_PARAM));
        UNTIL(refused.calls);
        CHECK(refused.status == UCS_ERR_REJECTED);
        close_by_force(&a.ep);
    }

    /* Nobody listens now. */
    ucp_listener_destroy(listener);
    dial(&at_client);
    UNTIL(at_client.calls == 2);
    CHECK(at_client.status == UCS_ERR_NOT_CONNECTED);
    close_by_force(&a.ep);
}

static void a_forced_close_cancels_but_loses_nothing_that_was_flushed(void) {
    enum { MANY = 400, LENGTH = 1500 };
    struct note at_client = {0}, stuck = {0};
    ucp_listener_h listener = listen_for(UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER);
    dial(&at_client);
    UNTIL(b.ep);
    ucp_listener_destroy(listener);
    void *send = ucp_tag_send_sync_nbx(a.ep, sent, 8, 2, NOTED(send, on_send, &stuck, 0));
    OK(finish(ucp_ep_flush_nbx(a.ep, PLAIN)));
    for (int at = 0; at < MANY; at++)
        OK(finish(ucp_tag_send_nbx(a.ep, sent, LENGTH, 3, PARAM(FLAG(FAST_CMPL), ))));
    OK(finish(ucp_ep_flush_nb(a.ep, 0, on_older_send)));
    close_by_force(&a.ep);
    CHECK(stuck.calls == 1 && finish(send) == UCS_ERR_CANCELED && at_client.calls == 0);
    for (int at = 0; at < MANY; at++)
        OK(finish(ucp_tag_recv_nbx(b.worker, received, LENGTH, 3, EXACT, PLAIN)));
    close_by_force(&b.ep);
}

/* It closes the endpoint from inside the handler. */
static void on_death(void *note, ucp_ep_h ep, ucs_status_t status) {
    take_note(note, status, 0, 0);
    void *close = ucp_ep_close_nbx(ep, FLAGS(UCP_EP_CLOSE_FLAG_FORCE));
    if (close) ucp_request_free(close);
}

static void a_peer_dies(pid_t child, int from_child) {
    struct note note = {0};
    char address[4096];
    CHECK(read(from_child, address, sizeof address) > 0);
    ucp_ep_params_t params = watched(NULL);
    params.field_mask |= UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, params.address = (ucp_address_t *)address;
    ucp_ep_h ep;
    OK(ucp_ep_create(a.worker, &params, &ep));
    params = (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLER | UCP_EP_PARAM_FIELD_USER_DATA,
                               .err_handler = {on_death, NULL},
                               .user_data = &note};
    OK(finish(ucp_ep_modify_nb(ep, &params)));
    void *send = ucp_tag_send_sync_nbx(ep, sent, LONGEST, 4, PLAIN);
    OK(finish(ucp_ep_flush_nbx(ep, PLAIN)));
    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    CHECK(finish(send) == UCS_ERR_CONNECTION_RESET);
    UNTIL(note.calls);
    linger();
    CHECK(note.calls == 1 && note.status == UCS_ERR_CONNECTION_RESET);
}

int main(void) {
    int pipe_ends[2];
    CHECK(pipe(pipe_ends) == 0);
    pid_t child = fork();
    open_side(&a, EVERY_FEATURE,
              (ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_CLIENT_ID, .client_id = 99});
    if (child == 0) {
        ucp_address_t *address;
        size_t length;
        OK(ucp_worker_get_address(a.worker, &address, &length));
        CHECK(write(pipe_ends[1], address, length) == (ssize_t)length);
        for (pid_t parent = getppid(); getppid() == parent; usleep(1000)) progress();
        return 1;
    }
    open_side(&b, EVERY_FEATURE, (ucp_worker_params_t){0});
    a_peer_dies(child, pipe_ends[0]);
    a_client_is_accepted_and_leaves();
    a_forced_close_cancels_but_loses_nothing_that_was_flushed();
    return end();
}
