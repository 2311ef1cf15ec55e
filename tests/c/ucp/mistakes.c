/* Calls that must be refused, and leave everything usable. */
#include "pair.h"

#define INVALID UCS_ERR_INVALID_PARAM
#define UNSUPPORTED UCS_ERR_UNSUPPORTED

static ucs_status_t init(uint64_t mask, uint64_t features) {
    ucp_context_h context;
    return ucp_init(&(ucp_params_t){.field_mask = mask, .features = features}, NULL, &context);
}

static ucs_status_t create_endpoint(ucp_ep_params_t params) {
    ucp_ep_h ep;
    return ucp_ep_create(a.worker, &params, &ep);
}

static ucs_status_t try_map(ucp_mem_map_params_t params) {
    ucp_mem_h memory;
    return ucp_mem_map(b.context, &params, &memory);
}

static void objects(void) {
    ucp_config_t *config;
    OK(ucp_config_read(NULL, NULL, &config));
    CHECK(ucp_config_modify(config, "TSL", "tcp") == INVALID &&
          ucp_config_modify(config, "IB_SL", "x") == INVALID);
    ucp_config_release(config);
    CHECK(init(0, 0) == INVALID && init(1, UCP_FEATURE_DEVICE) == UNSUPPORTED &&
          init(1 | UCS_BIT(40), 1) == UNSUPPORTED);

    ucp_address_t *own;
    size_t length;
    OK(ucp_worker_get_address(a.worker, &own, &length));
    CHECK(create_endpoint((ucp_ep_params_t){0}) == INVALID);
    CHECK(create_endpoint((ucp_ep_params_t){.field_mask = 1, .address = (void *)"foreign"}) == INVALID);
    CHECK(create_endpoint((ucp_ep_params_t){
              .field_mask = 3, .address = own, .err_mode = UCP_ERR_HANDLING_MODE_FAILOVER}) == UNSUPPORTED);
    CHECK(create_endpoint((ucp_ep_params_t){
              .field_mask = 33, .address = own, .flags = UCP_EP_PARAMS_FLAGS_NO_LOOPBACK}) == UNSUPPORTED);
    ucp_worker_release_address(a.worker, own);
    const uint64_t fixed[] = {UCP_EP_PARAM_FIELD_FLAGS, UCP_EP_PARAM_FIELD_CONN_REQUEST,
                              UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR};
    for (size_t at = 0; at < COUNT(fixed); at++)
        FAILS(ucp_ep_modify_nb(a.ep, &(ucp_ep_params_t){.field_mask = fixed[at], .flags = 1}), UNSUPPORTED);

    CHECK(try_map((ucp_mem_map_params_t){.field_mask = 2, .length = 8}) == INVALID);
    CHECK(try_map((ucp_mem_map_params_t){
              .field_mask = 7, .address = sent, .length = 8, .flags = UCP_MEM_MAP_FIXED}) == INVALID);
    CHECK(try_map((ucp_mem_map_params_t){.field_mask = 6, .length = 1ul << 45, .flags = UCP_MEM_MAP_ALLOCATE}) ==
          UCS_ERR_NO_MEMORY);
    CHECK(try_map((ucp_mem_map_params_t){.field_mask = UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER}) ==
          UNSUPPORTED);
    CHECK(try_map((ucp_mem_map_params_t){
              .field_mask = 19, .address = sent, .length = 8, .memory_type = UCS_MEMORY_TYPE_RDMA}) ==
          UNSUPPORTED);
}

