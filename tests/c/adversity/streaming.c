/* PE 0 prints a line, and puts to PE 1 for as many rounds as the first argument says. With a second
 * argument, PE 1 is stopped for so many seconds at first, and its connection fills up. */
#include "../check.h"

#include <signal.h>

#define SIZE (32 << 20)

int main(int argc, char **argv) {
    begin();
    char *block = shmem_calloc(SIZE, 1), wake[80];
    if (me == 1 && argc > 2) {
        snprintf(wake, sizeof wake, "(sleep %s; kill -CONT %d) &", argv[2], getpid());
        CHECK(system(wake) == 0 && raise(SIGSTOP) == 0);
    }
    if (me == 0) {
        puts("streaming"), fflush(stdout), usleep(500000);
        for (long round = atol(argv[1]); round > 0; round--)
            shmem_putmem(block, block, SIZE, 1), shmem_quiet();
    }
    shmem_barrier_all();
    return end();
}
