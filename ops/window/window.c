#include "ops/window/window.h"

#include "harness/op/plan.h"
#include "ops/window/arguments.h"

static int64_t channels_of(const oh_window *window, const oh_shape *shape) {
    return shape->dim[window->nhwc ? shape->rank - 1 : 1];
}

static const int64_t *sides_of(const oh_window *window, const oh_shape *shape) {
    return &shape->dim[window->nhwc ? 1 : 2];
}

/* A 1x1 window over input 0. */
static oh_status read_image(oh_call *c, oh_window *window) {
    OH_TRY(oh_expect_rank(c, 0, "the input", 3, 2 + OH_WINDOW_AXES));
    const oh_shape *x = &c->in[0].shape;
    *window = (oh_window){.rank = x->rank - 2, .batch = x->dim[0], .groups = 1};
    if (oh_node_arg(c->node, "order")) OH_TRY(oh_plan_order(c, &window->nhwc));
    window->channels = window->filters = channels_of(window, x);
    for (int i = 0; i < OH_WINDOW_AXES; i++) window->axis[i] = (oh_window_axis){1, 1, 1, 1, 1};
    for (int i = 0; i < window->rank; i++) {
        const int64_t side = sides_of(window, x)[i];
        if (side > OH_SIZE_LIMIT)
            return oh_plan_fail(c, "a side of %" PRId64 " is too long for any tensor", side);
        oh_real_axes(window)[i].in = oh_real_axes(window)[i].out = side;
    }
    return OH_OK;
}

/* From a window's first cell to its last. Below 2^62, as both factors are below 2^31. */
static int64_t reach(const oh_window_axis *axis) {
    return axis->dilation * (axis->kernel - 1) + 1;
}

static void split_pad(oh_window_axis *axis, int64_t total, bool more_at_end, bool may_crop) {
    const int64_t shared = may_crop ? total : oh_max(total, 0);
    axis->pad = more_at_end ? shared / 2 : shared - shared / 2;
    axis->pad_end = total - axis->pad;
}

static oh_status fit_output(oh_call *c, oh_padding rule, bool round_up, oh_window_axis *axis) {
    const bool onnx = oh_is_onnx(c);
    if (!onnx && axis->dilation != 1 && (rule == PAD_SAME_UPPER || rule == PAD_CAFFE))
        return oh_plan_fail(c, "legacy_pad 2 and 3 allow no dilation, but it is %" PRId64,
                            axis->dilation);
    if (rule == PAD_SAME_UPPER || rule == PAD_SAME_LOWER) {
        const int64_t steps = oh_ceil_div(axis->in, axis->stride) - 1;
        split_pad(axis, steps * axis->stride + reach(axis) - axis->in, rule == PAD_SAME_UPPER,
                  !onnx);
    }
    if (rule == PAD_CAFFE) axis->pad_end = axis->pad;
    const int64_t padded = axis->in + axis->pad + axis->pad_end, room = padded - reach(axis);
    if (round_up || rule == PAD_CAFFE) {
        axis->out = oh_ceil_div(room, axis->stride) + 1;
        /* A last window that starts past the input is dropped; by Caffe, only if there is a pad. */
        if ((onnx || axis->pad > 0) && (axis->out - 1) * axis->stride >= axis->in + axis->pad)
            axis->out--;
    } else {
        axis->out = room < 0 ? 0 : room / axis->stride + 1;
    }
    if (axis->out < 1)
        return oh_plan_fail(c,
                            "a window of %" PRId64 " does not fit a side of %" PRId64 " (%" PRId64
                            " with its pads); use a larger input",
                            reach(axis), axis->in, padded);
    if (rule == PAD_CAFFE) axis->pad_end += oh_max((axis->out - 1) * axis->stride - room, 0);
    return OH_OK;
}

