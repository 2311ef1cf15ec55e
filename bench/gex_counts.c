/* The mapped accesses of GASNet and its short request, from rank 0 to rank 1, for bench/counts. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "gex_job.h"

#include <gasnet_ratomic.h>

#include "counted.h"

enum { ONE_WAY = FIRST_FREE_HANDLER };

static gex_AD_t domain;
static uint64_t value, *word;
static volatile long arrivals;

static void on_one_way(gex_Token_t token) {
    (void)token;
    arrivals++;
}

COUNTED(gex_put, gex_RMA_PutBlocking(team, last, word, &value, sizeof value, 0))
COUNTED(gex_get, gex_RMA_GetBlocking(team, &value, last, word, sizeof value, 0))
COUNTED(gex_fetch_add, gex_Event_Wait(gex_AD_OpNB_U64(domain, &value, last, word, GEX_OP_FADD, 1, 0, 0)))
COUNTED(gex_request_short, gex_AM_RequestShort0(team, last, ONE_WAY, 0))

int main(int argc, char **argv) {
    join_job(&argc, &argv);
    add_handler(ONE_WAY, (gex_AM_Fn_t)on_one_way, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT);
    gex_AD_Create(&domain, team, GEX_DT_U64, GEX_OP_FADD, 0);
    attach_segment(sizeof *word);
    word = (uint64_t *)theirs;
    for (uint64_t call = 1; me == 0 && call <= CALLS; call++) {
        value = call;
        count_gex_put();
        value = 0;
        count_gex_get();
        CHECK(value == call);
        count_gex_fetch_add();
        CHECK(value == call + BURST - 1);
        /* Its answer shows that the ring is empty. */
        ping(last);
        count_gex_request_short();
    }
    if (me == last) GASNET_BLOCKUNTIL(arrivals == CALLS * BURST);
    leave_job();
    return 0;
}
