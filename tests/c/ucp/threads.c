/* Sleeping, and workers that threads share. */
#include "pair.h"

#include <poll.h>
#include <sys/epoll.h>

static void *send_later(void *tag) {
    usleep(20000);
    if (tag) {
        void *send = ucp_tag_send_nbx(a.ep, sent, LONGEST, (uintptr_t)tag, PLAIN);
        while (send && !ucp_request_is_completed(send))
            if (!ucp_worker_progress(a.worker)) OK(ucp_worker_wait(a.worker));
        if (send) ucp_request_free(send);
    } else {
        OK(ucp_worker_signal(b.worker));
    }
    return NULL;
}

/* No sleep has a time limit, so a wake-up that is lost hangs the test. */
static void sleep_until_received(int descriptor, int is_epoll) {
    pthread_t sender;
    void *receive = ucp_tag_recv_nbx(b.worker, received, LONGEST, 1, EXACT, PLAIN);
    int sleeps = 0;
    CHECK(pthread_create(&sender, NULL, send_later, (void *)1) == 0);
    while (!ucp_request_is_completed(receive)) {
        if (ucp_worker_progress(b.worker)) continue;
        ucs_status_t armed = ucp_worker_arm(b.worker);
        if (armed == UCS_ERR_BUSY) continue;
        struct epoll_event event;
        OK(armed);
        CHECK(++sleeps < 5000);
        if (is_epoll) CHECK(epoll_wait(descriptor, &event, 1, -1) == 1 && event.data.ptr == &b);
        if (!is_epoll) CHECK(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, -1) == 1);
    }
    ucp_request_free(receive);
    while (pthread_tryjoin_np(sender, NULL)) ucp_worker_progress(b.worker);
}

static void sleeping(void) {
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    int descriptor;
    pthread_t signaller;
    begin_with(params);
    OK(ucp_worker_get_efd(b.worker, &descriptor));
    for (int turn = 0; turn < 3; turn++) sleep_until_received(descriptor, 0);
    linger();
    CHECK(pthread_create(&signaller, NULL, send_later, NULL) == 0);
    OK(ucp_worker_wait(b.worker));
    pthread_join(signaller, NULL);
    OK(ucp_worker_signal(b.worker));
    CHECK(ucp_worker_arm(b.worker) == UCS_ERR_BUSY);
    close_both();

    params.field_mask |= UCP_WORKER_PARAM_FIELD_EVENT_FD | UCP_WORKER_PARAM_FIELD_USER_DATA;
    params.event_fd = epoll_create1(0), params.user_data = &b;
    open_side(&b, EVERY_FEATURE, params);
    params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    open_side(&a, EVERY_FEATURE, params);
    a.ep = connect_to(a.worker, b.worker, (ucp_ep_params_t){0});
    CHECK(ucp_worker_get_efd(b.worker, &descriptor) == UCS_ERR_UNSUPPORTED);
    for (int turn = 0; turn < 3; turn++) sleep_until_received(params.event_fd, 1);
    close_both();
}

enum { THREADS = 4, ROUNDS = 1500 };
static int inside;

/* It is slow to use what the receiver frees as soon as it has freed the request. */
static void on_receive(void *request UCS_V_UNUSED, ucs_status_t status, const ucp_tag_recv_info_t *info,
                       void *place) {
    CHECK(status == UCS_OK && __atomic_fetch_add(&inside, 1, __ATOMIC_SEQ_CST) == 0);
    sched_yield();
    *(size_t *)place = info->length;
    __atomic_fetch_sub(&inside, 1, __ATOMIC_SEQ_CST);
}

static void *exchange(void *tag) {
    for (int round = 0; round < ROUNDS; round++) {
        int got = -1;
        size_t length = 0;
        void *receive = ucp_tag_recv_nbx(b.worker, &got, sizeof got, (uintptr_t)tag, EXACT,
                                         NOTED(recv, on_receive, &length, 0));
        OK(finish(ucp_tag_send_sync_nbx(a.ep, &round, sizeof round, (uintptr_t)tag, PLAIN)));
        CHECK(finish(receive) == UCS_OK && got == round && length == sizeof got);
    }
    return NULL;
}

int main(void) {
    sleeping();
    pthread_t threads[THREADS];
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};
    begin_with((ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                     .thread_mode = UCS_THREAD_MODE_MULTI});
    CHECK(ucp_worker_query(a.worker, &attr) == UCS_OK && attr.thread_mode == UCS_THREAD_MODE_MULTI);
    for (uintptr_t at = 0; at < THREADS; at++)
        CHECK(pthread_create(&threads[at], NULL, exchange, (void *)at) == 0);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
    return end();
}
