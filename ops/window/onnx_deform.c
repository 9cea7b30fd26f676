/* ONNX's DeformConv, with the memory of torchvision's deform_conv2d. */
#include "harness/op/gradient.h"
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/window/columns.h"
#include "ops/window/conv.h"
#include "ops/window/onnx_deform_kernels.h"

enum { IMAGE, FILTER, OFFSETS, BIAS, MASK, DY };
enum { SAMPLE_COST = 50, MOST_IMAGES_AT_ONCE = 32 };

/* If it is there: so many planes for each tap and group of offsets. */
static oh_status expect_planes(oh_call *c, int input, const char *role, int64_t each) {
    const oh_window *window = &((oh_conv *)c->state)->window;
    if (!oh_is_set(&c->in[input])) return OH_OK;
    const int64_t planes = oh_size_mul(oh_size_mul(each, oh_node_int(c->node, "offset_group", 1)),
                                       oh_window_taps(window));
    OH_TRY(oh_expect_dtype(c, input, role, c->in[IMAGE].dtype));
    return oh_expect_shape(
        c, input, role, OH_SHAPE(window->batch, planes, window->axis[1].out, window->axis[2].out));
}

/* torchvision unfolds as many images at once as divide the batch, and copies the result. */
static void plan_buffers(oh_call *c, const oh_window *window) {
    int64_t images = oh_min(oh_max(window->batch, 1), MOST_IMAGES_AT_ONCE);
    while (window->batch % images) images--;
    const oh_tensor columns = {
        c->in[IMAGE].dtype,
        OH_SHAPE(images, window->channels, oh_window_taps(window), oh_window_y_area(window))};
    const oh_tensor y = {c->in[IMAGE].dtype, oh_window_y_shape(window)};
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&columns));
    for (int i = 0; i < 2; i++) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&y));
}

static oh_status plan_inputs(oh_call *c) {
    oh_conv *conv = oh_plan_state(c, sizeof *conv);
    OH_TRY(oh_expect_float(c, IMAGE, "the input"));
    OH_TRY(oh_expect_rank(c, IMAGE, "the input", 4, 4));
    OH_TRY(oh_expect_dtype(c, FILTER, "the filter", c->in[IMAGE].dtype));
    OH_TRY(oh_expect_float(c, OFFSETS, "the offsets"));
    OH_TRY(oh_window_of_conv(c, FILTER, false, &conv->window));
    if (conv->window.nhwc) return oh_plan_fail(c, "order must be NCHW, but is NHWC");
    const int64_t groups = oh_node_int(c->node, "offset_group", 1);
    if (groups < 1 || conv->window.channels % groups)
        return oh_plan_fail(c, "offset_group %" PRId64 " must divide the %" PRId64 " channels",
                            groups, conv->window.channels);
    OH_TRY(expect_planes(c, OFFSETS, "the offsets", 2));
    OH_TRY(expect_planes(c, MASK, "the mask", 1));
    plan_buffers(c, &conv->window);
    return oh_conv_expect_bias(c, BIAS, conv);
}

static oh_status deform_plan(oh_call *c) {
    OH_TRY(plan_inputs(c));
    oh_plan_output(c, 0, c->in[IMAGE].dtype, oh_window_y_shape(&((oh_conv *)c->state)->window));
    return OH_OK;
}

static oh_status gradient_plan(oh_call *c) {
    OH_TRY(plan_inputs(c));
    OH_TRY(oh_expect_dtype(c, DY, "the output's gradient", c->in[IMAGE].dtype));
    OH_TRY(oh_expect_shape(c, DY, "the output's gradient",
                           oh_window_y_shape(&((oh_conv *)c->state)->window)));
    for (int i = IMAGE; i <= MASK; i++) oh_plan_like(c, i, i);
    return OH_OK;
}

/* NULL for an absent tensor. */
static float *image_of(const oh_tensor *tensor, const oh_tile *tile) {
    if (!tensor->data) return NULL;
    return (float *)tensor->data + tile->image * oh_shape_span(&tensor->shape, 1, 4);
}

static deform_tile describe(const oh_call *c, const oh_tile *tile) {
    const oh_window *window = &((oh_conv *)c->state)->window;
    return (deform_tile){.window = *window,
                         .channels_per_group =
                             window->channels / oh_node_int(c->node, "offset_group", 1),
                         .first = tile->first,
                         .count = tile->count};
}

