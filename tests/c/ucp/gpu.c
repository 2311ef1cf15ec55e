/* Buffers in a GPU's memory, whose kind the library is told or has to find out. */
#include "pair.h"

int main(void) {
    begin();
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    CHECK(ucp_context_query(a.context, &attr) == UCS_OK && attr.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA));
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                                                 UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                   .length = LONGEST,
                                   .flags = UCP_MEM_MAP_ALLOCATE,
                                   .memory_type = UCS_MEMORY_TYPE_CUDA};
    ucp_mem_h memory;
    OK(ucp_mem_map(b.context, &params, &memory));
    char *device = start_of(memory);
    ucp_rkey_h key = key_to(memory);
    for (size_t turn = 2; turn < 2 * COUNT(lengths); turn++) {
        size_t length = lengths[turn / 2];
        ucp_request_param_t *param =
            PARAM(turn % 2 ? FIELD(MEMORY_TYPE) : 0, .memory_type = UCS_MEMORY_TYPE_CUDA);
        fill(length);
        void *receive = ucp_tag_recv_nbx(b.worker, device, length, 1, EXACT, param);
        CHECK(finish(ucp_tag_send_nbx(a.ep, sent, length, 1, PLAIN)) == UCS_OK && finish(receive) == UCS_OK);
        CHECK(ucp_get(a.ep, received, length, (uintptr_t)device, key) == UCS_OK && has_arrived(length));

        fill(length);
        CHECK(ucp_put(a.ep, sent, length, (uintptr_t)device, key) == UCS_OK && ucp_ep_flush(a.ep) == UCS_OK);
        receive = ucp_tag_recv_nbx(a.worker, received, length, 2, EXACT, PLAIN);
        CHECK(finish(ucp_tag_send_nbx(b.ep, device, length, 2, param)) == UCS_OK &&
              finish(receive) == UCS_OK);
        CHECK(has_arrived(length));
    }
    ucp_rkey_destroy(key);
    OK(ucp_mem_unmap(b.context, memory));
    return end();
}
