/* The same elements in another shape: a copy in Caffe2, and a view in PyTorch. */
#include "ops/tensor/common.h"

static oh_status plan_reshaped(oh_call *c, oh_shape shape) {
    if (oh_shape_count(&shape) != oh_tensor_count(&c->in[0]))
        return oh_plan_fail(c, "%s cannot become %s, which has another number of elements",
                            oh_shape_text(&c->in[0].shape).text, oh_shape_text(&shape).text);
    if (oh_is_onnx(c))
        oh_plan_view(c, 0, 0, shape);
    else
        oh_plan_copy(c, 0, 0, shape);
    return OH_OK;
}

/* An export with a fixed batch spells it out. Where it leads before and after, it can change. */
static bool leads_with_batch(const oh_call *c, const oh_int_list *dims) {
    const oh_shape *old = &c->in[0].shape;
    const int64_t exported = oh_node_int(c->node, "exported_batch", 0);
    if (!exported || !dims->count || !old->rank || dims->item[0] != exported) return false;
    int64_t rest = 1;
    for (int i = 1; i < dims->count; i++) rest = oh_size_mul(rest, dims->item[i]);
    return old->dim[0] == c->env->batch || rest == oh_shape_span(old, 1, old->rank);
}

/* Replaces each 0 by the input's dimension, if `zero_copies`, and a -1 by what is left over. */
static oh_status resolve_shape(oh_call *c, bool zero_copies, oh_shape *shape) {
    const oh_shape *old = &c->in[0].shape;
    oh_int_list dims;
    OH_TRY(oh_need_int_list(c, 1, "shape", OH_MAX_RANK, &dims));
    if (leads_with_batch(c, &dims)) dims.item[0] = old->dim[0];
    const int64_t rows_per_item = oh_node_int(c->node, OH_ROWS_PER_ITEM, 0);
    if (rows_per_item > 0 && c->env->batch)
        dims.item[0] = oh_size_mul(rows_per_item, c->env->batch);
    int open = -1;
    for (int i = 0; i < dims.count; i++) {
        if (dims.item[i] == 0 && zero_copies) {
            if (i >= old->rank)
                return oh_plan_fail(c, "the 0 at position %d of shape is past the input's rank", i);
            dims.item[i] = old->dim[i];
        } else if (dims.item[i] == -1) {
            if (open >= 0) return oh_plan_fail(c, "shape may have only one -1");
            open = i;
            dims.item[i] = 1;
        }
    }
    *shape = OH_SCALAR;
    OH_TRY(oh_append_dims(c, shape, dims.item, dims.count));
    if (open < 0) return OH_OK;
    const int64_t fixed = oh_shape_count(shape), count = oh_shape_count(old);
    if (fixed ? count % fixed != 0 : count != 0)
        return oh_plan_fail(c, "%s does not divide into pieces of %" PRId64 " elements for the -1",
                            oh_shape_text(old).text, fixed);
    shape->dim[open] = fixed ? count / fixed : 0;
    return OH_OK;
}

static oh_status caffe2_reshape_plan(oh_call *c) {
    const oh_shape old = c->in[0].shape;
    const bool from_input = oh_is_set(&c->in[1]);
    if (from_input) OH_TRY(oh_expect_index(c, 1, "shape"));
    oh_shape shape;
    OH_TRY(resolve_shape(c, oh_shape_count(&old) > 0, &shape));
    oh_plan_known_ints(c, 1, from_input ? c->in[1].dtype : OH_I64, OH_SHAPE(old.rank), old.dim);
    return plan_reshaped(c, shape);
}

static oh_status caffe2_reshape_derive(oh_grad *g) {
    oh_node *node = oh_grad_emit(g, "!Reshape(G0 O1) -> D0");
    oh_node_add_output(g->graph, node, oh_grad_dims_blob(g, g->input_grads[0]));
    return OH_OK;
}

