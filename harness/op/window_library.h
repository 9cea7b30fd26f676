/* Convolution and pooling, as operators describe them to cuDNN. Also compiled by nvcc, because
 * kernels take an oh_window. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "harness/base/error.h"

enum { OH_WINDOW_AXES = 3 };

/* Output o reads the inputs o * stride - pad + k * dilation, for k in 0..kernel-1. */
typedef struct {
    int64_t in, out;
    int64_t kernel, stride, dilation;
    int64_t pad, pad_end; /* negative where the windows leave part of the input out */
} oh_window_axis;

/* Windows slide over X and give Y. A transposed convolution is described by the convolution that
 * it transposes, so its input is Y and its output X. */
typedef struct {
    oh_window_axis axis[OH_WINDOW_AXES]; /* depth, height, width */
    int rank;                            /* the last `rank` axes are real; the others have size 1 */
    bool nhwc;                           /* channels come last, in the filter too */
    bool allows_tf32; /* cuDNN then prefers other algorithms, with other workspaces */
    int64_t batch;
    int64_t channels, filters; /* X's channels and Y's */
    int64_t groups;
} oh_window;

/* The three products of a convolution, by the tensor that each computes from the other two. */
typedef enum { OH_CONV_Y, OH_CONV_X, OH_CONV_FILTER, OH_CONV_PASSES } oh_conv_pass;

/* Dense float32 tensors, or their gradients. */
typedef struct {
    float *x, *filter, *y;
} oh_conv_tensors;

enum { OH_NO_ALGORITHM = -1 };

typedef struct {
    int algorithm; /* cuDNN's number for it */
    int64_t workspace_bytes;
} oh_conv_choice;

typedef enum { OH_POOL_MAX, OH_POOL_AVERAGE, OH_POOL_AVERAGE_WITH_PAD } oh_pool_mode;

struct oh_device;

/* Every call needs tensors that are not empty, and pads both ends of an axis by `pad`. A batch of
 * 2^31 elements or more is split; a single image of that size is OH_LIBRARY_LIMIT. */
struct oh_window_library {
    /* The `forced` algorithm, whatever it needs. If that is OH_NO_ALGORITHM: the library's
     * favourite among those that need at most `limit` bytes, or else OH_NO_ALGORITHM. */
    oh_status (*choose)(struct oh_device *device, const oh_window *window, oh_conv_pass pass,
                        int forced, int64_t limit, oh_conv_choice *choice, oh_error *err);
    /* Overwrites the tensor that `pass` names. */
    oh_status (*convolve)(struct oh_device *device, const oh_window *window, oh_conv_pass pass,
                          oh_conv_choice choice, oh_conv_tensors tensors, void *workspace,
                          oh_error *err);
    oh_status (*pool)(struct oh_device *device, const oh_window *window, oh_pool_mode mode,
                      const float *x, float *y, oh_error *err);
    /* For the two averages only: among tied maxima, cuDNN picks one where Caffe2 takes all. */
    oh_status (*pool_gradient)(struct oh_device *device, const oh_window *window, oh_pool_mode mode,
                               const float *dy, float *dx, oh_error *err);
};
