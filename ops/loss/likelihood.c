/* ONNX's two class losses, with the tensors that PyTorch's nll_loss and cross_entropy make. */
#include "harness/op/gradient.h"
#include "ops/loss/classes_kernels.h"
#include "ops/loss/totals.h"

typedef struct {
    bool reduced, mean;
    int labels; /* that input's index; any class weights follow it */
    int64_t positions;
    loss_layout layout;
    oh_shape loss_shape;
} likelihood;

static oh_status plan_layout(oh_call *c, likelihood *s) {
    OH_TRY(oh_expect_float(c, 0, "the scores"));
    OH_TRY(oh_expect_rank(c, 0, "the scores", 2, OH_MAX_RANK));
    const oh_shape *shape = &c->in[0].shape;
    s->layout = (loss_layout){shape->dim[1], oh_shape_span(shape, 2, shape->rank)};
    s->positions = oh_size_mul(shape->dim[0], s->layout.inner);
    return OH_OK;
}

static oh_status plan_inputs(oh_call *c, int labels, likelihood *s) {
    OH_TRY(plan_layout(c, s));
    const char *reduction = oh_node_string(c->node, "reduction", "mean");
    s->mean = oh_equal(reduction, "mean");
    s->reduced = s->mean || oh_equal(reduction, "sum");
    if (!s->reduced && !oh_equal(reduction, "none"))
        return oh_plan_fail(c, "reduction must be mean, sum or none, but is '%s'", reduction);

    const oh_shape *scores = &c->in[0].shape;
    oh_shape each = {scores->rank - 1, {scores->dim[0]}};
    for (int i = 1; i < each.rank; i++) each.dim[i] = scores->dim[i + 1];
    s->labels = labels;
    s->loss_shape = s->reduced ? OH_SCALAR : each;
    OH_TRY(oh_expect_index(c, labels, "the labels"));
    OH_TRY(oh_expect_shape(c, labels, "the labels", each));
    if (!oh_is_set(&c->in[labels + 1])) return OH_OK;
    return oh_loss_expect_floats(c, labels + 1, "the class weights", s->layout.classes);
}

static loss_targets targets_of(const oh_call *c) {
    const likelihood *s = c->state;
    return (loss_targets){.labels = c->in[s->labels].data,
                          .class_weights = c->in[s->labels + 1].data,
                          .layout = s->layout,
                          .ignored = oh_node_int(c->node, "ignore_index", -1),
                          .dtype = c->in[s->labels].dtype};
}

static void write_loss(oh_call *c, const double *log_sums, float *total_weight) {
    const likelihood *s = c->state;
    const loss_totals *totals;
    OH_LOSS_SUM(c, totals, loss_class_terms, s->positions, .scores = c->in[0].data,
                .log_sums = log_sums, .targets = targets_of(c), .least_log = -INFINITY);
    OH_LAUNCH(c, loss_finish, 1, .totals = totals, .loss = s->reduced ? c->out[0].data : NULL,
              .total_weight = total_weight, .scale = 1, .weightless_loss = NAN, .divides = s->mean);
    if (!s->reduced)
        OH_LAUNCH(c, loss_class_each, oh_tensor_count(&c->out[0]), .losses = c->out[0].data,
                  .scores = c->in[0].data, .log_sums = log_sums, .targets = targets_of(c),
                  .least_log = -INFINITY);
}

static oh_status nll_plan(oh_call *c) {
    likelihood *s = oh_plan_state(c, sizeof *s);
    OH_TRY(plan_inputs(c, 1, s));
    oh_plan_output(c, 0, c->in[0].dtype, s->loss_shape);
    oh_plan_output(c, 1, c->in[0].dtype, OH_SCALAR);
    return OH_OK;
}

static void nll_run(oh_call *c) {
    write_loss(c, NULL, c->out[1].data);
}

static oh_status nll_gradient_plan(oh_call *c) {
    likelihood *s = oh_plan_state(c, sizeof *s);
    OH_TRY(plan_inputs(c, 3, s));
    OH_TRY(oh_loss_expect_floats(c, 1, "the loss's gradient", oh_shape_count(&s->loss_shape)));
    OH_TRY(oh_loss_expect_floats(c, 2, "the total weight", 1));
    return oh_plan_like_input(c);
}

static void nll_gradient_run(oh_call *c) {
    const likelihood *s = c->state;
    if (oh_tensor_count(&c->out[0]) == 0) return;
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, loss_nll_gradient, s->positions, .dy = c->in[1].data,
              .total_weight = s->mean ? c->in[2].data : NULL, .dx = c->out[0].data,
              .targets = targets_of(c), .reduced = s->reduced);
}

static oh_status softmax_plan(oh_call *c) {
    likelihood *s = oh_plan_state(c, sizeof *s);
    OH_TRY(plan_inputs(c, 1, s));
    oh_plan_output(c, 0, c->in[0].dtype, s->loss_shape);
    oh_plan_like(c, 1, 0);
    oh_plan_output(c, 2, c->in[0].dtype, OH_SCALAR);
    /* PyTorch makes the log-probabilities whether or not anything keeps them. */
    if (!oh_wants_output(c, 1)) oh_loss_plan_buffer(c, oh_tensor_count(&c->in[0]));
    return OH_OK;
}

static void softmax_run(oh_call *c) {
    const likelihood *s = c->state;
    double *log_sums = oh_run_temp(c, oh_size_mul(s->positions, sizeof *log_sums));
    OH_LAUNCH_COSTLY(c, loss_softmax, s->positions, 10 * s->layout.classes + 1, .x = c->in[0].data,
                     .log_p = c->out[1].data, .log_sums = log_sums, .layout = s->layout);
    write_loss(c, log_sums, c->out[2].data);
}

