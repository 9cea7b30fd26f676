/* Caffe2's deformable convolution. cuDNN has none, so it always takes a column buffer. */
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/window/columns.h"
#include "ops/window/conv.h"
#include "ops/window/deform_conv_kernels.h"

enum { IMAGE, OFFSETS, FILTER, BIAS, OUTPUT_GRADIENT = BIAS };
enum { SAMPLE_COST = 50 };

typedef struct {
    oh_conv conv;
    int64_t channels_per_group;
    int bias_at, image_at; /* positions among the gradient's outputs */
} deform_conv;

static oh_status plan_inputs(oh_call *c, deform_conv *deform) {
    const oh_window *window = &deform->conv.window;
    OH_TRY(oh_expect_float(c, IMAGE, "the input"));
    OH_TRY(oh_expect_rank(c, IMAGE, "the input", 4, 4));
    OH_TRY(oh_expect_dtype(c, OFFSETS, "the offsets", c->in[IMAGE].dtype));
    OH_TRY(oh_expect_dtype(c, FILTER, "the filter", c->in[IMAGE].dtype));
    OH_TRY(oh_window_of_conv(c, FILTER, false, &deform->conv.window));
    if (window->nhwc) return oh_plan_fail(c, "order must be NCHW, but is NHWC");
    const int64_t groups = oh_node_int(c->node, "deformable_group", 1);
    if (groups < 1 || window->channels % groups)
        return oh_plan_fail(c, "deformable_group %" PRId64 " must divide the %" PRId64 " channels",
                            groups, window->channels);
    deform->channels_per_group = window->channels / groups;
    const int64_t planes = oh_size_mul(oh_size_mul(2, groups), oh_window_taps(window));
    return oh_expect_shape(
        c, OFFSETS, "the offsets",
        OH_SHAPE(window->batch, planes, window->axis[1].out, window->axis[2].out));
}

static bool has_work(const oh_call *c) {
    return oh_tensor_count(&c->in[IMAGE]) && oh_tensor_count(&c->in[FILTER]);
}

static oh_status deform_conv_plan(oh_call *c) {
    deform_conv *deform = oh_plan_state(c, sizeof *deform);
    const oh_window *window = &deform->conv.window;
    OH_TRY(plan_inputs(c, deform));
    OH_TRY(oh_conv_expect_bias(c, BIAS, &deform->conv));
    oh_plan_output(c, 0, c->in[IMAGE].dtype, oh_window_y_shape(window));
    oh_conv_plan_caffe2_columns(c, &deform->conv, window->channels / window->groups);
    return OH_OK;
}

static oh_status deform_conv_gradient_plan(oh_call *c) {
    deform_conv *deform = oh_plan_state(c, sizeof *deform);
    const oh_window *window = &deform->conv.window;
    OH_TRY(plan_inputs(c, deform));
    OH_TRY(oh_expect_dtype(c, OUTPUT_GRADIENT, "the output's gradient", c->in[IMAGE].dtype));
    OH_TRY(oh_expect_shape(c, OUTPUT_GRADIENT, "the output's gradient", oh_window_y_shape(window)));
    OH_TRY(oh_conv_caffe2_outputs(c, 2, &deform->bias_at, &deform->image_at));
    oh_plan_like(c, 0, OFFSETS);
    oh_plan_like(c, 1, FILTER);
    oh_plan_output(c, deform->bias_at, c->in[IMAGE].dtype, OH_SHAPE(window->filters));
    oh_plan_like(c, deform->image_at, IMAGE);
    deform->conv.backward = true;
    deform->conv.has_bias = oh_wants_output(c, deform->bias_at);
    oh_conv_plan_caffe2_columns(c, &deform->conv, window->channels);
    return OH_OK;
}

/* NULL for an absent tensor. */
static float *image_of(const oh_tensor *tensor, const oh_tile *tile) {
    if (!tensor->data) return NULL;
    return (float *)tensor->data + tile->image * oh_shape_span(&tensor->shape, 1, 4);
}

static deform_tile describe(const deform_conv *deform, const oh_tile *tile) {
    return (deform_tile){deform->conv.window, deform->channels_per_group, tile->first, tile->count};
}

static void unfold(oh_call *c, const oh_tile *tile) {
    OH_LAUNCH_COSTLY(c, deform_unfold, tile->rows * tile->count, SAMPLE_COST,
                     image_of(&c->in[IMAGE], tile), image_of(&c->in[OFFSETS], tile), tile->columns,
                     describe(c->state, tile));
}

