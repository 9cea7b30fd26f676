/* Caffe2's and Detectron's resizing operators. */
#include "ops/image/resample.h"

static oh_status read_upsample_nearest(oh_call *c) {
    OH_TRY(oh_expect_rank(c, 0, "X", 3, 4));
    const oh_shape *shape = &c->in[0].shape;
    const int64_t scale = oh_node_int(c->node, "scale", 2);
    if (scale < 1) return oh_plan_fail(c, "scale is %" PRId64 ", but must be at least 1", scale);
    oh_resample_start(c, shape, OH_ASYMMETRIC, OH_NEAREST);
    for (int axis = shape->rank - 2; axis < shape->rank; axis++)
        OH_TRY(oh_resample_to_size(c, axis, oh_size_mul(shape->dim[axis], scale)));
    return OH_OK;
}

static oh_status upsample_nearest_plan(oh_call *c) {
    OH_TRY(read_upsample_nearest(c));
    return oh_resample_plan_output(c);
}

static oh_status upsample_nearest_gradient_plan(oh_call *c) {
    OH_TRY(read_upsample_nearest(c));
    return oh_resample_plan_gradient(c, 1);
}

static void upsample_nearest_gradient_run(oh_call *c) {
    oh_resample_run_gradient(c, 1);
}

/* The scales of height and width are arguments, unless they follow X as an input. */
static oh_status scale_image(oh_call *c, int x, int height_axis) {
    double scales[2] = {oh_node_float(c->node, "height_scale", 1),
                        oh_node_float(c->node, "width_scale", 1)};
    if (oh_is_set(&c->in[x + 1])) {
        int count;
        OH_TRY(oh_expect_count(c, x + 1, "the scales", 2));
        OH_TRY(oh_known_floats(c, x + 1, "the scales", scales, 2, &count));
    }
    OH_TRY(oh_resample_by_scale(c, height_axis, scales[0]));
    return oh_resample_by_scale(c, height_axis + 1, scales[1]);
}

static oh_status read_resize_nearest(oh_call *c, int x) {
    bool nhwc;
    OH_TRY(oh_plan_order(c, &nhwc));
    OH_TRY(oh_expect_rank(c, x, "X", 4, 4));
    oh_resample_start(c, &c->in[x].shape, OH_ASYMMETRIC, OH_NEAREST);
    return scale_image(c, x, nhwc ? 1 : 2);
}

static oh_status resize_nearest_plan(oh_call *c) {
    OH_TRY(read_resize_nearest(c, 0));
    return oh_resample_plan_output(c);
}

static oh_status resize_nearest_gradient_plan(oh_call *c) {
    OH_TRY(read_resize_nearest(c, 1));
    return oh_resample_plan_gradient(c, 0);
}

/* The corners of the output, after its size is rounded, meet those of the input. Caffe2 reads no
 * `order` here. */
static oh_status read_upsample_bilinear(oh_call *c, int x) {
    OH_TRY(oh_expect_rank(c, x, "X", 4, 4));
    const oh_resampling *r = oh_resample_start(c, &c->in[x].shape, OH_ALIGN_CORNERS, OH_LINEAR);
    OH_TRY(scale_image(c, x, 2));
    OH_TRY(oh_resample_to_size(c, 2, r->out.dim[2]));
    return oh_resample_to_size(c, 3, r->out.dim[3]);
}

static oh_status upsample_bilinear_plan(oh_call *c) {
    OH_TRY(oh_expect_float(c, 0, "X"));
    OH_TRY(read_upsample_bilinear(c, 0));
    return oh_resample_plan_output(c);
}

static oh_status upsample_bilinear_gradient_plan(oh_call *c) {
    OH_TRY(read_upsample_bilinear(c, 1));
    return oh_resample_plan_gradient(c, 0);
}

static const oh_case upsample_nearest_cases[] = {
    {"doubles by default", .in = {"1x1x1x2 = 1 2"}, .out = {"1x1x2x4 = 1 1 2 2 1 1 2 2"}},
    {"one image", "scale=3", .in = {"1x2x1 = 1 2"},
     .out = {"1x6x3 = 1 1 1 1 1 1 1 1 1 2 2 2 2 2 2 2 2 2"}},
    {"any image", "scale=$s", .vary = "s=1..3 n=1..2 h=1..3 w=1..4", .in = {"$nx2x$hx$w"},
     .out = {"?"}},
    {"no images", .in = {"0x2x3x3"}, .out = {"0x2x6x6"}},
    {"scale 0", "scale=0", .in = {"1x1x2x2"}, .fails = "must be at least 1"},
};