/* `wanted` is ONNX's output_shape, or NULL. */
static oh_status fit_transposed(oh_call *c, oh_padding rule, int64_t adj, const int64_t *wanted,
                                oh_window_axis *axis) {
    const bool onnx = oh_is_onnx(c);
    if (rule == PAD_CAFFE) return oh_plan_fail(c, "legacy_pad 3 is not for this operator");
    if (!onnx && axis->dilation != 1)
        return oh_plan_fail(c, "Caffe2 ignores dilation here, so it must be 1, but is %" PRId64,
                            axis->dilation);
    const int64_t most_adj = onnx ? oh_max(axis->stride, axis->dilation) - 1 : axis->stride;
    if (adj > most_adj)
        return oh_plan_fail(c, "%s must be at most %" PRId64 " at this stride, but is %" PRId64,
                            onnx ? "output_padding" : "adj", most_adj, adj);
    const int64_t strided = oh_size_mul(axis->out, axis->stride);
    if (axis->out < 1 || strided > OH_SIZE_LIMIT)
        return oh_plan_fail(c, "a side of %" PRId64 " cannot be spread by a stride of %" PRId64,
                            axis->out, axis->stride);
    const int64_t full = strided - axis->stride + reach(axis) + adj;
    const bool same = onnx && (rule == PAD_SAME_UPPER || rule == PAD_SAME_LOWER);
    axis->in = wanted ? *wanted : same ? strided : full - axis->pad - axis->pad_end;
    if (axis->in < 1 || axis->in > OH_SIZE_LIMIT)
        return oh_plan_fail(c, "the output would have a side of %" PRId64, axis->in);
    if (wanted || same) split_pad(axis, full - axis->in, rule == PAD_SAME_UPPER, false);
    return OH_OK;
}

static oh_status fit_all_transposed(oh_call *c, const oh_window_extras *extra, oh_window *window) {
    const int64_t *sizes = NULL;
    const int count = oh_node_ints(c->node, "output_shape", &sizes), rank = window->rank;
    if (count > 0 && count != rank && count != rank + 2)
        return oh_plan_fail(c, "output_shape has %d values, but a %d-D window needs %d", count,
                            rank, rank);
    for (int i = 0; i < rank; i++)
        OH_TRY(fit_transposed(c, extra->rule, extra->adj[i],
                              count > 0 ? &sizes[count - rank + i] : NULL,
                              &oh_real_axes(window)[i]));
    return OH_OK;
}

static oh_status read_filter(oh_call *c, const oh_shape *filter, bool transposed,
                             oh_window *window) {
    const int64_t groups = oh_node_int(c->node, "group", 1), given = window->channels;
    if (groups < 1) return oh_plan_fail(c, "group must be at least 1, but is %" PRId64, groups);
    window->groups = groups;
    window->filters = filter->dim[0];
    window->channels = oh_size_mul(channels_of(window, filter), groups);
    const int64_t expected = transposed ? window->filters : window->channels;
    if (given != expected)
        return oh_plan_fail(c,
                            "the input has %" PRId64
                            " channels, but a %s filter with group %" PRId64 " takes %" PRId64,
                            given, oh_shape_text(filter).text, groups, expected);
    if (window->filters % groups)
        return oh_plan_fail(c, "group %" PRId64 " does not divide the %" PRId64 " filters", groups,
                            window->filters);
    for (int i = 0; i < window->rank; i++) {
        oh_window_axis *axis = &oh_real_axes(window)[i];
        const int64_t side = sides_of(window, filter)[i];
        if (side < 1 || side > INT32_MAX)
            return oh_plan_fail(c, "a filter's sides must be from 1 to %d, but it is %s", INT32_MAX,
                                oh_shape_text(filter).text);
        if (axis->kernel && axis->kernel != side)
            return oh_plan_fail(c, "the kernel is %" PRId64 ", but the filter is %s", axis->kernel,
                                oh_shape_text(filter).text);
        axis->kernel = side;
    }
    return OH_OK;
}

oh_status oh_window_of_conv(oh_call *c, int filter, bool transposed, oh_window *window) {
    OH_TRY(read_image(c, window));
    OH_TRY(oh_expect_rank(c, filter, "the filter", window->rank + 2, window->rank + 2));
    oh_window_extras extra;
    OH_TRY(oh_window_read_arguments(c, false, window, &extra));
    OH_TRY(read_filter(c, &c->in[filter].shape, transposed, window));
    if (transposed) return fit_all_transposed(c, &extra, window);
    for (int i = 0; i < window->rank; i++)
        OH_TRY(fit_output(c, extra.rule, false, &oh_real_axes(window)[i]));
    return OH_OK;
}

