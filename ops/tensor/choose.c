/* Operators that choose elements by value or by position. */
#include "ops/tensor/choose_kernels.h"
#include "ops/tensor/common.h"

static oh_status top_k_plan(oh_call *c) {
    oh_shape shape = c->in[0].shape;
    int *axis = oh_plan_state(c, sizeof *axis);
    int64_t k = -1;
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", -1), shape.rank, axis));
    OH_TRY(oh_read_int(c, 1, "k", &k));
    if (k < 0 || (oh_is_onnx(c) && k > shape.dim[*axis]))
        return oh_plan_fail(c, "k must be from 0 to %" PRId64, shape.dim[*axis]);
    shape.dim[*axis] = k;
    oh_plan_output(c, 0, c->in[0].dtype, shape);
    oh_plan_output(c, 1, OH_I64, shape);
    oh_plan_output(c, 2, OH_I64, OH_SHAPE(oh_shape_count(&shape)));
    return oh_wants_output(c, 0) && oh_wants_output(c, 1)
               ? OH_OK
               : oh_plan_fail(c, "it needs both outputs");
}

static void top_k_run(oh_call *c) {
    const oh_tensor *x = &c->in[0];
    const int axis = *(int *)c->state;
    const int64_t k = c->out[0].shape.dim[axis], length = x->shape.dim[axis];
    OH_LAUNCH_COSTLY(c, top_k, k ? oh_tensor_count(&c->out[0]) / k : 0, length + k, x->data,
                     c->out[0].data, c->out[1].data, c->out[2].data, x->dtype,
                     oh_node_int(c->node, "largest", 1), oh_dtype_bytes(x->dtype), length,
                     oh_shape_span(&x->shape, axis + 1, x->shape.rank), k);
}

/* dY, the positions, X. */
static oh_status top_k_gradient_plan(oh_call *c) {
    oh_shape picked = c->in[2].shape;
    int *axis = oh_plan_state(c, sizeof *axis);
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", -1), picked.rank, axis));
    picked.dim[*axis] = c->in[0].shape.dim[*axis];
    OH_TRY(oh_expect_shape(c, 0, "the gradient", picked));
    OH_TRY(oh_expect_shape(c, 1, "the positions", picked));
    oh_plan_output(c, 0, c->in[0].dtype, c->in[2].shape);
    return oh_expect_dtype(c, 1, "the positions", OH_I64);
}

static void top_k_gradient_run(oh_call *c) {
    const oh_tensor *dy = &c->in[0], *dx = &c->out[0];
    const int axis = *(int *)c->state;
    oh_run_zero(c, dx->data, oh_tensor_bytes(dx));
    OH_LAUNCH(c, top_k_gradient, oh_tensor_count(dy), dy->data, c->in[1].data, dx->data,
              oh_dtype_bytes(dx->dtype), dx->shape.dim[axis],
              oh_shape_span(&dx->shape, axis + 1, dx->shape.rank), dy->shape.dim[axis]);
}

static const oh_case top_k_cases[] = {
    {"largest", "k=2", .in = {"1x4 = 1 7 3 5"}, .out = {"1x2 = 7 5", "1x2:int64 = 1 3"}},
    {"more than there are", "k=3", .in = {"2x2 = 1 7 5 3"},
     .out = {"2x3 = 7 1 0 5 3 0", "2x3:int64 = 1 0 -1 0 1 -1", "6:int64 = 1 0 -1 2 3 -1"}},
    {"smallest, the first of a tie", "largest=0 axis=0", .in = {"3:int64 = 2 2 1", "1:int64 = 2"},
     .out = {"2:int64 = 1 2", "2:int64 = 2 0"}, .opset = 11},
};

const oh_op oh_op_top_k = {
    .name = "TopK",
    .doc = "The k largest along an axis, and where they are.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 2),
    OH_OUTPUTS(2, 3),
    .args = "k axis largest sorted",
    .plan = top_k_plan,
    .run = top_k_run,
    .gradient = "TopKGradient(G0 O1 S0) -> D0",
    OH_CASES(top_k_cases),
};

const oh_op oh_op_top_k_gradient = {
    .name = "TopKGradient",
    .doc = "Puts each gradient where its element was.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "k axis",
    .plan = top_k_gradient_plan,
    .run = top_k_gradient_run,
};

static oh_status trilu_plan(oh_call *c) {
    OH_TRY(oh_expect_rank(c, 0, "the input", 2, OH_MAX_RANK));
    OH_TRY(oh_read_int(c, 1, "k", oh_plan_state(c, sizeof(int64_t))));
    return oh_plan_like_input(c);
}

