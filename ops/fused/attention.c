/* scaled_dot_product_attention's fused kernels, which keep one number for each row of scores. */
#include "ops/fused/attention_layout.h"

enum { Q, K, V, MASK, FIRST_FACTOR, FACTORS = 3, Y = FIRST_FACTOR + FACTORS, LOG_SUM, DY };

static oh_status read_scale(oh_call *c, float *scale) {
    *scale = 1;
    for (int i = 0; i < FACTORS; i++) {
        double factor = 1;
        int count;
        if (oh_is_set(&c->in[FIRST_FACTOR + i]) && c->in[FIRST_FACTOR + i].known)
            OH_TRY(oh_known_floats(c, FIRST_FACTOR + i, "the scale", &factor, 1, &count));
        else if (oh_is_set(&c->in[FIRST_FACTOR + i]) && c->device->computes)
            return oh_plan_fail(c, "its scale is not a constant; execute with --attention math");
        *scale *= (float)(i == 0 && oh_node_int(c->node, "divides", 0) ? 1 / factor : factor);
    }
    return OH_OK;
}

/* Q is batch x rows x depth, K batch x depth x keys, and V batch x keys x width. The batch's last
 * axis counts as the heads. */
static oh_status plan_layout(oh_call *c, oh_shape *y, oh_shape *rows) {
    const int rank = c->in[Q].shape.rank;
    OH_TRY(oh_expect_rank(c, Q, "Q", 2, OH_MAX_RANK));
    for (int i = Q; i <= MASK; i++)
        if (i < MASK || oh_is_set(&c->in[i])) OH_TRY(oh_expect_float(c, i, "each input"));
    for (int i = K; i <= V; i++) OH_TRY(oh_expect_rank(c, i, "K and V", rank, rank));
    attention_layout *l = oh_plan_state(c, sizeof *l);
    *l = (attention_layout){.heads = rank > 2 ? c->in[Q].shape.dim[rank - 3] : 1,
                            .rows = c->in[Q].shape.dim[rank - 2],
                            .depth = c->in[Q].shape.dim[rank - 1],
                            .keys = c->in[K].shape.dim[rank - 1],
                            .width = c->in[V].shape.dim[rank - 1],
                            .group = 1,
                            .before = -1,
                            .after = -1};
    l->q = oh_attention_dense(l->heads, l->rows, l->depth);
    l->k = oh_attention_dense(l->heads, l->keys, l->depth);
    l->k.row = 1, l->k.item = l->keys;
    l->v = oh_attention_dense(l->heads, l->keys, l->width);
    l->y = oh_attention_dense(l->heads, l->rows, l->width);
    oh_shape shape = c->in[Q].shape;
    shape.dim[rank - 2] = l->depth, shape.dim[rank - 1] = l->keys;
    OH_TRY(oh_expect_shape(c, K, "K", shape));
    shape.dim[rank - 2] = l->keys, shape.dim[rank - 1] = l->width;
    OH_TRY(oh_expect_shape(c, V, "V", shape));
    shape.dim[rank - 2] = l->rows;
    *y = *rows = shape;
    rows->rank--;
    OH_TRY(oh_attention_plan_order(c, l, y));
    shape.dim[rank - 1] = l->keys;
    OH_TRY(oh_attention_plan_mask(c, &c->in[MASK], shape, l));
    return read_scale(c, &l->scale);
}

static oh_status attention_plan(oh_call *c) {
    oh_shape y, rows;
    OH_TRY(plan_layout(c, &y, &rows));
    /* CUDA's kernels write batch x rows x heads x width, and save that; another order is a copy. */
    const int64_t *perm;
    if (oh_node_ints(c->node, "perm", &perm) > 0 && perm[0] && y.dim[0] > 1 && y.dim[1] > 1)
        oh_plan_scratch(c, OH_SCRATCH_SAVED,
                        oh_size_mul(oh_shape_count(&y), oh_dtype_bytes(c->in[Q].dtype)));

    oh_plan_output(c, 0, c->in[Q].dtype, y);
    oh_plan_output(c, 1, OH_F32, rows);
    return OH_OK;
}

