#include "ops/tensor/partition.h"

/* From ONNX's opset 18 on, the last part may be shorter. */
static oh_status equal_lengths(oh_call *c, oh_partition *p) {
    const int64_t total = p->whole.dim[p->axis], each = oh_ceil_div(total, p->count);
    const int64_t asked = oh_node_int(c->node, "num_outputs", p->count);
    if (asked != p->count)
        return oh_plan_fail(c, "num_outputs is %" PRId64 ", but it has %d outputs", asked,
                            p->count);
    if (total % p->count && !oh_node_arg(c->node, "num_outputs"))
        return oh_plan_fail(c,
                            "axis %d, of length %" PRId64 ", does not divide into %d equal parts",
                            p->axis, total, p->count);
    int64_t left = total;
    for (int i = 0; i < p->count; left -= p->length[i++]) p->length[i] = oh_min(each, left);
    return OH_OK;
}

static oh_status read_lengths(oh_call *c, oh_partition *p) {
    const int64_t *listed = NULL;
    int count = oh_node_ints(c->node, "split", &listed);
    if (oh_is_set(&c->in[1])) {
        OH_TRY(oh_expect_count(c, 1, "split", p->count));
        if (c->in[1].known || p->count <= OH_MAX_KNOWN)
            return oh_known_ints(c, 1, "split", p->length, p->count, &count);
        oh_notes_add(c->env->assumptions, "A Split into more than %d parts makes equal ones.",
                     OH_MAX_KNOWN);
        return equal_lengths(c, p);
    }
    if (count < 0 && oh_node_arg(c->node, "split"))
        return oh_plan_fail(c, "split must be a list of integers");
    if (count <= 0) return equal_lengths(c, p);
    if (count != p->count)
        return oh_plan_fail(c, "split has %d values, but there are %d outputs", count, p->count);
    memcpy(p->length, listed, (size_t)count * sizeof *listed);
    return OH_OK;
}

/* Cuts input 0 as input 1 or the arguments say. */
static oh_status read_partition(oh_call *c, int count, oh_partition **made) {
    OH_TRY(oh_plan_partition(c, c->in[0].shape.rank, count, made));
    oh_partition *p = *made;
    p->whole = c->in[0].shape;
    OH_TRY(read_lengths(c, p));
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        if (p->length[i] < 0 || (p->stacked && p->length[i] != 1))
            return oh_plan_fail(c, "part %d has length %" PRId64 ", but it must be %s", i,
                                p->length[i], p->stacked ? "1 with add_axis" : "0 or more");
        total = oh_size_add(total, p->length[i]);
    }
    if (total == p->whole.dim[p->axis]) return OH_OK;
    return oh_plan_fail(c, "the parts add up to %" PRId64 ", but axis %d has length %" PRId64,
                        total, p->axis, p->whole.dim[p->axis]);
}

static oh_status caffe2_split_plan(oh_call *c) {
    oh_partition *p;
    OH_TRY(read_partition(c, c->out_count, &p));
    for (int i = 0; i < p->count; i++) oh_plan_output(c, i, c->in[0].dtype, oh_part_shape(p, i));
    return OH_OK;
}

static void caffe2_split_run(oh_call *c) {
    oh_run_move_parts(c, &c->in[0], c->out, false);
}

/* An output that reaches no loss gets a gradient of zeros, so that the parts still fit. */
static oh_status caffe2_split_derive(oh_grad *g) {
    const int count = g->node->output_count, gradient = oh_grad_of_input(g, 0);
    int *parts = oh_arena_copy(&g->graph->arena, g->output_grads, (size_t)count * sizeof *parts);
    for (int i = 0; i < count; i++) {
        if (parts[i] != OH_NO_BLOB) continue;
        const int output = g->node->outputs[i];
        parts[i] = oh_graph_fresh_blob(g->graph, oh_arena_printf(&g->graph->arena, "%s_grad",
                                                                 oh_graph_name(g->graph, output)));
        oh_grad_add_node(g, "ConstantFill", OH_IDS(output), OH_IDS(parts[i]));
    }
    const int outputs[] = {gradient, oh_grad_dims_blob(g, gradient)};
    oh_node *node = oh_grad_add_node(g, "Concat", parts, count, outputs, OH_COUNT(outputs));
    node->args = g->node->args;
    node->arg_count = g->node->arg_count;
    return OH_OK;
}

static oh_status onnx_split_plan(oh_call *c) {
    oh_partition *p;
    OH_TRY(read_partition(c, c->out_count, &p));
    oh_plan_part_views(c, p);
    return OH_OK;
}

static oh_status onnx_split_derive(oh_grad *g) {
    oh_grad_emit(g, g->node->input_count > 1 ? "SplitGradient(S0 I1 G*) -> D0"
                                             : "SplitGradient(S0 _ G*) -> D0");
    return OH_OK;
}

