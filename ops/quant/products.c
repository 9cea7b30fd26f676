/* MatMulInteger and ConvInteger, which give int32 sums, and QLinearMatMul and QLinearConv, which
 * quantise them again. */
#include "ops/math/broadcast.h"
#include "ops/quant/linear.h"
#include "ops/quant/products_kernels.h"
#include "ops/window/window.h"

typedef enum { INTEGER, REQUANTISED } product_form;

enum { X = 0, BIAS = 8 };

static const struct {
    int w;
    oh_quant_inputs x_scheme, w_scheme, y_scheme;
} forms[] = {
    [INTEGER] = {.w = 1,
                 .x_scheme = {OH_NO_INPUT, 2},
                 .w_scheme = {OH_NO_INPUT, 3},
                 .y_scheme = {OH_NO_INPUT, OH_NO_INPUT}},
    [REQUANTISED] = {.w = 3, .x_scheme = {1, 2}, .w_scheme = {4, 5}, .y_scheme = {6, 7}},
};

typedef struct {
    quant_scheme x, w, y;
    int64_t m, n, k; /* of a matrix product */
    math_walk batch;
    oh_window window; /* of a convolution */
} product;

/* It has one scale and zero point, or `count` of them. */
static oh_status plan_operand(oh_call *c, int input, oh_quant_inputs inputs, int64_t count,
                              quant_scheme *scheme) {
    OH_TRY(oh_quant_expect_type(c, c->in[input].dtype, "each operand"));
    if (oh_is_set(&c->in[inputs.zero]))
        OH_TRY(oh_expect_dtype(c, inputs.zero, "its zero point", c->in[input].dtype));
    return oh_quant_plan_scheme(c, inputs, &OH_SHAPE(count), scheme);
}

static oh_status plan_result(oh_call *c, int64_t rows, int64_t outputs, oh_shape shape) {
    product *p = c->state;
    const product_form form = (product_form)oh_variant(c);
    OH_TRY(plan_operand(c, X, forms[form].x_scheme, rows, &p->x));
    OH_TRY(plan_operand(c, forms[form].w, forms[form].w_scheme, outputs, &p->w));
    oh_plan_output(c, 0, OH_I32, shape);
    if (form == INTEGER) return OH_OK;
    const oh_quant_inputs result = forms[form].y_scheme;
    /* The int32 sums, before they are quantised. */
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->out[0]));
    oh_plan_output(c, 0, c->in[result.zero].dtype, shape);
    return plan_operand(c, result.zero, result, 1, &p->y);
}

static quant_product start_run(oh_call *c) {
    const product *p = c->state;
    const product_form form = (product_form)oh_variant(c);
    const quant_scheme x = oh_quant_bind(c, forms[form].x_scheme, p->x),
                       w = oh_quant_bind(c, forms[form].w_scheme, p->w);
    const int64_t bytes = oh_dtype_size(OH_F64, oh_tensor_count(&c->out[0]));
    return (quant_product){.x = c->in[X].data,
                           .w = c->in[forms[form].w].data,
                           .x_scale = x.scale,
                           .x_zero = x.zero,
                           .w_scale = w.scale,
                           .w_zero = w.zero,
                           .bias = c->in[BIAS].data,
                           .y = form == INTEGER ? c->out[0].data : oh_run_temp(c, bytes),
                           .x_type = c->in[X].dtype,
                           .w_type = c->in[forms[form].w].dtype,
                           .y_type = form == INTEGER ? OH_I32 : OH_F64,
                           .x_scale_type = x.scale_type,
                           .w_scale_type = w.scale_type,
                           .x_by_row = x.length > 1,
                           .w_by_output = w.length > 1};
}

static void finish_run(oh_call *c, const quant_product *run) {
    if (oh_variant(c) == INTEGER) return;
    const product *p = c->state;
    const oh_tensor sums = {.dtype = run->y_type, .shape = c->out[0].shape, .data = run->y};
    oh_run_quantize(c, &sums, oh_quant_bind(c, forms[REQUANTISED].y_scheme, p->y), OH_F32,
                    &c->out[0]);
}

static oh_status mat_mul_plan(oh_call *c) {
    const int second = forms[oh_variant(c)].w;
    OH_TRY(oh_expect_rank(c, X, "each operand", 1, OH_MAX_RANK));
    OH_TRY(oh_expect_rank(c, second, "each operand", 1, OH_MAX_RANK));
    oh_shape a = c->in[X].shape, b = c->in[second].shape, shape = OH_SCALAR;
    const bool has_rows = a.rank > 1, has_columns = b.rank > 1;
    product *p = oh_plan_state(c, sizeof *p);
    p->k = a.dim[--a.rank];
    p->m = has_rows ? a.dim[--a.rank] : 1;
    p->n = has_columns ? b.dim[--b.rank] : 1;
    const int64_t rows = b.dim[--b.rank];
    if (rows != p->k)
        return oh_plan_fail(c, "A has %" PRId64 " columns, but B has %" PRId64 " rows", p->k, rows);
    OH_TRY(oh_broadcast_into(c, &shape, &a));
    OH_TRY(oh_broadcast_into(c, &shape, &b));
    p->batch = oh_walk_over(&shape, OH_ALL_AXES, &a, &b, NULL);
    OH_TRY(oh_append_dims(c, &shape, &p->m, has_rows));
    OH_TRY(oh_append_dims(c, &shape, &p->n, has_columns));
    return plan_result(c, p->m, p->n, shape);
}

