/* Products of two tensors that may both be activations. */
#include "ops/math/product.h"

/* NumPy's matmul, of inputs `first` and `first` + 1. */
static oh_status plan_batched(oh_call *c, int first, oh_product *p, oh_shape *y) {
    OH_TRY(oh_expect_rank(c, first, "A", 1, OH_MAX_RANK));
    OH_TRY(oh_expect_rank(c, first + 1, "B", 1, OH_MAX_RANK));
    const oh_shape *a = &c->in[first].shape, *b = &c->in[first + 1].shape;
    p->transpose_a &= a->rank > 1;
    p->transpose_b &= b->rank > 1;
    OH_TRY(oh_product_sizes(c, p, a->rank > 1 ? a->dim[a->rank - 2] : 1, a->dim[a->rank - 1],
                            b->dim[oh_max(b->rank - 2, 0)], b->rank > 1 ? b->dim[b->rank - 1] : 1));
    p->a_batch = *a, p->a_batch.rank = (int)oh_max(a->rank - 2, 0);
    p->b_batch = *b, p->b_batch.rank = (int)oh_max(b->rank - 2, 0);
    p->batch = p->a_batch;
    OH_TRY(oh_broadcast_into(c, &p->batch, &p->b_batch));
    *y = p->batch;
    if (a->rank > 1) y->dim[y->rank++] = p->m;
    if (b->rank > 1) y->dim[y->rank++] = p->n;
    if (!y->rank && !oh_is_onnx(c)) *y = OH_SHAPE(1);
    return OH_OK;
}

/* Caffe2's MatMul flattens each input to a matrix. */
static oh_status plan_flattened(oh_call *c, int first, oh_product *p, oh_shape *y) {
    const oh_shape *a = &c->in[first].shape, *b = &c->in[first + 1].shape;
    int a_axis, b_axis;
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis_a", 1), a->rank, &a_axis));
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis_b", 1), b->rank, &b_axis));
    OH_TRY(oh_product_sizes(c, p, oh_shape_span(a, 0, a_axis), oh_shape_span(a, a_axis, a->rank),
                            oh_shape_span(b, 0, b_axis), oh_shape_span(b, b_axis, b->rank)));
    *y = OH_SHAPE(p->m, p->n);
    return OH_OK;
}

static bool flattens(const oh_node *node) {
    return node->op->variant || oh_node_int(node, "flattened", 0);
}

static oh_status plan_product(oh_call *c, int first, oh_shape *y) {
    oh_product *p = oh_plan_state(c, sizeof *p);
    *p = (oh_product){.transpose_a = oh_node_int(c->node, "trans_a", 0),
                      .transpose_b = oh_node_int(c->node, "trans_b", 0),
                      .alpha = 1};
    OH_TRY(oh_expect_float(c, first, "A"));
    for (int i = 0; i < c->in_count; i++)
        OH_TRY(oh_expect_dtype(c, i, "each input", c->in[first].dtype));
    return flattens(c->node) ? plan_flattened(c, first, p, y) : plan_batched(c, first, p, y);
}

static oh_status mat_mul_plan(oh_call *c) {
    oh_shape y;
    OH_TRY(plan_product(c, 0, &y));
    if (c->in_count == 3 && flattens(c->node)) { /* in a backward pass: the shape to give */
        OH_TRY(oh_expect_count(c, 2, "the third input", oh_shape_count(&y)));
        y = c->in[2].shape;
    } else if (c->in_count == 3) {
        OH_TRY(oh_expect_shape(c, 2, "the bias", OH_SHAPE(((oh_product *)c->state)->n)));
    }
    oh_plan_output(c, 0, c->in[0].dtype, y);
    return OH_OK;
}

static void mat_mul_run(oh_call *c) {
    oh_run_product(c, c->state, c->in[0].data, c->in[1].data, flattens(c->node) ? NULL : &c->in[2],
                   1, &c->out[0]);
}

static oh_status gradient_plan(oh_call *c) {
    oh_shape y;
    OH_TRY(plan_product(c, 1, &y));
    oh_plan_like(c, 0, 1);
    oh_plan_like(c, 1, 2);
    return oh_expect_count(c, 0, "the gradient", oh_shape_count(&y));
}

static void gradient_run(oh_call *c) {
    oh_run_product_gradient(c, c->state, c->in[1].data, c->in[2].data, c->in[0].data, &c->out[0],
                            &c->out[1]);
}

/* Each operand is saved only for the other's gradient. */
static oh_status derive_mat_mul(oh_grad *g) {
    const bool both = g->runtime == OH_CAFFE2 || (g->wanted[0] && g->wanted[1]);
    oh_node *node = oh_grad_emit(g, both           ? "MatMulGradient(G0 I0 I1) -> D0 D1"
                                    : g->wanted[0] ? "MatMulGradient(G0 S0 I1) -> D0 _"
                                                   : "MatMulGradient(G0 I0 S1) -> _ D1");
    if (flattens(g->node))
        oh_node_set_int(g->graph, node, "flattened", 1);
    else if (g->node->input_count == 3)
        oh_grad_sum_to(g, 2, g->output_grads[0]);
    return OH_OK;
}

