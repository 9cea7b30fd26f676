/* ONNX's Attention, with the memory of the kernel that scaled_dot_product_attention would pick. */
#include "ops/fused/attention_layout.h"
#include "ops/tensor/common.h"

/* The gradient's inputs go on from SAVED_Y. */
enum { Q, K, V, MASK, PAST_K, PAST_V, LENGTHS, SAVED_Y, SAVED_LOG_SUM, DY };
enum { Y, PRESENT_K, PRESENT_V, SCORES, LOG_SUM };
enum { FIRST_WITH_FLASH = 80, FLASH_DEPTH = 256, MASK_ALIGNMENT = 16 };

typedef struct {
    attention_layout l;
    int64_t images, shared_heads;
    oh_shape y;
} attention;

/* Q, K or V as images x heads x rows x length. With three axes, the heads share the last. */
static oh_status read_operand(oh_call *c, int input, const char *heads_name, oh_shape *shape) {
    OH_TRY(oh_expect_float(c, input, "each of Q, K and V"));
    OH_TRY(oh_expect_rank(c, input, "each of Q, K and V", 3, 4));
    OH_TRY(oh_expect_rank(c, input, "like Q, each of K and V", c->in[Q].shape.rank,
                          c->in[Q].shape.rank));
    const int64_t *dim = c->in[input].shape.dim;
    *shape = c->in[input].shape;
    if (shape->rank == 4) return OH_OK;
    const int64_t heads = oh_node_int(c->node, heads_name, 0);
    if (heads < 1 || heads > OH_SIZE_LIMIT || dim[2] % heads)
        return oh_plan_fail(c, "with three axes, %s must divide the last, which is %" PRId64,
                            heads_name, dim[2]);
    *shape = OH_SHAPE(dim[0], heads, dim[1], dim[2] / heads);
    return OH_OK;
}

static attention_strides strides_of(const oh_call *c, int64_t heads, int64_t rows, int64_t length) {
    return (c->in[Q].shape.rank == 3 ? oh_attention_interleaved : oh_attention_dense)(heads, rows,
                                                                                      length);
}

static oh_shape cache_shape(const attention *p, int input, int64_t keys) {
    return OH_SHAPE(p->images, p->shared_heads, keys, input == K ? p->l.depth : p->l.width);
}

static oh_status plan_past(oh_call *c, attention *p) {
    attention_layout *l = &p->l;
    if (oh_is_set(&c->in[LENGTHS])) {
        OH_TRY(oh_expect_dtype(c, LENGTHS, "nonpad_kv_seqlen", OH_I64));
        OH_TRY(oh_expect_count(c, LENGTHS, "nonpad_kv_seqlen", p->images));
    }
    if (!oh_is_set(&c->in[PAST_K]) && !oh_is_set(&c->in[PAST_V])) return OH_OK;
    if (oh_is_set(&c->in[LENGTHS]))
        return oh_plan_fail(c, "it takes past keys or nonpad_kv_seqlen, but not both");
    l->past = c->in[PAST_K].shape.dim[2];
    for (int i = K; i <= V; i++) {
        const int past = i - K + PAST_K;
        OH_TRY(oh_expect_dtype(c, past, "each cache", c->in[i].dtype));
        OH_TRY(oh_expect_shape(c, past, "each cache", cache_shape(p, i, l->past)));
    }
    l->keys += l->past;
    l->k = oh_attention_dense(p->shared_heads, l->keys, l->depth);
    l->v = oh_attention_dense(p->shared_heads, l->keys, l->width);
    return OH_OK;
}

