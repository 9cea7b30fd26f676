/* Functions of one element. */
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/math/unary_kernels.h"

/* A variant is a unary_function; with this, a gradient operator takes dY before what was saved. */
enum { DY_FIRST = 1 << 8 };

static unary_function function_of(const oh_call *c) {
    return oh_variant(c) & ~DY_FIRST;
}

static unary_rule rule_from(const oh_call *c, const char *first, float first_default,
                            const char *second, float second_default) {
    return (unary_rule){function_of(c), oh_node_float(c->node, first, first_default),
                        oh_node_float(c->node, second, second_default)};
}

static unary_rule rule_of(const oh_call *c) {
    const bool tanh_form = oh_equal(oh_node_string(c->node, "approximate", "none"), "tanh") ||
                           oh_node_int(c->node, "fast_gelu", 0);
    switch (function_of(c)) {
    case UNARY_GELU: return (unary_rule){tanh_form ? UNARY_GELU_TANH : UNARY_GELU};
    case UNARY_HARD_SIGMOID: return rule_from(c, "alpha", 0.2f, "beta", 0.5f);
    case UNARY_IS_INF: return rule_from(c, "detect_negative", 1, "detect_positive", 1);
    case UNARY_LEAKY_RELU: return rule_from(c, "alpha", 0.01f, "", 0);
    case UNARY_SCALE: return rule_from(c, "scale", 1, "", 0);
    case UNARY_SELU:
        return rule_from(c, "alpha", 1.6732632f, oh_is_onnx(c) ? "gamma" : "scale", 1.050701f);
    case UNARY_SHRINK: return rule_from(c, "lambd", 0.5f, "bias", 0);
    default: return rule_from(c, "alpha", 1, "", 0);
    }
}

static oh_status unary_plan(oh_call *c) {
    const unary_function function = oh_variant(c);
    OH_TRY(oh_plan_like_input(c));
    if (function == UNARY_IS_INF || function == UNARY_IS_NAN) c->out[0].dtype = OH_BOOL;
    if (function == UNARY_NOT) return oh_expect_dtype(c, 0, "the input", OH_BOOL);
    const bool takes_integers = function == UNARY_ABS || function == UNARY_NEGATE ||
                                function == UNARY_SIGN || function == UNARY_SHRINK;
    return takes_integers ? OH_OK : oh_expect_float(c, 0, "the input");
}

static void unary_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, unary, oh_tensor_count(&c->out[0]), 8, .x = c->in[0].data,
                     .y = c->out[0].data, .x_type = c->in[0].dtype, .y_type = c->out[0].dtype,
                     .rule = rule_of(c));
}

static int saved_input(const oh_call *c) {
    return (oh_variant(c) & DY_FIRST) != 0;
}

static oh_status unary_gradient_plan(oh_call *c) {
    OH_TRY(oh_expect_float(c, 0, "each input"));
    OH_TRY(oh_expect_dtype(c, 1, "each input", c->in[0].dtype));
    OH_TRY(oh_expect_count(c, 1, "each input", oh_tensor_count(&c->in[0])));
    oh_plan_like(c, 0, saved_input(c));
    return OH_OK;
}

static void unary_gradient_run(oh_call *c) {
    const int saved = saved_input(c);
    OH_LAUNCH_COSTLY(c, unary_gradient, oh_tensor_count(&c->out[0]), 8, .saved = c->in[saved].data,
                     .dy = c->in[!saved].data, .dx = c->out[0].data, .dtype = c->out[0].dtype,
                     .rule = rule_of(c));
}

/* The variable arguments are the fields of the operator's case. */
#define UNARY_OP(id, type, function, dialect, arguments, recipe, sentence, ...)                    \
    static const oh_case id##_cases[] = {{"known values", __VA_ARGS__}};                           \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_##dialect,                                         \
                              OH_INPUTS(1, 1),                                                     \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = arguments,                                                   \
                              .in_place = "0:0",                                                   \
                              .variant = UNARY_##function,                                         \
                              .plan = unary_plan,                                                  \
                              .run = unary_run,                                                    \
                              .gradient = recipe,                                                  \
                              OH_CASES(id##_cases)}

#define GRADIENT_OP(id, type, kind, dialect, arguments, ...)                                       \
    const oh_op oh_op_##id##_gradient = {.name = type "Gradient",                                  \
                                         .doc = "The gradient of " type ".",                       \
                                         .dialects = OH_IN_##dialect,                              \
                                         OH_INPUTS(2, 2),                                          \
                                         OH_OUTPUTS(1, 1),                                         \
                                         .args = arguments,                                        \
                                         .variant = kind,                                          \
                                         .plan = unary_gradient_plan,                              \
                                         .run = unary_gradient_run,                                \
                                         __VA_ARGS__}

