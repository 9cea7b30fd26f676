#pragma once

#include "ops/tensor/elements.h"

typedef enum { INDEX_SLICES, INDEX_ELEMENTS, INDEX_TUPLES } index_style;

/* Pairs each element of a picked tensor with one of the data, which is outer x length x inner. */
typedef struct {
    index_style style;
    oh_dtype index_type;
    int64_t length, inner;
    int64_t picks;    /* for each outer position, or for each batch of tuples */
    bool own_indices; /* for each outer position, in place of the same for all */
    int rank, axis;   /* of elements; for tuples, `rank` is their length */
    int64_t dim[OH_MAX_RANK], stride[OH_MAX_RANK];
} index_layout;

/* Negative indices count from the end; -1 if it is outside. */
OH_SHARED int64_t index_value(const index_layout *layout, const void *indices, int64_t at,
                              int64_t length) {
    const int64_t index = oh_load_int(indices, layout->index_type, at);
    return index < -length || index >= length ? -1 : index < 0 ? index + length : index;
}

OH_SHARED int64_t index_source(const index_layout *layout, const void *indices, int64_t i) {
    const int64_t pick = i / layout->inner;
    int64_t source = 0;
    if (layout->style == INDEX_SLICES) {
        const int64_t index = index_value(
            layout, indices, layout->own_indices ? pick : pick % layout->picks, layout->length);
        return index < 0 ? -1
                         : (pick / layout->picks * layout->length + index) * layout->inner +
                               i % layout->inner;
    }
    for (int64_t axis = layout->rank - 1, rest = i; axis >= 0; axis--) {
        int64_t at =
            layout->style == INDEX_TUPLES
                ? index_value(layout, indices, pick * layout->rank + axis, layout->dim[axis])
            : axis == layout->axis ? index_value(layout, indices, i, layout->length)
                                   : rest % layout->dim[axis];
        if (at < 0) return -1;
        source += at * layout->stride[axis];
        rest /= layout->dim[axis];
    }
    return layout->style == INDEX_TUPLES
               ? source + pick / layout->picks * layout->length + i % layout->inner
               : source;
}

/* An index outside the data gives 0. */
OH_KERNEL(index_gather, 3, const void *data, *indices; void *picked; int64_t item_bytes; index_layout layout;) {
    const int64_t source = index_source(&a.layout, a.indices, i);
    if (source >= 0)
        oh_move(a.picked, i, a.data, source, a.item_bytes);
    else
        tensor_put_bits(a.picked, i, 0, a.item_bytes);
}

OH_SCATTER_KERNEL(index_add, 3, const float *picked; const void *indices; float *data; index_layout layout;) {
    const int64_t target = index_source(&a.layout, a.indices, i);
    if (target >= 0) OH_ATOMIC_ADD(&a.data[target], a.picked[i]);
}

typedef enum { INDEX_SET, INDEX_ADD, INDEX_MUL, INDEX_MAX, INDEX_MIN } index_reduction;

/* One item does `span` elements in order. Without `picked` it writes zeros. */
OH_KERNEL(index_put, 3, const void *picked, *indices; void *data; oh_dtype dtype; int64_t item_bytes, span; index_reduction reduction; index_layout layout;) {
    for (int64_t at = i * a.span; at < (i + 1) * a.span; at++) {
        const int64_t target = index_source(&a.layout, a.indices, at);
        if (target < 0) continue;
        const double old = oh_load(a.data, a.dtype, target),
                     value = a.picked ? oh_load(a.picked, a.dtype, at) : 0;
        if (a.reduction == INDEX_SET && a.picked)
            oh_move(a.data, target, a.picked, at, a.item_bytes);
        else
            oh_store(a.data, a.dtype, target,
                     a.reduction == INDEX_SET   ? 0
                     : a.reduction == INDEX_ADD ? old + value
                     : a.reduction == INDEX_MUL ? old * value
                     : a.reduction == INDEX_MAX ? fmax(old, value)
                                                : fmin(old, value));
    }
}
