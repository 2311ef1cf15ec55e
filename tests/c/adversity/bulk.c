/* Arguments: the bytes to allocate, and how many of them to fill at the next PE. */
#include "../check.h"

#include <sys/resource.h>

int main(int argc, char **argv) {
    CHECK(argc == 3);
    size_t size = atol(argv[1]), used = atol(argv[2]), piece = used < 8 << 20 ? used : 8 << 20;
    begin();
    struct rusage usage;
    char *block = shmem_malloc(size), *source = malloc(piece);
    /* Nothing has been touched, whatever the size. */
    CHECK(block && source && getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < 32 << 10);
    memset(source, me + 1, piece);
    for (size_t done = 0; done < used; done += piece) shmem_putmem(block + done, source, piece, next);
    shmem_barrier_all();
    for (size_t at = 0; at < used; at += 4096) CHECK(block[at] == previous + 1);
    /* Long, and from private memory. */
    shmem_getmem(source, block, piece, previous);
    CHECK(source[piece - 1] == (previous + pes - 1) % pes + 1);
    if (getenv("MUST_MAP")) CHECK(shmem_ptr(block, next));
    return end();
}
