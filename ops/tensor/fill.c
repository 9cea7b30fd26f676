/* Tensors of one value, or of evenly spaced values. */
#include "ops/tensor/fill.h"

#include "ops/tensor/fill_kernels.h"

oh_status oh_fill_shape(oh_call *c, oh_shape *shape) {
    oh_int_list dims, extra;
    *shape = OH_SCALAR;
    OH_TRY(oh_read_int_list(c, OH_NO_INPUT, "shape", OH_MAX_RANK, &dims));
    OH_TRY(oh_read_int_list(c, OH_NO_INPUT, "extra_shape", OH_MAX_RANK, &extra));
    const bool input_as_shape = oh_node_int(c->node, "input_as_shape", 0) != 0;
    if (!oh_is_set(&c->in[0])) {
        if (extra.count || input_as_shape)
            return oh_plan_fail(c, "extra_shape and input_as_shape need an input");
        return oh_append_dims(c, shape, dims.item, dims.count);
    }
    if (dims.count) return oh_plan_fail(c, "it has both an input and a shape; give only one");
    if (input_as_shape) {
        OH_TRY(oh_read_int_list(c, 0, "the shape", OH_MAX_RANK, &dims));
        OH_TRY(oh_append_dims(c, shape, dims.item, dims.count));
    } else {
        *shape = c->in[0].shape;
    }
    return oh_append_dims(c, shape, extra.item, extra.count);
}

static void keep_bits(oh_call *c, uint64_t bits) {
    *(uint64_t *)oh_plan_state(c, sizeof bits) = bits;
}

static oh_status constant_fill_plan(oh_call *c) {
    const oh_arg *value = oh_node_arg(c->node, "value");
    if (value && value->type != OH_ARG_INT && value->type != OH_ARG_FLOAT)
        return oh_plan_fail(c, "value must be one number");
    const bool whole = value && value->type == OH_ARG_INT;
    oh_dtype dtype;
    oh_shape shape;
    OH_TRY(oh_read_dtype(c, "dtype", whole ? OH_I64 : OH_F32, &dtype));
    OH_TRY(oh_fill_shape(c, &shape));
    if (oh_is_set(&c->in[1])) {
        OH_TRY(oh_expect_count(c, 1, "the value", 1));
        OH_TRY(oh_expect_dtype(c, 1, "the value", dtype));
    }
    keep_bits(c, whole ? oh_bits_of_int(dtype, value->i)
                       : oh_bits_of_real(dtype, oh_node_float(c->node, "value", 0)));
    oh_plan_output(c, 0, dtype, shape);
    return OH_OK;
}

static void constant_fill_run(oh_call *c) {
    if (oh_is_set(&c->in[1])) {
        const oh_box box = {OH_SHAPE(oh_tensor_count(&c->out[0])), .to_stride = {1}};
        oh_run_move(c, &c->out[0], &c->in[1], &box);
    } else {
        oh_run_fill_bits(c, &c->out[0], *(const uint64_t *)c->state);
    }
}

static const oh_case constant_fill_cases[] = {
    {"from a shape", "shape=[2,2] value=1.5", .out = {"2x2 = 1.5 1.5 1.5 1.5"}},
    {"a scalar zero by default", .out = {"scalar = 0"}},
    {"an integer value makes int64", "shape=[2] value=3", .out = {"2:int64 = 3 3"}},
    {"extra shape", "extra_shape=[2] value=7 dtype=2", {"1"}, {"1x2:int32 = 7 7"}},
    {"input as shape", "input_as_shape=1 value=1 dtype=5", {"2:int64 = 1 2"}, {"1x2:bool = 1 1"}},
    {"value from an input", .in = {"3", "1 = 4"}, .out = {"3 = 4 4 4"}},
    {"like any input", "value=2.0", {"$nx$d"}, {"$nx$d"}, .vary = "n=0..3 d=1..5"},
    {"negative dimension", "shape=[2,-1]", .fails = "is negative"},
    {"input and shape", "shape=[2]", {"3"}, .fails = "give only one"},
    {"strings", "shape=[2] dtype=4", .fails = "not a supported element type"},
};

const oh_op oh_op_constant_fill = {
    .name = "ConstantFill",
    .doc = "A tensor of one value.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(0, 2),
    OH_OUTPUTS(1, 1),
    .args = OH_FILL_ARGS " value",
    .in_place = "0:0",
    .plan = constant_fill_plan,
    .run = constant_fill_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(constant_fill_cases),
};

static oh_status constant_of_shape_plan(oh_call *c) {
    oh_int_list dims;
    oh_shape shape = OH_SCALAR;
    OH_TRY(oh_need_int_list(c, 0, "the shape", OH_MAX_RANK, &dims));
    OH_TRY(oh_append_dims(c, &shape, dims.item, dims.count));
    oh_constant value = {.dtype = OH_F32};
    uint64_t bits = 0;
    if (oh_node_arg(c->node, "value")) {
        if (!oh_node_constant(c->node, "value", &value) || oh_shape_count(&value.shape) != 1 ||
            oh_dtype_bytes(value.dtype) == 0)
            return oh_plan_fail(c, "value must be a tensor of one number");
        OH_TRY(oh_constant_read(&value, &bits, c->err));
    }
    keep_bits(c, bits);
    oh_plan_output(c, 0, value.dtype, shape);
    return OH_OK;
}

