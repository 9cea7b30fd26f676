/* Elements of the narrow types: floats of 8 bits or fewer, and integers that share bytes. Apart
 * from element.h, so that the kernels that never meet them stay small. */
#pragma once

#include "harness/op/element.h"

typedef enum {
    OH_NARROW_UNSIGNED,
    OH_NARROW_SIGNED,
    OH_NARROW_POWER,       /* of two: an exponent alone */
    OH_NARROW_FINITE,      /* every code is a number */
    OH_NARROW_LAST_IS_NAN, /* no infinity */
    OH_NARROW_MINUS_ZERO_IS_NAN,
    OH_NARROW_IEEE,
} oh_narrow_family;

typedef struct {
    oh_narrow_family family;
    int bits, fraction_bits, bias;
} oh_narrow_format;

/* From the tables in ONNX's pages on float8, float6, float4, int4 and int2. */
OH_SHARED oh_narrow_format oh_narrow_format_of(oh_dtype dtype) {
    const oh_narrow_format formats[] = {
        {OH_NARROW_LAST_IS_NAN, 8, 3, 7}, {OH_NARROW_MINUS_ZERO_IS_NAN, 8, 3, 8},
        {OH_NARROW_IEEE, 8, 2, 15},       {OH_NARROW_MINUS_ZERO_IS_NAN, 8, 2, 16},
        {OH_NARROW_POWER, 8, 0, 127},     {OH_NARROW_FINITE, 6, 3, 1},
        {OH_NARROW_FINITE, 6, 2, 3},      {OH_NARROW_FINITE, 4, 1, 1},
        {OH_NARROW_SIGNED, 4, 0, 0},      {OH_NARROW_UNSIGNED, 4, 0, 0},
        {OH_NARROW_SIGNED, 2, 0, 0},      {OH_NARROW_UNSIGNED, 2, 0, 0}};
    return formats[dtype - OH_F8_E4M3];
}

/* The code of the largest finite float. */
OH_SHARED int oh_narrow_largest(oh_narrow_format f) {
    const int ones = (1 << (f.bits - 1)) - 1;
    if (f.family == OH_NARROW_IEEE) return ones - (1 << f.fraction_bits);
    return f.family == OH_NARROW_LAST_IS_NAN ? ones - 1 : ones;
}

OH_SHARED double oh_narrow_decode(oh_narrow_format f, int code) {
    const int sign = 1 << (f.bits - 1), size = code & (sign - 1), one = 1 << f.fraction_bits;
    if (f.family == OH_NARROW_UNSIGNED) return code;
    if (f.family == OH_NARROW_SIGNED) return size - (code & sign);
    if (f.family == OH_NARROW_POWER) return code == UINT8_MAX ? NAN : ldexp(1.0, code - f.bias);
    if (f.family == OH_NARROW_MINUS_ZERO_IS_NAN && code == sign) return NAN;
    const int exponent = size / one ? size / one : 1;
    double value =
        ldexp((double)(size - (exponent - 1) * one), exponent - f.bias - f.fraction_bits);
    if (size > oh_narrow_largest(f)) value = size % one ? NAN : INFINITY;
    return code & sign ? -value : value;
}

/* Rounds up. */
OH_SHARED int oh_narrow_encode_power(oh_narrow_format f, double value, bool saturates) {
    if (isnan(value)) return UINT8_MAX;
    const double code = ceil(log2(fabs(value))) + f.bias;
    if (!saturates && (code < 0 || code >= UINT8_MAX)) return UINT8_MAX;
    return (int)fmin(fmax(code, 0.0), UINT8_MAX - 1.0);
}

/* Floats round to nearest, ties to even. Integers truncate and wrap. */
OH_SHARED int oh_narrow_encode(oh_narrow_format f, double value, bool saturates) {
    if (f.family <= OH_NARROW_SIGNED) return (int)(oh_truncate(value) & ((1 << f.bits) - 1));
    if (f.family == OH_NARROW_POWER) return oh_narrow_encode_power(f, value, saturates);
    const int top = 1 << (f.bits - 1), sign = signbit(value) ? top : 0;
    const bool one_zero = f.family == OH_NARROW_MINUS_ZERO_IS_NAN;
    if (isnan(value)) return one_zero || f.family == OH_NARROW_FINITE ? top : top - 1;
    const double size = fmin(fabs(value), (double)FLT_MAX);
    const int exponent = size < ldexp(1.0, 1 - f.bias) ? 1 - f.bias : ilogb(size);
    /* The leading 1, and any carry, spill into the exponent field. */
    const int code = ((exponent + f.bias - 1) << f.fraction_bits) +
                     (int)rint(ldexp(size, f.fraction_bits - exponent));
    if (code <= oh_narrow_largest(f)) return one_zero && !code ? 0 : sign | code;
    if (saturates || f.family == OH_NARROW_FINITE) return sign | oh_narrow_largest(f);
    return one_zero ? top : sign | (oh_narrow_largest(f) + 1);
}

/* For tensors of any type. */
OH_SHARED double oh_load_any(const void *data, oh_dtype dtype, int64_t i) {
    if (dtype <= OH_OPAQUE) return oh_load(data, dtype, i);
    const oh_narrow_format f = oh_narrow_format_of(dtype);
    const uint8_t *byte = (const uint8_t *)data + i * f.bits / 8;
    const int shift = (int)(i * f.bits % 8);
    const int word = byte[0] | (shift + f.bits > 8 ? byte[1] << 8 : 0);
    return oh_narrow_decode(f, word >> shift & ((1 << f.bits) - 1));
}

/* So many elements of any type fill whole bytes. */
enum { OH_NARROW_GROUP = 4 };

/* The elements of a group must be stored in order, by one work item. */
OH_SHARED void oh_store_any(void *data, oh_dtype dtype, int64_t i, double value, bool saturates) {
    if (dtype <= OH_OPAQUE) {
        oh_store(data, dtype, i, value);
        return;
    }
    const oh_narrow_format f = oh_narrow_format_of(dtype);
    uint8_t *byte = (uint8_t *)data + i * f.bits / 8;
    const int shift = (int)(i * f.bits % 8), word = oh_narrow_encode(f, value, saturates) << shift;
    byte[0] = (uint8_t)(shift ? byte[0] | word : word);
    if (shift + f.bits > 8) byte[1] = (uint8_t)(word >> 8);
}
