#pragma once

#include "ops/tensor/elements.h"

OH_KERNEL(tensor_range, 1, void *y; oh_dtype dtype; double start, step;) {
    oh_store(a.y, a.dtype, i, a.start + (double)i * a.step);
}

/* Unsigned, so that a product may wrap on its way to a sum that is in range. */
OH_KERNEL(tensor_int_range, 1, void *y; oh_dtype dtype; uint64_t start, step;) {
    oh_store_int(a.y, a.dtype, i, (int64_t)(a.start + (uint64_t)i * a.step));
}
