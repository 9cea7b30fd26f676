#include "harness/graph/shape.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/base/text.h"

static const struct {
    const char *name, *other_names;
    int bits, caffe2, onnx; /* 0: that format has no such type */
} dtypes[] = {
    [OH_UNSET] = {"unset", "", 0, 0, 0},
    [OH_F32] = {"float32", "float fp32 f32", 32, 1, 1},
    [OH_F64] = {"float64", "double", 64, 13, 11},
    [OH_F16] = {"float16", "half fp16 f16", 16, 12, 10},
    [OH_BF16] = {"bfloat16", "bf16", 16, 0, 16},
    [OH_I8] = {"int8", "", 8, 7, 3},
    [OH_I16] = {"int16", "", 16, 9, 5},
    [OH_I32] = {"int32", "int", 32, 2, 6},
    [OH_I64] = {"int64", "long", 64, 10, 7},
    [OH_U8] = {"uint8", "byte", 8, 6, 2},
    [OH_U16] = {"uint16", "", 16, 8, 4},
    [OH_U32] = {"uint32", "", 32, 0, 12},
    [OH_U64] = {"uint64", "", 64, 0, 13},
    [OH_BOOL] = {"bool", "", 8, 5, 9},
    [OH_OPAQUE] = {"opaque", "", 0, 0, 0},
    [OH_F8_E4M3] = {"float8e4m3fn", "", 8, 0, 17},
    [OH_F8_E4M3_UZ] = {"float8e4m3fnuz", "", 8, 0, 18},
    [OH_F8_E5M2] = {"float8e5m2", "", 8, 0, 19},
    [OH_F8_E5M2_UZ] = {"float8e5m2fnuz", "", 8, 0, 20},
    [OH_F8_E8M0] = {"float8e8m0", "", 8, 0, 24},
    [OH_F6_E2M3] = {"float6e2m3", "", 6, 0, 27},
    [OH_F6_E3M2] = {"float6e3m2", "", 6, 0, 28},
    [OH_F4_E2M1] = {"float4e2m1", "", 4, 0, 23},
    [OH_I4] = {"int4", "", 4, 0, 22},
    [OH_U4] = {"uint4", "", 4, 0, 21},
    [OH_I2] = {"int2", "", 2, 0, 26},
    [OH_U2] = {"uint2", "", 2, 0, 25},
};

int64_t oh_dtype_bytes(oh_dtype dtype) {
    return (dtypes[dtype].bits + 7) / 8;
}

int oh_dtype_bits(oh_dtype dtype) {
    return dtypes[dtype].bits;
}

int64_t oh_dtype_size(oh_dtype dtype, int64_t count) {
    const int bits = dtypes[dtype].bits;
    if (bits % 8 == 0) return oh_size_mul(count, bits / 8);
    return count / 8 * bits + (count % 8 * bits + 7) / 8;
}

bool oh_dtype_is_narrow(oh_dtype dtype) {
    return dtype > OH_OPAQUE;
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
    for (int i = OH_F32; i < OH_COUNT(dtypes); i++) {
        if (i == OH_OPAQUE) continue;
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
