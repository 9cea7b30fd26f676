#pragma once

#include "harness/op/narrow.h"

/* A scale and a zero point, and which of their elements goes with each of a tensor's. */
typedef struct {
    const void *scale, *zero; /* either may be absent */
    oh_dtype scale_type, zero_type;
    int64_t length, inner; /* of the axis that they follow, and of those after it */
    int64_t block;         /* 0: one for each place on that axis */
} quant_scheme;

OH_SHARED int64_t quant_position(const quant_scheme *s, int64_t i) {
    const int64_t along = i / s->inner % s->length;
    if (!s->block) return along;
    const int64_t blocks = (s->length - 1) / s->block + 1;
    return (i / s->inner / s->length * blocks + along / s->block) * s->inner + i % s->inner;
}

OH_SHARED double quant_scale(const quant_scheme *s, int64_t at) {
    return s->scale ? oh_load_any(s->scale, s->scale_type, at) : 1;
}

OH_SHARED double quant_zero(const quant_scheme *s, int64_t at) {
    return s->zero ? oh_load_any(s->zero, s->zero_type, at) : 0;
}

/* What a tensor of that float type would hold. */
OH_SHARED double quant_rounded(double value, oh_dtype dtype) {
    if (dtype == OH_F16) return oh_half_to_float(oh_half_from_float((float)value));
    if (dtype == OH_BF16)
        return oh_float_from_bits((uint32_t)oh_bfloat_from_float((float)value) << 16);
    return dtype == OH_F64 ? value : (float)value;
}

/* An integer type has a range. */
typedef struct {
    oh_dtype dtype;
    bool is_integer, saturates;
    double least, most;
} quant_target;

/* One item for each OH_NARROW_GROUP elements. */
OH_KERNEL(quantize, 4, const void *x; void *y; quant_scheme s; int64_t count; oh_dtype x_type, precision; quant_target to;) {
    for (int64_t at = i * OH_NARROW_GROUP; at < (i + 1) * OH_NARROW_GROUP && at < a.count; at++) {
        const int64_t position = quant_position(&a.s, at);
        const double zero = quant_zero(&a.s, position);
        double value =
            quant_rounded(oh_load(a.x, a.x_type, at) / quant_scale(&a.s, position), a.precision);
        if (a.to.is_integer)
            value = fmin(fmax(rint(value) + zero, a.to.least), a.to.most);
        else
            value += zero;
        oh_store_any(a.y, a.to.dtype, at, value, a.to.saturates);
    }
}

OH_KERNEL(dequantize, 4, const void *x; void *y; quant_scheme s; oh_dtype x_type, y_type;) {
    const int64_t position = quant_position(&a.s, i);
    oh_store(a.y, a.y_type, i,
             (oh_load_any(a.x, a.x_type, i) - quant_zero(&a.s, position)) *
                 quant_scale(&a.s, position));
}

/* Item `i` of `parts` finds the least and the greatest of every parts-th element, and of 0. */
OH_KERNEL(quant_extremes, 2, const float *x; float *extremes; int64_t count, parts;) {
    float least = 0, most = 0;
    for (int64_t at = i; at < a.count; at += a.parts)
        least = fminf(least, a.x[at]), most = fmaxf(most, a.x[at]);
    a.extremes[2 * i] = least, a.extremes[2 * i + 1] = most;
}

/* One item: spreads the range over uint8. */
OH_KERNEL(quant_choose_scheme, 3, const float *extremes; float *scale; uint8_t *zero; int64_t count;) {
    float least = 0, most = 0;
    for (int64_t at = 0; at < a.count; at++)
        least = fminf(least, a.extremes[at]), most = fmaxf(most, a.extremes[at]);
    *a.scale = (most > least ? most - least : 1) / UINT8_MAX;
    *a.zero = (uint8_t)fminf(rintf(-least / *a.scale), UINT8_MAX);
}
