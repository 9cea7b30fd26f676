/* Convolution and pooling, through the calls that cuDNN 9 has deprecated but still serves. */
#include "harness/device/cuda/cuda_device.h"
#include "harness/op/window_library.h"

#define CUDNN(call, ...) OH_TRY(oh_cudnn_check(call(__VA_ARGS__), #call, err))

enum { MOST_ALGORITHMS = 16, MOST_DIMS = 2 + OH_WINDOW_AXES };

static const float one = 1, zero = 0;

typedef struct {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t conv;
    cudnnPoolingDescriptor_t pool;
    int rank;                 /* spatial axes: 2 or 3 */
    int64_t x_image, y_image; /* elements */
    int64_t chunk;            /* images that one call can take */
    int in[OH_WINDOW_AXES], out[OH_WINDOW_AXES], kernel[OH_WINDOW_AXES], stride[OH_WINDOW_AXES],
        pad[OH_WINDOW_AXES], dilation[OH_WINDOW_AXES];
} problem;

static void close_problem(const problem *p) {
    if (p->x) cudnnDestroyTensorDescriptor(p->x);
    if (p->y) cudnnDestroyTensorDescriptor(p->y);
    if (p->filter) cudnnDestroyFilterDescriptor(p->filter);
    if (p->conv) cudnnDestroyConvolutionDescriptor(p->conv);
    if (p->pool) cudnnDestroyPoolingDescriptor(p->pool);
}

static oh_status open_problem(oh_device *device, const oh_window *window, problem *p,
                              oh_error *err) {
    *p = (problem){((oh_cuda_device *)device)->dnn, .rank = (int)oh_max(window->rank, 2),
                   .x_image = window->channels, .y_image = window->filters};
    OH_TRY(oh_cuda_select((oh_cuda_device *)device, err));
    device->last_library = "cuDNN";
    for (int i = 0; i < p->rank; i++) {
        const oh_window_axis *axis = &window->axis[OH_WINDOW_AXES - p->rank + i];
        p->x_image = oh_size_mul(p->x_image, axis->in);
        p->y_image = oh_size_mul(p->y_image, axis->out);
        p->in[i] = (int)axis->in, p->out[i] = (int)axis->out, p->kernel[i] = (int)axis->kernel;
        p->stride[i] = (int)axis->stride, p->pad[i] = (int)axis->pad,
        p->dilation[i] = (int)axis->dilation;
    }
    p->chunk = oh_min(window->batch, INT32_MAX / oh_max(p->x_image, p->y_image));
    if (!p->chunk)
        return oh_fail(err, OH_LIBRARY_LIMIT,
                       "cuDNN takes no image of 2^31 elements or more; try --no-cudnn");
    CUDNN(cudnnCreateTensorDescriptor, &p->x);
    CUDNN(cudnnCreateTensorDescriptor, &p->y);
    return OH_OK;
}

static oh_status describe_tensor(cudnnTensorDescriptor_t tensor, int rank, bool nhwc,
                                 int64_t images, int64_t channels, const int *sides,
                                 oh_error *err) {
    int dims[MOST_DIMS] = {(int)images, (int)channels}, strides[MOST_DIMS],
        step = nhwc ? (int)channels : 1;
    for (int i = rank - 1; i >= 0; i--) {
        dims[2 + i] = sides[i];
        strides[2 + i] = step;
        step *= sides[i];
    }
    strides[1] = nhwc ? 1 : step;
    strides[0] = nhwc ? step : step * (int)channels;
    CUDNN(cudnnSetTensorNdDescriptor, tensor, CUDNN_DATA_FLOAT, 2 + rank, dims, strides);
    return OH_OK;
}

static oh_status set_images(const problem *p, const oh_window *window, int64_t images,
                            oh_error *err) {
    OH_TRY(describe_tensor(p->x, p->rank, window->nhwc, images, window->channels, p->in, err));
    return describe_tensor(p->y, p->rank, window->nhwc, images, window->filters, p->out, err);
}

