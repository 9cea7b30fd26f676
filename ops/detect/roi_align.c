#include "harness/op/gradient.h"
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/detect/region.h"
#include "ops/detect/roi_align_kernels.h"

static oh_status read_onnx_rule(oh_call *c, roi_align_rule *rule) {
    OH_TRY(oh_region_layout(c, oh_node_int(c->node, "output_height", 1),
                            oh_node_int(c->node, "output_width", 1), &rule->layout));
    const int64_t regions = c->in[1].shape.dim[0];
    OH_TRY(oh_expect_shape(c, 1, "the regions", OH_SHAPE(regions, 4)));
    OH_TRY(oh_expect_count(c, 2, "the batch indices", regions));
    OH_TRY(oh_expect_dtype(c, 2, "the batch indices", OH_I64));
    const char *mode = oh_node_string(c->node, "mode", "avg");
    rule->takes_max = oh_equal(mode, "max");
    if (!rule->takes_max && !oh_equal(mode, "avg"))
        return oh_plan_fail(c, "mode must be avg or max, but is '%s'", mode);
    const char *pixels = oh_node_string(c->node, "coordinate_transformation_mode",
                                        c->node->opset >= 16 ? "half_pixel" : "output_half_pixel");
    rule->aligned = oh_equal(pixels, "half_pixel");
    if (!rule->aligned && !oh_equal(pixels, "output_half_pixel"))
        return oh_plan_fail(c,
                            "coordinate_transformation_mode must be half_pixel or "
                            "output_half_pixel, but is '%s'",
                            pixels);
    return OH_OK;
}

/* Leaves the rule in c->state. */
static oh_status read_rule(oh_call *c) {
    roi_align_rule *rule = oh_plan_state(c, sizeof *rule);
    rule->samples = oh_max(0, oh_node_int(c->node, "sampling_ratio", 0));
    if (rule->samples > ROI_ALIGN_MOST_SAMPLES)
        return oh_plan_fail(c, "sampling_ratio is %" PRId64 ", but may be at most %d",
                            rule->samples, ROI_ALIGN_MOST_SAMPLES);
    if (oh_is_onnx(c)) return read_onnx_rule(c, rule);
    rule->aligned = oh_node_int(c->node, "aligned", 0) != 0;
    return oh_region_layout(c, oh_node_int(c->node, "pooled_h", 1),
                            oh_node_int(c->node, "pooled_w", 1), &rule->layout);
}

static oh_status roi_align_plan(oh_call *c) {
    OH_TRY(read_rule(c));
    const roi_align_rule *rule = c->state;
    oh_plan_output(c, 0, c->in[0].dtype, oh_region_output_shape(c, &rule->layout));
    return OH_OK;
}

static oh_status roi_align_gradient_plan(oh_call *c) {
    OH_TRY(read_rule(c));
    const roi_align_rule *rule = c->state;
    return oh_region_plan_gradient(c, c->in_count - 1, &rule->layout);
}

enum { BIN_COST = 100 }; /* for the usual 2x2 samples */

static void roi_align_run(oh_call *c) {
    const roi_align_rule *rule = c->state;
    OH_LAUNCH_COSTLY(c, roi_align, oh_tensor_count(&c->out[0]), BIN_COST, .x = c->in[0].data,
                     .regions = c->in[1].data, .images = oh_is_onnx(c) ? c->in[2].data : NULL,
                     .y = c->out[0].data, .rule = *rule);
}

static void roi_align_gradient_run(oh_call *c) {
    const roi_align_rule *rule = c->state;
    const oh_tensor *dy = &c->in[c->in_count - 1];
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH_COSTLY(c, roi_align_gradient, oh_tensor_count(dy), BIN_COST,
                     .x = rule->takes_max ? c->in[0].data : NULL, .regions = c->in[1].data,
                     .images = oh_is_onnx(c) ? c->in[2].data : NULL, .dy = dy->data,
                     .dx = c->out[0].data, .rule = *rule);
}

/* torchvision saves the regions and the map's shape. */
static oh_status onnx_roi_align_derive(oh_grad *g) {
    const bool takes_max = oh_equal(oh_node_string(g->node, "mode", "avg"), "max");
    oh_grad_emit(g, takes_max ? "RoiAlignGradient(I0 I1 I2 G0) -> D0"
                              : "RoiAlignGradient(S0 I1 I2 G0) -> D0");
    return OH_OK;
}

