/* Binary cross-entropy on logits: Caffe2's, by rows, and Detectron's, over the whole tensor. */
#include "ops/loss/sigmoid_kernels.h"
#include "ops/loss/totals.h"

typedef struct {
    loss_logistic_form form;
    int64_t length; /* of a row: the last axis */
    oh_shape rows;
} logistic_rows;

/* The targets follow the logits. */
static oh_status plan_rows(oh_call *c, int logits, logistic_rows *s) {
    const oh_tensor *x = &c->in[logits];
    OH_TRY(oh_expect_float(c, logits, "the logits"));
    OH_TRY(oh_expect_dtype(c, logits + 1, "the targets", x->dtype));
    OH_TRY(oh_expect_shape(c, logits + 1, "the targets", x->shape));
    const bool trick = oh_node_int(c->node, "log_D_trick", 0);
    const bool unjoined = oh_node_int(c->node, "unjoined_lr_loss", 0);
    if (trick && unjoined)
        return oh_plan_fail(c, "only one of log_D_trick and unjoined_lr_loss may be set");
    s->form = trick ? LOSS_LOG_D_TRICK : unjoined ? LOSS_UNJOINED : LOSS_LOGISTIC;
    s->rows = x->shape;
    s->length = s->rows.rank ? s->rows.dim[--s->rows.rank] : 1;
    return OH_OK;
}

static oh_status rows_plan(oh_call *c) {
    logistic_rows *s = oh_plan_state(c, sizeof *s);
    OH_TRY(plan_rows(c, 0, s));
    oh_plan_output(c, 0, c->in[0].dtype, s->rows);
    return OH_OK;
}

static void rows_run(oh_call *c) {
    const logistic_rows *s = c->state;
    OH_LAUNCH_COSTLY(c, loss_logistic_rows, oh_tensor_count(&c->out[0]), 20 * s->length + 1,
                     .x = c->in[0].data, .targets = c->in[1].data, .y = c->out[0].data,
                     .length = s->length, .form = s->form);
}

static oh_status rows_gradient_plan(oh_call *c) {
    logistic_rows *s = oh_plan_state(c, sizeof *s);
    OH_TRY(plan_rows(c, 1, s));
    OH_TRY(oh_expect_dtype(c, 0, "the loss's gradient", c->in[1].dtype));
    OH_TRY(oh_expect_count(c, 0, "the loss's gradient", oh_shape_count(&s->rows)));
    oh_plan_like(c, 0, 1);
    return OH_OK;
}

static void rows_gradient_run(oh_call *c) {
    const logistic_rows *s = c->state;
    OH_LAUNCH_COSTLY(c, loss_logistic_rows_gradient, oh_tensor_count(&c->out[0]), 10,
                     .x = c->in[1].data, .targets = c->in[2].data, .dy = c->in[0].data,
                     .dx = c->out[0].data, .length = s->length, .form = s->form);
}

static bool normalizes(const oh_call *c) {
    return oh_node_int(c->node, "normalize", 1);
}

/* Both directions own a tensor that marks the targets that count, and a float for their number. */
static oh_status plan_counts(oh_call *c) {
    const int64_t count = oh_tensor_count(&c->in[0]);
    OH_TRY(oh_loss_check_scale(c));
    OH_TRY(oh_expect_float(c, 0, "the logits"));
    OH_TRY(oh_expect_dtype(c, 1, "the targets", OH_I32));
    OH_TRY(oh_expect_count(c, 1, "the targets", count));
    oh_loss_plan_buffer(c, count);
    if (normalizes(c)) oh_loss_plan_buffer(c, 1);
    return OH_OK;
}

static oh_status total_plan(oh_call *c) {
    OH_TRY(plan_counts(c));
    oh_loss_plan_buffer(c, oh_tensor_count(&c->in[0])); /* each element's loss */
    oh_plan_output(c, 0, c->in[0].dtype, OH_SCALAR);
    return OH_OK;
}

static void total_run(oh_call *c) {
    const loss_totals *totals;
    OH_LOSS_SUM(c, totals, loss_logistic_terms, oh_tensor_count(&c->in[0]), .x = c->in[0].data,
                .targets = c->in[1].data);
    oh_loss_write(c, 0, totals, oh_loss_scale(c), normalizes(c));
}

static oh_status total_gradient_plan(oh_call *c) {
    OH_TRY(plan_counts(c));
    return oh_loss_plan_gradient(c, 1);
}

