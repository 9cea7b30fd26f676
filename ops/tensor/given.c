/* Tensors whose values are in the net's file. */
#include <stdlib.h>

#include "ops/tensor/elements.h"
#include "ops/tensor/fill.h"

/* `values` as the file has them: floats, int64 or bytes. Empty if they were stripped. */
static oh_status stored_values(oh_call *c, oh_constant *stored) {
    const oh_arg *arg = oh_node_arg(c->node, "values");
    *stored = (oh_constant){OH_F32, OH_SHAPE(0)};
    if (!arg || oh_node_constant(c->node, "values", stored)) return OH_OK;
    if (arg->type != OH_ARG_STRINGS || arg->count != 1)
        return oh_plan_fail(c, "values must be a list of numbers, or one string of bytes");
    const int64_t length = (int64_t)strlen(arg->strings[0]);
    *stored = (oh_constant){OH_U8, OH_SHAPE(length), OH_STORED_RAW,
                            .bytes = (const uint8_t *)arg->strings[0], .length = length};
    return OH_OK;
}

/* `out` has room for the values as `dtype`, and `as_stored` for them in their own type. */
static oh_status read_converted(const oh_constant *stored, void *as_stored, oh_dtype dtype,
                                void *out, oh_error *err) {
    OH_TRY(oh_constant_read(stored, as_stored, err));
    const int64_t count = oh_shape_count(&stored->shape);
    for (int64_t i = 0; i < count; i++) tensor_convert(out, dtype, as_stored, stored->dtype, i);
    return OH_OK;
}

static oh_status convert_small(oh_call *c, oh_constant *values, oh_dtype dtype) {
    const int64_t count = oh_shape_count(&values->shape), item = oh_dtype_bytes(dtype);
    void *as_stored = oh_arena_alloc(c->arena, (size_t)count, sizeof(int64_t));
    uint8_t *bytes = oh_arena_alloc(c->arena, (size_t)count, (size_t)item);
    OH_TRY(read_converted(values, as_stored, dtype, bytes, c->err));
    *values =
        (oh_constant){dtype, values->shape, OH_STORED_RAW, .bytes = bytes, .length = count * item};
    return OH_OK;
}

static oh_status plan_given(oh_call *c, oh_dtype dtype) {
    oh_shape shape;
    oh_constant values;
    OH_TRY(oh_fill_shape(c, &shape));
    OH_TRY(stored_values(c, &values));
    const int64_t count = oh_shape_count(&values.shape);
    if (count == 0 || values.format == OH_STORED_NOWHERE) {
        oh_plan_constant(c, 0, &(oh_constant){dtype, shape});
        return OH_OK;
    }
    if (count != oh_shape_count(&shape))
        return oh_plan_fail(c, "it has %" PRId64 " values, but shape %s needs %" PRId64, count,
                            oh_shape_text(&shape).text, oh_shape_count(&shape));
    values.shape = shape;
    if (values.dtype != dtype && count <= OH_MAX_KNOWN) OH_TRY(convert_small(c, &values, dtype));
    if (values.dtype == dtype) {
        oh_plan_constant(c, 0, &values);
    } else {
        *(oh_constant *)oh_plan_state(c, sizeof values) = values;
        oh_plan_output(c, 0, dtype, shape);
    }
    return OH_OK;
}

/* Only for many values of another type than the file's, which planning must not read. */
static void given_run(oh_call *c) {
    const oh_constant *stored = c->state;
    const oh_tensor *y = &c->out[0];
    if (!stored || !y->data) return;
    void *as_stored = oh_alloc((size_t)oh_tensor_count(y), (size_t)oh_dtype_bytes(stored->dtype));
    void *converted = oh_alloc((size_t)oh_tensor_bytes(y), 1);
    c->status = read_converted(stored, as_stored, y->dtype, converted, c->err);
    oh_run_copy(c, y->data, converted, oh_tensor_bytes(y), OH_TO_DEVICE);
    free(as_stored);
    free(converted);
}

/* Of the family, only GivenTensorFill reads `dtype`. */
static oh_status given_tensor_fill_plan(oh_call *c) {
    oh_dtype dtype;
    OH_TRY(oh_read_dtype(c, "dtype", OH_F32, &dtype));
    return plan_given(c, dtype);
}

#define TEN_ONES "1,1,1,1,1,1,1,1,1,1,"

