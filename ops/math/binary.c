/* Arithmetic, comparison and logic on two tensors. */
#include "ops/math/binary.h"

void oh_run_binary(oh_call *c, binary_function function, const oh_tensor *p, const oh_tensor *q,
                   double factor, const oh_tensor *y) {
    const int64_t count = oh_tensor_count(y);
    if (function == BINARY_ADD && factor == 1 && y->dtype == OH_F32 &&
        oh_tensor_count(p) == count && oh_tensor_count(q) == count) {
        OH_LAUNCH(c, add_floats, count, .p = p->data, .q = q->data, .y = y->data);
        return;
    }
    const bool integers =
        oh_is_set(q) && !oh_dtype_is_float(p->dtype) && !oh_dtype_is_float(q->dtype);
    OH_LAUNCH_COSTLY(c, binary, count, 8, .p = p->data, .q = q->data, .y = y->data,
                     .p_type = p->dtype, .q_type = q->dtype, .y_type = y->dtype,
                     .integers = integers, .function = function,
                     .constant = oh_node_float(c->node, "exponent", 0), .factor = factor,
                     .walk = oh_walk_over(&y->shape, OH_ALL_AXES, &p->shape, &q->shape, NULL));
}

void oh_run_binary_gradient(oh_call *c, binary_function function, const oh_tensor *p,
                            const oh_tensor *q, bool by_q, const oh_tensor *dy, double factor,
                            const oh_tensor *d) {
    if (!d->data) return;
    const oh_shape *full = &dy->shape;
    const unsigned axes = oh_repeated_axes(full, by_q ? &q->shape : &p->shape);
    const math_walk summed = oh_walk_over(full, axes, &p->shape, &q->shape, full);
    OH_LAUNCH_COSTLY(
        c, binary_gradient, oh_tensor_count(d), 8 * summed.count + 1, .p = p->data, .q = q->data,
        .dy = dy->data, .d = d->data, .dtype = dy->dtype, .q_type = q->dtype, .by_q = by_q,
        .function = function, .constant = oh_node_float(c->node, "exponent", 0), .factor = factor,
        .kept = oh_walk_over(full, ~axes, &p->shape, &q->shape, full), .summed = summed);
}

/* The axis of the first operand at which the second starts, in Caffe2's older rule. */
static oh_status legacy_axis(oh_call *c, int rank, int operand_rank, int64_t *axis) {
    bool nhwc = false;
    const char *letter = oh_node_string(c->node, "axis_str", "");
    if (oh_variant(c) == BINARY_PRELU || *letter) OH_TRY(oh_plan_order(c, &nhwc));
    const char *order = nhwc ? "NHWC" : "NCHW", *found = strchr(order, *letter);
    if (!found) return oh_plan_fail(c, "axis_str '%s' is not in %s", letter, order);
    *axis = *letter ? found - order : oh_node_int(c->node, "axis", -1);
    if (oh_variant(c) == BINARY_PRELU && !nhwc) *axis = 1;
    if (*axis == -1) *axis = rank - operand_rank;
    return OH_OK;
}

oh_status oh_align_operand(oh_call *c, int first, int second, bool older_rule, oh_tensor *q) {
    *q = c->in[second];
    if (!oh_is_set(q) || !older_rule) return OH_OK;
    const oh_shape *full = &c->in[first].shape, own = q->shape;
    q->shape = OH_SCALAR;
    if (oh_shape_count(&own) == 1) return OH_OK;
    int64_t axis = 0;
    OH_TRY(legacy_axis(c, full->rank, own.rank, &axis));
    bool fits = axis >= 0 && axis <= full->rank - own.rank;
    q->shape.rank = full->rank;
    for (int i = 0; fits && i < full->rank; i++) {
        q->shape.dim[i] = i >= axis && i < axis + own.rank ? own.dim[i - axis] : 1;
        fits = q->shape.dim[i] == 1 || q->shape.dim[i] == full->dim[i];
    }
    return fits ? OH_OK
                : oh_plan_fail(c, "%s does not match %s from axis %" PRId64 " on",
                               oh_shape_text(&own).text, oh_shape_text(full).text, axis);
}

/* Leaves the aligned second operand in c->state. */
static oh_status plan_operands(oh_call *c, int first, int second, oh_shape *shape) {
    oh_tensor *q = oh_plan_state(c, sizeof *q);
    const binary_function function = oh_variant(c);
    if (!oh_is_set(&c->in[first]) ||
        (!oh_is_set(&c->in[second]) && !oh_node_arg(c->node, "exponent")))
        return oh_plan_fail(c, "it needs two operands");
    if (function != BINARY_POW)
        OH_TRY(oh_expect_dtype(c, second, "the second operand", c->in[first].dtype));
    if (function >= BINARY_AND && function <= BINARY_XOR && oh_dtype_is_float(c->in[0].dtype))
        return oh_plan_fail(c, "the operands must be bool or integers");
    const bool per_channel = function == BINARY_PRELU && !oh_is_onnx(c);
    OH_TRY(
        oh_align_operand(c, first, second, per_channel || oh_node_int(c->node, "broadcast", 0), q));
    *shape = c->in[first].shape;
    return oh_broadcast_into(c, shape, &q->shape);
}

