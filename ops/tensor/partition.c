#include "ops/tensor/partition.h"

bool oh_parts_are_stacked(const oh_call *c) {
    return oh_node_arg(c->node, "axis") && oh_node_int(c->node, "add_axis", 0);
}

oh_status oh_plan_partition(oh_call *c, int rank, int count, oh_partition **made) {
    oh_partition *p = *made = oh_plan_state(c, sizeof *p);
    p->stacked = oh_parts_are_stacked(c);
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

oh_shape oh_part_shape(const oh_partition *p, int part) {
    oh_shape shape = OH_SCALAR;
    for (int axis = 0; axis < p->whole.rank; axis++)
        if (axis != p->axis || !p->stacked)
            shape.dim[shape.rank++] = axis == p->axis ? p->length[part] : p->whole.dim[axis];
    return shape;
}

void oh_run_move_parts(oh_call *c, const oh_tensor *whole, const oh_tensor *parts, bool joining) {
    const oh_partition *p = c->state;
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

void oh_plan_part_views(oh_call *c, const oh_partition *p) {
    int64_t stride[OH_MAX_RANK], start = 0;
    oh_tensor_strides(&c->in[0], stride);
    for (int i = 0; i < p->count; start += p->length[i++]) {
        const oh_shape shape = oh_part_shape(p, i);
        const int64_t offset = oh_shape_count(&shape) ? start * stride[p->axis] : 0;
        oh_plan_strided_view(c, i, 0, shape, stride, offset);
    }
}
