#pragma once

#include "harness/op/element.h"

OH_KERNEL(tensor_eye, 1, void *y; oh_dtype dtype; int64_t columns, diagonal;) {
    oh_store_int(a.y, a.dtype, i, i % a.columns - i / a.columns == a.diagonal);
}

/* `time` and `batch` are the strides of those axes. */
OH_KERNEL(tensor_reverse_sequences, 3, const void *x; const int64_t *lengths; void *y; int64_t bytes, steps, sequences, time, batch;) {
    const int64_t step = i / a.time % a.steps, given = a.lengths[i / a.batch % a.sequences];
    const int64_t length = given < a.steps ? given : a.steps;
    oh_move(a.y, i, a.x, step < length ? i + (length - 1 - 2 * step) * a.time : i, a.bytes);
}

/* One item for each element of the update, which is images x ... x steps x inner. What falls
 * outside the cache is dropped. */
OH_KERNEL(tensor_scatter_steps, 3, const void *update; const int64_t *starts; void *y; int64_t bytes, image, length, steps, inner; bool wraps;) {
    const int64_t line = i / a.inner / a.steps, start = a.starts ? a.starts[i / a.image] : 0;
    if (start < 0) return;
    const int64_t at = (a.wraps            ? start % a.length
                        : start < a.length ? start
                                           : a.length) +
                       i / a.inner % a.steps;
    if (at < a.length || a.wraps)
        oh_move(a.y, (line * a.length + at % a.length) * a.inner + i % a.inner, a.update, i,
                a.bytes);
}

/* One item for each pooled element. An index counts through a whole tensor of the shape `indexed`,
 * which may be smaller than `whole`. */
OH_KERNEL(tensor_unpool, 3, void *pooled, *large; const int64_t *indices; int64_t bytes; int rank; int64_t indexed[OH_MAX_RANK], whole[OH_MAX_RANK]; bool gathers;) {
    int64_t rest = a.indices[i], at = 0, stride = 1;
    for (int axis = a.rank - 1; axis >= 0; stride *= a.whole[axis--]) {
        at += rest % a.indexed[axis] * stride;
        rest /= a.indexed[axis];
    }
    if (rest || a.indices[i] < 0) return;
    if (a.gathers)
        oh_move(a.pooled, i, a.large, at, a.bytes);
    else
        oh_move(a.large, at, a.pooled, i, a.bytes);
}
