/* ONNX's RNN, GRU and LSTM, with the memory of cuDNN's, which PyTorch calls. */
#include "ops/rnn/layer.h"

#include <strings.h>

#include "harness/op/gradient.h"
#include "harness/op/plan.h"

/* `kept` gives the sizes of cuDNN's reserve in pytorch/pytorch issue 2895. */
static const struct {
    int gates, kept, activations;
    rnn_curve defaults[3];
    int torch_position[MOST_GATES]; /* of each of ONNX's gates */
} kinds[] = {
    [LAYER_RNN] = {.gates = 1, .kept = 1, .activations = 1, .defaults = {RNN_TANH}},
    [LAYER_GRU] = {.gates = 3,
                   .kept = 6,
                   .activations = 2,
                   .defaults = {RNN_SIGMOID, RNN_TANH},
                   .torch_position = {1, 0, 2}},
    [LAYER_LSTM] = {.gates = 4,
                    .kept = 5,
                    .activations = 3,
                    .defaults = {RNN_SIGMOID, RNN_TANH, RNN_TANH},
                    .torch_position = {0, 3, 1, 2}},
};

static const struct {
    const char *name;
    int parameters; /* how many of alpha and beta it takes */
    float defaults[2];
} curves[] = {
    [RNN_SIGMOID] = {"Sigmoid"},
    [RNN_TANH] = {"Tanh"},
    [RNN_RELU] = {"Relu"},
    [RNN_AFFINE] = {"Affine", 2, {1, 0}},
    [RNN_LEAKY_RELU] = {"LeakyRelu", 1, {0.01f}},
    [RNN_THRESHOLDED_RELU] = {"ThresholdedRelu", 1, {1}},
    [RNN_SCALED_TANH] = {"ScaledTanh", 2, {1, 1}},
    [RNN_HARD_SIGMOID] = {"HardSigmoid", 2, {0.2f, 0.5f}},
    [RNN_ELU] = {"Elu", 1, {1}},
    [RNN_SOFTSIGN] = {"Softsign"},
    [RNN_SOFTPLUS] = {"Softplus"},
};

/* `used` counts the alphas and the betas that earlier activations took. */
static oh_status read_activation(oh_call *c, const char *name, int used[2], rnn_activation *f) {
    int curve = 0;
    while (curve < OH_COUNT(curves) && strcasecmp(curves[curve].name, name) != 0) curve++;
    if (curve == OH_COUNT(curves))
        return oh_plan_fail(c, "'%.40s' is none of ONNX's activations", name);
    float values[2] = {curves[curve].defaults[0], curves[curve].defaults[1]};
    for (int i = 0; i < curves[curve].parameters; i++) {
        const float *listed;
        if (oh_node_floats(c->node, i ? "activation_beta" : "activation_alpha", &listed) > used[i])
            values[i] = listed[used[i]++];
    }
    *f = (rnn_activation){.curve = (rnn_curve)curve, .alpha = values[0], .beta = values[1]};
    return OH_OK;
}

static oh_status read_activations(oh_call *c, oh_layer *layer) {
    const oh_arg *listed = oh_node_arg(c->node, "activations");
    const int each = kinds[oh_variant(c)].activations, count = each * (int)layer->directions;
    if (listed && (listed->type != OH_ARG_STRINGS || listed->count < count))
        return oh_plan_fail(c, "activations must list %d names", count);
    int used[2] = {0};
    for (int i = 0; i < count; i++) {
        layer_rule *rule = &layer->rule[i / each];
        rnn_activation *const slots[] = {&rule->f, &rule->g, &rule->h};
        const char *usual = curves[kinds[oh_variant(c)].defaults[i % each]].name;
        OH_TRY(read_activation(c, listed ? listed->strings[i] : usual, used, slots[i % each]));
    }
    return OH_OK;
}

static bool is_batch_first(const oh_call *c) {
    return oh_node_int(c->node, "layout", 0) != 0;
}

static oh_shape y_shape(const oh_call *c, const oh_layer *layer) {
    const layer_rule *r = layer->rule;
    return is_batch_first(c) ? OH_SHAPE(r->batch, r->steps, layer->directions, r->hidden)
                             : OH_SHAPE(r->steps, layer->directions, r->batch, r->hidden);
}

static oh_shape state_shape(const oh_call *c, const oh_layer *layer) {
    const layer_rule *r = layer->rule;
    return is_batch_first(c) ? OH_SHAPE(r->batch, layer->directions, r->hidden)
                             : OH_SHAPE(layer->directions, r->batch, r->hidden);
}

static oh_shape reserve_shape(const oh_layer *layer) {
    const layer_rule *r = layer->rule;
    return OH_SHAPE(layer->directions, r->steps, r->batch, r->kept, r->hidden);
}