static const oh_case caffe2_reshape_cases[] = {
    {"0 and -1", "shape=[0,-1]", {"2x1x2 = 1 2 3 4"}, {"2x2 = 1 2 3 4", "3:int64 = 2 1 2"}},
    {"shape from an input", .in = {"2x3", "1:int32 = -1"}, .out = {"6", "2:int32 = 2 3"}},
    {"an empty input keeps a 0", "shape=[2,0]", {"0x4"}, {"2x0", "2:int64 = 0 4"}},
    {"any shape", "shape=[-1,$n]", {"$nx$d"}, {"$dx$n", "2:int64"}, .vary = "n=1..4 d=1..5"},
    {"another count", "shape=[4]", {"2x3"}, .fails = "another number of elements"},
    {"no whole quotient", "shape=[4,-1]", {"2x3"}, .fails = "does not divide"},
    {"two open dimensions", "shape=[-1,-1]", {"2x3"}, .fails = "only one -1"},
};

const oh_op oh_op_caffe2_reshape = {
    .name = "Reshape",
    .doc = "The input in a new shape, and its old shape.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 2),
    OH_OUTPUTS(1, 2),
    .args = "shape",
    .in_place = "0:0",
    .plan = caffe2_reshape_plan,
    .derive = caffe2_reshape_derive,
    OH_CASES(caffe2_reshape_cases),
};

static oh_status onnx_reshape_plan(oh_call *c) {
    oh_shape shape;
    OH_TRY(resolve_shape(c, !oh_node_int(c->node, "allowzero", 0), &shape));
    return plan_reshaped(c, shape);
}

static const oh_case onnx_reshape_cases[] = {
    {"0 and -1", .in = {"2x1x2 = 1 2 3 4", "2:int64 = 0 -1"}, .out = {"2x2 = 1 2 3 4"}},
    {"a literal 0", "allowzero=1", {"0x3", "2:int64 = 3 0"}, {"3x0"}},
    {"any shape", .in = {"$nx$d", "2:int64 = $d $n"}, .out = {"$dx$n"}, .vary = "n=1..4 d=1..5"},
    {"a 0 past the rank", .in = {"4", "2:int64 = 4 0"}, .fails = "past the input's rank"},
};

static oh_status like_plan(oh_call *c) {
    return plan_reshaped(c, c->in[1].shape);
}

static const oh_case like_cases[] = {
    {"takes the shape", .in = {"4 = 1 2 3 4", "2x2:int32"}, .out = {"2x2 = 1 2 3 4"}},
    {"any shape", .in = {"$nx$d", "$dx$n:int32"}, .out = {"$dx$n"}, .vary = "n=0..4 d=1..5"},
    {"another count", .in = {"4", "5"}, .fails = "another number of elements"},
};

static oh_status flatten_plan(oh_call *c) {
    const oh_shape *x = &c->in[0].shape;
    const int64_t given = oh_node_int(c->node, "axis", 1);
    int axis = x->rank;
    if (given != x->rank) OH_TRY(oh_plan_axis(c, given, x->rank, &axis));
    return plan_reshaped(c, OH_SHAPE(oh_shape_span(x, 0, axis), oh_shape_span(x, axis, x->rank)));
}

static const oh_case flatten_cases[] = {
    {"keeps the first axis", .in = {"2x1x2 = 1 2 3 4"}, .out = {"2x2 = 1 2 3 4"}},
    {"before every axis", "axis=0", {"2x3"}, {"1x6"}},
    {"after every axis", "axis=2", {"2x3"}, {"6x1"}},
    {"any batch", .in = {"$nx2x3"}, .out = {"$nx6"}, .vary = "n=0..4"},
    {"past the rank", "axis=3", {"2x3"}, .fails = "axis 3"},
};

static oh_status flatten_to_vec_plan(oh_call *c) {
    return plan_reshaped(c, OH_SHAPE(oh_tensor_count(&c->in[0])));
}

