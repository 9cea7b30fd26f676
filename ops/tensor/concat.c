/* Joining tensors along an axis, and cutting one into parts. */
#include "ops/tensor/common.h"

/* A whole tensor, and the length of each part along one of its axes. */
typedef struct {
    oh_shape whole;
    int axis;
    bool stacked; /* the parts lack the axis */
    int count;
    int64_t *length;
} partition;

static bool is_stacked(const oh_call *c) {
    return oh_node_arg(c->node, "axis") && oh_node_int(c->node, "add_axis", 0);
}

static oh_status new_partition(oh_call *c, int rank, int count, partition **made) {
    partition *p = *made = oh_plan_state(c, sizeof *p);
    p->stacked = is_stacked(c);
    p->count = count;
    p->length = oh_arena_alloc(c->arena, (size_t)count, sizeof *p->length);
    int64_t axis = oh_node_int(c->node, "axis", 0);
    if (!oh_is_onnx(c) && !oh_node_arg(c->node, "axis")) {
        bool nhwc;
        OH_TRY(oh_plan_order(c, &nhwc));
        axis = nhwc ? 3 : 1;
    }
    return oh_plan_axis(c, axis, rank, &p->axis);
}

static oh_shape part_shape(const partition *p, int part) {
    oh_shape shape = OH_SCALAR;
    for (int axis = 0; axis < p->whole.rank; axis++)
        if (axis != p->axis || !p->stacked)
            shape.dim[shape.rank++] = axis == p->axis ? p->length[part] : p->whole.dim[axis];
    return shape;
}

/* Copies each part into the whole, or out of it. */
static void move_parts(oh_call *c, const oh_tensor *whole, const oh_tensor *parts, bool joining) {
    const partition *p = c->state;
    if (oh_tensor_count(whole) == 0) return;
    const int64_t outer = oh_shape_span(&p->whole, 0, p->axis);
    const int64_t inner = oh_shape_span(&p->whole, p->axis + 1, p->whole.rank);
    int64_t start = 0;
    for (int i = 0; i < p->count; start += p->length[i++]) {
        oh_box box = oh_box_dense(OH_SHAPE(outer, p->length[i] * inner));
        box.to_stride[0] = p->whole.dim[p->axis] * inner;
        box.to_offset = start * inner;
        if (!joining) box = oh_box_reversed(&box);
        oh_run_move(c, joining ? whole : &parts[i], joining ? &parts[i] : whole, &box);
    }
}

/* Each part becomes an output that is a view of input 0. */
static void plan_part_views(oh_call *c, const partition *p) {
    int64_t stride[OH_MAX_RANK], start = 0;
    oh_tensor_strides(&c->in[0], stride);
    for (int i = 0; i < p->count; start += p->length[i++]) {
        const oh_shape shape = part_shape(p, i);
        const int64_t offset = oh_shape_count(&shape) ? start * stride[p->axis] : 0;
        oh_plan_strided_view(c, i, 0, shape, stride, offset);
    }
}

static oh_status concat_plan(oh_call *c) {
    const oh_tensor *first = &c->in[0];
    const int rank = first->shape.rank + is_stacked(c);
    if (rank > OH_MAX_RANK) return oh_plan_fail(c, "a new axis would exceed rank %d", OH_MAX_RANK);
    partition *p;
    OH_TRY(new_partition(c, rank, c->in_count, &p));
    p->whole.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        if (axis != p->axis)
            p->whole.dim[axis] = first->shape.dim[axis - (p->stacked && axis > p->axis)];
    for (int i = 0; i < c->in_count; i++) {
        OH_TRY(oh_expect_dtype(c, i, "each input", first->dtype));
        OH_TRY(oh_expect_rank(c, i, "each input", first->shape.rank, first->shape.rank));
        p->length[i] = p->stacked ? 1 : c->in[i].shape.dim[p->axis];
        const oh_shape shape = part_shape(p, i);
        if (!oh_shape_equal(&shape, &c->in[i].shape))
            return oh_plan_fail(c, "input %d is %s, but must be %s to join input 0 along axis %d",
                                i, oh_shape_text(&c->in[i].shape).text, oh_shape_text(&shape).text,
                                p->axis);
        p->whole.dim[p->axis] = oh_size_add(p->whole.dim[p->axis], p->length[i]);
    }
    oh_plan_output(c, 0, first->dtype, p->whole);
    oh_plan_known_ints(c, 1, OH_I32, OH_SHAPE(c->in_count), p->length);
    oh_plan_on_host(c, 1);
    return OH_OK;
}

static void concat_run(oh_call *c) {
    move_parts(c, &c->out[0], c->in, true);
}

