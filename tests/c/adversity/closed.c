/* A daemon's standard streams are closed. What it prints must land in none of the library's descriptors. */
#include "../check.h"

#include <errno.h>
#include <fcntl.h>

static long variable = 7;

static int are_all_useless(void) {
    char byte = 1;
    for (int number = 0; number < 3; number++)
        if (write(number, &byte, 1) >= 0 || read(number, &byte, 1) >= 0 || errno != EBADF) return 0;
    return 1;
}

int main(void) {
    int output = fcntl(1, F_DUPFD, 3), errors = fcntl(2, F_DUPFD, 3), sound = 1;
    for (int number = 0; number < 3; number++) close(number);
    begin();
    shmem_ctx_t context;
    sound &= shmem_ctx_create(SHMEM_CTX_PRIVATE, &context) == 0;
    sound &= shmem_ctx_long_g(context, &variable, next) == 7;
    shmem_barrier_all();
    sound &= are_all_useless();
    CHECK(dup2(output, 1) == 1 && dup2(errors, 2) == 2 && sound);
    return end();
}
