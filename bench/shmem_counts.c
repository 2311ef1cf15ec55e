/* The mapped accesses of OpenSHMEM, from PE 0 to PE 1, for bench/counts. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <shmem.h>

#include "counted.h"

static long *word, static_word, sum;
static char *block, local_block[64];
static volatile size_t block_size = sizeof local_block;
/* As in a real program, the compiler does not know the target. */
static int target;
static void *volatile allocation;

COUNTED(shmem_p, shmem_long_p(word, i, target))
COUNTED(shmem_p_static, shmem_long_p(&static_word, i, target))
COUNTED(shmem_g, sum += shmem_long_g(word, target))
COUNTED(shmem_fetch_add, sum += shmem_long_atomic_fetch_add(word, 1, target))
COUNTED(shmem_putmem_64, shmem_putmem(block, local_block, block_size, target))
COUNTED(shmem_getmem_64, shmem_getmem(local_block, block, block_size, target))
COUNTED(shmem_quiet, shmem_quiet())
/* Shows that an allocation would be seen. */
COUNTED(control, (allocation = malloc(8), free(allocation)))

int main(void) {
    shmem_init();
    target = shmem_n_pes() - 1;
    word = shmem_calloc(1, sizeof *word), block = shmem_calloc(1, block_size);
    CHECK(target == 1 && word && block);
    for (int call = 0; shmem_my_pe() == 0 && call < CALLS; call++) {
        long last = BURST - 1;
        sum = 0;
        count_shmem_p(), count_shmem_p_static(), count_shmem_g();
        CHECK(sum == BURST * last && shmem_long_g(&static_word, target) == last);
        count_shmem_fetch_add();
        CHECK(shmem_long_g(word, target) == last + BURST);
        memset(local_block, call + 1, block_size);
        count_shmem_putmem_64(), count_shmem_quiet();
        memset(local_block, 0, block_size);
        count_shmem_getmem_64();
        CHECK(filled_with(local_block, (char)(call + 1), block_size));
        count_control();
    }
    shmem_finalize();
    return 0;
}