#define PRODUCT_OP(id, type, dialect, most_inputs, arguments, flattened, sentence)                 \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_##dialect,                                         \
                              OH_INPUTS(2, most_inputs),                                           \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = arguments,                                                   \
                              .flags = OH_OP_FLOAT32 | OH_OP_USES_BLAS,                            \
                              .variant = flattened,                                                \
                              .plan = mat_mul_plan,                                                \
                              .run = mat_mul_run,                                                  \
                              .derive = derive_mat_mul,                                            \
                              OH_CASES(id##_cases)}

static const oh_case caffe2_mat_mul_cases[] = {
    {"plain", .in = {"1x2 = 1 2", "2x2 = 1 2 3 4"}, .out = {"1x2 = 7 10"}},
    {"both transposed", "trans_a=1 trans_b=1 axis_b=2", .in = {"3x2", "2x2x3"}, .out = {"2x4"}},
};
PRODUCT_OP(caffe2_mat_mul, "MatMul", CAFFE2, 3, "trans_a trans_b axis_a axis_b", true,
           "The product of two inputs, each flattened to a matrix.");

static const oh_case batch_mat_mul_cases[] = {
    {"two products", .in = {"2x1x2 = 1 2 3 4", "2x2x1 = 1 1 2 0"}, .out = {"2x1x1 = 3 6"}},
    {"vectors", .in = {"2 = 1 2", "2 = 3 4"}, .out = {"1 = 11"}},
    {"transposed", "trans_a=1 trans_b=1", .vary = "b=1..3 m=1..3 n=1..3 k=1..4",
     .in = {"$bx$kx$m", "$bx$nx$k"}, .out = {"$bx$mx$n"}},
};
PRODUCT_OP(batch_mat_mul, "BatchMatMul", CAFFE2, 2, "trans_a trans_b broadcast", false,
           "Matrix products along the last two axes.");

static const oh_case mat_mul_cases[] = {
    {"vectors", .in = {"2 = 1 2", "2 = 3 4"}, .out = {"scalar = 11"}},
    {"broadcast", .vary = "a=1..3 b=1..3 k=0..3", .in = {"$ax1x2x$k", "$bx$kx3"},
     .out = {"$ax$bx2x3"}},
};
PRODUCT_OP(mat_mul, "MatMul", ONNX, 2, NULL, false, "NumPy's matmul.");

static const oh_case linear_cases[] = {
    {"with a bias", .in = {"1x1x2 = 1 2", "2x2 = 1 2 3 4", "2 = 10 20"}, .out = {"1x1x2 = 17 30"}},
};
PRODUCT_OP(linear, "Linear", ONNX, 3, NULL, false, "A matmul and its bias, as PyTorch's one call.");

const oh_op oh_op_mat_mul_gradient = {
    .name = "MatMulGradient",
    .doc = "dA and dB from dY, A and B.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 2),
    .args = "trans_a trans_b axis_a axis_b flattened",
    .flags = OH_OP_FLOAT32 | OH_OP_USES_BLAS,
    .plan = gradient_plan,
    .run = gradient_run,
};

/* PyTorch's matmul reshapes its operands to two axes if B has two, else to three. */
static oh_status operand_plan(oh_call *c) {
    const oh_tensor *x = &c->in[0];
    const oh_shape *shape = &x->shape;
    const int kept = c->in[1].shape.rank <= 2 && !oh_node_int(c->node, "second", 0) ? 1 : 2;
    int64_t stride[OH_MAX_RANK];
    if (shape->rank > 2) {
        oh_shape folded = OH_SHAPE(oh_shape_span(shape, 0, shape->rank - kept));
        for (int axis = shape->rank - kept; axis < shape->rank; axis++)
            folded.dim[folded.rank++] = shape->dim[axis];
        if (!oh_tensor_can_view(x, &folded, stride)) {
            oh_plan_copy(c, 0, 0, *shape);
            return OH_OK;
        }
    }
    oh_tensor_strides(x, stride);
    oh_plan_strided_view(c, 0, 0, *shape, stride, 0);
    return OH_OK;
}

static oh_status derive_operand(oh_grad *g) {
    oh_grad_pass(g, 0, g->output_grads[0]);
    return OH_OK;
}

static const oh_case operand_cases[] = {
    {"keeps the values", .in = {"1x1x2 = 1 2", "2x2"}, .out = {"1x1x2 = 1 2"}},
};

const oh_op oh_op_product_operand = {
    .name = "ProductOperand",
    .doc = "X, or the copy that PyTorch's matmul makes of it if its batch axes do not fold.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "second",
    .plan = operand_plan,
    .derive = derive_operand,
    OH_CASES(operand_cases),
};
