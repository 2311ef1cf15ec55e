/* Mapped memory, keys, puts, gets and atomics. */
#include "pair.h"

#include <sys/mman.h>

static char *target;
static uint64_t remote;
static ucp_rkey_h key;

static void flush(int turn) {
    OK(finish(turn % 2 ? ucp_ep_flush_nbx(a.ep, PLAIN) : ucp_worker_flush_nb(a.worker, 0, on_older_send)));
}

static void puts_and_gets(void) {
    for (size_t turn = 0; turn < 3 * COUNT(lengths); turn++) {
        size_t length = lengths[turn / 3], offset = LONGEST - length;
        uint64_t at = remote + offset;
        struct note note = {0};
        fill(length);
        switch (turn % 3) {
        case 0: OK(finish(ucp_put_nbx(a.ep, sent, length, at, key, PLAIN))); break;
        case 1: OK(finish(ucp_put_nb(a.ep, sent, length, at, key, on_older_send))); break;
        default: CHECK(ucp_put_nbi(a.ep, sent, length, at, key) >= UCS_OK);
        }
        flush(turn);
        CHECK(!memcmp(target + offset, sent, length));
        switch (turn % 3) {
        case 0:
            OK(finish(ucp_get_nbx(a.ep, received, length, at, key,
                                  NOTED(send, on_send, &note, FLAG(NO_IMM_CMPL)))));
            CHECK(note.calls == 1);
            break;
        case 1: OK(finish(ucp_get_nb(a.ep, received, length, at, key, on_older_send))); break;
        default: CHECK(ucp_get_nbi(a.ep, received, length, at, key) >= UCS_OK); flush(turn);
        }
        CHECK(has_arrived(length));
    }
}

static void atomics(size_t size) {
    static const struct step {
        ucp_atomic_op_t operation;
        uint64_t operand, after;
    } steps[] = {{UCP_ATOMIC_OP_ADD, 5, 15},  {UCP_ATOMIC_OP_AND, 6, 6},  {UCP_ATOMIC_OP_OR, 3, 7},
                 {UCP_ATOMIC_OP_XOR, 9, 14},  {UCP_ATOMIC_OP_SWAP, 2, 2}, {UCP_ATOMIC_OP_CSWAP, 3, 2},
                 {UCP_ATOMIC_OP_CSWAP, 2, 77}};
    /* The words are little-endian, and the half beyond a narrow one must stay as it is. */
    uint64_t *word = (uint64_t *)target, high = size == 4 ? 0xabcdull << 32 : 0;
    for (int form = 0; form < 4; form++) {
        *word = high | 10;
        for (size_t at = 0; at < (form < 2 ? COUNT(steps) : 4); at++) {
            struct step step = steps[at];
            uint64_t before = *word - high, reply = 77;
            ucp_request_param_t *param = PARAM(FIELD(DATATYPE) | (form == 0 ? FIELD(REPLY_BUFFER) : 0),
                                               .datatype = ucp_dt_make_contig(size), .reply_buffer = &reply);
            if (form % 2 == 0)
                OK(finish(ucp_atomic_op_nbx(a.ep, step.operation, &step.operand, 1, remote, key, param)));
            if (form == 1)
                OK(finish(ucp_atomic_fetch_nb(a.ep, (int)step.operation, step.operand, &reply, size, remote,
                                              key, on_older_send)));
            if (form == 3) OK(ucp_atomic_post(a.ep, (int)at, step.operand, size, remote, key));
            flush(form);
            CHECK(*word == (high | step.after) && (form >= 2 || reply == before));
        }
    }
}

/* They count on the target being served while it makes no call. */
static void the_blocking_forms(void) {
    uint32_t narrow;
    uint64_t wide;
    fill(LONGEST);
    OK(ucp_put(a.ep, sent, LONGEST, remote, key));
    OK(ucp_ep_flush(a.ep));
    CHECK(ucp_get(a.ep, received, LONGEST, remote, key) == UCS_OK && has_arrived(LONGEST));
    memset(target, 0, 16);
    CHECK(ucp_atomic_add32(a.ep, 1, remote, key) == UCS_OK &&
          ucp_atomic_add64(a.ep, 1, remote + 8, key) == UCS_OK);
    OK(ucp_worker_flush(a.worker));
    CHECK(ucp_atomic_fadd32(a.ep, 2, remote, key, &narrow) == UCS_OK && narrow == 1);
    CHECK(ucp_atomic_swap32(a.ep, 9, remote, key, &narrow) == UCS_OK && narrow == 3);
    CHECK(ucp_atomic_cswap32(a.ep, 9, 4, remote, key, &narrow) == UCS_OK && narrow == 9 && *target == 4);
    CHECK(ucp_atomic_fadd64(a.ep, 2, remote + 8, key, &wide) == UCS_OK && wide == 1);
    CHECK(ucp_atomic_swap64(a.ep, 1ull << 40, remote + 8, key, &wide) == UCS_OK && wide == 3);
    CHECK(ucp_atomic_cswap64(a.ep, 1ull << 40, 4, remote + 8, key, &wide) == UCS_OK && wide >> 40 &&
          target[8] == 4);

    char lost[] = "at once";
    CHECK(ucp_put_nbx(a.ep, lost, sizeof lost, remote, key, PARAM(FLAG(FORCE_IMM_CMPL), )) == NULL);
    memset(lost, 0, sizeof lost);
    CHECK(ucp_worker_flush(a.worker) == UCS_OK && !strcmp(target, "at once"));
}