static oh_status open_convolution(oh_device *device, const oh_window *window, problem *p,
                                  oh_error *err) {
    OH_TRY(open_problem(device, window, p, err));
    int dims[MOST_DIMS] = {(int)window->filters, (int)(window->channels / window->groups)};
    memcpy(dims + 2, p->kernel, sizeof p->kernel);
    CUDNN(cudnnCreateFilterDescriptor, &p->filter);
    CUDNN(cudnnSetFilterNdDescriptor, p->filter, CUDNN_DATA_FLOAT,
          window->nhwc ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW, 2 + p->rank, dims);
    CUDNN(cudnnCreateConvolutionDescriptor, &p->conv);
    CUDNN(cudnnSetConvolutionNdDescriptor, p->conv, p->rank, p->pad, p->stride, p->dilation,
          CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    CUDNN(cudnnSetConvolutionGroupCount, p->conv, (int)window->groups);
    CUDNN(cudnnSetConvolutionMathType, p->conv,
          window->allows_tf32 ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH);
    return set_images(p, window, p->chunk, err);
}

/* cuDNN's heuristic order, of those algorithms that apply. */
static oh_status rank_algorithms(const problem *p, oh_conv_pass pass, int *algorithms, int *count,
                                 oh_error *err) {
    cudnnConvolutionFwdAlgoPerf_t forward[MOST_ALGORITHMS];
    cudnnConvolutionBwdDataAlgoPerf_t data[MOST_ALGORITHMS];
    cudnnConvolutionBwdFilterAlgoPerf_t filter[MOST_ALGORITHMS];
    int listed = 0;
    if (pass == OH_CONV_Y)
        CUDNN(cudnnGetConvolutionForwardAlgorithm_v7, p->handle, p->x, p->filter, p->conv, p->y,
              MOST_ALGORITHMS, &listed, forward);
    else if (pass == OH_CONV_X)
        CUDNN(cudnnGetConvolutionBackwardDataAlgorithm_v7, p->handle, p->filter, p->y, p->conv,
              p->x, MOST_ALGORITHMS, &listed, data);
    else
        CUDNN(cudnnGetConvolutionBackwardFilterAlgorithm_v7, p->handle, p->x, p->y, p->conv,
              p->filter, MOST_ALGORITHMS, &listed, filter);
    for (int i = 0; i < listed; i++)
        if ((pass == OH_CONV_Y   ? forward[i].status
             : pass == OH_CONV_X ? data[i].status
                                 : filter[i].status) == CUDNN_STATUS_SUCCESS)
            algorithms[(*count)++] = pass == OH_CONV_Y   ? (int)forward[i].algo
                                     : pass == OH_CONV_X ? (int)data[i].algo
                                                         : (int)filter[i].algo;
    return OH_OK;
}

/* The heuristic's own figure can differ from this one. */
static oh_status workspace_of(const problem *p, oh_conv_pass pass, int algorithm, size_t *bytes,
                              oh_error *err) {
    if (pass == OH_CONV_Y)
        CUDNN(cudnnGetConvolutionForwardWorkspaceSize, p->handle, p->x, p->filter, p->conv, p->y,
              algorithm, bytes);
    else if (pass == OH_CONV_X)
        CUDNN(cudnnGetConvolutionBackwardDataWorkspaceSize, p->handle, p->filter, p->y, p->conv,
              p->x, algorithm, bytes);
    else
        CUDNN(cudnnGetConvolutionBackwardFilterWorkspaceSize, p->handle, p->x, p->y, p->conv,
              p->filter, algorithm, bytes);
    return OH_OK;
}

static oh_status choose(oh_device *device, const oh_window *window, oh_conv_pass pass, int forced,
                        int64_t limit, oh_conv_choice *choice, oh_error *err) {
    problem p;
    int algorithms[MOST_ALGORITHMS] = {forced}, count = forced != OH_NO_ALGORITHM;
    *choice = (oh_conv_choice){OH_NO_ALGORITHM, 0};
    oh_status status = open_convolution(device, window, &p, err);
    if (status == OH_OK && !count) status = rank_algorithms(&p, pass, algorithms, &count, err);
    for (int i = 0; status == OH_OK && i < count && choice->algorithm == OH_NO_ALGORITHM; i++) {
        size_t bytes = 0;
        const oh_status sized = workspace_of(&p, pass, algorithms[i], &bytes, err);
        if (forced != OH_NO_ALGORITHM) status = sized;
        if (sized == OH_OK && (forced != OH_NO_ALGORITHM || bytes <= (size_t)limit))
            *choice = (oh_conv_choice){algorithms[i], (int64_t)bytes};
    }
    close_problem(&p);
    return status;
}

static oh_status convolve_chunks(const problem *p, const oh_window *window, oh_conv_pass pass,
                                 oh_conv_choice choice, oh_conv_tensors t, void *workspace,
                                 oh_error *err) {
    const size_t bytes = (size_t)choice.workspace_bytes;
    for (int64_t first = 0; first < window->batch; first += p->chunk) {
        float *x = t.x + first * p->x_image, *y = t.y + first * p->y_image;
        OH_TRY(set_images(p, window, oh_min(p->chunk, window->batch - first), err));
        if (pass == OH_CONV_Y)
            CUDNN(cudnnConvolutionForward, p->handle, &one, p->x, x, p->filter, t.filter, p->conv,
                  choice.algorithm, workspace, bytes, &zero, p->y, y);
        else if (pass == OH_CONV_X)
            CUDNN(cudnnConvolutionBackwardData, p->handle, &one, p->filter, t.filter, p->y, y,
                  p->conv, choice.algorithm, workspace, bytes, &zero, p->x, x);
        else
            CUDNN(cudnnConvolutionBackwardFilter, p->handle, &one, p->x, x, p->y, y, p->conv,
                  choice.algorithm, workspace, bytes, first ? &one : &zero, p->filter, t.filter);
    }
    return OH_OK;
}

static oh_status convolve(oh_device *device, const oh_window *window, oh_conv_pass pass,
                          oh_conv_choice choice, oh_conv_tensors tensors, void *workspace,
                          oh_error *err) {
    problem p;
    oh_status status = open_convolution(device, window, &p, err);
    if (status == OH_OK)
        status = convolve_chunks(&p, window, pass, choice, tensors, workspace, err);
    close_problem(&p);
    return status;
}

/* An average's gradient needs neither X nor Y, but cuDNN wants valid addresses for both. */
static oh_status pool_chunks(problem *p, const oh_window *window, oh_pool_mode mode, bool backward,
                             float *x, float *y, oh_error *err) {
    static const cudnnPoolingMode_t modes[] = {
        [OH_POOL_MAX] = CUDNN_POOLING_MAX,
        [OH_POOL_AVERAGE] = CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
        [OH_POOL_AVERAGE_WITH_PAD] = CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING};
    CUDNN(cudnnCreatePoolingDescriptor, &p->pool);
    CUDNN(cudnnSetPoolingNdDescriptor, p->pool, modes[mode], CUDNN_PROPAGATE_NAN, p->rank,
          p->kernel, p->pad, p->stride);
    for (int64_t first = 0; first < window->batch;
         first += p->chunk, x += p->chunk * p->x_image, y += p->chunk * p->y_image) {
        OH_TRY(set_images(p, window, oh_min(p->chunk, window->batch - first), err));
        if (backward)
            CUDNN(cudnnPoolingBackward, p->handle, p->pool, &one, p->y, y, p->y, y, p->x, x, &zero,
                  p->x, x);
        else
            CUDNN(cudnnPoolingForward, p->handle, p->pool, &one, p->x, x, &zero, p->y, y);
    }
    return OH_OK;
}

static oh_status pool_either_way(oh_device *device, const oh_window *window, oh_pool_mode mode,
                                 bool backward, float *x, float *y, oh_error *err) {
    problem p;
    oh_status status = open_problem(device, window, &p, err);
    if (status == OH_OK) status = pool_chunks(&p, window, mode, backward, x, y, err);
    close_problem(&p);
    return status;
}

static oh_status pool(oh_device *device, const oh_window *window, oh_pool_mode mode, const float *x,
                      float *y, oh_error *err) {
    return pool_either_way(device, window, mode, false, (float *)x, y, err);
}

static oh_status pool_gradient(oh_device *device, const oh_window *window, oh_pool_mode mode,
                               const float *dy, float *dx, oh_error *err) {
    return pool_either_way(device, window, mode, true, dx, (float *)dy, err);
}

static const struct oh_window_library library = {choose, convolve, pool, pool_gradient};
const struct oh_window_library *const oh_cudnn_window_library = &library;