static attention_inputs inputs_of(const oh_call *c) {
    return (attention_inputs){c->in[Q].data, c->in[K].data, c->in[V].data, c->in[MASK].data};
}

static void attention_run(oh_call *c) {
    const attention_layout *l = c->state;
    OH_LAUNCH_COSTLY(c, attention, oh_tensor_count(&c->out[0]) / oh_max(l->width, 1),
                     l->keys * l->depth, inputs_of(c), c->out[0].data, c->out[1].data, *l);
}

static oh_status derive_attention(oh_grad *g) {
    if (g->node->input_count != Y)
        return oh_fail(g->err, OH_INVALID, "it needs all %d inputs, if only as absent ones", Y);
    oh_grad_emit(g, "FusedAttentionGradient(I* O0 O1 G0) -> D0 D1 D2");
    return OH_OK;
}

static oh_status gradient_plan(oh_call *c) {
    oh_shape y, rows;
    OH_TRY(plan_layout(c, &y, &rows));
    for (int i = Y; i <= DY; i++) {
        OH_TRY(oh_expect_float(c, i, "what was saved"));
        OH_TRY(oh_expect_shape(c, i, "what was saved", i == LOG_SUM ? rows : y));
    }
    for (int i = Q; i <= V; i++) oh_plan_like(c, i, i);
    return OH_OK;
}

static void gradient_run(oh_call *c) {
    for (int i = Q; i <= V; i++) oh_run_zero(c, c->out[i].data, oh_tensor_bytes(&c->out[i]));
    OH_LAUNCH(c, attention_gradient, oh_tensor_count(&c->in[LOG_SUM]), inputs_of(c), c->in[Y].data,
              c->in[LOG_SUM].data, c->in[DY].data, c->out[Q].data, c->out[K].data, c->out[V].data,
              NULL, *(attention_layout *)c->state);
}

/* With scores 0 and ln 3, the weights are 1/4 and 3/4. */
static const oh_case attention_cases[] = {
    {"two keys", .in = {"1x1 = 1", "1x2 = 0 2.197225", "2x1 = 4 8", "", "scalar = 0.5", "", ""},
     .out = {"1x1 = 7"}},
    {"rows before heads", "perm=[0,2,1,3]",
     .in = {"1x2x2x1", "1x2x1x1", "1x2x1x1 = 4 8", "", "", "", ""}, .out = {"1x2x2x1 = 4 8 4 8"}},
    {"rows first", "perm=[2,0,1,3]", .in = {"2x1x2x1", "2x1x1x1", "2x1x1x1 = 4 8", "", "", "", ""},
     .out = {"2x2x1x1 = 4 8 4 8"}},
    {"rows first, any shape", "perm=[2,0,1,3]", .vary = "b=1..2 l=1..3",
     .in = {"$bx2x$lx2", "$bx2x2x3", "$bx2x3x4", "", "", "", ""}, .out = {"$lx$bx2x4"}},
    {"a mask", .vary = "b=1..2 l=1..3 s=1..4",
     .in = {"$bx$lx2", "$bx2x$s", "$bx$sx3", "$lx$s", "", "", ""}, .out = {"$bx$lx3"}},
};

const oh_op oh_op_fused_attention = {
    .name = "FusedAttention",
    .doc = "softmax(Q K * scale + mask) V, without keeping the scores.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(3, Y),
    OH_OUTPUTS(1, 2),
    .args = "divides perm",
    .flags = OH_OP_FLOAT32,
    .plan = attention_plan,
    .run = attention_run,
    .derive = derive_attention,
    OH_CASES(attention_cases),
};

const oh_op oh_op_fused_attention_gradient = {
    .name = "FusedAttentionGradient",
    .doc = "dQ, dK and dV.",
    .dialects = OH_IN_ONNX,
    .min_inputs = 3,
    .max_inputs = DY + 1,
    OH_OUTPUTS(1, 3),
    .args = "divides perm",
    .flags = OH_OP_FLOAT32,
    .plan = gradient_plan,
    .run = gradient_run,
};
