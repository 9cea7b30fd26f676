/* Reading and writing one element of any type, in kernels and in host code. */
#pragma once

#include "harness/graph/dtype.h"
#include "harness/op/kernel.h"

OH_SHARED float oh_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

OH_SHARED uint32_t oh_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

OH_SHARED float oh_half_to_float(uint16_t half) {
    const int exponent = half >> 10 & 31, fraction = half & 1023;
    float size = fraction ? NAN : INFINITY;
    if (exponent == 0)
        size = ldexpf((float)fraction, -24);
    else if (exponent < 31)
        size = ldexpf((float)(fraction + 1024), exponent - 25);
    return half >> 15 ? -size : size;
}

/* Rounds to nearest, ties to even. */
OH_SHARED uint16_t oh_half_from_float(float value) {
    const uint32_t sign = oh_float_bits(value) >> 16 & 0x8000;
    const float size = fabsf(value);
    if (isnan(size)) return (uint16_t)(sign | 0x7e00);
    if (size >= 65520.0f) return (uint16_t)(sign | 0x7c00);
    int exponent = (int)(oh_float_bits(size) >> 23) - 127;
    if (exponent < -14) exponent = -14;
    /* The leading 1 of the 11 bits, and any carry, spill into the exponent field. */
    const uint32_t steps = (uint32_t)rintf(ldexpf(size, 10 - exponent));
    return (uint16_t)(sign | (((uint32_t)(exponent + 14) << 10) + steps));
}

OH_SHARED uint16_t oh_bfloat_from_float(float value) {
    const uint32_t bits = oh_float_bits(value);
    return (uint16_t)(isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Truncates; saturates, as CUDA does, where C leaves the result undefined. */
OH_SHARED int64_t oh_truncate(double value) {
    if (isnan(value)) return 0;
    if (fabs(value) >= 9223372036854775808.0) return value > 0 ? INT64_MAX : INT64_MIN;
    return (int64_t)value;
}

/* For integer and bool tensors. */
OH_SHARED int64_t oh_load_int(const void *data, oh_dtype dtype, int64_t i) {
    switch (dtype) {
    case OH_I8: return ((const int8_t *)data)[i];
    case OH_I16: return ((const int16_t *)data)[i];
    case OH_I32: return ((const int32_t *)data)[i];
    case OH_U16: return ((const uint16_t *)data)[i];
    case OH_U32: return ((const uint32_t *)data)[i];
    case OH_U8:
    case OH_BOOL: return ((const uint8_t *)data)[i];
    default: return ((const int64_t *)data)[i];
    }
}

OH_SHARED double oh_load(const void *data, oh_dtype dtype, int64_t i) {
    switch (dtype) {
    case OH_F32: return ((const float *)data)[i];
    case OH_F64: return ((const double *)data)[i];
    case OH_F16: return oh_half_to_float(((const uint16_t *)data)[i]);
    case OH_BF16: return oh_float_from_bits((uint32_t)((const uint16_t *)data)[i] << 16);
    case OH_U64: return (double)((const uint64_t *)data)[i];
    default: return (double)oh_load_int(data, dtype, i);
    }
}

/* For tensors of any type; narrow integers wrap. */
OH_SHARED void oh_store_int(void *data, oh_dtype dtype, int64_t i, int64_t value) {
    switch (dtype) {
    case OH_F32: ((float *)data)[i] = (float)value; break;
    case OH_F64: ((double *)data)[i] = (double)value; break;
    case OH_F16: ((uint16_t *)data)[i] = oh_half_from_float((float)value); break;
    case OH_BF16: ((uint16_t *)data)[i] = oh_bfloat_from_float((float)value); break;
    case OH_BOOL: ((uint8_t *)data)[i] = value != 0; break;
    case OH_I8:
    case OH_U8: ((uint8_t *)data)[i] = (uint8_t)value; break;
    case OH_I16:
    case OH_U16: ((uint16_t *)data)[i] = (uint16_t)value; break;
    case OH_I32:
    case OH_U32: ((uint32_t *)data)[i] = (uint32_t)value; break;
    default: ((int64_t *)data)[i] = value;
    }
}

OH_SHARED void oh_store(void *data, oh_dtype dtype, int64_t i, double value) {
    switch (dtype) {
    case OH_F32: ((float *)data)[i] = (float)value; break;
    case OH_F64: ((double *)data)[i] = value; break;
    case OH_F16: ((uint16_t *)data)[i] = oh_half_from_float((float)value); break;
    case OH_BF16: ((uint16_t *)data)[i] = oh_bfloat_from_float((float)value); break;
    case OH_BOOL: ((uint8_t *)data)[i] = value != 0; break;
    default: oh_store_int(data, dtype, i, oh_truncate(value));
    }
}

/* to[i] = from[j], for elements of `bytes` bytes. */
OH_SHARED void oh_move(void *to, int64_t i, const void *from, int64_t j, int64_t bytes) {
    switch (bytes) {
    case 1: ((uint8_t *)to)[i] = ((const uint8_t *)from)[j]; break;
    case 2: ((uint16_t *)to)[i] = ((const uint16_t *)from)[j]; break;
    case 4: ((uint32_t *)to)[i] = ((const uint32_t *)from)[j]; break;
    default: ((uint64_t *)to)[i] = ((const uint64_t *)from)[j];
    }
}
