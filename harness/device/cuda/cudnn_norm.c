/* Batch norm and softmax. */
#include "harness/device/cuda/cuda_device.h"
#include "harness/op/norm_library.h"

#define CUDNN(call, ...) OH_TRY(oh_cudnn_check(call(__VA_ARGS__), #call, err))

enum { MOST_IMAGES = 65535 }; /* above it, some versions fail in inference */

static const float one = 1, zero = 0;

/* Calls are made one at a time, so one pair of descriptors serves them all. */
static cudnnTensorDescriptor_t values, statistics;

static oh_status describe(oh_device *device, bool nhwc, int64_t images, int64_t channels,
                          int64_t positions, oh_error *err) {
    OH_TRY(oh_cuda_select((oh_cuda_device *)device, err));
    device->last_library = "cuDNN";
    if (!values) CUDNN(cudnnCreateTensorDescriptor, &values);
    if (!statistics) CUDNN(cudnnCreateTensorDescriptor, &statistics);
    CUDNN(cudnnSetTensor4dDescriptor, values, nhwc ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
          CUDNN_DATA_FLOAT, (int)images, (int)channels, (int)positions, 1);
    CUDNN(cudnnDeriveBNTensorDescriptor, statistics, values, CUDNN_BATCHNORM_SPATIAL);
    return OH_OK;
}

static cudnnHandle_t handle_of(const oh_device *device) {
    return ((const oh_cuda_device *)device)->dnn;
}

static bool takes_batch_norm(const oh_batch_norm *n) {
    return n->images <= MOST_IMAGES && n->images * n->positions > 1 &&
           n->epsilon >= CUDNN_BN_MIN_EPSILON &&
           n->images * n->channels * n->positions <= INT32_MAX;
}

static oh_status infer(oh_device *device, const oh_batch_norm *n, const float *bias,
                       const float *mean, const float *variance, float *y, oh_error *err) {
    OH_TRY(describe(device, n->nhwc, n->images, n->channels, n->positions, err));
    CUDNN(cudnnBatchNormalizationForwardInference, handle_of(device), CUDNN_BATCHNORM_SPATIAL, &one,
          &zero, values, n->x, values, y, statistics, n->scale, bias, mean, variance, n->epsilon);
    return OH_OK;
}

static oh_status train(oh_device *device, const oh_batch_norm *n, const float *bias, float *mean,
                       float *inverse_std, float *y, oh_error *err) {
    OH_TRY(describe(device, n->nhwc, n->images, n->channels, n->positions, err));
    CUDNN(cudnnBatchNormalizationForwardTraining, handle_of(device), CUDNN_BATCHNORM_SPATIAL, &one,
          &zero, values, n->x, values, y, statistics, n->scale, bias, 0, NULL, NULL, n->epsilon,
          mean, inverse_std);
    return OH_OK;
}

static oh_status backward(oh_device *device, const oh_batch_norm *n, const float *mean,
                          const float *inverse_std, const float *dy, float *dx, float *dscale,
                          float *dbias, oh_error *err) {
    OH_TRY(describe(device, n->nhwc, n->images, n->channels, n->positions, err));
    CUDNN(cudnnBatchNormalizationBackward, handle_of(device), CUDNN_BATCHNORM_SPATIAL, &one, &zero,
          &one, &zero, values, n->x, values, dy, values, dx, statistics, n->scale, dscale, dbias,
          n->epsilon, mean, inverse_std);
    return OH_OK;
}

static bool takes_softmax(const oh_softmax *s) {
    return s->outer * s->length * s->inner <= INT32_MAX;
}

static cudnnSoftmaxAlgorithm_t algorithm_of(const oh_softmax *s) {
    return s->logarithm ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE;
}

static oh_status softmax(oh_device *device, const oh_softmax *s, const float *x, float *y,
                         oh_error *err) {
    OH_TRY(describe(device, false, s->outer, s->length, s->inner, err));
    CUDNN(cudnnSoftmaxForward, handle_of(device), algorithm_of(s), CUDNN_SOFTMAX_MODE_CHANNEL, &one,
          values, x, &zero, values, y);
    return OH_OK;
}

static oh_status softmax_backward(oh_device *device, const oh_softmax *s, const float *y,
                                  const float *dy, float *dx, oh_error *err) {
    OH_TRY(describe(device, false, s->outer, s->length, s->inner, err));
    CUDNN(cudnnSoftmaxBackward, handle_of(device), algorithm_of(s), CUDNN_SOFTMAX_MODE_CHANNEL,
          &one, values, y, values, dy, &zero, values, dx);
    return OH_OK;
}

static const struct oh_norm_library library = {takes_batch_norm, infer,   train,           backward,
                                               takes_softmax,    softmax, softmax_backward};
const struct oh_norm_library *const oh_cudnn_norm_library = &library;