static oh_status plan_layout(oh_call *c) {
    attention *p = oh_plan_state(c, sizeof *p);
    oh_shape q, k, v;
    OH_TRY(read_operand(c, Q, "q_num_heads", &q));
    OH_TRY(read_operand(c, K, "kv_num_heads", &k));
    OH_TRY(read_operand(c, V, "kv_num_heads", &v));
    if (k.dim[0] != q.dim[0] || k.dim[3] != q.dim[3] ||
        memcmp(k.dim, v.dim, 3 * sizeof *k.dim) != 0)
        return oh_plan_fail(c,
                            "as batch x heads x length x size, Q is %s, K %s and V %s, which "
                            "do not match",
                            oh_shape_text(&q).text, oh_shape_text(&k).text, oh_shape_text(&v).text);
    if (!k.dim[1] || !q.dim[1] || q.dim[1] % k.dim[1])
        return oh_plan_fail(c, "Q's %" PRId64 " heads are no multiple of K's %" PRId64, q.dim[1],
                            k.dim[1]);
    p->images = q.dim[0], p->shared_heads = k.dim[1];
    attention_layout *l = &p->l;
    *l = (attention_layout){
        .heads = q.dim[1],
        .rows = q.dim[2],
        .depth = q.dim[3],
        .keys = k.dim[2],
        .width = v.dim[3],
        .group = q.dim[1] / k.dim[1],
        .q = strides_of(c, q.dim[1], q.dim[2], q.dim[3]),
        .k = strides_of(c, k.dim[1], k.dim[2], k.dim[3]),
        .v = strides_of(c, v.dim[1], v.dim[2], v.dim[3]),
        .y = strides_of(c, q.dim[1], q.dim[2], v.dim[3]),
        .scale = oh_node_float(c->node, "scale", 1 / sqrtf((float)oh_max(q.dim[3], 1))),
        .cap = oh_node_float(c->node, "softcap", 0),
        .before = oh_min(oh_node_int(c->node, "left_window_size", -1), OH_SIZE_LIMIT),
        .after = oh_node_int(c->node, "is_causal", 0)
                     ? 0
                     : oh_min(oh_node_int(c->node, "right_window_size", -1), OH_SIZE_LIMIT),
    };
    OH_TRY(plan_past(c, p));
    p->y = c->in[Q].shape.rank == 3 ? OH_SHAPE(p->images, l->rows, l->y.row)
                                    : OH_SHAPE(p->images, l->heads, l->rows, l->width);
    OH_TRY(oh_attention_plan_order(c, l, &p->y));
    return oh_attention_plan_mask(c, &c->in[MASK], OH_SHAPE(p->images, l->heads, l->rows, l->keys),
                                  l);
}

/* PyTorch's sdp_utils.cpp: flash attention, or else the memory-efficient kernel. Why neither
 * applies, or NULL. */
static const char *why_unfused(const oh_call *c, const attention_layout *l) {
    const oh_dtype dtype = c->in[Q].dtype;
    const bool recent = c->env->compute_capability >= FIRST_WITH_FLASH;
    const bool half = oh_dtype_bytes(dtype) == 2;
    const oh_node *forward = c->node->forward ? c->node->forward : c->node;
    if (oh_node_int(c->node, "keeps_scores", 0)) return "--attention math";
    if (l->cap > 0) return "its softcap";
    if (forward->output_count > SCORES && forward->outputs[SCORES] != OH_NO_BLOB)
        return "its output of scores";
    if (dtype == OH_F64 || (dtype == OH_BF16 && !recent)) return "its element type";
    if (half && recent && !oh_is_set(&c->in[MASK]) && l->depth == l->width &&
        l->depth <= FLASH_DEPTH && (l->after != 0 || l->rows == l->keys))
        return NULL;
    if (l->group > 1) return "its grouped heads, which only flash attention takes";
    const int64_t alignment = half ? 8 : 4;
    return l->depth % alignment || l->width % alignment ? "the size of its heads" : NULL;
}

/* Of float32 vectors, `count` of them for each of Q's heads. */
static int64_t head_bytes(const attention *p, int64_t count, int64_t length) {
    const oh_shape shape = OH_SHAPE(p->images, p->l.heads, count, length, sizeof(float));
    return oh_shape_count(&shape);
}

/* Scaled Q and K, and V with its heads repeated, all as float32. */
static int64_t operand_bytes(const attention *p) {
    return oh_size_add(head_bytes(p, p->l.rows, p->l.depth),
                       head_bytes(p, p->l.keys, p->l.depth + p->l.width));
}

