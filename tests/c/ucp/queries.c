/* Settings, and the calls that query or print. */
#include "pair.h"

#include <sys/mman.h>

static char *text;
static size_t text_length;

#define PRINTS(call, wanted)                                \
    do {                                                    \
        free(text);                                         \
        FILE *stream = open_memstream(&text, &text_length); \
        call;                                               \
        fclose(stream);                                     \
        CHECK(strstr(text, wanted));                        \
    } while (0)

static void settings(void) {
    ucp_config_t *config;
    char name[64];
    int file = memfd_create("settings", 0);
    CHECK(dprintf(file, "UCX_TCP_KEEPCNT=2\nUCX_IB_SL=2\nUCX_RC_RETRY_COUNT=2\n") > 0);
    snprintf(name, sizeof name, "/proc/self/fd/%d", file);
    setenv("UCX_IB_SL", "3", 1), setenv("UCX_RC_RETRY_COUNT", "3", 1),
        setenv("OURS_UCX_RC_RETRY_COUNT", "4", 1);
    OK(ucp_config_read("OURS", name, &config));
    OK(ucp_config_modify(config, "TLS", "self"));
    OK(ucp_config_modify(config, "MAX_EAGER_RAILS", "2"));
    PRINTS(ucp_config_print(config, stream, "Title", UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_HEADER),
           "# Title\n");
    CHECK(strstr(text, "\nUCX_TCP_KEEPCNT=2\n") && strstr(text, "\nUCX_IB_SL=3\n"));
    CHECK(strstr(text, "\nUCX_RC_RETRY_COUNT=4\n") && strstr(text, "\nUCX_UNEXPECTED_LIMIT=inf\n"));
    PRINTS(ucp_config_print(config, stream, NULL, 31 - UCS_CONFIG_PRINT_HEADER),
           "\n# UCX_MAX_RNDV_RAILS=2\n");

    ucp_context_h context;
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_NAME | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
        .features = UCP_FEATURE_TAG,
        .mt_workers_shared = 1,
        .name = "a name that is longer than there is room for"};
    OK(ucp_init(&params, config, &context));
    ucp_config_release(config);
    PRINTS(ucp_context_print_info(context, stream), "Culvert");
    CHECK(strstr(text, "flags -- self/") && !strstr(text, "tcp/"));
    ucp_context_attr_t attr = {.field_mask = 15};
    OK(ucp_context_query(context, &attr));
    CHECK(!strcmp(attr.name, "a name that is longer than ther") && attr.thread_mode == UCS_THREAD_MODE_MULTI);
    CHECK(attr.memory_types & UCS_BIT(UCS_MEMORY_TYPE_HOST));
    ucp_cleanup(context);
    OK(ucp_config_read(NULL, "no such file", &config));
    ucp_config_release(config);
}

static void expect_transport(ucp_ep_h ep, const char *name) {
    PRINTS(ucp_ep_print_info(ep, stream), name);
#if RECENT
    ucp_transport_entry_t entries[4];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {entries, 4, sizeof *entries}};
    CHECK(ucp_ep_query(ep, &attr) == UCS_OK && attr.transports.num_entries == 1);
    CHECK(!strcmp(entries[0].transport_name, name) && *entries[0].device_name);
#endif
}

static uint64_t uid_of(ucp_worker_h worker, uint32_t flags, ucp_ep_h *ep) {
    ucp_worker_attr_t attr = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = flags};
    ucp_worker_address_attr_t about = {.field_mask = UCP_WORKER_ADDRESS_ATTR_FIELD_UID};
    OK(ucp_worker_query(worker, &attr));
    OK(ucp_worker_address_query(attr.address, &about));
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_NAME,
                              .address = attr.address,
                              .name = "by network"};
    if (ep) OK(ucp_ep_create(a.worker, &params, ep));
    ucp_worker_release_address(worker, attr.address);
    return about.worker_uid;
}

