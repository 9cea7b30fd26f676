#include "ops/tensor/common.h"

#include <strings.h>

#include "ops/tensor/common_kernels.h"

oh_status oh_read_int_list(oh_call *c, int input, const char *name, int capacity,
                           oh_int_list *list) {
    *list = (oh_int_list){.given = true};
    if (input != OH_NO_INPUT && oh_is_set(&c->in[input]))
        return oh_known_ints(c, input, name, list->item, capacity, &list->count);
    const oh_arg *arg = oh_node_arg(c->node, name);
    list->given = arg != NULL;
    if (!arg) return OH_OK;
    if (arg->type != OH_ARG_INTS) return oh_plan_fail(c, "%s must be a list of integers", name);
    if (arg->count > capacity)
        return oh_plan_fail(c, "%s has %d values, but may have at most %d", name, arg->count,
                            capacity);
    list->count = arg->count;
    for (int i = 0; i < arg->count; i++) list->item[i] = arg->ints[i];
    return OH_OK;
}

oh_status oh_need_int_list(oh_call *c, int input, const char *name, int capacity,
                           oh_int_list *list) {
    OH_TRY(oh_read_int_list(c, input, name, capacity, list));
    return list->given ? OH_OK : oh_plan_fail(c, "%s is missing", name);
}

oh_status oh_read_int(oh_call *c, int input, const char *name, int64_t *value) {
    if (!oh_is_set(&c->in[input])) {
        *value = oh_node_int(c->node, name, *value);
        return OH_OK;
    }
    int count;
    OH_TRY(oh_expect_count(c, input, name, 1));
    return oh_known_ints(c, input, name, value, 1, &count);
}

oh_status oh_append_dims(oh_call *c, oh_shape *shape, const int64_t *dims, int count) {
    if (shape->rank + count > OH_MAX_RANK)
        return oh_plan_fail(c, "the output would have rank %d, but may have at most %d",
                            shape->rank + count, OH_MAX_RANK);
    for (int i = 0; i < count; i++) {
        if (dims[i] < 0 || dims[i] > OH_SIZE_LIMIT)
            return oh_plan_fail(c, "a dimension of %" PRId64 " %s", dims[i],
                                dims[i] < 0 ? "is negative" : "overflows");
        shape->dim[shape->rank++] = dims[i];
    }
    return OH_OK;
}

oh_status oh_check_axes(oh_call *c, oh_int_list *axes, int rank) {
    unsigned seen = 0;
    for (int i = 0; i < axes->count; i++) {
        int axis;
        OH_TRY(oh_plan_axis(c, axes->item[i], rank, &axis));
        if (seen >> axis & 1) return oh_plan_fail(c, "axis %d is listed twice", axis);
        seen |= 1u << axis;
        axes->item[i] = axis;
    }
    return OH_OK;
}

static oh_dtype dtype_from_caffe2_name(const char *name) {
    if (strcasecmp(name, "float") == 0) return OH_F32;
    if (strcasecmp(name, "double") == 0) return OH_F64;
    for (oh_dtype dtype = OH_F32; dtype <= OH_BOOL; dtype++)
        if (strcasecmp(name, oh_dtype_name(dtype)) == 0) return dtype;
    return OH_UNSET;
}

oh_status oh_read_dtype(oh_call *c, const char *name, oh_dtype fallback, oh_dtype *dtype) {
    const oh_arg *arg = oh_node_arg(c->node, name);
    *dtype = fallback;
    if (!arg) return fallback != OH_UNSET ? OH_OK : oh_plan_fail(c, "%s is missing", name);
    if (arg->type == OH_ARG_STRING) {
        *dtype = dtype_from_caffe2_name(arg->s);
        if (*dtype != OH_UNSET) return OH_OK;
        return oh_plan_fail(c, "%s='%s' is not a supported element type", name, arg->s);
    }
    const int64_t number = oh_node_int(c->node, name, 0);
    *dtype = oh_is_onnx(c) ? oh_dtype_from_onnx(number) : oh_dtype_from_caffe2(number);
    if (*dtype != OH_UNSET) return OH_OK;
    return oh_plan_fail(c, "%s=%" PRId64 " is not a supported element type", name, number);
}