static int64_t score_bytes(const oh_call *c, const attention *p) {
    return oh_size_mul(head_bytes(p, p->l.rows, p->l.keys), c->in[Q].dtype == OH_F64 ? 2 : 1);
}

static void plan_forward_memory(oh_call *c, const attention *p) {
    const oh_tensor *mask = &c->in[MASK];
    const int64_t mask_bytes = oh_size_mul(oh_tensor_count(mask), oh_dtype_bytes(c->in[Q].dtype));
    const char *reason = why_unfused(c, &p->l);
    if (!reason) {
        /* A bool mask becomes a float one, and one with ragged rows is padded. */
        const bool ragged = p->l.mask_keys % MASK_ALIGNMENT != 0;
        if (p->l.mask_is_bool && ragged) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, mask_bytes);
        if (p->l.mask_is_bool || ragged) oh_plan_scratch(c, OH_SCRATCH_SAVED, mask_bytes);
        return;
    }
    oh_notes_add(c->env->assumptions, "Attention keeps its scores, because of %s.", reason);
    const int64_t scores = score_bytes(c, p);
    oh_plan_scratch(c, OH_SCRATCH_SAVED, operand_bytes(p));
    if (p->l.mask_is_bool) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, mask_bytes);
    /* The product, its softmax, a bool for each score that is masked, and the softmax with zeros in
     * the rows that are wholly so. */
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, scores);
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, scores);
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, scores / 4);
    oh_plan_scratch(c, OH_SCRATCH_SAVED, scores);
}

static oh_status attention_plan(oh_call *c) {
    OH_TRY(plan_layout(c));
    const attention *p = c->state;
    const int64_t stage = oh_node_int(c->node, "qk_matmul_output_mode", 0);
    if (stage < STAGE_PRODUCTS || stage > STAGE_WEIGHTS)
        return oh_plan_fail(c, "qk_matmul_output_mode must be from 0 to 3");
    oh_plan_output(c, Y, c->in[Q].dtype, p->y);
    oh_plan_output(c, PRESENT_K, c->in[K].dtype, cache_shape(p, K, p->l.keys));
    oh_plan_output(c, PRESENT_V, c->in[V].dtype, cache_shape(p, V, p->l.keys));
    oh_plan_output(c, SCORES, c->in[Q].dtype,
                   OH_SHAPE(p->images, p->l.heads, p->l.rows, p->l.keys));
    oh_plan_output(c, LOG_SUM, OH_F32, OH_SHAPE(p->images, p->l.heads, p->l.rows));
    plan_forward_memory(c, p);
    return OH_OK;
}

/* From the past or the new part of K or V to its place in the whole cache. */
static oh_box cache_box(const oh_call *c, int input, bool past) {
    const attention *p = c->state;
    oh_box box = oh_box_dense(cache_shape(p, input, past ? p->l.past : p->l.keys - p->l.past));
    const oh_shape whole = cache_shape(p, input, p->l.keys);
    oh_shape_strides(&whole, box.to_stride);
    if (past) return box;
    const attention_strides from = strides_of(c, whole.dim[1], box.shape.dim[2], whole.dim[3]);
    box.from_stride[1] = from.head, box.from_stride[2] = from.row;
    box.to_offset = p->l.past * whole.dim[3];
    return box;
}

static oh_tensor temp_cache(oh_call *c, int input) {
    const attention *p = c->state;
    oh_tensor cache = {OH_F32, cache_shape(p, input, p->l.keys)};
    cache.data = oh_run_temp(c, oh_tensor_bytes(&cache));
    return cache;
}

/* All keys or all values, laid out as the kernels expect. `present` gets them too, if it is set. */
static const float *whole_cache(oh_call *c, int input, oh_tensor present) {
    const oh_tensor *past = &c->in[input - K + PAST_K];
    if (oh_is_set(past) && !oh_is_set(&present)) present = temp_cache(c, input);
    if (!oh_is_set(&present)) return c->in[input].data;
    const oh_box earlier = cache_box(c, input, true), later = cache_box(c, input, false);
    oh_run_move(c, &present, &c->in[input], &later);
    if (!oh_is_set(past)) return c->in[input].data;
    oh_run_move(c, &present, past, &earlier);
    return present.data;
}

