/* Lists of pieces and generic types, in every pairing. */
#include "pair.h"

/* A generic type: the bytes of a buffer. It packs little at a time, and only inside a call of the main
 * thread. */
struct state {
    char *start;
    size_t length;
};

static int open_states, is_computing, refuses;

static void *start_unpack(void *context, void *buffer, size_t count) {
    struct state *state = malloc(sizeof *state);
    CHECK(context == &open_states);
    *state = (struct state){buffer, count};
    open_states++;
    return state;
}

static void *start_pack(void *context, const void *buffer, size_t count) {
    return start_unpack(context, (void *)buffer, count);
}

static size_t packed_size(void *state) { return ((struct state *)state)->length; }

static char *place(void *state, size_t offset) {
    CHECK(pthread_equal(pthread_self(), main_thread) && !is_computing);
    return ((struct state *)state)->start + offset;
}

static size_t pack(void *state, size_t offset, void *into, size_t room) {
    size_t length = packed_size(state) - offset;
    if (length > room) length = room;
    if (length > 1000) length = 1000;
    memcpy(into, place(state, offset), length);
    return refuses ? 0 : length;
}

static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t length) {
    memcpy(place(state, offset), from, length);
    return refuses ? UCS_ERR_OUT_OF_RANGE : UCS_OK;
}

static void finish_state(void *state) {
    place(state, 0);
    open_states--;
    free(state);
}

static ucp_datatype_t generic;

struct data {
    void *buffer;
    size_t count;
    ucp_request_param_t param;
};

enum { FORMS = 3 };

static struct data describe(int form, char *start, size_t length, ucp_dt_iov_t pieces[4]) {
    size_t cut = length / (start == sent ? 3 : 2), tail = length > 0;
    pieces[0] = (ucp_dt_iov_t){start, cut}, pieces[1] = (ucp_dt_iov_t){NULL, 0};
    pieces[2] = (ucp_dt_iov_t){start + cut, length - cut - tail};
    pieces[3] = (ucp_dt_iov_t){start + length - tail, tail};
    if (form == 1) return (struct data){pieces, 4, *TYPED(ucp_dt_make_iov())};
    return (struct data){start, length, *TYPED(form ? generic : BYTES)};
}

static void every_pairing(size_t length, int from_form, int to_form, uint64_t remote, ucp_rkey_h key) {
    ucp_dt_iov_t from_pieces[4], to_pieces[4];
    struct data from = describe(from_form, sent, length, from_pieces);
    struct data to = describe(to_form, received, length, to_pieces);
    size_t told;

    fill(length);
    void *receive = ucp_tag_recv_nbx(b.worker, to.buffer, to.count, 1, EXACT, &to.param);
    void *send = ucp_tag_send_nbx(a.ep, from.buffer, from.count, 1, &from.param);
    is_computing = 1, usleep(2000), is_computing = 0;
    CHECK(finish(receive) == UCS_OK && finish(send) == UCS_OK && has_arrived(length));

    if (length == 0) return;
    fill(length);
    send = ucp_stream_send_nbx(a.ep, from.buffer, from.count, &from.param);
    ucp_request_param_t all = to.param;
    all.op_attr_mask |= FIELD(FLAGS), all.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    OK(finish(ucp_stream_recv_nbx(b.ep, to.buffer, to.count, &told, &all)));
    CHECK(finish(send) == UCS_OK && has_arrived(length));

    fill(length);
    OK(finish(ucp_put_nbx(a.ep, from.buffer, from.count, remote, key, &from.param)));
    OK(ucp_worker_fence(a.worker));
    void *get = ucp_get_nbx(a.ep, to.buffer, to.count, remote, key, &to.param);
    if (get) ucp_request_free(get);
    usleep(1000);
    CHECK(finish(ucp_ep_flush_nbx(a.ep, PLAIN)) == UCS_OK && has_arrived(length));
}

static void a_type_that_fails(void) {
    void *receive = ucp_tag_recv_nbx(b.worker, received, 8, 2, EXACT, TYPED(generic));
    refuses = 1;
    OK(finish(ucp_tag_send_nbx(a.ep, sent, 8, 2, PLAIN)));
    CHECK(finish(receive) == UCS_ERR_OUT_OF_RANGE);
    FAILS(ucp_tag_send_nbx(a.ep, sent, 8, 2, TYPED(generic)), UCS_ERR_INVALID_PARAM);
    refuses = 0;
    receive = ucp_tag_recv_nbx(b.worker, received, 8, 2, EXACT, TYPED(generic));
    ucp_request_cancel(b.worker, receive);
    CHECK(finish(receive) == UCS_ERR_CANCELED);
}

int main(void) {
    ucp_generic_dt_ops_t ops = {start_pack, start_unpack, packed_size, pack, unpack, finish_state};
    begin();
    OK(ucp_dt_create_generic(&ops, &open_states, &generic));
    ucp_mem_h memory = map(&b, NULL, LONGEST, UCP_MEM_MAP_ALLOCATE);
    ucp_rkey_h key = key_to(memory);
    const size_t some[] = {0, 7, 5000, 1500000};
    for (size_t turn = 0; turn < COUNT(some) * FORMS * FORMS; turn++)
        every_pairing(some[turn / FORMS / FORMS], turn % FORMS, turn / FORMS % FORMS,
                      (uintptr_t)start_of(memory), key);
    a_type_that_fails();
#if RECENT
    for (int form = 0; form < FORMS; form++) {
        ucp_dt_iov_t pieces[4];
        struct data data = describe(form, sent, 99, pieces);
        ucp_datatype_attr_t attr = {.field_mask = 7, .buffer = data.buffer, .count = data.count};
        CHECK(ucp_dt_query(data.param.datatype, &attr) == UCS_OK && attr.packed_size == 99);
    }
#endif
    CHECK(open_states == 0);
    ucp_dt_destroy(generic);
    ucp_rkey_destroy(key);
    OK(ucp_mem_unmap(b.context, memory));
    return end();
}
