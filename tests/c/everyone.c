/* Every PE reaches every other at once. */
#include "check.h"

int main(void) {
    static long total, seen[256];
    begin();
    CHECK(pes <= 256);
    for (int pe = 0; pe < pes; pe++) shmem_long_atomic_fetch_add_nbi(&seen[pe], &total, me, pe);
    shmem_barrier_all();
    CHECK(total == (long)pes * (pes - 1) / 2);
    return end();
}
