/* Conv and ConvTranspose, with their gradients. */
#include "ops/window/conv.h"

#include "harness/op/gradient.h"
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/window/columns.h"
#include "ops/window/conv_kernels.h"

static oh_shape output_shape(const oh_conv *conv) {
    return conv->transposed ? oh_window_x_shape(&conv->window) : oh_window_y_shape(&conv->window);
}

static int64_t output_channels(const oh_conv *conv) {
    return conv->transposed ? conv->window.channels : conv->window.filters;
}

oh_status oh_conv_expect_bias(oh_call *c, int input, oh_conv *conv) {
    conv->has_bias = oh_is_set(&c->in[input]);
    if (!conv->has_bias) return OH_OK;
    OH_TRY(oh_expect_dtype(c, input, "the bias", c->in[0].dtype));
    return oh_expect_count(c, input, "the bias", output_channels(conv));
}

/* Elements between one channel and the next. */
static int64_t channel_pitch(const oh_window *window, const oh_tensor *image) {
    return window->nhwc ? 1 : oh_shape_span(&image->shape, 2, image->shape.rank);
}

void oh_conv_add_bias(oh_call *c, const oh_window *window, const oh_tensor *bias, oh_tensor *out) {
    if (!oh_is_set(bias) || !oh_tensor_count(out)) return;
    const int64_t inner = channel_pitch(window, out);
    const int64_t pieces = c->device->host_memory ? 1 : inner;
    OH_LAUNCH_COSTLY(c, conv_add_bias, oh_tensor_count(out) / inner * pieces, inner / pieces,
                     bias->data, out->data, oh_tensor_count(bias), inner, pieces);
}

void oh_conv_sum_bias(oh_call *c, const oh_window *window, const oh_tensor *dy, oh_tensor *dbias) {
    const int64_t channels = oh_tensor_count(dbias), inner = channel_pitch(window, dy);
    if (!channels) return;
    const int64_t terms = oh_tensor_count(dy) / channels;
    OH_LAUNCH_COSTLY(c, conv_sum_bias, channels, terms + 1, dy->data, dbias->data, terms / inner,
                     channels, inner);
}

/* Computes whichever of the three tensors `pass` names. */
static void convolve(oh_call *c, oh_conv_pass pass, const oh_tensor *x, const oh_tensor *filter,
                     const oh_tensor *y) {
    const oh_conv *conv = c->state;
    if (!conv->computes[pass] || c->status != OH_OK) return;
    if (!oh_tensor_count(x) || !oh_tensor_count(filter) || !oh_tensor_count(y)) {
        const oh_tensor *result = pass == OH_CONV_Y ? y : pass == OH_CONV_X ? x : filter;
        oh_run_zero(c, result->data, oh_tensor_bytes(result));
        return;
    }
    /* Planned for a GPU, a tiny convolution may still be folded on the host. */
    const struct oh_window_library *library = conv->uses_library ? c->device->window_library : NULL;
    const oh_conv_tensors tensors = {x->data, filter->data, y->data};
    oh_conv_choice choice = conv->choice[pass];
    /* PyTorch goes on with a leaner algorithm when it cannot have the workspace. */
    if (library && choice.workspace_bytes > c->workspace_bytes)
        c->status = library->choose(c->device, &conv->window, pass, OH_NO_ALGORITHM,
                                    c->workspace_bytes, &choice, c->err);
    if (c->status != OH_OK) return;
    if (library && choice.algorithm != OH_NO_ALGORITHM)
        c->status = library->convolve(c->device, &conv->window, pass, choice, tensors, c->workspace,
                                      c->err);
    else
        oh_convolve_by_columns(c, &conv->window, pass, tensors);
}

/* Caffe2's cuDNN ConvTranspose takes the number of input channels from the input, and so reads only
 * the first rows of a filter that has more. DensePose's nets rely on that. */
static bool has_spare_filter_rows(const oh_call *c, bool transposed) {
    const oh_shape *x = &c->in[0].shape, *filter = &c->in[1].shape;
    return transposed && !oh_is_onnx(c) && c->env->cudnn && oh_equal(c->node->engine, "CUDNN") &&
           oh_equal(oh_node_string(c->node, "order", "NCHW"), "NCHW") &&
           oh_node_int(c->node, "group", 1) == 1 && x->rank == 4 && filter->rank == 4 &&
           filter->dim[0] > x->dim[1];
}

