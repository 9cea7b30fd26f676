/* Gathering and scattering by a tensor of indices. */
#include "ops/tensor/common.h"
#include "ops/tensor/index_kernels.h"

/* A variant is an index_style, with these. */
enum { STYLES = 3, AXIS_1 = 4 };

static oh_status lay_out_slices(oh_call *c, const oh_shape *data, const oh_shape *indices,
                                index_layout *layout, oh_shape *picked) {
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", (oh_variant(c) & AXIS_1) != 0), data->rank,
                        &layout->axis));
    const int axis = layout->axis;
    layout->length = data->dim[axis];
    layout->inner = oh_shape_span(data, axis + 1, data->rank);
    layout->own_indices = oh_node_int(c->node, "match_outer", 0);
    const int shared = layout->own_indices ? axis : 0;
    if (shared > indices->rank || memcmp(data->dim, indices->dim, shared * sizeof *data->dim) != 0)
        return oh_plan_fail(c, "with match_outer, the indices must have the data's axes before %d",
                            axis);
    layout->picks = oh_shape_span(indices, shared, indices->rank);
    OH_TRY(oh_append_dims(c, picked, data->dim, axis));
    OH_TRY(oh_append_dims(c, picked, indices->dim + shared, indices->rank - shared));
    return oh_append_dims(c, picked, data->dim + axis + 1, data->rank - axis - 1);
}

static oh_status lay_out_elements(oh_call *c, const oh_shape *data, const oh_shape *indices,
                                  index_layout *layout, oh_shape *picked) {
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", 0), data->rank, &layout->axis));
    bool fits = indices->rank == data->rank;
    for (int axis = 0; fits && axis < data->rank; axis++)
        fits = axis == layout->axis || indices->dim[axis] <= data->dim[axis];
    if (!fits) return oh_plan_fail(c, "the indices must have the data's rank, and lie within it");
    layout->length = data->dim[layout->axis];
    layout->rank = data->rank;
    memcpy(layout->dim, indices->dim, sizeof layout->dim);
    oh_shape_strides(data, layout->stride);
    *picked = *indices;
    return OH_OK;
}

static oh_status lay_out_tuples(oh_call *c, const oh_shape *data, const oh_shape *indices,
                                index_layout *layout, oh_shape *picked) {
    const int64_t batch = oh_node_int(c->node, "batch_dims", 0),
                  width = indices->rank ? indices->dim[indices->rank - 1] : -1;
    if (batch < 0 || batch >= indices->rank || width < 1 || batch + width > data->rank ||
        memcmp(data->dim, indices->dim, batch * sizeof *data->dim) != 0)
        return oh_plan_fail(c, "the indices' last axis, or batch_dims, does not suit the data");
    const int end = (int)(batch + width);
    layout->rank = (int)width;
    layout->length = oh_shape_span(data, (int)batch, data->rank);
    layout->inner = oh_shape_span(data, end, data->rank);
    layout->picks = oh_shape_span(indices, (int)batch, indices->rank - 1);
    for (int i = 0; i < width; i++) {
        layout->dim[i] = data->dim[batch + i];
        layout->stride[i] = oh_shape_span(data, (int)batch + i + 1, data->rank);
    }
    OH_TRY(oh_append_dims(c, picked, indices->dim, indices->rank - 1));
    return oh_append_dims(c, picked, data->dim + end, data->rank - end);
}

static oh_status lay_out(oh_call *c, const oh_shape *data, int indices, oh_shape *picked) {
    index_layout *layout = oh_plan_state(c, sizeof *layout);
    *layout = (index_layout){oh_variant(c) & STYLES, c->in[indices].dtype, .inner = 1};
    *picked = OH_SCALAR;
    OH_TRY(oh_expect_index(c, indices, "the indices"));
    return (layout->style == INDEX_SLICES ? lay_out_slices
            : layout->style == INDEX_ELEMENTS
                ? lay_out_elements
                : lay_out_tuples)(c, data, &c->in[indices].shape, layout, picked);
}