/* Two steps, as in PyTorch, so that two tensors of the scores' size are alive at once. */
static oh_status softmax_derive(oh_grad *g) {
    if (g->output_grads[0] == OH_NO_BLOB) {
        oh_grad_emit(g, "SoftmaxCrossEntropyLossGradient(O1 _ G1) -> D0");
    } else if (oh_grad_of_input(g, 0) != OH_NO_BLOB) {
        oh_grad_emit(g, "NegativeLogLikelihoodLossGradient(O1 G0 O2 I1 I2) -> T0");
        oh_grad_emit(g, "SoftmaxCrossEntropyLossGradient(O1 T0 G1) -> D0");
    }
    return OH_OK;
}

static oh_status softmax_gradient_plan(oh_call *c) {
    OH_TRY(plan_layout(c, oh_plan_state(c, sizeof(likelihood))));
    for (int i = 1; i < c->in_count; i++)
        if (oh_is_set(&c->in[i])) OH_TRY(oh_loss_expect_alike(c, i, "each gradient"));
    return oh_plan_like_input(c);
}

static void softmax_gradient_run(oh_call *c) {
    const likelihood *s = c->state;
    if (oh_tensor_count(&c->out[0]) == 0) return;
    OH_LAUNCH_COSTLY(c, loss_log_softmax_gradient, s->positions, 10 * s->layout.classes,
                     .log_p = c->in[0].data, .from_loss = c->in[1].data,
                     .from_reader = c->in[2].data, .dx = c->out[0].data, .layout = s->layout);
}

#define SCORES "2x3 = 1 2 3 0.5 -1 0"
#define LABELS "2:int64 = 2 1"

static const oh_case nll_cases[] = {
    {"mean", .in = {SCORES, LABELS}, .out = {"scalar = -1"}},
    {"weighted mean, and the total weight", .in = {SCORES, LABELS, "3 = 1 2 3"},
     .out = {"scalar = -1.4", "scalar = 5"}},
    {"sum without the ignored label", "reduction=sum ignore_index=2", .in = {SCORES, LABELS},
     .out = {"scalar = 1"}},
    {"each pixel", "reduction=none ignore_index=-100",
     .in = {"1x2x3 = 1 2 3 0.5 -1 0.25", "1x3:int32 = 0 -100 1"}, .out = {"1x3 = -1 0 -0.25"}},
    {"any shape", .vary = "n=1..3 k=3..5 w=1..4",
     .in = {"$nx$kx$w", "$nx$w:int64 ~ 0 2", "$k ~ 1 2"}, .out = {"scalar"}},
    {"unknown reduction", "reduction=max", .in = {SCORES, LABELS}, .fails = "mean, sum or none"},
    {"labels with a class axis", .in = {SCORES, "2x3:int64"}, .fails = "must be 2"},
    {"too few weights", .in = {SCORES, LABELS, "2"}, .fails = "must have 3 elements"},
};

static const oh_case softmax_cases[] = {
    {"mean, and the log-probabilities", .in = {SCORES, LABELS},
     .out = {"scalar = 1.255868",
             "2x3 = -2.407606 -1.407606 -0.4076059 -0.6041306 -2.104131 -1.104131"}},
    {"class weights", .in = {SCORES, LABELS, "3 = 1 2 4"}, .out = {"scalar = 0.9731142"}},
    {"each row", "reduction=none", .in = {SCORES, LABELS, "3 = 1 2 4"},
     .out = {"2 = 1.630424 4.208261"}},
    {"any shape", "reduction=sum ignore_index=1", .vary = "n=1..2 k=3..4 h=1..3 w=1..3",
     .in = {"$nx$kx$hx$w", "$nx$hx$w:int64 ~ 0 2"}, .out = {"scalar"}},
    {"float labels", .in = {SCORES, "2"}, .fails = "int32 or int64"},
};

const oh_op oh_op_negative_log_likelihood_loss = {
    .name = "NegativeLogLikelihoodLoss",
    .doc = "Minus each label's score, weighted and reduced; an extra output is the total weight.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 2),
    .args = "reduction ignore_index",
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .plan = nll_plan,
    .run = nll_run,
    .gradient = "NegativeLogLikelihoodLossGradient(I0 G0 O1 I1 I2) -> D0",
    OH_CASES(nll_cases),
};

const oh_op oh_op_negative_log_likelihood_loss_gradient = {
    .name = "NegativeLogLikelihoodLossGradient",
    .doc = "dX from X, dY, the total weight, the labels and any class weights.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(4, 5),
    OH_OUTPUTS(1, 1),
    .args = "reduction ignore_index",
    .flags = OH_OP_FLOAT32,
    .plan = nll_gradient_plan,
    .run = nll_gradient_run,
};

const oh_op oh_op_softmax_cross_entropy_loss = {
    .name = "SoftmaxCrossEntropyLoss",
    .doc = "LogSoftmax over the classes, then NegativeLogLikelihoodLoss.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 3),
    .args = "reduction ignore_index",
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .plan = softmax_plan,
    .run = softmax_run,
    .derive = softmax_derive,
    OH_CASES(softmax_cases),
};

const oh_op oh_op_softmax_cross_entropy_loss_gradient = {
    .name = "SoftmaxCrossEntropyLossGradient",
    .doc = "dX from the log-probabilities and their gradients, from the loss and from elsewhere.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_FLOAT32,
    .plan = softmax_gradient_plan,
    .run = softmax_gradient_run,
};
