/* Operators that combine any number of tensors, choose between two, or undo a broadcast. */
#include "ops/math/binary.h"

enum { MEAN = -1, OLDER_RULE = -2 }; /* variants beside those of binary_function */

static oh_status broadcast_inputs(oh_call *c, int first, oh_shape *shape) {
    *shape = OH_SCALAR;
    for (int i = first; i < c->in_count; i++) {
        OH_TRY(oh_expect_dtype(c, i, "each input", c->in[first].dtype));
        OH_TRY(oh_broadcast_into(c, shape, &c->in[i].shape));
    }
    return OH_OK;
}

static oh_status combine_plan(oh_call *c) {
    if (!oh_is_onnx(c)) OH_TRY(oh_plan_like_inputs(c));
    oh_shape shape;
    OH_TRY(broadcast_inputs(c, 0, &shape));
    oh_plan_output(c, 0, c->in[0].dtype, shape);
    if (c->in_count == 1) oh_plan_copy(c, 0, 0, shape);
    return OH_OK;
}

static void combine_run(oh_call *c) {
    const bool mean = oh_variant(c) == MEAN;
    for (int i = 1; i < c->in_count; i++)
        oh_run_binary(c, mean ? BINARY_ADD : oh_variant(c), i == 1 ? &c->in[0] : &c->out[0],
                      &c->in[i], mean && i == c->in_count - 1 ? 1.0 / c->in_count : 1, &c->out[0]);
}

static oh_status derive_sum(oh_grad *g) {
    for (int i = 0; i < g->node->input_count; i++) {
        if (g->node->opset == OH_CAFFE2_OPSET)
            oh_grad_pass(g, i, g->output_grads[0]);
        else
            oh_grad_sum_to(g, i, g->output_grads[0]);
    }
    return OH_OK;
}

/* Y, dY, X... */
static oh_status extreme_gradient_plan(oh_call *c) {
    oh_shape shape;
    OH_TRY(broadcast_inputs(c, 0, &shape));
    OH_TRY(oh_expect_shape(c, 1, "the gradient", shape));
    if (c->out_count != c->in_count - 2) return oh_plan_fail(c, "it needs an output for each X");
    for (int i = 0; i < c->out_count; i++) oh_plan_like(c, i, i + 2);
    return OH_OK;
}

static void extreme_gradient_run(oh_call *c) {
    for (int i = c->out_count - 1; i >= 0; i--) /* output 0 may overwrite dY */
        oh_run_binary_gradient(c, BINARY_MAX, &c->in[i + 2], &c->in[0], false, &c->in[1], 1,
                               &c->out[i]);
}

/* dY and, where they may differ from it, the inputs' shapes. */
static oh_status mean_gradient_plan(oh_call *c) {
    oh_shape shape;
    OH_TRY(broadcast_inputs(c, 0, &shape));
    OH_TRY(oh_expect_shape(c, 0, "the gradient", shape));
    for (int i = 0; i < c->out_count; i++) oh_plan_like(c, i, i + 1 < c->in_count ? i + 1 : 0);
    return OH_OK;
}

static void sum_into(oh_call *c, const oh_shape *aligned, double factor, const oh_tensor *out) {
    const oh_tensor shape_alone = {.shape = *aligned};
    oh_run_binary_gradient(c, BINARY_ADD, &shape_alone, &shape_alone, false, &c->in[0], factor,
                           out);
}

static void mean_gradient_run(oh_call *c) {
    for (int i = c->out_count - 1; i >= 0; i--)
        sum_into(c, &c->out[i].shape, 1.0 / c->out_count, &c->out[i]);
}

#define COMBINE_OP(id, type, function, sentence, result, ...)                                      \
    static const oh_case id##_cases[] = {                                                          \
        {"three inputs", .in = {"2 = 1 8", "2 = 5 3", "2 = 3 1"}, .out = {"2 = " result}},         \
        {"one input", .in = {"2 = 1 8"}, .out = {"2 = 1 8"}},                                      \
        {"broadcast", .in = {"2x1 = 1 8", "3 = 2 4 6"}, .out = {"2x3"}, .opset = 13}};             \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_BOTH,                                              \
                              OH_INPUTS(1, OH_MANY),                                               \
                              OH_OUTPUTS(1, 1),                                                    \
                              .in_place = "0:0",                                                   \
                              .variant = function,                                                 \
                              .plan = combine_plan,                                                \
                              .run = combine_run,                                                  \
                              OH_CASES(id##_cases),                                                \
                              __VA_ARGS__}
#define GRADIENT_OP(id, type, least, kind)                                                         \
    const oh_op oh_op_##id##_gradient = {.name = type "Gradient",                                  \
                                         .doc = "The gradient of each input of " type ".",         \
                                         .dialects = OH_IN_BOTH,                                   \
                                         OH_INPUTS(least, OH_MANY),                                \
                                         OH_OUTPUTS(1, OH_MANY),                                   \
                                         .in_place = "0:0 1:0",                                    \
                                         .plan = kind##_gradient_plan,                             \
                                         .run = kind##_gradient_run}

COMBINE_OP(sum, "Sum", BINARY_ADD, "Adds its inputs.", "9 12", .derive = derive_sum);
COMBINE_OP(max, "Max", BINARY_MAX, "The largest of its inputs, element by element.", "5 8",
           .gradient = "MaxGradient(O0 G0 I*) -> D*");
