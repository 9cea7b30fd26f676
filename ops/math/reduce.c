/* Reductions along axes. */
#include "ops/math/broadcast.h"
#include "ops/math/reduce_kernels.h"
#include "ops/tensor/common.h"

/* A variant is a reduce_function plus one of these ways to name the axes. */
enum { FUNCTIONS = 15, LISTED = 0, BACK = 16, FRONT = 32, EVERY = 48, ONE = 64 };

typedef struct {
    reduce_function function;
    unsigned axes;
    oh_shape full, kept, result; /* `kept` has ones where `result` may have no axis */
    int lengths;                 /* the input that shortens each sum, or OH_NO_INPUT */
} reduction;

static bool at_an_end(const oh_call *c) {
    return (oh_variant(c) & ~FUNCTIONS) == BACK || (oh_variant(c) & ~FUNCTIONS) == FRONT;
}

static oh_status find_axes(oh_call *c, int axes_input, int rank, unsigned *axes) {
    const int naming = oh_variant(c) & ~FUNCTIONS;
    const int64_t count = oh_node_int(c->node, "num_reduce_dim", 1);
    oh_int_list list = {0};
    if (at_an_end(c)) {
        if (count < 0 || count > rank)
            return oh_plan_fail(c, "num_reduce_dim must be 0 to %d, the input's rank", rank);
        *axes = ((1u << count) - 1) << (naming == BACK ? rank - count : 0);
        return OH_OK;
    }
    if (naming == ONE) {
        list = (oh_int_list){true, 1, {oh_is_onnx(c) ? 0 : -1}};
        OH_TRY(oh_read_int(c, axes_input, "axis", &list.item[0]));
    }
    if (naming == LISTED) OH_TRY(oh_read_int_list(c, axes_input, "axes", OH_MAX_RANK, &list));
    OH_TRY(oh_check_axes(c, &list, rank));
    *axes = list.count || oh_node_int(c->node, "noop_with_empty_axes", 0) ? 0 : OH_ALL_AXES;
    for (int i = 0; i < list.count; i++) *axes |= 1u << list.item[i];
    return OH_OK;
}

static oh_status plan_reduction(oh_call *c, oh_shape full, int axes_input) {
    reduction *r = oh_plan_state(c, sizeof *r);
    const int naming = oh_variant(c) & ~FUNCTIONS;
    r->function = oh_node_int(c->node, "average", 0) ? REDUCE_MEAN : oh_variant(c) & FUNCTIONS;
    r->full = r->kept = full;
    r->lengths = OH_NO_INPUT;
    OH_TRY(find_axes(c, axes_input, r->full.rank, &r->axes));
    const bool keeps = (naming == LISTED || naming == ONE) && oh_node_int(c->node, "keepdims", 1);
    for (int axis = 0; axis < r->full.rank; axis++) {
        if (r->axes >> axis & 1) r->kept.dim[axis] = 1;
        if (keeps || !(r->axes >> axis & 1)) r->result.dim[r->result.rank++] = r->kept.dim[axis];
    }
    return OH_OK;
}

static math_walk walk_of(const reduction *r, bool summed) {
    return oh_walk_over(&r->full, summed ? r->axes : ~r->axes, &r->full, NULL, NULL);
}

/* The lengths are the last input, if there are more than `others`. */
static oh_status plan_lengths(oh_call *c, int others) {
    reduction *r = c->state;
    if (!at_an_end(c) || c->in_count <= others || !oh_is_set(&c->in[c->in_count - 1])) return OH_OK;
    r->lengths = c->in_count - 1;
    OH_TRY(oh_expect_dtype(c, r->lengths, "the lengths", OH_I32));
    return oh_expect_count(c, r->lengths, "the lengths", oh_shape_count(&r->result));
}

static const int32_t *lengths_of(const oh_call *c) {
    const reduction *r = c->state;
    return r->lengths == OH_NO_INPUT ? NULL : c->in[r->lengths].data;
}

static oh_status reduce_plan(oh_call *c) {
    OH_TRY(plan_reduction(c, c->in[0].shape, 1));
    OH_TRY(plan_lengths(c, 1));
    const reduction *r = c->state;
    const bool position = r->function >= REDUCE_ARG_MAX;
    if (position && !oh_tensor_count(&c->in[0]) && oh_shape_count(&r->result))
        return oh_plan_fail(c, "the axis is empty, so it has no extreme");
    oh_plan_output(c, 0, position ? OH_I64 : c->in[0].dtype, r->result);
    return OH_OK;
}

