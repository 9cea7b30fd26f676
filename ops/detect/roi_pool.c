/* Pooling over whole cells of a region: Fast R-CNN's maximum and R-FCN's average. Output 1 is an
 * int32 tensor that tells the gradient where each result came from. */
#include "harness/op/gradient.h"
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/detect/region.h"
#include "ops/detect/roi_pool_kernels.h"

enum { BIN_COST = 50 };

/* Leaves the layout in c->state. */
static oh_status read_layout(oh_call *c, int64_t out_height, int64_t out_width) {
    region_layout *layout = oh_plan_state(c, sizeof *layout);
    OH_TRY(oh_region_layout(c, out_height, out_width, layout));
    return layout->nhwc ? oh_plan_fail(c, "order is NHWC, but must be NCHW") : OH_OK;
}

static oh_status read_max_layout(oh_call *c) {
    if (!oh_is_onnx(c))
        return read_layout(c, oh_node_int(c->node, "pooled_h", 1),
                           oh_node_int(c->node, "pooled_w", 1));
    const int64_t *sides;
    if (oh_node_ints(c->node, "pooled_shape", &sides) != 2)
        return oh_plan_fail(c, "pooled_shape must be a height and a width");
    return read_layout(c, sides[0], sides[1]);
}

static oh_status read_position_sensitive_layout(oh_call *c) {
    const int64_t side = oh_node_int(c->node, "group_size", 1);
    OH_TRY(read_layout(c, side, side));
    region_layout *layout = c->state;
    layout->out_channels = oh_node_int(c->node, "output_dim", 1);
    if (layout->out_channels < 1 ||
        oh_size_mul(layout->out_channels, oh_size_mul(side, side)) > layout->channels)
        return oh_plan_fail(c,
                            "output_dim %" PRId64 " x group_size %" PRId64
                            " squared must be 1 to the feature map's %" PRId64 " channels",
                            layout->out_channels, side, layout->channels);
    return OH_OK;
}

static oh_status plan_outputs(oh_call *c) {
    const oh_shape shape = oh_region_output_shape(c, c->state);
    oh_plan_output(c, 0, c->in[0].dtype, shape);
    oh_plan_output(c, 1, OH_I32, shape);
    return OH_OK;
}

static oh_status plan_gradient(oh_call *c) {
    OH_TRY(oh_expect_shape(c, 2, "the saved indices", oh_region_output_shape(c, c->state)));
    OH_TRY(oh_expect_dtype(c, 2, "the saved indices", OH_I32));
    return oh_region_plan_gradient(c, 3, c->state);
}

static oh_status roi_pool_plan(oh_call *c) {
    OH_TRY(read_max_layout(c));
    return plan_outputs(c);
}

static oh_status roi_pool_gradient_plan(oh_call *c) {
    OH_TRY(read_max_layout(c));
    return plan_gradient(c);
}

static oh_status ps_roi_pool_plan(oh_call *c) {
    OH_TRY(read_position_sensitive_layout(c));
    return plan_outputs(c);
}

static oh_status ps_roi_pool_gradient_plan(oh_call *c) {
    OH_TRY(read_position_sensitive_layout(c));
    return plan_gradient(c);
}

static void roi_pool_run(oh_call *c) {
    const region_layout *layout = c->state;
    OH_LAUNCH_COSTLY(c, roi_pool, oh_tensor_count(&c->out[0]), BIN_COST, .x = c->in[0].data,
                     .regions = c->in[1].data, .y = c->out[0].data, .argmax = c->out[1].data,
                     .layout = *layout);
}

static void roi_pool_gradient_run(oh_call *c) {
    const region_layout *layout = c->state;
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, roi_pool_gradient, oh_tensor_count(&c->in[3]), .regions = c->in[1].data,
              .argmax = c->in[2].data, .dy = c->in[3].data, .dx = c->out[0].data,
              .layout = *layout);
}

static void ps_roi_pool_run(oh_call *c) {
    const region_layout *layout = c->state;
    OH_LAUNCH_COSTLY(c, ps_roi_pool, oh_tensor_count(&c->out[0]), BIN_COST, .x = c->in[0].data,
                     .regions = c->in[1].data, .y = c->out[0].data, .channel_map = c->out[1].data,
                     .layout = *layout);
}

static void ps_roi_pool_gradient_run(oh_call *c) {
    const region_layout *layout = c->state;
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH_COSTLY(c, ps_roi_pool_gradient, oh_tensor_count(&c->in[3]), BIN_COST,
                     .regions = c->in[1].data, .channel_map = c->in[2].data, .dy = c->in[3].data,
                     .dx = c->out[0].data, .layout = *layout);
}

/* PyTorch's extensions save only the feature map's shape. */
static oh_status ps_roi_pool_derive(oh_grad *g) {
    oh_grad_emit(g, g->node->opset == OH_CAFFE2_OPSET ? "PSRoIPoolGradient(I0 I1 O1 G0) -> D0"
                                                      : "PSRoIPoolGradient(S0 I1 O1 G0) -> D0");
    return OH_OK;
}

#define RAMP "1x1x4x4 = 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15"
#define TWO_REGIONS "2x5 = 1 0.4 1 6.2 5.1 0 -3 2 4.4 30"

