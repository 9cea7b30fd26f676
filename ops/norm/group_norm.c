/* Group and instance normalisation. The second is the first with a group for each channel. */
#include "ops/norm/channels.h"

/* Where an operator has its inputs. */
typedef struct {
    int x, scale, bias, dy, mean, inverse_std;
} positions;

static const positions forward_inputs = {.x = 0, .scale = 1, .bias = 2};

static positions gradient_inputs(const oh_call *c) {
    if (oh_is_onnx(c))
        return (positions){.dy = 0, .x = 1, .mean = 2, .inverse_std = 3, .scale = 4, .bias = 5};
    if (oh_equal(c->node->op->name, "GroupNormGradient"))
        return (positions){.dy = 0, .x = 1, .scale = 2, .bias = 3, .mean = 4, .inverse_std = 5};
    return (positions){.x = 0, .scale = 1, .bias = 2, .dy = 3, .mean = 4, .inverse_std = 5};
}

static bool has_groups(const oh_call *c) {
    return oh_starts_with(c->node->op->name, "Group");
}

static oh_status plan_layout(oh_call *c, positions at, norm_layout **layout) {
    OH_TRY(oh_channels_plan(c, at.x, false, layout));
    norm_layout *l = *layout;
    if (has_groups(c))
        OH_TRY(oh_channels_group(c, l,
                                 oh_is_onnx(c) ? oh_node_int(c->node, "num_groups", 0)
                                               : oh_node_int(c->node, "group", 32)));
    /* Before opset 21 the parameters are for each group, which is then like one long channel. */
    if (oh_is_onnx(c) && c->node->opset < 21 && !l->nhwc &&
        oh_tensor_count(&c->in[at.scale]) == l->groups) {
        l->positions = oh_size_mul(l->positions, l->group_size);
        l->channels = l->groups;
        l->group_size = 1;
    }
    if (oh_is_set(&c->in[at.scale]))
        OH_TRY(oh_norm_expect_floats(c, at.scale, "the scale", l->channels));
    if (oh_is_set(&c->in[at.bias]))
        OH_TRY(oh_norm_expect_floats(c, at.bias, "the bias", l->channels));
    return OH_OK;
}

static oh_status forward_plan(oh_call *c) {
    norm_layout *layout;
    OH_TRY(plan_layout(c, forward_inputs, &layout));
    int64_t scratch = oh_size_mul(2, oh_size_mul(layout->images, layout->channels));
    for (int i = 1; i <= 2; i++) {
        oh_plan_output(c, i, oh_norm_statistics_type(&c->in[0]),
                       OH_SHAPE(layout->images, layout->groups));
        if (!oh_wants_output(c, i)) scratch = oh_size_add(scratch, oh_channels_set_count(layout));
    }
    oh_norm_plan_floats(c, scratch);
    return oh_plan_like_input(c);
}

static void forward_run(oh_call *c) {
    const int64_t sets = oh_channels_set_count(c->state);
    float *mean = oh_norm_output_or_temp(c, 1, sets);
    float *inverse_std = oh_norm_output_or_temp(c, 2, sets);
    oh_channels_moments(c, c->in[0].data, mean, inverse_std);
    const oh_norm_operands operands = {c->in[0].data, mean, inverse_std, c->in[1].data,
                                       c->in[2].data};
    oh_channels_apply(c, operands, c->out[0].data);
}

static oh_status instance_norm_derive(oh_grad *g) {
    static const char *const by_output_count[] = {
        "InstanceNormGradient(I0 I1 I2 G0) -> D0 D1 D2",
        "InstanceNormGradient(I0 I1 I2 G0 O1) -> D0 D1 D2",
        "InstanceNormGradient(I0 I1 I2 G0 O1 O2) -> D0 D1 D2",
    };
    oh_grad_emit(g, by_output_count[g->node->output_count - 1]);
    return OH_OK;
}