enum { FIRST_PART = 2 };

static oh_status split_gradient_plan(oh_call *c) {
    if (c->in_count <= FIRST_PART) return oh_plan_fail(c, "it has no gradients to join");
    oh_partition *p;
    OH_TRY(read_partition(c, c->in_count - FIRST_PART, &p));
    int64_t zeros = 0;
    for (int i = 0; i < p->count; i++) {
        const oh_shape shape = oh_part_shape(p, i);
        if (oh_is_set(&c->in[FIRST_PART + i])) {
            OH_TRY(oh_expect_shape(c, FIRST_PART + i, "each gradient", shape));
            OH_TRY(oh_expect_dtype(c, FIRST_PART + i, "each gradient", c->in[0].dtype));
        } else {
            zeros += oh_shape_count(&shape);
        }
    }
    /* PyTorch makes a tensor of zeros for each missing gradient before it joins them. */
    if (zeros) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, zeros * oh_dtype_bytes(c->in[0].dtype));
    return oh_plan_like_input(c);
}

static void split_gradient_run(oh_call *c) {
    oh_run_fill_bits(c, &c->out[0], 0);
    oh_run_move_parts(c, &c->out[0], c->in + FIRST_PART, true);
}

static const oh_case caffe2_split_cases[] = {
    {"equal channels by default", .in = {"2x2 = 1 2 3 4"}, .out = {"2x1 = 1 3", "2x1 = 2 4"}},
    {"listed lengths", "axis=0 split=[1,2]", {"3 = 1 2 3"}, {"1 = 1", "2 = 2 3"}},
    {"lengths from an input", "axis=0", {"3x2", "3:int32 = 1 0 2"}, {"1x2", "0x2", "2x2"}},
    {"drops the axis", "axis=0 add_axis=1", {"2x2 = 1 2 3 4"}, {"2 = 1 2", "2 = 3 4"}},
    {"any shape", "split=[1,3]", {"$nx4x$d"}, {"$nx1x$d", "$nx3x$d"}, .vary = "n=0..3 d=1..3"},
    {"no equal parts", "axis=0", {"3"}, {"?", "?"}, .fails = "equal parts"},
    {"a wrong sum", "axis=0 split=[1,1]", {"3"}, {"?", "?"}, .fails = "add up to 2"},
};

#define CAFFE2_SPLIT(id, type)                                                                     \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = "Copies of the input's parts along an axis.",                                       \
        .dialects = OH_IN_CAFFE2,                                                                  \
        OH_INPUTS(1, 2),                                                                           \
        OH_OUTPUTS(1, OH_MANY),                                                                    \
        .args = "axis add_axis split",                                                             \
        .plan = caffe2_split_plan,                                                                 \
        .run = caffe2_split_run,                                                                   \
        .derive = caffe2_split_derive,                                                             \
        OH_CASES(caffe2_split_cases),                                                              \
    }

CAFFE2_SPLIT(caffe2_split, "Split");
CAFFE2_SPLIT(depth_split, "DepthSplit");

static const oh_case onnx_split_cases[] = {
    {"equal parts", .in = {"4 = 1 2 3 4"}, .out = {"2 = 1 2", "2 = 3 4"}, .opset = 13},
    {"a shorter last part", "num_outputs=2", {"3 = 1 2 3"}, {"2 = 1 2", "1 = 3"}},
    {"lengths as an attribute",
     "axis=1 split=[1,1]",
     {"2x2 = 1 2 3 4"},
     {"2x1 = 1 3", "2x1 = 2 4"},
     .opset = 11},
    {"any shape",
     "axis=1",
     {"$nx4x$d", "2:int64 = 1 3"},
     {"$nx1x$d", "$nx3x$d"},
     .vary = "n=0..3 d=1..3"},
    {"a negative length", .in = {"3", "2:int64 = 4 -1"}, .out = {"?", "?"}, .fails = "0 or more"},
};

const oh_op oh_op_onnx_split = {
    .name = "Split",
    .doc = "Views of the input's parts along an axis.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 2),
    OH_OUTPUTS(1, OH_MANY),
    .args = "axis split num_outputs",
    .plan = onnx_split_plan,
    .derive = onnx_split_derive,
    OH_CASES(onnx_split_cases),
};

static const oh_case split_gradient_cases[] = {
    {"a missing part", "split=[1,2]", {"3", "", "", "2 = 5 6"}, {"3 = 0 5 6"}},
};

const oh_op oh_op_split_gradient = {
    .name = "SplitGradient",
    .doc = "dX from X's shape, the lengths and the parts' gradients; a missing one is zero.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, OH_MANY),
    OH_OUTPUTS(1, 1),
    .args = "axis split num_outputs",
    .plan = split_gradient_plan,
    .run = split_gradient_run,
    OH_CASES(split_gradient_cases),
};
