/* Element types and the largest rank. Also compiled by nvcc, as part of every kernel. */
#pragma once

enum { OH_MAX_RANK = 8 };

typedef enum {
    OH_UNSET, /* no tensor: an absent input, or an output that is never written */
    OH_F32,
    OH_F64,
    OH_F16,
    OH_BF16,
    OH_I8,
    OH_I16,
    OH_I32,
    OH_I64,
    OH_U8,
    OH_U16,
    OH_U32,
    OH_U64,
    OH_BOOL,   /* one byte, 0 or 1 */
    OH_OPAQUE, /* a mutex, queue or reader: takes no device memory */
    /* Narrow types, which only quantised models have: see harness/op/narrow.h. */
    OH_F8_E4M3,
    OH_F8_E4M3_UZ,
    OH_F8_E5M2,
    OH_F8_E5M2_UZ,
    OH_F8_E8M0,
    /* These share bytes, from the lowest bit on. */
    OH_F6_E2M3,
    OH_F6_E3M2,
    OH_F4_E2M1,
    OH_I4,
    OH_U4,
    OH_I2,
    OH_U2,
} oh_dtype;
