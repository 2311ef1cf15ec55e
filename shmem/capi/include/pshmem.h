/* The profiling interface: every shmem_NAME is a weak symbol, and pshmem_NAME is the routine behind it.
 * Include this before <shmem.h>. A tool sees the calls of a program only if that program includes this
 * header too, or is compiled with -DSHMEM_NO_INLINE. */
#ifndef CULVERT_PSHMEM_H
#define CULVERT_PSHMEM_H

#ifndef SHMEM_NO_INLINE
#define SHMEM_NO_INLINE
#endif
#include "shmem.h"

#endif
