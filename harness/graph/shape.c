#include "harness/graph/shape.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/base/text.h"

static const struct {
    const char *name, *other_names;
    int bytes, caffe2, onnx; /* 0: that format has no such type */
} dtypes[] = {
    [OH_UNSET] = {"unset", "", 0, 0, 0},         [OH_F32] = {"float32", "float fp32 f32", 4, 1, 1},
    [OH_F64] = {"float64", "double", 8, 13, 11}, [OH_F16] = {"float16", "half fp16 f16", 2, 12, 10},
    [OH_BF16] = {"bfloat16", "bf16", 2, 0, 16},  [OH_I8] = {"int8", "", 1, 7, 3},
    [OH_I16] = {"int16", "", 2, 9, 5},           [OH_I32] = {"int32", "int", 4, 2, 6},
    [OH_I64] = {"int64", "long", 8, 10, 7},      [OH_U8] = {"uint8", "byte", 1, 6, 2},
    [OH_U16] = {"uint16", "", 2, 8, 4},          [OH_U32] = {"uint32", "", 4, 0, 12},
    [OH_U64] = {"uint64", "", 8, 0, 13},         [OH_BOOL] = {"bool", "", 1, 5, 9},
    [OH_OPAQUE] = {"opaque", "", 0, 0, 0},
};

int64_t oh_dtype_bytes(oh_dtype dtype) {
    return dtypes[dtype].bytes;
}

const char *oh_dtype_name(oh_dtype dtype) {
    return dtypes[dtype].name;
}

bool oh_dtype_is_float(oh_dtype dtype) {
    return dtype >= OH_F32 && dtype <= OH_BF16;
}

oh_dtype oh_dtype_from_caffe2(int64_t number) {
    enum { CAFFE2_BYTE = 3 };
    if (number == CAFFE2_BYTE) return OH_U8;
    for (int i = 0; i < OH_COUNT(dtypes); i++)
        if (dtypes[i].caffe2 == number) return (oh_dtype)i;
    return OH_UNSET;
}

oh_dtype oh_dtype_from_onnx(int64_t number) {
    for (int i = 0; i < OH_COUNT(dtypes); i++)
        if (dtypes[i].onnx == number) return (oh_dtype)i;
    return OH_UNSET;
}

int oh_dtype_to_caffe2(oh_dtype dtype) {
    return dtypes[dtype].caffe2;
}

int oh_dtype_to_onnx(oh_dtype dtype) {
    return dtypes[dtype].onnx;
}

bool oh_shape_equal(const oh_shape *a, const oh_shape *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dim[i] != b->dim[i]) return false;
    return true;
}

void oh_shape_strides(const oh_shape *shape, int64_t stride[OH_MAX_RANK]) {
    int64_t step = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        stride[i] = step;
        step = oh_size_mul(step, shape->dim[i]);
    }
}

oh_shape_string oh_shape_text(const oh_shape *shape) {
    oh_shape_string out = {"scalar"};
    size_t used = 0;
    for (int i = 0; i < shape->rank; i++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 i ? "x" : "", shape->dim[i]);
    return out;
}

static oh_status parse_dtype(const char *name, oh_dtype *dtype, oh_error *err) {
    for (int i = OH_F32; i <= OH_BOOL; i++) {
        if (!oh_equal(dtypes[i].name, name) && !oh_has_word(dtypes[i].other_names, name)) continue;
        *dtype = (oh_dtype)i;
        return OH_OK;
    }
    return oh_fail(err, OH_INVALID,
                   "'%s' is not an element type; use float32, float16, int32, int64, uint8 or bool",
                   name);
}

static const char *skip_separator(const char *at) {
    static const char times_sign[] = "\xc3\x97";
    at += strspn(at, " \t");
    if (oh_starts_with(at, times_sign))
        at += strlen(times_sign);
    else if (*at && strchr("xX,*", *at))
        at++;
    return at + strspn(at, " \t");
}

oh_status oh_shape_parse(const char *text, oh_shape *shape, oh_dtype *dtype, oh_error *err) {
    *shape = OH_SCALAR;
    *dtype = OH_UNSET;
    const char *at = text + strspn(text, " \t[(");
    const bool scalar = oh_starts_with(at, "scalar");
    if (scalar) at += strlen("scalar");
    bool dangling = false;
    while (!scalar && isdigit((unsigned char)*at)) {
        if (shape->rank == OH_MAX_RANK)
            return oh_fail(err, OH_INVALID, "'%s' has more than %d dimensions", text, OH_MAX_RANK);
        char *end;
        shape->dim[shape->rank++] = strtoll(at, &end, 10);
        if (shape->dim[shape->rank - 1] > OH_SIZE_LIMIT)
            return oh_fail(err, OH_INVALID, "a dimension of '%s' overflows; use a smaller one",
                           text);
        at = skip_separator(end);
        dangling = at > end && (*end == 'x' || *end == 'X');
    }
    at += strspn(at, " \t])");
    if ((!scalar && shape->rank == 0) || dangling || (*at && *at != ':'))
        return oh_fail(err, OH_INVALID,
                       "'%s' is not a shape; write it like 2x3x224x224, or 2:int32 for labels",
                       text);
    return *at ? parse_dtype(at + 1 + strspn(at + 1, " "), dtype, err) : OH_OK;
}
