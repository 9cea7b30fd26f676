/* Small operators that only ophunt's own training code adds. */
#include "harness/op/gradient.h"
#include "ops/fused/training_kernels.h"
#include "ops/tensor/common.h"

static void ones_like_run(oh_call *c) {
    oh_run_fill_bits(c, &c->out[0], oh_bits_of_real(c->out[0].dtype, 1));
}

static const oh_case ones_like_cases[] = {{"a vector", .in = {"2"}, .out = {"2 = 1 1"}}};

const oh_op oh_op_ones_like = {
    .name = "OnesLike",
    .doc = "The gradient of a loss with respect to itself.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_SHAPE_ONLY,
    .plan = oh_plan_like_input,
    .run = ones_like_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(ones_like_cases),
};

static oh_status labels_plan(oh_call *c) {
    OH_TRY(oh_expect_rank(c, 0, "the scores", 2, OH_MAX_RANK));
    const oh_shape *scores = &c->in[0].shape;
    oh_shape labels = OH_SHAPE(scores->dim[0]);
    for (int axis = 2; axis < scores->rank && !oh_node_int(c->node, "one_per_image", 0); axis++)
        labels.dim[labels.rank++] = scores->dim[axis];
    oh_plan_output(c, 0, oh_is_onnx(c) ? OH_I64 : OH_I32, labels);
    return OH_OK;
}

static void labels_run(oh_call *c) {
    OH_LAUNCH(c, random_labels, oh_tensor_count(&c->out[0]), .y = c->out[0].data,
              .dtype = c->out[0].dtype, .classes = c->in[0].shape.dim[1], .seed = oh_call_seed(c));
}

static const oh_case labels_cases[] = {
    {"one class", .in = {"2x1x1"}, .out = {"2x1:int64 = 0 0"}, .opset = 17},
    {"Caffe2's type", .in = {"2x5"}, .out = {"2:int32"}},
};

const oh_op oh_op_stand_in_labels = {
    .name = "StandInLabels",
    .doc = "Random labels for scores whose classes are on axis 1.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .args = "one_per_image",
    .flags = OH_OP_SHAPE_ONLY | OH_OP_RANDOM | OH_OP_READS_DATA,
    .plan = labels_plan,
    .run = labels_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(labels_cases),
};

static oh_status transfer_plan(oh_call *c) {
    oh_plan_copy(c, 0, 0, c->in[0].shape);
    return OH_OK;
}

static oh_status derive_transfer(oh_grad *g) {
    const int64_t source = oh_node_int(g->node, "from", 0);
    if (source < 0 || source >= OH_MAX_GPUS) return oh_fail(g->err, OH_INVALID, "no such GPU");
    oh_grad_emit(g, "!Transfer(G0) -> D0")->gpu = (int)source;
    return OH_OK;
}

static const oh_case transfer_cases[] = {{"copies", .in = {"2 = 1 2"}, .out = {"2 = 1 2"}}};

const oh_op oh_op_transfer = {
    .name = "Transfer",
    .doc = "A copy on another GPU, as DataParallel makes of inputs, weights and outputs.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .args = "from",
    .plan = transfer_plan,
    .derive = derive_transfer,
    OH_CASES(transfer_cases),
};
