#include "ops/norm/common.h"
#include "ops/norm/rows_kernels.h"

/* Input `x` is normalised from an axis on; the two inputs after it are the scale and the bias. */
static oh_status plan_rows(oh_call *c, int x, oh_shape *statistics) {
    *statistics = c->in[x].shape;
    int axis;
    OH_TRY(oh_expect_float(c, x, "the input"));
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", oh_is_onnx(c) ? -1 : 1), statistics->rank,
                        &axis));
    const int64_t length = *(int64_t *)oh_plan_state(c, sizeof length) =
        oh_shape_span(statistics, axis, statistics->rank);
    for (int i = x + 1; i <= x + 2; i++) {
        if (!oh_is_set(&c->in[i])) continue;
        OH_TRY(oh_expect_float(c, i, "the scale and the bias"));
        if (oh_tensor_count(&c->in[i]) != 1)
            OH_TRY(oh_expect_count(c, i, "the scale and the bias", length));
    }
    for (int i = axis; i < statistics->rank; i++) statistics->dim[i] = 1;
    if (!oh_is_onnx(c)) statistics->rank = axis + 1;
    return length ? OH_OK : oh_plan_fail(c, "the normalised axes are empty");
}

static oh_status layer_norm_plan(oh_call *c) {
    oh_shape statistics;
    OH_TRY(plan_rows(c, 0, &statistics));
    for (int i = 1; i <= 2; i++)
        oh_plan_output(c, i, oh_norm_statistics_type(&c->in[0]), statistics);
    return oh_plan_like_input(c);
}

static void layer_norm_run(oh_call *c) {
    const int64_t length = *(int64_t *)c->state;
    OH_LAUNCH_COSTLY(c, layer_norm, oh_tensor_count(&c->out[0]) / length, 8 * length, c->in[0].data,
                     c->in[1].data, c->in[2].data, c->out[0].data, c->out[1].data, c->out[2].data,
                     length, oh_tensor_count(&c->in[1]), oh_tensor_count(&c->in[2]),
                     oh_norm_epsilon(c), oh_is_onnx(c));
}

/* dY, the mean, the deviation, X, the scale and the bias. Caffe2's own has Y after dY, and no bias.
 */
static int mean_input(const oh_call *c) {
    return oh_is_onnx(c) ? 1 : 2;
}

static oh_status gradient_plan(oh_call *c) {
    const int mean = mean_input(c), x = mean + 2;
    oh_shape statistics;
    OH_TRY(plan_rows(c, x, &statistics));
    OH_TRY(oh_norm_expect_like(c, 0, "the gradient", x));
    for (int i = mean; i < x; i++)
        OH_TRY(oh_norm_expect_floats(c, i, "the statistics", oh_shape_count(&statistics)));
    oh_plan_like(c, 0, x);
    OH_TRY(oh_norm_plan_parameter_gradient(c, 1, x + 1, "the scale"));
    return oh_norm_plan_parameter_gradient(c, 2, oh_is_set(&c->in[x + 2]) ? x + 2 : x + 1,
                                           "the bias");
}

static void gradient_run(oh_call *c) {
    const oh_tensor *mean = &c->in[mean_input(c)], *deviation = mean + 1, *x = mean + 2,
                    *scale = mean + 3;
    const int64_t length = *(int64_t *)c->state, count = oh_tensor_count(x);
    for (int i = 1; i <= 2; i++)
        OH_LAUNCH_COSTLY(c, layer_norm_parameter, oh_tensor_count(&c->out[i]), count / length,
                         c->in[0].data, i == 1 ? x->data : NULL, mean->data, deviation->data,
                         c->out[i].data, count, length, oh_tensor_count(&c->out[i]), oh_is_onnx(c));
    OH_LAUNCH_COSTLY(c, layer_norm_gradient, oh_tensor_count(&c->out[0]) / length, 8 * length,
                     c->in[0].data, x->data, scale->data, mean->data, deviation->data,
                     c->out[0].data, length, oh_tensor_count(scale), oh_is_onnx(c));
}

#define LAYER_NORM_OPS(id, type, dialect, arguments, reads)                                        \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = "Normalises over the last axes.",                             \
                              .dialects = OH_IN_##dialect,                                         \
                              OH_INPUTS(1, 3),                                                     \
                              OH_OUTPUTS(1, 3),                                                    \
                              .args = arguments,                                                   \
                              .flags = OH_OP_FLOAT32,                                              \
                              .plan = layer_norm_plan,                                             \
                              .run = layer_norm_run,                                               \
                              .gradient = type "Gradient(" reads ") -> D0 D1 D2",                  \
                              OH_CASES(id##_cases)};                                               \
    const oh_op oh_op_##id##_gradient = {.name = type "Gradient",                                  \
                                         .doc = "The gradients of " type ".",                      \
                                         .dialects = OH_IN_##dialect,                              \
                                         OH_INPUTS(4, 6),                                          \
                                         OH_OUTPUTS(1, 3),                                         \
                                         .args = arguments,                                        \
                                         .flags = OH_OP_FLOAT32,                                   \
                                         .plan = gradient_plan,                                    \
                                         .run = gradient_run}

static const oh_case layer_normalization_cases[] = {
    {"a row", "epsilon=0.0", .in = {"1x2 = 1 5", "2 = 2 3", "2 = 1 0"},
     .out = {"1x2 = -1 3", "1x1 = 3", "1x1 = 0.5"}},
    {"two axes", "axis=1", .vary = "n=1..3 k=2..4", .in = {"$nx$kx3", "$kx3", "$kx3"},
     .out = {"$nx$kx3"}},
};
LAYER_NORM_OPS(layer_normalization, "LayerNormalization", ONNX, "axis epsilon stash_type",
               "G0 O1 O2 I0 I1 S2");

static const oh_case layer_norm_cases[] = {
    {"a row", "epsilon=0.0", .in = {"1x2 = 1 5"}, .out = {"1x2 = -1 1", "1x1 = 3", "1x1 = 2"}},
    {"affine", "elementwise_affine=1", .in = {"2x5", "5", "5"}, .out = {"2x5", "2x1", "2x1"}},
};
LAYER_NORM_OPS(layer_norm, "LayerNorm", CAFFE2, "axis epsilon elementwise_affine",
               "G0 O0 O1 O2 I0 I1");
