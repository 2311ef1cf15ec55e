/* Prints its process id and, unless it has an argument, waits for the end of the input. Only then does it
 * communicate, on a context that needs connections of its own. */
#include "check.h"

static long word;

int main(int count, char **arguments) {
    shmem_ctx_t context;
    (void)arguments;
    alarm(100);
    begin();
    printf("%d\n", (int)getpid());
    fflush(stdout);
    while (count == 1 && getchar() != EOF) continue;
    shmem_barrier_all();
    CHECK(shmem_ctx_create(0, &context) == 0);
    shmem_ctx_long_p(context, &word, me + 1, next);
    shmem_ctx_destroy(context);
    shmem_barrier_all();
    CHECK(word == previous + 1);
    return end();
}
