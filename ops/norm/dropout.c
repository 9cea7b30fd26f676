#include "ops/norm/common.h"
#include "ops/norm/dropout_kernels.h"

static oh_status read_scalar(oh_call *c, int input, const char *role, double *value) {
    int count;
    return oh_is_set(&c->in[input]) ? oh_known_floats(c, input, role, value, 1, &count) : OH_OK;
}

/* Leaves the ratio in c->state: 0 outside training. ONNX has it, and the mode, from `input` on. */
static oh_status plan_ratio(oh_call *c, int input, bool *trains) {
    double ratio = oh_node_float(c->node, "ratio", 0.5f),
           training = !oh_node_int(c->node, "is_test", oh_is_onnx(c));
    OH_TRY(oh_expect_float(c, 0, "the input"));
    OH_TRY(read_scalar(c, input, "the ratio", &ratio));
    OH_TRY(read_scalar(c, input + 1, "the training mode", &training));
    *trains = training != 0;
    *(float *)oh_plan_state(c, sizeof(float)) = *trains ? (float)ratio : 0;
    return ratio >= 0 && ratio <= 1 ? OH_OK : oh_plan_fail(c, "the ratio must be from 0 to 1");
}

/* The mask has a byte for each element. That of Caffe2 with cuDNN has only a bit, so this is an
 * upper bound there. */
static oh_status dropout_plan(oh_call *c) {
    bool trains;
    OH_TRY(plan_ratio(c, 1, &trains));
    if (trains || oh_is_onnx(c)) oh_plan_output(c, 1, OH_BOOL, c->in[0].shape);
    return oh_plan_like_input(c);
}

static void dropout_run(oh_call *c) {
    OH_LAUNCH(c, dropout, oh_tensor_count(&c->in[0]), c->in[0].data, c->out[0].data, c->out[1].data,
              c->in[0].dtype, *(float *)c->state, oh_call_seed(c));
}

static oh_status derive_dropout(oh_grad *g) {
    if (g->node->opset == OH_CAFFE2_OPSET && oh_node_int(g->node, "is_test", 0))
        oh_grad_emit(g, "DropoutGrad(G0) -> D0");
    else
        oh_grad_emit(g, "DropoutGrad(G0 O1 I1 I2) -> D0");
    return OH_OK;
}

static oh_status gradient_plan(oh_call *c) {
    bool trains;
    OH_TRY(plan_ratio(c, 2, &trains));
    if (!trains) {
        oh_plan_copy(c, 0, 0, c->in[0].shape);
        return OH_OK;
    }
    OH_TRY(oh_expect_dtype(c, 1, "the mask", OH_BOOL));
    OH_TRY(oh_expect_count(c, 1, "the mask", oh_tensor_count(&c->in[0])));
    return oh_plan_like_input(c);
}

static void gradient_run(oh_call *c) {
    OH_LAUNCH(c, dropout_gradient, oh_tensor_count(&c->in[0]), c->in[0].data, c->in[1].data,
              c->out[0].data, c->in[0].dtype, *(float *)c->state);
}

static const oh_case dropout_cases[] = {
    {"test mode", "is_test=1", .in = {"2 = 1 2"}, .out = {"2 = 1 2"}},
    {"drops nothing", "ratio=0.0", .in = {"2 = 1 2"}, .out = {"2 = 1 2", "2:bool = 1 1"}},
    {"drops all", .in = {"2 = 1 2", "scalar = 1", "scalar:bool = 1"},
     .out = {"2 = 0 0", "2:bool = 0 0"}, .opset = 13},
    {"drops some", "ratio=0.4", .vary = "n=5..30", .in = {"$n"}, .out = {"$n", "$n:bool"}},
};

const oh_op oh_op_dropout = {
    .name = "Dropout",
    .doc = "Zeroes elements at random, and scales up the rest.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 3),
    OH_OUTPUTS(1, 2),
    .args = "ratio seed",
    .in_place = "0:0",
    .flags = OH_OP_RANDOM,
    .buffer_inputs = 1 << 1,
    .plan = dropout_plan,
    .run = dropout_run,
    .derive = derive_dropout,
    OH_CASES(dropout_cases),
};

const oh_op oh_op_dropout_grad = {
    .name = "DropoutGrad",
    .doc = "dX from dY and the mask.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 4),
    OH_OUTPUTS(1, 1),
    .args = "ratio seed",
    .in_place = "0:0",
    .plan = gradient_plan,
    .run = gradient_run,
};
