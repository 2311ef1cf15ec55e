/* The untyped entry points in src/lib.rs, and the way the typed routines are defined over them. */
#ifndef CULVERT_SHMEM_INTERNAL_H
#define CULVERT_SHMEM_INTERNAL_H

#include <pshmem.h>
#include <stdbool.h>

/* Starts the definition of pNAME, with NAME as a weak alias that a profiling tool can replace. */
#define ROUTINE(RESULT, NAME, PARAMETERS) ROUTINE_EXPANDED(RESULT, NAME, PARAMETERS)
#define ROUTINE_EXPANDED(RESULT, NAME, PARAMETERS)                  \
    RESULT NAME PARAMETERS __attribute__((weak, alias("p" #NAME))); \
    RESULT p##NAME PARAMETERS

/* Inside a routine: its name without the p, for messages. */
#define CALL (__func__ + 1)

struct culvert_strides {
    ptrdiff_t dest, source;
    size_t count, element_size;
};

enum culvert_operator { LOAD, ADD, AND, OR, XOR, SWAP, COMPARE_SWAP };

struct culvert_atomic {
    enum culvert_operator operation;
    size_t width;
    const void *operand, *expected;
    void *fetched;
};

struct culvert_comparison {
    const void *variable;
    uint64_t value;
    int operation;
    uint8_t width;
    bool is_signed;
};

struct culvert_active_set {
    int start, log_stride, size;
};

typedef void culvert_combine(void *left, const void *right, size_t count);

void culvert_load(void);
void culvert_init(const char *call);
void culvert_finalize(const char *call);
void culvert_describe(struct culvert_shmem_state *state);
_Noreturn void culvert_global_exit(int status);
int culvert_my_pe(const char *call);
int culvert_n_pes(const char *call);
bool culvert_pe_accessible(const char *call, int pe);
bool culvert_addr_accessible(const char *call, const void *address, int pe);
void *culvert_ptr(const char *call, const void *address, int pe);

void *culvert_allocate(const char *call, size_t count, size_t size, bool zeroed);
void culvert_free(const char *call, void *block);

void culvert_put(const char *call, void *dest, const void *source, size_t count, size_t size, int pe);
void culvert_put_nbi(const char *call, void *dest, const void *source, size_t count, size_t size, int pe);
void culvert_get(const char *call, void *dest, const void *source, size_t count, size_t size, int pe);
void culvert_get_nbi(const char *call, void *dest, const void *source, size_t count, size_t size, int pe);
void culvert_iput(const char *call, void *dest, const void *source, struct culvert_strides strides, int pe);
void culvert_iget(const char *call, void *dest, const void *source, struct culvert_strides strides, int pe);
void culvert_atomic(const char *call, const void *dest, const struct culvert_atomic *atomic, int pe, bool implicit);

void culvert_fence(const char *call);
void culvert_quiet(const char *call);
void culvert_wait_until(const char *call, const struct culvert_comparison *comparison);
bool culvert_test(const char *call, const struct culvert_comparison *comparison);
void culvert_set_lock(const char *call, long *lock);
bool culvert_try_lock(const char *call, long *lock);
void culvert_clear_lock(const char *call, long *lock);

void culvert_barrier_all(const char *call);
void culvert_sync_all(const char *call);
void culvert_barrier(const char *call, struct culvert_active_set set);
void culvert_broadcast(const char *call, struct culvert_active_set set, void *dest, const void *source, size_t count,
                       size_t size, int root);
void culvert_alltoall(const char *call, struct culvert_active_set set, void *dest, const void *source, size_t count,
                      size_t size);
void culvert_reduce(const char *call, struct culvert_active_set set, void *dest, const void *source, int count,
                    size_t size, culvert_combine *combine);

#endif
