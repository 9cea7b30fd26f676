/* ONNX's rarer ways to lay out elements. */
#include "ops/tensor/arrange_kernels.h"
#include "ops/tensor/common.h"

static oh_status eye_plan(oh_call *c) {
    oh_dtype dtype;
    OH_TRY(oh_expect_rank(c, 0, "the input", 2, 2));
    OH_TRY(oh_read_dtype(c, "dtype", c->in[0].dtype, &dtype));
    oh_plan_output(c, 0, dtype, c->in[0].shape);
    return OH_OK;
}

static void eye_run(oh_call *c) {
    const oh_tensor *y = &c->out[0];
    OH_LAUNCH(c, tensor_eye, y->data ? oh_tensor_count(y) : 0, .y = y->data, .dtype = y->dtype,
              .columns = y->shape.dim[1], .diagonal = oh_node_int(c->node, "k", 0));
}

static const oh_case eye_cases[] = {
    {"above the diagonal", "k=1 dtype=7", .in = {"2x3"}, .out = {"2x3:int64 = 0 1 0 0 0 1"}}};

const oh_op oh_op_eye_like = {
    .name = "EyeLike",
    .doc = "A matrix of the input's shape, with ones on a diagonal.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .args = "dtype k",
    .flags = OH_OP_SHAPE_ONLY,
    .plan = eye_plan,
    .run = eye_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(eye_cases),
};

static oh_status reverse_plan(oh_call *c) {
    const int64_t batch = oh_node_int(c->node, "batch_axis", 1);
    if ((batch != 0 && batch != 1) || oh_node_int(c->node, "time_axis", 0) != !batch)
        return oh_plan_fail(c, "of batch_axis and time_axis, one must be 0 and the other 1");
    OH_TRY(oh_expect_rank(c, 0, "the input", 2, OH_MAX_RANK));
    OH_TRY(oh_expect_dtype(c, 1, "the lengths", OH_I64));
    OH_TRY(oh_expect_count(c, 1, "the lengths", c->in[0].shape.dim[batch]));
    return oh_plan_like_input(c);
}

static void reverse_run(oh_call *c) {
    const oh_tensor *y = &c->out[0];
    const int64_t batch = oh_node_int(c->node, "batch_axis", 1);
    int64_t stride[OH_MAX_RANK];
    oh_shape_strides(&y->shape, stride);
    OH_LAUNCH(c, tensor_reverse_sequences, y->data ? oh_tensor_count(y) : 0, .x = c->in[0].data,
              .lengths = c->in[1].data, .y = y->data, .bytes = oh_dtype_bytes(y->dtype),
              .steps = y->shape.dim[!batch], .sequences = y->shape.dim[batch],
              .time = stride[!batch], .batch = stride[batch]);
}

static const oh_case reverse_cases[] = {{"rows", "batch_axis=0 time_axis=1",
                                         .in = {"2x3 = 1 2 3 4 5 6", "2:int64 = 2 3"},
                                         .out = {"2x3 = 2 1 3 6 5 4"}}};

const oh_op oh_op_reverse_sequence = {
    .name = "ReverseSequence",
    .doc = "Reverses each sequence up to its length.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "batch_axis time_axis",
    .plan = reverse_plan,
    .run = reverse_run,
    .gradient = "ReverseSequence(G0 I1) -> D0",
    OH_CASES(reverse_cases),
};

static oh_status center_plan(oh_call *c) {
    const oh_shape *x = &c->in[0].shape;
    oh_int_list sides, axes;
    OH_TRY(oh_need_int_list(c, 1, "shape", x->rank, &sides));
    OH_TRY(oh_read_int_list(c, OH_NO_INPUT, "axes", x->rank, &axes));
    OH_TRY(oh_check_axes(c, &axes, x->rank));
    if (sides.count != (axes.given ? axes.count : x->rank))
        return oh_plan_fail(c, "shape must have a value for each of the axes");
    oh_shape checked = OH_SCALAR, y = *x;
    OH_TRY(oh_append_dims(c, &checked, sides.item, sides.count));
    for (int i = 0; i < sides.count; i++) y.dim[axes.given ? axes.item[i] : i] = sides.item[i];
    oh_plan_output(c, 0, c->in[0].dtype, y);
    return OH_OK;
}

