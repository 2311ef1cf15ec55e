/* The type table. Every typed routine, its declaration and its inline form come from a row here.
 * A table calls X(TYPENAME, TYPE) for each of its rows. Include <shmem.h>, not this file. */
#ifndef CULVERT_SHMEM_TYPES_H
#define CULVERT_SHMEM_TYPES_H

#include <stddef.h>
#include <stdint.h>

#define CULVERT_SHMEM_BITWISE_AMO_TYPES(X) \
    X(uint, unsigned int)                  \
    X(ulong, unsigned long)                \
    X(ulonglong, unsigned long long)       \
    X(int32, int32_t)                      \
    X(int64, int64_t)                      \
    X(uint32, uint32_t)                    \
    X(uint64, uint64_t)

#define CULVERT_SHMEM_STANDARD_AMO_TYPES(X) \
    CULVERT_SHMEM_BITWISE_AMO_TYPES(X)      \
    X(int, int)                             \
    X(long, long)                           \
    X(longlong, long long)                  \
    X(size, size_t)                         \
    X(ptrdiff, ptrdiff_t)

#define CULVERT_SHMEM_EXTENDED_AMO_TYPES(X) \
    CULVERT_SHMEM_STANDARD_AMO_TYPES(X)     \
    X(float, float)                         \
    X(double, double)

#define CULVERT_SHMEM_WAIT_TYPES(X)     \
    CULVERT_SHMEM_STANDARD_AMO_TYPES(X) \
    X(short, short)                     \
    X(ushort, unsigned short)

#define CULVERT_SHMEM_RMA_TYPES(X) \
    CULVERT_SHMEM_WAIT_TYPES(X)    \
    X(float, float)                \
    X(double, double)              \
    X(longdouble, long double)     \
    X(char, char)                  \
    X(schar, signed char)          \
    X(uchar, unsigned char)        \
    X(int8, int8_t)                \
    X(int16, int16_t)              \
    X(uint8, uint8_t)              \
    X(uint16, uint16_t)

/* Reductions over active sets: and, or and xor; max and min; sum and prod. */
#define CULVERT_SHMEM_BITWISE_TO_ALL_TYPES(X) \
    X(short, short)                           \
    X(int, int)                               \
    X(long, long)                             \
    X(longlong, long long)

#define CULVERT_SHMEM_ORDERED_TO_ALL_TYPES(X) \
    CULVERT_SHMEM_BITWISE_TO_ALL_TYPES(X)     \
    X(float, float)                           \
    X(double, double)                         \
    X(longdouble, long double)

#define CULVERT_SHMEM_ARITHMETIC_TO_ALL_TYPES(X) \
    CULVERT_SHMEM_ORDERED_TO_ALL_TYPES(X)        \
    X(complexf, culvert_shmem_complexf)          \
    X(complexd, culvert_shmem_complexd)

/* C++ has these types only as an extension. */
__extension__ typedef float _Complex culvert_shmem_complexf;
__extension__ typedef double _Complex culvert_shmem_complexd;

/* The routines that are named by a size call X(BITS). */
#define CULVERT_SHMEM_RMA_SIZES(X) X(8) X(16) X(32) X(64) X(128)
#define CULVERT_SHMEM_COLLECTIVE_SIZES(X) X(32) X(64)

#endif
