/* RetinaNet's class losses. Logits are N x (anchors * num_classes) x H x W, and labels are
 * N x anchors x H x W. */
#include "ops/loss/focal_kernels.h"
#include "ops/loss/totals.h"

/* Detectron's defaults are COCO's classes, without and with the background. */
enum { SIGMOID_CLASSES = 80, SOFTMAX_CLASSES = 81 };

static oh_status plan_inputs(oh_call *c, int64_t default_classes) {
    OH_TRY(oh_loss_check_scale(c));
    OH_TRY(oh_expect_float(c, 0, "the logits"));
    OH_TRY(oh_expect_rank(c, 0, "the logits", 4, 4));
    const oh_shape *shape = &c->in[0].shape;
    const int64_t classes = oh_node_int(c->node, "num_classes", default_classes);
    if (classes < 1 || shape->dim[1] % classes)
        return oh_plan_fail(c, "num_classes must divide the %" PRId64 " channels, but is %" PRId64,
                            shape->dim[1], classes);
    loss_layout *layout = oh_plan_state(c, sizeof *layout);
    *layout = (loss_layout){classes, oh_shape_span(shape, 2, 4)};
    OH_TRY(oh_expect_dtype(c, 1, "the labels", OH_I32));
    OH_TRY(oh_expect_count(c, 1, "the labels", oh_shape_count(shape) / classes));
    return oh_loss_expect_floats(c, 2, "the foreground count", 1);
}

static loss_focal focal_of(const oh_call *c) {
    return (loss_focal){.labels = c->in[1].data,
                        .foreground_count = c->in[2].data,
                        .layout = *(const loss_layout *)c->state,
                        .alpha = oh_node_float(c->node, "alpha", 0.25f),
                        .gamma = oh_node_float(c->node, "gamma", 1)};
}

static oh_status sigmoid_plan(oh_call *c) {
    OH_TRY(plan_inputs(c, SIGMOID_CLASSES));
    oh_plan_output(c, 0, c->in[0].dtype, OH_SCALAR);
    oh_loss_plan_buffer(c, oh_tensor_count(&c->in[0])); /* each logit's loss */
    return OH_OK;
}

static void sigmoid_run(oh_call *c) {
    const loss_totals *totals;
    OH_LOSS_SUM(c, totals, loss_sigmoid_focal_terms, oh_tensor_count(&c->in[0]), .x = c->in[0].data,
                .focal = focal_of(c));
    oh_loss_write(c, 0, totals, oh_loss_scale(c), false);
}

static oh_status sigmoid_gradient_plan(oh_call *c) {
    OH_TRY(plan_inputs(c, SIGMOID_CLASSES));
    return oh_loss_plan_gradient(c, 1);
}

static void sigmoid_gradient_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, loss_sigmoid_focal_gradient, oh_tensor_count(&c->out[0]), 50,
                     .x = c->in[0].data, .dy = c->in[3].data, .dx = c->out[0].data,
                     .focal = focal_of(c), .scale = oh_loss_scale(c));
}

static oh_status softmax_plan(oh_call *c) {
    OH_TRY(plan_inputs(c, SOFTMAX_CLASSES));
    if (!oh_wants_output(c, 1)) return oh_plan_fail(c, "the probabilities (output 1) need a name");
    oh_plan_output(c, 0, c->in[0].dtype, OH_SCALAR);
    oh_plan_output(c, 1, c->in[0].dtype, OH_SHAPE(oh_tensor_count(&c->in[0])));
    oh_loss_plan_buffer(c, oh_tensor_count(&c->in[1])); /* each anchor's loss */
    return OH_OK;
}

static void softmax_run(oh_call *c) {
    const loss_focal focal = focal_of(c);
    const int64_t anchors = oh_tensor_count(&c->in[1]);
    OH_LAUNCH_COSTLY(c, loss_softmax, anchors, oh_size_mul(20, focal.layout.classes),
                     .x = c->in[0].data, .p = c->out[1].data, .layout = focal.layout);
    const loss_totals *totals;
    OH_LOSS_SUM(c, totals, loss_softmax_focal_terms, anchors, .p = c->out[1].data, .focal = focal);
    oh_loss_write(c, 0, totals, oh_loss_scale(c), false);
}