static void messages(void) {
    ucp_tag_recv_info_t info;
    FAILS(ucp_tag_send_nbx(a.ep, NULL, 8, 1, PLAIN), INVALID);
    FAILS(ucp_tag_send_nbx(a.ep, sent, SIZE_MAX / 2, 1, TYPED(ucp_dt_make_contig(8))), INVALID);
    FAILS(ucp_tag_send_nbx(a.ep, sent, 1, 1, TYPED(ucp_dt_make_sgl())), UNSUPPORTED);
    ucp_dt_local_sgl_t list = {.field_mask = UCP_DT_LOCAL_SGL_FIELD_BUFFERS};
    FAILS(ucp_put_nbx(a.ep, &list, 1, UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, TYPED(ucp_dt_make_sgl())),
          UNSUPPORTED);
    FAILS(ucp_tag_send_nbx(a.ep, sent, 1, 1, PARAM(FIELD(REMOTE), )), UNSUPPORTED);
    FAILS(ucp_tag_recv_nbx(a.worker, received, 1, 1, 1, PARAM(FLAG(NO_IMM_CMPL) | FLAG(FORCE_IMM_CMPL), )),
          INVALID);
    FAILS(ucp_tag_recv_nbx(a.worker, received, 1, 1, 1, PARAM(FIELD(REQUEST), )), INVALID);
    FAILS(ucp_am_send_nbx(a.ep, 65536, NULL, 0, NULL, 0, PLAIN), INVALID);
    FAILS(ucp_am_send_nbx(a.ep, 1, sent, 1 << 20, NULL, 0, PLAIN), INVALID);
    OK(finish(ucp_am_send_nbx(a.ep, 77, NULL, 0, sent, LONGEST, PLAIN)));

    OK(finish(ucp_tag_send_nbx(a.ep, sent, 1, 1,
                               PARAM(FIELD(MEMORY_TYPE), .memory_type = UCS_MEMORY_TYPE_UNKNOWN))));
    ucp_tag_message_h peeked;
    UNTIL((peeked = ucp_tag_probe_nb(b.worker, 0, 0, 0, &info)));
    FAILS(ucp_tag_msg_recv_nbx(b.worker, received, 1, peeked, PLAIN), INVALID);

    struct side only_rma;
    open_side(&only_rma, UCP_FEATURE_RMA, (ucp_worker_params_t){0});
    FAILS(ucp_tag_recv_nbx(only_rma.worker, received, 1, 1, 1, PLAIN), INVALID);
    CHECK(ucp_worker_arm(only_rma.worker) == INVALID);
    close_side(&only_rma);
}

static void accesses(void) {
    static uint64_t words[2];
    ucp_mem_h memory = map(&b, words, sizeof words, UCP_MEM_MAP_LOCK), readable;
    ucp_rkey_h key = key_to(memory), none;
    uint64_t remote = (uintptr_t)words;
    CHECK(ucp_ep_rkey_unpack(a.ep, "foreign", &none) == INVALID);
    CHECK(ucp_put_nbi(a.ep, sent, 17, remote, key) == INVALID &&
          ucp_get_nbi(a.ep, received, 1, remote - 1, key) == INVALID);
    CHECK(ucp_put_nbi(b.ep, sent, 1, remote, key) == INVALID &&
          ucp_put_nbi(a.ep, sent, 1, remote, NULL) == INVALID);
    CHECK(ucp_atomic_add64(a.ep, 1, remote + 4, key) == INVALID &&
          ucp_atomic_post(a.ep, 0, 1, 2, remote, key) == INVALID);
    FAILS(ucp_tag_send_nbx(b.ep, sent, 1, 1, PARAM(FIELD(MEMH), .memh = memory)), INVALID);

    /* An access that nobody waits for fails the next flush. */
    OK(ucp_mem_unmap(b.context, memory));
    CHECK(ucp_get_nbi(a.ep, received, 1, remote, key) == UCS_INPROGRESS);
    CHECK(ucp_worker_flush(a.worker) == UCS_ERR_INVALID_ADDR && ucp_worker_flush(a.worker) == UCS_OK);
    ucp_rkey_destroy(key);

    ucp_mem_map_params_t params = {
        .field_mask = 11, .address = words, .length = 8, .prot = UCP_MEM_MAP_PROT_REMOTE_READ};
    OK(ucp_mem_map(b.context, &params, &readable));
    key = key_to(readable);
    CHECK(ucp_put_nbi(a.ep, sent, 1, remote, key) == INVALID && words[0] == 0);
    ucp_rkey_destroy(key);
    OK(ucp_mem_unmap(b.context, readable));
}

int main(void) {
    begin();
    objects(), messages(), accesses();
    return end();
}
