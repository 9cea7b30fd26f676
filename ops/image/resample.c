#include "ops/image/resample.h"

#include "ops/image/resample_kernels.h"

oh_status oh_image_choice(oh_call *c, const char *name, const char *const *choices, int *index) {
    const char *given = oh_node_string(c->node, name, choices[0]);
    for (*index = 0; choices[*index]; ++*index)
        if (oh_equal(choices[*index], given)) return OH_OK;
    oh_text known = {0};
    for (int i = 0; choices[i]; i++) oh_text_printf(&known, "%s%s", i ? ", " : "", choices[i]);
    oh_error_set(c->err, "%s is '%s', but must be one of %s", name, given, oh_text_string(&known));
    oh_text_free(&known);
    return OH_INVALID;
}

oh_resampling *oh_resample_start(oh_call *c, const oh_shape *shape, oh_mapping mapping,
                                 oh_filter filter) {
    oh_resampling *r = oh_plan_state(c, sizeof *r);
    r->in = r->out = *shape;
    r->mapping = mapping;
    r->filter = filter;
    r->rounding = OH_ROUND_FLOOR;
    for (int i = 0; i < shape->rank; i++)
        r->axis[i] = (oh_resampled_axis){.length = (double)shape->dim[i], .end = 1};
    return r;
}

static oh_status set_axis(oh_call *c, int axis, int64_t size, double length) {
    oh_resampling *r = c->state;
    if (size < 0 || size > OH_SIZE_LIMIT)
        return oh_plan_fail(c, "axis %d would get size %.0f, which is negative or overflows", axis,
                            length);
    r->out.dim[axis] = size;
    r->axis[axis].length = length;
    r->axis[axis].changed |= length != (double)r->in.dim[axis];
    return OH_OK;
}

oh_status oh_resample_to_size(oh_call *c, int axis, int64_t size) {
    return set_axis(c, axis, size, (double)size);
}

/* The frameworks round in float32, where 10 times 0.7 is 7 and not just below it. */
static double as_float32(double value) {
    return fabs(value) < 1 << 22 ? (float)value : value;
}

oh_status oh_resample_by_scale(oh_call *c, int axis, double scale) {
    const oh_resampling *r = c->state;
    if (!(scale > 0))
        return oh_plan_fail(c, "the scale of axis %d is %g, but must be positive", axis, scale);
    const double length = (double)r->in.dim[axis] * scale;
    return set_axis(c, axis, oh_size_from_double(as_float32(length)), length);
}

static oh_status check_source(oh_call *c) {
    const oh_resampling *r = c->state;
    if (r->mapping == OH_PAD_CONSTANT || oh_shape_count(&r->in) || !oh_shape_count(&r->out))
        return OH_OK;
    return oh_plan_fail(c, "the input is empty (%s), so it cannot fill an output of %s",
                        oh_shape_text(&r->in).text, oh_shape_text(&r->out).text);
}

oh_status oh_resample_plan_output(oh_call *c) {
    const oh_resampling *r = c->state;
    if (c->in[0].dtype == OH_OPAQUE) return oh_plan_fail(c, "the input must be a tensor");
    oh_plan_output(c, 0, c->in[0].dtype, r->out);
    return check_source(c);
}

oh_status oh_resample_plan_gradient(oh_call *c, int dy) {
    const oh_resampling *r = c->state;
    OH_TRY(oh_expect_float(c, dy, "dY"));
    OH_TRY(oh_expect_shape(c, dy, "dY", r->out));
    oh_plan_output(c, 0, c->in[dy].dtype, r->in);
    return check_source(c);
}

static double source_coordinate(const oh_resampling *r, int axis, double x) {
    const oh_resampled_axis *a = &r->axis[axis];
    const double in = (double)r->in.dim[axis], out = (double)r->out.dim[axis];
    const double half_pixel = (x + 0.5) * in / a->length - 0.5;
    switch (r->mapping) {
    case OH_HALF_PIXEL: return half_pixel;
    case OH_HALF_PIXEL_SYMMETRIC: return half_pixel + in / 2 * (1 - out / a->length);
    case OH_PYTORCH_HALF_PIXEL: return out > 1 ? half_pixel : 0;
    case OH_ALIGN_CORNERS: return out > 1 ? x * (in - 1) / (a->length - 1) : 0;
    case OH_ASYMMETRIC: return x * in / a->length;
    case OH_TF_HALF_PIXEL: return half_pixel + 0.5;
    case OH_CROP_AND_RESIZE:
        return (a->start + (a->end - a->start) * (out > 1 ? x / (a->length - 1) : 0.5)) * (in - 1);
    case OH_PAD_REFLECT: return in - 1 - fabs(in - 1 - fabs(x - a->start));
    default: return x - a->start;
    }
}

static double nearest(const oh_resampling *r, int axis, double x) {
    switch (r->rounding) {
    case OH_ROUND_PREFER_FLOOR: return ceil(x - 0.5);
    case OH_ROUND_PREFER_CEIL: return floor(x + 0.5);
    case OH_ROUND_FLOOR: return floor(x);
    case OH_ROUND_CEIL: return ceil(x);
    default: return r->axis[axis].length < (double)r->in.dim[axis] ? ceil(x) : floor(x);
    }
}