static oh_status binary_plan(oh_call *c) {
    oh_shape shape;
    OH_TRY(plan_operands(c, 0, 1, &shape));
    oh_plan_output(c, 0, oh_variant(c) >= BINARY_EQUAL ? OH_BOOL : c->in[0].dtype, shape);
    return OH_OK;
}

static const oh_tensor *aligned_operand(oh_call *c, int input) {
    oh_tensor *q = c->state;
    q->data = c->in[input].data;
    return q;
}

static binary_function function_of(const oh_call *c) {
    if (oh_node_int(c->node, "fmod", 0)) return BINARY_FMOD;
    if (!oh_equal(oh_node_string(c->node, "direction", ""), "RIGHT")) return oh_variant(c);
    return c->in[0].dtype == OH_U64 ? BINARY_RIGHT : BINARY_SIGNED_RIGHT;
}

static void binary_run(oh_call *c) {
    oh_run_binary(c, function_of(c), &c->in[0], aligned_operand(c, 1), 1, &c->out[0]);
}

/* Where a gradient operator has each of its inputs. */
typedef struct {
    int dy, p, q;
    int quotient; /* or -1. Div may have overwritten A with it */
} gradient_inputs;

/* They are dY, A, B. PReluGradient has Y before them, and DivGradient after them; the DivGradient
 * of older nets has B, Y, dY. */
static gradient_inputs find_inputs(const oh_call *c) {
    const bool divides = oh_variant(c) == BINARY_DIV;
    if (oh_variant(c) == BINARY_PRELU) return (gradient_inputs){1, 2, 3, -1};
    if (divides && c->in_count == 3) return (gradient_inputs){2, 1, 0, 1};
    return (gradient_inputs){0, 1, 2, divides && oh_is_set(&c->in[3]) ? 3 : -1};
}

static oh_status gradient_plan(oh_call *c) {
    const gradient_inputs at = find_inputs(c);
    oh_shape shape;
    OH_TRY(plan_operands(c, at.p, at.q, &shape));
    OH_TRY(oh_expect_shape(c, at.dy, "the gradient", shape));
    OH_TRY(oh_expect_dtype(c, at.dy, "the gradient", c->in[at.p].dtype));
    if (at.quotient >= 0) {
        OH_TRY(oh_expect_shape(c, at.quotient, "the quotient", shape));
        OH_TRY(oh_expect_dtype(c, at.quotient, "the quotient", c->in[at.p].dtype));
    }
    oh_plan_like(c, 0, at.p);
    if (c->in[at.q].dtype == c->in[at.dy].dtype) oh_plan_like(c, 1, at.q);
    return OH_OK;
}

static void run_one_gradient(oh_call *c, gradient_inputs at, bool by_q) {
    const bool from_quotient = by_q && at.quotient >= 0;
    oh_run_binary_gradient(c, from_quotient ? BINARY_QUOTIENT : oh_variant(c),
                           &c->in[from_quotient ? at.quotient : at.p], aligned_operand(c, at.q),
                           by_q, &c->in[at.dy], 1, &c->out[by_q]);
}

static void gradient_run(oh_call *c) {
    const gradient_inputs at = find_inputs(c);
    const bool second_last = c->out[1].data == c->in[at.dy].data; /* it overwrites dY */
    run_one_gradient(c, at, !second_last);
    run_one_gradient(c, at, second_last);
}

