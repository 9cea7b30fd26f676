/* Convolution and pooling, straight from their definitions. */
#include <math.h>
#include <string.h>

#include "harness/base/size.h"
#include "tests/standin/cudnn_tensor.h"

typedef enum { WRITES_Y, WRITES_X, WRITES_FILTER } pass;

/* By algorithm. The favourite takes all of Caffe2's usual limit. */
static const size_t workspaces[] = {0, 4096, 64 << 20};

typedef struct {
    standin_tensor x, y, filter;
    int pad[3], stride[3], dilation[3], groups;
} window;

static bool has_sides(const window *w, int rank, const int *expected) {
    for (int i = 0; i < rank; i++)
        if (expected[i] != w->y.dim[i < 2 ? i : i + 5 - rank]) return false;
    return true;
}

static bool read_filter(cudnnFilterDescriptor_t descriptor, const void *data,
                        standin_tensor *filter, int *rank) {
    cudnnDataType_t type;
    cudnnTensorFormat_t format;
    int dims[5];
    if (cudnnGetFilterNdDescriptor(descriptor, 5, &type, &format, rank, dims) !=
        CUDNN_STATUS_SUCCESS)
        return false;
    *filter = (standin_tensor){{1, 1, 1, 1, 1}, .count = 1, .data = (float *)data};
    for (int i = 0; i < *rank; i++) filter->dim[i < 2 ? i : i + 5 - *rank] = dims[i];
    static const int fastest_first[2][5] = {{4, 3, 2, 1, 0}, {1, 4, 3, 2, 0}};
    for (int i = 0; i < 5; i++) {
        const int axis = fastest_first[format == CUDNN_TENSOR_NHWC][i];
        filter->stride[axis] = filter->count;
        filter->count *= filter->dim[axis];
    }
    return standin_open(data, filter->count * (int64_t)sizeof(float), "a filter");
}

/* Where tap `tap` of output `out` reads; false in the padding. */
static bool tap_position(const window *w, const int64_t *out, const int64_t *tap, int64_t *in) {
    for (int i = 0; i < 3; i++) {
        in[2 + i] = out[2 + i] * w->stride[i] - w->pad[i] + tap[2 + i] * w->dilation[i];
        if (in[2 + i] < 0 || in[2 + i] >= w->x.dim[2 + i]) return false;
    }
    return true;
}

static void scale(const standin_tensor *tensor, float beta) {
    int64_t position[5];
    for (int64_t i = 0; i < tensor->count; i++) {
        float *element = standin_element(tensor, i, position);
        *element = beta == 0 ? 0 : beta * *element;
    }
}

static void convolve(const window *w, pass writes, float alpha, float beta) {
    scale(writes == WRITES_Y ? &w->y : writes == WRITES_X ? &w->x : &w->filter, beta);
    const int64_t taps = w->filter.count / w->filter.dim[0];
    int64_t out[5], tap[5], in[5];
    for (int64_t i = 0; i < w->y.count; i++) {
        float *y = standin_element(&w->y, i, out);
        for (int64_t j = 0; j < taps; j++) {
            float *filter = standin_element(&w->filter, out[1] * taps + j, tap);
            in[0] = out[0];
            in[1] = out[1] / (w->y.dim[1] / w->groups) * w->filter.dim[1] + tap[1];
            if (!tap_position(w, out, tap, in)) continue;
            float *x = standin_at(&w->x, in);
            if (writes == WRITES_Y) *y += alpha * *x * *filter;
            if (writes == WRITES_X) *x += alpha * *y * *filter;
            if (writes == WRITES_FILTER) *filter += alpha * *x * *y;
        }
    }
}