oh_box oh_box_dense(oh_shape shape) {
    oh_box box = {.shape = shape};
    oh_shape_strides(&shape, box.from_stride);
    oh_shape_strides(&shape, box.to_stride);
    return box;
}

oh_box oh_box_reversed(const oh_box *box) {
    oh_box back = {box->shape, .from_offset = box->to_offset, .to_offset = box->from_offset};
    memcpy(back.from_stride, box->to_stride, sizeof back.from_stride);
    memcpy(back.to_stride, box->from_stride, sizeof back.to_stride);
    return back;
}

/* Drops axes of length 1, and joins neighbours that are contiguous on both sides. */
static void join_axes(const oh_box *box, tensor_move_args *args) {
    for (int axis = 0; axis < box->shape.rank; axis++) {
        const int64_t dim = box->shape.dim[axis];
        if (dim == 1) continue;
        int last = args->rank - 1;
        if (last >= 0 && args->from_stride[last] == dim * box->from_stride[axis] &&
            args->to_stride[last] == dim * box->to_stride[axis]) {
            args->dim[last] *= dim;
        } else {
            last = args->rank++;
            args->dim[last] = dim;
        }
        args->from_stride[last] = box->from_stride[axis];
        args->to_stride[last] = box->to_stride[axis];
    }
}

void oh_run_move(oh_call *c, const oh_tensor *to, const oh_tensor *from, const oh_box *box) {
    const int64_t count = oh_shape_count(&box->shape), item = oh_dtype_bytes(to->dtype);
    if (count == 0 || !to->data || !from->data) return;
    tensor_move_args args = {.from = (const char *)from->data + box->from_offset * item,
                             .to = (char *)to->data + box->to_offset * item,
                             .item_bytes = item,
                             .row = 1};
    join_axes(box, &args);
    /* A CPU is fastest on whole rows, and a GPU on one element for each thread. */
    if (c->device->host_memory && args.rank > 0) {
        args.rank--;
        args.row = args.dim[args.rank];
        args.from_step = args.from_stride[args.rank];
        args.to_step = args.to_stride[args.rank];
    }
    oh_launch(c, &tensor_move_kernel, count / args.row, args.row + args.rank, &args);
}

typedef union {
    uint64_t bits;
    double f64;
    float f32;
    uint32_t u32;
    uint16_t u16;
    uint8_t bytes[8];
} element;

static uint64_t element_bits(const element *value) {
    uint64_t bits;
    memcpy(&bits, value->bytes, sizeof bits);
    return bits;
}

uint64_t oh_bits_of_real(oh_dtype dtype, double value) {
    element stored = {0};
    oh_store(&stored, dtype, 0, value);
    return element_bits(&stored);
}

uint64_t oh_bits_of_int(oh_dtype dtype, int64_t value) {
    element stored = {0};
    oh_store_int(&stored, dtype, 0, value);
    return element_bits(&stored);
}

void oh_run_fill_bits(oh_call *c, const oh_tensor *to, uint64_t bits) {
    if (bits == 0)
        oh_run_zero(c, to->data, oh_tensor_bytes(to));
    else
        OH_LAUNCH(c, tensor_fill, oh_tensor_count(to), .y = to->data, .bits = bits,
                  .item_bytes = oh_dtype_bytes(to->dtype));
}

oh_status oh_derive_unchanged(oh_grad *g) {
    oh_grad_pass(g, 0, g->output_grads[0]);
    return OH_OK;
}

int oh_grad_dims_blob(oh_grad *g, int gradient) {
    if (gradient == OH_NO_BLOB) return OH_NO_BLOB;
    return oh_graph_fresh_blob(
        g->graph, oh_arena_printf(&g->graph->arena, "_%s_dims", oh_graph_name(g->graph, gradient)));
}
