#pragma once

#include "harness/op/narrow.h"
#include "ops/tensor/elements.h"

OH_KERNEL(tensor_cast, 2, const void *x; void *y; oh_dtype from, to;) {
    tensor_convert(a.y, a.to, a.x, a.from, i);
}

OH_KERNEL(tensor_to_half, 2, const float *x; uint16_t *y; float limit;) {
    const float x = a.x[i];
    a.y[i] = oh_half_from_float(fabsf(x) > a.limit ? copysignf(a.limit, x) : x);
}

/* One item for each OH_NARROW_GROUP elements. `factor` steers the rounding to a power of two. */
OH_KERNEL(tensor_cast_narrow, 2, const void *x; void *y; int64_t count; oh_dtype from, to; double factor; bool saturates;) {
    for (int64_t at = i * OH_NARROW_GROUP; at < (i + 1) * OH_NARROW_GROUP && at < a.count; at++)
        oh_store_any(a.y, a.to, at, oh_load_any(a.x, a.from, at) * a.factor, a.saturates);
}

/* One item for each byte. */
OH_KERNEL(tensor_flip_bits, 2, const uint8_t *x; uint8_t *y;) {
    a.y[i] = (uint8_t)~a.x[i];
}
