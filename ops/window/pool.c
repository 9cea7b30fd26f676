/* Max and average pooling, with their gradients. */
#include "harness/op/gradient.h"
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/window/pool_kernels.h"
#include "ops/window/window.h"

typedef enum { SLIDING, GLOBAL, ADAPTIVE } pool_layout;

static oh_status read_adaptive(oh_call *c, oh_window *window) {
    OH_TRY(oh_window_of_whole_image(c, window));
    const int64_t *sizes = NULL;
    if (oh_node_ints(c->node, "output_size", &sizes) != window->rank)
        return oh_plan_fail(c, "output_size must list %d sizes, one for each side of the input",
                            window->rank);
    for (int i = 0; i < window->rank; i++) {
        oh_window_axis *axis = &window->axis[OH_WINDOW_AXES - window->rank + i];
        if (sizes[i] < 1 || oh_size_mul(sizes[i], axis->in) > OH_SIZE_LIMIT)
            return oh_plan_fail(c, "a side of %" PRId64 " cannot be pooled to %" PRId64, axis->in,
                                sizes[i]);
        axis->out = sizes[i];
        axis->kernel = oh_ceil_div(axis->in, axis->out); /* only as the cost of an item */
    }
    return OH_OK;
}

/* Leaves a pool_rule in c->state. */
static oh_status plan_rule(oh_call *c, pool_layout layout, oh_pool_mode mode) {
    pool_rule *rule = oh_plan_state(c, sizeof *rule);
    rule->mode = mode;
    rule->adaptive = layout == ADAPTIVE;
    if (mode == OH_POOL_AVERAGE && layout == SLIDING &&
        oh_node_int(c->node, "count_include_pad", 0))
        rule->mode = OH_POOL_AVERAGE_WITH_PAD;
    const bool bytes = c->in[0].dtype == OH_I8 || c->in[0].dtype == OH_U8;
    if (!(bytes && mode == OH_POOL_MAX && oh_is_onnx(c)))
        OH_TRY(oh_expect_float(c, 0, "the input"));
    if (layout == ADAPTIVE) return read_adaptive(c, &rule->window);
    return layout == GLOBAL ? oh_window_of_whole_image(c, &rule->window)
                            : oh_window_of_pool(c, &rule->window);
}

static oh_shape pooled_shape(const oh_call *c) {
    return oh_window_y_shape(&((const pool_rule *)c->state)->window);
}

static oh_status plan_pool(oh_call *c, pool_layout layout, oh_pool_mode mode) {
    OH_TRY(plan_rule(c, layout, mode));
    oh_plan_output(c, 0, c->in[0].dtype, pooled_shape(c));
    return OH_OK;
}

/* The type and shape of the tensor that says where each maximum was. */
static oh_status plan_index_kind(oh_call *c, oh_dtype *dtype, oh_shape *shape) {
    pool_rule *rule = c->state;
    if (rule->window.nhwc) return oh_plan_fail(c, "indices need order NCHW, but it is NHWC");
    *shape = pooled_shape(c);
    if (!oh_is_onnx(c)) {
        rule->index_kind = POOL_INDEX_IN_PLANE;
        *dtype = OH_I32;
        *shape = OH_SHAPE(oh_shape_count(shape));
        return OH_OK;
    }
    const int64_t order = oh_node_int(c->node, "storage_order", 0);
    if (order != 0 && order != 1)
        return oh_plan_fail(c, "storage_order must be 0 or 1, but is %" PRId64, order);
    rule->index_kind = order ? POOL_INDEX_COLUMN_MAJOR : POOL_INDEX_ROW_MAJOR;
    *dtype = OH_I64;
    return OH_OK;
}

static oh_status plan_max(oh_call *c, pool_layout layout) {
    OH_TRY(plan_pool(c, layout, OH_POOL_MAX));
    if (!oh_wants_output(c, 1)) {
        /* PyTorch's only CUDA kernel writes the indices even where nothing will read them. */
        if (c->env->runtime != OH_CAFFE2)
            oh_plan_scratch(c, OH_SCRATCH_PRIVATE,
                            oh_size_mul(oh_tensor_count(&c->out[0]), sizeof(int64_t)));
        return OH_OK;
    }
    oh_dtype dtype;
    oh_shape shape;
    OH_TRY(plan_index_kind(c, &dtype, &shape));
    oh_plan_output(c, 1, dtype, shape);
    return OH_OK;
}

