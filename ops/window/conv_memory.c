/* The memory that a framework's convolution takes besides its tensors. */
#include "harness/op/plan.h"
#include "ops/window/conv.h"

#define CAFFE2_WORKSPACE_LIMIT (64 * OH_MIB)

enum {
    CAFFE2_CUDNN_STATES = 4,
    CAFFE2_DETERMINISTIC_ALGORITHM = 1, /* in all three passes */
    FLOATS_PER_LOAD = 4,
    FIRST_WITH_TENSOR_CORES = 70, /* compute capability */
};

static int64_t bytes_of(const oh_call *c, int64_t count, int64_t times) {
    return oh_size_mul(oh_size_mul(count, times), oh_dtype_bytes(c->in[0].dtype));
}

static int64_t x_bytes(const oh_call *c, const oh_window *window) {
    return bytes_of(c, oh_size_mul(window->batch, window->channels), oh_window_x_area(window));
}

static int64_t y_bytes(const oh_call *c, const oh_window *window) {
    return bytes_of(c, oh_size_mul(window->batch, window->filters), oh_window_y_area(window));
}

static int64_t column_bytes(const oh_call *c, const oh_window *window, int64_t channels) {
    return bytes_of(c, oh_size_mul(channels, oh_window_taps(window)), oh_window_y_area(window));
}

/* The vector that spreads a bias over one output image. */
static int64_t ones_bytes(const oh_call *c, const oh_conv *conv, int64_t copies) {
    const oh_window *window = &conv->window;
    return bytes_of(c, conv->transposed ? oh_window_x_area(window) : oh_window_y_area(window),
                    copies);
}

/* Asks the device's cuDNN for each pass. They run in turn, so the largest need counts. */
static oh_status choose_algorithms(oh_call *c, oh_conv *conv, const int *forced, int64_t limit) {
    const struct oh_window_library *library = c->device ? c->device->window_library : NULL;
    conv->uses_library =
        library && c->in[0].dtype != OH_F64 && oh_window_suits_library(&conv->window);
    conv->window.allows_tf32 = c->env->allows_tf32;
    for (int pass = 0; conv->uses_library && pass < OH_CONV_PASSES; pass++) {
        if (!conv->computes[pass]) continue;
        oh_conv_choice *choice = &conv->choice[pass];
        OH_TRY(library->choose(c->device, &conv->window, pass,
                               forced ? forced[pass] : OH_NO_ALGORITHM, limit, choice, c->err));
        c->workspace_bytes = oh_max(c->workspace_bytes, choice->workspace_bytes);
    }
    return OH_OK;
}

void oh_conv_plan_caffe2_columns(oh_call *c, const oh_conv *conv, int64_t channels) {
    const bool shared = !conv->backward && oh_node_int(c->node, "shared_buffer", 0);
    oh_plan_scratch(c, shared ? OH_SCRATCH_SHARED_COLUMNS : OH_SCRATCH_COLUMNS,
                    column_bytes(c, &conv->window, channels));
    if (conv->has_bias) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, ones_bytes(c, conv, 1));
}

/* As in January 2018. Later versions also skip the columns of a 1x1 NCHW convolution. */
static void plan_caffe2_without_cudnn(oh_call *c, const oh_conv *conv) {
    const oh_window *window = &conv->window;
    if (window->nhwc && !conv->backward && !conv->transposed && oh_window_is_pointwise(window)) {
        if (conv->has_bias)
            oh_plan_scratch(c, OH_SCRATCH_PRIVATE, ones_bytes(c, conv, window->batch));
        return;
    }
    const bool by_group = !window->nhwc && !conv->transposed;
    oh_conv_plan_caffe2_columns(c, conv, window->channels / (by_group ? window->groups : 1));
}

/* Caffe2 turns cuDNN down by the pads in the arguments, before legacy_pad has changed them. */
static bool caffe2_takes_cudnn(const oh_call *c, const oh_window *window) {
    return c->env->cudnn &&
           (oh_window_has_equal_pads(window) || oh_node_int(c->node, "legacy_pad", 0));
}