static void center_run(oh_call *c) {
    const oh_tensor *x = &c->in[0], *y = &c->out[0];
    oh_box box = oh_box_dense(x->shape);
    oh_shape_strides(&y->shape, box.to_stride);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const int64_t side = box.shape.dim[axis] = oh_min(x->shape.dim[axis], y->shape.dim[axis]);
        box.from_offset += (x->shape.dim[axis] - side) / 2 * box.from_stride[axis];
        box.to_offset += (y->shape.dim[axis] - side) / 2 * box.to_stride[axis];
    }
    oh_run_zero(c, y->data, oh_tensor_bytes(y));
    oh_run_move(c, y, x, &box);
}

static oh_status derive_center(oh_grad *g) {
    oh_grad_emit(g, "!Shape(S0) -> T0");
    oh_grad_emit(g, "!CenterCropPad(G0 T0) -> D0");
    return OH_OK;
}

static const oh_case center_cases[] = {{"pads the rows and crops the columns",
                                        .in = {"1x4 = 1 2 3 4", "2:int64 = 2 2"},
                                        .out = {"2x2 = 2 3 0 0"}}};

const oh_op oh_op_center_crop_pad = {
    .name = "CenterCropPad",
    .doc = "The middle of the input, cropped or padded with zeros to a shape.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "axes",
    .plan = center_plan,
    .run = center_run,
    .derive = derive_center,
    OH_CASES(center_cases),
};

enum { CACHE, UPDATE, STARTS };

static oh_status scatter_plan(oh_call *c) {
    int *axis = oh_plan_state(c, sizeof *axis);
    oh_shape update = c->in[CACHE].shape;
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", -2), update.rank, axis));
    if (!*axis) return oh_plan_fail(c, "axis 0 is the batch");
    if (!oh_has_word("linear circular", oh_node_string(c->node, "mode", "linear")))
        return oh_plan_fail(c, "mode must be linear or circular");
    update.dim[*axis] = oh_min(update.dim[*axis], c->in[UPDATE].shape.dim[*axis]);
    OH_TRY(oh_expect_shape(c, UPDATE, "the update", update));
    OH_TRY(oh_expect_dtype(c, UPDATE, "the update", c->in[CACHE].dtype));
    if (oh_is_set(&c->in[STARTS])) {
        OH_TRY(oh_expect_dtype(c, STARTS, "write_indices", OH_I64));
        OH_TRY(oh_expect_count(c, STARTS, "write_indices", update.dim[0]));
    }
    return oh_plan_like_input(c);
}

static void scatter_run(oh_call *c) {
    const int axis = *(int *)c->state;
    const oh_tensor *y = &c->out[0], *update = &c->in[UPDATE];
    oh_run_copy(c, y->data, c->in[CACHE].data, oh_tensor_bytes(y), OH_WITHIN_DEVICE);
    OH_LAUNCH(c, tensor_scatter_steps, y->data ? oh_tensor_count(update) : 0,
              .update = update->data, .starts = c->in[STARTS].data, .y = y->data,
              .bytes = oh_dtype_bytes(y->dtype),
              .image = oh_shape_span(&update->shape, 1, y->shape.rank),
              .length = y->shape.dim[axis], .steps = update->shape.dim[axis],
              .inner = oh_shape_span(&y->shape, axis + 1, y->shape.rank),
              .wraps = oh_equal(oh_node_string(c->node, "mode", ""), "circular"));
}

static const oh_case scatter_cases[] = {
    {"round the end", "mode=circular",
     .in = {"2x3x1 = 1 2 3 4 5 6", "2x2x1 = 7 8 9 10", "2:int64 = 0 2"},
     .out = {"2x3x1 = 7 8 3 10 5 9"}},
    {"more than the cache holds", .in = {"1x2x1", "1x3x1"}, .fails = "must be 1x2x1"},
};

const oh_op oh_op_tensor_scatter = {
    .name = "TensorScatter",
    .doc = "A cache of keys or values, with new steps written into it.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 1),
    .args = "axis mode",
    .plan = scatter_plan,
    .run = scatter_run,
    OH_CASES(scatter_cases),
};

enum { POOLED, INDICES, OUTPUT_SHAPE, DY };