static const oh_case roi_pool_cases[] = {
    {"quadrants", .args = "pooled_h=2 pooled_w=2", .in = {RAMP, "1x5 = 0 0 0 3 3"},
     .out = {"1x1x2x2 = 5 7 13 15", "1x1x2x2:int32 = 5 7 13 15"}},
    {"rounded to cells", .args = "spatial_scale=0.5", .in = {RAMP, "1x5 = 0 0 0 2.8 3.2"},
     .out = {"1x1x1x1 = 9", "1x1x1x1:int32 = 9"}},
    {"outside the map", .in = {RAMP, "1x5 = 0 8 8 9 9"},
     .out = {"1x1x1x1 = 0", "1x1x1x1:int32 = -1"}},
    {"any size", .vary = "c=1..3 h=2..5 p=1..3", .args = "pooled_h=$p pooled_w=2 spatial_scale=0.5",
     .in = {"2x$cx$hx4", TWO_REGIONS}, .out = {"2x$cx$px2", "2x$cx$px2:int32"}},
    {"NHWC", .args = "order=NHWC", .in = {RAMP, "1x5"}, .out = {"?", "?"}, .fails = "must be NCHW"},
};

static const oh_case max_roi_pool_cases[] = {
    {"quadrants", .args = "pooled_shape=[2,2]", .in = {RAMP, "1x5 = 0 0 0 3 3"},
     .out = {"1x1x2x2 = 5 7 13 15"}},
    {"no size", .in = {RAMP, "1x5"}, .fails = "pooled_shape"},
};

static const oh_case ps_roi_pool_cases[] = {
    {"each bin has its channel", .args = "group_size=2",
     .in = {"1x4x2x2 = 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15", "1x5 = 0 0 0 1 1"},
     .out = {"1x1x2x2 = 0 5 10 15", "1x1x2x2:int32 = 0 1 2 3"}},
    {"a mean", .in = {RAMP, "1x5 = 0 1 1 2 2"}, .out = {"1x1x1x1 = 7.5", "1x1x1x1:int32 = 0"}},
    {"any size", .vary = "h=2..5", .args = "group_size=2 output_dim=2 spatial_scale=0.5",
     .in = {"2x8x$hx4", TWO_REGIONS}, .out = {"2x2x2x2", "2x2x2x2:int32"}},
    {"in an ONNX net", .opset = 13, .args = "group_size=2 spatial_scale=0.5",
     .in = {"2x4x3x4", TWO_REGIONS}, .out = {"2x1x2x2"}},
    {"too few channels", .args = "group_size=3", .in = {"1x8x2x2", "1x5"}, .out = {"?", "?"},
     .fails = "8 channels"},
};

#define MAX_POOL(id, type, dialect, arguments, recipe, table)                                      \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = "The maximum over a grid of bins in each region, and where it lies.",               \
        .dialects = (dialect),                                                                     \
        OH_INPUTS(2, 2),                                                                           \
        OH_OUTPUTS(1, 2),                                                                          \
        .args = (arguments),                                                                       \
        .flags = OH_OP_FLOAT32,                                                                    \
        .plan = roi_pool_plan,                                                                     \
        .run = roi_pool_run,                                                                       \
        .gradient = type recipe,                                                                   \
        OH_CASES(table),                                                                           \
    };                                                                                             \
    const oh_op oh_op_##id##_gradient = {                                                          \
        .name = type "Gradient",                                                                   \
        .doc = "dX from X, the regions, the maxima's positions and dY.",                           \
        .dialects = (dialect),                                                                     \
        OH_INPUTS(4, 4),                                                                           \
        OH_OUTPUTS(1, 1),                                                                          \
        .args = (arguments),                                                                       \
        .flags = OH_OP_FLOAT32,                                                                    \
        .plan = roi_pool_gradient_plan,                                                            \
        .run = roi_pool_gradient_run,                                                              \
    }

MAX_POOL(roi_pool, "RoIPool", OH_IN_CAFFE2, "spatial_scale pooled_h pooled_w",
         "Gradient(I0 I1 O1 G0) -> D0", roi_pool_cases);
/* Detectron hands every RoI operator a sampling_ratio; this one does not read it. */
MAX_POOL(roi_pool_f, "RoIPoolF", OH_IN_CAFFE2, "spatial_scale pooled_h pooled_w sampling_ratio",
         "Gradient(I0 I1 O1 G0) -> D0", roi_pool_cases);
MAX_POOL(max_roi_pool, "MaxRoiPool", OH_IN_ONNX, "spatial_scale pooled_shape",
         "Gradient(S0 I1 O1 G0) -> D0", max_roi_pool_cases);

const oh_op oh_op_ps_roi_pool = {
    .name = "PSRoIPool",
    .doc = "Averages a different channel in each bin of each region; also gives the channels.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 2),
    .args = "spatial_scale group_size output_dim",
    .flags = OH_OP_FLOAT32,
    .plan = ps_roi_pool_plan,
    .run = ps_roi_pool_run,
    .derive = ps_roi_pool_derive,
    OH_CASES(ps_roi_pool_cases),
};

const oh_op oh_op_ps_roi_pool_gradient = {
    .name = "PSRoIPoolGradient",
    .doc = "dX from X, the regions, the channel map and dY.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(1, 1),
    .args = "spatial_scale group_size output_dim",
    .flags = OH_OP_FLOAT32,
    .plan = ps_roi_pool_gradient_plan,
    .run = ps_roi_pool_gradient_run,
};
