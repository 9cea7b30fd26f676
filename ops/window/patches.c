/* LpPool, and Col2Im, which adds patches up to an image. */
#include "ops/tensor/common.h"
#include "ops/window/patches_kernels.h"
#include "ops/window/window.h"

enum { X, SAVED_Y, POOL_DY };

static oh_status plan_norm(oh_call *c, oh_shape *y) {
    pool_rule *rule = oh_plan_state(c, sizeof *rule);
    OH_TRY(oh_expect_float(c, X, "the input"));
    if (!(oh_node_float(c->node, "p", 2) > 0)) return oh_plan_fail(c, "p must be positive");
    OH_TRY(oh_node_arg(c->node, "kernel_shape") ? oh_window_of_pool(c, &rule->window)
                                                : oh_window_of_whole_image(c, &rule->window));
    *y = oh_window_y_shape(&rule->window);
    /* PyTorch raises the input to the power first. */
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->in[X]));
    return OH_OK;
}

static oh_status norm_plan(oh_call *c) {
    oh_shape y;
    OH_TRY(plan_norm(c, &y));
    oh_plan_output(c, 0, c->in[X].dtype, y);
    return OH_OK;
}

static void norm_run(oh_call *c) {
    const pool_rule *rule = c->state;
    OH_LAUNCH_COSTLY(c, pool_norm, oh_tensor_count(&c->out[0]), 16 * oh_window_taps(&rule->window),
                     .x = c->in[X].data, .y = c->out[0].data, .p = oh_node_float(c->node, "p", 2),
                     .rule = *rule);
}

static oh_status norm_gradient_plan(oh_call *c) {
    oh_shape y;
    OH_TRY(plan_norm(c, &y));
    for (int i = SAVED_Y; i <= POOL_DY; i++) {
        OH_TRY(oh_expect_float(c, i, "the output and its gradient"));
        OH_TRY(oh_expect_shape(c, i, "the output and its gradient", y));
    }
    return oh_plan_like_input(c);
}

static void norm_gradient_run(oh_call *c) {
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, pool_norm_gradient, oh_tensor_count(&c->in[POOL_DY]), .x = c->in[X].data,
              .y = c->in[SAVED_Y].data, .dy = c->in[POOL_DY].data, .dx = c->out[0].data,
              .p = oh_node_float(c->node, "p", 2), .rule = *(pool_rule *)c->state);
}

static const oh_case lp_pool_cases[] = {{"pairs", "kernel_shape=[2] strides=[2]",
                                         .in = {"1x1x4 = 3 -4 5 12"}, .out = {"1x1x2 = 5 13"}}};
static const oh_case global_lp_pool_cases[] = {
    {"sizes", "p=1", .in = {"1x1x2x2 = 3 -4 5 12"}, .out = {"1x1x1x1 = 24"}}};

#define PATCH_OP(id, type, arguments, sentence, ...)                                               \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_ONNX,                                              \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = arguments,                                                   \
                              .flags = OH_OP_FLOAT32,                                              \
                              __VA_ARGS__}
#define NORM_ARGS OH_ONNX_WINDOW_ARGS " ceil_mode p"
#define NORM_FIELDS                                                                                \
    OH_INPUTS(1, 1), .plan = norm_plan, .run = norm_run,                                           \
                     .gradient = "LpPoolGradient(I0 O0 G0) -> D0"

PATCH_OP(lp_pool, "LpPool", NORM_ARGS, "The p-norm of each window.", NORM_FIELDS,
         OH_CASES(lp_pool_cases));
PATCH_OP(global_lp_pool, "GlobalLpPool", "p", "The p-norm of each channel.", NORM_FIELDS,
         OH_CASES(global_lp_pool_cases));
PATCH_OP(lp_pool_gradient, "LpPoolGradient", NORM_ARGS, "The gradient of both.", OH_INPUTS(3, 3),
         .plan = norm_gradient_plan, .run = norm_gradient_run);

enum { COLUMNS, IMAGE_SHAPE, BLOCK_SHAPE, FOLD_DY };

/* The blocks are the windows of a convolution over the image. */
static oh_status plan_blocks(oh_call *c, oh_window *window) {
    oh_int_list image, block;
    OH_TRY(oh_need_int_list(c, IMAGE_SHAPE, "image_shape", OH_WINDOW_AXES, &image));
    OH_TRY(oh_need_int_list(c, BLOCK_SHAPE, "block_shape", OH_WINDOW_AXES, &block));
    oh_tensor operands[] = {{OH_F32, OH_SHAPE(1, 1)}, {OH_F32, OH_SHAPE(1, 1)}};
    OH_TRY(oh_append_dims(c, &operands[0].shape, image.item, image.count));
    OH_TRY(oh_append_dims(c, &operands[1].shape, block.item, block.count));
    oh_call convolution = *c;
    convolution.in = operands;
    return oh_window_of_conv(&convolution, 1, false, window);
}

static oh_status fold_plan(oh_call *c) {
    oh_window *window = oh_plan_state(c, sizeof *window);
    OH_TRY(oh_expect_float(c, COLUMNS, "the input"));
    OH_TRY(oh_expect_rank(c, COLUMNS, "the input", 3, 3));
    OH_TRY(plan_blocks(c, window));
    const int64_t *dim = c->in[COLUMNS].shape.dim, taps = oh_window_taps(window);
    if (window->nhwc || dim[1] % taps || dim[2] != oh_window_y_area(window))
        return oh_plan_fail(
            c, "the input must have a multiple of %" PRId64 " rows, and %" PRId64 " columns", taps,
            oh_window_y_area(window));
    window->batch = dim[0], window->channels = dim[1] / taps;
    if (!oh_variant(c)) {
        oh_plan_output(c, 0, c->in[COLUMNS].dtype, oh_window_x_shape(window));
        return OH_OK;
    }
    OH_TRY(oh_expect_float(c, FOLD_DY, "the output's gradient"));
    OH_TRY(oh_expect_shape(c, FOLD_DY, "the output's gradient", oh_window_x_shape(window)));
    return oh_plan_like_input(c);
}

static void fold_run(oh_call *c) {
    const oh_window *window = c->state;
    const bool backward = oh_variant(c);
    if (!backward) oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, fold_patches, oh_tensor_count(&c->in[COLUMNS]),
              .columns = backward ? c->out[0].data : c->in[COLUMNS].data,
              .image = backward ? c->in[FOLD_DY].data : c->out[0].data,
              .taps = oh_window_taps(window), .blocks = oh_window_y_area(window),
              .area = oh_window_x_area(window), .gathers = backward, .window = *window);
}

static const oh_case fold_cases[] = {
    {"blocks that overlap", .in = {"1x2x2 = 1 2 10 20", "2:int64 = 1 3", "2:int64 = 1 2"},
     .out = {"1x1x1x3 = 1 12 20"}},
    {"too few blocks", .in = {"1x2x1", "2:int64 = 1 3", "2:int64 = 1 2"}, .fails = "2 columns"},
};

PATCH_OP(onnx_col2im, "Col2Im", "dilations pads strides", "Adds columns of blocks up to an image.",
         OH_INPUTS(3, 3), .plan = fold_plan, .run = fold_run,
         .gradient = "Col2ImGradient(S0 I1 I2 G0) -> D0", OH_CASES(fold_cases));
PATCH_OP(onnx_col2im_gradient, "Col2ImGradient", "dilations pads strides", "The blocks of dY.",
         OH_INPUTS(4, 4), .variant = true, .plan = fold_plan, .run = fold_run);
