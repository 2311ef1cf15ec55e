/* How threads share an object. */
#ifndef UCS_TYPE_THREAD_MODE_H
#define UCS_TYPE_THREAD_MODE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef enum {
    UCS_THREAD_MODE_SINGLE,     /* One thread. */
    UCS_THREAD_MODE_SERIALIZED, /* One at a time. */
    UCS_THREAD_MODE_MULTI,      /* Several at once. */
    UCS_THREAD_MODE_LAST
} ucs_thread_mode_t;

extern const char *ucs_thread_mode_names[];

END_C_DECLS

#endif
