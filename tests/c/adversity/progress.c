/* PE 1 counts on PE 0, which first polls with atomics on itself, and then makes no call at all. */
#include "../check.h"

#define COUNT 5000

int main(void) {
    static long counter;
    begin();
    for (int done = 0; me == 1 && done < 2 * COUNT; done++)
        CHECK(shmem_long_atomic_fetch_inc(&counter, 0) == done);
    while (me == 0 && shmem_long_atomic_fetch(&counter, 0) < COUNT) continue;
    while (me == 0 && __atomic_load_n(&counter, __ATOMIC_ACQUIRE) < 2 * COUNT) continue;
    return end();
}
