/* Small macros that the other headers and their clients use. */
#ifndef UCS_COMPILER_DEF_H
#define UCS_COMPILER_DEF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif

#define UCS_BIT(index) (1ul << (index))
#define UCS_MASK(width) ((width) < 64 ? UCS_BIT((width) & 63) - 1 : ~0ul)
#define UCS_BIT_GET(word, index) (((word) & UCS_BIT(index)) != 0)

#define UCS_S_PACKED __attribute__((__packed__))
#define UCS_V_UNUSED __attribute__((__unused__))
#define UCS_V_ALIGNED(bytes) __attribute__((__aligned__(bytes)))
#define UCS_F_MAYBE_UNUSED __attribute__((__unused__))
#define UCS_F_NOINLINE __attribute__((__noinline__))
#define UCS_F_NORETURN __attribute__((__noreturn__))
#define UCS_F_ALWAYS_INLINE inline __attribute__((__always_inline__))

#define UCS_PTR_BYTE_OFFSET(start, bytes) ((void *)((uintptr_t)(start) + (uintptr_t)(bytes)))
#define UCS_PTR_BYTE_DIFF(from, to) ((ptrdiff_t)((uintptr_t)(to) - (uintptr_t)(from)))

#define ucs_likely(condition) __builtin_expect(!!(condition), 1)
#define ucs_unlikely(condition) __builtin_expect(!!(condition), 0)
#define ucs_static_array_size(array) (sizeof(array) / sizeof *(array))
#define ucs_offsetof(type, member) offsetof(type, member)
#define ucs_container_of(inner, type, member) ((type *)((uintptr_t)(inner) - offsetof(type, member)))

#endif