/* x[3] is a view in PyTorch, and a Gather of one known index in ONNX. */
static oh_status gather_plan(oh_call *c) {
    oh_shape picked;
    OH_TRY(lay_out(c, &c->in[0].shape, 1, &picked));
    const index_layout *layout = c->state;
    /* Caffe2 lets an empty batch through. */
    oh_plan_output(c, 0, c->in[0].dtype, layout->length || oh_is_onnx(c) ? picked : c->in[0].shape);
    if (layout->style != INDEX_SLICES || !oh_is_onnx(c) || c->in[1].shape.rank || !c->in[1].known)
        return OH_OK;
    const int64_t index = index_value(layout, c->in[1].known, 0, layout->length);
    if (index < 0)
        return oh_plan_fail(c, "the index is outside an axis of %" PRId64, layout->length);
    int64_t stride[OH_MAX_RANK];
    oh_tensor_strides(&c->in[0], stride);
    const int64_t offset = index * stride[layout->axis];
    memmove(stride + layout->axis, stride + layout->axis + 1,
            (picked.rank - layout->axis) * sizeof *stride);
    oh_plan_strided_view(c, 0, 0, picked, stride, offset);
    return OH_OK;
}

static void gather_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, index_gather, oh_tensor_count(&c->out[0]), 8, c->in[0].data, c->in[1].data,
                     c->out[0].data, oh_dtype_bytes(c->in[0].dtype), *(index_layout *)c->state);
}

/* What is added is the input after the indices. */
static oh_status plan_index_add(oh_call *c, oh_shape sums, int indices) {
    oh_shape picked;
    OH_TRY(lay_out(c, &sums, indices, &picked));
    OH_TRY(oh_expect_float(c, indices + 1, "the gradient"));
    oh_plan_output(c, 0, c->in[indices + 1].dtype, sums);
    return oh_expect_shape(c, indices + 1, "the gradient", picked);
}

static void run_index_add(oh_call *c, const oh_tensor *indices, const oh_tensor *values) {
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, index_add, oh_tensor_count(values), values->data, indices->data, c->out[0].data,
              *(index_layout *)c->state);
}

/* Inputs are the data, the indices and dY. */
static oh_status gather_gradient_plan(oh_call *c) {
    return plan_index_add(c, c->in[0].shape, 1);
}

static void gather_gradient_run(oh_call *c) {
    run_index_add(c, &c->in[1], &c->in[2]);
}

/* As many as the third input, the argument or --input has, or else as the indices need. */
static oh_status count_dense_rows(oh_call *c, int64_t *rows) {
    const oh_tensor *indices = &c->in[0], *like = &c->in[2];
    *rows = oh_is_set(like) ? like->shape.dim[0] : oh_node_int(c->node, "output_first_dim", 0);
    if (!*rows && !oh_is_set(like) && c->given[0]) *rows = c->given[0]->shape.dim[0];
    if (*rows || oh_is_set(like) || !oh_tensor_count(indices)) return OH_OK;
    if (!indices->known)
        return oh_plan_fail(c, "its size depends on the indices' values; add --input %s=ROWS",
                            oh_node_output_name(c->graph, c->node));
    int64_t last = 0;
    for (int64_t i = 0; i < oh_tensor_count(indices); i++)
        last = oh_max(last, oh_load_int(indices->known, indices->dtype, i));
    *rows = oh_size_add(last, 1);
    return OH_OK;
}

/* Inputs are the indices and the values. */
static oh_status sparse_to_dense_plan(oh_call *c) {
    const int index_rank = c->in[0].shape.rank;
    const oh_shape *values = &c->in[1].shape;
    OH_TRY(oh_expect_index(c, 0, "the indices"));
    OH_TRY(oh_expect_rank(c, 1, "the values", index_rank, OH_MAX_RANK));
    oh_shape dense = OH_SHAPE(0);
    OH_TRY(count_dense_rows(c, &dense.dim[0]));
    OH_TRY(oh_append_dims(c, &dense, values->dim + index_rank, values->rank - index_rank));
    return plan_index_add(c, dense, 0);
}

