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

static void *awaited;
static int has_returned;

/* It completes another request meanwhile, if it is given a tag for that. */
static void on_slowly(void *request UCS_V_UNUSED, ucs_status_t status UCS_V_UNUSED,
                      const ucp_tag_recv_info_t *info UCS_V_UNUSED, void *tag) {
    __atomic_store_n(&inside, 1, __ATOMIC_SEQ_CST);
    if (tag) {
        void *receive =
            ucp_tag_recv_nbx(b.worker, received, 0, (uintptr_t)tag, EXACT, NOTED(recv, on_slowly, NULL, 0));
        OK(finish(ucp_tag_send_nbx(a.ep, sent, 0, (uintptr_t)tag, PLAIN)));
        OK(finish(receive));
    }
    usleep(30000);
    __atomic_store_n(&inside, 0, __ATOMIC_SEQ_CST);
    __atomic_fetch_add(&has_returned, 1, __ATOMIC_SEQ_CST);
}

static void *cancel_later(void *unused) {
    usleep(20000);
    ucp_request_cancel(b.worker, awaited);
    return unused;
}

static pthread_t cancel_in_a_thread(void *inner_tag) {
    pthread_t thread;
    linger();
    has_returned = 0;
    awaited = ucp_tag_recv_nbx(b.worker, received, 8, 99, EXACT, NOTED(recv, on_slowly, inner_tag, 0));
    CHECK(pthread_create(&thread, NULL, cancel_later, NULL) == 0);
    return thread;
}

static void a_cancel_wakes_a_sleeper_whose_free_waits_for_the_callback(void) {
    for (uintptr_t nests = 0; nests < 2; nests++) {
        pthread_t thread = cancel_in_a_thread((void *)(nests * 98));
        while (!ucp_request_is_completed(awaited))
            if (!ucp_worker_progress(b.worker)) OK(ucp_worker_wait(b.worker));
        usleep(10000);
        ucp_request_free(awaited);
        CHECK(__atomic_load_n(&has_returned, __ATOMIC_SEQ_CST) == 1 + (int)nests);
        pthread_join(thread, NULL);
    }
}

static void an_outcome_that_is_known_at_once_waits_its_turn(void) {
    ucp_tag_recv_info_t info;
    size_t length = 0;
    OK(finish(ucp_tag_send_nbx(a.ep, sent, 8, 97, PLAIN)));
    UNTIL(ucp_tag_probe_nb(b.worker, 97, EXACT, 0, &info));
    pthread_t thread = cancel_in_a_thread(NULL);
    while (!ucp_request_is_completed(awaited)) usleep(100);
    usleep(5000);
    OK(finish(ucp_tag_recv_nbx(b.worker, received, 8, 97, EXACT,
                               NOTED(recv, on_receive, &length, FLAG(NO_IMM_CMPL)))));
    CHECK(length == 8 && finish(awaited) == UCS_ERR_CANCELED);
    pthread_join(thread, NULL);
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
    a_cancel_wakes_a_sleeper_whose_free_waits_for_the_callback();
    an_outcome_that_is_known_at_once_waits_its_turn();
    return end();
}
