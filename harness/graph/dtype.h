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
} oh_dtype;