static void set_strides(const oh_call *c, oh_layer *layer) {
    const oh_shape y_dims = y_shape(c, layer), state_dims = state_shape(c, layer);
    int64_t x[OH_MAX_RANK], y[OH_MAX_RANK], state[OH_MAX_RANK];
    oh_shape_strides(&c->in[X].shape, x);
    oh_shape_strides(&y_dims, y);
    oh_shape_strides(&state_dims, state);
    const int first = is_batch_first(c);
    layer->x = (layer_strides){.step = x[first], .sequence = x[!first]};
    layer->rule->y =
        (layer_strides){.step = y[first], .sequence = y[first ? 0 : 2], .direction = y[1 + first]};
    layer->rule->state = (layer_strides){.sequence = state[!first], .direction = state[first]};
}

/* If it is there. */
static oh_status expect_operand(oh_call *c, int input, const char *role, oh_shape shape) {
    if (!oh_is_set(&c->in[input])) return OH_OK;
    OH_TRY(oh_expect_dtype(c, input, role, input == LENGTHS ? OH_I32 : c->in[X].dtype));
    return oh_expect_shape(c, input, role, shape);
}

static oh_status check_operands(oh_call *c, const oh_layer *layer) {
    const layer_rule *r = layer->rule;
    const int64_t directions = layer->directions, rows = oh_size_mul(r->gates, r->hidden);
    if (r->hidden < 1 || r->hidden > OH_SIZE_LIMIT || layer->input < 1)
        return oh_plan_fail(c, "hidden_size and the input's last axis must be positive");
    OH_TRY(expect_operand(c, W, "W", OH_SHAPE(directions, rows, layer->input)));
    OH_TRY(expect_operand(c, R, "R", OH_SHAPE(directions, rows, r->hidden)));
    OH_TRY(expect_operand(c, BIAS, "the bias", OH_SHAPE(directions, 2 * rows)));
    OH_TRY(expect_operand(c, LENGTHS, "sequence_lens", OH_SHAPE(r->batch)));
    OH_TRY(expect_operand(c, FIRST_H, "initial_h", state_shape(c, layer)));
    OH_TRY(expect_operand(c, FIRST_C, "initial_c", state_shape(c, layer)));
    return expect_operand(c, PEEPHOLES, "P",
                          OH_SHAPE(directions, r->kind == LAYER_LSTM ? 3 * r->hidden : 0));
}

static oh_status plan_layer(oh_call *c) {
    OH_TRY(oh_expect_float(c, X, "the input"));
    for (int i = X; i <= R; i++) OH_TRY(oh_expect_rank(c, i, "each of X, W and R", 3, 3));
    const char *direction = oh_node_string(c->node, "direction", "forward");
    if (!oh_has_word("forward reverse bidirectional", direction))
        return oh_plan_fail(c, "direction must be forward, reverse or bidirectional");
    const int64_t *x = c->in[X].shape.dim;
    const layer_kind kind = (layer_kind)oh_variant(c);
    oh_layer *layer = oh_plan_state(c, sizeof *layer);
    layer->directions = oh_equal(direction, "bidirectional") ? 2 : 1;
    layer->input = x[2];
    layer_rule *rule = layer->rule;
    *rule = (layer_rule){
        .kind = kind,
        .steps = x[is_batch_first(c)],
        .batch = x[!is_batch_first(c)],
        .hidden = oh_node_int(c->node, "hidden_size", c->in[R].shape.dim[2]),
        .gates = kinds[kind].gates,
        .kept = kinds[kind].kept,
        .clip = oh_node_float(c->node, "clip", INFINITY),
        .reversed = oh_equal(direction, "reverse"),
        .resets_last = kind == LAYER_GRU && oh_node_int(c->node, "linear_before_reset", 0),
        .couples_gates = oh_node_int(c->node, "input_forget", 0),
    };
    OH_TRY(check_operands(c, layer));
    const bool torch_order = oh_node_int(c->node, "torch_gate_order", 0);
    for (int gate = 0; gate < rule->gates; gate++)
        rule->gate_at[gate] =
            rule->hidden * (torch_order ? kinds[kind].torch_position[gate] : gate);
    set_strides(c, layer);
    layer->rule[1] = *rule;
    layer->rule[1].reversed = true;
    return read_activations(c, layer);
}

static void plan_dense_copy(oh_call *c, int input) {
    if (c->in[input].strided)
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->in[input]));
}

/* As on the virtual GPU: the weights once more, and every gate and output of every step. One call
 * serves all the layers of a module, so it has room for them all. */
