#pragma once

#include "ops/tensor/elements.h"

/* One item moves `row` elements, which lie `from_step` and `to_step` apart. */
OH_KERNEL(tensor_move, 2, const void *from; void *to; int64_t item_bytes, row, from_step, to_step;
          int rank; int64_t dim[OH_MAX_RANK], from_stride[OH_MAX_RANK], to_stride[OH_MAX_RANK];) {
    int64_t rest = i, source = 0, target = 0;
    for (int axis = a.rank - 1; axis >= 0; axis--) {
        const int64_t position = rest % a.dim[axis];
        rest /= a.dim[axis];
        source += position * a.from_stride[axis];
        target += position * a.to_stride[axis];
    }
    if (a.from_step == 1 && a.to_step == 1) {
        memcpy((char *)a.to + target * a.item_bytes, (const char *)a.from + source * a.item_bytes,
               (size_t)(a.row * a.item_bytes));
        return;
    }
    for (int64_t j = 0; j < a.row; j++)
        oh_move(a.to, target + j * a.to_step, a.from, source + j * a.from_step, a.item_bytes);
}

OH_KERNEL(tensor_fill, 1, void *y; uint64_t bits; int64_t item_bytes;) {
    tensor_put_bits(a.y, i, a.bits, a.item_bytes);
}
