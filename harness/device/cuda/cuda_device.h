/* Inside the CUDA module, which is loaded only for --gpu. It links harness/base/error.c and
 * nothing else of ours. */
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include "harness/device/cuda_module.h"

typedef struct {
    oh_device device; /* first, so that an oh_device * can be cast */
    int index;
    cublasHandle_t blas;
    cudnnHandle_t dnn;
    void *blas_workspace;
    cudaEvent_t last_lap, next_lap;
    int64_t bytes_of_others; /* in use on the card, but not by this process */
} oh_cuda_device;

/* Makes the device current. Every entry point starts with it. */
oh_status oh_cuda_select(oh_cuda_device *cuda, oh_error *err);

/* Each tells an exhausted card from a library's limit and from a fault; `call` names the call. */
oh_status oh_cuda_check(cudaError_t result, const char *call, oh_error *err);
oh_status oh_cublas_check(cublasStatus_t result, const char *call, oh_error *err);
oh_status oh_cudnn_check(cudnnStatus_t result, const char *call, oh_error *err);

/* Defined in cudnn_window.c and cudnn_norm.c. */
extern const struct oh_window_library *const oh_cudnn_window_library;
extern const struct oh_norm_library *const oh_cudnn_norm_library;

/* device.c */
oh_status oh_cuda_open(int index, oh_device **device, oh_error *err);
/* nvml.c. NVML is optional: without it the figures are -1 and the links unknown. */
void oh_nvml_others(int index, int64_t *bytes, int *processes);
oh_link oh_nvml_link(int first, int second);
/* nvml_library.c, for dlopen. */
extern const char *const oh_nvml_library;