/* X, then Y if the operator has it, then dY at `dy`. */
static oh_status plan_gradient(oh_call *c, pool_layout layout, oh_pool_mode mode, int dy) {
    OH_TRY(oh_expect_float(c, 0, "the input"));
    OH_TRY(plan_rule(c, layout, mode));
    const oh_shape shape = pooled_shape(c);
    for (int i = 1; i <= dy; i++) {
        const char *role = i == dy ? "the output's gradient" : "the output";
        OH_TRY(oh_expect_dtype(c, i, role, c->in[0].dtype));
        OH_TRY(oh_expect_shape(c, i, role, shape));
    }
    return oh_plan_like_input(c);
}

/* X, dY and the indices. */
static oh_status plan_index_gradient(oh_call *c, pool_layout layout) {
    OH_TRY(plan_gradient(c, layout, OH_POOL_MAX, 1));
    oh_dtype dtype;
    oh_shape shape;
    OH_TRY(plan_index_kind(c, &dtype, &shape));
    OH_TRY(oh_expect_dtype(c, 2, "the indices", dtype));
    return oh_expect_count(c, 2, "the indices", oh_shape_count(&shape));
}

static oh_status max_plan(oh_call *c) {
    return plan_max(c, SLIDING);
}

static oh_status global_max_plan(oh_call *c) {
    return plan_max(c, GLOBAL);
}

static oh_status average_plan(oh_call *c) {
    return plan_pool(c, SLIDING, OH_POOL_AVERAGE);
}

static oh_status global_average_plan(oh_call *c) {
    return plan_pool(c, GLOBAL, OH_POOL_AVERAGE);
}

static oh_status adaptive_average_plan(oh_call *c) {
    return plan_pool(c, ADAPTIVE, OH_POOL_AVERAGE);
}

static oh_status max_gradient_plan(oh_call *c) {
    return plan_gradient(c, SLIDING, OH_POOL_MAX, 2);
}

static oh_status index_gradient_plan(oh_call *c) {
    return plan_index_gradient(c, SLIDING);
}

static oh_status global_max_gradient_plan(oh_call *c) {
    return plan_index_gradient(c, GLOBAL);
}

static oh_status average_gradient_plan(oh_call *c) {
    return plan_gradient(c, SLIDING, OH_POOL_AVERAGE, c->in_count - 1);
}

static oh_status global_average_gradient_plan(oh_call *c) {
    return plan_gradient(c, GLOBAL, OH_POOL_AVERAGE, 1);
}

static oh_status adaptive_average_gradient_plan(oh_call *c) {
    return plan_gradient(c, ADAPTIVE, OH_POOL_AVERAGE, 1);
}

static bool library_can_pool(const oh_call *c, const pool_rule *rule) {
    const oh_window *window = &rule->window;
    if (!c->device->window_library || !c->env->cudnn || rule->adaptive ||
        c->in[0].dtype != OH_F32 || !oh_tensor_count(&c->in[0]))
        return false;
    for (const oh_window_axis *axis = window->axis; axis < window->axis + OH_WINDOW_AXES; axis++)
        if (axis->dilation != 1 || axis->pad >= axis->kernel) return false;
    return oh_window_has_equal_pads(window) && oh_window_suits_library(window);
}

/* Returns false if our own kernel has to do it, which takes no more memory than cuDNN's. */
static bool run_in_library(oh_call *c, bool backward, const float *from) {
    const pool_rule *rule = c->state;
    if (!library_can_pool(c, rule)) return false;
    const struct oh_window_library *library = c->device->window_library;
    const oh_status status = (backward ? library->pool_gradient : library->pool)(
        c->device, &rule->window, rule->mode, from, c->out[0].data, c->err);
    if (status == OH_LIBRARY_LIMIT) return false;
    c->status = status;
    return true;
}

static int64_t item_cost(const pool_rule *rule) {
    enum { LOCATING = 30 };
    return LOCATING + oh_min(oh_window_taps(&rule->window), oh_window_x_area(&rule->window));
}