static const oh_case given_tensor_fill_cases[] = {
    {"a matrix", "shape=[2,2] values=[1.5,2,3,-4]", .out = {"2x2 = 1.5 2 3 -4"}},
    {"a scalar", "values=[2.5]", .out = {"scalar = 2.5"}},
    {"another type", "shape=[2] values=[1,2] dtype=2", .out = {"2:int32 = 1 2"}},
    {"stripped values", "shape=[$n,40]", .out = {"$nx40"}, .vary = "n=0..4"},
    {"too few values", "shape=[3] values=[1.0,2]", .fails = "has 2 values"},
};
static const oh_case given_tensor_int_fill_cases[] = {
    {"a vector", "shape=[2] values=[-2,2147483647]", .out = {"2:int32 = -2 2147483647"}},
    {"more than planning reads",
     "shape=[71] values=[" TEN_ONES TEN_ONES TEN_ONES TEN_ONES TEN_ONES TEN_ONES TEN_ONES "1]",
     .out = {"71:int32"}},
};
static const oh_case given_tensor_int16_fill_cases[] = {
    {"a vector", "shape=[2] values=[-2,300]", .out = {"2:int16 = -2 300"}},
};
static const oh_case given_tensor_int64_fill_cases[] = {
    {"a vector", "shape=[2] values=[-2,5000000000]", .out = {"2:int64 = -2 5000000000"}},
};
static const oh_case given_tensor_bool_fill_cases[] = {
    {"a vector", "shape=[3] values=[1,0,256]", .out = {"3:bool = 1 0 1"}},
};
static const oh_case given_tensor_double_fill_cases[] = {
    {"a vector", "shape=[2] values=[0.5,-1.25]", .out = {"2:float64 = 0.5 -1.25"}},
};
static const oh_case given_tensor_bytes_fill_cases[] = {
    {"a string", "shape=[2] values=AB", .out = {"2:uint8 = 65 66"}},
};

#define GIVEN_FILL(id, type, sentence)                                                             \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = OH_IN_CAFFE2,                                                                  \
        OH_INPUTS(0, 1),                                                                           \
        OH_OUTPUTS(1, 1),                                                                          \
        .args = OH_FILL_ARGS " values",                                                            \
        .in_place = "0:0",                                                                         \
        .plan = id##_plan,                                                                         \
        .run = given_run,                                                                          \
        .gradient = OH_NO_GRADIENT,                                                                \
        OH_CASES(id##_cases),                                                                      \
    }

#define TYPED_GIVEN_FILL(id, type, dtype, sentence)                                                \
    static oh_status id##_plan(oh_call *c) {                                                       \
        return plan_given(c, dtype);                                                               \
    }                                                                                              \
    GIVEN_FILL(id, type, sentence)

GIVEN_FILL(given_tensor_fill, "GivenTensorFill", "The listed values, as floats by default.");
TYPED_GIVEN_FILL(given_tensor_int_fill, "GivenTensorIntFill", OH_I32,
                 "The listed values, as int32.");
TYPED_GIVEN_FILL(given_tensor_int16_fill, "GivenTensorInt16Fill", OH_I16,
                 "The listed values, as int16.");
TYPED_GIVEN_FILL(given_tensor_int64_fill, "GivenTensorInt64Fill", OH_I64,
                 "The listed values, as int64.");
TYPED_GIVEN_FILL(given_tensor_bool_fill, "GivenTensorBoolFill", OH_BOOL,
                 "The listed values, as bool.");
TYPED_GIVEN_FILL(given_tensor_double_fill, "GivenTensorDoubleFill", OH_F64,
                 "The listed values, as float64.");
TYPED_GIVEN_FILL(given_tensor_bytes_fill, "GivenTensorByteStringToUInt8Fill", OH_U8,
                 "The bytes of a string, as uint8.");

static oh_status constant_plan(oh_call *c) {
    if (c->node->arg_count != 1)
        return oh_plan_fail(c, "it must have exactly one value attribute, but has %d",
                            c->node->arg_count);
    const oh_arg *arg = &c->node->args[0];
    oh_constant value = {.format = OH_STORED_RAW};
    if (arg->type == OH_ARG_INT || arg->type == OH_ARG_FLOAT) {
        const bool whole = arg->type == OH_ARG_INT;
        value.dtype = whole ? OH_I64 : OH_F32;
        value.bytes = whole ? (const uint8_t *)&arg->i : (const uint8_t *)&arg->f;
        value.length = oh_dtype_bytes(value.dtype);
    } else if (arg->type == OH_ARG_STRING || !oh_node_constant(c->node, arg->name, &value) ||
               oh_dtype_bytes(value.dtype) == 0) {
        return oh_plan_fail(c, "%s must hold numbers", arg->name);
    }
    oh_plan_constant(c, 0, &value);
    return OH_OK;
}

static const oh_case constant_cases[] = {
    {"one float", "value_float=1.5", .out = {"scalar = 1.5"}},
    {"one integer", "value_int=-3", .out = {"scalar:int64 = -3"}},
    {"floats", "value_floats=[1.5,2]", .out = {"2 = 1.5 2"}},
    {"integers", "value_ints=[1,2]", .out = {"2:int64 = 1 2"}},
    {"no value", .fails = "exactly one"},
};

const oh_op oh_op_constant = {
    .name = "Constant",
    .doc = "The tensor, list or number in its attribute.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(0, 0),
    OH_OUTPUTS(1, 1),
    .args = "value value_float value_floats value_int value_ints",
    .plan = constant_plan,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(constant_cases),
};
