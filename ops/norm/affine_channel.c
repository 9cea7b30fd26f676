#include "ops/norm/channels.h"

static oh_status affine_channel_plan(oh_call *c) {
    norm_layout *layout;
    OH_TRY(oh_channels_plan(c, 0, true, &layout));
    OH_TRY(oh_norm_expect_floats(c, 1, "the scale", layout->channels));
    OH_TRY(oh_norm_expect_floats(c, 2, "the bias", layout->channels));
    return oh_plan_like_input(c);
}

static void affine_channel_run(oh_call *c) {
    const oh_norm_operands operands = {
        .x = c->in[0].data, .scale = c->in[1].data, .bias = c->in[2].data};
    oh_channels_apply(c, operands, c->out[0].data);
}

static oh_status affine_channel_derive(oh_grad *g) {
    oh_grad_emit(g, oh_node_int(g->node, "is_learnable", 0)
                        ? "AffineChannelGradient(G0 I0 I1) -> D0 D1 D2"
                        : "AffineChannelGradient(G0 I1) -> D0");
    return OH_OK;
}

/* Caffe2 passes (dY, scale) or (dY, X, scale); Detectron's own module passed (scale, dY). */
static int dy_position(const oh_call *c) {
    return c->in_count == 2 && c->in[0].shape.rank == 1 ? 1 : 0;
}

static int scale_position(const oh_call *c) {
    return dy_position(c) == 1 ? 0 : c->in_count - 1;
}

static oh_status affine_channel_gradient_plan(oh_call *c) {
    norm_layout *layout;
    OH_TRY(oh_channels_plan(c, dy_position(c), true, &layout));
    OH_TRY(oh_norm_expect_floats(c, scale_position(c), "the scale", layout->channels));
    if (c->in_count == 3)
        OH_TRY(oh_norm_expect_like(c, 1, "X", 0));
    else if (c->out_count > 1)
        return oh_plan_fail(c, "the gradients of scale and bias need three inputs: dY, X, scale");
    oh_plan_like(c, 0, dy_position(c));
    oh_plan_like(c, 1, scale_position(c));
    oh_plan_like(c, 2, scale_position(c));
    return OH_OK;
}

static void affine_channel_gradient_run(oh_call *c) {
    const oh_norm_operands operands = {.x = c->in_count == 3 ? c->in[1].data : NULL,
                                       .scale = c->in[scale_position(c)].data};
    oh_channels_backward(c, operands, true, c->in[dy_position(c)].data,
                         oh_channels_gradient_outputs(c));
}

static const oh_case affine_channel_cases[] = {
    {"scales each channel", .in = {"1x2x1x2 = 1 2 3 4", "2 = 2 -1", "2 = 0.5 1"},
     .out = {"1x2x1x2 = 2.5 4.5 -2 -3"}},
    {"NHWC", "order=NHWC", .in = {"1x1x2x2 = 1 2 3 4", "2 = 2 -1", "2 = 0.5 1"},
     .out = {"1x1x2x2 = 2.5 -1 6.5 -3"}},
    {"in place", .names = "x s b -> x", .in = {"1x2 = 1 2", "2 = 2 -1", "2 = 0.5 1"},
     .out = {"1x2 = 2.5 -1"}},
    {"learnable", "is_learnable=1", .vary = "n=1..3 c=1..4 h=1..4 w=1..5",
     .in = {"$nx$cx$hx$w", "$c", "$c"}, .out = {"$nx$cx$hx$w"}},
    {"learnable NHWC", "is_learnable=1 order=NHWC", .vary = "n=1..3 c=1..9 h=1..4",
     .in = {"$nx$hx2x$c", "$c", "$c"}, .out = {"$nx$hx2x$c"}},
    {"no images", "is_learnable=1", .in = {"0x2x3x3", "2", "2"}, .out = {"0x2x3x3"}},
    {"short scale", .in = {"1x3x2x2", "2", "3"}, .fails = "the scale must have 3 elements"},
};

static const oh_case affine_channel_gradient_cases[] = {
    {"dY first", .in = {"1x2x1x2 = 1 2 3 4", "2 = 2 -1"}, .out = {"1x2x1x2 = 2 4 -3 -4"}},
    {"Detectron's order", .in = {"2 = 2 -1", "1x2x1x2 = 1 2 3 4"}, .out = {"1x2x1x2 = 2 4 -3 -4"}},
    {"Detectron's order in place", .names = "s g -> g", .in = {"2 = 2 -1", "1x2x1x2 = 1 2 3 4"},
     .out = {"1x2x1x2 = 2 4 -3 -4"}},
    {"learnable in place", "is_learnable=1", .names = "g x s -> g ds db",
     .in = {"1x2x1x2 = 1 2 3 4", "1x2x1x2 = 1 -1 2 0", "2 = 2 -1"},
     .out = {"1x2x1x2 = 2 4 -3 -4", "2 = -1 6", "2 = 3 7"}},
    {"parameters without X", .in = {"1x2x1x2", "2"}, .out = {"?", "?", "?"},
     .fails = "need three inputs"},
};

