/* Unweighted regression losses: Caffe2's SquaredL2Distance, and PyTorch's mse_loss and
 * smooth_l1_loss, for which ONNX has no operator. */
#include "ops/loss/distance_kernels.h"
#include "ops/loss/totals.h"

static oh_status check_pair(oh_call *c) {
    OH_TRY(oh_expect_float(c, 0, "the prediction"));
    return oh_loss_expect_alike(c, 1, "the target");
}

static oh_status plan_both_gradients(oh_call *c, int64_t loss_count) {
    oh_plan_like(c, 1, 1);
    return oh_loss_plan_gradient(c, loss_count);
}

static void run_both_gradients(oh_call *c, int64_t run, float beta, float scale) {
    OH_LAUNCH(c, loss_distance_gradient, oh_tensor_count(&c->in[0]), .x = c->in[0].data,
              .target = c->in[1].data, .dy = c->in[2].data, .dx = c->out[0].data,
              .dtarget = c->out[1].data, .run = run, .beta = beta, .scale = scale);
}

static int64_t row_count(const oh_call *c) {
    return c->in[0].shape.rank ? c->in[0].shape.dim[0] : 1;
}

static int64_t row_length(const oh_call *c) {
    return oh_shape_span(&c->in[0].shape, 1, c->in[0].shape.rank);
}

static oh_status rows_plan(oh_call *c) {
    OH_TRY(check_pair(c));
    oh_plan_output(c, 0, c->in[0].dtype, OH_SHAPE(row_count(c)));
    return OH_OK;
}

static void rows_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, loss_half_squared_rows, oh_tensor_count(&c->out[0]),
                     oh_max(row_length(c), 1), .x = c->in[0].data, .target = c->in[1].data,
                     .y = c->out[0].data, .length = row_length(c));
}

static oh_status rows_gradient_plan(oh_call *c) {
    OH_TRY(check_pair(c));
    return plan_both_gradients(c, row_count(c));
}

static void rows_gradient_run(oh_call *c) {
    run_both_gradients(c, row_length(c), LOSS_SQUARE, 0.5f);
}

static float beta_of(const oh_call *c) {
    if (oh_starts_with(c->node->op->name, "MeanSquaredError")) return LOSS_SQUARE;
    return oh_node_float(c->node, "beta", 1);
}

static oh_status check_mean(oh_call *c) {
    const float beta = oh_node_float(c->node, "beta", 1);
    if (!(beta >= 0)) return oh_plan_fail(c, "beta must not be negative, but is %g", beta);
    return check_pair(c);
}

/* PyTorch writes each element's loss, and then the mean into the start of the same block, which so
 * lives as long as the loss does. Output 1 stands for that block. */
static oh_status mean_plan(oh_call *c) {
    OH_TRY(check_mean(c));
    oh_plan_output(c, 0, c->in[0].dtype, OH_SCALAR);
    oh_plan_like(c, 1, 0);
    if (!oh_wants_output(c, 1)) oh_loss_plan_buffer(c, oh_tensor_count(&c->in[0]));
    return OH_OK;
}

static void mean_run(oh_call *c) {
    const loss_totals *totals;
    OH_LOSS_SUM(c, totals, loss_distance_terms, oh_tensor_count(&c->in[0]), .x = c->in[0].data,
                .target = c->in[1].data, .losses = c->out[1].data, .beta = beta_of(c));
    oh_loss_write(c, 0, totals, 1, true);
}

static oh_status mean_gradient_plan(oh_call *c) {
    OH_TRY(check_mean(c));
    return plan_both_gradients(c, 1);
}

static void mean_gradient_run(oh_call *c) {
    const int64_t count = oh_max(oh_tensor_count(&c->in[0]), 1);
    run_both_gradients(c, count, beta_of(c), 1 / (float)count);
}

#define PAIR "2x2 = 0.5 3 1 -1", "2x2 = 0 1 1 2"

static const oh_case rows_cases[] = {
    {"half of each row's squares", .in = {PAIR}, .out = {"2 = 2.125 4.5"}},
    {"scalars", .in = {"scalar = 3", "scalar = 1"}, .out = {"1 = 2"}},
    {"any shape", .vary = "n=1..3 m=1..3 d=1..4", .in = {"$nx$mx$d", "$nx$mx$d"}, .out = {"$n"}},
    {"no broadcast", .in = {"2x3", "3"}, .fails = "must be 2x3"},
};

static const oh_case mean_squared_error_cases[] = {
    {"mean of the squares", .in = {PAIR}, .out = {"scalar = 3.3125", "2x2 = 0.25 4 0 9"}},
    {"any shape", .vary = "n=1..4 d=1..6", .in = {"$nx$d", "$nx$d"}, .out = {"scalar"}},
    {"no broadcast", .in = {"2x3", "3"}, .fails = "must be 2x3"},
};

static const oh_case mean_smooth_l1_loss_cases[] = {
    {"both branches", .in = {PAIR}, .out = {"scalar = 1.03125", "2x2 = 0.125 1.5 0 2.5"}},
    {"beta 0 is L1", "beta=0.0", .in = {"2 = 1 -3", "2 = 0 0"}, .out = {"scalar = 2"}},
    {"any shape", .vary = "n=1..4 d=1..6", .in = {"$nx$d", "$nx$d"}, .out = {"scalar"}},
    {"negative beta", "beta=-1.0", .in = {PAIR}, .fails = "must not be negative"},
};

const oh_op oh_op_squared_l2_distance = {
    .name = "SquaredL2Distance",
    .doc = "Half the squared distance between each pair of rows.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .plan = rows_plan,
    .run = rows_run,
    .gradient = "SquaredL2DistanceGradient(I0 I1 G0) -> D0 D1",
    OH_CASES(rows_cases),
};

const oh_op oh_op_squared_l2_distance_gradient = {
    .name = "SquaredL2DistanceGradient",
    .doc = "dA and dB from A, B and dY.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(2, 2),
    .flags = OH_OP_FLOAT32,
    .plan = rows_gradient_plan,
    .run = rows_gradient_run,
};

#define MEAN_LOSS(id, type, arguments, sentence)                                                   \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = OH_IN_ONNX,                                                                    \
        OH_INPUTS(2, 2),                                                                           \
        OH_OUTPUTS(1, 2),                                                                          \
        .args = arguments,                                                                         \
        .flags = OH_OP_FLOAT32 | OH_OP_LOSS,                                                       \
        .plan = mean_plan,                                                                         \
        .run = mean_run,                                                                           \
        .gradient = type "Gradient(I0 I1 G0) -> D0 D1",                                            \
        OH_CASES(id##_cases),                                                                      \
    };                                                                                             \
    const oh_op oh_op_##id##_gradient = {                                                          \
        .name = type "Gradient",                                                                   \
        .doc = "The gradients of X and the target, from both and the loss's gradient.",            \
        .dialects = OH_IN_ONNX,                                                                    \
        OH_INPUTS(3, 3),                                                                           \
        OH_OUTPUTS(1, 2),                                                                          \
        .args = arguments,                                                                         \
        .flags = OH_OP_FLOAT32,                                                                    \
        .plan = mean_gradient_plan,                                                                \
        .run = mean_gradient_run,                                                                  \
    }

MEAN_LOSS(mean_squared_error, "MeanSquaredError", NULL,
          "PyTorch's mse_loss; an extra output is each element's loss.");
MEAN_LOSS(mean_smooth_l1_loss, "MeanSmoothL1Loss", "beta",
          "PyTorch's smooth_l1_loss; an extra output is each element's loss.");
