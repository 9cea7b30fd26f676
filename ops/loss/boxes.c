/* Detectron's smooth L1 losses for box regression. */
#include "ops/loss/distance_kernels.h"
#include "ops/loss/totals.h"

static float beta_of(const oh_call *c) {
    return oh_node_float(c->node, "beta", 1);
}

static oh_status check_arguments(oh_call *c) {
    if (!(beta_of(c) > 0)) return oh_plan_fail(c, "beta must be positive, but is %g", beta_of(c));
    OH_TRY(oh_loss_check_scale(c));
    return oh_expect_float(c, 0, "the predictions");
}

/* Both directions own a tensor of differences. */
static oh_status plan_differences(oh_call *c) {
    const int64_t count = oh_tensor_count(&c->in[0]);
    OH_TRY(check_arguments(c));
    OH_TRY(oh_expect_rank(c, 0, "the predictions", 1, OH_MAX_RANK));
    OH_TRY(oh_loss_expect_floats(c, 1, "the targets", count));
    OH_TRY(oh_loss_expect_floats(c, 2, "the inside weights", count));
    OH_TRY(oh_loss_expect_floats(c, 3, "the outside weights", count));
    oh_loss_plan_buffer(c, count);
    return OH_OK;
}

static float scale_per_row(const oh_call *c) {
    return oh_loss_scale(c) / (float)oh_max(c->in[0].shape.dim[0], 1);
}

static oh_status dense_plan(oh_call *c) {
    OH_TRY(plan_differences(c));
    oh_plan_output(c, 0, c->in[0].dtype, OH_SCALAR);
    return OH_OK;
}

static void dense_run(oh_call *c) {
    const loss_totals *totals;
    OH_LOSS_SUM(c, totals, loss_distance_terms, oh_tensor_count(&c->in[0]), .x = c->in[0].data,
                .target = c->in[1].data, .inside = c->in[2].data, .outside = c->in[3].data,
                .beta = beta_of(c));
    oh_loss_write(c, 0, totals, scale_per_row(c), false);
}

static oh_status dense_gradient_plan(oh_call *c) {
    OH_TRY(plan_differences(c));
    return oh_loss_plan_gradient(c, 1);
}

static void dense_gradient_run(oh_call *c) {
    const int64_t count = oh_tensor_count(&c->in[0]);
    OH_LAUNCH(c, loss_distance_gradient, count, .x = c->in[0].data, .target = c->in[1].data,
              .inside = c->in[2].data, .outside = c->in[3].data, .dy = c->in[4].data,
              .dx = c->out[0].data, .run = count, .beta = beta_of(c), .scale = scale_per_row(c));
}

static oh_status check_selection(oh_call *c) {
    const int64_t count = oh_tensor_count(&c->in[1]);
    OH_TRY(check_arguments(c));
    OH_TRY(oh_expect_rank(c, 0, "the predictions", 4, 4));
    OH_TRY(oh_expect_dtype(c, 1, "the targets", c->in[0].dtype));
    if (count > 0)
        OH_TRY(oh_expect_shape(c, 1, "the targets",
                               OH_SHAPE(oh_ceil_div(count, LOSS_BOX_LENGTH), LOSS_BOX_LENGTH)));
    OH_TRY(oh_loss_expect_floats(c, 2, "the locations", count));
    return oh_loss_expect_floats(c, 3, "the foreground count", 1);
}

static loss_selection selection_of(const oh_call *c) {
    const int64_t *dim = c->in[0].shape.dim;
    return (loss_selection){.x = c->in[0].data,
                            .targets = c->in[1].data,
                            .locations = c->in[2].data,
                            .foreground_count = c->in[3].data,
                            .dim = {dim[0], dim[1], dim[2], dim[3]},
                            .beta = beta_of(c)};
}

static oh_status select_plan(oh_call *c) {
    OH_TRY(check_selection(c));
    oh_plan_output(c, 0, c->in[0].dtype, OH_SCALAR);
    /* A loss for each prediction. A batch without boxes takes none, but the next one will. */
    oh_loss_plan_buffer(c, oh_tensor_count(&c->in[0]));
    return OH_OK;
}

static void select_run(oh_call *c) {
    const loss_totals *totals;
    OH_LOSS_SUM(c, totals, loss_selection_terms, oh_tensor_count(&c->in[1]),
                .boxes = selection_of(c));
    oh_loss_write(c, 0, totals, oh_loss_scale(c), false);
}

static oh_status select_gradient_plan(oh_call *c) {
    OH_TRY(check_selection(c));
    return oh_loss_plan_gradient(c, 1);
}