static oh_status cover_image(oh_call *c, oh_window *window) {
    for (int i = 0; i < OH_WINDOW_AXES; i++) {
        oh_window_axis *axis = &window->axis[i];
        if (axis->in < 1) return oh_plan_fail(c, "an image with a side of 0 has nothing to pool");
        axis->kernel = axis->in;
        axis->out = 1;
    }
    return OH_OK;
}

oh_status oh_window_of_whole_image(oh_call *c, oh_window *window) {
    OH_TRY(read_image(c, window));
    return cover_image(c, window);
}

static oh_status check_pool_axis(oh_call *c, const oh_window_axis *axis) {
    if (!axis->kernel)
        return oh_plan_fail(c, "%s is missing", oh_is_onnx(c) ? "kernel_shape" : "kernel");
    if (oh_is_onnx(c)) return OH_OK;
    if (axis->dilation != 1)
        return oh_plan_fail(c, "Caffe2 pools without dilation, but it is %" PRId64, axis->dilation);
    const int64_t pad = oh_max(axis->pad, axis->pad_end);
    if (pad < axis->kernel) return OH_OK;
    return oh_plan_fail(c, "a pad must be smaller than the kernel, %" PRId64 ", but is %" PRId64,
                        axis->kernel, pad);
}

oh_status oh_window_of_pool(oh_call *c, oh_window *window) {
    OH_TRY(read_image(c, window));
    const bool global = oh_node_int(c->node, "global_pooling", 0) != 0;
    oh_window_extras extra;
    OH_TRY(oh_window_read_arguments(c, global, window, &extra));
    if (global) return cover_image(c, window);
    const bool round_up = oh_node_int(c->node, "ceil_mode", 0) != 0;
    for (int i = 0; i < window->rank; i++) {
        OH_TRY(check_pool_axis(c, &oh_real_axes(window)[i]));
        OH_TRY(fit_output(c, extra.rule, round_up, &oh_real_axes(window)[i]));
    }
    return OH_OK;
}

static oh_shape image_shape(const oh_window *window, bool of_y) {
    oh_shape shape = {window->rank + 2, {window->batch}};
    shape.dim[window->nhwc ? window->rank + 1 : 1] = of_y ? window->filters : window->channels;
    const oh_window_axis *axes = &window->axis[OH_WINDOW_AXES - window->rank];
    for (int i = 0; i < window->rank; i++)
        shape.dim[(window->nhwc ? 1 : 2) + i] = of_y ? axes[i].out : axes[i].in;
    return shape;
}

oh_shape oh_window_x_shape(const oh_window *window) {
    return image_shape(window, false);
}

oh_shape oh_window_y_shape(const oh_window *window) {
    return image_shape(window, true);
}

int64_t oh_window_x_area(const oh_window *window) {
    return oh_size_mul(oh_size_mul(window->axis[0].in, window->axis[1].in), window->axis[2].in);
}

int64_t oh_window_y_area(const oh_window *window) {
    return oh_size_mul(oh_size_mul(window->axis[0].out, window->axis[1].out), window->axis[2].out);
}

int64_t oh_window_taps(const oh_window *window) {
    return oh_size_mul(oh_size_mul(window->axis[0].kernel, window->axis[1].kernel),
                       window->axis[2].kernel);
}

bool oh_window_is_pointwise(const oh_window *window) {
    for (const oh_window_axis *axis = window->axis; axis < window->axis + OH_WINDOW_AXES; axis++)
        if (axis->kernel != 1 || axis->stride != 1 || axis->pad || axis->in != axis->out)
            return false;
    return true;
}

bool oh_window_has_equal_pads(const oh_window *window) {
    for (int i = 0; i < OH_WINDOW_AXES; i++)
        if (window->axis[i].pad != window->axis[i].pad_end) return false;
    return true;
}

bool oh_window_suits_library(const oh_window *window) {
    for (const oh_window_axis *axis = window->axis; axis < window->axis + OH_WINDOW_AXES; axis++) {
        if (axis->pad < 0 || axis->pad > INT32_MAX) return false;
        const int64_t room = axis->in + 2 * axis->pad - reach(axis);
        if (room < 0 || room / axis->stride + 1 != axis->out) return false;
    }
    return true;
}
