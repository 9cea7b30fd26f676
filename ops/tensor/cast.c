/* The same values in another element type. */
#include "ops/tensor/cast_kernels.h"
#include "ops/tensor/common.h"

static oh_status plan_cast_to(oh_call *c, oh_dtype dtype) {
    const oh_tensor *x = &c->in[0];
    if (oh_dtype_bytes(x->dtype) == 0 || oh_dtype_bytes(dtype) == 0)
        return oh_plan_fail(c, "%s cannot become %s", oh_dtype_name(x->dtype),
                            oh_dtype_name(dtype));
    if (dtype != x->dtype)
        oh_plan_output(c, 0, dtype, x->shape);
    else if (oh_is_onnx(c))
        oh_plan_view(c, 0, 0, x->shape);
    else
        oh_plan_copy(c, 0, 0, x->shape);
    return OH_OK;
}

static oh_status cast_plan(oh_call *c) {
    oh_dtype dtype;
    OH_TRY(oh_read_dtype(c, "to", oh_is_onnx(c) ? OH_UNSET : OH_F32, &dtype));
    return plan_cast_to(c, dtype);
}

/* float8e8m0 is stored by rounding up. After this factor, 2 or 1.5 is the least that becomes 2, as
 * the other modes ask. */
static double rounding_factor(const oh_call *c) {
    const char *mode = oh_node_string(c->node, "round_mode", "up");
    if (c->out[0].dtype != OH_F8_E8M0 || oh_equal(mode, "up")) return 1;
    return (1 + 1e-9) / (oh_equal(mode, "down") ? 2 : 1.5);
}

static void cast_run(oh_call *c) {
    const oh_tensor *x = &c->in[0], *y = &c->out[0];
    if (x->dtype == y->dtype) return;
    if (oh_dtype_is_narrow(x->dtype) || oh_dtype_is_narrow(y->dtype)) {
        OH_LAUNCH_COSTLY(c, tensor_cast_narrow, oh_ceil_div(oh_tensor_count(y), OH_NARROW_GROUP),
                         64, .x = x->data, .y = y->data, .count = oh_tensor_count(y),
                         .from = x->dtype, .to = y->dtype, .factor = rounding_factor(c),
                         .saturates = oh_node_int(c->node, "saturate", 1));
        return;
    }
    OH_LAUNCH(c, tensor_cast, oh_tensor_count(y), .x = x->data, .y = y->data, .from = x->dtype,
              .to = y->dtype);
}

static oh_status cast_derive(oh_grad *g) {
    const int64_t number = oh_node_int(g->node, "to", 0);
    const oh_dtype to = g->node->opset == OH_CAFFE2_OPSET ? oh_dtype_from_caffe2(number)
                                                          : oh_dtype_from_onnx(number);
    const bool is_real = oh_dtype_is_float(to) || (oh_dtype_is_narrow(to) && to < OH_I4);
    if (to == OH_UNSET || is_real) oh_grad_emit(g, "!CastLike(G0 S0) -> D0");
    return OH_OK;
}

static const oh_case cast_cases[] = {
    {"truncates", "to=2", {"3 = 1.9 -1.9 0"}, {"3:int32 = 1 -1 0"}},
    {"to bool", "to=5", {"3 = 0.1 0 -2"}, {"3:bool = 1 0 1"}},
    {"a type by name", "to=int64", {"2:uint8 = 3 255"}, {"2:int64 = 3 255"}},
    {"to float by default", .in = {"2:int32 = 3 -4"}, .out = {"2 = 3 -4"}},
    {"ONNX's numbers", "to=7", {"2 = 3.5 -4"}, {"2:int64 = 3 -4"}, .opset = 13},
    {"the same type", "to=1", {"$nx$d"}, {"$nx$d"}, .vary = "n=0..3 d=1..5", .opset = 13},
    {"any shape", "to=1", {"$nx$d:int32 ~ -9 9"}, {"$nx$d"}, .vary = "n=0..3 d=1..50"},
    {"from float6",
     "to=1",
     {"5:float6e2m3 = 0.125 -1 7.5 2.25 0"},
     {"5 = 0.125 -1 7.5 2.25 0"},
     .opset = 28},
    {"to a power of two",
     "to=24 round_mode=nearest",
     {"3 = 1.4 1.5 4"},
     {"3:float8e8m0 = 1 2 4"},
     .opset = 24},
    {"strings", "to=4", {"2"}, .fails = "not a supported element type"},
};

const oh_op oh_op_cast = {
    .name = "Cast",
    .doc = "The input in another element type; in ONNX a view if it has that type already.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .args = "to from_type saturate round_mode",
    .flags = OH_OP_NARROW_TYPES,
    .plan = cast_plan,
    .run = cast_run,
    .derive = cast_derive,
    OH_CASES(cast_cases),
};