static void deform_conv_run(oh_call *c) {
    const oh_window *window = &((const deform_conv *)c->state)->conv.window;
    if (!oh_tensor_count(&c->out[0])) return;
    const oh_conv_tensors tensors = {.filter = c->in[FILTER].data, .y = c->out[0].data};
    if (!has_work(c)) oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    for (oh_tile tile = {0}; has_work(c) && oh_next_tile(c, window, &tile);) {
        unfold(c, &tile);
        oh_multiply_tile(c, window, OH_CONV_Y, &tile, tensors);
    }
    oh_conv_add_bias(c, window, &c->in[BIAS], &c->out[0]);
}

static void deform_conv_gradient_run(oh_call *c) {
    const deform_conv *deform = c->state;
    const oh_window *window = &deform->conv.window;
    float *dy = c->in[OUTPUT_GRADIENT].data, *dfilter = c->out[1].data;
    for (int i = 0; i < c->out_count; i++)
        oh_run_zero(c, c->out[i].data, oh_tensor_bytes(&c->out[i]));
    for (oh_tile tile = {0}; has_work(c) && oh_next_tile(c, window, &tile);) {
        oh_multiply_tile(c, window, OH_CONV_X, &tile,
                         (oh_conv_tensors){.filter = c->in[FILTER].data, .y = dy});
        OH_LAUNCH_COSTLY(c, deform_fold, tile.rows * tile.count, SAMPLE_COST,
                         image_of(&c->in[IMAGE], &tile), image_of(&c->in[OFFSETS], &tile),
                         tile.columns, image_of(&c->out[0], &tile),
                         image_of(&c->out[deform->image_at], &tile), describe(deform, &tile));
        if (!dfilter) continue;
        unfold(c, &tile);
        oh_multiply_tile(c, window, OH_CONV_FILTER, &tile,
                         (oh_conv_tensors){.filter = dfilter, .y = dy});
    }
    oh_conv_sum_bias(c, window, &c->in[OUTPUT_GRADIENT], &c->out[deform->bias_at]);
}

static oh_status deform_conv_derive(oh_grad *g) {
    return oh_conv_derive_caffe2(g, 2);
}

/* Offsets stay clear of whole numbers, where the interpolation has kinks. */
static const oh_case deform_conv_cases[] = {
    {"interpolates, holds the edge and is 0 outside", "kernel=1",
     .in = {"1x1x2x2 = 1 2 3 4", "1x2x2x2 = 0.5 0.25 0.5 -1.5 0.5 0.5 0.25 0.5", "1x1x1x1 = 2",
            "1 = 10"},
     .out = {"1x1x2x2 = 15 15 16.5 10"}},
    {"each deformable group has its own offsets", "kernel=1 deformable_group=2",
     .in = {"1x2x1x2 = 1 2 10 20", "1x4x1x2 = 0.5 0.5 0.25 0.5 0.5 0.5 0.75 -0.5", "1x2x1x1 = 1 1"},
     .out = {"1x1x1x2 = 18.75 17"}},
    {"groups and dilation", "kernel=2 pad=1 dilation=2 group=2 deformable_group=2",
     .vary = "n=1..2 h=2..4 w=2..4", .in = {"$nx4x$hx$w", "$nx16x$hx$w ~ 0.2 0.8", "2x2x2x2", "2"},
     .out = {"$nx2x$hx$w"}},
    {"stride", "kernel=3 pad=1 stride=2", .in = {"2x2x5x4", "2x18x3x2 ~ -0.8 -0.2", "3x2x3x3"},
     .out = {"2x3x3x2"}},
    {"no images", "kernel=1", .in = {"0x2x3x3", "0x2x3x3", "4x2x1x1", "4"}, .out = {"0x4x3x3"}},
    {"too few offsets", "kernel=3", .in = {"1x1x4x4", "1x9x2x2", "1x1x3x3"},
     .fails = "must be 1x18x2x2"},
    {"uneven groups", "kernel=1 deformable_group=2", .in = {"1x3x2x2", "1x4x2x2", "1x3x1x1"},
     .fails = "must divide the 3 channels"},
};

#define DEFORM_ARGS OH_CAFFE2_WINDOW_ARGS " group deformable_group no_bias"

const oh_op oh_op_deform_conv = {
    .name = "DeformConv",
    .doc = "A 2-D convolution whose taps are moved by learned offsets.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 4),
    OH_OUTPUTS(1, 1),
    .args = DEFORM_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = deform_conv_plan,
    .run = deform_conv_run,
    .derive = deform_conv_derive,
    OH_CASES(deform_conv_cases),
};

const oh_op oh_op_deform_conv_gradient = {
    .name = "DeformConvGradient",
    .doc = "The gradients of the offsets, W, b and X, from X, the offsets, W and dY.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(2, 4),
    .args = DEFORM_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = deform_conv_gradient_plan,
    .run = deform_conv_gradient_run,
};
