/* Fully connected layers: Caffe2's FC and ONNX's Gemm. */
#include "ops/math/product.h"

static oh_status plan_fc(oh_call *c, oh_shape *y) {
    oh_product *p = oh_plan_state(c, sizeof *p);
    *p = (oh_product){.transpose_b = !oh_variant(c), .alpha = 1};
    const oh_shape *x = &c->in[0].shape, *w = &c->in[1].shape;
    int axis, weight_axis;
    OH_TRY(oh_expect_float(c, 0, "the input"));
    OH_TRY(oh_expect_dtype(c, 1, "the weights", c->in[0].dtype));
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", 1), x->rank, &axis));
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis_w", 1), w->rank, &weight_axis));
    OH_TRY(oh_product_sizes(c, p, oh_shape_span(x, 0, axis), oh_shape_span(x, axis, x->rank),
                            oh_shape_span(w, 0, weight_axis),
                            oh_shape_span(w, weight_axis, w->rank)));
    *y = *x;
    y->rank = axis + 1;
    y->dim[axis] = p->n;
    /* Caffe2 adds the bias as a product with a vector of ones. */
    if (c->env->runtime == OH_CAFFE2)
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, p->m * oh_dtype_bytes(c->in[0].dtype));
    return oh_expect_dtype(c, 2, "the third input", c->in[0].dtype);
}

static oh_status fc_plan(oh_call *c) {
    oh_shape y;
    OH_TRY(plan_fc(c, &y));
    oh_plan_output(c, 0, c->in[0].dtype, y);
    return oh_expect_count(c, 2, "the bias", y.dim[y.rank - 1]);
}

static void fc_run(oh_call *c) {
    const oh_product *p = c->state;
    const oh_tensor bias = {OH_F32, OH_SHAPE(p->n), c->in[2].data};
    oh_run_product(c, p, c->in[0].data, c->in[1].data, &bias, 1, &c->out[0]);
}

static oh_status fc_gradient_plan(oh_call *c) {
    oh_shape y;
    OH_TRY(plan_fc(c, &y));
    oh_plan_like(c, 0, 1);
    oh_plan_output(c, 1, c->in[0].dtype, OH_SHAPE(y.dim[y.rank - 1]));
    oh_plan_like(c, 2, 0);
    return oh_expect_count(c, 2, "the gradient", oh_shape_count(&y));
}

static void fc_gradient_run(oh_call *c) {
    oh_run_product_gradient(c, c->state, c->in[0].data, c->in[1].data, c->in[2].data, &c->out[2],
                            &c->out[0]);
    oh_run_bias_gradient(c, c->state, &c->in[2], &c->out[1].shape, 1, &c->out[1]);
}

#define FC_OPS(id, type, transposed, sentence)                                                     \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_CAFFE2,                                            \
                              OH_INPUTS(3, 3),                                                     \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = "axis axis_w freeze_bias",                                   \
                              .flags = OH_OP_FLOAT32 | OH_OP_USES_BLAS,                            \
                              .variant = transposed,                                               \
                              .plan = fc_plan,                                                     \
                              .run = fc_run,                                                       \
                              .gradient = type "Gradient(I0 I1 G0) -> D1 D2 D0",                   \
                              OH_CASES(id##_cases)};                                               \
    const oh_op oh_op_##id##_gradient = {.name = type "Gradient",                                  \
                                         .doc = "dW, db and dX from X, W and dY.",                 \
                                         .dialects = OH_IN_CAFFE2,                                 \
                                         OH_INPUTS(3, 3),                                          \
                                         OH_OUTPUTS(2, 3),                                         \
                                         .args = "axis axis_w freeze_bias",                        \
                                         .flags = OH_OP_FLOAT32 | OH_OP_USES_BLAS,                 \
                                         .variant = transposed,                                    \
                                         .plan = fc_gradient_plan,                                 \
                                         .run = fc_gradient_run}

static const oh_case fc_cases[] = {
    {"one row", .in = {"1x2 = 1 2", "2x2 = 1 2 3 4", "2 = 10 20"}, .out = {"1x2 = 15 31"}},
    {"flattens", .vary = "n=0..3 k=1..4 m=1..5", .in = {"$nx$kx2", "$mx$kx2", "$m"},
     .out = {"$nx$m"}},
    {"wrong size", .in = {"1x3", "2x2", "2"}, .fails = "has 3 features"},
};
FC_OPS(fc, "FC", false, "X times the transposed weights, plus a bias.");

