/* Sets of CPUs. A number that is out of range is in no set. */
#ifndef UCS_TYPE_CPU_SET_H
#define UCS_TYPE_CPU_SET_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef unsigned long ucs_cpu_mask_t;

#define UCS_CPU_SETSIZE 1024
#define UCS_NCPUBITS (sizeof(ucs_cpu_mask_t) * 8)

typedef struct {
    ucs_cpu_mask_t ucs_bits[UCS_CPU_SETSIZE / UCS_NCPUBITS];
} ucs_cpu_set_t;

static inline int ucs_cpu_is_set(int cpu, const ucs_cpu_set_t *set) {
    size_t index = (size_t)cpu;
    return index < UCS_CPU_SETSIZE && UCS_BIT_GET(set->ucs_bits[index / UCS_NCPUBITS], index % UCS_NCPUBITS);
}

static inline void culvert_cpu_assign(size_t index, ucs_cpu_set_t *set, int is_member) {
    if (index < UCS_CPU_SETSIZE && ucs_cpu_is_set((int)index, set) != is_member)
        set->ucs_bits[index / UCS_NCPUBITS] ^= UCS_BIT(index % UCS_NCPUBITS);
}

#define UCS_CPU_ZERO(set) ((void)__builtin_memset((set), 0, sizeof(ucs_cpu_set_t)))
#define UCS_CPU_SET(cpu, set) culvert_cpu_assign((size_t)(cpu), (set), 1)
#define UCS_CPU_CLR(cpu, set) culvert_cpu_assign((size_t)(cpu), (set), 0)

END_C_DECLS

#endif
