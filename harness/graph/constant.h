/* Tensor values that a file holds. They stay in the file until a real run reads them. */
#pragma once

#include "harness/graph/shape.h"

typedef enum {
    OH_STORED_NOWHERE,  /* the file has only the shape */
    OH_STORED_RAW,      /* little-endian elements, perhaps unaligned */
    OH_STORED_VARINTS,  /* protobuf varints; 16-bit floats as their bits */
    OH_STORED_EXTERNAL, /* raw, in the file `path` from `offset` on */
} oh_storage_format;

typedef struct {
    oh_dtype dtype;
    oh_shape shape;
    oh_storage_format format;
    bool tagged; /* a one-byte protobuf tag precedes each element */
    const uint8_t *bytes;
    int64_t length; /* of `bytes` */
    const char *path;
    int64_t offset;
} oh_constant;

/* Whether oh_constant_read has anything to read. */
bool oh_constant_has_values(const oh_constant *constant);
/* Writes every element to `out`, in the constant's own type. */
oh_status oh_constant_read(const oh_constant *constant, void *out, oh_error *err);