/* The gradient reads `saved`: "I0" or "O0", as PyTorch and Caffe2 do. */
#define SMOOTH_OP(id, type, function, dialect, arguments, saved, sentence, x, y)                   \
    UNARY_OP(id, type, function, dialect, arguments, type "Gradient(" saved " G0) -> D0",          \
             sentence, .in = {"2 = " x}, .out = {"2 = " y});                                       \
    GRADIENT_OP(id, type, UNARY_##function, dialect, arguments, .in_place = "1:0")

/* The same in Caffe2's other order. Differences cannot tell the two apart, so the gradient has a
 * case of its own: `dx` where dY is 3 and what was saved is 2. */
#define DY_FIRST_OP(id, type, function, arguments, saved, sentence, x, y, dx)                      \
    UNARY_OP(id, type, function, BOTH, arguments, type "Gradient(G0 " saved ") -> D0", sentence,   \
             .in = {"2 = " x}, .out = {"2 = " y});                                                 \
    static const oh_case id##_gradient_cases[] = {                                                 \
        {"dY comes first", .in = {"1 = 3", "1 = 2"}, .out = {"1 = " dx}}};                         \
    GRADIENT_OP(id, type, UNARY_##function | DY_FIRST, BOTH, arguments, .in_place = "0:0",         \
                OH_CASES(id##_gradient_cases))

#include "ops/math/unary.inc"

static oh_status clip_plan(oh_call *c) {
    const int first_bound = oh_variant(c) ? 2 : 1;
    if (oh_variant(c)) OH_TRY(oh_expect_shape(c, 1, "the gradient", c->in[0].shape));
    for (int i = 1; i < c->in_count; i++) {
        if (!oh_is_set(&c->in[i])) continue;
        OH_TRY(oh_expect_dtype(c, i, "each input", c->in[0].dtype));
        if (i >= first_bound) OH_TRY(oh_expect_count(c, i, "a bound", 1));
    }
    return oh_plan_like_input(c);
}

static void clip_run(oh_call *c) {
    const oh_tensor *bounds = &c->in[oh_variant(c) ? 2 : 1];
    OH_LAUNCH(c, clip, oh_tensor_count(&c->out[0]), .x = c->in[0].data, .low = bounds[0].data,
              .high = bounds[1].data, .dy = oh_variant(c) ? c->in[1].data : NULL,
              .y = c->out[0].data, .dtype = c->in[0].dtype,
              .lowest = oh_node_float(c->node, "min", -INFINITY),
              .highest = oh_node_float(c->node, "max", INFINITY));
}

static const oh_case clip_cases[] = {
    {"arguments", "min=0.0 max=6.0", .in = {"3 = -1 2 7"}, .out = {"3 = 0 2 6"}},
    {"upper bound only", .in = {"2:int64 = -9 9", "", "scalar:int64 = 4"},
     .out = {"2:int64 = -9 4"}, .opset = 13},
};

const oh_op oh_op_clip = {
    .name = "Clip",
    .doc = "Keeps X between two bounds.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 3),
    OH_OUTPUTS(1, 1),
    .args = "min max",
    .in_place = "0:0",
    .plan = clip_plan,
    .run = clip_run,
    .gradient = "ClipGradient(I0 G0 I1 I2) -> D0",
    OH_CASES(clip_cases),
};

const oh_op oh_op_clip_gradient = {
    .name = "ClipGradient",
    .doc = "dX from X or Y, and dY.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(2, 4),
    OH_OUTPUTS(1, 1),
    .args = "min max",
    .in_place = "1:0",
    .variant = true,
    .plan = clip_plan,
    .run = clip_run,
};
