/* Parts of a tensor, and repeats of it, that PyTorch makes without a copy. */
#include "ops/math/broadcast.h"
#include "ops/tensor/common.h"

/* Caffe2's -1 is the end of the axis, and ONNX's the last element. */
static int64_t position_of(const oh_call *c, int64_t given, int64_t length) {
    return given < 0 ? oh_max(given, -OH_SIZE_LIMIT) + length + !oh_is_onnx(c) : given;
}

static void cut_axis(const oh_call *c, oh_box *box, int axis, int64_t start, int64_t end,
                     int64_t step) {
    const int64_t length = box->shape.dim[axis], back = step < 0;
    start = oh_min(oh_max(position_of(c, start, length), 0), length - back);
    end = oh_min(oh_max(position_of(c, end, length), -back), length - back);
    step = oh_min(oh_max(step, -OH_SIZE_LIMIT), OH_SIZE_LIMIT);
    const int64_t count =
        oh_ceil_div(oh_max(back ? start - end : end - start, 0), back ? -step : step);
    box->shape.dim[axis] = count;
    box->from_offset += count ? start * box->from_stride[axis] : 0;
    box->from_stride[axis] *= count > 1 ? step : 1;
}

/* Leaves the move in c->state. Its source is the input as it lies in memory if `as_view`. */
static oh_status plan_cut(oh_call *c, int list_inputs, bool as_view, bool *forwards) {
    static const char *const names[] = {"starts", "ends", "axes", "steps"};
    oh_int_list lists[OH_COUNT(names)], *axes = &lists[2];
    for (int i = 0; i < OH_COUNT(names); i++)
        OH_TRY((i < 2 ? oh_need_int_list : oh_read_int_list)(
            c, i < list_inputs ? i + 1 : OH_NO_INPUT, names[i], OH_MAX_RANK, &lists[i]));
    for (; !axes->given && axes->count < lists[0].count; axes->count++)
        axes->item[axes->count] = axes->count;
    if (lists[1].count != lists[0].count || axes->count != lists[0].count ||
        (lists[3].given && lists[3].count != axes->count))
        return oh_plan_fail(c, "its starts, ends, axes and steps differ in length");
    OH_TRY(oh_check_axes(c, axes, c->in[0].shape.rank));
    oh_box *box = oh_plan_state(c, sizeof *box);
    *box = oh_box_dense(c->in[0].shape);
    if (as_view) oh_tensor_strides(&c->in[0], box->from_stride);
    *forwards = true;
    for (int i = 0; i < axes->count; i++) {
        const int64_t step = lists[3].given ? lists[3].item[i] : 1;
        if (!step) return oh_plan_fail(c, "a step is 0");
        *forwards &= step > 0;
        cut_axis(c, box, (int)axes->item[i], lists[0].item[i], lists[1].item[i], step);
    }
    oh_shape_strides(&box->shape, box->to_stride);
    return OH_OK;
}

static oh_status slice_plan(oh_call *c) {
    bool forwards;
    OH_TRY(plan_cut(c, c->in_count - 1, oh_is_onnx(c), &forwards));
    const oh_box *box = c->state;
    if (oh_is_onnx(c) && forwards) {
        oh_plan_strided_view(c, 0, 0, box->shape, box->from_stride, box->from_offset);
        return OH_OK;
    }
    oh_plan_output(c, 0, c->in[0].dtype, box->shape);
    return plan_cut(c, c->in_count - 1, false, &forwards);
}

static void slice_run(oh_call *c) {
    oh_run_move(c, &c->out[0], &c->in[0], c->state);
}

static oh_status slice_gradient_plan(oh_call *c) {
    bool forwards;
    OH_TRY(plan_cut(c, c->in_count - 2, false, &forwards));
    oh_plan_output(c, 0, c->in[c->in_count - 1].dtype, c->in[0].shape);
    return oh_expect_shape(c, c->in_count - 1, "the gradient", ((oh_box *)c->state)->shape);
}

static void slice_gradient_run(oh_call *c) {
    const oh_box back = oh_box_reversed(c->state);
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    oh_run_move(c, &c->out[0], &c->in[c->in_count - 1], &back);
}

static const oh_case slice_cases[] = {
    {"Caffe2's ends", "starts=[0,1] ends=[-1,-2]", .in = {"1x4 = 1 2 3 4"}, .out = {"1x2 = 2 3"}},
    {"ONNX's ends", .in = {"2x3 = 1 2 3 4 5 6", "1:int64 = 0", "1:int64 = -1", "1:int64 = 1"},
     .out = {"2x2 = 1 2 4 5"}, .opset = 13},
    {"backwards", .in = {"5 = 1 2 3 4 5", "1:int64 = -1", "1:int64 = -9", "", "1:int64 = -2"},
     .out = {"3 = 5 3 1"}, .opset = 13},
};

const oh_op oh_op_slice = {
    .name = "Slice",
    .doc = "A range along some axes.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 5),
    OH_OUTPUTS(1, 1),
    .args = "starts ends axes",
    .plan = slice_plan,
    .run = slice_run,
    .gradient = "SliceGradient(S0 I1 I2 I3 I4 G0) -> D0",
    OH_CASES(slice_cases),
};

const oh_op oh_op_slice_gradient = {
    .name = "SliceGradient",
    .doc = "dY in its place, and zeros round it.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(2, 6),
    OH_OUTPUTS(1, 1),
    .args = "starts ends axes",
    .plan = slice_gradient_plan,
    .run = slice_gradient_run,
};

static oh_status expand_plan(oh_call *c) {
    const oh_shape *x = &c->in[0].shape;
    oh_int_list dims;
    oh_shape shape = OH_SCALAR;
    OH_TRY(oh_need_int_list(c, 1, "shape", OH_MAX_RANK, &dims));
    for (int i = 0; i < dims.count; i++) dims.item[i] = dims.item[i] == -1 ? 1 : dims.item[i];
    OH_TRY(oh_append_dims(c, &shape, dims.item, dims.count));
    OH_TRY(oh_broadcast_into(c, &shape, x));
    int64_t own[OH_MAX_RANK], stride[OH_MAX_RANK] = {0};
    oh_tensor_strides(&c->in[0], own);
    for (int axis = 0; axis < x->rank; axis++)
        stride[shape.rank - x->rank + axis] = x->dim[axis] == 1 ? 0 : own[axis];
    oh_plan_strided_view(c, 0, 0, shape, stride, 0);
    return OH_OK;
}

static oh_status derive_expand(oh_grad *g) {
    oh_grad_sum_to(g, 0, g->output_grads[0]);
    return OH_OK;
}

static const oh_case expand_cases[] = {
    {"both ways", .in = {"2x1 = 1 2", "3:int64 = 2 1 2"}, .out = {"2x2x2 = 1 1 2 2 1 1 2 2"}},
};

const oh_op oh_op_expand = {
    .name = "Expand",
    .doc = "Broadcasts X to a shape.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .plan = expand_plan,
    .derive = derive_expand,
    OH_CASES(expand_cases),
};
