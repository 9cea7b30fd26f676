#pragma once

#include "harness/op/element.h"
#include "harness/op/random.h"

OH_KERNEL(dropout, 3, const void *x; void *y; uint8_t *mask; oh_dtype dtype; float ratio; uint64_t seed;) {
    const bool kept = oh_random_uniform(a.seed, i) >= a.ratio;
    if (a.y) oh_store(a.y, a.dtype, i, kept ? oh_load(a.x, a.dtype, i) / (1 - a.ratio) : 0);
    if (a.mask) a.mask[i] = kept;
}

OH_KERNEL(dropout_gradient, 3, const void *dy; const uint8_t *mask; void *dx; oh_dtype dtype; float ratio;) {
    oh_store(a.dx, a.dtype, i, a.mask[i] ? oh_load(a.dy, a.dtype, i) / (1 - a.ratio) : 0);
}
