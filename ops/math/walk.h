/* The one broadcast engine, which is also the one reduction: a walk over a box of positions, each
 * of which has an offset in up to three tensors. Also compiled by nvcc. */
#pragma once

#include "harness/op/element.h"

enum { WALK_TENSORS = 3 };

typedef struct {
    int rank;
    int64_t count;
    int64_t dim[OH_MAX_RANK], stride[WALK_TENSORS][OH_MAX_RANK];
} math_walk;

typedef struct {
    int64_t at[WALK_TENSORS];
} math_offsets;

/* Adds the offsets of position `i` to `start`. */
OH_SHARED math_offsets math_walk_to(const math_walk *walk, int64_t i, math_offsets start) {
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        const int64_t position = axis ? i % walk->dim[axis] : i;
        if (axis) i /= walk->dim[axis];
        for (int t = 0; t < WALK_TENSORS; t++) start.at[t] += position * walk->stride[t][axis];
    }
    return start;
}

OH_SHARED math_offsets math_walk_at(const math_walk *walk, int64_t i) {
    const math_offsets origin = {{0, 0, 0}};
    return math_walk_to(walk, i, origin);
}