static void use(ucp_mem_h memory, int is_allocated) {
    ucp_mem_attr_t attr = {.field_mask = 7};
    OK(ucp_mem_query(memory, &attr));
    CHECK(attr.length >= LONGEST && attr.mem_type == UCS_MEMORY_TYPE_HOST);
    target = attr.address, remote = (uintptr_t)target, key = key_to(memory);
    ucp_mem_advise_params_t advice = {7, target, 4096, UCP_MADV_WILLNEED};
    OK(ucp_mem_advise(b.context, memory, &advice));
    puts_and_gets();
    atomics(4), atomics(8);
    the_blocking_forms();
    void *mapped;
    int is_mapped = is_allocated && !getenv("UCX_TLS");
    CHECK(ucp_rkey_ptr(key, remote + 3, &mapped) == (is_mapped ? UCS_OK : UCS_ERR_UNREACHABLE));
    if (is_mapped)
        CHECK(!strcmp(mapped, "once") &&
              ucp_rkey_ptr(key, remote + LONGEST, &mapped) == UCS_ERR_INVALID_ADDR);
    ucp_rkey_destroy(key);
    OK(ucp_mem_unmap(b.context, memory));
}

static void keys_of_nothing_and_of_constants(void) {
    static const char constant[] = "in a page that cannot be written";
    ucp_mem_h empty = map(&b, NULL, 0, UCP_MEM_MAP_ALLOCATE), readable;
    ucp_rkey_h none = key_to(empty);
    OK(finish(ucp_put_nbx(a.ep, NULL, 0, 0, none, PLAIN)));

    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_PROT,
                                   .address = (void *)constant,
                                   .length = sizeof constant,
                                   .prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ};
    OK(ucp_mem_map(b.context, &params, &readable));
    key = key_to(readable);
    OK(finish(ucp_get_nbx(a.ep, received, sizeof constant, (uintptr_t)constant, key, PLAIN)));
    CHECK(!strcmp(received, constant));
#if RECENT
    void *packed;
    size_t size;
    ucp_rkey_h again;
    int same, forth, back;
    OK(ucp_memh_pack(readable, &(ucp_memh_pack_params_t){0}, &packed, &size));
    OK(ucp_ep_rkey_unpack(a.ep, packed, &again));
    ucp_memh_buffer_release(packed, &(ucp_memh_buffer_release_params_t){0});
    OK(ucp_rkey_compare(a.worker, key, again, &(ucp_rkey_compare_params_t){0}, &same));
    OK(ucp_rkey_compare(a.worker, key, none, &(ucp_rkey_compare_params_t){0}, &forth));
    OK(ucp_rkey_compare(a.worker, none, key, &(ucp_rkey_compare_params_t){0}, &back));
    CHECK(same == 0 && forth * back < 0);
    ucp_rkey_destroy(again);
#endif
    ucp_rkey_destroy(key), ucp_rkey_destroy(none);
    CHECK(ucp_mem_unmap(b.context, empty) == UCS_OK && ucp_mem_unmap(b.context, readable) == UCS_OK);
}

int main(void) {
    begin();
    char *own = malloc(LONGEST),
         *fixed = mmap(NULL, 2 * LONGEST, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    use(map(&b, own, LONGEST, UCP_MEM_MAP_NONBLOCK), 0);
    use(map(&b, NULL, LONGEST, UCP_MEM_MAP_ALLOCATE), 1);
    ucp_mem_h placed = map(&b, fixed, LONGEST, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED);
    CHECK(start_of(placed) == fixed);
    use(placed, 1);
    keys_of_nothing_and_of_constants();
    free(own);
    return end();
}
