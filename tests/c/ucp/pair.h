/* Two contexts in one process, each with a worker and an endpoint to the other. A program prints "ok" at its
 * end.
 *
 * The programs also compile against the headers of UCX 1.13. What needs a later release is under RECENT. */
#ifndef PAIR_H
#define PAIR_H
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#define RECENT (UCP_API_MINOR >= 22)

#define CHECK(condition)                                                                          \
    do {                                                                                          \
        if (!(condition)) {                                                                       \
            fprintf(stderr, "%s:%d: %s: not so: %s\n", __FILE__, __LINE__, __func__, #condition); \
            abort();                                                                              \
        }                                                                                         \
    } while (0)
#define OK(call) CHECK((call) == UCS_OK)
#define FAILS(call, status) CHECK((call) == UCS_STATUS_PTR(status))
#define UNTIL(condition) \
    while (!(condition)) progress()
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define FIELD(name) UCP_OP_ATTR_FIELD_##name
#define FLAG(name) UCP_OP_ATTR_FLAG_##name
#define PARAM(mask, ...) (&(ucp_request_param_t){.op_attr_mask = (mask), __VA_ARGS__})
#define PLAIN PARAM(0, )
#define TYPED(type) PARAM(FIELD(DATATYPE), .datatype = (type))
#define FLAGS(bits) PARAM(FIELD(FLAGS), .flags = (bits))
#define BYTES ucp_dt_make_contig(1)
#define EXACT (~(ucp_tag_t)0)

enum { EVERY_FEATURE = 127, LONGEST = (3 << 20) + 5, SET_UP = 0x5e7 };
static const size_t lengths[] = {0, 1, 8, 33, 48, 200, 2049, 8192, 70000, LONGEST};

/* The private area of a request, and what a callback was told. */
struct note {
    int mark, calls;
    ucs_status_t status;
    size_t length;
    ucp_tag_t tag;
};

static struct side {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
} a, b;

static int areas;
static pthread_t main_thread;
static char sent[LONGEST], received[LONGEST + 1];

static inline void set_area_up(void *area) {
    *(struct note *)area = (struct note){.mark = SET_UP};
    __atomic_fetch_add(&areas, 1, __ATOMIC_RELAXED);
}

static inline void clean_area_up(void *area) {
    CHECK(((struct note *)area)->mark == SET_UP);
    areas--;
}

static inline void progress(void) {
    if (a.worker) ucp_worker_progress(a.worker);
    if (b.worker) ucp_worker_progress(b.worker);
}

/* Gives time to what must not happen. */
static inline void linger(void) {
    for (int turn = 0; turn < 20; turn++) progress(), usleep(200);
}

static inline ucs_status_t finish(ucs_status_ptr_t request) {
    if (!UCS_PTR_IS_PTR(request)) return UCS_PTR_STATUS(request);
    CHECK(((struct note *)request)->mark == SET_UP);
    UNTIL(ucp_request_check_status(request) != UCS_INPROGRESS);
    ucs_status_t status = ucp_request_check_status(request);
    ucp_request_free(request);
    return status;
}

static inline void take_note(struct note *note, ucs_status_t status, size_t length, ucp_tag_t tag) {
    CHECK(pthread_equal(pthread_self(), main_thread));
    *note = (struct note){note->mark, note->calls + 1, status, length, tag};
}

static inline void on_send(void *request UCS_V_UNUSED, ucs_status_t status, void *note) {
    take_note(note, status, 0, 0);
}

static inline void on_length(void *request UCS_V_UNUSED, ucs_status_t status, size_t length, void *note) {
    take_note(note, status, length, 0);
}

static inline void on_tag(void *request UCS_V_UNUSED, ucs_status_t status, const ucp_tag_recv_info_t *info,
                          void *note) {
    take_note(note, status, info->length, info->sender_tag);
}

static inline void on_older_send(void *request, ucs_status_t status) { take_note(request, status, 0, 0); }

#define NOTED(member, callback, note, more) \
    PARAM(FIELD(CALLBACK) | FIELD(USER_DATA) | (more), .cb.member = (callback), .user_data = (note))

static inline void fill(size_t length) {
    static unsigned seed;
    seed++;
    for (size_t at = 0; at < length; at++) sent[at] = (char)(1 + (at + at / 251 + seed) % 200);
    memset(received, 0, length + 1);
}

static inline int has_arrived(size_t length) { return !memcmp(sent, received, length) && !received[length]; }

static inline void open_side(struct side *side, uint64_t features, ucp_worker_params_t worker) {
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE |
                                         UCP_PARAM_FIELD_REQUEST_INIT | UCP_PARAM_FIELD_REQUEST_CLEANUP,
                           .features = features,
                           .request_size = sizeof(struct note),
                           .request_init = set_area_up,
                           .request_cleanup = clean_area_up};
    main_thread = pthread_self();
    OK(ucp_init(&params, NULL, &side->context));
    OK(ucp_worker_create(side->context, &worker, &side->worker));
}

static inline ucp_ep_h connect_to(ucp_worker_h from, ucp_worker_h to, ucp_ep_params_t params) {
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_h ep;
    OK(ucp_worker_query(to, &attr));
    params.field_mask |= UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, params.address = attr.address;
    OK(ucp_ep_create(from, &params, &ep));
    ucp_worker_release_address(to, attr.address);
    return ep;
}

static inline void begin_with(ucp_worker_params_t worker) {
    open_side(&a, EVERY_FEATURE, worker), open_side(&b, EVERY_FEATURE, worker);
    a.ep = connect_to(a.worker, b.worker, (ucp_ep_params_t){0});
    b.ep = connect_to(b.worker, a.worker, (ucp_ep_params_t){0});
}

static inline void begin(void) { begin_with((ucp_worker_params_t){0}); }

static inline void close_side(struct side *side) {
    ucp_worker_destroy(side->worker);
    ucp_cleanup(side->context);
    *side = (struct side){0};
}

static inline void close_both(void) {
    if (a.ep) OK(finish(ucp_ep_close_nbx(a.ep, PLAIN)));
    if (b.ep) OK(finish(ucp_ep_close_nbx(b.ep, PLAIN)));
    close_side(&a), close_side(&b);
    CHECK(areas == 0);
}

static inline int end(void) {
    close_both();
    puts("ok");
    return 0;
}

static inline ucp_mem_h map(struct side *side, void *start, size_t length, unsigned flags) {
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .address = start,
                                   .length = length,
                                   .flags = flags};
    ucp_mem_h memory;
    OK(ucp_mem_map(side->context, &params, &memory));
    return memory;
}

static inline char *start_of(ucp_mem_h memory) {
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    OK(ucp_mem_query(memory, &attr));
    return attr.address;
}

/* A's key to memory of B. */
static inline ucp_rkey_h key_to(ucp_mem_h memory) {
    void *packed;
    size_t size;
    ucp_rkey_h key;
    OK(ucp_rkey_pack(b.context, memory, &packed, &size));
    OK(ucp_ep_rkey_unpack(a.ep, packed, &key));
    ucp_rkey_buffer_release(packed);
    return key;
}
#endif
