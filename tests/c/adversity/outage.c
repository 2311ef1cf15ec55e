/* PEs 0 and 1 play ping-pong while the others finalize. Halfway, PE 0 runs the first argument as a command.
 * With a second, they play on contexts of their own. */
#include "../check.h"

static long ball;

int main(int argc, char **argv) {
    begin();
    shmem_ctx_t context = SHMEM_CTX_DEFAULT;
    CHECK(argc == 2 || shmem_ctx_create(SHMEM_CTX_PRIVATE, &context) == 0);
    for (long round = 1; me < 2 && round <= 20; round++) {
        if (me == 0 && round == 10) CHECK(system(argv[1]) == 0);
        if (me == 0) shmem_ctx_long_atomic_set(context, &ball, round, 1);
        shmem_long_wait_until(&ball, SHMEM_CMP_EQ, round);
        if (me == 1) shmem_ctx_long_atomic_set(context, &ball, round, 0);
    }
    return end();
}
