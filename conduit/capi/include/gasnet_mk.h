/* Memory kinds: segments on NVIDIA's and AMD's GPUs. */
#ifndef CULVERT_GASNET_MK_H
#define CULVERT_GASNET_MK_H

#include "gasnetex.h"

/* HIP's headers have to be told whose GPUs they are for. */
#if defined(GASNET_HAVE_MK_CLASS_HIP) && !defined(__HIP_PLATFORM_AMD__) && !defined(__HIP_PLATFORM_NVIDIA__)
#define __HIP_PLATFORM_AMD__
#endif

GASNETT_BEGIN_EXTERNC

typedef enum { GEX_MK_CLASS_HOST, GEX_MK_CLASS_CUDA_UVA, GEX_MK_CLASS_HIP, GEX_MK_CLASS_ZE } gex_MK_Class_t;

typedef struct {
    uint64_t gex_flags;
    gex_MK_Class_t gex_class;
    union {
        struct {
            int gex_CUdevice;
        } gex_class_cuda_uva;
        struct {
            int gex_hipDevice;
        } gex_class_hip;
        struct {
            void *gex_zeDevice, *gex_zeContext;
            uint32_t gex_zeMemoryOrdinal;
        } gex_class_ze;
    } gex_args;
} gex_MK_Create_args_t;

struct culvert_gex_mk {
    struct culvert_gex_object object_;
    gex_MK_Class_t class_;
};

/* None of these takes GEX_MK_HOST. */
CULVERT_GEX_OBJECT_CALLS(MK)
CULVERT_GEX_QUERY(gex_MK_Class_t, gex_MK_QueryClass, gex_MK_t, class_)
#define gex_MK_QueryClient(kind) ((void)(kind), culvert_gex_the_client)

/* Loads the class's driver. It fails with GASNET_ERR_BAD_ARG if there is none, as for GEX_MK_CLASS_ZE. */
int gex_MK_Create(gex_MK_t *kind, gex_Client_t client, const gex_MK_Create_args_t *args, gex_Flags_t flags);
void gex_MK_Destroy(gex_MK_t kind, gex_Flags_t flags);

GASNETT_END_EXTERNC

#endif
