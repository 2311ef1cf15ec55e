/* A tool replaces a routine and reaches the library through the profiling interface. */
#define SHMEM_NO_INLINE
#include "check.h"

#include <pshmem.h>

static int calls;

void shmem_longdouble_p(long double *dest, long double value, int pe) {
    calls++;
    pshmem_longdouble_p(dest, value, pe);
}

int main(void) {
    static long double value;
    char name[SHMEM_MAX_NAME_LEN];
    int major, minor;
    begin();
    shmem_longdouble_p(&value, 1.0L / 3, next);
    shmem_barrier_all();
    CHECK(calls == 1 && value == 1.0L / 3);
    shmem_info_get_name(name);
    shmem_info_get_version(&major, &minor);
    CHECK(!strcmp(name, SHMEM_VENDOR_STRING) && major == SHMEM_MAJOR_VERSION && minor == SHMEM_MINOR_VERSION);
    return end();
}