COMBINE_OP(min, "Min", BINARY_MIN, "The smallest of its inputs, element by element.", "1 1",
           .gradient = "MinGradient(O0 G0 I*) -> D*");
COMBINE_OP(mean, "Mean", MEAN, "The mean of its inputs, element by element.", "3 4",
           .gradient = "MeanGradient(G0 S*) -> D*");
GRADIENT_OP(max, "Max", 3, extreme);
GRADIENT_OP(min, "Min", 3, extreme);
GRADIENT_OP(mean, "Mean", 1, mean);

static oh_status sum_to_plan(oh_call *c) {
    oh_tensor *like = oh_plan_state(c, sizeof *like);
    OH_TRY(oh_align_operand(c, 0, 1, oh_variant(c) == OLDER_RULE, like));
    oh_shape shape = c->in[0].shape;
    OH_TRY(oh_broadcast_into(c, &shape, &like->shape));
    OH_TRY(oh_expect_shape(c, 0, "the tensor to sum", shape));
    oh_plan_output(c, 0, c->in[0].dtype, c->in[1].shape);
    if (oh_is_onnx(c) && oh_shape_equal(&shape, &like->shape)) oh_plan_view(c, 0, 0, shape);
    return OH_OK;
}

static void sum_to_run(oh_call *c) {
    sum_into(c, &((const oh_tensor *)c->state)->shape, 1, &c->out[0]);
}

static const oh_case sum_to_cases[] = {
    {"columns", .in = {"2x2 = 1 2 3 4", "2"}, .out = {"2 = 4 6"}},
    {"nothing to sum", .in = {"2 = 1 2", "2"}, .out = {"2 = 1 2"}},
};

const oh_op oh_op_sum_to_shape = {
    .name = "SumToShape",
    .doc = "Sums A down to the shape of B; A itself if that is its shape.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .plan = sum_to_plan,
    .run = sum_to_run,
    OH_CASES(sum_to_cases),
};

static const oh_case sum_reduce_like_cases[] = {
    {"columns", .in = {"2x2 = 1 2 3 4", "2"}, .out = {"2 = 4 6"}},
    {"rows, by axis alone", "axis=0", .in = {"2x2 = 1 2 3 4", "2"}, .out = {"2 = 3 7"}},
};

const oh_op oh_op_sum_reduce_like = {
    .name = "SumReduceLike",
    .doc = "Sums A down to the shape of B.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "broadcast axis axis_str",
    .variant = OLDER_RULE,
    .plan = sum_to_plan,
    .run = sum_to_run,
    OH_CASES(sum_reduce_like_cases),
};

static oh_shape condition_shape(const oh_call *c) {
    oh_shape shape = c->in[0].shape;
    while (oh_node_int(c->node, "broadcast_on_rows", 0) && shape.rank < c->in[1].shape.rank)
        shape.dim[shape.rank++] = 1;
    return shape;
}

static oh_status where_plan(oh_call *c) {
    const oh_shape condition = condition_shape(c);
    oh_shape shape;
    OH_TRY(oh_expect_dtype(c, 0, "the condition", OH_BOOL));
    OH_TRY(broadcast_inputs(c, 1, &shape));
    OH_TRY(oh_broadcast_into(c, &shape, &condition));
    oh_plan_output(c, 0, c->in[1].dtype, shape);
    return OH_OK;
}

static void where_run(oh_call *c) {
    const bool swapped = oh_node_int(c->node, "where_false", 0);
    const oh_tensor *p = &c->in[1 + swapped], *q = &c->in[2 - swapped], *y = &c->out[0];
    const oh_shape condition = condition_shape(c);
    OH_LAUNCH(c, where, oh_tensor_count(y), .condition = c->in[0].data, .p = p->data, .q = q->data,
              .y = y->data, .dtype = y->dtype, .item_bytes = oh_dtype_bytes(y->dtype),
              .walk = oh_walk_over(&y->shape, OH_ALL_AXES, &p->shape, &q->shape, &condition));
}

static oh_status derive_where(oh_grad *g) {
    for (int side = 0; side < 2; side++) {
        if (!g->wanted[1 + side]) continue;
        oh_node *node =
            oh_grad_emit(g, side ? "WhereGradient(I0 G0) -> T1" : "WhereGradient(I0 G0) -> T0");
        oh_node_set_int(g->graph, node, "where_false", side);
        oh_grad_sum_to(g, 1 + side, node->outputs[0]);
    }
    return OH_OK;
}

static const oh_case where_cases[] = {
    {"broadcast", .in = {"2x1:bool = 1 0", "2 = 1 2", "scalar = 9"}, .out = {"2x2 = 1 2 9 9"},
     .opset = 16},
    {"whole rows", "broadcast_on_rows=1", .in = {"2:bool = 0 1", "2x2 = 1 2 3 4", "2x2 = 5 6 7 8"},
     .out = {"2x2 = 5 6 3 4"}},
};

const oh_op oh_op_where = {
    .name = "Where",
    .doc = "A where the condition holds, else B.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "broadcast_on_rows",
    .plan = where_plan,
    .run = where_run,
    .derive = derive_where,
    OH_CASES(where_cases),
};

const oh_op oh_op_where_gradient = {
    .name = "WhereGradient",
    .doc = "dY on one side of the condition, else 0.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "where_false broadcast_on_rows",
    .plan = where_plan,
    .run = where_run,
};