static void plan_workspace(oh_call *c) {
    const oh_layer *layer = c->state;
    const oh_tensor y = {c->in[X].dtype, y_shape(c, layer)};
    int64_t bytes = oh_size_mul(oh_tensor_bytes(&y), layer->rule->gates + 1);
    for (int i = W; i <= BIAS; i++) bytes = oh_size_add(bytes, oh_tensor_bytes(&c->in[i]));
    plan_dense_copy(c, X);
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE,
                    oh_size_mul(bytes, oh_max(1, oh_node_int(c->node, "stacked_layers", 1))));
    oh_notes_add(c->env->assumptions, "The buffers of cuDNN's recurrent layers are estimates.");
}

static oh_status layer_plan(oh_call *c) {
    OH_TRY(plan_layer(c));
    const oh_layer *layer = c->state;
    const oh_dtype dtype = c->in[X].dtype;
    oh_plan_output(c, Y, dtype, y_shape(c, layer));
    oh_plan_output(c, LAST_H, dtype, state_shape(c, layer));
    oh_plan_output(c, LAST_C, dtype, state_shape(c, layer));
    oh_plan_output(c, RESERVE, dtype, reserve_shape(layer));
    plan_workspace(c);
    return OH_OK;
}

static oh_status derive_layer(oh_grad *g) {
    oh_grad_emit_padded(g, "I*", SAVED_Y, "O0 O3 G0 G1 G2) -> D*");
    return OH_OK;
}

static oh_status gradient_plan(oh_call *c) {
    OH_TRY(plan_layer(c));
    const oh_layer *layer = c->state;
    OH_TRY(oh_expect_float(c, SAVED_Y, "the output"));
    OH_TRY(oh_expect_float(c, SAVED_RESERVE, "the reserve"));
    OH_TRY(expect_operand(c, SAVED_Y, "the output", y_shape(c, layer)));
    OH_TRY(expect_operand(c, SAVED_RESERVE, "the reserve", reserve_shape(layer)));
    OH_TRY(expect_operand(c, DY, "the output's gradient", y_shape(c, layer)));
    for (int i = DH; i <= DC; i++)
        OH_TRY(expect_operand(c, i, "a state's gradient", state_shape(c, layer)));
    for (int i = X; i <= PEEPHOLES; i++) oh_plan_like(c, i, i);
    plan_dense_copy(c, DY);
    /* cuDNN takes dY, and gives dX, whether or not anything else does. */
    if (!oh_is_set(&c->in[DY]))
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->in[SAVED_Y]));
    if (!oh_wants_output(c, X)) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->in[X]));
    plan_workspace(c);
    return OH_OK;
}

#include "ops/rnn/layer_cases.inc"

#define LAYER_ARGS                                                                                 \
    "activation_alpha activation_beta activations clip direction hidden_size layout "              \
    "output_sequence torch_gate_order stacked_layers "

#define LAYER_OPS(id, type, kind, last_input, own_args, sentence)                                  \
    const oh_op oh_op_onnx_##id = {.name = type,                                                   \
                                   .doc = sentence,                                                \
                                   .dialects = OH_IN_ONNX,                                         \
                                   OH_INPUTS(3, (last_input) + 1),                                 \
                                   OH_OUTPUTS(1, RESERVE + 1),                                     \
                                   .args = LAYER_ARGS own_args,                                    \
                                   .flags = OH_OP_FLOAT32,                                         \
                                   .variant = (kind),                                              \
                                   .plan = layer_plan,                                             \
                                   .run = oh_layer_run,                                            \
                                   .derive = derive_layer,                                         \
                                   OH_CASES(id##_cases)};                                          \
    const oh_op oh_op_onnx_##id##_gradient = {.name = type "Gradient",                             \
                                              .doc = "The gradients of " type ", through time.",   \
                                              .dialects = OH_IN_ONNX,                              \
                                              OH_INPUTS(3, DC + 1),                                \
                                              OH_OUTPUTS(1, PEEPHOLES + 1),                        \
                                              .args = LAYER_ARGS own_args,                         \
                                              .flags = OH_OP_FLOAT32,                              \
                                              .variant = (kind),                                   \
                                              .plan = gradient_plan,                               \
                                              .run = oh_layer_gradient_run}

LAYER_OPS(rnn, "RNN", LAYER_RNN, FIRST_H, "", "A plain recurrent layer, in one direction or two.");
LAYER_OPS(gru, "GRU", LAYER_GRU, FIRST_H, "linear_before_reset",
          "A layer of gated recurrent units.");
LAYER_OPS(lstm, "LSTM", LAYER_LSTM, PEEPHOLES, "input_forget", "A long short-term memory layer.");