/* A client of an older release has shorter structures. Here each ends where the memory does. */
static void nothing_beyond_the_mask_is_touched(void) {
    size_t page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + page, page, PROT_NONE) == 0);
    uint64_t *last = (uint64_t *)(pages + page) - 1;
    ucp_context_h context;
    ucp_worker_h worker;
    last[-1] = UCP_PARAM_FIELD_FEATURES, last[0] = UCP_FEATURE_TAG;
    OK(ucp_init((void *)(last - 1), NULL, &context));
    last[-1] = UCP_ATTR_FIELD_REQUEST_SIZE;
    OK(ucp_context_query(context, (void *)(last - 1)));
    last[0] = 0;
    OK(ucp_worker_create(context, (void *)last, &worker));
    OK(ucp_worker_query(worker, (void *)last));
    void *receive = ucp_tag_recv_nbx(b.worker, received, LONGEST, 1, EXACT, (void *)last);
    OK(finish(ucp_tag_send_nbx(a.ep, sent, LONGEST, 1, (void *)last)));
    OK(finish(receive));
    ucp_worker_destroy(worker), ucp_cleanup(context);
}

int main(void) {
    unsigned major, minor, release;
    ucp_lib_attr_t library = {.field_mask = UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL};
    ucp_get_version(&major, &minor, &release);
    PRINTS(fprintf(stream, "%u.%u.%u", major, minor, release), ucp_get_version_string());
    CHECK(major == UCP_API_MAJOR && minor >= UCP_API_MINOR);
    CHECK(ucp_lib_query(&library) == UCS_OK && library.max_thread_level == UCS_THREAD_MODE_MULTI);
    for (int code = UCS_ERR_CONNECTION_RESET; code <= UCS_INPROGRESS; code++) {
        CHECK(!strstr(ucs_status_string(code), "Unknown"));
        CHECK(UCS_PTR_IS_ERR(UCS_STATUS_PTR(code)) == (code < 0) &&
              UCS_PTR_STATUS(UCS_STATUS_PTR(code)) == code);
    }
    CHECK(UCS_PTR_IS_ERR(UCS_STATUS_PTR(UCS_ERR_LAST)) && !UCS_PTR_IS_PTR(UCS_STATUS_PTR(UCS_ERR_LAST)));
    settings();

    /* Open MPI's flags have stray bits. */
    begin_with((ucp_worker_params_t){.field_mask = UCP_WORKER_PARAM_FIELD_NAME | UCP_WORKER_PARAM_FIELD_FLAGS,
                                     .flags = ~0ul,
                                     .name = "toiler"});
    ucp_ep_h far;
    CHECK(uid_of(b.worker, UCP_WORKER_ADDRESS_FLAG_NET_ONLY, &far) == uid_of(b.worker, 0, NULL));
    CHECK(uid_of(a.worker, 0, NULL) != uid_of(b.worker, 0, NULL));
    expect_transport(far, "tcp"), expect_transport(a.ep, getenv("UCX_TLS") ? "tcp" : "shm");
    OK(finish(ucp_tag_send_nbx(far, sent, 1, 2, PLAIN)));
    OK(finish(ucp_tag_recv_nbx(b.worker, received, 1, 2, EXACT, PLAIN)));
    PRINTS(ucp_ep_print_info(far, stream), "by network");
    PRINTS(ucp_worker_print_info(a.worker, stream), "toiler has started 1 sends");
    PRINTS(ucp_mem_print_info("1M", a.context, stream), "1048576 bytes of host");

    ucp_ep_evaluate_perf_attr_t brief = {1, 0}, lengthy = {1, 0};
    OK(ucp_ep_evaluate_perf(far, &(ucp_ep_evaluate_perf_param_t){1, 8}, &brief));
    OK(ucp_ep_evaluate_perf(far, &(ucp_ep_evaluate_perf_param_t){1, 1 << 30}, &lengthy));
    CHECK(brief.estimated_time > 0 && brief.estimated_time < 1e-3 && lengthy.estimated_time > 1e-3);
    OK(finish(ucp_ep_close_nbx(far, PLAIN)));
    nothing_beyond_the_mask_is_touched();
#if RECENT
    CHECK(!strcmp(ucs_memory_type_names[UCS_MEMORY_TYPE_ROCM], "rocm"));
    OK(finish(ucp_request_alloc(a.worker)));
#endif
    free(text);
    return end();
}