static const oh_case constant_of_shape_cases[] = {
    {"zeros by default", .in = {"2:int64 = 1 3"}, .out = {"1x3 = 0 0 0"}},
    {"the value's type", "value=[5]", {"1:int64 = 2"}, {"2:int64 = 5 5"}},
    {"any shape", "value=[0.5]", {"2:int64 = $n $d"}, {"$nx$d"}, .vary = "n=0..9 d=1..20"},
    {"two values", "value=[1,2]", {"1:int64 = 2"}, .fails = "one number"},
};

const oh_op oh_op_constant_of_shape = {
    .name = "ConstantOfShape",
    .doc = "A tensor of one value, in the shape that the input lists.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .args = "value",
    .plan = constant_of_shape_plan,
    .run = constant_fill_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(constant_of_shape_cases),
};

static oh_status range_fill_plan(oh_call *c) {
    oh_shape shape;
    OH_TRY(oh_fill_shape(c, &shape));
    oh_plan_output(c, 0, OH_F32, shape);
    return OH_OK;
}

static void range_fill_run(oh_call *c) {
    OH_LAUNCH(c, tensor_range, oh_tensor_count(&c->out[0]), .y = c->out[0].data, .dtype = OH_F32,
              .step = 1);
}

static const oh_case range_fill_cases[] = {
    {"counts", "shape=[2,2]", .out = {"2x2 = 0 1 2 3"}},
    {"like any input", .in = {"$nx$d"}, .out = {"$nx$d"}, .vary = "n=0..3 d=1..5"},
};

const oh_op oh_op_range_fill = {
    .name = "RangeFill",
    .doc = "0, 1, 2 and so on, as floats.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(0, 1),
    OH_OUTPUTS(1, 1),
    .args = "shape extra_shape input_as_shape",
    .in_place = "0:0",
    .plan = range_fill_plan,
    .run = range_fill_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(range_fill_cases),
};

enum { START, LIMIT, DELTA, RANGE_INPUTS };

typedef struct {
    int64_t whole[RANGE_INPUTS];
    double real[RANGE_INPUTS];
} range;

static int64_t int_range_length(const int64_t *bound) {
    const bool rising = bound[DELTA] > 0;
    const int64_t low = bound[rising ? START : LIMIT], high = bound[rising ? LIMIT : START];
    if (high <= low) return 0;
    const uint64_t step = rising ? (uint64_t)bound[DELTA] : 0 - (uint64_t)bound[DELTA];
    const uint64_t length = ((uint64_t)high - (uint64_t)low - 1) / step + 1;
    return length > INT64_MAX ? OH_SIZE_OVERFLOW : (int64_t)length;
}

static oh_status range_plan(oh_call *c) {
    static const char *const roles[] = {"start", "limit", "delta"};
    range *r = oh_plan_state(c, sizeof *r);
    const oh_dtype dtype = c->in[0].dtype;
    for (int i = 0; i < RANGE_INPUTS; i++) {
        int count;
        OH_TRY(oh_expect_dtype(c, i, roles[i], dtype));
        OH_TRY(oh_read_int(c, i, roles[i], &r->whole[i]));
        OH_TRY(oh_known_floats(c, i, roles[i], &r->real[i], 1, &count));
    }
    if (r->real[DELTA] == 0) return oh_plan_fail(c, "delta must not be 0");
    const double steps = ceil((r->real[LIMIT] - r->real[START]) / r->real[DELTA]);
    const int64_t length =
        oh_dtype_is_float(dtype) ? oh_size_from_double(fmax(steps, 0)) : int_range_length(r->whole);
    oh_plan_output(c, 0, dtype, OH_SHAPE(length));
    return OH_OK;
}

static void range_run(oh_call *c) {
    const range *r = c->state;
    const oh_tensor *y = &c->out[0];
    if (oh_dtype_is_float(y->dtype))
        OH_LAUNCH(c, tensor_range, oh_tensor_count(y), .y = y->data, .dtype = y->dtype,
                  .start = r->real[START], .step = r->real[DELTA]);
    else
        OH_LAUNCH(c, tensor_int_range, oh_tensor_count(y), .y = y->data, .dtype = y->dtype,
                  .start = (uint64_t)r->whole[START], .step = (uint64_t)r->whole[DELTA]);
}

static const oh_case range_cases[] = {
    {"floats", .in = {"scalar = 1", "scalar = 2.1", "scalar = 0.5"}, .out = {"3 = 1 1.5 2"}},
    {"falling", .in = {"scalar:int32 = 10", "scalar:int32 = 4", "scalar:int32 = -3"},
     .out = {"2:int32 = 10 7"}},
    {"any length", .in = {"scalar:int64 = 0", "scalar:int64 = $n", "scalar:int64 = 1"},
     .out = {"$n:int64"}, .vary = "n=0..200"},
    {"no step", .in = {"scalar = 1", "scalar = 2", "scalar = 0"}, .fails = "must not be 0"},
};

const oh_op oh_op_range = {
    .name = "Range",
    .doc = "From start up to limit, in steps of delta.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .plan = range_plan,
    .run = range_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(range_cases),
};
