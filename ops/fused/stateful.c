/* CausalConvWithState and LinearAttention, which carry a state from one call to the next. */
#include "harness/op/gradient.h"
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/fused/stateful_kernels.h"

/* If it is there. */
static oh_status expect_floats(oh_call *c, int input, const char *role, oh_shape shape) {
    if (!oh_is_set(&c->in[input])) return OH_OK;
    OH_TRY(oh_expect_float(c, input, role));
    return oh_expect_shape(c, input, role, shape);
}

enum { X, WEIGHTS, BIAS, PAST, DY };

static oh_status plan_causal(oh_call *c, oh_shape *state) {
    for (int i = X; i <= WEIGHTS; i++)
        OH_TRY(oh_expect_rank(c, i, "the input and the weights", 3, 3));
    const int64_t *x = c->in[X].shape.dim, taps = oh_max(1, c->in[WEIGHTS].shape.dim[2]);
    *state = OH_SHAPE(x[0], x[1], taps - 1);
    OH_TRY(oh_expect_float(c, X, "the input"));
    OH_TRY(expect_floats(c, WEIGHTS, "the weights", OH_SHAPE(x[1], 1, taps)));
    OH_TRY(expect_floats(c, BIAS, "the bias", OH_SHAPE(x[1])));
    OH_TRY(expect_floats(c, PAST, "past_state", *state));
    if (!oh_has_word("none silu swish", oh_node_string(c->node, "activation", "none")))
        return oh_plan_fail(c, "activation must be none, silu or swish");
    return OH_OK;
}

static causal_conv causal_of(const oh_call *c) {
    return (causal_conv){.x = c->in[X].data,
                         .weights = c->in[WEIGHTS].data,
                         .bias = c->in[BIAS].data,
                         .past = c->in[PAST].data,
                         .channels = c->in[X].shape.dim[1],
                         .length = c->in[X].shape.dim[2],
                         .taps = c->in[WEIGHTS].shape.dim[2],
                         .activates =
                             !oh_equal(oh_node_string(c->node, "activation", "none"), "none")};
}

static oh_status causal_plan(oh_call *c) {
    oh_shape state;
    OH_TRY(plan_causal(c, &state));
    oh_plan_output(c, 1, c->in[X].dtype, state);
    /* PyTorch joins the past to the input, and keeps what goes into the activation. */
    const int64_t bytes = oh_tensor_bytes(&c->in[X]);
    if (oh_is_set(&c->in[PAST]))
        oh_plan_scratch(c, OH_SCRATCH_SAVED, oh_size_add(bytes, oh_tensor_bytes(&c->in[PAST])));
    if (causal_of(c).activates) oh_plan_scratch(c, OH_SCRATCH_SAVED, bytes);
    return oh_plan_like_input(c);
}

static void causal_run(oh_call *c) {
    const causal_conv p = causal_of(c);
    OH_LAUNCH_COSTLY(c, causal_convolve, oh_tensor_count(&c->out[0]), 4 * p.taps, c->out[0].data,
                     p);
    OH_LAUNCH(c, causal_keep_state, oh_tensor_count(&c->out[1]), c->out[1].data, p);
}

static oh_status derive_causal(oh_grad *g) {
    if (g->output_grads[1] != OH_NO_BLOB)
        return oh_fail(g->err, OH_INVALID,
                       "its state has no gradient; export the model without it");
    oh_grad_emit_padded(g, "I*", DY, "G0) -> D*");
    return OH_OK;
}

static oh_status causal_gradient_plan(oh_call *c) {
    oh_shape state;
    OH_TRY(plan_causal(c, &state));
    for (int i = X; i <= PAST; i++) oh_plan_like(c, i, i);
    if (causal_of(c).activates) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->in[X]));
    return expect_floats(c, DY, "the output's gradient", c->in[X].shape);
}

static void causal_gradient_run(oh_call *c) {
    for (int i = 0; i < c->out_count; i++)
        oh_run_zero(c, c->out[i].data, oh_tensor_bytes(&c->out[i]));
    OH_LAUNCH(c, causal_gradient, oh_tensor_count(&c->in[DY]), .dy = c->in[DY].data,
              .dx = c->out[X].data, .dweights = c->out[WEIGHTS].data, .dbias = c->out[BIAS].data,
              .dpast = c->out[PAST].data, .p = causal_of(c));
}

static const oh_case causal_cases[] = {
    {"goes on from the past", .in = {"1x1x2 = 2 3", "1x1x2 = 10 1", "", "1x1x1 = 1"},
     .out = {"1x1x2 = 12 23", "1x1x1 = 3"}},
    {"with an activation", "activation=silu", .vary = "l=1..4", .in = {"2x3x$l", "3x1x3", "3"},
     .out = {"2x3x$l", "2x3x2"}},
};

const oh_op oh_op_causal_conv_with_state = {
    .name = "CausalConvWithState",
    .doc = "A depthwise convolution over the present and earlier steps.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, PAST + 1),
    OH_OUTPUTS(1, 2),
    .args = "activation",
    .flags = OH_OP_FLOAT32,
    .plan = causal_plan,
    .run = causal_run,
    .derive = derive_causal,
    OH_CASES(causal_cases),
};

const oh_op oh_op_causal_conv_with_state_gradient = {
    .name = "CausalConvWithStateGradient",
    .doc = "The gradients of all its inputs.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, DY + 1),
    OH_OUTPUTS(1, PAST + 1),
    .args = "activation",
    .flags = OH_OP_FLOAT32,
    .plan = causal_gradient_plan,
    .run = causal_gradient_run,
};

