#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/math/relu_kernels.h"

static oh_status relu_plan(oh_call *c) {
    OH_TRY(oh_expect_float(c, 0, "the input"));
    return oh_plan_like_inputs(c);
}

static void relu_run(oh_call *c) {
    OH_LAUNCH(c, relu, oh_tensor_count(&c->out[0]), .x = c->in[0].data, .y = c->out[0].data);
}

static void relu_gradient_run(oh_call *c) {
    OH_LAUNCH(c, relu_gradient, oh_tensor_count(&c->out[0]), .y = c->in[0].data,
              .dy = c->in[1].data, .dx = c->out[0].data);
}

static const oh_case relu_cases[] = {
    {"clips below zero", .in = {"3 = -1 0.5 2"}, .out = {"3 = 0 0.5 2"}},
    {"any shape", .vary = "n=1..4 d=1..9", .in = {"$nx$d"}, .out = {"$nx$d"}},
    {"integers", .in = {"2:int32"}, .fails = "must be a float tensor"},
};

const oh_op oh_op_relu = {
    .name = "Relu",
    .doc = "max(X, 0).",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .in_place = "0:0",
    .flags = OH_OP_FLOAT32,
    .plan = relu_plan,
    .run = relu_run,
    .gradient = "ReluGradient(O0 G0) -> D0",
    OH_CASES(relu_cases),
};

const oh_op oh_op_relu_gradient = {
    .name = "ReluGradient",
    .doc = "dX from Y and dY.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .in_place = "1:0",
    .flags = OH_OP_FLOAT32,
    .plan = relu_plan,
    .run = relu_gradient_run,
};