static cudnnStatus_t convolution(cudnnHandle_t handle, pass writes, const void *alpha,
                                 const void *beta, cudnnTensorDescriptor_t x_type, const void *x,
                                 cudnnFilterDescriptor_t filter_type, const void *filter,
                                 cudnnTensorDescriptor_t y_type, const void *y,
                                 cudnnConvolutionDescriptor_t conv, int algorithm, void *workspace,
                                 size_t bytes) {
    window w = {.stride = {1, 1, 1}, .dilation = {1, 1, 1}};
    int rank = 0, axes, expected[5];
    cudnnConvolutionMode_t mode;
    cudnnDataType_t type;
    bool valid = standin_is_cudnn_handle(handle) && x && y && standin_tensor_of(x_type, x, &w.x) &&
                 standin_tensor_of(y_type, y, &w.y) &&
                 read_filter(filter_type, filter, &w.filter, &rank) && algorithm >= 0 &&
                 algorithm < OH_COUNT(workspaces) && bytes >= workspaces[algorithm] &&
                 standin_open(workspace, (int64_t)bytes, "cuDNN's workspace");
    valid = valid &&
            !cudnnGetConvolutionNdDescriptor(conv, rank - 2, &axes, w.pad + (5 - rank),
                                             w.stride + (5 - rank), w.dilation + (5 - rank), &mode,
                                             &type) &&
            mode == CUDNN_CROSS_CORRELATION && !cudnnGetConvolutionGroupCount(conv, &w.groups) &&
            !cudnnGetConvolutionNdForwardOutputDim(conv, x_type, filter_type, rank, expected) &&
            has_sides(&w, rank, expected);
    if (valid && standin_computes())
        convolve(&w, writes, *(const float *)alpha, *(const float *)beta);
    return standin_finish(valid);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t x_type, const void *x,
                                      cudnnFilterDescriptor_t filter_type, const void *filter,
                                      cudnnConvolutionDescriptor_t conv,
                                      cudnnConvolutionFwdAlgo_t algorithm, void *workspace,
                                      size_t bytes, const void *beta,
                                      cudnnTensorDescriptor_t y_type, void *y) {
    return convolution(handle, WRITES_Y, alpha, beta, x_type, x, filter_type, filter, y_type, y,
                       conv, algorithm, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha,
                                           cudnnFilterDescriptor_t filter_type, const void *filter,
                                           cudnnTensorDescriptor_t y_type, const void *y,
                                           cudnnConvolutionDescriptor_t conv,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void *workspace,
                                           size_t bytes, const void *beta,
                                           cudnnTensorDescriptor_t x_type, void *x) {
    return convolution(handle, WRITES_X, alpha, beta, x_type, x, filter_type, filter, y_type, y,
                       conv, algorithm, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha,
                                             cudnnTensorDescriptor_t x_type, const void *x,
                                             cudnnTensorDescriptor_t y_type, const void *y,
                                             cudnnConvolutionDescriptor_t conv,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void *workspace, size_t bytes, const void *beta,
                                             cudnnFilterDescriptor_t filter_type, void *filter) {
    return convolution(handle, WRITES_FILTER, alpha, beta, x_type, x, filter_type, filter, y_type,
                       y, conv, algorithm, workspace, bytes);
}

/* The first that is listed never does, as happens on a card. A lean card needs no workspace. */
static bool applies(int position) {
    return standin_setting("LEAN", 0) ? position == OH_COUNT(workspaces) : position > 0;
}

#define ALGORITHM_CALLS(direction, algorithm_type, result_type, first_type, second_type,           \
                        third_type)                                                                \
    cudnnStatus_t cudnnGetConvolution##direction##Algorithm_v7(                                    \
        cudnnHandle_t handle, first_type a, second_type b, cudnnConvolutionDescriptor_t conv,      \
        third_type c, const int most, int *count, result_type *results) {                          \
        *count = (int)oh_min(most, OH_COUNT(workspaces) + 1);                                      \
        for (int i = 0; i < *count; i++)                                                           \
            results[i] =                                                                           \
                (result_type){OH_COUNT(workspaces) - i,                                            \
                              applies(i) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED};     \
        return standin_finish(standin_is_cudnn_handle(handle) && a && b && c && conv);             \
    }                                                                                              \
    cudnnStatus_t cudnnGetConvolution##direction##WorkspaceSize(                                   \
        cudnnHandle_t handle, first_type a, second_type b, cudnnConvolutionDescriptor_t conv,      \
        third_type c, algorithm_type algorithm, size_t *bytes) {                                   \
        if ((int)algorithm >= OH_COUNT(workspaces)) return CUDNN_STATUS_NOT_SUPPORTED;             \
        *bytes = workspaces[algorithm];                                                            \
        return standin_finish(standin_is_cudnn_handle(handle) && a && b && c && conv);             \
    }