static void unfold(oh_call *c, const oh_tile *tile) {
    OH_LAUNCH_COSTLY(
        c, modulated_unfold, tile->rows * tile->count, SAMPLE_COST,
        .image = image_of(&c->in[IMAGE], tile), .offsets = image_of(&c->in[OFFSETS], tile),
        .mask = image_of(&c->in[MASK], tile), .columns = tile->columns, .tile = describe(c, tile));
}

static bool has_work(const oh_call *c) {
    return c->in[IMAGE].data && c->in[FILTER].data && c->in[OFFSETS].data;
}

static void deform_run(oh_call *c) {
    const oh_window *window = &((oh_conv *)c->state)->window;
    const oh_conv_tensors tensors = {.filter = c->in[FILTER].data, .y = c->out[0].data};
    if (!has_work(c)) oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    for (oh_tile tile = {0}; has_work(c) && oh_next_tile(c, window, &tile);) {
        unfold(c, &tile);
        oh_multiply_tile(c, window, OH_CONV_Y, &tile, tensors);
    }
    oh_conv_add_bias(c, window, &c->in[BIAS], &c->out[0]);
}

static void gradient_run(oh_call *c) {
    const oh_window *window = &((oh_conv *)c->state)->window;
    float *dy = c->in[DY].data, *dfilter = c->out[FILTER].data;
    for (int i = 0; i < c->out_count; i++)
        oh_run_zero(c, c->out[i].data, oh_tensor_bytes(&c->out[i]));
    for (oh_tile tile = {0}; has_work(c) && oh_next_tile(c, window, &tile);) {
        oh_multiply_tile(c, window, OH_CONV_X, &tile,
                         (oh_conv_tensors){.filter = c->in[FILTER].data, .y = dy});
        OH_LAUNCH_COSTLY(c, modulated_fold, tile.rows * tile.count, SAMPLE_COST,
                         .image = image_of(&c->in[IMAGE], &tile),
                         .offsets = image_of(&c->in[OFFSETS], &tile),
                         .mask = image_of(&c->in[MASK], &tile), .dcolumns = tile.columns,
                         .dimage = image_of(&c->out[IMAGE], &tile),
                         .doffsets = image_of(&c->out[OFFSETS], &tile),
                         .dmask = image_of(&c->out[MASK], &tile), .tile = describe(c, &tile));
        if (!dfilter) continue;
        unfold(c, &tile);
        oh_multiply_tile(c, window, OH_CONV_FILTER, &tile,
                         (oh_conv_tensors){.filter = dfilter, .y = dy});
    }
    oh_conv_sum_bias(c, window, &c->in[DY], &c->out[BIAS]);
}

static oh_status derive_deform(oh_grad *g) {
    oh_grad_emit_padded(g, "I*", DY, "G0) -> D*");
    return OH_OK;
}

/* Offsets stay clear of whole numbers, where the interpolation has kinks. */
static const oh_case deform_cases[] = {
    {"fades out past the edge",
     .in = {"1x1x1x2 = 4 8", "1x1x1x1 = 1", "1x2x1x2 = 0.5 0.5 0.5 0.25", "1 = 10",
            "1x1x1x2 = 1 2"},
     .out = {"1x1x1x2 = 13 16"}},
    {"groups", "pads=[1,1,1,1] dilations=[2,2] group=2 offset_group=2", .vary = "n=1..2 h=2..4",
     .in = {"$nx4x$hx3", "2x2x2x2", "$nx16x$hx3 ~ 0.2 0.8"}, .out = {"$nx2x$hx3"}},
};

#define DEFORM_OP(id, type, sentence, ...)                                                         \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_ONNX,                                              \
                              .args = OH_ONNX_WINDOW_ARGS " group offset_group",                   \
                              .flags = OH_OP_FLOAT32 | OH_OP_USES_BLAS,                            \
                              __VA_ARGS__}

DEFORM_OP(onnx_deform_conv, "DeformConv", "A 2-D convolution whose taps are moved and scaled.",
          OH_INPUTS(3, MASK + 1), OH_OUTPUTS(1, 1), .plan = deform_plan, .run = deform_run,
          .derive = derive_deform, OH_CASES(deform_cases));
DEFORM_OP(onnx_deform_conv_gradient, "DeformConvGradient", "The gradients of all its inputs.",
          OH_INPUTS(3, DY + 1), OH_OUTPUTS(1, MASK + 1), .plan = gradient_plan,
          .run = gradient_run);