static void reduce_run(oh_call *c) {
    const reduction *r = c->state;
    const math_walk kept = walk_of(r, false), summed = walk_of(r, true);
    if (r->function >= REDUCE_ARG_MAX)
        OH_LAUNCH_COSTLY(
            c, reduce_position, kept.count, summed.count, .x = c->in[0].data, .y = c->out[0].data,
            .dtype = c->in[0].dtype, .largest = r->function == REDUCE_ARG_MAX,
            .last = oh_node_int(c->node, "select_last_index", 0), .kept = kept, .summed = summed);
    else
        OH_LAUNCH_COSTLY(c, reduce, kept.count, 4 * summed.count + 1, .x = c->in[0].data,
                         .lengths = lengths_of(c), .y = c->out[0].data, .dtype = c->in[0].dtype,
                         .function = r->function, .kept = kept, .summed = summed);
}

/* Inputs are dY, X, Y and the axes, except that SumElementsGradient has X first. */
static int dy_input(const oh_call *c) {
    return (oh_variant(c) & ~FUNCTIONS) == EVERY;
}

/* Only these can do without the values of X and Y. */
static bool is_linear(const oh_call *c) {
    return (oh_variant(c) & FUNCTIONS) <= REDUCE_MEAN;
}

/* Older nets have the shape of X in its place. */
static oh_status read_full_shape(oh_call *c, int x, oh_shape *shape) {
    *shape = c->in[x].shape;
    if (at_an_end(c) && is_linear(c) && c->in[x].dtype == OH_I64 && shape->rank == 1)
        return oh_known_ints(c, x, "the shape", shape->dim, OH_MAX_RANK, &shape->rank);
    return oh_expect_dtype(c, dy_input(c), "the gradient", c->in[x].dtype);
}

static oh_status gradient_plan(oh_call *c) {
    const int dy = dy_input(c);
    oh_shape full;
    OH_TRY(read_full_shape(c, !dy, &full));
    OH_TRY(plan_reduction(c, full, 3));
    OH_TRY(plan_lengths(c, is_linear(c) ? 2 : 3));
    const reduction *r = c->state;
    OH_TRY(oh_expect_count(c, dy, "the gradient", oh_shape_count(&r->result)));
    if (!is_linear(c)) {
        OH_TRY(oh_expect_count(c, 2, "the result", oh_shape_count(&r->result)));
        OH_TRY(oh_expect_dtype(c, 2, "the result", c->in[dy].dtype));
    }
    oh_plan_output(c, 0, c->in[dy].dtype, full);
    return OH_OK;
}

static void gradient_run(oh_call *c) {
    const reduction *r = c->state;
    oh_shape summed = r->full;
    for (int axis = 0; axis < summed.rank; axis++)
        if (!(r->axes >> axis & 1)) summed.dim[axis] = 1;
    OH_LAUNCH(c, reduce_gradient, oh_tensor_count(&c->out[0]),
              .x = is_linear(c) ? NULL : c->in[1].data, .y = is_linear(c) ? NULL : c->in[2].data,
              .dy = c->in[dy_input(c)].data, .lengths = lengths_of(c), .dx = c->out[0].data,
              .dtype = c->out[0].dtype, .function = r->function, .summed = oh_shape_count(&summed),
              .walk = oh_walk_over(&r->full, OH_ALL_AXES, &r->kept, &summed, NULL));
}

#define FORWARD_OP(id, type, kind, dialect, arguments, recipe, sentence)                           \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_##dialect,                                         \
                              OH_INPUTS(1, (int)(kind) < EVERY ? 2 : 1),                           \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = arguments,                                                   \
                              .variant = kind,                                                     \
                              .plan = reduce_plan,                                                 \
                              .run = reduce_run,                                                   \
                              .gradient = recipe,                                                  \
                              OH_CASES(id##_cases)}
#define REDUCE_OP(id, type, kind, dialect, arguments, reads, sentence, ...)                        \
    FORWARD_OP(id, type, kind, dialect, arguments, type "Gradient(" reads ") -> D0", sentence);    \
    const oh_op oh_op_##id##_gradient = {.name = type "Gradient",                                  \
                                         .doc = "The gradient of " type ".",                       \
                                         .dialects = OH_IN_##dialect,                              \
                                         OH_INPUTS(2, 4),                                          \
                                         OH_OUTPUTS(1, 1),                                         \
                                         .args = arguments,                                        \
                                         .variant = kind,                                          \
                                         .plan = gradient_plan,                                    \
                                         .run = gradient_run,                                      \
                                         __VA_ARGS__}
#define SHAPE_ALONE "G0 S0 _ I1"
#define VALUES "G0 I0 O0 I1"
#define LISTED_OP(id, type, function, reads, what, result)                                         \
    static const oh_case id##_cases[] = {                                                          \
        {"rows", "axes=[1] keepdims=0", .in = {"2x2 = 3 4 1 2"}, .out = {"2 = " result}},          \
        {"axes as an input", .in = {"2x1x2 = 3 4 1 2", "2:int64 = -1 1"},                          \
         .out = {"2x1x1 = " result}, .opset = 18}};                                                \
    REDUCE_OP(id, type, REDUCE_##function, BOTH,                                                   \
              "axes keepdims noop_with_empty_axes allow_broadcast_fastpath", reads,                \
              what " along the given axes.", OH_NO_CASES)
