#include "ops/norm/channels.h"

oh_status oh_channels_plan(oh_call *c, int input, bool across_batch, norm_layout **layout) {
    bool nhwc = false;
    OH_TRY(oh_expect_float(c, input, "the input"));
    OH_TRY(
        oh_expect_rank(c, input, "the input", oh_is_onnx(c) && across_batch ? 1 : 2, OH_MAX_RANK));
    OH_TRY(oh_plan_order(c, &nhwc));
    const oh_shape *shape = &c->in[input].shape;
    norm_layout *l = *layout = oh_plan_state(c, sizeof *l);
    l->images = shape->dim[0];
    l->channels = shape->rank == 1 ? 1 : shape->dim[nhwc ? shape->rank - 1 : 1];
    l->positions =
        nhwc ? oh_shape_span(shape, 1, shape->rank - 1) : oh_shape_span(shape, 2, shape->rank);
    l->groups = l->channels;
    l->group_size = 1;
    l->nhwc = nhwc;
    l->across_batch = across_batch;
    return OH_OK;
}

oh_status oh_channels_group(oh_call *c, norm_layout *layout, int64_t groups) {
    if (groups < 1 || layout->channels % groups)
        return oh_plan_fail(c,
                            "the number of groups is %" PRId64 ", but must be positive and divide "
                            "the %" PRId64 " channels",
                            groups, layout->channels);
    layout->groups = groups;
    layout->group_size = layout->channels / groups;
    return OH_OK;
}

void oh_channels_moments(oh_call *c, const float *x, float *mean, float *inverse_std) {
    const norm_layout *l = c->state;
    if (l->images == 0 && !l->across_batch) return;
    OH_LAUNCH_COSTLY(c, norm_set_moments, oh_channels_set_count(l), 1 + norm_set_size(l), .x = x,
                     .mean = mean, .inverse_std = inverse_std, .layout = *l,
                     .epsilon = oh_norm_epsilon(c));
}

typedef struct {
    int64_t count, span;
} stretches;

/* Long stretches let the CPU vectorise; short ones keep a GPU's neighbouring threads together. */
static stretches cut_stretches(const oh_call *c) {
    const norm_layout *l = c->state;
    if (!l->images || !l->channels || !l->positions) return (stretches){0, 1};
    const int64_t length = l->nhwc ? l->channels : l->positions;
    const int64_t span = oh_min(length, c->device->host_memory ? 4096 : 4);
    return (stretches){
        l->images * (l->nhwc ? l->positions : l->channels) * oh_ceil_div(length, span), span};
}

void oh_channels_apply(oh_call *c, oh_norm_operands operands, float *y) {
    const norm_layout *l = c->state;
    const stretches work = cut_stretches(c);
    if (!y) return;
    OH_LAUNCH_COSTLY(c, norm_apply, work.count, work.span, .x = operands.x, .mean = operands.mean,
                     .inverse_std = operands.inverse_std, .scale = operands.scale,
                     .bias = operands.bias, .y = y, .layout = *l, .span = work.span);
}

static float *channel_sums(oh_call *c, oh_norm_operands operands, const float *dy) {
    const norm_layout *l = c->state;
    const int64_t count = norm_parts(l) * l->channels;
    float *sums = oh_norm_temp_floats(c, 2 * count);
    OH_LAUNCH_COSTLY(c, norm_channel_sums, count, 1 + norm_part_images(l) * l->positions,
                     .x = operands.x, .dy = dy, .mean = operands.mean,
                     .inverse_std = operands.inverse_std, .sums = sums, .layout = *l);
    return sums;
}

void oh_channels_backward(oh_call *c, oh_norm_operands operands, bool fixed, const float *dy,
                          oh_norm_gradients gradients) {
    const norm_layout *l = c->state;
    const bool parameters = gradients.dscale || gradients.dbias;
    const float *sums = parameters || !fixed ? channel_sums(c, operands, dy) : NULL;
    if (parameters)
        OH_LAUNCH_COSTLY(c, norm_parameter_gradients, l->channels, 1 + norm_parts(l), .sums = sums,
                         .dscale = gradients.dscale, .dbias = gradients.dbias,
                         .parts = norm_parts(l), .channels = l->channels);
    if (!gradients.dx) return;
    if (fixed) {
        const oh_norm_operands slope = {dy, NULL, operands.inverse_std, operands.scale, NULL};
        oh_channels_apply(c, slope, gradients.dx);
        return;
    }
    const int64_t sets = oh_channels_set_count(l);
    const stretches work = cut_stretches(c);
    float *means = oh_norm_temp_floats(c, 2 * sets);
    OH_LAUNCH_COSTLY(c, norm_set_means, sets, l->group_size, .sums = sums, .scale = operands.scale,
                     .means = means, .layout = *l);
    OH_LAUNCH_COSTLY(c, norm_input_gradient, work.count, work.span, .x = operands.x, .dy = dy,
                     .mean = operands.mean, .inverse_std = operands.inverse_std,
                     .scale = operands.scale, .means = means, .dx = gradients.dx, .layout = *l,
                     .span = work.span);
}