static const oh_case flatten_to_vec_cases[] = {
    {"a matrix", .in = {"2x2 = 1 2 3 4"}, .out = {"4 = 1 2 3 4"}},
    {"any length", .in = {"1x$nx1"}, .out = {"$n"}, .vary = "n=0..9"},
};

/* Caffe2 lets `dims` repeat an axis. */
static oh_status read_unit_axes(oh_call *c, oh_int_list *axes) {
    if (oh_is_onnx(c)) return oh_read_int_list(c, 1, "axes", OH_MAX_RANK, axes);
    oh_int_list dims;
    OH_TRY(oh_need_int_list(c, OH_NO_INPUT, "dims", OH_MAX_RANK, &dims));
    *axes = (oh_int_list){.given = true};
    for (int i = 0; i < dims.count; i++) {
        bool repeated = false;
        for (int j = 0; j < i; j++) repeated |= dims.item[j] == dims.item[i];
        if (!repeated) axes->item[axes->count++] = dims.item[i];
    }
    return OH_OK;
}

static bool is_listed(const oh_int_list *axes, int axis) {
    for (int i = 0; i < axes->count; i++)
        if (axes->item[i] == axis) return true;
    return false;
}

static oh_status squeeze_plan(oh_call *c) {
    const oh_shape *x = &c->in[0].shape;
    oh_int_list axes;
    OH_TRY(read_unit_axes(c, &axes));
    OH_TRY(oh_check_axes(c, &axes, x->rank));
    oh_shape shape = OH_SCALAR;
    for (int axis = 0; axis < x->rank; axis++) {
        if (axes.count ? !is_listed(&axes, axis) : x->dim[axis] != 1)
            shape.dim[shape.rank++] = x->dim[axis];
        else if (x->dim[axis] != 1)
            return oh_plan_fail(c, "axis %d must have length 1, but has %" PRId64, axis,
                                x->dim[axis]);
    }
    return plan_reshaped(c, shape);
}

static oh_status unsqueeze_plan(oh_call *c) {
    const oh_shape *x = &c->in[0].shape;
    oh_int_list axes;
    OH_TRY(read_unit_axes(c, &axes));
    if (!axes.given) return oh_plan_fail(c, "axes is missing");
    oh_shape shape = {.rank = x->rank + axes.count};
    if (shape.rank > OH_MAX_RANK)
        return oh_plan_fail(c, "the output would have rank %d, but may have at most %d", shape.rank,
                            OH_MAX_RANK);
    OH_TRY(oh_check_axes(c, &axes, shape.rank));
    for (int axis = 0, old = 0; axis < shape.rank; axis++)
        shape.dim[axis] = is_listed(&axes, axis) ? 1 : x->dim[old++];
    return plan_reshaped(c, shape);
}

static const oh_case caffe2_squeeze_cases[] = {
    {"two axes", "dims=[2,0,2]", {"1x2x1x1 = 1 2"}, {"2x1 = 1 2"}},
    {"any shape", "dims=[1]", {"$nx1x$d"}, {"$nx$d"}, .vary = "n=0..3 d=1..4"},
    {"a longer axis", "dims=[0]", {"2x1"}, .fails = "must have length 1"},
};
static const oh_case onnx_squeeze_cases[] = {
    {"every axis of length 1", .in = {"1x2x1 = 1 2"}, .out = {"2 = 1 2"}},
    {"axes as an attribute", "axes=[-1]", {"1x2x1"}, {"1x2"}, .opset = 11},
    {"any shape", .in = {"$nx1x$d", "1:int64 = 1"}, .out = {"$nx$d"}, .vary = "n=0..3 d=1..4"},
};
static const oh_case expand_dims_cases[] = {
    {"two axes", "dims=[3,0]", {"2x1 = 1 2"}, {"1x2x1x1 = 1 2"}},
    {"any shape", "dims=[1]", {"$nx$d"}, {"$nx1x$d"}, .vary = "n=0..3 d=1..4"},
    {"past the rank", "dims=[2]", {"3"}, .fails = "axis 2"},
};
static const oh_case unsqueeze_cases[] = {
    {"axes as an attribute", "axes=[0]", {"scalar:int64 = 7"}, {"1:int64 = 7"}, .opset = 11},
    {"any shape", .in = {"$nx$d", "2:int64 = -1 1"}, .out = {"$nx1x$dx1"}, .vary = "n=0..3 d=1..4"},
    {"a repeated axis", .in = {"3", "2:int64 = 0 -3"}, .fails = "listed twice"},
};

