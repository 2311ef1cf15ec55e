/* The machine with no library, against size: floor.c's loops, timed as the sweeps are. */
#define _GNU_SOURCE
#include "sweep.h"

#define median_ns brief_median_ns
#define main fixed_sizes
#include "floor.c"
#undef main

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    /* Its rows have the latency of a cache line, and it leaves the buffers and the CPUs set up. */
    fixed_sizes(1, argv);
    CHECK(largest <= BIG);
    for (size_t i = 0; i < size_count; i++) {
        bytes = sizes[i];
        print_row(row_name("copy"), brief_median_ns(copy));
        measure_socket(row_name("tcp"), SOCK_STREAM, bytes, 0);
    }
    return 0;
}
