/* Set-up, queries and the symmetric heap. */
#include <string.h>

#include "internal.h"

struct culvert_shmem_state culvert_shmem_state_v1;

/* Before the program's own constructors, even when linked into it. */
__attribute__((constructor(101))) static void load(void) { culvert_load(); }

ROUTINE(void, shmem_init, (void)) {
    culvert_init(CALL);
    culvert_describe(&culvert_shmem_state_v1);
}

ROUTINE(void, shmem_finalize, (void)) {
    culvert_shmem_state_v1 = (struct culvert_shmem_state){0};
    culvert_finalize(CALL);
    culvert_describe(&culvert_shmem_state_v1);
}

ROUTINE(void, shmem_global_exit, (int status)) { culvert_global_exit(status); }
ROUTINE(int, shmem_my_pe, (void)) { return culvert_my_pe(CALL); }
ROUTINE(int, shmem_n_pes, (void)) { return culvert_n_pes(CALL); }
ROUTINE(int, shmem_pe_accessible, (int pe)) { return culvert_pe_accessible(CALL, pe); }
ROUTINE(int, shmem_addr_accessible, (const void *addr, int pe)) { return culvert_addr_accessible(CALL, addr, pe); }
ROUTINE(void *, shmem_ptr, (const void *dest, int pe)) { return culvert_ptr(CALL, dest, pe); }

ROUTINE(void, shmem_info_get_version, (int *major, int *minor)) {
    *major = SHMEM_MAJOR_VERSION;
    *minor = SHMEM_MINOR_VERSION;
}

ROUTINE(void, shmem_info_get_name, (char *name)) { strcpy(name, SHMEM_VENDOR_STRING); }

ROUTINE(void *, shmem_malloc, (size_t size)) { return culvert_allocate(CALL, 1, size, false); }
ROUTINE(void *, shmem_calloc, (size_t count, size_t size)) { return culvert_allocate(CALL, count, size, true); }
ROUTINE(void, shmem_free, (void *ptr)) {
    if (ptr) culvert_free(CALL, ptr);
}
