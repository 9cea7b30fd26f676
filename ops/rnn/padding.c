/* Caffe2's operators for sequences that are padded to one length. */
#include "ops/rnn/padding_kernels.h"
#include "ops/tensor/common.h"

static oh_status read_mode(oh_call *c, mask_mode *mode) {
    static const char *const names[] = {"sequence", "window",    "upper",
                                        "lower",    "upperdiag", "lowerdiag"};
    const char *name = oh_node_string(c->node, "mode", "");
    for (int i = 0; i < OH_COUNT(names); i++) {
        *mode = (mask_mode)i;
        if (oh_equal(name, names[i])) return OH_OK;
    }
    return oh_plan_fail(c, "mode must be sequence, window, upper, lower, upperdiag or lowerdiag");
}

static oh_status sequence_mask_plan(oh_call *c) {
    const oh_shape *shape = &c->in[0].shape;
    mask_layout *l = oh_plan_state(c, sizeof *l);
    int last_of_batch = -1, first_column, first_repeat = shape->rank;
    OH_TRY(oh_expect_float(c, 0, "the input"));
    OH_TRY(read_mode(c, &l->mode));
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", 1), shape->rank, &first_column));
    if (oh_node_arg(c->node, "batch"))
        OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "batch", 0), shape->rank, &last_of_batch));
    if (oh_node_arg(c->node, "repeat_from_axis"))
        OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "repeat_from_axis", -1), shape->rank,
                            &first_repeat));
    if (last_of_batch >= first_column || first_repeat < first_column)
        return oh_plan_fail(c, "batch, axis and repeat_from_axis must come in that order");
    l->rows = oh_shape_span(shape, last_of_batch + 1, first_column);
    l->columns = oh_shape_span(shape, first_column, first_repeat);
    l->repeats = oh_shape_span(shape, first_repeat, shape->rank);
    l->radius = oh_node_int(c->node, "radius", 10);
    if (l->mode > MASK_WINDOW) return oh_plan_like_input(c);
    if (!oh_is_set(&c->in[1])) return oh_plan_fail(c, "this mode needs a second input");
    OH_TRY(oh_expect_dtype(c, 1, "the second input", OH_I32));
    OH_TRY(oh_expect_count(c, 1, "the second input", l->rows));
    return oh_plan_like_input(c);
}

static void sequence_mask_run(oh_call *c) {
    const float fill =
        oh_node_int(c->node, "grad", 0) ? 0 : oh_node_float(c->node, "fill_val", -INFINITY);
    OH_LAUNCH(c, mask_sequences, oh_tensor_count(&c->out[0]), c->in[0].data, c->in[1].data,
              c->out[0].data, *(mask_layout *)c->state, fill);
}

static oh_status derive_sequence_mask(oh_grad *g) {
    oh_node_set_int(g->graph, oh_grad_emit(g, "SequenceMask(G0 I1) -> D0"), "grad", 1);
    return OH_OK;
}

static const oh_case sequence_mask_cases[] = {
    {"past each length", "mode=sequence fill_val=-9.0",
     .in = {"2x3 = 1 2 3 4 5 6", "2:int32 = 1 3"}, .out = {"2x3 = 1 -9 -9 4 5 6"}},
    {"the future", "mode=upper fill_val=0.0", .in = {"2x2 = 1 2 3 4"}, .out = {"2x2 = 1 0 3 4"}},
    {"no lengths", "mode=sequence", .in = {"2x2"}, .fails = "needs a second input"},
};

const oh_op oh_op_sequence_mask = {
    .name = "SequenceMask",
    .doc = "Overwrites what lies past each row's length, outside a window, or in a triangle.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 2),
    OH_OUTPUTS(1, 1),
    .args = "mode axis radius grad fill_val batch repeat_from_axis",
    .flags = OH_OP_FLOAT32,
    .length_inputs = 1 << 1,
    .plan = sequence_mask_plan,
    .run = sequence_mask_run,
    .derive = derive_sequence_mask,
    OH_CASES(sequence_mask_cases),
};

static oh_status reverse_plan(oh_call *c) {
    OH_TRY(oh_expect_rank(c, 0, "the sequences", 3, 3));
    OH_TRY(oh_expect_index(c, 1, "the lengths"));
    OH_TRY(oh_expect_count(c, 1, "the lengths", c->in[0].shape.dim[1]));
    return oh_plan_like_input(c);
}

static void reverse_run(oh_call *c) {
    const int64_t *dim = c->in[0].shape.dim;
    OH_LAUNCH(c, reverse_sequences_of_batch, oh_tensor_count(&c->out[0]), c->in[0].data,
              c->in[1].data, c->out[0].data, dim[0], dim[1], dim[2], oh_dtype_bytes(c->in[0].dtype),
              c->in[1].dtype);
}

static const oh_case reverse_cases[] = {
    {"the padding stays", .in = {"3x2x1 = 1 2 3 4 5 6", "2:int32 = 3 2"},
     .out = {"3x2x1 = 5 4 3 2 1 6"}},
};

const oh_op oh_op_reverse_packed_segs = {
    .name = "ReversePackedSegs",
    .doc = "Reverses each sequence of a batch up to its length.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .length_inputs = 1 << 1,
    .plan = reverse_plan,
    .run = reverse_run,
    .gradient = "ReversePackedSegs(G0 I1) -> D0",
    OH_CASES(reverse_cases),
};