static oh_status gradient_plan(oh_call *c) {
    const positions at = gradient_inputs(c);
    norm_layout *layout;
    OH_TRY(plan_layout(c, at, &layout));
    OH_TRY(oh_norm_expect_like(c, at.dy, "dY", at.x));
    const int64_t sets = oh_channels_set_count(layout);
    if (oh_is_set(&c->in[at.mean])) OH_TRY(oh_norm_expect_floats(c, at.mean, "the mean", sets));
    if (oh_is_set(&c->in[at.inverse_std]))
        OH_TRY(oh_norm_expect_floats(c, at.inverse_std, "the inverse deviation", sets));
    oh_plan_like(c, 0, at.x);
    OH_TRY(oh_norm_plan_parameter_gradient(c, 1, at.scale, "the scale"));
    return oh_norm_plan_parameter_gradient(c, 2, at.bias, "the bias");
}

static void gradient_run(oh_call *c) {
    const positions at = gradient_inputs(c);
    oh_norm_operands operands = {c->in[at.x].data, c->in[at.mean].data, c->in[at.inverse_std].data,
                                 c->in[at.scale].data};
    if (!operands.mean || !operands.inverse_std) {
        const int64_t sets = oh_channels_set_count(c->state);
        float *mean = oh_norm_temp_floats(c, sets), *inverse_std = oh_norm_temp_floats(c, sets);
        oh_channels_moments(c, operands.x, mean, inverse_std);
        operands.mean = mean;
        operands.inverse_std = inverse_std;
    }
    oh_channels_backward(c, operands, false, c->in[at.dy].data, oh_channels_gradient_outputs(c));
}

/* The pair 1, 3 has mean 2 and variance 1; the pair 2, 6 has mean 4 and variance 4. */
static const oh_case group_norm_cases[] = {
    {"two groups", "group=2 epsilon=0.0", .in = {"1x4x1x1 = 1 3 2 6", "4 = 1 2 3 4", "4 = 0 0 1 1"},
     .out = {"1x4x1x1 = -1 2 -2 5", "1x2 = 2 4", "1x2 = 1 0.5"}},
    {"any image", "group=$g epsilon=0.1", .vary = "g=1..3 n=1..2 h=1..3 w=2..4",
     .in = {"$nx6x$hx$w", "6", "6"}, .out = {"$nx6x$hx$w", "$nx$g", "$nx$g"}},
    {"any image NHWC", "group=$g epsilon=0.1 order=NHWC", .vary = "g=1..3 n=1..2 w=2..4",
     .in = {"$nx2x$wx6", "6", "6"}, .out = {"$nx2x$wx6"}},
    {"no images", "group=2", .in = {"0x4x7x7", "4", "4"}, .out = {"0x4x7x7", "0x2", "0x2"}},
    {"uneven groups", "group=4", .in = {"1x6x2x2", "6", "6"}, .fails = "divide the 6 channels"},
};

static const oh_case instance_norm_cases[] = {
    {"each channel alone", "epsilon=0.0", .in = {"1x2x1x2 = 1 3 2 6", "2 = 2 3", "2 = 1 0"},
     .out = {"1x2x1x2 = -1 3 -3 3", "1x2 = 2 4", "1x2 = 1 0.5"}},
    {"statistics not saved", "epsilon=0.1", .vary = "n=1..2 c=1..3 w=2..9",
     .in = {"$nx$cx2x$w", "$c", "$c"}, .out = {"$nx$cx2x$w"}},
    {"only the mean saved, NHWC", "epsilon=0.1 order=NHWC", .vary = "n=1..2 c=1..5",
     .in = {"$nx2x3x$c", "$c", "$c"}, .out = {"$nx2x3x$c", "$nx$c"}},
    {"a vector", .in = {"4", "4", "4"}, .fails = "must have rank 2"},
};