static const oh_case upsample_nearest_gradient_cases[] = {
    {"sums each block", .in = {"1x1x1x2", "1x1x2x4 = 1 2 3 4 5 6 7 8"}, .out = {"1x1x1x2 = 14 22"}},
    {"dY of another size", .in = {"1x1x1x2", "1x1x2x5"}, .fails = "dY must be 1x1x2x4"},
};

static const oh_case resize_nearest_cases[] = {
    {"a fraction", "width_scale=1.5", .in = {"1x1x1x3 = 1 2 3"}, .out = {"1x1x1x4 = 1 1 2 3"}},
    {"rounds the size in float32", "width_scale=0.7", .in = {"1x1x1x10"}, .out = {"1x1x1x7"}},
    {"NHWC", "order=NHWC width_scale=2.0", .in = {"1x1x1x2 = 1 2"}, .out = {"1x1x2x2 = 1 2 1 2"}},
    {"scales as an input", .in = {"1x1x1x2 = 1 2", "2 = 2 1"}, .out = {"1x1x2x2 = 1 2 1 2"}},
    {"any scale", "height_scale=$a.5 width_scale=$b.3", .vary = "a=0..2 b=1..2 h=2..4 w=1..4",
     .in = {"2x2x$hx$w"}, .out = {"?"}},
    {"negative scale", "width_scale=-1.0", .in = {"1x1x2x2"}, .fails = "must be positive"},
};

static const oh_case upsample_bilinear_cases[] = {
    {"aligns the corners", "width_scale=2.2", .in = {"1x1x1x2 = 0 3"},
     .out = {"1x1x1x4 = 0 1 2 3"}},
    {"both axes", "height_scale=1.5 width_scale=1.5", .in = {"1x1x2x2 = 0 2 4 6"},
     .out = {"1x1x3x3 = 0 1 2 2 3 4 4 5 6"}},
    {"any scale", "height_scale=$a.5 width_scale=$b.3", .vary = "a=0..2 b=1..2 h=2..4 w=1..4",
     .in = {"2x2x$hx$w"}, .out = {"?"}},
    {"one image", .in = {"1x2x2"}, .fails = "must have rank 4"},
};

#define RESIZE .dialects = OH_IN_CAFFE2, OH_OUTPUTS(1, 1), .flags = OH_OP_FLOAT32

const oh_op oh_op_upsample_nearest = {
    .name = "UpsampleNearest",
    .doc = "Repeats each pixel a whole number of times in both directions.",
    RESIZE,
    OH_INPUTS(1, 1),
    .args = "scale",
    .plan = upsample_nearest_plan,
    .run = oh_resample_run,
    .gradient = "UpsampleNearestGradient(I0 G0) -> D0",
    OH_CASES(upsample_nearest_cases),
};

const oh_op oh_op_upsample_nearest_gradient = {
    .name = "UpsampleNearestGradient",
    .doc = "dX from X and dY.",
    RESIZE,
    OH_INPUTS(2, 2),
    .args = "scale",
    .plan = upsample_nearest_gradient_plan,
    .run = upsample_nearest_gradient_run,
    OH_CASES(upsample_nearest_gradient_cases),
};

const oh_op oh_op_resize_nearest = {
    .name = "ResizeNearest",
    .doc = "Scales height and width, taking the nearest pixel.",
    RESIZE,
    OH_INPUTS(1, 2),
    .args = "height_scale width_scale order",
    .plan = resize_nearest_plan,
    .run = oh_resample_run,
    .gradient = "ResizeNearestGradient(G0 I0 I1) -> D0",
    OH_CASES(resize_nearest_cases),
};

const oh_op oh_op_resize_nearest_gradient = {
    .name = "ResizeNearestGradient",
    .doc = "dX from dY and X.",
    RESIZE,
    OH_INPUTS(2, 3),
    .args = "height_scale width_scale order",
    .plan = resize_nearest_gradient_plan,
    .run = oh_resample_gradient_run,
};

const oh_op oh_op_upsample_bilinear = {
    .name = "UpsampleBilinear",
    .doc = "Scales height and width bilinearly, with the corners aligned.",
    RESIZE,
    OH_INPUTS(1, 2),
    .args = "height_scale width_scale",
    .plan = upsample_bilinear_plan,
    .run = oh_resample_run,
    .gradient = "UpsampleBilinearGradient(G0 I0 I1) -> D0",
    OH_CASES(upsample_bilinear_cases),
};

const oh_op oh_op_upsample_bilinear_gradient = {
    .name = "UpsampleBilinearGradient",
    .doc = "dX from dY and X.",
    RESIZE,
    OH_INPUTS(2, 3),
    .args = "height_scale width_scale",
    .plan = upsample_bilinear_gradient_plan,
    .run = oh_resample_gradient_run,
};