static void mat_mul_run(oh_call *c) {
    const product *p = c->state;
    const quant_product run = start_run(c);
    OH_LAUNCH_COSTLY(c, quant_mat_mul, oh_tensor_count(&c->out[0]), 8 * p->k + 1, .p = run,
                     .m = p->m, .n = p->n, .k = p->k, .batch = p->batch);
    finish_run(c, &run);
}

static oh_status conv_plan(oh_call *c) {
    product *p = oh_plan_state(c, sizeof *p);
    OH_TRY(oh_window_of_conv(c, forms[oh_variant(c)].w, false, &p->window));
    if (p->window.nhwc) return oh_plan_fail(c, "order must be NCHW");
    if (oh_is_set(&c->in[BIAS])) {
        OH_TRY(oh_expect_dtype(c, BIAS, "the bias", OH_I32));
        OH_TRY(oh_expect_count(c, BIAS, "the bias", p->window.filters));
    }
    return plan_result(c, 1, p->window.filters, oh_window_y_shape(&p->window));
}

static void conv_run(oh_call *c) {
    const oh_window *window = &((product *)c->state)->window;
    const quant_product run = start_run(c);
    const int64_t taps = oh_window_taps(window);
    OH_LAUNCH_COSTLY(c, quant_conv, oh_tensor_count(&c->out[0]), 8 * taps * window->channels + 1,
                     .p = run, .x_area = oh_window_x_area(window),
                     .y_area = oh_window_y_area(window), .taps = taps, .window = *window);
    finish_run(c, &run);
}

static const oh_case mat_mul_integer_cases[] = {
    {"a zero point for each column",
     .in = {"2x1x2:uint8 = 3 4 1 2", "2x2:int8 = 1 2 3 4", "1:uint8 = 1", "2:int8 = 0 2"},
     .out = {"2x1x2:int32 = 11 6 3 2"}},
    {"sizes that disagree", .in = {"1x2:uint8", "3x1:uint8"}, .fails = "2 columns"},
};

static const oh_case qlinear_mat_mul_cases[] = {
    {"11 times 0.5 times 4, over 2, plus 100",
     .in = {"2:uint8 = 3 4", "1 = 0.5", "1:uint8 = 1", "2:uint8 = 1 3", "1 = 4", "1:uint8 = 0",
            "1 = 2", "1:uint8 = 100"},
     .out = {"scalar:uint8 = 111"}},
};

static const oh_case conv_integer_cases[] = {
    {"pads with the zero point", "pads=[1,0]",
     .in = {"1x1x2:uint8 = 3 5", "1x1x2:uint8 = 1 2", "1:uint8 = 1"},
     .out = {"1x1x2:int32 = 4 10"}},
};

static const oh_case qlinear_conv_cases[] = {
    {"groups, a scale for each filter, and a bias", "group=2",
     .in = {"1x2x1:int8 = 2 3", "1 = 1", "1:int8 = 0", "2x1x1:int8 = 4 5", "2 = 1 2",
            "2:int8 = 0 0", "1 = 2", "1:int8 = 0", "2:int32 = 2 -1"},
     .out = {"1x2x1:int8 = 5 14"}},
};

#define PRODUCT_OP(id, type, kind, form, sentence, ...)                                            \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_ONNX,                                              \
                              OH_OUTPUTS(1, 1),                                                    \
                              .flags = OH_OP_NARROW_TYPES,                                         \
                              .buffer_inputs = UINT32_MAX,                                         \
                              .variant = form,                                                     \
                              .plan = kind##_plan,                                                 \
                              .run = kind##_run,                                                   \
                              OH_CASES(id##_cases),                                                \
                              __VA_ARGS__}

PRODUCT_OP(mat_mul_integer, "MatMulInteger", mat_mul, INTEGER,
           "The int32 product of quantised matrices.", OH_INPUTS(2, 4));
PRODUCT_OP(qlinear_mat_mul, "QLinearMatMul", mat_mul, REQUANTISED,
           "The quantised product of quantised matrices.", OH_INPUTS(8, 8));
PRODUCT_OP(conv_integer, "ConvInteger", conv, INTEGER,
           "The int32 convolution of quantised tensors.", OH_INPUTS(2, 4),
           .args = OH_ONNX_WINDOW_ARGS " group");
PRODUCT_OP(qlinear_conv, "QLinearConv", conv, REQUANTISED,
           "The quantised convolution of quantised tensors.", OH_INPUTS(8, 9),
           .args = OH_ONNX_WINDOW_ARGS " group");