/* PyTorch hands a sum's gradient on as it is, and forms a product at full size before it sums. */
static oh_status derive_arithmetic(oh_grad *g) {
    static const char *const caffe2[] = {
        "AddGradient(G0 S0 S1) -> D0 D1", "SubGradient(G0 S0 S1) -> D0 D1",
        "MulGradient(G0 I0 I1) -> D0 D1", "DivGradient(G0 I0 I1 O0) -> D0 D1"};
    const int function = g->node->op->variant;
    if (g->runtime == OH_CAFFE2 || oh_node_int(g->node, "broadcast", 0)) {
        oh_grad_emit(g, caffe2[function]);
        return OH_OK;
    }
    int full[2] = {g->output_grads[0], g->output_grads[0]};
    if (g->wanted[1] && function == BINARY_DIV) oh_grad_emit(g, "DivGradient(G0 I0 I1 _) -> _ D1");
    if (g->wanted[1] && function == BINARY_SUB)
        full[1] = oh_grad_emit(g, "!Neg(G0) -> T1")->outputs[0];
    if (g->wanted[1] && function == BINARY_MUL)
        full[1] = oh_grad_emit(g, "!Mul(G0 I0) -> T1")->outputs[0];
    if (g->wanted[0] && function >= BINARY_MUL)
        full[0] =
            oh_grad_emit(g, function == BINARY_MUL ? "!Mul(G0 I1) -> T0" : "!Div(G0 I1) -> T0")
                ->outputs[0];
    oh_grad_sum_to(g, 0, full[0]);
    if (function != BINARY_DIV) oh_grad_sum_to(g, 1, full[1]);
    return OH_OK;
}

#define LEGACY_ARGS "broadcast axis axis_str allow_broadcast_fastpath use_grad_hack"
#define BINARY_OP(id, type, function, dialect, sentence, ...)                                      \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_##dialect,                                         \
                              .max_inputs = 2,                                                     \
                              OH_OUTPUTS(1, 1),                                                    \
                              .in_place = "0:0 1:0",                                               \
                              .variant = BINARY_##function,                                        \
                              .plan = binary_plan,                                                 \
                              .run = binary_run,                                                   \
                              OH_CASES(id##_cases),                                                \
                              __VA_ARGS__}
#define GRADIENT_OP(id, type, function, ...)                                                       \
    const oh_op oh_op_##id##_gradient = {.name = type "Gradient",                                  \
                                         .doc = "The gradients of both operands of " type ".",     \
                                         .dialects = OH_IN_BOTH,                                   \
                                         OH_INPUTS(2, 4),                                          \
                                         OH_OUTPUTS(1, 2),                                         \
                                         .args = LEGACY_ARGS,                                      \
                                         .in_place = "0:0 0:1",                                    \
                                         .variant = BINARY_##function,                             \
                                         .plan = gradient_plan,                                    \
                                         .run = gradient_run,                                      \
                                         __VA_ARGS__}
#define ARITHMETIC_OP(id, type, function, sentence, result, ...)                                   \
    static const oh_case id##_cases[] = {                                                          \
        {"NumPy's rule", .in = {"2x1 = 6 8", "2 = 2 4"}, .out = {"2x2 = " result}},                \
        {"as PyTorch derives it", .in = {"$nx1x$k", "$mx1 ~ 1 2"}, .out = {"$nx$mx$k"},            \
         .vary = "n=1..3 m=1..3 k=1..4", .opset = 14},                                             \
        {"the older rule", "broadcast=1 axis=1", .in = {"2x$nx3", "$n ~ 1 2"}, .out = {"2x$nx3"},  \
         .vary = "n=1..4"},                                                                        \
        {"shapes that disagree", .in = {"2x3", "4"}, .fails = "do not broadcast"}};                \
    BINARY_OP(id, type, function, BOTH, sentence, .min_inputs = 2, .args = LEGACY_ARGS,            \
              .derive = derive_arithmetic);                                                        \
    GRADIENT_OP(id, type, function, __VA_ARGS__)
#define TEST_OP(id, type, function, dialect, sentence, dtype, result)                              \
    static const oh_case id##_cases[] = {                                                          \
        {"each outcome", .in = {"4:" dtype " = 0 0 1 1", "4:" dtype " = 0 1 0 1"},                 \
         .out = {"4:" result}}};                                                                   \
    BINARY_OP(id, type, function, dialect, sentence, .min_inputs = 2, .args = LEGACY_ARGS,         \
              .gradient = OH_NO_GRADIENT)

ARITHMETIC_OP(add, "Add", ADD, "A + B.", "8 10 10 12", OH_NO_CASES);
ARITHMETIC_OP(sub, "Sub", SUB, "A - B.", "4 2 6 4", OH_NO_CASES);
ARITHMETIC_OP(mul, "Mul", MUL, "A times B.", "12 24 16 32", OH_NO_CASES);

/* For 6 / 2 and 8 / 2. */
static const oh_case div_gradient_cases[] = {
    {"after Div in place", .in = {"2 = 1 10", "2 = 3 4", "1 = 2", "2 = 3 4"},
     .out = {"2 = 0.5 5", "1 = -21.5"}},
    {"in older nets", .in = {"2 = 2 2", "2 = 3 4", "2 = 1 10"},
     .out = {"2 = 0.5 5", "2 = -1.5 -20"}},
};
ARITHMETIC_OP(div, "Div", DIV, "A / B.", "3 1.5 4 2", OH_CASES(div_gradient_cases));