static oh_status read_forced_algorithms(oh_call *c, const oh_conv *conv,
                                        int forced[OH_CONV_PASSES]) {
    static const struct {
        const char *name;
        int position; /* in the list force_algo */
    } passes[OH_CONV_PASSES] = {[OH_CONV_Y] = {"force_algo_fwd", 0},
                                [OH_CONV_X] = {"force_algo_dgrad", 2},
                                [OH_CONV_FILTER] = {"force_algo_wgrad", 1}};
    const int64_t *listed = NULL;
    const int count = oh_node_ints(c->node, "force_algo", &listed);
    const bool deterministic = oh_node_int(c->node, "deterministic", 0) != 0;
    for (int pass = 0; pass < OH_CONV_PASSES; pass++) {
        forced[pass] = OH_NO_ALGORITHM;
        if (!conv->computes[pass]) continue;
        /* The names follow the operator, and a transposed one runs the passes crosswise. */
        const int named = !conv->transposed || pass == OH_CONV_FILTER ? pass
                          : pass == OH_CONV_X                         ? OH_CONV_Y
                                                                      : OH_CONV_X;
        const int position = passes[named].position;
        const int64_t given =
            oh_node_int(c->node, passes[named].name, position < count ? listed[position] : -1);
        if (given > INT32_MAX)
            return oh_plan_fail(c, "cuDNN has no algorithm %" PRId64 " to force", given);
        if (given >= 0)
            forced[pass] = (int)given;
        else if (deterministic)
            forced[pass] = CAFFE2_DETERMINISTIC_ALGORITHM;
    }
    return OH_OK;
}

static oh_status plan_caffe2_with_cudnn(oh_call *c, oh_conv *conv) {
    int64_t limit = c->env->workspace_limit;
    if (limit < 0) limit = oh_node_int(c->node, "ws_nbytes_limit", CAFFE2_WORKSPACE_LIMIT);
    if (limit < 0 || limit > OH_SIZE_LIMIT)
        return oh_plan_fail(c, "ws_nbytes_limit must be from 0 to %s, but is %" PRId64,
                            oh_size_text(OH_SIZE_LIMIT).text, limit);
    const int64_t state = oh_node_int(c->node, "cudnn_state", 0);
    if (state < 0 || state >= CAFFE2_CUDNN_STATES)
        return oh_plan_fail(c, "cudnn_state must be from 0 to %d, but is %" PRId64,
                            CAFFE2_CUDNN_STATES - 1, state);
    c->workspace_index = (int)state;
    c->times_algorithms = c->env->cudnn_benchmark || oh_node_int(c->node, "exhaustive_search", 0);
    int forced[OH_CONV_PASSES];
    OH_TRY(read_forced_algorithms(c, conv, forced));
    OH_TRY(choose_algorithms(c, conv, forced, limit));
    /* A search takes the whole limit, and that is also the bound where cuDNN cannot be asked. */
    if (c->times_algorithms || !conv->uses_library)
        c->workspace_bytes = oh_max(c->workspace_bytes, limit);
    for (int pass = 0; !conv->uses_library && pass < OH_CONV_PASSES; pass++)
        if (forced[pass] != OH_NO_ALGORITHM)
            oh_plan_warn(c,
                         "A forced or deterministic cuDNN algorithm ignores the workspace limit, "
                         "but is counted at that limit; --gpu measures it.");
    return OH_OK;
}

/* With tensor cores, cuDNN's first choice copies all three tensors to another layout, unless it
 * is a plain product of matrices with aligned rows (seen on an H200, cuDNN 9.19). Before
 * them, only Winograd's 3x3 needs much: each filter as it is, and as a 4x4 tile. */
