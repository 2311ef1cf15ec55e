/* PEs 0 and 1 play ping-pong while the others finalize. Halfway, PE 0 runs the argument as a command. */
#include "../check.h"

static long ball;

int main(int argc, char **argv) {
    CHECK(argc == 2);
    begin();
    for (long round = 1; me < 2 && round <= 20; round++) {
        if (me == 0 && round == 10) CHECK(system(argv[1]) == 0);
        if (me == 0) shmem_long_atomic_set(&ball, round, 1);
        shmem_long_wait_until(&ball, SHMEM_CMP_EQ, round);
        if (me == 1) shmem_long_atomic_set(&ball, round, 0);
    }
    return end();
}
