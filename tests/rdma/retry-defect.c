/* Usage: retry-defect BYTES SECONDS
 * Shows, with verbs alone, the defect of Soft-RoCE that docs/rdma.md describes: it writes from rxe0 to rxe1, in
 * requests of that length. While packets are lost, requests longer than the MTU end in an error. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NEED(what) ((what) ? (void)0 : (perror(#what), exit(2)))

enum { DEPTH = 32, GID_INDEX = 1, ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };

struct end {
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    union ibv_gid gid;
};

static struct end open_end(struct ibv_device *device, size_t len) {
    struct end end;
    struct ibv_context *context;
    struct ibv_pd *pd;
    NEED(context = ibv_open_device(device));
    NEED(pd = ibv_alloc_pd(context));
    NEED(end.cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0));
    struct ibv_qp_init_attr shape = {
        .send_cq = end.cq, .recv_cq = end.cq, .cap = {DEPTH, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    NEED(end.qp = ibv_create_qp(pd, &shape));
    NEED(end.mr = ibv_reg_mr(pd, calloc(len, 1), len, ACCESS));
    NEED(!ibv_query_gid(context, 1, GID_INDEX, &end.gid));
    return end;
}

static void connect_to(struct ibv_qp *qp, struct end peer) {
    struct ibv_port_attr port;
    NEED(!ibv_query_port(qp->context, 1, &port));
    struct ibv_ah_attr path = {
        .grh = {.dgid = peer.gid, .sgid_index = GID_INDEX, .hop_limit = 1}, .is_global = 1, .port_num = 1};
    struct ibv_qp_attr all = {.port_num = 1, .qp_access_flags = ACCESS, .ah_attr = path, .timeout = 11,
                              .path_mtu = port.active_mtu, .dest_qp_num = peer.qp->qp_num, .retry_cnt = 7};
    all.qp_state = IBV_QPS_INIT;
    NEED(!ibv_modify_qp(qp, &all, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    all.qp_state = IBV_QPS_RTR;
    NEED(!ibv_modify_qp(qp, &all, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                      IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    all.qp_state = IBV_QPS_RTS;
    NEED(!ibv_modify_qp(qp, &all, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                      IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

int main(int argc, char **argv) {
    struct ibv_device **devices = ibv_get_device_list(NULL);
    NEED(argc == 3 && devices && devices[0] && devices[1]);
    unsigned len = atoi(argv[1]);
    struct end from = open_end(devices[0], len), to = open_end(devices[1], len);
    connect_to(from.qp, to);
    connect_to(to.qp, from);
    struct ibv_sge source = {(uintptr_t)from.mr->addr, len, from.mr->lkey};
    struct ibv_send_wr *bad, request = {.sg_list = &source, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE,
                                        .send_flags = IBV_SEND_SIGNALED,
                                        .wr.rdma = {(uintptr_t)to.mr->addr, to.mr->rkey}};
    long posted = 0, done = 0;
    for (time_t end = time(NULL) + atoi(argv[2]); time(NULL) < end;) {
        for (; posted - done < DEPTH; posted++) NEED(!ibv_post_send(from.qp, &request, &bad));
        struct ibv_wc completion;
        if (ibv_poll_cq(from.cq, 1, &completion) < 1) continue;
        if (completion.status != IBV_WC_SUCCESS) {
            printf("write %ld of %u bytes: %s\n", done, len, ibv_wc_status_str(completion.status));
            return 1;
        }
        done++;
    }
    printf("%ld writes of %u bytes\n", done, len);
}
