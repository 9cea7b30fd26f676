/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. */
#include "ops/quant/linear.h"

static oh_tensor input_or_unset(const oh_call *c, int input) {
    return input == OH_NO_INPUT ? (oh_tensor){0} : c->in[input];
}

oh_status oh_quant_plan_scheme(oh_call *c, oh_quant_inputs inputs, const oh_shape *shape,
                               quant_scheme *scheme) {
    const oh_tensor scale = input_or_unset(c, inputs.scale), zero = input_or_unset(c, inputs.zero);
    const oh_tensor *given = oh_is_set(&scale) ? &scale : &zero;
    *scheme =
        (quant_scheme){.scale_type = scale.dtype, .zero_type = zero.dtype, .length = 1, .inner = 1};
    if (scale.dtype == OH_OPAQUE || zero.dtype == OH_OPAQUE)
        return oh_plan_fail(c, "a scale and a zero point must be tensors");
    if (oh_is_set(&zero))
        OH_TRY(oh_expect_count(c, inputs.zero, "the zero point", oh_tensor_count(given)));
    if (!oh_is_set(given) || oh_tensor_count(given) == 1) return OH_OK;
    int axis;
    OH_TRY(oh_plan_axis(c, inputs.axis, shape->rank, &axis));
    scheme->length = shape->dim[axis];
    scheme->inner = oh_shape_span(shape, axis + 1, shape->rank);
    scheme->block = oh_max(0, oh_min(inputs.block, OH_SIZE_LIMIT));
    const int input = oh_is_set(&scale) ? inputs.scale : inputs.zero;
    const char *role = oh_is_set(&scale) ? "the scale" : "the zero point";
    if (!scheme->block) return oh_expect_count(c, input, role, scheme->length);
    oh_shape blocks = *shape;
    blocks.dim[axis] = oh_ceil_div(scheme->length, scheme->block);
    return oh_expect_shape(c, input, role, blocks);
}

quant_scheme oh_quant_bind(const oh_call *c, oh_quant_inputs inputs, quant_scheme scheme) {
    scheme.scale = input_or_unset(c, inputs.scale).data;
    scheme.zero = input_or_unset(c, inputs.zero).data;
    return scheme;
}

oh_status oh_quant_expect_type(oh_call *c, oh_dtype dtype, const char *role) {
    const bool integer = dtype >= OH_I8 && dtype <= OH_U32 && dtype != OH_I64;
    if (integer || oh_dtype_is_narrow(dtype)) return OH_OK;
    return oh_plan_fail(c, "%s must have a quantised type, such as int8, but is %s", role,
                        oh_dtype_name(dtype));
}

static quant_target target_of(const oh_call *c, oh_dtype dtype) {
    const double values = ldexp(1, oh_dtype_bits(dtype));
    const bool is_signed = (dtype >= OH_I8 && dtype <= OH_I64) || dtype == OH_I4 || dtype == OH_I2;
    const double least = is_signed ? -values / 2 : 0;
    return (quant_target){.dtype = dtype,
                          .is_integer = !oh_dtype_is_narrow(dtype) || dtype >= OH_I4,
                          .saturates = oh_node_int(c->node, "saturate", 1),
                          .least = least,
                          .most = least + values - 1};
}

void oh_run_quantize(oh_call *c, const oh_tensor *x, quant_scheme scheme, oh_dtype precision,
                     const oh_tensor *y) {
    const int64_t count = oh_tensor_count(y);
    OH_LAUNCH_COSTLY(c, quantize, oh_ceil_div(count, OH_NARROW_GROUP), 64, .x = x->data,
                     .y = y->data, .s = scheme, .count = count, .x_type = x->dtype,
                     .precision = precision, .to = target_of(c, y->dtype));
}

void oh_run_dequantize(oh_call *c, const oh_tensor *x, quant_scheme scheme, const oh_tensor *y) {
    OH_LAUNCH_COSTLY(c, dequantize, oh_tensor_count(y), 16, .x = x->data, .y = y->data, .s = scheme,
                     .x_type = x->dtype, .y_type = y->dtype);
}

enum { X, SCALE, ZERO };

static oh_quant_inputs own_inputs(const oh_call *c) {
    return (oh_quant_inputs){.scale = SCALE,
                             .zero = ZERO,
                             .axis = oh_node_int(c->node, "axis", 1),
                             .block = oh_node_int(c->node, "block_size", 0)};
}

static oh_status plan_own_scheme(oh_call *c) {
    return oh_quant_plan_scheme(c, own_inputs(c), &c->in[X].shape,
                                oh_plan_state(c, sizeof(quant_scheme)));
}

static quant_scheme own_scheme(const oh_call *c) {
    return oh_quant_bind(c, own_inputs(c), *(quant_scheme *)c->state);
}

/* 0 is ONNX's "not given". */
static oh_status read_type(oh_call *c, const char *name, oh_dtype fallback, oh_dtype *dtype) {
    *dtype = fallback;
    return oh_node_int(c->node, name, 0) ? oh_read_dtype(c, name, fallback, dtype) : OH_OK;
}

static oh_status quantize_plan(oh_call *c) {
    oh_dtype dtype;
    if (c->in[X].dtype != OH_I32) OH_TRY(oh_expect_float(c, X, "the input"));
    OH_TRY(
        read_type(c, "output_dtype", oh_is_set(&c->in[ZERO]) ? c->in[ZERO].dtype : OH_U8, &dtype));
    OH_TRY(oh_quant_expect_type(c, dtype, "the output"));
    oh_plan_output(c, 0, dtype, c->in[X].shape);
    return plan_own_scheme(c);
}