static const oh_case pow_cases[] = {
    {"an argument", "exponent=2.0", .in = {"2 = 3 4"}, .out = {"2 = 9 16"}},
    {"a tensor", .in = {"2 = 2 9", "2 = 3 0.5"}, .out = {"2 = 8 3"}, .opset = 15},
};
BINARY_OP(pow, "Pow", POW, BOTH, "A to the power B, or to the power `exponent`.", .min_inputs = 1,
          .args = LEGACY_ARGS " exponent", .gradient = "PowGradient(G0 I0 I1) -> D0 D1");
GRADIENT_OP(pow, "Pow", POW, OH_NO_CASES);

static const oh_case prelu_cases[] = {
    {"by channel", .in = {"1x2x2 = -1 2 -3 4", "2 = 0.5 2"}, .out = {"1x2x2 = -0.5 2 -6 4"}},
    {"NumPy's rule", .in = {"1x2x2 = -1 -2 -3 4", "2 = 0.5 2"}, .out = {"1x2x2 = -0.5 -4 -1.5 4"},
     .opset = 16},
};
BINARY_OP(prelu, "PRelu", PRELU, BOTH, "X, or a learnt slope times X below 0.", .min_inputs = 2,
          .gradient = "PReluGradient(_ G0 I0 I1) -> D0 D1");
GRADIENT_OP(prelu, "PRelu", PRELU, OH_NO_CASES);

static const oh_case mod_cases[] = {
    {"the divisor's sign", .in = {"2:int64 = -7 7", "1:int64 = 3"}, .out = {"2:int64 = 2 1"}},
    {"C's sign", "fmod=1", .in = {"2 = -7 7.5", "1 = 3"}, .out = {"2 = -1 1.5"}},
};
BINARY_OP(mod, "Mod", MOD, ONNX, "The remainder of A / B.", .min_inputs = 2, .args = "fmod",
          .gradient = OH_NO_GRADIENT);

static const oh_case bit_shift_cases[] = {
    {"left", "direction=LEFT", .in = {"2:uint8 = 3 129", "1:uint8 = 1"}, .out = {"2:uint8 = 6 2"}},
    {"right", "direction=RIGHT", .in = {"2:int32 = 9 -9", "1:int32 = 2"},
     .out = {"2:int32 = 2 -3"}},
};
BINARY_OP(bit_shift, "BitShift", LEFT, ONNX, "A << B, or A >> B.", .min_inputs = 2,
          .args = "direction", .gradient = OH_NO_GRADIENT);

TEST_OP(equal, "Equal", EQUAL, ONNX, "A == B.", "int64", "bool = 1 0 0 1");
TEST_OP(eq, "EQ", EQUAL, CAFFE2, "A == B.", "int32", "bool = 1 0 0 1");
TEST_OP(ne, "NE", UNEQUAL, CAFFE2, "A != B.", "int32", "bool = 0 1 1 0");
TEST_OP(less, "Less", LESS, ONNX, "A < B.", "float32", "bool = 0 1 0 0");
TEST_OP(lt, "LT", LESS, CAFFE2, "A < B.", "int32", "bool = 0 1 0 0");
TEST_OP(less_or_equal, "LessOrEqual", AT_MOST, ONNX, "A <= B.", "float32", "bool = 1 1 0 1");
TEST_OP(le, "LE", AT_MOST, CAFFE2, "A <= B.", "int32", "bool = 1 1 0 1");
TEST_OP(greater, "Greater", GREATER, ONNX, "A > B.", "float32", "bool = 0 0 1 0");
TEST_OP(gt, "GT", GREATER, CAFFE2, "A > B.", "int32", "bool = 0 0 1 0");
TEST_OP(greater_or_equal, "GreaterOrEqual", AT_LEAST, ONNX, "A >= B.", "float32", "bool = 1 0 1 1");
TEST_OP(ge, "GE", AT_LEAST, CAFFE2, "A >= B.", "int32", "bool = 1 0 1 1");
TEST_OP(and, "And", AND, BOTH, "A and B.", "bool", "bool = 0 0 0 1");
TEST_OP(or, "Or", OR, BOTH, "A or B.", "bool", "bool = 0 1 1 1");
TEST_OP(xor, "Xor", XOR, BOTH, "A or B, but not both.", "bool", "bool = 0 1 1 0");
TEST_OP(bitwise_and, "BitwiseAnd", AND, BOTH, "A & B.", "int32", "int32 = 0 0 0 1");
TEST_OP(bitwise_or, "BitwiseOr", OR, BOTH, "A | B.", "int32", "int32 = 0 1 1 1");
TEST_OP(bitwise_xor, "BitwiseXor", XOR, BOTH, "A ^ B.", "int32", "int32 = 0 1 1 0");