#define END_OP(id, type, kind, reads, sentence, result, shortened, ...)                            \
    static const oh_case id##_cases[] = {                                                          \
        {"one axis", .in = {"2x2 = 3 4 1 2"}, .out = {"2 = " result}},                             \
        {"with lengths", .in = {"2x2 = 3 4 1 2", "2:int32 = 1 2"}, .out = {"2 = " shortened}}};    \
    REDUCE_OP(id, type, kind, CAFFE2, "num_reduce_dim", reads, sentence, __VA_ARGS__)

LISTED_OP(reduce_sum, "ReduceSum", SUM, SHAPE_ALONE, "The sum", "7 3");
LISTED_OP(reduce_mean, "ReduceMean", MEAN, SHAPE_ALONE, "The mean", "3.5 1.5");
LISTED_OP(reduce_max, "ReduceMax", MAX, VALUES, "The maximum", "4 2");
LISTED_OP(reduce_min, "ReduceMin", MIN, VALUES, "The minimum", "3 1");
LISTED_OP(reduce_prod, "ReduceProd", PROD, VALUES, "The product", "12 2");
LISTED_OP(reduce_l1, "ReduceL1", L1, VALUES, "The sum of magnitudes", "7 3");
LISTED_OP(reduce_l2, "ReduceL2", L2, VALUES, "The Euclidean norm", "5 2.236068");
LISTED_OP(reduce_log_sum, "ReduceLogSum", LOG_SUM, VALUES, "log(sum(X))", "1.94591 1.098612");
LISTED_OP(reduce_log_sum_exp, "ReduceLogSumExp", LOG_SUM_EXP, VALUES, "log(sum(exp(X)))",
          "4.313262 2.313262");
LISTED_OP(reduce_sum_square, "ReduceSumSquare", SUM_SQUARE, VALUES, "The sum of squares", "25 5");

static const oh_case older_gradient_cases[] = {
    {"from the shape of X", .in = {"2 = 2 6", "2:int64 = 2 2"}, .out = {"2x2 = 1 1 3 3"}},
};

END_OP(reduce_back_sum, "ReduceBackSum", REDUCE_SUM + BACK, SHAPE_ALONE,
       "The sum along the last axes.", "7 3", "3 3", OH_NO_CASES);
END_OP(reduce_back_mean, "ReduceBackMean", REDUCE_MEAN + BACK, SHAPE_ALONE,
       "The mean along the last axes.", "3.5 1.5", "3 1.5", OH_CASES(older_gradient_cases));
END_OP(reduce_back_max, "ReduceBackMax", REDUCE_MAX + BACK, VALUES,
       "The maximum along the last axes.", "4 2", "3 2", OH_NO_CASES);
END_OP(reduce_front_sum, "ReduceFrontSum", REDUCE_SUM + FRONT, SHAPE_ALONE,
       "The sum along the first axes.", "4 6", "3 6", OH_NO_CASES);
END_OP(reduce_front_mean, "ReduceFrontMean", REDUCE_MEAN + FRONT, SHAPE_ALONE,
       "The mean along the first axes.", "2 3", "3 3", OH_NO_CASES);
END_OP(reduce_front_max, "ReduceFrontMax", REDUCE_MAX + FRONT, VALUES,
       "The maximum along the first axes.", "3 4", "3 4", OH_NO_CASES);

static const oh_case sum_elements_cases[] = {
    {"sum", .in = {"2x2 = 3 4 1 2"}, .out = {"scalar = 10"}},
    {"average", "average=1", .in = {"2x2 = 3 4 1 2"}, .out = {"scalar = 2.5"}},
};
REDUCE_OP(sum_elements, "SumElements", REDUCE_SUM + EVERY, CAFFE2, "average", "S0 G0",
          "The sum or mean of all elements.", OH_NO_CASES);

static const oh_case sum_sqr_elements_cases[] = {
    {"sum", .in = {"2x2 = 3 4 1 2"}, .out = {"scalar = 30"}}};
FORWARD_OP(sum_sqr_elements, "SumSqrElements", REDUCE_SUM_SQUARE + EVERY, CAFFE2, NULL, NULL,
           "The sum of all elements' squares.");

static const oh_case arg_max_cases[] = {
    {"first of a tie", .in = {"1x3 = 5 1 5"}, .out = {"1x1:int64 = 0"}},
    {"last of a tie", "select_last_index=1", .in = {"3 = 5 1 5"}, .out = {"1:int64 = 2"},
     .opset = 13},
};
FORWARD_OP(arg_max, "ArgMax", REDUCE_ARG_MAX + ONE, BOTH, "axis keepdims select_last_index",
           OH_NO_GRADIENT, "Where the maximum is along an axis.");
