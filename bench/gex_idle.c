/* The round trip of a short active message, beside idle ranks. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "gex_job.h"
#include "idle.h"

enum { FINISH = FIRST_FREE_HANDLER };

static volatile int finished;

static void on_finish(gex_Token_t token) {
    (void)token;
    finished = 1;
}

static double round_trip(long n) {
    double started = now_ns();
    for (long i = 0; i < n; i++) ping(1);
    return now_ns() - started;
}

int main(int argc, char **argv) {
    join_job(&argc, &argv);
    add_handler(FINISH, (gex_AM_Fn_t)on_finish, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT);
    attach_segment(0);
    if (me >= ACTIVE) ping(0), ping(1);
    wait_for_all();
    if (me < ACTIVE) pin_rank(me, ACTIVE), usleep(SETTLING_US);
    if (me == 0) {
        print_row("am_short_rtt", median_ns(round_trip));
        for (gex_Rank_t rank = 1; rank < ranks; rank++) gex_AM_RequestShort0(team, rank, FINISH, 0);
    } else if (me == 1) {
        GASNET_BLOCKUNTIL(finished);
    } else if (idles_asleep(argc, argv)) {
        while (!finished) usleep(NAP_US), gasnet_AMPoll();
    }
    leave_job();
    return 0;
}
