#pragma once

#include "harness/op/random.h"
#include "ops/tensor/elements.h"

/* `low_at` and `high_at`, if set, replace `low` and `high`. */
OH_KERNEL(tensor_uniform, 3, const void *low_at, *high_at; void *y; oh_dtype dtype; uint64_t seed;
          double low, high;) {
    const double low = a.low_at ? oh_load(a.low_at, a.dtype, 0) : a.low;
    const double high = a.high_at ? oh_load(a.high_at, a.dtype, 0) : a.high;
    const double above_low = tensor_is_real(a.dtype)
                                 ? (high - low) * oh_random_uniform(a.seed, i)
                                 : (double)oh_random_below(a.seed, i, oh_truncate(high - low + 1));
    oh_store(a.y, a.dtype, i, low + above_low);
}

OH_KERNEL(tensor_normal, 1, void *y; oh_dtype dtype; uint64_t seed; float mean, deviation;) {
    oh_store(a.y, a.dtype, i, a.mean + a.deviation * oh_random_normal(a.seed, i));
}

OH_KERNEL(tensor_bernoulli, 2, const void *chance; void *y; oh_dtype chance_type, dtype;
          uint64_t seed;) {
    oh_store_int(a.y, a.dtype, i,
                 oh_random_uniform(a.seed, i) < oh_load(a.chance, a.chance_type, i));
}