static oh_status cast_like_plan(oh_call *c) {
    return plan_cast_to(c, c->in[1].dtype);
}

static const oh_case cast_like_cases[] = {
    {"takes the type", .in = {"2:int64 = 3 -4", "5"}, .out = {"2 = 3 -4"}, .opset = 15},
    {"the same type", .in = {"$n", "0"}, .out = {"$n"}, .vary = "n=0..9", .opset = 15},
};

const oh_op oh_op_cast_like = {
    .name = "CastLike",
    .doc = "Cast of the first input to the type of the second.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "saturate round_mode",
    .flags = OH_OP_NARROW_TYPES,
    .plan = cast_like_plan,
    .run = cast_run,
    .gradient = "CastLike(G0 S0) -> D0",
    OH_CASES(cast_like_cases),
};

static oh_status bit_cast_plan(oh_call *c) {
    oh_dtype dtype;
    OH_TRY(oh_read_dtype(c, "to", OH_UNSET, &dtype));
    if (oh_dtype_bits(dtype) != oh_dtype_bits(c->in[0].dtype))
        return oh_plan_fail(c, "%s and %s differ in width", oh_dtype_name(c->in[0].dtype),
                            oh_dtype_name(dtype));
    oh_plan_view(c, 0, 0, c->in[0].shape);
    if (oh_wants_output(c, 0)) c->out[0].dtype = dtype;
    return OH_OK;
}

static const oh_case bit_cast_cases[] = {
    {"the bits of 1", "to=6", {"1 = 1"}, {"1:int32 = 1065353216"}},
    {"another width", "to=7", {"1"}, .fails = "differ in width"},
};

const oh_op oh_op_bit_cast = {
    .name = "BitCast",
    .doc = "A view of the same bits as another element type.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .args = "to",
    .plan = bit_cast_plan,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(bit_cast_cases),
};

static oh_status bitwise_not_plan(oh_call *c) {
    if (c->in[0].dtype < OH_I8 || c->in[0].dtype > OH_U64)
        return oh_plan_fail(c, "the input must be integers");
    return oh_plan_like_input(c);
}

static void bitwise_not_run(oh_call *c) {
    OH_LAUNCH(c, tensor_flip_bits, oh_tensor_bytes(&c->out[0]), c->in[0].data, c->out[0].data);
}

static const oh_case bitwise_not_cases[] = {
    {"two's complement", .in = {"2:int32 = 0 -300"}, .out = {"2:int32 = -1 299"}}};

const oh_op oh_op_bitwise_not = {
    .name = "BitwiseNot",
    .doc = "~X.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .plan = bitwise_not_plan,
    .run = bitwise_not_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(bitwise_not_cases),
};

static oh_status float_to_half_plan(oh_call *c) {
    OH_TRY(oh_expect_dtype(c, 0, "the input", OH_F32));
    return plan_cast_to(c, OH_F16);
}

static void float_to_half_run(oh_call *c) {
    const float largest_half = 65504;
    OH_LAUNCH(c, tensor_to_half, oh_tensor_count(&c->out[0]), .x = c->in[0].data,
              .y = c->out[0].data,
              .limit = oh_node_int(c->node, "clip", 0) ? largest_half : INFINITY);
}

/* Finite differences are lost in float16's rounding. */
static const oh_case float_to_half_cases[] = {
    {"rounds", .in = {"2 = 0.5 2049"}, .out = {"2:float16 = 0.5 2048"}, .skip_gradient = true},
    {"clips", "clip=1", {"2 = 1e6 -1e6"}, {"2:float16 = 65504 -65504"}, .skip_gradient = true},
    {"integers", .in = {"2:int32"}, .fails = "must be float32"},
};

const oh_op oh_op_float_to_half = {
    .name = "FloatToHalf",
    .doc = "float32 as float16.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .args = "clip",
    .plan = float_to_half_plan,
    .run = float_to_half_run,
    .gradient = "!HalfToFloat(G0) -> D0",
    OH_CASES(float_to_half_cases),
};

static oh_status half_to_float_plan(oh_call *c) {
    OH_TRY(oh_expect_dtype(c, 0, "the input", OH_F16));
    return plan_cast_to(c, OH_F32);
}

static const oh_case half_to_float_cases[] = {
    {"is exact", .in = {"2:float16 = 0.5 -2048"}, .out = {"2 = 0.5 -2048"}, .skip_gradient = true},
};

const oh_op oh_op_half_to_float = {
    .name = "HalfToFloat",
    .doc = "float16 as float32.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .plan = half_to_float_plan,
    .run = cast_run,
    .gradient = "FloatToHalf(G0) -> D0",
    OH_CASES(half_to_float_cases),
};