ALGORITHM_CALLS(Forward, cudnnConvolutionFwdAlgo_t, cudnnConvolutionFwdAlgoPerf_t,
                cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t)
ALGORITHM_CALLS(BackwardData, cudnnConvolutionBwdDataAlgo_t, cudnnConvolutionBwdDataAlgoPerf_t,
                cudnnFilterDescriptor_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t)
ALGORITHM_CALLS(BackwardFilter, cudnnConvolutionBwdFilterAlgo_t,
                cudnnConvolutionBwdFilterAlgoPerf_t, cudnnTensorDescriptor_t,
                cudnnTensorDescriptor_t, cudnnFilterDescriptor_t)

static void pool_one(const window *w, cudnnPoolingMode_t mode, bool backward, int64_t index) {
    int64_t out[5], tap[5], in[5], inside = 0;
    float *y = standin_element(&w->y, index, out), largest = -INFINITY, sum = 0;
    in[0] = out[0], in[1] = out[1];
    for (int spreads = 0; spreads <= backward; spreads++) {
        const float divisor =
            (float)(mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING ? w->filter.count : inside);
        for (int64_t j = 0; j < w->filter.count; j++) {
            standin_element(&w->filter, j, tap);
            if (!tap_position(w, out, tap, in)) continue;
            float *x = standin_at(&w->x, in);
            if (spreads) *x += *y / divisor;
            inside++, sum += *x, largest = fmaxf(largest, *x);
        }
    }
    if (backward) return;
    *y = mode == CUDNN_POOLING_MAX
             ? largest
             : sum / (float)(mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING ? w->filter.count
                                                                                 : inside);
}

static cudnnStatus_t pooling(cudnnHandle_t handle, cudnnPoolingDescriptor_t pool, bool backward,
                             const void *alpha, const void *beta, cudnnTensorDescriptor_t x_type,
                             const void *x, cudnnTensorDescriptor_t y_type, const void *y) {
    window w = {.filter = {{1, 1, 1, 1, 1}, .count = 1, .data = (float *)x},
                .stride = {1, 1, 1},
                .dilation = {1, 1, 1}};
    int axes = 0, sides[3], pads[3], strides[3], expected[5];
    cudnnPoolingMode_t mode;
    cudnnNanPropagation_t nans;
    bool valid = standin_is_cudnn_handle(handle) && x && y && standin_tensor_of(x_type, x, &w.x) &&
                 standin_tensor_of(y_type, y, &w.y) &&
                 !cudnnGetPoolingNdDescriptor(pool, 3, &mode, &nans, &axes, sides, pads, strides) &&
                 !(backward && mode == CUDNN_POOLING_MAX) &&
                 !cudnnGetPoolingNdForwardOutputDim(pool, x_type, axes + 2, expected) &&
                 has_sides(&w, axes + 2, expected) && *(const float *)alpha == 1 &&
                 *(const float *)beta == 0;
    for (int i = 0; valid && i < axes; i++) {
        w.filter.count *= w.filter.dim[5 - axes + i] = sides[i];
        w.pad[3 - axes + i] = pads[i];
        w.stride[3 - axes + i] = strides[i];
        valid = pads[i] < sides[i];
    }
    if (valid && standin_computes() && backward) scale(&w.x, 0);
    for (int64_t i = 0, end = valid && standin_computes() ? w.y.count : 0; i < end; i++)
        pool_one(&w, mode, backward, i);
    return standin_finish(valid);
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pool,
                                  const void *alpha, cudnnTensorDescriptor_t x_type, const void *x,
                                  const void *beta, cudnnTensorDescriptor_t y_type, void *y) {
    return pooling(handle, pool, false, alpha, beta, x_type, x, y_type, y);
}

cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pool,
                                   const void *alpha, cudnnTensorDescriptor_t y_type, const void *y,
                                   cudnnTensorDescriptor_t dy_type, const void *dy,
                                   cudnnTensorDescriptor_t x_type, const void *x, const void *beta,
                                   cudnnTensorDescriptor_t dx_type, void *dx) {
    standin_tensor unread;
    if (!x || !y || !standin_tensor_of(y_type, y, &unread) ||
        !standin_tensor_of(x_type, x, &unread))
        return standin_finish(false);
    return pooling(handle, pool, true, alpha, beta, dx_type, dx, dy_type, dy);
}