static oh_status plan_window(oh_call *c, bool transposed, oh_conv *conv) {
    conv->transposed = transposed;
    OH_TRY(oh_expect_float(c, 0, "the input"));
    OH_TRY(oh_expect_dtype(c, 1, "the filter", c->in[0].dtype));
    const oh_shape filter = c->in[1].shape;
    if (has_spare_filter_rows(c, transposed)) {
        c->in[1].shape.dim[0] = c->in[0].shape.dim[1];
        oh_notes_add(c->env->assumptions,
                     "%s has more rows than its input has channels; cuDNN reads only the first.",
                     oh_name_without_gpu(oh_graph_name(c->graph, c->node->inputs[1])));
    }
    const oh_status status = oh_window_of_conv(c, 1, transposed, &conv->window);
    c->in[1].shape = filter;
    return status;
}

static oh_status plan_forward(oh_call *c, bool transposed) {
    oh_conv *conv = oh_plan_state(c, sizeof *conv);
    OH_TRY(plan_window(c, transposed, conv));
    OH_TRY(oh_conv_expect_bias(c, 2, conv));
    oh_plan_output(c, 0, c->in[0].dtype, output_shape(conv));
    conv->computes[transposed ? OH_CONV_X : OH_CONV_Y] = oh_wants_output(c, 0);
    return oh_conv_plan_memory(c, conv);
}

static oh_status conv_plan(oh_call *c) {
    return plan_forward(c, false);
}

static oh_status conv_transpose_plan(oh_call *c) {
    return plan_forward(c, true);
}

static void conv_run(oh_call *c) {
    const oh_conv *conv = c->state;
    if (conv->transposed)
        convolve(c, OH_CONV_X, &c->out[0], &c->in[1], &c->in[0]);
    else
        convolve(c, OH_CONV_Y, &c->in[0], &c->in[1], &c->out[0]);
    oh_conv_add_bias(c, &conv->window, &c->in[2], &c->out[0]);
}

typedef struct {
    oh_conv conv;                     /* first, for convolve */
    int input_at, filter_at, bias_at; /* positions among the outputs */
} conv_gradient;

oh_status oh_conv_caffe2_outputs(oh_call *c, int weights, int *bias_at, int *x_at) {
    const bool has_bias = !oh_node_int(c->node, "no_bias", 0);
    *bias_at = has_bias ? weights : weights + 1;
    *x_at = has_bias ? weights + 1 : weights;
    if (has_bias || c->out_count <= weights + 1) return OH_OK;
    return oh_plan_fail(c, "with no_bias it has at most %d outputs, but this one has %d",
                        weights + 1, c->out_count);
}

static oh_status plan_backward(oh_call *c, bool transposed) {
    conv_gradient *gradient = oh_plan_state(c, sizeof *gradient);
    oh_conv *conv = &gradient->conv;
    OH_TRY(plan_window(c, transposed, conv));
    OH_TRY(oh_expect_dtype(c, 2, "the output's gradient", c->in[0].dtype));
    OH_TRY(oh_expect_shape(c, 2, "the output's gradient", output_shape(conv)));
    if (oh_is_onnx(c)) {
        gradient->filter_at = 1;
        gradient->bias_at = 2;
    } else {
        OH_TRY(oh_conv_caffe2_outputs(c, 1, &gradient->bias_at, &gradient->input_at));
    }
    oh_plan_like(c, gradient->input_at, 0);
    oh_plan_like(c, gradient->filter_at, 1);
    oh_plan_output(c, gradient->bias_at, c->in[0].dtype, OH_SHAPE(output_channels(conv)));
    conv->backward = true;
    conv->has_bias = oh_wants_output(c, gradient->bias_at);
    conv->computes[OH_CONV_FILTER] = oh_wants_output(c, gradient->filter_at);
    conv->computes[transposed ? OH_CONV_Y : OH_CONV_X] = oh_wants_output(c, gradient->input_at);
    return oh_conv_plan_memory(c, conv);
}

static oh_status conv_gradient_plan(oh_call *c) {
    return plan_backward(c, false);
}

static oh_status conv_transpose_gradient_plan(oh_call *c) {
    return plan_backward(c, true);
}

static void conv_gradient_run(oh_call *c) {
    const conv_gradient *gradient = c->state;
    const oh_tensor *input = &c->in[0], *filter = &c->in[1], *doutput = &c->in[2];
    const oh_tensor *dinput = &c->out[gradient->input_at], *dfilter = &c->out[gradient->filter_at];
    if (has_spare_filter_rows(c, gradient->conv.transposed))
        oh_run_zero(c, dfilter->data, oh_tensor_bytes(dfilter));
    if (gradient->conv.transposed) {
        convolve(c, OH_CONV_FILTER, doutput, dfilter, input);
        convolve(c, OH_CONV_Y, doutput, filter, dinput);
    } else {
        convolve(c, OH_CONV_FILTER, input, dfilter, doutput);
        convolve(c, OH_CONV_X, dinput, filter, doutput);
    }
    oh_conv_sum_bias(c, &gradient->conv.window, doutput, &c->out[gradient->bias_at]);
}