static void quantize_run(oh_call *c) {
    const oh_dtype asked = oh_dtype_from_onnx(oh_node_int(c->node, "precision", 0));
    oh_run_quantize(c, &c->in[X], own_scheme(c), asked ? asked : c->in[SCALE].dtype, &c->out[0]);
}

static const oh_case quantize_cases[] = {
    {"ties go to even, and the ends saturate",
     .in = {"5 = 1 3 5 -999 999", "1 = 2", "1:uint8 = 10"}, .out = {"5:uint8 = 10 12 12 0 255"}},
    {"blocks of int4", "output_dtype=22 block_size=2", .in = {"1x3 = -9 3 30", "1x2 = 1 10"},
     .out = {"1x3:int4 = -8 3 3"}},
    {"float8 has 3 bits of fraction", "output_dtype=17", .in = {"3 = 17 19 1000", "1 = 1"},
     .out = {"3:float8e4m3fn = 16 20 448"}},
    {"a scale for another axis", .in = {"2x3", "2"}, .fails = "must have 3 elements"},
};

const oh_op oh_op_quantize_linear = {
    .name = "QuantizeLinear",
    .doc = "X / scale + zero point, rounded and saturated; by tensor, axis or block.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 1),
    .args = "axis block_size output_dtype precision saturate",
    .flags = OH_OP_NARROW_TYPES,
    .buffer_inputs = 1 << SCALE,
    .plan = quantize_plan,
    .run = quantize_run,
    OH_CASES(quantize_cases),
};

static oh_status dequantize_plan(oh_call *c) {
    const oh_dtype scale = c->in[SCALE].dtype;
    oh_dtype dtype;
    OH_TRY(oh_quant_expect_type(c, c->in[X].dtype, "the input"));
    OH_TRY(read_type(c, "output_dtype", oh_dtype_is_float(scale) ? scale : OH_F32, &dtype));
    if (!oh_dtype_is_float(dtype)) return oh_plan_fail(c, "output_dtype must be a float type");
    oh_plan_output(c, 0, dtype, c->in[X].shape);
    return plan_own_scheme(c);
}

static void dequantize_run(oh_call *c) {
    oh_run_dequantize(c, &c->in[X], own_scheme(c), &c->out[0]);
}

static const oh_case dequantize_cases[] = {
    {"by row", "axis=0", .in = {"2x2:int8 = -1 3 0 5", "2 = 0.5 2", "2:int8 = 1 0"},
     .out = {"2x2 = -1 1 0 10"}},
    {"two values in a byte", .in = {"3:uint4 = 0 15 9", "1 = 2", "1:uint4 = 8"},
     .out = {"3 = -16 14 2"}},
    {"floats", .in = {"2", "1"}, .fails = "quantised type"},
};

/* Its scale is a buffer, so that a net with quantised weights trains its other ones. */
const oh_op oh_op_dequantize_linear = {
    .name = "DequantizeLinear",
    .doc = "(X - zero point) * scale; by tensor, axis or block.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 1),
    .args = "axis block_size output_dtype",
    .flags = OH_OP_NARROW_TYPES,
    .buffer_inputs = 1 << SCALE,
    .plan = dequantize_plan,
    .run = dequantize_run,
    OH_CASES(dequantize_cases),
};

static oh_status dynamic_plan(oh_call *c) {
    OH_TRY(oh_expect_dtype(c, X, "the input", OH_F32));
    oh_plan_output(c, X, OH_U8, c->in[X].shape);
    oh_plan_output(c, SCALE, OH_F32, OH_SCALAR);
    oh_plan_output(c, ZERO, OH_U8, OH_SCALAR);
    return OH_OK;
}

static void dynamic_run(oh_call *c) {
    enum { MOST_PARTS = 1024 };
    const int64_t count = oh_tensor_count(&c->in[X]), parts = oh_min(count, MOST_PARTS);
    float *extremes = oh_run_temp(c, 2 * parts * (int64_t)sizeof(float));
    float *scale = c->out[SCALE].data ? c->out[SCALE].data : oh_run_temp(c, sizeof *scale);
    uint8_t *zero = c->out[ZERO].data ? c->out[ZERO].data : oh_run_temp(c, sizeof *zero);
    OH_LAUNCH(c, quant_extremes, parts, .x = c->in[X].data, .extremes = extremes, .count = count,
              .parts = parts);
    OH_LAUNCH(c, quant_choose_scheme, 1, .extremes = extremes, .scale = scale, .zero = zero,
              .count = 2 * parts);
    const quant_scheme scheme = {.scale = scale,
                                 .zero = zero,
                                 .scale_type = OH_F32,
                                 .zero_type = OH_U8,
                                 .length = 1,
                                 .inner = 1};
    oh_run_quantize(c, &c->in[X], scheme, OH_F32, &c->out[X]);
}

static const oh_case dynamic_cases[] = {
    {"a range of 510", .in = {"3 = -10 0 500"},
     .out = {"3:uint8 = 0 5 255", "scalar = 2", "scalar:uint8 = 5"}},
};

const oh_op oh_op_dynamic_quantize_linear = {
    .name = "DynamicQuantizeLinear",
    .doc = "X as uint8, with the scale and zero point that its range gives.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 3),
    .plan = dynamic_plan,
    .run = dynamic_run,
    OH_CASES(dynamic_cases),
};