static void sparse_to_dense_run(oh_call *c) {
    run_index_add(c, &c->in[0], &c->in[1]);
}

static int reduction_of(const oh_node *node) {
    static const char *const names[] = {"none", "add", "mul", "max", "min"};
    for (int i = 0; i < OH_COUNT(names); i++)
        if (oh_equal(oh_node_string(node, "reduction", "none"), names[i])) return i;
    return -1;
}

static oh_status scatter_plan(oh_call *c) {
    oh_shape picked;
    OH_TRY(lay_out(c, &c->in[0].shape, 1, &picked));
    if (reduction_of(c->node) < 0)
        return oh_plan_fail(c, "reduction must be none, add, mul, max or min");
    if (oh_is_set(&c->in[2])) {
        OH_TRY(oh_expect_dtype(c, 2, "the updates", c->in[0].dtype));
        OH_TRY(oh_expect_shape(c, 2, "the updates", picked));
    }
    return oh_plan_like_input(c);
}

static void scatter_run(oh_call *c) {
    const index_layout *layout = c->state;
    const oh_tensor *y = &c->out[0];
    const int64_t count = oh_tensor_count(&c->in[1]) /
                          (layout->style == INDEX_TUPLES ? layout->rank : 1) * layout->inner;
    const int64_t span = reduction_of(c->node) == INDEX_SET ? 1 : oh_max(count, 1);
    oh_run_copy(c, y->data, c->in[0].data, oh_tensor_bytes(y), OH_WITHIN_DEVICE);
    OH_LAUNCH(c, index_put, count / span, c->in[2].data, c->in[1].data, y->data, y->dtype,
              oh_dtype_bytes(y->dtype), span, reduction_of(c->node), *layout);
}

static oh_status derive_scatter(oh_grad *g) {
    const bool tuples = g->node->op->variant == INDEX_TUPLES;
    if (reduction_of(g->node) > INDEX_ADD)
        return oh_fail(g->err, OH_INVALID, "only the reductions none and add have a gradient");
    oh_grad_emit(g, tuples ? "GatherND(G0 I1) -> D2" : "GatherElements(G0 I1) -> D2");
    if (reduction_of(g->node) == INDEX_ADD)
        oh_grad_pass(g, 0, g->output_grads[0]);
    else
        oh_grad_emit(g, tuples ? "ScatterND(G0 I1) -> D0" : "ScatterElements(G0 I1) -> D0");
    return OH_OK;
}

#define GATHER_ARGS "axis batch_dims dense_gradient match_outer"
#define GRADIENT_OP(id, type, dialect, kind)                                                       \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = "Adds each picked gradient to where it came from.",           \
                              .dialects = OH_IN_##dialect,                                         \
                              OH_INPUTS(3, 3),                                                     \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = GATHER_ARGS,                                                 \
                              .flags = OH_OP_FLOAT32,                                              \
                              .variant = kind,                                                     \
                              .plan = gather_gradient_plan,                                        \
                              .run = gather_gradient_run}
