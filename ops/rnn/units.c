/* The pointwise part of one step of Caffe2's LSTM and GRU. The inputs are the states, the gates,
 * the lengths (unless sequence_lengths is 0) and the step's number. A gradient's go on with the new
 * states and their gradients. */
#include "ops/rnn/units_kernels.h"
#include "ops/tensor/common.h"

enum { GRU = 1, LSTM = 2 }; /* a variant is the number of states */

static bool has_lengths(const oh_node *node) {
    return oh_node_int(node, "sequence_lengths", 1);
}

static int forward_inputs(const oh_node *node) {
    return node->op->variant + 2 + has_lengths(node);
}

static oh_status plan_unit(oh_call *c, int more_inputs) {
    const int states = oh_variant(c), step = forward_inputs(c->node) - 1;
    if (c->in_count != step + 1 + more_inputs)
        return oh_plan_fail(c, "with sequence_lengths=%d it takes %d inputs", has_lengths(c->node),
                            step + 1 + more_inputs);
    OH_TRY(oh_expect_float(c, 0, "the state"));
    OH_TRY(oh_expect_rank(c, 0, "the state", 3, 3));
    const int64_t batch = c->in[0].shape.dim[1], width = c->in[0].shape.dim[2];
    for (int i = 0; i < c->in_count; i++) {
        const bool is_state = i < states || (i > step && oh_is_set(&c->in[i]));
        if (is_state) OH_TRY(oh_expect_shape(c, i, "each state", OH_SHAPE(1, batch, width)));
        if (is_state || i == states) OH_TRY(oh_expect_dtype(c, i, "each tensor", c->in[0].dtype));
    }
    OH_TRY(oh_expect_shape(c, states, "the gates",
                           OH_SHAPE(1, batch, oh_size_mul(states + 2, width))));
    if (has_lengths(c->node)) {
        OH_TRY(oh_expect_dtype(c, step - 1, "the lengths", OH_I32));
        OH_TRY(oh_expect_count(c, step - 1, "the lengths", batch));
    }
    OH_TRY(oh_expect_dtype(c, step, "the step", OH_I32));
    OH_TRY(oh_expect_count(c, step, "the step", 1));
    *(unit_layout *)oh_plan_state(c, sizeof(unit_layout)) =
        (unit_layout){.width = width,
                      .forget_bias = oh_node_float(c->node, "forget_bias", 0),
                      .drops_states = oh_node_int(c->node, "drop_states", 0)};
    for (int i = 0; i < c->out_count; i++) oh_plan_like(c, i, i);
    return OH_OK;
}

static oh_status unit_plan(oh_call *c) {
    return plan_unit(c, 0);
}

static oh_status unit_gradient_plan(oh_call *c) {
    return plan_unit(c, 2 * oh_variant(c));
}

/* The kernels' two arguments that say whether a sequence has ended. */
#define LENGTHS_AND_STEP(c)                                                                        \
    has_lengths((c)->node) ? (c)->in[oh_variant(c) + 1].data : NULL,                               \
        (c)->in[forward_inputs((c)->node) - 1].data

static void lstm_unit_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, lstm_unit, oh_tensor_count(&c->in[0]), 32, c->in[0].data, c->in[1].data,
                     c->in[2].data, LENGTHS_AND_STEP(c), c->out[0].data, c->out[1].data,
                     *(unit_layout *)c->state);
}

static void lstm_unit_gradient_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, lstm_unit_gradient, oh_tensor_count(&c->in[0]), 32, c->in[1].data,
                     c->in[2].data, LENGTHS_AND_STEP(c), c->in[c->in_count - 2].data,
                     c->in[c->in_count - 1].data, c->out[0].data, c->out[1].data, c->out[2].data,
                     *(unit_layout *)c->state);
}

static void gru_unit_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, gru_unit, oh_tensor_count(&c->out[0]), 16, c->in[0].data, c->in[1].data,
                     LENGTHS_AND_STEP(c), c->out[0].data, *(unit_layout *)c->state);
}

static void gru_unit_gradient_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, gru_unit_gradient, oh_tensor_count(&c->in[0]), 16, c->in[0].data,
                     c->in[1].data, LENGTHS_AND_STEP(c), c->in[c->in_count - 1].data,
                     c->out[0].data, c->out[1].data, *(unit_layout *)c->state);
}

#define UNIT_OPS(id, type, states, arguments, recipe, sentence)                                    \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_CAFFE2,                                            \
                              OH_INPUTS((states) + 2, (states) + 3),                               \
                              OH_OUTPUTS(states, states),                                          \
                              .args = arguments,                                                   \
                              .flags = OH_OP_FLOAT32,                                              \
                              .length_inputs = 1 << ((states) + 1),                                \
                              .variant = states,                                                   \
                              .plan = unit_plan,                                                   \
                              .run = id##_run,                                                     \
                              .gradient = recipe,                                                  \
                              OH_CASES(id##_cases)};                                               \
    const oh_op oh_op_##id##_gradient = {.name = type "Gradient",                                  \
                                         .doc = "The gradients of the old states and the gates.",  \
                                         .dialects = OH_IN_CAFFE2,                                 \
                                         OH_INPUTS(3 * (states) + 2, 3 * (states) + 3),            \
                                         OH_OUTPUTS((states) + 1, (states) + 1),                   \
                                         .args = arguments,                                        \
                                         .flags = OH_OP_FLOAT32,                                   \
                                         .variant = states,                                        \
                                         .plan = unit_gradient_plan,                               \
                                         .run = id##_gradient_run}

/* With gates of zero, half of the cell stays, and the output is half of its tanh. */
static const oh_case lstm_unit_cases[] = {
    {"one sequence has ended",
     .in = {"1x2x1 = 7 8", "1x2x1 = 2 3", "1x2x4 = 0 0 0 0 1 1 1 1", "2:int32 = 2 1",
            "1:int32 = 1"},
     .out = {"1x2x1 = 0.380797 8", "1x2x1 = 1 3"}},
    {"without lengths", "sequence_lengths=0 forget_bias=1.0", .vary = "n=1..3",
     .in = {"1x$nx2", "1x$nx2", "1x$nx8", "1:int32 = 0"}, .out = {"1x$nx2", "1x$nx2"}},
    {"narrow gates", .in = {"1x1x2", "1x1x2", "1x1x6", "1:int32", "1:int32"}, .fails = "the gates"},
};
UNIT_OPS(lstm_unit, "LSTMUnit", LSTM, "forget_bias drop_states sequence_lengths",
         "LSTMUnitGradient(I* O0 O1 G0 G1) -> D0 D1 D2",
         "An LSTM's new hidden state and cell, from the old ones and the gates.");

static const oh_case gru_unit_cases[] = {
    {"one sequence has ended", "drop_states=1",
     .in = {"1x2x1 = 4 8", "1x2x3 = 9 0 1 1 1 1", "2:int32 = 2 1", "1:int32 = 1"},
     .out = {"1x2x1 = 2.380797 0"}},
    {"without lengths", "sequence_lengths=0", .vary = "n=1..3",
     .in = {"1x$nx2", "1x$nx6", "1:int32 = 0"}, .out = {"1x$nx2"}},
};
UNIT_OPS(gru_unit, "GRUUnit", GRU, "forget_bias drop_states sequence_lengths",
         "GRUUnitGradient(I* O0 G0) -> D0 D1",
         "A GRU's new hidden state, from the old one and the gates.");