#define RESHAPER(id, type, dialect, plan_function, table, sentence, ...)                           \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = dialect,                                                                       \
        OH_OUTPUTS(1, 1),                                                                          \
        .plan = plan_function,                                                                     \
        OH_CASES(table),                                                                           \
        __VA_ARGS__,                                                                               \
    }

#define COPY_BACK "!ResizeLike(G0 I0) -> D0"
#define VIEW_BACK "!ReshapeLike(G0 S0) -> D0"

RESHAPER(resize_like, "ResizeLike", OH_IN_CAFFE2, like_plan, like_cases,
         "A copy of the first input in the shape of the second.", OH_INPUTS(2, 2),
         .args = "axis", /* Flatten's, whose gradient it is */
         .gradient = COPY_BACK);
RESHAPER(caffe2_flatten, "Flatten", OH_IN_CAFFE2, flatten_plan, flatten_cases,
         "A copy as a matrix, whose columns start at axis.", OH_INPUTS(1, 1), .args = "axis",
         .gradient = COPY_BACK);
RESHAPER(flatten_to_vec, "FlattenToVec", OH_IN_CAFFE2, flatten_to_vec_plan, flatten_to_vec_cases,
         "A copy as a vector.", OH_INPUTS(1, 1), .gradient = COPY_BACK);
RESHAPER(caffe2_squeeze, "Squeeze", OH_IN_CAFFE2, squeeze_plan, caffe2_squeeze_cases,
         "Removes axes of length 1.", OH_INPUTS(1, 1), .args = "dims", .in_place = "0:0",
         .gradient = "ExpandDims(G0) -> D0");
RESHAPER(expand_dims, "ExpandDims", OH_IN_CAFFE2, unsqueeze_plan, expand_dims_cases,
         "Inserts axes of length 1.", OH_INPUTS(1, 1), .args = "dims", .in_place = "0:0",
         .gradient = "Squeeze(G0) -> D0");

RESHAPER(onnx_reshape, "Reshape", OH_IN_ONNX, onnx_reshape_plan, onnx_reshape_cases,
         "A view in a new shape, or a copy where the strides allow none.", OH_INPUTS(1, 2),
         .args = "allowzero shape exported_batch", .gradient = VIEW_BACK);
RESHAPER(reshape_like, "ReshapeLike", OH_IN_ONNX, like_plan, like_cases,
         "Reshape of the first input to the shape of the second.", OH_INPUTS(2, 2),
         .gradient = VIEW_BACK);
RESHAPER(onnx_flatten, "Flatten", OH_IN_ONNX, flatten_plan, flatten_cases,
         "Reshape to a matrix, whose columns start at axis.", OH_INPUTS(1, 1), .args = "axis",
         .gradient = VIEW_BACK);
RESHAPER(onnx_squeeze, "Squeeze", OH_IN_ONNX, squeeze_plan, onnx_squeeze_cases,
         "A view without axes of length 1.", OH_INPUTS(1, 2), .args = "axes",
         .gradient = VIEW_BACK);
RESHAPER(unsqueeze, "Unsqueeze", OH_IN_ONNX, unsqueeze_plan, unsqueeze_cases,
         "A view with new axes of length 1.", OH_INPUTS(1, 2), .args = "axes",
         .gradient = VIEW_BACK);