const oh_op oh_op_affine_channel = {
    .name = "AffineChannel",
    .doc = "X * scale + bias for each channel: a frozen batch norm.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "order is_learnable",
    .in_place = "0:0",
    .flags = OH_OP_FLOAT32,
    .plan = affine_channel_plan,
    .run = affine_channel_run,
    .derive = affine_channel_derive,
    OH_CASES(affine_channel_cases),
};

const oh_op oh_op_affine_channel_gradient = {
    .name = "AffineChannelGradient",
    .doc = "dX from dY and the scale, in either order; with X also dscale and dbias.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 3),
    .args = "order is_learnable",
    .in_place = "0:0 1:0",
    .flags = OH_OP_FLOAT32,
    .plan = affine_channel_gradient_plan,
    .run = affine_channel_gradient_run,
    OH_CASES(affine_channel_gradient_cases),
};

/* Of the Non-local Networks' fork of Caffe2. */
static const oh_case affine_nd_cases[] = {
    {"a clip", .in = {"1x2x2x1x1 = 1 2 3 4", "2 = 2 -1", "2 = 0.5 1"},
     .out = {"1x2x2x1x1 = 2.5 4.5 -2 -3"}},
};

const oh_op oh_op_affine_nd = {
    .name = "AffineNd",
    .doc = "AffineChannel for clips and other tensors of any rank.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .in_place = "0:0",
    .flags = OH_OP_FLOAT32,
    .plan = affine_channel_plan,
    .run = affine_channel_run,
    .gradient = "AffineNdGradient(I1 G0) -> D0",
    OH_CASES(affine_nd_cases),
};

const oh_op oh_op_affine_nd_gradient = {
    .name = "AffineNdGradient",
    .doc = "dX from the scale and dY.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .in_place = "1:0",
    .flags = OH_OP_FLOAT32,
    .plan = affine_channel_gradient_plan,
    .run = affine_channel_gradient_run,
};

/* One channel for each column from `axis` on. */
static oh_status plan_columns(oh_call *c, int scale) {
    const oh_shape *shape = &c->in[0].shape;
    int axis;
    OH_TRY(oh_expect_float(c, 0, "the input"));
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", 1), shape->rank, &axis));
    const int64_t columns = oh_shape_span(shape, axis, shape->rank);
    *(norm_layout *)oh_plan_state(c, sizeof(norm_layout)) =
        (norm_layout){.images = 1,
                      .channels = columns,
                      .positions = oh_shape_span(shape, 0, axis),
                      .groups = columns,
                      .group_size = 1,
                      .nhwc = true,
                      .across_batch = true};
    OH_TRY(oh_norm_expect_floats(c, scale, "the scale", columns));
    return oh_plan_like_input(c);
}

static oh_status elementwise_linear_plan(oh_call *c) {
    OH_TRY(plan_columns(c, 1));
    return oh_norm_expect_floats(c, 2, "the bias", oh_tensor_count(&c->in[1]));
}

static oh_status elementwise_linear_gradient_plan(oh_call *c) {
    OH_TRY(plan_columns(c, 2));
    oh_plan_like(c, 1, 2);
    oh_plan_like(c, 2, 2);
    return oh_norm_expect_like(c, 1, "X", 0);
}

static const oh_case elementwise_linear_cases[] = {
    {"scales each column", .in = {"2x2 = 1 2 3 4", "2 = 2 -1", "2 = 0.5 1"},
     .out = {"2x2 = 2.5 -1 6.5 -3"}},
    {"a sequence", "axis=2", .vary = "t=1..3 n=1..3 d=1..5", .in = {"$tx$nx$d", "$d", "$d"},
     .out = {"$tx$nx$d"}},
};

const oh_op oh_op_elementwise_linear = {
    .name = "ElementwiseLinear",
    .doc = "X * scale + bias for each column.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "axis",
    .flags = OH_OP_FLOAT32,
    .plan = elementwise_linear_plan,
    .run = affine_channel_run,
    .gradient = "ElementwiseLinearGradient(G0 I0 I1) -> D0 D1 D2",
    OH_CASES(elementwise_linear_cases),
};

const oh_op oh_op_elementwise_linear_gradient = {
    .name = "ElementwiseLinearGradient",
    .doc = "dX, dscale and dbias from dY, X and the scale.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(3, 3),
    .args = "axis",
    .flags = OH_OP_FLOAT32,
    .plan = elementwise_linear_gradient_plan,
    .run = affine_channel_gradient_run,
};