/* On the ramp 4y + x, a bin's mean is the ramp's value at the bin's centre. */
#define RAMP "1x1x4x4 = 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15"
#define TWO_REGIONS "2x5 = 1 0.5 1 6.2 5.1 0 -3 2 4.4 30"

static const oh_case roi_align_cases[] = {
    {"a ramp", .args = "pooled_h=2 pooled_w=2 sampling_ratio=2", .in = {RAMP, "1x5 = 0 0 0 2 2"},
     .out = {"1x1x2x2 = 2.5 3.5 6.5 7.5"}},
    {"aligned and scaled", .args = "aligned=1 spatial_scale=0.5", .in = {RAMP, "1x4 = 2 2 6 6"},
     .out = {"1x1x1x1 = 7.5"}},
    {"an image that does not exist", .in = {RAMP, "1x5 = 7 0 0 2 2"}, .out = {"1x1x1x1 = 0"}},
    {"any size", .vary = "c=1..3 h=2..5 p=1..3 s=0..2 a=0..1",
     .args = "pooled_h=$p pooled_w=2 sampling_ratio=$s aligned=$a spatial_scale=0.5",
     .in = {"2x$cx$hx4", TWO_REGIONS}, .out = {"2x$cx$px2"}},
    {"NHWC", .vary = "c=1..3 p=1..3", .args = "order=NHWC pooled_h=$p pooled_w=2 spatial_scale=0.5",
     .in = {"2x3x4x$c", TWO_REGIONS}, .out = {"2x$px2x$c"}},
    {"no regions", .args = "pooled_h=2 pooled_w=2", .in = {"1x2x3x3", "0x5"}, .out = {"0x2x2x2"}},
    {"rotated regions", .in = {"1x2x3x3", "1x6"}, .fails = "must have 4 or 5"},
    {"no bins", .args = "pooled_h=0", .in = {"1x2x3x3", "1x5"}, .fails = "must be positive"},
};

static const oh_case onnx_roi_align_cases[] = {
    {"half pixels", .in = {RAMP, "1x4 = 1 1 3 3", "1:int64 = 0"}, .out = {"1x1x1x1 = 7.5"}},
    {"opset 10", .opset = 10, .in = {RAMP, "1x4 = 1 1 3 3", "1:int64 = 0"},
     .out = {"1x1x1x1 = 10"}},
    {"the largest weighted corner", .args = "mode=max sampling_ratio=1",
     .in = {RAMP, "1x4 = 1 1 3 3", "1:int64 = 0"}, .out = {"1x1x1x1 = 2.5"}},
    {"any size", .vary = "c=1..3 p=1..3 s=0..2",
     .args = "output_height=$p output_width=2 sampling_ratio=$s",
     .in = {"2x$cx5x4", "2x4 = 0.2 1 3 4.5 -1 0 2 2", "2:int64 = 1 0"}, .out = {"2x$cx$px2"}},
    {"an unknown mode", .args = "mode=min", .in = {RAMP, "1x4", "1:int64"}, .fails = "avg or max"},
};

#define CAFFE2_ARGS "spatial_scale pooled_h pooled_w sampling_ratio aligned"
#define ONNX_ARGS                                                                                  \
    "spatial_scale output_height output_width sampling_ratio mode coordinate_transformation_mode"

const oh_op oh_op_roi_align = {
    .name = "RoIAlign",
    .doc = "Averages bilinear samples over a grid of bins in each region.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = CAFFE2_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = roi_align_plan,
    .run = roi_align_run,
    .gradient = "RoIAlignGradient(I0 I1 G0) -> D0",
    OH_CASES(roi_align_cases),
};

const oh_op oh_op_roi_align_gradient = {
    .name = "RoIAlignGradient",
    .doc = "dX from X, the regions and dY.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = CAFFE2_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = roi_align_gradient_plan,
    .run = roi_align_gradient_run,
};

const oh_op oh_op_onnx_roi_align = {
    .name = "RoiAlign",
    .doc = "Pools bilinear samples over a grid of bins in each region.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = ONNX_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = roi_align_plan,
    .run = roi_align_run,
    .derive = onnx_roi_align_derive,
    OH_CASES(onnx_roi_align_cases),
};

const oh_op oh_op_onnx_roi_align_gradient = {
    .name = "RoiAlignGradient",
    .doc = "dX from X, the regions, their batch indices and dY.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(1, 1),
    .args = ONNX_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = roi_align_gradient_plan,
    .run = roi_align_gradient_run,
};