static const oh_case fc_transposed_cases[] = {
    {"one row", .in = {"1x2 = 1 2", "2x2 = 1 2 3 4", "2 = 10 20"}, .out = {"1x2 = 17 30"}},
};
FC_OPS(fc_transposed, "FCTransposed", true, "X times the weights, plus a bias.");

/* A, B and C; the gradient has dY before them. */
static oh_status gemm_plan(oh_call *c) {
    const int first = oh_variant(c);
    oh_product *p = oh_plan_state(c, sizeof *p);
    *p = (oh_product){.transpose_a = oh_node_int(c->node, "transA", 0),
                      .transpose_b = oh_node_int(c->node, "transB", 0),
                      .alpha = oh_node_float(c->node, "alpha", 1)};
    const oh_tensor *a = &c->in[first], *b = a + 1, *bias = a + 2;
    OH_TRY(oh_expect_float(c, first, "A"));
    OH_TRY(oh_expect_rank(c, first, "A", 2, 2));
    OH_TRY(oh_expect_rank(c, first + 1, "B", 2, 2));
    for (int i = 0; i < c->in_count; i++)
        if (oh_is_set(&c->in[i])) OH_TRY(oh_expect_dtype(c, i, "each input", a->dtype));
    OH_TRY(
        oh_product_sizes(c, p, a->shape.dim[0], a->shape.dim[1], b->shape.dim[0], b->shape.dim[1]));
    const oh_shape y = OH_SHAPE(p->m, p->n);
    oh_shape widened = y;
    OH_TRY(oh_broadcast_into(c, &widened, &bias->shape));
    if (!oh_shape_equal(&widened, &y)) return oh_plan_fail(c, "C is larger than the product");
    if (!first) oh_plan_output(c, 0, a->dtype, y);
    for (int i = 0; first && i < c->out_count; i++) oh_plan_like(c, i, i + 1);
    return first ? oh_expect_shape(c, 0, "the gradient", y) : OH_OK;
}

static void gemm_run(oh_call *c) {
    oh_run_product(c, c->state, c->in[0].data, c->in[1].data, &c->in[2],
                   oh_node_float(c->node, "beta", 1), &c->out[0]);
}

static void gemm_gradient_run(oh_call *c) {
    oh_run_product_gradient(c, c->state, c->in[1].data, c->in[2].data, c->in[0].data, &c->out[0],
                            &c->out[1]);
    oh_run_bias_gradient(c, c->state, &c->in[0], &c->out[2].shape,
                         oh_node_float(c->node, "beta", 1), &c->out[2]);
}

/* A frozen layer does not save its input. */
static oh_status derive_gemm(oh_grad *g) {
    const bool saves = g->wanted[1] || g->runtime == OH_CAFFE2;
    oh_grad_emit(g, saves ? "GemmGradient(G0 I0 I1 S2) -> D0 D1 D2"
                          : "GemmGradient(G0 S0 I1 S2) -> D0 _ D2");
    return OH_OK;
}

static const oh_case gemm_cases[] = {
    {"scaled", "alpha=2.0 beta=0.5 transB=1", .in = {"1x2 = 1 2", "2x2 = 1 2 3 4", "2 = 10 20"},
     .out = {"1x2 = 15 32"}},
    {"transposed A", "transA=1", .vary = "n=1..3 k=1..4 m=1..5", .in = {"$kx$m", "$kx$n", "$mx1"},
     .out = {"$mx$n"}},
};

const oh_op oh_op_gemm = {
    .name = "Gemm",
    .doc = "alpha A B + beta C.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 1),
    .args = "alpha beta transA transB",
    .flags = OH_OP_FLOAT32 | OH_OP_USES_BLAS,
    .plan = gemm_plan,
    .run = gemm_run,
    .derive = derive_gemm,
    OH_CASES(gemm_cases),
};

const oh_op oh_op_gemm_gradient = {
    .name = "GemmGradient",
    .doc = "dA, dB and dC from dY, A, B and C.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(3, 4),
    OH_OUTPUTS(1, 3),
    .args = "alpha beta transA transB",
    .flags = OH_OP_FLOAT32 | OH_OP_USES_BLAS,
    .variant = 1,
    .plan = gemm_plan,
    .run = gemm_gradient_run,
};
