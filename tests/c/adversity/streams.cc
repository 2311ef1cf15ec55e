// Output that only the exit handlers of C++ would flush.
#include <iostream>
#include <shmem.h>

int main() {
    std::ios::sync_with_stdio(false);
    shmem_init();
    std::cout << shmem_my_pe() << '\n';
    std::clog << "log\n";
    shmem_barrier_all();
    if (shmem_my_pe() == 1) shmem_global_exit(7);
    shmem_barrier_all();
}