/* From ONNX's opset 18 on, the last part may be shorter. */
static oh_status equal_lengths(oh_call *c, partition *p) {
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

static oh_status read_lengths(oh_call *c, partition *p) {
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
static oh_status plan_partition(oh_call *c, int count, partition **made) {
    OH_TRY(new_partition(c, c->in[0].shape.rank, count, made));
    partition *p = *made;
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
    partition *p;
    OH_TRY(plan_partition(c, c->out_count, &p));
    for (int i = 0; i < p->count; i++) oh_plan_output(c, i, c->in[0].dtype, part_shape(p, i));
    return OH_OK;
}

static void caffe2_split_run(oh_call *c) {
    move_parts(c, &c->in[0], c->out, false);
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
    partition *p;
    OH_TRY(plan_partition(c, c->out_count, &p));
    plan_part_views(c, p);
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
    partition *p;
    OH_TRY(plan_partition(c, c->in_count - FIRST_PART, &p));
    int64_t zeros = 0;
    for (int i = 0; i < p->count; i++) {
        const oh_shape shape = part_shape(p, i);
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
    move_parts(c, &c->out[0], c->in + FIRST_PART, true);
}

/* The output after the last part is what remains of the gradient. */
static oh_status concat_gradient_plan(oh_call *c) {
    partition *p;
    const oh_shape *whole = &c->in[0].shape;
    OH_TRY(new_partition(c, whole->rank, c->in_count, &p));
    p->whole = *whole;
    int64_t left = whole->dim[p->axis];
    for (int i = 1; i < c->in_count; i++) {
        OH_TRY(oh_expect_rank(c, i, "each part", whole->rank, whole->rank));
        p->length[i - 1] = c->in[i].shape.dim[p->axis];
        left -= p->length[i - 1];
        if (left < 0) return oh_plan_fail(c, "the parts are longer than the gradient");
    }
    p->length[p->count - 1] = left;
    plan_part_views(c, p);
    return OH_OK;
}

/* A node can mark only 32 inputs as shapes alone, so a long list is cut by a chain of nodes. */
static oh_status onnx_concat_derive(oh_grad *g) {
    enum { PARTS_PER_NODE = 31 };
    int rest = g->output_grads[0];
    for (int first = 0; first < g->node->input_count; first += PARTS_PER_NODE) {
        const int count = (int)oh_min(g->node->input_count - first, PARTS_PER_NODE);
        int inputs[PARTS_PER_NODE + 1] = {rest}, outputs[PARTS_PER_NODE + 1];
        for (int i = 0; i < count; i++) {
            inputs[i + 1] = g->node->inputs[first + i];
            outputs[i] = oh_grad_of_input(g, first + i);
        }
        const bool more = first + count < g->node->input_count;
        if (more)
            outputs[count] = rest = oh_graph_fresh_blob(g->graph, oh_graph_name(g->graph, rest));
        oh_node *node =
            oh_grad_add_node(g, "ConcatGradient", inputs, count + 1, outputs, count + more);
        node->shape_only = UINT32_MAX >> (PARTS_PER_NODE - count) & ~UINT32_C(1);
        oh_node_set_int(g->graph, node, "axis", oh_node_int(g->node, "axis", 0));
    }
    return OH_OK;
}

static const oh_case caffe2_concat_cases[] = {
    {"channels by default", .in = {"2x1 = 1 2", "2x2 = 3 4 5 6"},
     .out = {"2x3 = 1 3 4 2 5 6", "2:int32 = 1 2"}},
    {"NHWC", "order=NHWC", {"1x2x2x1", "1x2x2x3"}, {"1x2x2x4", "2:int32 = 1 3"}},
    {"a new last axis",
     "axis=-1 add_axis=1",
     {"2 = 1 2", "2 = 3 4"},
     {"2x2 = 1 3 2 4", "2:int32 = 1 1"}},
    {"any parts",
     "axis=1",
     {"$nx$ax$d", "$nx$bx$d", "$nx2x$d"},
     {"?", "3:int32 = $a $b 2"},
     .vary = "n=1..3 a=0..3 b=0..2 d=1..3"},
    {"other axes differ", "axis=0", {"2x3", "2x4"}, .fails = "must be 2x3"},
    {"types differ", "axis=0", {"2", "2:int32"}, .fails = "must be float32"},
};

#define CAFFE2_CONCAT(id, type)                                                                    \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = "Joins tensors along an axis, and lists their lengths on the host.",                \
        .dialects = OH_IN_CAFFE2,                                                                  \
        OH_INPUTS(1, OH_MANY),                                                                     \
        OH_OUTPUTS(1, 2),                                                                          \
        .args = "axis add_axis split",                                                             \
        .plan = concat_plan,                                                                       \
        .run = concat_run,                                                                         \
        .gradient = "Split(G0 O1) -> D*",                                                          \
        OH_CASES(caffe2_concat_cases),                                                             \
    }

CAFFE2_CONCAT(caffe2_concat, "Concat");
CAFFE2_CONCAT(depth_concat, "DepthConcat");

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

static const oh_case onnx_concat_cases[] = {
    {"the last axis", "axis=-1", {"2x1 = 1 2", "2x2 = 3 4 5 6"}, {"2x3 = 1 3 4 2 5 6"}},
    {"a shape", "axis=0", {"1:int64 = 4", "2:int64 = -1 8"}, {"3:int64 = 4 -1 8"}},
    {"any parts",
     "axis=1",
     {"$nx$ax$d", "$nx$bx$d", "$nx2x$d"},
     {"?"},
     .vary = "n=1..3 a=0..3 b=0..2 d=1..3"},
    {"ranks differ", "axis=0", {"2x3", "3"}, .fails = "must have rank 2"},
};

const oh_op oh_op_onnx_concat = {
    .name = "Concat",
    .doc = "Joins tensors along an axis.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, OH_MANY),
    OH_OUTPUTS(1, 1),
    .args = "axis",
    .plan = concat_plan,
    .run = concat_run,
    .derive = onnx_concat_derive,
    OH_CASES(onnx_concat_cases),
};

static const oh_case concat_gradient_cases[] = {
    {"one part and the rest",
     "axis=1",
     {"2x3 = 1 2 3 4 5 6", "2x1"},
     {"2x1 = 1 4", "2x2 = 2 3 5 6"}},
    {"parts that are too long", "axis=0", {"2", "3"}, .fails = "longer than"},
};

const oh_op oh_op_concat_gradient = {
    .name = "ConcatGradient",
    .doc = "Views of dY in the shapes of the other inputs, and of what remains.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, OH_MANY),
    OH_OUTPUTS(1, OH_MANY),
    .args = "axis",
    .plan = concat_gradient_plan,
    OH_CASES(concat_gradient_cases),
};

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