static oh_status softmax_gradient_plan(oh_call *c) {
    OH_TRY(plan_inputs(c, SOFTMAX_CLASSES));
    OH_TRY(oh_loss_expect_floats(c, 3, "the probabilities", oh_tensor_count(&c->in[0])));
    oh_loss_plan_buffer(c, oh_tensor_count(&c->in[1])); /* each anchor's factor */
    return oh_loss_plan_gradient(c, 1);
}

static void softmax_gradient_run(oh_call *c) {
    const loss_focal focal = focal_of(c);
    if (oh_tensor_count(&c->out[0]) == 0) return;
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH_COSTLY(c, loss_softmax_focal_gradient, oh_tensor_count(&c->in[1]),
                     focal.layout.classes + 50, .p = c->in[3].data, .dy = c->in[4].data,
                     .dx = c->out[0].data, .focal = focal, .scale = oh_loss_scale(c));
}

#define LOGITS "1x2x1x3 = 1 2 3 0.5 -1 0"

/* The values are those of torchvision's sigmoid_focal_loss. */
static const oh_case sigmoid_cases[] = {
    {"two objects and the background", "num_classes=2 gamma=2.0 scale=0.5",
     .in = {LOGITS, "1x1x1x3:int32 = 1 0 2", "1 = 2"}, .out = {"scalar = 0.9153268"}},
    {"an ignored anchor, and a count below 1", "num_classes=2",
     .in = {LOGITS, "1x1x1x3:int32 = 1 -1 2", "scalar = 0"}, .out = {"scalar = 2.740452"}},
    {"two anchors", "num_classes=3 gamma=2.0 alpha=0.4", .vary = "n=1..2 h=1..3 w=1..3",
     .in = {"$nx6x$hx$w", "$nx2x$hx$w:int32 ~ -1 3", "1 = 3"}, .out = {"scalar"}},
    {"another number of classes", .in = {LOGITS, "3:int32", "1"}, .fails = "must divide the 2"},
};

static const oh_case softmax_cases[] = {
    {"background, ignored and object", "num_classes=2 gamma=2.0",
     .in = {LOGITS, "1x1x1x3:int32 = 0 -1 1", "1 = 2"},
     .out = {"scalar = 0.3711251",
             "6 = 0.6224594 0.9525741 0.9525741 0.3775407 0.04742587 0.04742587"}},
    {"two anchors", "num_classes=3 gamma=1.5 scale=0.5", .vary = "n=1..2 h=1..3 w=1..3",
     .in = {"$nx6x$hx$w", "$nx2x$hx$w:int32 ~ -1 2", "1 = 3"}, .out = {"scalar", "?"}},
    {"too many labels", "num_classes=2", .in = {LOGITS, "6:int32", "1"}, .out = {"?", "?"},
     .fails = "must have 3 elements"},
};

#define FOCAL_ARGS "scale alpha gamma num_classes"

const oh_op oh_op_sigmoid_focal_loss = {
    .name = "SigmoidFocalLoss",
    .doc = "The focal loss with a sigmoid for each class, over the number of foreground anchors.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = FOCAL_ARGS,
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .plan = sigmoid_plan,
    .run = sigmoid_run,
    .gradient = "SigmoidFocalLossGradient(I* G0) -> D0",
    OH_CASES(sigmoid_cases),
};

const oh_op oh_op_sigmoid_focal_loss_gradient = {
    .name = "SigmoidFocalLossGradient",
    .doc = "dX from SigmoidFocalLoss's inputs and the loss's gradient.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(1, 1),
    .args = FOCAL_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = sigmoid_gradient_plan,
    .run = sigmoid_gradient_run,
};

const oh_op oh_op_softmax_focal_loss = {
    .name = "SoftmaxFocalLoss",
    .doc = "The focal loss with a softmax for each anchor, and the probabilities as a vector.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(2, 2),
    .args = FOCAL_ARGS,
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .plan = softmax_plan,
    .run = softmax_run,
    .gradient = "SoftmaxFocalLossGradient(I* O1 G0) -> D0",
    OH_CASES(softmax_cases),
};

const oh_op oh_op_softmax_focal_loss_gradient = {
    .name = "SoftmaxFocalLossGradient",
    .doc = "dX from SoftmaxFocalLoss's inputs, the probabilities and the loss's gradient.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(5, 5),
    OH_OUTPUTS(1, 1),
    .args = FOCAL_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = softmax_gradient_plan,
    .run = softmax_gradient_run,
};
