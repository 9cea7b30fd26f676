#pragma once

#include "harness/op/element.h"

/* Gathers a strided view into a contiguous tensor; one item per element. */
OH_KERNEL(pack_strided, 2, const void *from; void *to; int64_t item_bytes; int rank;
          int64_t dim[OH_MAX_RANK], stride[OH_MAX_RANK];) {
    int64_t rest = i, at = 0;
    for (int axis = a.rank - 1; axis >= 0; axis--) {
        at += rest % a.dim[axis] * a.stride[axis];
        rest /= a.dim[axis];
    }
    oh_move(a.to, i, a.from, at, a.item_bytes);
}

/* What is left of a matrix product over an empty axis. */
OH_KERNEL(scale_rows, 1, float *matrix; int64_t columns, row_length; float factor;) {
    float *item = &a.matrix[i / a.columns * a.row_length + i % a.columns];
    *item = a.factor == 0 ? 0 : *item * a.factor;
}

OH_KERNEL(convert_floats, 2, const void *from; void *to; oh_dtype from_type, to_type;) {
    oh_store(a.to, a.to_type, i, oh_load(a.from, a.from_type, i));
}

/* One item for each element of `total`. */
OH_KERNEL(accumulate_elements, 2, const void *part; void *total; int64_t part_count, total_count;
          oh_dtype part_type, total_type;) {
    double sum = oh_load(a.total, a.total_type, i);
    for (int64_t at = i % a.part_count; at < a.part_count; at += a.total_count)
        sum += oh_load(a.part, a.part_type, at);
    oh_store(a.total, a.total_type, i, sum);
}
