/* Caffe2's operators on rows of probabilities: two cross-entropies, and the accuracy. */
#include "ops/loss/classes_kernels.h"
#include "ops/loss/totals.h"

/* A vector is a single row. */
static int64_t row_count(const oh_call *c) {
    return c->in[0].shape.rank > 1 ? c->in[0].shape.dim[0] : 1;
}

static int64_t class_count(const oh_call *c) {
    const oh_shape *shape = &c->in[0].shape;
    return oh_shape_span(shape, shape->rank > 1, shape->rank);
}

static oh_status check_inputs(oh_call *c) {
    OH_TRY(oh_expect_float(c, 0, "the probabilities"));
    OH_TRY(oh_expect_rank(c, 0, "the probabilities", 1, OH_MAX_RANK));
    if (oh_starts_with(c->node->op->name, "CrossEntropy"))
        return oh_loss_expect_floats(c, 1, "the labels", oh_tensor_count(&c->in[0]));
    OH_TRY(oh_expect_dtype(c, 1, "the labels", OH_I32));
    return oh_expect_count(c, 1, "the labels", row_count(c));
}

static loss_targets targets_of(const oh_call *c) {
    const oh_tensor *labels = &c->in[1];
    const bool integers = labels->dtype == OH_I32;
    return (loss_targets){.labels = integers ? labels->data : NULL,
                          .distribution = integers ? NULL : labels->data,
                          .layout = {class_count(c), 1},
                          .ignored = -1,
                          .dtype = labels->dtype};
}

static oh_status cross_entropy_plan(oh_call *c) {
    OH_TRY(check_inputs(c));
    oh_plan_output(c, 0, c->in[0].dtype, OH_SHAPE(row_count(c)));
    return OH_OK;
}

static void cross_entropy_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, loss_row_cross_entropy, oh_tensor_count(&c->out[0]), class_count(c) + 1,
                     .p = c->in[0].data, .y = c->out[0].data, .targets = targets_of(c));
}

static oh_status cross_entropy_gradient_plan(oh_call *c) {
    OH_TRY(check_inputs(c));
    return oh_loss_plan_gradient(c, row_count(c));
}

static void cross_entropy_gradient_run(oh_call *c) {
    OH_LAUNCH(c, loss_row_cross_entropy_gradient, oh_tensor_count(&c->out[0]), .p = c->in[0].data,
              .dy = c->in[2].data, .dp = c->out[0].data, .targets = targets_of(c));
}

static oh_status accuracy_plan(oh_call *c) {
    OH_TRY(oh_expect_rank(c, 0, "the probabilities", 2, 2));
    OH_TRY(check_inputs(c));
    oh_plan_output(c, 0, c->in[0].dtype, OH_SCALAR);
    return OH_OK;
}

static void accuracy_run(oh_call *c) {
    const loss_totals *totals;
    OH_LOSS_SUM(c, totals, loss_top_k_hits, row_count(c), .p = c->in[0].data,
                .targets = targets_of(c), .top_k = oh_node_int(c->node, "top_k", 1));
    oh_loss_write(c, 0, totals, 1, true);
}

#define PROBABILITIES "2x3 = 0.2 0.3 0.5 0.1 0.8 0.1"

static const oh_case label_cross_entropy_cases[] = {
    {"minus the label's logarithm", .in = {PROBABILITIES, "2:int32 = 2 1"},
     .out = {"2 = 0.6931472 0.2231435"}},
    {"a vector is one row", .in = {"2 = 0.5 0.5", "1:int32 = 1"}, .out = {"1 = 0.6931472"}},
    /* The floor is far narrower than a finite difference. */
    {"zero is clipped", .in = {"1x2 = 0 1", "1x1:int32 = 0"}, .out = {"1 = 46.0517"},
     .skip_gradient = true},
    {"any shape", .vary = "n=1..5 d=3..7", .in = {"$nx$d ~ 0.2 1", "$n:int32 ~ 0 2"},
     .out = {"$n"}},
    {"too many labels", .in = {"2x3", "3:int32"}, .fails = "must have 2 elements"},
};

static const oh_case cross_entropy_cases[] = {
    {"weighs each logarithm", .in = {"2x3 = 0.2 0.3 0.5 0.25 0.5 0.25", "2x3 = 1 0 1 0 0.5 1"},
     .out = {"2 = 2.302585 1.732868"}},
    {"any shape", .vary = "n=1..5 d=1..7", .in = {"$nx$d ~ 0.2 1", "$nx$d ~ 0 1"}, .out = {"$n"}},
    {"integer labels", .in = {"2x3", "2:int32"}, .fails = "must be float32"},
};

static const oh_case accuracy_cases[] = {
    {"top 1", .in = {PROBABILITIES, "2:int32 = 1 1"}, .out = {"scalar = 0.5"}},
    {"top 2", "top_k=2", .in = {PROBABILITIES, "2:int32 = 1 0"}, .out = {"scalar = 1"}},
    {"a tie goes to the lower class", .in = {"2x2 = 0.5 0.5 0.5 0.5", "2:int32 = 0 1"},
     .out = {"scalar = 0.5"}},
    {"more rows than one part", .vary = "n=257..600", .in = {"$nx1", "$n:int32 ~ 0 0"},
     .out = {"scalar = 1"}},
    {"images", .in = {"2x3x1x1", "2:int32"}, .fails = "must have rank 2"},
};

#define CROSS_ENTROPY(id, type, sentence)                                                          \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = OH_IN_CAFFE2,                                                                  \
        OH_INPUTS(2, 2),                                                                           \
        OH_OUTPUTS(1, 1),                                                                          \
        .flags = OH_OP_FLOAT32 | OH_OP_LOSS,                                                       \
        .plan = cross_entropy_plan,                                                                \
        .run = cross_entropy_run,                                                                  \
        .gradient = type "Gradient(I0 I1 G0) -> D0",                                               \
        OH_CASES(id##_cases),                                                                      \
    };                                                                                             \
    const oh_op oh_op_##id##_gradient = {                                                          \
        .name = type "Gradient",                                                                   \
        .doc = "dP from the probabilities P, the labels and dY.",                                  \
        .dialects = OH_IN_CAFFE2,                                                                  \
        OH_INPUTS(3, 3),                                                                           \
        OH_OUTPUTS(1, 1),                                                                          \
        .flags = OH_OP_FLOAT32,                                                                    \
        .plan = cross_entropy_gradient_plan,                                                       \
        .run = cross_entropy_gradient_run,                                                         \
    }

CROSS_ENTROPY(label_cross_entropy, "LabelCrossEntropy",
              "For each row, minus the logarithm of its label's probability.");
CROSS_ENTROPY(cross_entropy, "CrossEntropy",
              "Each row's cross-entropy against a row of target probabilities.");

const oh_op oh_op_accuracy = {
    .name = "Accuracy",
    .doc = "The share of rows whose label is among the top_k scores.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "top_k",
    .flags = OH_OP_FLOAT32,
    .plan = accuracy_plan,
    .run = accuracy_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(accuracy_cases),
};