#define GATHER_OPS(id, type, dialect, kind, sentence)                                              \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_##dialect,                                         \
                              OH_INPUTS(2, 2),                                                     \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = GATHER_ARGS,                                                 \
                              .variant = kind,                                                     \
                              .plan = gather_plan,                                                 \
                              .run = gather_run,                                                   \
                              .gradient = type "Gradient(S0 I1 G0) -> D0",                         \
                              OH_CASES(id##_cases)};                                               \
    GRADIENT_OP(id##_gradient, type "Gradient", dialect, kind)
#define SCATTER_OP(id, type, kind, cases, sentence)                                                \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_ONNX,                                              \
                              OH_INPUTS(2, 3),                                                     \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = "axis reduction",                                            \
                              .variant = kind,                                                     \
                              .plan = scatter_plan,                                                \
                              .run = scatter_run,                                                  \
                              .derive = derive_scatter,                                            \
                              OH_CASES(cases)}

static const oh_case gather_cases[] = {
    {"rows, one twice", .in = {"2x2 = 1 2 3 4", "3:int32 = 1 0 1"}, .out = {"3x2 = 3 4 1 2 3 4"}},
    {"for each row", "axis=1 match_outer=1", .in = {"2x2 = 1 2 3 4", "2x1:int32 = 1 0"},
     .out = {"2x1 = 2 3"}},
    {"from no rows", .in = {"0x2", "3:int32 = 1 0 1"}, .out = {"0x2"}},
    {"a view of the last column", "axis=1", .in = {"2x2 = 1 2 3 4", "scalar:int64 = -1"},
     .out = {"2 = 2 4"}, .opset = 13},
};
GATHER_OPS(gather, "Gather", BOTH, INDEX_SLICES, "Picks slices along an axis.");

static const oh_case batch_gather_cases[] = {
    {"columns", .in = {"2x2 = 1 2 3 4", "1:int64 = 1"}, .out = {"2x1 = 2 4"}}};
GATHER_OPS(batch_gather, "BatchGather", CAFFE2, INDEX_SLICES | AXIS_1,
           "Picks slices along axis 1.");

static const oh_case sparse_to_dense_cases[] = {
    {"as many rows as needed", .in = {"3:int32 = 2 0 2", "3x1 = 1 2 4"}, .out = {"3x1 = 2 0 5"}},
    {"as many as asked", "output_first_dim=3", .in = {"1:int32 = 1", "1 = 7"},
     .out = {"3 = 0 7 0"}},
};

const oh_op oh_op_sparse_to_dense = {
    .name = "SparseToDense",
    .doc = "Adds each row of values to the row that its index names.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 1),
    .args = "output_first_dim dense_gradient axis",
    .flags = OH_OP_FLOAT32 | OH_OP_SIZED_BY_DATA,
    .variant = INDEX_SLICES,
    .plan = sparse_to_dense_plan,
    .run = sparse_to_dense_run,
    OH_CASES(sparse_to_dense_cases),
};

static const oh_case gather_elements_cases[] = {
    {"in each row", "axis=1", .in = {"2x2 = 1 2 3 4", "2x1:int64 = 1 0"}, .out = {"2x1 = 2 3"}}};
GATHER_OPS(gather_elements, "GatherElements", ONNX, INDEX_ELEMENTS,
           "Picks an element along an axis for each index.");

static const oh_case gather_nd_cases[] = {
    {"elements", .in = {"2x2 = 1 2 3 4", "2x2:int64 = 1 0 0 1"}, .out = {"2 = 3 2"}},
    {"in a batch", "batch_dims=1", .in = {"2x2 = 1 2 3 4", "2x1:int64 = 1 0"}, .out = {"2 = 2 3"}},
};
GATHER_OPS(gather_nd, "GatherND", ONNX, INDEX_TUPLES, "Picks a slice for each tuple of indices.");

static const oh_case scatter_cases[] = {
    {"sets", "axis=1", .in = {"1x3 = 1 2 3", "1x1:int64 = 2", "1x1 = 9"}, .out = {"1x3 = 1 2 9"}},
    {"adds twice", "reduction=add", .in = {"2 = 1 2", "2:int64 = 0 0", "2 = 3 4"},
     .out = {"2 = 8 2"}},
};
SCATTER_OP(scatter, "Scatter", INDEX_ELEMENTS, scatter_cases, "The older name of ScatterElements.");
SCATTER_OP(scatter_elements, "ScatterElements", INDEX_ELEMENTS, scatter_cases,
           "A copy with an element changed for each index.");

static const oh_case scatter_nd_cases[] = {
    {"a row", .in = {"2x2 = 1 2 3 4", "1x1:int64 = 1", "1x2 = 8 9"}, .out = {"2x2 = 1 2 8 9"}}};
SCATTER_OP(scatter_nd, "ScatterND", INDEX_TUPLES, scatter_nd_cases,
           "A copy with a slice changed for each tuple of indices.");