oh_status oh_conv_derive_caffe2(oh_grad *g, int weights) {
    const bool has_bias = g->node->input_count > weights + 1;
    const bool to_input = !oh_node_int(g->node, "no_gradient_to_input", 0);
    oh_node *node = oh_grad_emit(
        g, oh_arena_printf(&g->graph->arena, "%sGradient(I0 I1 %s G0) -> D1 D2 D3 %s",
                           g->node->type, weights > 1 ? "I2" : "", to_input ? "D0" : ""));
    if (!has_bias || oh_node_arg(node, "no_bias"))
        oh_node_set_int(g->graph, node, "no_bias", !has_bias);
    return OH_OK;
}

static oh_status conv_derive(oh_grad *g) {
    return oh_conv_derive_caffe2(g, 1);
}

#include "ops/window/conv_cases.inc"

#define CAFFE2_ARGS OH_CAFFE2_WINDOW_ARGS " group no_bias"
#define CAFFE2_TRANSPOSE_ARGS CAFFE2_ARGS " adj adjs adj_h adj_w"
#define ONNX_ARGS OH_ONNX_WINDOW_ARGS " group"
#define ONNX_TRANSPOSE_ARGS ONNX_ARGS " output_padding output_shape"

/* An operator and its gradient. The arguments that are left over go to the forward one. */
#define CONVOLUTION(id, type, dialect, accepted, kind, gradients, sentence, ...)                   \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = dialect,                                                                       \
        OH_INPUTS(2, 3),                                                                           \
        OH_OUTPUTS(1, 1),                                                                          \
        .args = accepted,                                                                          \
        .flags = OH_OP_FLOAT32,                                                                    \
        .plan = kind##_plan,                                                                       \
        .run = conv_run,                                                                           \
        OH_CASES(id##_cases),                                                                      \
        __VA_ARGS__,                                                                               \
    };                                                                                             \
    const oh_op oh_op_##id##_gradient = {                                                          \
        .name = type "Gradient",                                                                   \
        .doc = gradients " from X, W and dY.",                                                     \
        .dialects = dialect,                                                                       \
        OH_INPUTS(3, 3),                                                                           \
        OH_OUTPUTS(1, 3),                                                                          \
        .args = accepted,                                                                          \
        .flags = OH_OP_FLOAT32,                                                                    \
        .plan = kind##_gradient_plan,                                                              \
        .run = conv_gradient_run,                                                                  \
    }
#define CAFFE2_CONVOLUTION(id, type, accepted, kind, sentence)                                     \
    CONVOLUTION(id, type, OH_IN_CAFFE2, accepted, kind, "dW, db and dX", sentence,                 \
                .derive = conv_derive)
/* PyTorch saves X and W whichever gradients it needs, and allocates dX first. */
#define ONNX_CONVOLUTION(id, type, accepted, kind, sentence)                                       \
    CONVOLUTION(id, type, OH_IN_ONNX, accepted, kind, "dX, dW and db", sentence,                   \
                .gradient = type "Gradient(I0 I1 G0) -> D0 D1 D2")

#define CONV_DOC "Convolves X with the filters W over 1 to 3 axes, and adds a bias."
#define TRANSPOSE_DOC "Spreads each position of X through the filters W, and adds a bias."

CAFFE2_CONVOLUTION(conv, "Conv", CAFFE2_ARGS, conv, CONV_DOC);
CAFFE2_CONVOLUTION(conv_1d, "Conv1D", CAFFE2_ARGS, conv, "Another name for Conv.");
CAFFE2_CONVOLUTION(conv_2d, "Conv2D", CAFFE2_ARGS, conv, "Another name for Conv.");
CAFFE2_CONVOLUTION(conv_3d, "Conv3D", CAFFE2_ARGS, conv, "Another name for Conv.");
CAFFE2_CONVOLUTION(conv_transpose, "ConvTranspose", CAFFE2_TRANSPOSE_ARGS, conv_transpose,
                   TRANSPOSE_DOC);
ONNX_CONVOLUTION(onnx_conv, "Conv", ONNX_ARGS, conv, CONV_DOC);
ONNX_CONVOLUTION(onnx_conv_transpose, "ConvTranspose", ONNX_TRANSPOSE_ARGS, conv_transpose,
                 TRANSPOSE_DOC);