static attention_inputs inputs_of(oh_call *c, oh_tensor keys, oh_tensor values) {
    const float *k = whole_cache(c, K, keys), *v = whole_cache(c, V, values);
    return (attention_inputs){c->in[Q].data, k, v, c->in[MASK].data, c->in[LENGTHS].data};
}

static void attention_run(oh_call *c) {
    const attention *p = c->state;
    const attention_inputs in = inputs_of(c, c->out[PRESENT_K], c->out[PRESENT_V]);
    const int64_t queries = p->images * p->l.heads * p->l.rows;
    float *log_sum = c->out[LOG_SUM].data;
    if (!log_sum && c->out[SCORES].data) log_sum = oh_run_temp(c, head_bytes(p, p->l.rows, 1));
    OH_LAUNCH_COSTLY(c, attention, c->out[Y].data ? queries : 0, p->l.keys * p->l.depth, in,
                     c->out[Y].data, log_sum, p->l);
    OH_LAUNCH_COSTLY(c, attention_scores, oh_tensor_count(&c->out[SCORES]), p->l.depth, in, log_sum,
                     c->out[SCORES].data,
                     (attention_stage)oh_node_int(c->node, "qk_matmul_output_mode", 0), p->l);
}

static oh_status derive_attention(oh_grad *g) {
    for (int i = PRESENT_K; i <= SCORES; i++)
        if (g->output_grads[i] != OH_NO_BLOB)
            return oh_fail(g->err, OH_INVALID,
                           "only its first output has a gradient; export the model without its "
                           "cache and its attention weights");
    oh_grad_emit_padded(g, "I*", SAVED_Y, "O0 O4 G0) -> D0 D1 D2 D3 D4 D5");
    return OH_OK;
}

static oh_status gradient_plan(oh_call *c) {
    OH_TRY(plan_layout(c));
    const attention *p = c->state;
    for (int i = SAVED_Y; i <= DY; i++) {
        OH_TRY(oh_expect_float(c, i, "what was saved"));
        OH_TRY(oh_expect_shape(c, i, "what was saved",
                               i == SAVED_LOG_SUM ? OH_SHAPE(p->images, p->l.heads, p->l.rows)
                                                  : p->y));
    }
    for (int i = Q; i <= PAST_V; i++) oh_plan_like(c, i, i);
    if (why_unfused(c, &p->l)) {
        /* The weights' gradient, its product with them, and the scores' gradient. */
        for (int i = 0; i < 3; i++) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, score_bytes(c, p));
        return OH_OK;
    }
    /* The kernels sum dQ in float32, and give each head its own dK and dV. */
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, head_bytes(p, p->l.rows, p->l.depth + 1));
    if (p->l.group > 1)
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, head_bytes(p, p->l.keys, p->l.depth));
    if (oh_wants_output(c, MASK) && !p->l.mask_is_bool)
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE,
                        score_bytes(c, p) / 4 * oh_dtype_bytes(c->in[Q].dtype));
    return OH_OK;
}

static void gradient_run(oh_call *c) {
    const attention *p = c->state;
    const bool has_past = oh_is_set(&c->in[PAST_K]);
    const attention_inputs in = inputs_of(c, (oh_tensor){0}, (oh_tensor){0});
    oh_tensor sums[] = {c->out[Q], c->out[K], c->out[V], c->out[MASK]};
    for (int i = K; i <= V && has_past; i++) sums[i] = temp_cache(c, i);
    for (int i = Q; i <= MASK; i++) oh_run_zero(c, sums[i].data, oh_tensor_bytes(&sums[i]));
    OH_LAUNCH(c, attention_gradient, c->in[DY].data ? oh_tensor_count(&c->in[SAVED_LOG_SUM]) : 0,
              in, c->in[SAVED_Y].data, c->in[SAVED_LOG_SUM].data, c->in[DY].data, sums[Q].data,
              sums[K].data, sums[V].data, p->l.mask_is_bool ? NULL : sums[MASK].data, p->l);
    for (int i = K; i <= V && has_past; i++) {
        for (int past = 0; past < 2; past++) {
            const oh_tensor *part = &c->out[past ? i - K + PAST_K : i];
            const oh_box box = cache_box(c, i, past), back = oh_box_reversed(&box);
            if (part->data) oh_run_move(c, part, &sums[i], &back);
        }
    }
}