static void max_run(oh_call *c) {
    const pool_rule *rule = c->state;
    if (!oh_wants_output(c, 1) && run_in_library(c, false, c->in[0].data)) return;
    const oh_shape shape = pooled_shape(c);
    OH_LAUNCH_COSTLY(c, pool_max, oh_shape_count(&shape), item_cost(rule), c->in[0].data,
                     c->out[0].data, c->out[1].data, *rule, c->in[0].dtype);
}

static void average_run(oh_call *c) {
    const pool_rule *rule = c->state;
    if (!oh_tensor_count(&c->out[0]) || run_in_library(c, false, c->in[0].data)) return;
    OH_LAUNCH_COSTLY(c, pool_average, oh_tensor_count(&c->out[0]), item_cost(rule), c->in[0].data,
                     c->out[0].data, *rule);
}

static void max_gradient_run(oh_call *c) {
    const pool_rule *rule = c->state;
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH_COSTLY(c, pool_max_gradient, oh_tensor_count(&c->in[2]), item_cost(rule),
                     c->in[0].data, c->in[1].data, c->in[2].data, c->out[0].data, *rule);
}

static void index_gradient_run(oh_call *c) {
    const pool_rule *rule = c->state;
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, pool_index_gradient, oh_tensor_count(&c->in[1]), c->in[2].data, c->in[1].data,
              c->out[0].data, *rule);
}

static void average_gradient_run(oh_call *c) {
    const pool_rule *rule = c->state;
    const oh_tensor *dy = &c->in[c->in_count - 1];
    if (run_in_library(c, true, dy->data)) return;
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH_COSTLY(c, pool_average_gradient, oh_tensor_count(dy), item_cost(rule), dy->data,
                     c->out[0].data, *rule);
}

/* PyTorch pools to a single cell with mean(), which saves no input; 0.4 and older always save it.
 */
static oh_status global_average_derive(oh_grad *g) {
    oh_grad_emit(g, g->runtime == OH_PYTORCH ? "GlobalAveragePoolGradient(S0 G0) -> D0"
                                             : "GlobalAveragePoolGradient(I0 G0) -> D0");
    return OH_OK;
}

static oh_status adaptive_average_derive(oh_grad *g) {
    const int64_t *sizes = NULL;
    const int count = oh_node_ints(g->node, "output_size", &sizes);
    bool single_cell = true;
    for (int i = 0; i < count; i++) single_cell &= sizes[i] == 1;
    if (single_cell) return global_average_derive(g);
    oh_grad_emit(g, "AdaptiveAveragePoolGradient(I0 G0) -> D0");
    return OH_OK;
}

#include "ops/window/pool_cases.inc"

#define CAFFE2_ARGS OH_CAFFE2_WINDOW_ARGS " global_pooling count_include_pad"
#define ONNX_MAX_ARGS OH_ONNX_WINDOW_ARGS " ceil_mode storage_order"
#define ONNX_AVERAGE_ARGS OH_ONNX_WINDOW_ARGS " ceil_mode count_include_pad"

#define POOL(id, type, dialect, accepted, outputs, planner, runner, sentence, ...)                 \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = dialect,                                                                       \
        OH_INPUTS(1, 1),                                                                           \
        OH_OUTPUTS(1, outputs),                                                                    \
        .args = accepted,                                                                          \
        .flags = OH_OP_FLOAT32,                                                                    \
        .plan = planner,                                                                           \
        .run = runner,                                                                             \
        OH_CASES(id##_cases),                                                                      \
        __VA_ARGS__,                                                                               \
    }
#define POOL_GRADIENT(id, type, dialect, accepted, inputs, planner, runner, sources)               \
    const oh_op oh_op_##id##_gradient = {                                                          \
        .name = type "Gradient",                                                                   \
        .doc = "dX from " sources ".",                                                             \
        .dialects = dialect,                                                                       \
        OH_INPUTS(inputs, inputs),                                                                 \
        OH_OUTPUTS(1, 1),                                                                          \
        .args = accepted,                                                                          \
        .flags = OH_OP_FLOAT32,                                                                    \
        .plan = planner,                                                                           \
        .run = runner,                                                                             \
    }
