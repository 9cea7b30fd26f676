/* Normalisations of each position across its channels. */
#include "ops/norm/common.h"
#include "ops/norm/rows_kernels.h"

static oh_status lrn_plan(oh_call *c) {
    const oh_shape *x = &c->in[0].shape;
    const bool backward = oh_variant(c);
    bool nhwc;
    OH_TRY(oh_expect_float(c, 0, "the input"));
    OH_TRY(oh_expect_rank(c, 0, "the input", 3, OH_MAX_RANK));
    OH_TRY(oh_plan_order(c, &nhwc));
    lrn_rule *rule = oh_plan_state(c, sizeof *rule);
    *rule =
        (lrn_rule){x->dim[nhwc ? x->rank - 1 : 1],        nhwc ? 1 : oh_shape_span(x, 2, x->rank),
                   oh_node_int(c->node, "size", 0),       oh_node_float(c->node, "alpha", 1e-4f),
                   oh_node_float(c->node, "beta", 0.75f), oh_node_float(c->node, "bias", 1)};
    if (rule->size < 1 || rule->size > INT32_MAX) return oh_plan_fail(c, "size must be at least 1");
    /* cuDNN needs no scale, and leaves the second output empty. */
    if (!c->env->cudnn && oh_wants_output(c, 1))
        oh_plan_like(c, 1, 0);
    else if (!c->env->cudnn || oh_is_onnx(c))
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->in[0]));
    return backward ? oh_plan_like_inputs(c) : oh_plan_like_input(c);
}

static void lrn_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, lrn, oh_tensor_count(&c->out[0]), 32, c->in[0].data, c->out[0].data,
                     c->out[1].data, *(lrn_rule *)c->state);
}

static void lrn_gradient_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, lrn_gradient, oh_tensor_count(&c->out[0]), 64, c->in[0].data, c->in[1].data,
                     c->in[2].data, c->out[0].data, *(lrn_rule *)c->state);
}

static const oh_case lrn_cases[] = {
    {"three channels", "size=3 alpha=3.0 beta=1.0 bias=1.0", .in = {"1x3x1 = 1 2 3"},
     .out = {"1x3x1 = 0.1666667 0.1333333 0.2142857"}},
    {"any size, NHWC", "size=$s alpha=0.5 order=NHWC", .vary = "s=1..5 k=1..6", .in = {"1x2x2x$k"},
     .out = {"1x2x2x$k"}},
};

const oh_op oh_op_lrn = {
    .name = "LRN",
    .doc = "Local response normalisation.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 2),
    .args = "size alpha beta bias",
    .flags = OH_OP_FLOAT32,
    .plan = lrn_plan,
    .run = lrn_run,
    .gradient = "LRNGradient(I0 O0 G0) -> D0",
    OH_CASES(lrn_cases),
};

const oh_op oh_op_lrn_gradient = {
    .name = "LRNGradient",
    .doc = "dX from X, Y and dY.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "size alpha beta bias",
    .flags = OH_OP_FLOAT32,
    .variant = true,
    .plan = lrn_plan,
    .run = lrn_gradient_run,
};

static oh_status unit_plan(oh_call *c) {
    const int64_t power = oh_node_int(c->node, "p", 2);
    if (power != 1 && power != 2) return oh_plan_fail(c, "p must be 1 or 2");
    OH_TRY(oh_expect_float(c, 0, "the input"));
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", -1), c->in[0].shape.rank,
                        oh_plan_state(c, sizeof(int))));
    return oh_plan_like_inputs(c);
}

static void unit_run(oh_call *c) {
    const oh_shape *x = &c->in[0].shape;
    const int axis = *(int *)c->state;
    OH_LAUNCH_COSTLY(c, unit_norm, oh_shape_count(x) / oh_max(x->dim[axis], 1), 4 * x->dim[axis],
                     c->in[0].data, c->in[1].data, c->out[0].data, x->dim[axis],
                     oh_shape_span(x, axis + 1, x->rank), oh_node_int(c->node, "p", 2) == 1);
}

#define UNIT_OP(id, type, dialect, inputs, sentence, ...)                                          \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_##dialect,                                         \
                              OH_INPUTS(inputs, inputs),                                           \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = "axis p",                                                    \
                              .flags = OH_OP_FLOAT32,                                              \
                              .plan = unit_plan,                                                   \
                              .run = unit_run,                                                     \
                              __VA_ARGS__}

static const oh_case unit_cases[] = {
    {"Euclidean", .in = {"1x2 = 3 4"}, .out = {"1x2 = 0.6 0.8"}},
    {"magnitudes, down columns", "p=1 axis=0", .in = {"2x1 = -1 3"}, .out = {"2x1 = -0.25 0.75"}},
};
UNIT_OP(normalize, "Normalize", CAFFE2, 1, "Scales each line to length 1.",
        .gradient = "NormalizeGradient(I0 G0) -> D0", OH_CASES(unit_cases));
UNIT_OP(lp_normalization, "LpNormalization", ONNX, 1, "Scales each line to norm 1.",
        .gradient = "NormalizeGradient(I0 G0) -> D0", OH_CASES(unit_cases));
UNIT_OP(normalize_gradient, "NormalizeGradient", BOTH, 2, "dX from X and dY.", .variant = 0);