static void total_gradient_run(oh_call *c) {
    const int64_t count = oh_tensor_count(&c->out[0]);
    const loss_totals *totals = NULL;
    if (normalizes(c)) OH_LOSS_SUM(c, totals, loss_logistic_terms, count, .targets = c->in[1].data);
    OH_LAUNCH_COSTLY(c, loss_logistic_gradient, count, 10, .x = c->in[0].data, .dy = c->in[2].data,
                     .targets = c->in[1].data, .totals = totals, .dx = c->out[0].data,
                     .scale = oh_loss_scale(c));
}

#define LOGITS "2x3 = 1 2 3 0.5 -1 0"
#define TARGETS "2x3 = 1 0 1 0 0.5 1"

static const oh_case rows_cases[] = {
    {"mean over the last axis", .in = {LOGITS, TARGETS}, .out = {"2 = 0.8295924 0.8268287"}},
    {"log D trick", "log_D_trick=1", .in = {LOGITS, TARGETS}, .out = {"2 = 0.07830695 0.0730234"}},
    {"unjoined", "unjoined_lr_loss=1", .in = {LOGITS, TARGETS},
     .out = {"2 = -0.6243573 0.5435693"}},
    {"a scalar", .in = {"scalar = 0", "scalar = 1"}, .out = {"scalar = 0.6931472"}},
    {"any shape", .vary = "n=1..3 m=1..3 d=1..5", .in = {"$nx$mx$d", "$nx$mx$d ~ 0 1"},
     .out = {"$nx$m"}},
    {"both forms", "log_D_trick=1 unjoined_lr_loss=1", .in = {LOGITS, TARGETS},
     .fails = "only one of"},
};

static const oh_case total_cases[] = {
    {"mean of the targets that count", .in = {LOGITS, "6:int32 = 1 -1 0 0 0 1"},
     .out = {"scalar = 1.068467"}},
    {"scaled sum", "normalize=0 scale=0.5", .in = {LOGITS, "6:int32 = 1 -1 0 0 0 1"},
     .out = {"scalar = 2.671167"}},
    {"all ignored", .in = {"2", "2:int32 = -1 -1"}, .out = {"scalar = 0"}},
    /* A finite difference is lost in the rounding of so large a loss. */
    {"large logits", .in = {"2 = 200 -200", "2:int32 = 0 0"}, .out = {"scalar = 100"},
     .skip_gradient = true},
    {"any shape", "scale=0.5", .vary = "n=1..3 d=1..9", .in = {"$nx$d", "$nx$d:int32 ~ -1 1"},
     .out = {"scalar"}},
    {"too few targets", .in = {LOGITS, "5:int32"}, .fails = "must have 6 elements"},
};

const oh_op oh_op_sigmoid_cross_entropy_with_logits = {
    .name = "SigmoidCrossEntropyWithLogits",
    .doc = "The binary cross-entropy of sigmoid(X), averaged over the last axis.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "log_D_trick unjoined_lr_loss",
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .plan = rows_plan,
    .run = rows_run,
    .gradient = "SigmoidCrossEntropyWithLogitsGradient(G0 I0 I1) -> D0",
    OH_CASES(rows_cases),
};

const oh_op oh_op_sigmoid_cross_entropy_with_logits_gradient = {
    .name = "SigmoidCrossEntropyWithLogitsGradient",
    .doc = "dX from dY, X and the targets.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "log_D_trick unjoined_lr_loss",
    .flags = OH_OP_FLOAT32,
    .plan = rows_gradient_plan,
    .run = rows_gradient_run,
};

const oh_op oh_op_sigmoid_cross_entropy_loss = {
    .name = "SigmoidCrossEntropyLoss",
    .doc = "The mean or sum of the binary cross-entropy of sigmoid(X); target -1 is ignored.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "scale normalize",
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .plan = total_plan,
    .run = total_run,
    .gradient = "SigmoidCrossEntropyLossGradient(I0 I1 G0) -> D0",
    OH_CASES(total_cases),
};

const oh_op oh_op_sigmoid_cross_entropy_loss_gradient = {
    .name = "SigmoidCrossEntropyLossGradient",
    .doc = "dX from X, the targets and the loss's gradient.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "scale normalize",
    .flags = OH_OP_FLOAT32,
    .plan = total_gradient_plan,
    .run = total_gradient_run,
};