#define CAFFE2_POOL(id, type, kind, sentence)                                                      \
    POOL(id, type, OH_IN_CAFFE2, CAFFE2_ARGS, 1, kind##_plan, kind##_run, sentence,                \
         .gradient = type "Gradient(I0 O0 G0) -> D0");                                             \
    POOL_GRADIENT(id, type, OH_IN_CAFFE2, CAFFE2_ARGS, 3, kind##_gradient_plan,                    \
                  kind##_gradient_run, "X, Y and dY")

CAFFE2_POOL(max_pool, "MaxPool", max, "The largest value in each window, over 1 to 3 axes.");
CAFFE2_POOL(max_pool_1d, "MaxPool1D", max, "Another name for MaxPool.");
CAFFE2_POOL(max_pool_2d, "MaxPool2D", max, "Another name for MaxPool.");
CAFFE2_POOL(max_pool_3d, "MaxPool3D", max, "Another name for MaxPool.");
CAFFE2_POOL(average_pool, "AveragePool", average, "The mean of each window, over 1 to 3 axes.");
CAFFE2_POOL(average_pool_1d, "AveragePool1D", average, "Another name for AveragePool.");
CAFFE2_POOL(average_pool_2d, "AveragePool2D", average, "Another name for AveragePool.");
CAFFE2_POOL(average_pool_3d, "AveragePool3D", average, "Another name for AveragePool.");

POOL(max_pool_with_index, "MaxPoolWithIndex", OH_IN_CAFFE2, CAFFE2_ARGS, 2, max_plan, max_run,
     "The largest value in each window, and its position within the channel.",
     .gradient = "MaxPoolWithIndexGradient(I0 G0 O1) -> D0");
POOL_GRADIENT(max_pool_with_index, "MaxPoolWithIndex", OH_IN_CAFFE2, CAFFE2_ARGS, 3,
              index_gradient_plan, index_gradient_run, "X, dY and the indices");

/* PyTorch's pooling saves its input, though the gradients need only the shape. */

POOL(onnx_max_pool, "MaxPool", OH_IN_ONNX, ONNX_MAX_ARGS, 2, max_plan, max_run,
     "The largest value in each window, and its position within the tensor.",
     .gradient = "MaxPoolGradient(I0 G0 O1) -> D0");
POOL_GRADIENT(onnx_max_pool, "MaxPool", OH_IN_ONNX, ONNX_MAX_ARGS, 3, index_gradient_plan,
              index_gradient_run, "X, dY and the indices");

POOL(global_max_pool, "GlobalMaxPool", OH_IN_ONNX, NULL, 2, global_max_plan, max_run,
     "The largest value in each channel.", .gradient = "GlobalMaxPoolGradient(I0 G0 O1) -> D0");
POOL_GRADIENT(global_max_pool, "GlobalMaxPool", OH_IN_ONNX, NULL, 3, global_max_gradient_plan,
              index_gradient_run, "X, dY and the indices");

POOL(onnx_average_pool, "AveragePool", OH_IN_ONNX, ONNX_AVERAGE_ARGS, 1, average_plan, average_run,
     "The mean of each window, over 1 to 3 axes.", .gradient = "AveragePoolGradient(I0 G0) -> D0");
POOL_GRADIENT(onnx_average_pool, "AveragePool", OH_IN_ONNX, ONNX_AVERAGE_ARGS, 2,
              average_gradient_plan, average_gradient_run, "X and dY");

POOL(global_average_pool, "GlobalAveragePool", OH_IN_ONNX, NULL, 1, global_average_plan,
     average_run, "The mean of each channel.", .derive = global_average_derive);
POOL_GRADIENT(global_average_pool, "GlobalAveragePool", OH_IN_ONNX, NULL, 2,
              global_average_gradient_plan, average_gradient_run, "X and dY");

POOL(adaptive_average_pool, "AdaptiveAveragePool", OH_IN_ONNX, "output_size", 1,
     adaptive_average_plan, average_run,
     "PyTorch's adaptive_avg_pool, which ONNX lacks: means over a grid of output_size cells.",
     .derive = adaptive_average_derive);
POOL_GRADIENT(adaptive_average_pool, "AdaptiveAveragePool", OH_IN_ONNX, "output_size", 2,
              adaptive_average_gradient_plan, average_gradient_run, "X and dY");
