/* Caffe2's step from a sigmoid to a cross-entropy. */
#include "ops/loss/two_class_kernels.h"
#include "ops/tensor/common.h"

static oh_status two_class_plan(oh_call *c) {
    oh_shape shape = c->in[0].shape;
    OH_TRY(oh_expect_float(c, 0, "the probabilities"));
    OH_TRY(oh_append_dims(c, &shape, (int64_t[]){2}, 1));
    oh_plan_output(c, 0, c->in[0].dtype, shape);
    return OH_OK;
}

static void two_class_run(oh_call *c) {
    OH_LAUNCH(c, two_classes, oh_tensor_count(&c->out[0]) / 2, c->in[0].data, c->out[0].data);
}

static oh_status two_class_gradient_plan(oh_call *c) {
    oh_shape shape = c->in[0].shape;
    OH_TRY(oh_expect_float(c, 0, "the gradient"));
    if (!shape.rank || shape.dim[shape.rank - 1] != 2)
        return oh_plan_fail(c, "the gradient's last axis must be 2");
    shape.dim[--shape.rank] = 0;
    oh_plan_output(c, 0, c->in[0].dtype, shape);
    return OH_OK;
}

static void two_class_gradient_run(oh_call *c) {
    OH_LAUNCH(c, two_classes_gradient, oh_tensor_count(&c->out[0]), c->in[0].data, c->out[0].data);
}

static const oh_case two_class_cases[] = {
    {"no and yes", .in = {"2 = 0.25 0.5"}, .out = {"2x2 = 0.75 0.25 0.5 0.5"}},
};

const oh_op oh_op_make_two_class = {
    .name = "MakeTwoClass",
    .doc = "1 - p and p, along a new last axis.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_FLOAT32,
    .plan = two_class_plan,
    .run = two_class_run,
    .gradient = "MakeTwoClassGradient(G0) -> D0",
    OH_CASES(two_class_cases),
};

const oh_op oh_op_make_two_class_gradient = {
    .name = "MakeTwoClassGradient",
    .doc = "The difference of the two classes' gradients.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_FLOAT32,
    .plan = two_class_gradient_plan,
    .run = two_class_gradient_run,
};
