/* Rank 1 has entered the barrier that rank 0 waits in, and the others have not. */
#include "../gasnet/client.h"

#include <unistd.h>

static volatile int never;

static void ignore(gex_Token_t token) { (void)token; }

int main(void) {
    gex_AM_Entry_t handler = {.gex_fnptr = ignore, .gex_flags = GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST};
    start(0, &handler, 1);
    if (me == 0) puts("stuck"), fflush(stdout), barrier();
    if (me == 1 && gex_Coll_BarrierNB(world, 0)) GASNET_BLOCKUNTIL(never);
    if (me == 2)
        for (;;) gex_AM_RequestShort0(world, 3, handler.gex_index, 0);
    for (;;) pause();
}
