#include "ops/math/broadcast.h"

/* Shapes are aligned at their last axes. */
static int64_t aligned_dim(const oh_shape *shape, int axis, int rank) {
    const int own = axis - (rank - shape->rank);
    return own < 0 ? 1 : shape->dim[own];
}

oh_status oh_broadcast_into(oh_call *c, oh_shape *result, const oh_shape *shape) {
    oh_shape wider = {.rank = (int)oh_max(result->rank, shape->rank)};
    for (int axis = 0; axis < wider.rank; axis++) {
        const int64_t a = aligned_dim(result, axis, wider.rank);
        const int64_t b = aligned_dim(shape, axis, wider.rank);
        if (a != b && a != 1 && b != 1)
            return oh_plan_fail(c, "shapes %s and %s do not broadcast", oh_shape_text(result).text,
                                oh_shape_text(shape).text);
        wider.dim[axis] = a == 1 ? b : a;
    }
    *result = wider;
    return OH_OK;
}

unsigned oh_repeated_axes(const oh_shape *full, const oh_shape *shape) {
    unsigned axes = 0;
    for (int axis = 0; axis < full->rank; axis++)
        axes |= (unsigned)(aligned_dim(shape, axis, full->rank) != full->dim[axis]) << axis;
    return axes;
}

static int64_t stride_along(const oh_shape *shape, int axis, int rank) {
    if (!shape || aligned_dim(shape, axis, rank) == 1) return 0;
    return oh_shape_span(shape, axis - (rank - shape->rank) + 1, shape->rank);
}

math_walk oh_walk_over(const oh_shape *full, unsigned axes, const oh_shape *first,
                       const oh_shape *second, const oh_shape *third) {
    const oh_shape *const shapes[WALK_TENSORS] = {first, second, third};
    math_walk walk = {.count = 1};
    for (int axis = 0; axis < full->rank; axis++) {
        const int64_t dim = full->dim[axis];
        if (!(axes >> axis & 1) || dim == 1) continue;
        walk.count *= dim;
        int64_t stride[WALK_TENSORS];
        bool joins = walk.rank > 0; /* the axis before, which saves a division for each element */
        for (int t = 0; t < WALK_TENSORS; t++) {
            stride[t] = stride_along(shapes[t], axis, full->rank);
            joins = joins && walk.stride[t][walk.rank - 1] == stride[t] * dim;
        }
        if (!joins) walk.dim[walk.rank++] = 1;
        walk.dim[walk.rank - 1] *= dim;
        for (int t = 0; t < WALK_TENSORS; t++) walk.stride[t][walk.rank - 1] = stride[t];
    }
    return walk;
}

void oh_grad_sum_to(oh_grad *g, int input, int blob) {
    if (!g->wanted[input]) return;
    const int gradient = oh_grad_of_input(g, input);
    oh_grad_add_node(g, "SumToShape", OH_IDS(blob, g->node->inputs[input]), OH_IDS(gradient))
        ->shape_only = 1 << 1;
}
