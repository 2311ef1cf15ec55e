/* The untyped entry points in src/, and the way the typed routines are defined over them. */
#ifndef CULVERT_SHMEM_INTERNAL_H
#define CULVERT_SHMEM_INTERNAL_H

#define CULVERT_SHMEM_LIBRARY
#include <pshmem.h>
#include <stdbool.h>

/* Starts the definition of pNAME, with NAME as a weak alias that a profiling tool can replace. */
#define ROUTINE(RESULT, NAME, PARAMETERS)                           \
    RESULT NAME PARAMETERS __attribute__((weak, alias("p" #NAME))); \
    RESULT p##NAME PARAMETERS

/* Defines shmemNAME, or both that and shmem_ctxNAME. The body follows the parameters, and uses `ctx`. */
#define ONLY(RESULT, NAME, PARAMETERS, ...)    \
    ROUTINE(RESULT, shmem##NAME, PARAMETERS) { \
        shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;   \
        __VA_ARGS__;                           \
    }
#define BOTH(RESULT, NAME, PARAMETERS, ...)     \
    ONLY(RESULT, NAME, PARAMETERS, __VA_ARGS__) \
    ROUTINE(RESULT, shmem_ctx##NAME, (shmem_ctx_t ctx, CULVERT_SHMEM_LIST PARAMETERS)) { __VA_ARGS__; }

/* Inside a routine: its name without the p, for messages. */
#define CALL (__func__ + 1)
#define UNUSED __attribute__((unused))

/* One register holds it, so that a put needs no stack. */
struct culvert_where {
    int pe;
    uint16_t element_size;
    bool implicit;
};

struct culvert_strides {
    ptrdiff_t dest, source;
    size_t block, count, element_size;
};

struct culvert_signal {
    uint64_t *address, value;
    int operation;
};

enum culvert_operator { LOAD, ADD, AND, OR, XOR, SWAP, COMPARE_SWAP };

struct culvert_atomic {
    enum culvert_operator operation;
    bool fetches;
    const void *operand, *expected;
    void *fetched;
};

struct culvert_comparison {
    const void *variables, *values;
    int operation;
    uint8_t width;
    bool is_signed, is_vector;
};

struct culvert_wait_set {
    struct culvert_comparison comparison;
    size_t count;
    const int *status;
    bool waits;
};

struct culvert_triplet {
    int start, stride, size;
};

struct culvert_new_team {
    const shmem_team_config_t *config;
    long mask;
    shmem_team_t *handle;
};

struct culvert_among {
    shmem_team_t team;
    bool is_active_set;
    int start, log_stride, size;
};

struct culvert_arrays {
    void *dest;
    const void *source;
    size_t count, element_size;
};

enum culvert_extent { ALL, INCLUSIVE, EXCLUSIVE };

typedef void culvert_combine(void *left, const void *right, size_t count);

const struct culvert_shmem_context *culvert_load(void);
void culvert_init(const char *call);
bool culvert_is_thread_level(const char *call, int requested);
bool culvert_is_running(void);
void culvert_finalize(const char *call);
void culvert_describe(struct culvert_shmem_state *state);
_Noreturn void culvert_global_exit(int status);
void culvert_check_result(const char *call, void *place);
int culvert_my_pe(const char *call);
int culvert_n_pes(const char *call);
bool culvert_pe_accessible(const char *call, int pe);
bool culvert_addr_accessible(const char *call, const void *address, int pe);
void *culvert_ptr(const char *call, shmem_team_t team, const void *address, int pe);

void *culvert_malloc(const char *call, size_t size);
void *culvert_malloc_with_hints(const char *call, size_t size, long hints);
void *culvert_calloc(const char *call, size_t count, size_t size);
void *culvert_align(const char *call, size_t alignment, size_t size);
void *culvert_realloc(const char *call, void *block, size_t size);
void culvert_free(const char *call, void *block);

int culvert_team_my_pe(const char *call, shmem_team_t team);
int culvert_team_n_pes(const char *call, shmem_team_t team);
bool culvert_team_config(const char *call, shmem_team_t team, long mask, shmem_team_config_t *config);
int culvert_translate(const char *call, shmem_team_t from, int pe, shmem_team_t to);
bool culvert_split_strided(const char *call, shmem_team_t parent, struct culvert_triplet triplet,
                           struct culvert_new_team *team);
bool culvert_split_2d(const char *call, shmem_team_t parent, int xrange, struct culvert_new_team teams[2]);
void culvert_team_destroy(const char *call, shmem_team_t team);

bool culvert_ctx_create(const char *call, shmem_team_t team, long options, shmem_ctx_t *ctx);
bool culvert_ctx_team(const char *call, shmem_ctx_t ctx, shmem_team_t *team);
void culvert_ctx_destroy(const char *call, shmem_ctx_t ctx);
void culvert_session_start(const char *call, shmem_ctx_t ctx, bool has_config, long mask);
void culvert_session_stop(const char *call, shmem_ctx_t ctx);

void culvert_copy(void *dest, const void *source, size_t size);
void culvert_put(const char *call, shmem_ctx_t ctx, void *dest, const void *source, size_t count,
                 struct culvert_where where);
void culvert_get(const char *call, shmem_ctx_t ctx, void *dest, const void *source, size_t count,
                 struct culvert_where where);
void culvert_iput(const char *call, shmem_ctx_t ctx, void *dest, const void *source,
                  const struct culvert_strides *strides, int pe);
void culvert_iget(const char *call, shmem_ctx_t ctx, void *dest, const void *source,
                  const struct culvert_strides *strides, int pe);
void culvert_put_signal(const char *call, shmem_ctx_t ctx, void *dest, const void *source, size_t count,
                        struct culvert_where where, const struct culvert_signal *signal);
void culvert_atomic(const char *call, shmem_ctx_t ctx, const void *dest, const struct culvert_atomic *atomic,
                    struct culvert_where where);

void culvert_fence(const char *call, shmem_ctx_t ctx);
void culvert_quiet(const char *call, shmem_ctx_t ctx);
void culvert_pe_quiet(const char *call, shmem_ctx_t ctx, const int *pes, size_t count);
uint64_t culvert_wait_until(const char *call, const struct culvert_comparison *comparison);
bool culvert_test(const char *call, const struct culvert_comparison *comparison);
bool culvert_all(const char *call, const struct culvert_wait_set *set);
size_t culvert_any(const char *call, const struct culvert_wait_set *set);
size_t culvert_some(const char *call, const struct culvert_wait_set *set, size_t *indices);
uint64_t culvert_signal_fetch(const char *call, const uint64_t *address);
void culvert_set_lock(const char *call, long *lock);
bool culvert_try_lock(const char *call, long *lock);
void culvert_clear_lock(const char *call, long *lock);

typedef const struct culvert_among *culvert_who;
void culvert_barrier_all(const char *call);
void culvert_sync(const char *call, culvert_who who);
void culvert_barrier(const char *call, culvert_who who);
void culvert_broadcast(const char *call, culvert_who who, const struct culvert_arrays *arrays, int root);
void culvert_collect(const char *call, culvert_who who, const struct culvert_arrays *arrays);
void culvert_fcollect(const char *call, culvert_who who, const struct culvert_arrays *arrays);
void culvert_alltoall(const char *call, culvert_who who, const struct culvert_arrays *arrays);
void culvert_alltoalls(const char *call, culvert_who who, const struct culvert_arrays *arrays, ptrdiff_t dst,
                       ptrdiff_t sst);
void culvert_reduce(const char *call, culvert_who who, const struct culvert_arrays *arrays,
                    enum culvert_extent extent, culvert_combine *combine);
size_t culvert_nreduce(const char *call, int nreduce);

#define TEAM (&(struct culvert_among){.team = team})
#define SET (&(struct culvert_among){NULL, true, PE_start, logPE_stride, PE_size})
#define ARRAYS(COUNT, SIZE) (&(struct culvert_arrays){dest, source, COUNT, SIZE})
#define WHERE(SIZE, IMPLICIT) ((struct culvert_where){pe, SIZE, IMPLICIT})

#endif
