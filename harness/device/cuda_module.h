/* The one table that the CUDA module exports. The module is loaded only when a GPU is asked for,
 * so the program starts at once and runs without a driver. */
#pragma once

#include "harness/op/device.h"

enum { OH_CUDA_MODULE_VERSION = 3 };

typedef struct {
    char name[256];
    int compute_capability;
    int64_t total_bytes;  /* what CUDA can use */
    int64_t others_bytes; /* held by other processes; -1: unknown */
    int other_processes;  /* that can be seen */
} oh_gpu_facts;

/* NVLink, or the nearest common ancestor of two GPUs, from the best link to the worst. */
typedef enum {
    OH_LINK_UNKNOWN,
    OH_LINK_NV,
    OH_LINK_PIX,
    OH_LINK_PXB,
    OH_LINK_PHB,
    OH_LINK_NODE,
    OH_LINK_SYS
} oh_link;

typedef struct {
    int version;
    const char *ophunt_version; /* kernels must be those of the program */
    oh_status (*count)(int *count, oh_error *err);
    /* Creates no context. */
    oh_status (*describe)(int index, oh_gpu_facts *facts, oh_error *err);
    oh_link (*link)(int first, int second);
    oh_status (*open)(int index, oh_device **device, oh_error *err);
    /* As 13000 for CUDA 13.0 and 91900 for cuDNN 9.19.0. */
    void (*versions)(int *driver, int *runtime, int *cudnn);
} oh_cuda_module;

/* The module's file name, which the executable chooses. */
void oh_cuda_use_module(const char *file_name);
/* Looks beside the executable, then in the installation. Fails if there is no GPU. */
oh_status oh_cuda_load(const oh_cuda_module **module, int *gpu_count, oh_error *err);