enum { Q, K, V, STATE, DECAY, RATE };

static oh_status plan_heads(oh_call *c, linear_layout *l) {
    for (int i = Q; i <= V; i++) {
        OH_TRY(oh_expect_float(c, i, "each of Q, K and V"));
        OH_TRY(oh_expect_rank(c, i, "each of Q, K and V", 3, 3));
    }
    const int64_t *q = c->in[Q].shape.dim, query_heads = oh_node_int(c->node, "q_num_heads", 0);
    l->heads = oh_node_int(c->node, "kv_num_heads", 0);
    if (l->heads < 1 || query_heads < 1 || query_heads % l->heads || !q[2] || q[2] % query_heads)
        return oh_plan_fail(c, "kv_num_heads must divide q_num_heads, and that Q's last axis");
    l->steps = q[1];
    l->group = query_heads / l->heads;
    l->depth = q[2] / query_heads;
    l->width = c->in[V].shape.dim[2] / l->heads;
    OH_TRY(expect_floats(c, K, "K", OH_SHAPE(q[0], q[1], l->heads * l->depth)));
    return expect_floats(c, V, "V", OH_SHAPE(q[0], q[1], l->heads * l->width));
}

static oh_shape state_shape(const oh_call *c) {
    const linear_layout *l = c->state;
    return OH_SHAPE(c->in[Q].shape.dim[0], l->heads, l->depth, l->width);
}

static oh_status linear_plan(oh_call *c) {
    linear_layout *l = oh_plan_state(c, sizeof *l);
    OH_TRY(plan_heads(c, l));
    const char *rule = oh_node_string(c->node, "update_rule", "gated_delta");
    if (!oh_has_word("linear gated delta gated_delta", rule) ||
        oh_starts_with(rule, "gated") != oh_is_set(&c->in[DECAY]) ||
        oh_ends_with(rule, "delta") != oh_is_set(&c->in[RATE]))
        return oh_plan_fail(c,
                            "update_rule must be linear; gated, with a decay; delta, with a beta; "
                            "or gated_delta, with both");
    const int64_t images = c->in[Q].shape.dim[0];
    const float scale = oh_node_float(c->node, "scale", 0);
    l->scale = scale != 0 ? scale : 1 / sqrtf((float)l->depth);
    l->decays_by_key = c->in[DECAY].shape.dim[2] != l->heads;
    l->rate_by_head = c->in[RATE].shape.dim[2] != 1;
    OH_TRY(expect_floats(c, STATE, "past_state", state_shape(c)));
    OH_TRY(expect_floats(c, DECAY, "the decay",
                         OH_SHAPE(images, l->steps, l->heads * (l->decays_by_key ? l->depth : 1))));
    OH_TRY(
        expect_floats(c, RATE, "beta", OH_SHAPE(images, l->steps, l->rate_by_head ? l->heads : 1)));
    oh_plan_output(c, 0, c->in[Q].dtype,
                   OH_SHAPE(images, l->steps, oh_size_mul(l->heads * l->group, l->width)));
    oh_plan_output(c, 1, c->in[oh_is_set(&c->in[STATE]) ? STATE : Q].dtype, state_shape(c));
    oh_plan_warn(
        c, "LinearAttention is counted step by step; a kernel that works in chunks needs more.");
    return OH_OK;
}

static void linear_run(oh_call *c) {
    const linear_layout *l = c->state;
    const oh_tensor state = {OH_F32, state_shape(c)};
    const int64_t bytes = oh_tensor_bytes(&state);
    float *values = c->out[1].data ? c->out[1].data : oh_run_temp(c, bytes);
    if (c->in[STATE].data)
        oh_run_copy(c, values, c->in[STATE].data, bytes, OH_WITHIN_DEVICE);
    else
        oh_run_zero(c, values, bytes);
    OH_LAUNCH_COSTLY(c, linear_attention, oh_tensor_count(&state) / l->depth,
                     8 * l->steps * l->depth + 1, .q = c->in[Q].data, .k = c->in[K].data,
                     .v = c->in[V].data, .decay = c->in[DECAY].data, .rate = c->in[RATE].data,
                     .state = values, .y = c->out[0].data, .l = *l);
}

/* The state of 8 halves, and then goes half of the way to 6. */
static const oh_case linear_cases[] = {
    {"the gated delta rule", "q_num_heads=2 kv_num_heads=1",
     .in = {"1x1x2 = 1 2", "1x1x1 = 1", "1x1x1 = 6", "1x1x1x1 = 8", "1x1x1 = -0.693147",
            "1x1x1 = 0.5"},
     .out = {"1x1x2 = 5 10", "1x1x1x1 = 5"}},
    {"a rule without its inputs", "q_num_heads=1 kv_num_heads=1", .in = {"1x1x1", "1x1x1", "1x1x1"},
     .fails = "with both"},
};

const oh_op oh_op_linear_attention = {
    .name = "LinearAttention",
    .doc = "Attention through a matrix of state, which may decay and follow the delta rule.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(3, RATE + 1),
    OH_OUTPUTS(1, 2),
    .args = "chunk_size kv_num_heads q_num_heads scale update_rule",
    .flags = OH_OP_FLOAT32,
    .plan = linear_plan,
    .run = linear_run,
    OH_CASES(linear_cases),
};
