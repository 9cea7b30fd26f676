/* What operators and runtimes need from a device: raw memory, kernels and libraries. */
#pragma once

#include "harness/base/size.h"
#include "harness/op/kernel.h"

/* C = alpha * op(A) * op(B) + beta * C, row-major float32: op(A) is m x k and op(B) is k x n.
 * With beta 0, C need not be initialised. */
typedef struct {
    const float *a, *b;
    float *c;
    bool transpose_a, transpose_b;
    int64_t m, n, k;
    float alpha, beta;
    int64_t lda, ldb, ldc;                /* row lengths; 0: as the matrix is stored, dense */
    int64_t batch;                        /* 0 means 1 */
    int64_t stride_a, stride_b, stride_c; /* elements between matrices of a batch */
} oh_gemm;

typedef enum { OH_TO_DEVICE, OH_TO_HOST, OH_WITHIN_DEVICE } oh_direction;

typedef struct oh_device oh_device;

struct oh_device {
    bool computes;    /* false for sim: addresses have no memory behind them, and nothing runs */
    bool host_memory; /* host code may read its addresses */
    /* OH_DEVICE_OOM leaves the device usable. */
    oh_status (*alloc)(oh_device *device, int64_t bytes, void **address, oh_error *err);
    void (*release)(oh_device *device, void *address);
    oh_status (*copy)(oh_device *device, void *to, const void *from, int64_t bytes,
                      oh_direction direction, oh_error *err);
    oh_status (*zero)(oh_device *device, void *address, int64_t bytes, oh_error *err);
    /* `cost` is the rough number of operations in one work item. */
    oh_status (*launch)(oh_device *device, const oh_kernel *kernel, int64_t count, int64_t cost,
                        const void *args, oh_error *err);
    /* Gets no empty product, and no defaulted field. */
    oh_status (*gemm)(oh_device *device, const oh_gemm *gemm, oh_error *err);
    /* Waits for the kernels, so that a fault is blamed on the right operator. */
    oh_status (*finish)(oh_device *device, oh_error *err);
    /* What the driver charges to this process, context included. NULL without a driver. */
    oh_status (*measure)(oh_device *device, int64_t *bytes, oh_error *err);
    /* The seconds since the last lap, by the device's own clock, once its kernels have ended. */
    oh_status (*lap)(oh_device *device, double *seconds, oh_error *err);
    void (*close)(oh_device *device);
    const char *last_library; /* "cuDNN": the last one to be called, until a reader clears it */
    /* cuDNN. NULL on a device without it, where operators use their own kernels. */
    const struct oh_window_library *window_library; /* convolution and pooling */
    const struct oh_norm_library *norm_library;     /* batch norm and softmax */
};