static void select_gradient_run(oh_call *c) {
    if (oh_tensor_count(&c->out[0]) == 0) return;
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, loss_selection_gradient, oh_tensor_count(&c->in[1]), .dy = c->in[4].data,
              .dx = c->out[0].data, .boxes = selection_of(c), .scale = oh_loss_scale(c));
}

static const oh_case dense_cases[] = {
    /* Weighted differences 0.5, 4, 0 and -1.5: (0.125 + 3.5 + 0 + 3 * 1) / 2 rows. */
    {"both weights",
     .in = {"2x2 = 0.5 3 1 -1", "2x2 = 0 1 5 0.5", "2x2 = 1 2 0 1", "2x2 = 1 1 1 3"},
     .out = {"scalar = 3.3125"}},
    /* 0.5 * (1 / 4 + (3 - 1)) */
    {"beta and scale", "beta=2.0 scale=0.5",
     .in = {"1x2 = 1 -3", "1x2 = 0 0", "2 = 1 1", "2 = 1 1"}, .out = {"scalar = 1.125"}},
    {"no boxes", .in = {"0x4", "0x4", "0x4", "0x4"}, .out = {"scalar = 0"}},
    {"any shape", "beta=0.5", .vary = "n=1..4 d=1..8", .in = {"$nx$d", "$nx$d", "$nx$d", "$nx$d"},
     .out = {"scalar"}},
    {"too few targets", .in = {"2x8", "2x4", "2x8", "2x8"}, .fails = "must have 16 elements"},
    {"beta of zero", "beta=0.0", .in = {"2", "2", "2", "2"}, .fails = "must be positive"},
};

static const oh_case select_cases[] = {
    /* Column 1 holds 0.5, 2, -3 and 1: 0.5 * (0.125 + 1.5 + 2.5 + 0) / 2. */
    {"one box", "scale=0.5",
     .in = {"1x4x1x2 = 9 0.5 9 2 9 -3 9 1", "1x4 = 0 0 0 1", "1x4 = 0 0 0 1", "1 = 2"},
     .out = {"scalar = 1.03125"}},
    {"no boxes", .in = {"1x4x2x2", "0x4", "0x4", "1 = 0"}, .out = {"scalar = 0"}},
    {"locations outside the map", .in = {"1x4x2x2", "2x4", "2x4 = 0 0 2 0 -7 0 0 0", "1 = 2"},
     .out = {"scalar = 0"}},
    {"any map", "beta=0.5", .vary = "h=2..3 w=2..3",
     .in = {"2x8x$hx$w", "3x4", "3x4 = 0 4 1 0 1 0 0 1 1 4 1 1", "1 = 3"}, .out = {"scalar"}},
    {"boxes of five", .in = {"1x4x2x2", "4x5", "4x5", "1"}, .fails = "the targets must be"},
};

const oh_op oh_op_smooth_l1_loss = {
    .name = "SmoothL1Loss",
    .doc = "The sum of outside * smoothL1(inside * (X - target)), over the length of axis 0.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(1, 1),
    .args = "beta scale",
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .plan = dense_plan,
    .run = dense_run,
    .gradient = "SmoothL1LossGradient(I* G0) -> D0",
    OH_CASES(dense_cases),
};

const oh_op oh_op_smooth_l1_loss_gradient = {
    .name = "SmoothL1LossGradient",
    .doc = "dX from SmoothL1Loss's inputs and the loss's gradient.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(5, 5),
    OH_OUTPUTS(1, 1),
    .args = "beta scale",
    .flags = OH_OP_FLOAT32,
    .plan = dense_gradient_plan,
    .run = dense_gradient_run,
};

const oh_op oh_op_select_smooth_l1_loss = {
    .name = "SelectSmoothL1Loss",
    .doc = "The smooth L1 loss of the boxes at listed locations, over the foreground count.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(1, 1),
    .args = "beta scale",
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .plan = select_plan,
    .run = select_run,
    .gradient = "SelectSmoothL1LossGradient(I* G0) -> D0",
    OH_CASES(select_cases),
};

const oh_op oh_op_select_smooth_l1_loss_gradient = {
    .name = "SelectSmoothL1LossGradient",
    .doc = "dX from SelectSmoothL1Loss's inputs and the loss's gradient.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(5, 5),
    OH_OUTPUTS(1, 1),
    .args = "beta scale",
    .flags = OH_OP_FLOAT32,
    .plan = select_gradient_plan,
    .run = select_gradient_run,
};
