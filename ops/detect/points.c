/* DensePose's sampling of its maps at the annotated points. */
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/detect/points_kernels.h"

/* Inputs are the maps, and a row of index, x and y for each point. */
static oh_status plan_points(oh_call *c, oh_shape *sampled) {
    OH_TRY(oh_expect_float(c, 0, "the maps"));
    OH_TRY(oh_expect_rank(c, 0, "the maps", 4, 4));
    OH_TRY(oh_expect_float(c, 1, "the points"));
    OH_TRY(oh_expect_rank(c, 1, "the points", 2, 2));
    const int64_t *dim = c->in[0].shape.dim, points = c->in[1].shape.dim[0];
    OH_TRY(oh_expect_shape(c, 1, "the points", OH_SHAPE(points, 3)));
    if (oh_ceil_div(points, POINTS_PER_MAP) > dim[0])
        return oh_plan_fail(c, "%" PRId64 " points are too many for %" PRId64 " maps of %d each",
                            points, dim[0], POINTS_PER_MAP);
    *(points_layout *)oh_plan_state(c, sizeof(points_layout)) =
        (points_layout){dim[0], dim[1], dim[2], dim[3], oh_node_float(c->node, "spatial_scale", 1)};
    *sampled = OH_SHAPE(points, dim[1]);
    return OH_OK;
}

static oh_status points_plan(oh_call *c) {
    oh_shape sampled;
    OH_TRY(plan_points(c, &sampled));
    oh_plan_output(c, 0, c->in[0].dtype, sampled);
    return OH_OK;
}

static void points_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, pool_points, oh_tensor_count(&c->out[0]), 16, c->in[0].data, c->in[1].data,
                     c->out[0].data, *(points_layout *)c->state);
}

static oh_status points_gradient_plan(oh_call *c) {
    oh_shape sampled;
    OH_TRY(plan_points(c, &sampled));
    OH_TRY(oh_expect_float(c, 2, "the gradient"));
    OH_TRY(oh_expect_shape(c, 2, "the gradient", sampled));
    return oh_plan_like_input(c);
}

static void points_gradient_run(oh_call *c) {
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, pool_points_gradient, oh_tensor_count(&c->in[2]), c->in[2].data, c->in[1].data,
              c->out[0].data, *(points_layout *)c->state);
}

static const oh_case points_cases[] = {
    {"on a cell, between four, at the edge and outside",
     .in = {"1x1x2x2 = 1 2 3 4", "4x3 = 0 1 0 0 0.5 0.5 0 1.5 1 0 3 0"},
     .out = {"4x1 = 2 2.5 4 0"}},
    {"scaled", "spatial_scale=0.5", .in = {"1x2x1x2 = 1 2 3 5", "1x3 = 0 1 0"},
     .out = {"1x2 = 1.5 4"}},
    {"two maps", .in = {"2x2x3x3", "392x3 ~ 0 2"}, .out = {"392x2"}},
    {"too many points", .in = {"1x1x2x2", "197x3"}, .fails = "too many for 1 maps"},
};

const oh_op oh_op_pool_points_interp = {
    .name = "PoolPointsInterp",
    .doc = "Samples each map bilinearly at its 196 points.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "spatial_scale",
    .flags = OH_OP_FLOAT32,
    .plan = points_plan,
    .run = points_run,
    .gradient = "PoolPointsInterpGradient(I0 I1 G0) -> D0",
    OH_CASES(points_cases),
};

const oh_op oh_op_pool_points_interp_gradient = {
    .name = "PoolPointsInterpGradient",
    .doc = "Adds each point's gradient to the four cells round it.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "spatial_scale",
    .flags = OH_OP_FLOAT32,
    .plan = points_gradient_plan,
    .run = points_gradient_run,
};