static const oh_case arg_min_cases[] = {
    {"rows", "keepdims=0", .in = {"1x3 = 5 1 5"}, .out = {"1:int64 = 1"}},
};
FORWARD_OP(arg_min, "ArgMin", REDUCE_ARG_MIN + ONE, BOTH, "axis keepdims select_last_index",
           OH_NO_GRADIENT, "Where the minimum is along an axis.");

static oh_status cum_sum_plan(oh_call *c) {
    OH_TRY(plan_reduction(c, c->in[0].shape, 1));
    return oh_plan_like_input(c);
}

static void cum_sum_run(oh_call *c) {
    const math_walk kept = walk_of(c->state, false), summed = walk_of(c->state, true);
    OH_LAUNCH_COSTLY(c, running_sum, kept.count, summed.count + 1, .x = c->in[0].data,
                     .y = c->out[0].data, .dtype = c->in[0].dtype,
                     .exclusive = oh_node_int(c->node, "exclusive", 0),
                     .reverse = oh_node_int(c->node, "reverse", 0), .kept = kept, .summed = summed);
}

static oh_status derive_cum_sum(oh_grad *g) {
    oh_node_set_int(g->graph, oh_grad_emit(g, "CumSum(G0 I1) -> D0"), "reverse",
                    !oh_node_int(g->node, "reverse", 0));
    return OH_OK;
}

static const oh_case cum_sum_cases[] = {
    {"forwards", .in = {"3 = 1 2 3", "scalar:int64 = 0"}, .out = {"3 = 1 3 6"}},
    {"exclusive, backwards", "exclusive=1 reverse=1", .in = {"3 = 1 2 3", "scalar:int64 = 0"},
     .out = {"3 = 5 3 0"}},
};

const oh_op oh_op_cum_sum = {
    .name = "CumSum",
    .doc = "Running sums along an axis.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "exclusive reverse",
    .variant = ONE,
    .plan = cum_sum_plan,
    .run = cum_sum_run,
    .derive = derive_cum_sum,
    OH_CASES(cum_sum_cases),
};

enum { PRODUCT_DY = 2 };

static oh_status cum_prod_plan(oh_call *c) {
    if (c->in_count > PRODUCT_DY) {
        OH_TRY(oh_expect_dtype(c, PRODUCT_DY, "the output's gradient", c->in[0].dtype));
        OH_TRY(oh_expect_shape(c, PRODUCT_DY, "the output's gradient", c->in[0].shape));
    }
    return cum_sum_plan(c);
}

static void cum_prod_run(oh_call *c) {
    const math_walk kept = walk_of(c->state, false), summed = walk_of(c->state, true);
    const bool backward = c->in_count > PRODUCT_DY,
               exclusive = oh_node_int(c->node, "exclusive", 0),
               reverse = oh_node_int(c->node, "reverse", 0);
    OH_LAUNCH_COSTLY(c, running_product, kept.count, summed.count + 1, .x = c->in[0].data,
                     .y = c->out[0].data, .dtype = c->in[0].dtype,
                     .exclusive = exclusive || backward, .reverse = reverse, .kept = kept,
                     .summed = summed);
    OH_LAUNCH_COSTLY(c, running_product_gradient, backward ? kept.count : 0, summed.count + 1,
                     .x = c->in[0].data, .dy = c->in[PRODUCT_DY].data, .dx = c->out[0].data,
                     .dtype = c->in[0].dtype, .exclusive = exclusive, .reverse = reverse,
                     .kept = kept, .summed = summed);
}

static const oh_case cum_prod_cases[] = {
    {"through a zero", .in = {"4 = 2 3 0 5", "scalar:int64 = 0"}, .out = {"4 = 2 6 0 0"}},
    {"exclusive, backwards", "exclusive=1 reverse=1", .in = {"3 = 1 2 3", "scalar:int64 = 0"},
     .out = {"3 = 6 3 1"}},
};

#define CUM_PROD_OP(id, type, inputs, sentence, ...)                                               \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_ONNX,                                              \
                              OH_INPUTS(inputs, inputs),                                           \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = "exclusive reverse",                                         \
                              .variant = ONE,                                                      \
                              .plan = cum_prod_plan,                                               \
                              .run = cum_prod_run,                                                 \
                              __VA_ARGS__}

CUM_PROD_OP(cum_prod, "CumProd", 2, "Running products along an axis.",
            .gradient = "CumProdGradient(I0 I1 G0) -> D0", OH_CASES(cum_prod_cases));
CUM_PROD_OP(cum_prod_gradient, "CumProdGradient", 3, "The gradient of CumProd.", OH_NO_CASES);
