#pragma once

#include "ops/tensor/elements.h"

/* One item for each line of outer x length x inner; an insertion sort that keeps `k`. Places past
 * the line's length hold 0, at position -1. `flat` may be absent. */
OH_KERNEL(top_k, 4, const void *x; void *values; int64_t *positions, *flat; oh_dtype dtype; bool largest; int64_t item_bytes, length, inner, k;) {
    const int64_t from = i / a.inner * a.length * a.inner + i % a.inner,
                  to = i / a.inner * a.k * a.inner + i % a.inner;
    for (int64_t j = 0; j < a.length; j++) {
        const int64_t candidate = from + j * a.inner;
        int64_t rank = j < a.k ? j : a.k;
        for (; rank > 0; rank--) {
            const int64_t above = to + (rank - 1) * a.inner;
            if (!(a.largest ? tensor_above(a.x, candidate, a.values, above, a.dtype)
                            : tensor_above(a.values, above, a.x, candidate, a.dtype)))
                break;
            if (rank == a.k) continue;
            oh_move(a.values, above + a.inner, a.values, above, a.item_bytes);
            a.positions[above + a.inner] = a.positions[above];
        }
        if (rank == a.k) continue;
        oh_move(a.values, to + rank * a.inner, a.x, candidate, a.item_bytes);
        a.positions[to + rank * a.inner] = j;
    }
    for (int64_t rank = 0, at = to; rank < a.k; rank++, at += a.inner) {
        if (rank >= a.length) {
            tensor_put_bits(a.values, at, 0, a.item_bytes);
            a.positions[at] = -1;
        }
        if (a.flat) a.flat[at] = rank < a.length ? from + a.positions[at] * a.inner : -1;
    }
}

/* One item for each element of dy. */
OH_KERNEL(top_k_gradient, 3, const void *dy; const int64_t *positions; void *dx; int64_t item_bytes, length, inner, k;) {
    const int64_t position = a.positions[i];
    if (position < 0 || position >= a.length) return;
    oh_move(a.dx, (i / a.inner / a.k * a.length + position) * a.inner + i % a.inner, a.dy, i,
            a.item_bytes);
}

OH_KERNEL(triangle, 2, const void *x; void *y; bool upper; int64_t item_bytes, rows, columns, diagonal;) {
    const int64_t offset = i % a.columns - i / a.columns % a.rows;
    if (a.upper ? offset >= a.diagonal : offset <= a.diagonal)
        oh_move(a.y, i, a.x, i, a.item_bytes);
    else
        tensor_put_bits(a.y, i, 0, a.item_bytes);
}

OH_KERNEL(one_hot, 3, const void *indices, *values; void *y; oh_dtype index_type; int64_t item_bytes, depth, inner;) {
    const int64_t index = oh_truncate(
        oh_load(a.indices, a.index_type, i / a.inner / a.depth * a.inner + i % a.inner));
    oh_move(a.y, i, a.values, (index < 0 ? index + a.depth : index) == i / a.inner % a.depth,
            a.item_bytes);
}