static double filter_weight(const oh_resampling *r, double distance) {
    const double d = fabs(distance), a = r->cubic_a;
    if (r->filter == OH_LINEAR) return fmax(1 - d, 0);
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

/* Antialiasing widens the filter by the factor that the axis shrinks. */
static double filter_width(const oh_resampling *r, int axis) {
    const double in = (double)r->in.dim[axis];
    return r->antialias ? fmax(in / fmax(r->axis[axis].length, 0.5), 1) : 1;
}

static int64_t tap_count(const oh_resampling *r, int axis) {
    if (r->filter == OH_NEAREST || !r->axis[axis].changed) return 1;
    return 2 * (int64_t)ceil(filter_width(r, axis) * (r->filter == OH_CUBIC ? 2 : 1));
}

/* Leaves coordinates in `offset`. Taps beyond the edge repeat it, unless they are excluded. */
static void fill_row(const oh_resampling *r, int axis, int64_t position, image_tap *row) {
    const int64_t count = tap_count(r, axis);
    const double last = (double)r->in.dim[axis] - 1;
    const double x = source_coordinate(r, axis, (double)position), rounded = as_float32(x);
    const bool fills = r->mapping == OH_CROP_AND_RESIZE || r->mapping == OH_PAD_CONSTANT;
    if (fills && !(rounded >= 0 && rounded <= last)) {
        row->offset = -1;
        return;
    }
    if (count == 1) {
        *row = (image_tap){(int64_t)fmin(fmax(nearest(r, axis, rounded), 0), last), 1};
        return;
    }
    double total = 0;
    for (int64_t t = 0; t < count; t++) {
        const double at = floor(x) + 1 - (double)count / 2 + (double)t;
        const double inside = fmin(fmax(at, 0), last);
        const double weight = r->exclude_outside && at != inside
                                  ? 0
                                  : filter_weight(r, (at - x) / filter_width(r, axis));
        row[t] = (image_tap){(int64_t)inside, (float)weight};
        total += weight;
    }
    for (int64_t t = 0; t < count && total != 0; t++) row[t].weight /= (float)total;
}

typedef struct {
    const image_tap *table; /* on the device */
    image_grid grid;
    int64_t items, taps; /* work items; taps of one output element */
} resampler;

/* For an output that is not empty. */
static resampler prepare(oh_call *c) {
    const oh_resampling *r = c->state;
    resampler s = {.grid.rank = r->out.rank, .taps = 1};
    int64_t length = 0, stride[OH_MAX_RANK];
    for (int axis = 0; axis < r->out.rank; axis++) {
        s.grid.dim[axis] = r->out.dim[axis];
        s.grid.taps[axis] = tap_count(r, axis);
        s.grid.first_tap[axis] = length;
        length += s.grid.dim[axis] * s.grid.taps[axis];
        s.taps *= s.grid.taps[axis];
    }
    image_tap *table = oh_arena_alloc(c->arena, (size_t)length, sizeof *table), *tap = table;
    oh_shape_strides(&r->in, stride);
    for (int axis = 0; axis < r->out.rank; axis++) {
        for (int64_t position = 0; position < r->out.dim[axis]; position++) {
            if (r->axis[axis].changed)
                fill_row(r, axis, position, tap);
            else
                *tap = (image_tap){position, 1};
            for (int64_t t = 0; t < s.grid.taps[axis]; t++, tap++)
                if (tap->offset > 0) tap->offset *= stride[axis];
        }
    }
    const int64_t bytes = length * (int64_t)sizeof *table, width = r->out.dim[r->out.rank - 1];
    void *on_device = oh_run_temp(c, bytes);
    oh_run_copy(c, on_device, table, bytes, OH_TO_DEVICE);
    s.table = on_device;
    /* The CPU divides once for a long stretch; a GPU wants many short ones. */
    s.grid.span = oh_min(width, c->device->host_memory ? 4096 : 4);
    s.items = oh_shape_count(&r->out) / width * oh_ceil_div(width, s.grid.span);
    return s;
}

static void blend(oh_call *c, const resampler *s, const float *x, float *y) {
    const oh_resampling *r = c->state;
    OH_LAUNCH_COSTLY(c, image_blend, s->items, s->grid.span * s->taps, .x = x, .table = s->table,
                     .y = y, .grid = s->grid, .fill = r->fill);
}

static void blend_copies(oh_call *c, const resampler *s) {
    const oh_tensor *x = &c->in[0], *y = &c->out[0];
    float *real_x = oh_run_temp(c, oh_tensor_count(x) * (int64_t)sizeof(float));
    float *real_y = oh_run_temp(c, oh_tensor_count(y) * (int64_t)sizeof(float));
    OH_LAUNCH(c, image_convert, oh_tensor_count(x), .from = x->data, .to = real_x,
              .from_type = x->dtype, .to_type = OH_F32);
    blend(c, s, real_x, real_y);
    OH_LAUNCH(c, image_convert, oh_tensor_count(y), .from = real_y, .to = y->data,
              .from_type = OH_F32, .to_type = y->dtype);
}

void oh_resample_run(oh_call *c) {
    const oh_resampling *r = c->state;
    const oh_tensor *x = &c->in[0], *y = &c->out[0];
    if (!y->data) return;
    const resampler s = prepare(c);
    if (s.taps == 1)
        OH_LAUNCH_COSTLY(c, image_pick, s.items, s.grid.span, .x = x->data, .table = s.table,
                         .y = y->data, .grid = s.grid, .dtype = y->dtype,
                         .item_bytes = oh_dtype_bytes(y->dtype), .fill = r->fill);
    else if (x->dtype == OH_F32)
        blend(c, &s, x->data, y->data);
    else
        blend_copies(c, &s);
}

void oh_resample_run_gradient(oh_call *c, int dy) {
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    if (!c->in[dy].data || !c->out[0].data) return;
    const resampler s = prepare(c);
    OH_LAUNCH_COSTLY(c, image_blend_gradient, s.items, s.grid.span * s.taps, .dy = c->in[dy].data,
                     .table = s.table, .dx = c->out[0].data, .grid = s.grid);
}

void oh_resample_gradient_run(oh_call *c) {
    oh_resample_run_gradient(c, 0);
}
