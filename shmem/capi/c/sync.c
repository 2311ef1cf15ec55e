/* Ordering, waiting and locks. */
#include "internal.h"

ROUTINE(void, shmem_fence, (void)) { culvert_fence(CALL); }
ROUTINE(void, shmem_quiet, (void)) { culvert_quiet(CALL); }

#define COMPARISON(TYPE) (&(struct culvert_comparison){ivar, (uint64_t)cmp_value, cmp, sizeof(TYPE), (TYPE)-1 < 1})

#define WAIT(NAME, TYPE)                                                              \
    ROUTINE(void, shmem_##NAME##_wait_until, (TYPE *ivar, int cmp, TYPE cmp_value)) { \
        culvert_wait_until(CALL, COMPARISON(TYPE));                                   \
    }                                                                                 \
    ROUTINE(int, shmem_##NAME##_test, (TYPE *ivar, int cmp, TYPE cmp_value)) {        \
        return culvert_test(CALL, COMPARISON(TYPE));                                  \
    }
CULVERT_SHMEM_WAIT_TYPES(WAIT)

ROUTINE(void, shmem_set_lock, (long *lock)) { culvert_set_lock(CALL, lock); }
ROUTINE(int, shmem_test_lock, (long *lock)) { return !culvert_try_lock(CALL, lock); }
ROUTINE(void, shmem_clear_lock, (long *lock)) { culvert_clear_lock(CALL, lock); }