/* The least shape that the windows can have come from. */
static oh_status unpooled_shape(oh_call *c, oh_shape *shape) {
    const oh_shape *x = &c->in[POOLED].shape;
    const int rank = x->rank - 2;
    oh_int_list kernel, strides, pads;
    OH_TRY(oh_need_int_list(c, OH_NO_INPUT, "kernel_shape", rank, &kernel));
    OH_TRY(oh_read_int_list(c, OH_NO_INPUT, "strides", rank, &strides));
    OH_TRY(oh_read_int_list(c, OH_NO_INPUT, "pads", 2 * rank, &pads));
    *shape = OH_SHAPE(x->dim[0], x->dim[1]);
    for (int i = 0; i < rank; i++) {
        const int64_t stride = strides.given ? strides.item[i] : 1;
        if (stride < 1 || kernel.item[i] < 1 || pads.item[i] < 0 || pads.item[rank + i] < 0)
            return oh_plan_fail(
                c, "each axis needs a positive kernel and stride, and no negative pad");
        const int64_t side =
            oh_size_add(oh_size_mul(oh_max(x->dim[2 + i] - 1, 0), stride), kernel.item[i]) -
            oh_size_add(pads.item[i], pads.item[rank + i]);
        OH_TRY(oh_append_dims(c, shape, &side, 1));
    }
    return OH_OK;
}

static oh_status unpool_plan(oh_call *c) {
    OH_TRY(oh_expect_float(c, POOLED, "the input"));
    OH_TRY(oh_expect_rank(c, POOLED, "the input", 3, OH_MAX_RANK));
    OH_TRY(oh_expect_dtype(c, INDICES, "the indices", OH_I64));
    OH_TRY(oh_expect_shape(c, INDICES, "the indices", c->in[POOLED].shape));
    oh_shape least, whole = OH_SCALAR;
    oh_int_list given;
    OH_TRY(unpooled_shape(c, &least));
    OH_TRY(oh_read_int_list(c, OUTPUT_SHAPE, "output_shape", least.rank, &given));
    OH_TRY(oh_append_dims(c, &whole, given.given ? given.item : least.dim, least.rank));
    tensor_unpool_args *args = oh_plan_state(c, sizeof *args);
    *args = (tensor_unpool_args){
        .bytes = oh_dtype_bytes(c->in[POOLED].dtype), .rank = whole.rank, .gathers = oh_variant(c)};
    for (int axis = 0; axis < whole.rank; axis++) {
        args->indexed[axis] = oh_max(1, oh_min(least.dim[axis], whole.dim[axis]));
        args->whole[axis] = whole.dim[axis];
    }
    oh_plan_output(c, 0, c->in[POOLED].dtype, args->gathers ? c->in[POOLED].shape : whole);
    if (!args->gathers) return OH_OK;
    OH_TRY(oh_expect_dtype(c, DY, "the output's gradient", c->in[POOLED].dtype));
    return oh_expect_shape(c, DY, "the output's gradient", whole);
}

static void unpool_run(oh_call *c) {
    tensor_unpool_args *args = c->state;
    args->pooled = args->gathers ? c->out[0].data : c->in[POOLED].data;
    args->large = args->gathers ? c->in[DY].data : c->out[0].data;
    args->indices = c->in[INDICES].data;
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    if (args->pooled && args->large)
        oh_launch(c, &tensor_unpool_kernel, oh_tensor_count(&c->in[INDICES]), args->rank, args);
}

static oh_status derive_unpool(oh_grad *g) {
    oh_grad_emit(g, g->node->input_count > OUTPUT_SHAPE ? "MaxUnpoolGradient(S0 I1 I2 G0) -> D0"
                                                        : "MaxUnpoolGradient(S0 I1 _ G0) -> D0");
    return OH_OK;
}

static const oh_case unpool_cases[] = {
    {"a line", "kernel_shape=[2] strides=[2]", .in = {"1x1x2 = 5 6", "1x1x2:int64 = 1 2"},
     .out = {"1x1x4 = 0 5 6 0"}},
    {"a larger output", "kernel_shape=[2]",
     .in = {"1x2x1 = 5 6", "1x2x1:int64 = 1 2", "3:int64 = 1 2 3"}, .out = {"1x2x3 = 0 5 0 6 0 0"}},
};

#define UNPOOL_OP(id, type, backward, sentence, ...)                                               \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_ONNX,                                              \
                              OH_INPUTS(2, 3 + (backward)),                                        \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = "kernel_shape pads strides",                                 \
                              .variant = backward,                                                 \
                              .plan = unpool_plan,                                                 \
                              .run = unpool_run,                                                   \
                              __VA_ARGS__}

UNPOOL_OP(max_unpool, "MaxUnpool", false, "Puts MaxPool's results back where they came from.",
          .derive = derive_unpool, OH_CASES(unpool_cases));
UNPOOL_OP(max_unpool_gradient, "MaxUnpoolGradient", true, "dY at the indices.", OH_NO_CASES);
