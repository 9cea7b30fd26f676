/* Single elements of any type, for this family's kernels. */
#pragma once

#include "harness/op/element.h"

OH_SHARED bool tensor_is_real(oh_dtype dtype) {
    return dtype == OH_F32 || dtype == OH_F64 || dtype == OH_F16 || dtype == OH_BF16;
}

OH_SHARED void tensor_put_bits(void *to, int64_t i, uint64_t bits, int64_t bytes) {
    switch (bytes) {
    case 1: ((uint8_t *)to)[i] = (uint8_t)bits; break;
    case 2: ((uint16_t *)to)[i] = (uint16_t)bits; break;
    case 4: ((uint32_t *)to)[i] = (uint32_t)bits; break;
    default: ((uint64_t *)to)[i] = bits;
    }
}

/* Integers do not pass through a double, which would round them. */
OH_SHARED void tensor_convert(void *to, oh_dtype to_type, const void *from, oh_dtype from_type,
                              int64_t i) {
    if (tensor_is_real(from_type) || (from_type == OH_U64 && tensor_is_real(to_type)))
        oh_store(to, to_type, i, oh_load(from, from_type, i));
    else
        oh_store_int(to, to_type, i, oh_load_int(from, from_type, i));
}

/* Whether x[i] > y[j]. NaN is above every number, as in PyTorch's sorting. */
OH_SHARED bool tensor_above(const void *x, int64_t i, const void *y, int64_t j, oh_dtype dtype) {
    if (dtype == OH_U64) return ((const uint64_t *)x)[i] > ((const uint64_t *)y)[j];
    if (!tensor_is_real(dtype)) return oh_load_int(x, dtype, i) > oh_load_int(y, dtype, j);
    const double left = oh_load(x, dtype, i), right = oh_load(y, dtype, j);
    return left > right || (isnan(left) && !isnan(right));
}
