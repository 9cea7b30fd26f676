/* Counts and byte sizes: 64-bit, non-negative, and stuck at OH_SIZE_OVERFLOW once too large. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>

#include "harness/base/error.h"

#define OH_KIB INT64_C(1024)
#define OH_MIB (1024 * OH_KIB)
#define OH_GIB (1024 * OH_MIB)
#define OH_SIZE_OVERFLOW INT64_MAX
/* The largest block or dimension, 64 TiB: far enough below 2^63 for sums of them to be safe. */
#define OH_SIZE_LIMIT (INT64_C(1) << 46)

static inline int64_t oh_size_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? OH_SIZE_OVERFLOW : product;
}

static inline int64_t oh_size_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? OH_SIZE_OVERFLOW : sum;
}

static inline int64_t oh_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b > 0);
}

static inline int64_t oh_round_up(int64_t a, int64_t multiple) {
    return oh_size_mul(oh_ceil_div(a, multiple), multiple);
}

static inline int64_t oh_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t oh_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* Truncates; NaN and anything out of range become OH_SIZE_OVERFLOW. */
static inline int64_t oh_size_from_double(double value) {
    return value > -9e18 && value < 9e18 ? (int64_t)value : OH_SIZE_OVERFLOW;
}

/* Short text returned by value, for use within one expression. */
typedef struct {
    char text[48];
} oh_size_string;

oh_size_string oh_size_text(int64_t bytes);    /* "13.3 MiB" */
oh_size_string oh_grouped_text(int64_t count); /* "11,178" */

/* Reads "11G", "11 GB", "11,178MiB" or plain bytes. Every unit is a power of 1024, as on a
 * card's box and in nvidia-smi. */
oh_status oh_size_parse(const char *text, int64_t *bytes, oh_error *err);
