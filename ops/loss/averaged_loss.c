#include "ops/loss/averaged_loss_kernels.h"
#include "ops/loss/totals.h"

static oh_status forward_plan(oh_call *c) {
    OH_TRY(oh_expect_float(c, 0, "the input"));
    oh_plan_output(c, 0, c->in[0].dtype, OH_SCALAR);
    return OH_OK;
}

static void forward_run(oh_call *c) {
    const loss_totals *totals;
    OH_LOSS_SUM(c, totals, loss_plain_terms, oh_tensor_count(&c->in[0]), .x = c->in[0].data);
    oh_loss_write(c, 0, totals, 1, true);
}

static oh_status gradient_plan(oh_call *c) {
    OH_TRY(oh_expect_float(c, 0, "the input"));
    return oh_loss_plan_gradient(c, 1);
}

static void gradient_run(oh_call *c) {
    const int64_t count = oh_tensor_count(&c->out[0]);
    OH_LAUNCH(c, loss_average_gradient, count, .dy = c->in[1].data, .dx = c->out[0].data,
              .count = count);
}

static const oh_case cases[] = {
    {"mean", .in = {"2x2 = 1 2 3 -4"}, .out = {"scalar = 0.5"}},
    {"empty", .in = {"0"}, .out = {"scalar = 0"}},
    /* One element's share of the mean is below the rounding of a finite difference. */
    {"parts of parts", .in = {"70000 ~ 2 2"}, .out = {"scalar = 2"}, .skip_gradient = true},
    {"any shape", .vary = "n=1..4 d=1..9", .in = {"$nx$d"}, .out = {"scalar"}},
    {"integers", .in = {"2:int32"}, .fails = "must be a float tensor"},
};

const oh_op oh_op_averaged_loss = {
    .name = "AveragedLoss",
    .doc = "The mean of all elements.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .plan = forward_plan,
    .run = forward_run,
    .gradient = "AveragedLossGradient(I0 G0) -> D0",
    OH_CASES(cases),
};

const oh_op oh_op_averaged_loss_gradient = {
    .name = "AveragedLossGradient",
    .doc = "dX from X and dY.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_FLOAT32,
    .plan = gradient_plan,
    .run = gradient_run,
};