static int64_t estimate_workspace(const oh_call *c, const oh_conv *conv) {
    const oh_window *window = &conv->window;
    const int64_t filter_bytes = oh_tensor_bytes(&c->in[1]);
    const bool plain_product = oh_window_is_pointwise(window) && !conv->computes[OH_CONV_FILTER] &&
                               oh_window_x_area(window) % FLOATS_PER_LOAD == 0;
    if (c->env->compute_capability >= FIRST_WITH_TENSOR_CORES)
        return plain_product
                   ? 0
                   : oh_size_add(oh_size_add(x_bytes(c, window), y_bytes(c, window)), filter_bytes);
    bool winograd = window->rank == 2 && window->groups == 1 &&
                    (conv->computes[OH_CONV_Y] || conv->computes[OH_CONV_X]);
    for (const oh_window_axis *axis = window->axis + 1; axis <= window->axis + 2; axis++)
        winograd &= axis->kernel == 3 && axis->stride == 1 && axis->dilation == 1;
    if (winograd) return oh_size_mul(filter_bytes / 9, 9 + 16);
    /* Implicit GEMM keeps an offset for each position of the output. */
    return conv->computes[OH_CONV_Y] ? oh_size_mul(oh_window_y_area(window), sizeof(int64_t)) : 0;
}

static oh_status plan_pytorch_with_cudnn(oh_call *c, oh_conv *conv) {
    const int64_t limit = c->env->workspace_limit < 0 ? OH_SIZE_LIMIT : c->env->workspace_limit;
    c->times_algorithms = c->env->cudnn_benchmark;
    OH_TRY(choose_algorithms(c, conv, NULL, limit));
    if (!conv->uses_library) c->workspace_bytes = oh_min(estimate_workspace(c, conv), limit);
    return OH_OK;
}

static void plan_pytorch_without_cudnn(oh_call *c, const oh_conv *conv) {
    const oh_window *window = &conv->window;
    if (c->env->runtime == OH_PYTORCH) {
        if (!oh_window_is_pointwise(window) || conv->computes[OH_CONV_X])
            oh_plan_scratch(c, OH_SCRATCH_COLUMNS,
                            column_bytes(c, window, window->channels / window->groups));
    } else if (!conv->backward) {
        /* Each group keeps buffers of its own, which the backward pass uses again. */
        oh_plan_scratch(c, OH_SCRATCH_COLUMNS, column_bytes(c, window, window->channels));
        oh_plan_scratch(c, OH_SCRATCH_COLUMNS, ones_bytes(c, conv, window->groups));
    }
    if (window->groups == 1) return;
    /* Groups are convolved one by one, and their results concatenated. */
    int64_t parts = 0;
    for (int i = 0; i < c->out_count; i++) parts = oh_size_add(parts, oh_tensor_bytes(&c->out[i]));
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, parts);
}

/* PyTorch copies an input that is neither contiguous nor channels-last, and pads one that needs
 * unequal pads. */
static void plan_pytorch_copies(oh_call *c, const oh_conv *conv) {
    const oh_tensor *x = &c->in[0];
    const bool uneven = !conv->transposed && !oh_window_has_equal_pads(&conv->window);
    if (uneven || (x->strided && x->stride[1] != 1))
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(x));
}

static oh_status plan_pytorch(oh_call *c, oh_conv *conv) {
    const oh_window *window = &conv->window;
    plan_pytorch_copies(c, conv);
    /* Depthwise convolution has a kernel of its own, without buffers. Only half precision goes to
     * cuDNN. */
    const bool depthwise =
        !conv->transposed && window->groups > 1 && window->groups == window->channels;
    if (!c->env->cudnn) {
        if (!depthwise) plan_pytorch_without_cudnn(c, conv);
        return OH_OK;
    }
    if (depthwise && c->in[0].dtype != OH_F16) return choose_algorithms(c, conv, NULL, 0);
    return plan_pytorch_with_cudnn(c, conv);
}

oh_status oh_conv_plan_memory(oh_call *c, oh_conv *conv) {
    if (!oh_tensor_count(&c->in[0]) || !oh_tensor_count(&c->in[1])) return OH_OK;
    if (c->env->runtime != OH_CAFFE2) return plan_pytorch(c, conv);
    if (caffe2_takes_cudnn(c, &conv->window)) return plan_caffe2_with_cudnn(c, conv);
    plan_caffe2_without_cudnn(c, conv);
    return OH_OK;
}
