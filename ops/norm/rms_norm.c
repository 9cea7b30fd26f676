/* RMSNormalization: a layer norm without the mean. As PyTorch's kernel, it saves one number for
 * each row. */
#include "ops/norm/common.h"
#include "ops/norm/rows_kernels.h"

enum { X, SCALE, SAVED_INVERSE, DY };

/* Leaves the length of a row in c->state. */
static oh_status plan_rows(oh_call *c, oh_shape *statistics) {
    const oh_shape *scale = &c->in[SCALE].shape;
    *statistics = c->in[X].shape;
    int axis, first = 0;
    OH_TRY(oh_expect_float(c, X, "the input"));
    OH_TRY(oh_expect_float(c, SCALE, "the scale"));
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", -1), statistics->rank, &axis));
    while (first < scale->rank && scale->dim[first] == 1) first++;
    const int axes = scale->rank - first;
    if (axes > statistics->rank - axis ||
        memcmp(scale->dim + first, statistics->dim + statistics->rank - axes,
               axes * sizeof(int64_t)) != 0)
        return oh_plan_fail(c, "the scale, %s, must be the last of the normalised axes",
                            oh_shape_text(scale).text);
    const int64_t length = *(int64_t *)oh_plan_state(c, sizeof length) =
        oh_shape_span(statistics, axis, statistics->rank);
    for (int i = axis; i < statistics->rank; i++) statistics->dim[i] = 1;
    return length ? OH_OK : oh_plan_fail(c, "the normalised axes are empty");
}

static oh_status rms_norm_plan(oh_call *c) {
    oh_shape statistics;
    OH_TRY(plan_rows(c, &statistics));
    oh_plan_output(c, 0, c->in[SCALE].dtype, c->in[X].shape);
    oh_plan_output(c, 1, oh_norm_statistics_type(&c->in[X]), statistics);
    return OH_OK;
}

static void rms_norm_run(oh_call *c) {
    const int64_t length = *(int64_t *)c->state;
    OH_LAUNCH_COSTLY(c, layer_norm, oh_tensor_count(&c->out[0]) / length, 8 * length,
                     .x = c->in[X].data, .scale = c->in[SCALE].data, .y = c->out[0].data,
                     .deviation = c->out[1].data, .length = length,
                     .scales = oh_tensor_count(&c->in[SCALE]), .epsilon = oh_norm_epsilon(c),
                     .inverts = true, .keeps_mean = true);
}

static oh_status gradient_plan(oh_call *c) {
    oh_shape statistics;
    OH_TRY(plan_rows(c, &statistics));
    OH_TRY(oh_norm_expect_floats(c, SAVED_INVERSE, "the statistics", oh_shape_count(&statistics)));
    OH_TRY(oh_norm_expect_floats(c, DY, "the gradient", oh_tensor_count(&c->in[X])));
    oh_plan_like(c, X, X);
    oh_plan_like(c, SCALE, SCALE);
    return OH_OK;
}

static void gradient_run(oh_call *c) {
    const int64_t length = *(int64_t *)c->state, count = oh_tensor_count(&c->in[X]),
                  scales = oh_tensor_count(&c->in[SCALE]);
    OH_LAUNCH_COSTLY(c, layer_norm_parameter, oh_tensor_count(&c->out[SCALE]), count / length,
                     .dy = c->in[DY].data, .x = c->in[X].data,
                     .deviation = c->in[SAVED_INVERSE].data, .d = c->out[SCALE].data,
                     .count = count, .length = length, .period = scales, .inverts = true);
    OH_LAUNCH_COSTLY(c, layer_norm_gradient, oh_tensor_count(&c->out[X]) / length, 8 * length,
                     .dy = c->in[DY].data, .x = c->in[X].data, .scale = c->in[SCALE].data,
                     .deviation = c->in[SAVED_INVERSE].data, .dx = c->out[X].data, .length = length,
                     .scales = scales, .inverts = true);
}

static const oh_case rms_norm_cases[] = {
    {"a row", "epsilon=0.0", .in = {"1x2 = 1 7", "2 = 5 10"}, .out = {"1x2 = 1 14"}},
    {"two axes", "axis=1", .vary = "n=1..3 k=2..4", .in = {"$nx$kx3", "$kx3"}, .out = {"$nx$kx3"}},
    {"a scale of another size", .in = {"2x3", "2"}, .fails = "last of the normalised axes"},
};

const oh_op oh_op_rms_normalization = {
    .name = "RMSNormalization",
    .doc = "Divides by the root of the mean square over the last axes, and scales.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 2),
    .args = "axis epsilon stash_type",
    .flags = OH_OP_FLOAT32,
    .plan = rms_norm_plan,
    .run = rms_norm_run,
    .gradient = "RMSNormalizationGradient(I0 I1 O1 G0) -> D0 D1",
    OH_CASES(rms_norm_cases),
};

const oh_op oh_op_rms_normalization_gradient = {
    .name = "RMSNormalizationGradient",
    .doc = "The gradients of RMSNormalization.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(1, 2),
    .args = "axis epsilon stash_type",
    .flags = OH_OP_FLOAT32,
    .plan = gradient_plan,
    .run = gradient_run,
};