/* With scores 0 and ln 3, the weights are 1/4 and 3/4. */
static const oh_case attention_cases[] = {
    {"two keys", .in = {"1x1x1x1 = 1", "1x1x2x1 = 0 1.098612", "1x1x2x1 = 4 8"},
     .out = {"1x1x1x1 = 7"}},
    {"causal", "is_causal=1", .in = {"1x1x2x1 = 1 1", "1x1x2x1 = 0 1.098612", "1x1x2x1 = 4 8"},
     .out = {"1x1x2x1 = 4 7"}},
    {"a row that is wholly masked",
     .in = {"1x1x2x1", "1x1x2x1", "1x1x2x1 = 4 8", "2x2:bool = 0 0 0 1"}, .out = {"1x1x2x1 = 0 8"}},
    {"grouped heads", .in = {"1x4x1x2", "1x2x1x2", "1x2x1x1 = 4 8"}, .out = {"1x4x1x1 = 4 4 8 8"}},
    {"a cache, and the weights", "is_causal=1 qk_matmul_output_mode=3",
     .in = {"1x1x1x1 = 1", "1x1x1x1 = 1.098612", "1x1x1x1 = 8", "", "1x1x1x1 = 0", "1x1x1x1 = 4"},
     .out = {"1x1x1x1 = 7", "1x1x2x1 = 0 1.098612", "1x1x2x1 = 4 8", "1x1x1x2 = 0.25 0.75"}},
    {"a window over padded keys", "is_causal=1 left_window_size=0",
     .in = {"1x1x1x1", "1x1x3x1", "1x1x3x1 = 4 8 16", "", "", "", "1:int64 = 2"},
     .out = {"1x1x1x1 = 8"}},
    {"three axes, a cap and a mask that learns", "q_num_heads=4 kv_num_heads=2 softcap=0.5",
     .vary = "b=1..2 l=1..3", .in = {"$bx$lx8", "$bx2x4", "$bx2x6", "$lx5", "$bx2x3x2", "$bx2x3x3"},
     .out = {"$bx$lx12"}},
    {"rows before heads", "perm=[0,2,1,3]", .in = {"1x2x2x1", "1x2x1x1", "1x2x1x1 = 4 8"},
     .out = {"1x2x2x1 = 4 8 4 8"}},
    {"heads that do not divide", .in = {"1x3x1x1", "1x2x1x1", "1x2x1x1"}, .fails = "no multiple"},
};

#define ATTENTION_ARGS                                                                             \
    "is_causal q_num_heads kv_num_heads qk_matmul_output_mode scale softcap softmax_precision "    \
    "left_window_size right_window_size perm keeps_scores"

const oh_op oh_op_attention = {
    .name = "Attention",
    .doc = "Scaled dot-product attention, with grouped heads, masks, windows and a cache.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(3, LENGTHS + 1),
    OH_OUTPUTS(1, LOG_SUM + 1),
    .args = ATTENTION_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = attention_plan,
    .run = attention_run,
    .derive = derive_attention,
    OH_CASES(attention_cases),
};

const oh_op oh_op_attention_gradient = {
    .name = "AttentionGradient",
    .doc = "The gradients of Q, K, V, the mask and the cache.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(3, DY + 1),
    OH_OUTPUTS(1, PAST_V + 1),
    .args = ATTENTION_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = gradient_plan,
    .run = gradient_run,
};
