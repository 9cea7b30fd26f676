/* Shapes and element types. */
#pragma once

#include "harness/base/size.h"
#include "harness/graph/dtype.h"

/* Rank 0 is a scalar, which has one element. */
typedef struct {
    int rank;
    int64_t dim[OH_MAX_RANK];
} oh_shape;

/* OH_SHAPE(n, c, h, w) */
#define OH_SHAPE(...) ((oh_shape){OH_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define OH_SCALAR ((oh_shape){0, {0}})

/* The product of dimensions `from` to `to` - 1; saturates. */
static inline int64_t oh_shape_span(const oh_shape *shape, int from, int to) {
    int64_t count = 1;
    for (int i = from; i < to; i++) count = oh_size_mul(count, shape->dim[i]);
    return count;
}

static inline int64_t oh_shape_count(const oh_shape *shape) {
    return oh_shape_span(shape, 0, shape->rank);
}

bool oh_shape_equal(const oh_shape *a, const oh_shape *b);
/* Row-major strides, in elements. */
void oh_shape_strides(const oh_shape *shape, int64_t stride[OH_MAX_RANK]);

typedef struct {
    char text[OH_MAX_RANK * 21 + 1];
} oh_shape_string;

/* "2x3x224x224" or "scalar". */
oh_shape_string oh_shape_text(const oh_shape *shape);
/* Reads "1x3x224x224", "1,3,224,224", "[1, 3, 224, 224]" or "scalar", with an optional
 * ":int32". `dtype` is OH_UNSET if the text names none. */
oh_status oh_shape_parse(const char *text, oh_shape *shape, oh_dtype *dtype, oh_error *err);

/* Of one element, rounded up. */
int64_t oh_dtype_bytes(oh_dtype dtype);
int oh_dtype_bits(oh_dtype dtype);
/* The bytes of `count` elements; saturates. */
int64_t oh_dtype_size(oh_dtype dtype, int64_t count);
const char *oh_dtype_name(oh_dtype dtype);
/* Not for a narrow type. */
bool oh_dtype_is_float(oh_dtype dtype);
bool oh_dtype_is_narrow(oh_dtype dtype);
/* From the numbers in Caffe2's and ONNX's TensorProto; OH_UNSET where we have no such type. */
oh_dtype oh_dtype_from_caffe2(int64_t number);
oh_dtype oh_dtype_from_onnx(int64_t number);
int oh_dtype_to_caffe2(oh_dtype dtype);
int oh_dtype_to_onnx(oh_dtype dtype);
