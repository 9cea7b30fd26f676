#include "ops/tensor/partition.h"

static oh_status concat_plan(oh_call *c) {
    const oh_tensor *first = &c->in[0];
    const int rank = first->shape.rank + oh_parts_are_stacked(c);
    if (rank > OH_MAX_RANK) return oh_plan_fail(c, "a new axis would exceed rank %d", OH_MAX_RANK);
    oh_partition *p;
    OH_TRY(oh_plan_partition(c, rank, c->in_count, &p));
    p->whole.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        if (axis != p->axis)
            p->whole.dim[axis] = first->shape.dim[axis - (p->stacked && axis > p->axis)];
    for (int i = 0; i < c->in_count; i++) {
        OH_TRY(oh_expect_dtype(c, i, "each input", first->dtype));
        OH_TRY(oh_expect_rank(c, i, "each input", first->shape.rank, first->shape.rank));
        p->length[i] = p->stacked ? 1 : c->in[i].shape.dim[p->axis];
        const oh_shape shape = oh_part_shape(p, i);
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
    oh_run_move_parts(c, &c->out[0], c->in, true);
}

/* The output after the last part is what remains of the gradient. */
static oh_status concat_gradient_plan(oh_call *c) {
    oh_partition *p;
    const oh_shape *whole = &c->in[0].shape;
    OH_TRY(oh_plan_partition(c, whole->rank, c->in_count, &p));
    p->whole = *whole;
    int64_t left = whole->dim[p->axis];
    for (int i = 1; i < c->in_count; i++) {
        OH_TRY(oh_expect_rank(c, i, "each part", whole->rank, whole->rank));
        p->length[i - 1] = c->in[i].shape.dim[p->axis];
        left -= p->length[i - 1];
        if (left < 0) return oh_plan_fail(c, "the parts are longer than the gradient");
    }
    p->length[p->count - 1] = left;
    oh_plan_part_views(c, p);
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
