/* Batch norm and softmax from a device's library. All tensors are float32 and not empty. */
#pragma once

#include "harness/op/device.h"

typedef struct {
    int64_t images, channels, positions; /* positions: the product of the spatial axes */
    bool nhwc;
    float epsilon;
    const float *x, *scale;
} oh_batch_norm;

/* Softmax runs along the middle axis of outer x length x inner. */
typedef struct {
    int64_t outer, length, inner;
    bool logarithm;
} oh_softmax;

/* What the `takes_` functions refuse, the operator computes with its own kernels. */
struct oh_norm_library {
    bool (*takes_batch_norm)(const oh_batch_norm *norm);
    oh_status (*batch_norm_infer)(oh_device *device, const oh_batch_norm *norm, const float *bias,
                                  const float *mean, const float *variance, float *y,
                                  oh_error *err);
    /* Writes the batch's mean and 1 / sqrt(biased variance + epsilon). `y` is not `x`. */
    oh_status (*batch_norm_train)(oh_device *device, const oh_batch_norm *norm, const float *bias,
                                  float *mean, float *inverse_std, float *y, oh_error *err);
    oh_status (*batch_norm_backward)(oh_device *device, const oh_batch_norm *norm,
                                     const float *mean, const float *inverse_std, const float *dy,
                                     float *dx, float *dscale, float *dbias, oh_error *err);

    bool (*takes_softmax)(const oh_softmax *softmax);
    oh_status (*softmax)(oh_device *device, const oh_softmax *softmax, const float *x, float *y,
                         oh_error *err);
    oh_status (*softmax_backward)(oh_device *device, const oh_softmax *softmax, const float *y,
                                  const float *dy, float *dx, oh_error *err);
};