static void trilu_run(oh_call *c) {
    const oh_tensor *x = &c->in[0];
    OH_LAUNCH(c, triangle, oh_tensor_count(x), x->data, c->out[0].data,
              oh_node_int(c->node, "upper", 1), oh_dtype_bytes(x->dtype),
              x->shape.dim[x->shape.rank - 2], x->shape.dim[x->shape.rank - 1],
              *(int64_t *)c->state);
}

static const oh_case trilu_cases[] = {
    {"upper", .in = {"2x2 = 1 2 3 4"}, .out = {"2x2 = 1 2 0 4"}},
    {"strictly lower", "upper=0", .in = {"2x2 = 1 2 3 4", "scalar:int64 = -1"},
     .out = {"2x2 = 0 0 3 0"}},
};

const oh_op oh_op_trilu = {
    .name = "Trilu",
    .doc = "Keeps a triangle of each matrix.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 2),
    OH_OUTPUTS(1, 1),
    .args = "upper",
    .plan = trilu_plan,
    .run = trilu_run,
    .gradient = "Trilu(G0 I1) -> D0",
    OH_CASES(trilu_cases),
};

static oh_status one_hot_plan(oh_call *c) {
    const oh_shape *indices = &c->in[0].shape;
    int *axis = oh_plan_state(c, sizeof *axis);
    int64_t depth = 0;
    oh_shape shape = OH_SCALAR;
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", -1), indices->rank + 1, axis));
    OH_TRY(oh_read_int(c, 1, "depth", &depth));
    OH_TRY(oh_append_dims(c, &shape, indices->dim, *axis));
    OH_TRY(oh_append_dims(c, &shape, &depth, 1));
    OH_TRY(oh_append_dims(c, &shape, indices->dim + *axis, indices->rank - *axis));
    oh_plan_output(c, 0, c->in[2].dtype, shape);
    return oh_expect_count(c, 2, "the values", 2);
}

static void one_hot_run(oh_call *c) {
    const oh_tensor *y = &c->out[0];
    const int axis = *(int *)c->state;
    OH_LAUNCH(c, one_hot, oh_tensor_count(y), c->in[0].data, c->in[2].data, y->data, c->in[0].dtype,
              oh_dtype_bytes(y->dtype), y->shape.dim[axis],
              oh_shape_span(&y->shape, axis + 1, y->shape.rank));
}

static const oh_case one_hot_cases[] = {
    {"last axis", .in = {"2:int64 = 0 -1", "scalar:int64 = 3", "2 = 5 7"},
     .out = {"2x3 = 7 5 5 5 5 7"}},
};

const oh_op oh_op_one_hot = {
    .name = "OneHot",
    .doc = "One value at each index, and another elsewhere.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "axis",
    .plan = one_hot_plan,
    .run = one_hot_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(one_hot_cases),
};

static oh_status non_zero_plan(oh_call *c) {
    const int64_t count = oh_plan_bounded(c, 0, 1, oh_tensor_count(&c->in[0]));
    oh_plan_output(c, 0, OH_I64, OH_SHAPE(c->in[0].shape.rank, count));
    return OH_OK;
}

static void non_zero_run(oh_call *c) {
    const oh_tensor *x = &c->in[0];
    int64_t *positions = c->out[0].data, found = 0, count = 0;
    for (int64_t i = 0; i < oh_tensor_count(x); i++) count += oh_load(x->data, x->dtype, i) != 0;
    for (int64_t i = 0; i < oh_tensor_count(x); i++) {
        if (oh_load(x->data, x->dtype, i) == 0) continue;
        for (int64_t axis = x->shape.rank - 1, rest = i; axis >= 0; rest /= x->shape.dim[axis--])
            positions[axis * count + found] = rest % x->shape.dim[axis];
        found++;
    }
    c->out[0].shape.dim[1] = count;
}

static const oh_case non_zero_cases[] = {
    {"a matrix", .in = {"2x2 = 1 0 1 1"}, .out = {"2x3:int64 = 0 1 1 0 0 1"}}};

const oh_op oh_op_non_zero = {
    .name = "NonZero",
    .doc = "Where the elements that are not 0 are.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_HOST_CODE | OH_OP_SIZED_BY_DATA,
    .plan = non_zero_plan,
    .run = non_zero_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(non_zero_cases),
};