static const oh_case group_normalization_cases[] = {
    {"parameters for each channel", "num_groups=2 epsilon=0.0",
     .in = {"1x4x1 = 1 3 2 6", "4 = 1 2 3 4", "4 = 0 0 1 1"}, .out = {"1x4x1 = -1 2 -2 5"}},
    {"opset 18 has them for each group", "num_groups=2 epsilon=0.0", .opset = 18,
     .in = {"1x4x1 = 1 3 2 6", "2 = 2 3", "2 = 1 0"}, .out = {"1x4x1 = -1 3 -3 3"}},
    {"any image", "num_groups=$g epsilon=0.1", .vary = "g=1..3 n=1..2 w=2..4",
     .in = {"$nx6x2x$w", "6", "6"}, .out = {"$nx6x2x$w"}},
    {"no parameters", "num_groups=2 epsilon=0.1", .in = {"2x4x3"}, .out = {"2x4x3"}},
    {"no num_groups", .in = {"1x4x2", "4", "4"}, .fails = "must be positive"},
};

static const oh_case instance_normalization_cases[] = {
    {"each channel alone", "epsilon=0.0", .in = {"1x2x2 = 1 3 2 6", "2 = 2 3", "2 = 1 0"},
     .out = {"1x2x2 = -1 3 -3 3"}},
    {"any image", "epsilon=0.1", .vary = "n=1..2 c=1..3 w=2..9", .in = {"$nx$cx2x$w", "$c", "$c"},
     .out = {"$nx$cx2x$w"}},
};

#define FORWARD OH_OUTPUTS(1, 3), .flags = OH_OP_FLOAT32, .plan = forward_plan, .run = forward_run
#define GRADIENT                                                                                   \
    .doc = "dX, dscale and dbias from dY, X, the parameters and the statistics.", OH_INPUTS(4, 6), \
    OH_OUTPUTS(1, 3), .flags = OH_OP_FLOAT32, .plan = gradient_plan, .run = gradient_run

const oh_op oh_op_group_norm = {
    .name = "GroupNorm",
    .doc = "Normalises each group of channels in each image.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    FORWARD,
    .args = "group epsilon order",
    .gradient = "GroupNormGradient(G0 I0 I1 I2 O1 O2) -> D0 D1 D2",
    OH_CASES(group_norm_cases),
};

const oh_op oh_op_instance_norm = {
    .name = "InstanceNorm",
    .doc = "Normalises each channel of each image.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    FORWARD,
    .args = "epsilon order",
    .in_place = "0:0",
    .derive = instance_norm_derive,
    OH_CASES(instance_norm_cases),
};

const oh_op oh_op_group_normalization = {
    .name = "GroupNormalization",
    .doc = "Normalises each group of channels in each image.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 3),
    FORWARD,
    .args = "num_groups epsilon stash_type",
    .gradient = "GroupNormalizationGradient(G0 I0 O1 O2 I1 S2) -> D0 D1 D2",
    OH_CASES(group_normalization_cases),
};

const oh_op oh_op_instance_normalization = {
    .name = "InstanceNormalization",
    .doc = "Normalises each channel of each image.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 3),
    FORWARD,
    .args = "epsilon",
    .gradient = "InstanceNormalizationGradient(G0 I0 O1 O2 I1 S2) -> D0 D1 D2",
    OH_CASES(instance_normalization_cases),
};

const oh_op oh_op_group_norm_gradient = {
    .name = "GroupNormGradient", .dialects = OH_IN_CAFFE2, .args = "group epsilon order", GRADIENT};
const oh_op oh_op_instance_norm_gradient = {
    .name = "InstanceNormGradient", .dialects = OH_IN_CAFFE2, .args = "epsilon order", GRADIENT};
const oh_op oh_op_group_normalization_gradient = {.name = "GroupNormalizationGradient",
                                                  .dialects = OH_IN_ONNX,
                                                  .args = "num_groups epsilon",
                                                  GRADIENT};
const oh_op oh_op_instance_normalization_gradient = {
    .name = "InstanceNormalizationGradient", .dialects = OH_IN_ONNX, .args = "epsilon", GRADIENT};
