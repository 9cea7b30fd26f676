#pragma once

#include "ops/tensor/elements.h"

OH_KERNEL(tensor_cast, 2, const void *x; void *y; oh_dtype from, to;) {
    tensor_convert(a.y, a.to, a.x, a.from, i);
}

OH_KERNEL(tensor_to_half, 2, const float *x; uint16_t *y; float limit;) {
    const float x = a.x[i];
    a.y[i] = oh_half_from_float(fabsf(x) > a.limit ? copysignf(a.limit, x) : x);
}
