/* Caffe2's SpatialBN and ONNX's BatchNormalization. Both have the same five inputs and outputs. */
#include "harness/op/norm_library.h"
#include "ops/norm/channels.h"

enum { IN_X, IN_SCALE, IN_BIAS, IN_MEAN, IN_VARIANCE };
enum { OUT_Y, OUT_RUNNING_MEAN, OUT_RUNNING_VARIANCE, OUT_MEAN, OUT_INVERSE_STD };
enum { GRAD_X, GRAD_SCALE, GRAD_DY, GRAD_MEAN, GRAD_SPREAD };

/* Before training_mode (opset 14), an ONNX node trained if it had more than one output. */
static bool trains(const oh_node *node) {
    if (node->opset == OH_CAFFE2_OPSET || oh_node_arg(node, "is_test"))
        return !oh_node_int(node, "is_test", 0);
    return oh_node_int(node, "training_mode", node->opset < 14 && node->output_count > 1) != 0;
}

static oh_status check_arguments(oh_call *c) {
    if (oh_node_int(c->node, "num_batches", 1) != 1)
        return oh_plan_fail(c, "num_batches must be 1: statistics across GPUs are not supported");
    if (oh_node_int(c->node, "spatial", 1) != 1)
        return oh_plan_fail(c, "spatial must be 1: statistics for each position are not supported");
    return OH_OK;
}

static oh_status plan_operands(oh_call *c, norm_layout **layout) {
    static const char *const roles[] = {"", "the scale", "the bias", "the mean", "the variance"};
    OH_TRY(check_arguments(c));
    OH_TRY(oh_channels_plan(c, IN_X, true, layout));
    for (int i = IN_SCALE; i <= IN_VARIANCE; i++)
        OH_TRY(oh_norm_expect_floats(c, i, roles[i], (*layout)->channels));
    oh_plan_like(c, OUT_Y, IN_X);
    if (!trains(c->node)) return OH_OK;
    for (int i = OUT_MEAN; i <= OUT_INVERSE_STD; i++)
        oh_plan_output(c, i, oh_norm_statistics_type(&c->in[IN_X]), OH_SHAPE((*layout)->channels));
    return OH_OK;
}

static oh_status spatial_bn_plan(oh_call *c) {
    norm_layout *layout;
    OH_TRY(plan_operands(c, &layout));
    if (!c->env->cudnn) oh_norm_plan_floats(c, oh_size_mul(2, layout->channels));
    if (!trains(c->node)) return OH_OK;
    if (c->out_count != 5)
        return oh_plan_fail(c, "training has 5 outputs, but it has %d; set is_test=1 for inference",
                            c->out_count);
    oh_plan_like(c, OUT_RUNNING_MEAN, IN_MEAN);
    oh_plan_like(c, OUT_RUNNING_VARIANCE, IN_VARIANCE);
    return OH_OK;
}

/* PyTorch updates the running statistics where they are, so those outputs are views. */
static oh_status batch_normalization_plan(oh_call *c) {
    norm_layout *layout;
    OH_TRY(plan_operands(c, &layout));
    oh_plan_view(c, OUT_RUNNING_MEAN, IN_MEAN, c->in[IN_MEAN].shape);
    oh_plan_view(c, OUT_RUNNING_VARIANCE, IN_VARIANCE, c->in[IN_VARIANCE].shape);
    return OH_OK;
}

/* Describes the call; returns the device's library if that is to compute it, or NULL. */
static const struct oh_norm_library *library_for(const oh_call *c, oh_batch_norm *norm) {
    const norm_layout *l = c->state;
    const struct oh_norm_library *library = c->device->norm_library;
    *norm = (oh_batch_norm){l->images,          l->channels,      l->positions,        l->nhwc,
                            oh_norm_epsilon(c), c->in[IN_X].data, c->in[IN_SCALE].data};
    const bool usable = library && c->env->cudnn && c->status == OH_OK && norm->x && c->out[0].data;
    return usable && library->takes_batch_norm(norm) ? library : NULL;
}

static const float *invert_variance(oh_call *c, const oh_tensor *variance) {
    float *inverse_std = oh_norm_temp_floats(c, oh_tensor_count(variance));
    OH_LAUNCH(c, norm_invert_variance, oh_tensor_count(variance), .variance = variance->data,
              .inverse_std = inverse_std, .epsilon = oh_norm_epsilon(c));
    return inverse_std;
}

static void apply(oh_call *c, const float *mean, const float *inverse_std) {
    const oh_norm_operands operands = {c->in[IN_X].data, mean, inverse_std, c->in[IN_SCALE].data,
                                       c->in[IN_BIAS].data};
    oh_channels_apply(c, operands, c->out[OUT_Y].data);
}

static void infer(oh_call *c) {
    oh_batch_norm norm;
    const struct oh_norm_library *library = library_for(c, &norm);
    if (library)
        c->status =
            library->batch_norm_infer(c->device, &norm, c->in[IN_BIAS].data, c->in[IN_MEAN].data,
                                      c->in[IN_VARIANCE].data, c->out[OUT_Y].data, c->err);
    else
        apply(c, c->in[IN_MEAN].data, invert_variance(c, &c->in[IN_VARIANCE]));
}

/* Caffe2 keeps the unbiased variance, and ONNX the biased one. */
static void update_running(oh_call *c, const float *mean, const float *inverse_std) {
    const norm_layout *l = c->state;
    if (!oh_wants_output(c, OUT_RUNNING_MEAN) || !oh_wants_output(c, OUT_RUNNING_VARIANCE)) return;
    float *running[2];
    for (int i = 0; i < 2; i++) {
        const oh_tensor *old = &c->in[IN_MEAN + i];
        running[i] = oh_is_onnx(c) ? old->data : c->out[OUT_RUNNING_MEAN + i].data;
        oh_run_copy(c, running[i], old->data, oh_tensor_bytes(old), OH_WITHIN_DEVICE);
    }
    if (!c->in[IN_X].data) return;
    const float size = (float)norm_set_size(l);
    OH_LAUNCH(c, norm_update_running, l->channels, .mean = mean, .inverse_std = inverse_std,
              .running_mean = running[0], .running_variance = running[1],
              .epsilon = oh_norm_epsilon(c), .momentum = oh_node_float(c->node, "momentum", 0.9f),
              .correction = oh_is_onnx(c) || size == 1 ? 1 : size / (size - 1));
}

static void train(oh_call *c) {
    const norm_layout *l = c->state;
    float *mean = oh_norm_output_or_temp(c, OUT_MEAN, l->channels);
    float *inverse_std = oh_norm_output_or_temp(c, OUT_INVERSE_STD, l->channels);
    oh_batch_norm norm;
    const struct oh_norm_library *library = library_for(c, &norm);
    if (library && c->out[OUT_Y].data != norm.x) {
        c->status = library->batch_norm_train(c->device, &norm, c->in[IN_BIAS].data, mean,
                                              inverse_std, c->out[OUT_Y].data, c->err);
    } else {
        oh_channels_moments(c, norm.x, mean, inverse_std);
        apply(c, mean, inverse_std);
    }
    update_running(c, mean, inverse_std);
}

static void batch_norm_run(oh_call *c) {
    if (trains(c->node))
        train(c);
    else
        infer(c);
}

/* Caffe2's gradient operator ignores is_test and takes the running variance for an inverse
 * deviation. We run such a node as Caffe2 does, but ask for the true derivative when we derive. */
static oh_status batch_norm_derive(oh_grad *g) {
    if (trains(g->node))
        oh_grad_emit(g, "SpatialBNGradient(I0 I1 G0 O3 O4) -> D0 D1 D2");
    else
        oh_node_set_int(g->graph, oh_grad_emit(g, "SpatialBNGradient(I0 I1 G0 I3 I4) -> D0 D1 D2"),
                        "fixed_statistics", 1);
    return OH_OK;
}

static oh_status gradient_plan(oh_call *c) {
    norm_layout *layout;
    OH_TRY(check_arguments(c));
    OH_TRY(oh_channels_plan(c, GRAD_X, true, &layout));
    OH_TRY(oh_norm_expect_floats(c, GRAD_SCALE, "the scale", layout->channels));
    OH_TRY(oh_norm_expect_like(c, GRAD_DY, "dY", GRAD_X));
    OH_TRY(oh_norm_expect_floats(c, GRAD_MEAN, "the mean", layout->channels));
    OH_TRY(oh_norm_expect_floats(c, GRAD_SPREAD, "the inverse deviation", layout->channels));
    oh_plan_like(c, 0, GRAD_X);
    oh_plan_like(c, 1, GRAD_SCALE);
    oh_plan_like(c, 2, GRAD_SCALE);
    const int64_t ones = oh_size_mul(layout->positions, layout->nhwc ? layout->images : 1);
    if (!c->env->cudnn) oh_norm_plan_floats(c, oh_size_add(oh_size_mul(3, layout->channels), ones));
    return OH_OK;
}

/* cuDNN always writes all three gradients. */
static bool library_backward(oh_call *c) {
    oh_batch_norm norm;
    const struct oh_norm_library *library = library_for(c, &norm);
    if (!library) return false;
    float *dscale = oh_norm_output_or_temp(c, 1, norm.channels);
    float *dbias = oh_norm_output_or_temp(c, 2, norm.channels);
    if (c->status == OH_OK)
        c->status = library->batch_norm_backward(c->device, &norm, c->in[GRAD_MEAN].data,
                                                 c->in[GRAD_SPREAD].data, c->in[GRAD_DY].data,
                                                 c->out[0].data, dscale, dbias, c->err);
    return true;
}

static void gradient_run(oh_call *c) {
    const bool fixed = oh_node_int(c->node, "fixed_statistics", 0) != 0;
    if (!fixed && library_backward(c)) return;
    const oh_norm_operands operands = {c->in[GRAD_X].data, c->in[GRAD_MEAN].data,
                                       fixed ? invert_variance(c, &c->in[GRAD_SPREAD])
                                             : c->in[GRAD_SPREAD].data,
                                       c->in[GRAD_SCALE].data};
    oh_channels_backward(c, operands, fixed, c->in[GRAD_DY].data, oh_channels_gradient_outputs(c));
}

/* Channel 0 is 1, 3 (mean 2, variance 1) and channel 1 is 2, 6 (mean 4, variance 4). */
static const oh_case spatial_bn_cases[] = {
    {"test mode", "is_test=1 epsilon=1.0",
     .in = {"1x2x1x2 = 1 3 2 6", "2 = 2 3", "2 = 1 0", "2 = 1 0", "2 = 3 8"},
     .out = {"1x2x1x2 = 1 3 2 6"}},
    {"training", "epsilon=0.0 momentum=0.75", .names = "x s b m v -> y m v sm si",
     .in = {"1x2x1x2 = 1 3 2 6", "2 = 2 3", "2 = 1 0", "2 = 4 0", "2 = 4 8"},
     .out = {"1x2x1x2 = -1 3 -3 3", "2 = 3.5 1", "2 = 3.5 8", "2 = 2 4", "2 = 1 0.5"}},
    {"training NHWC", "epsilon=0.0 momentum=0.75 order=NHWC", .names = "x s b m v -> y m v sm si",
     .in = {"2x1x1x2 = 1 2 3 6", "2 = 2 3", "2 = 1 0", "2 = 4 0", "2 = 4 8"},
     .out = {"2x1x1x2 = -1 -3 3 3", "2 = 3.5 1", "2 = 3.5 8", "2 = 2 4", "2 = 1 0.5"}},
    {"any image", "epsilon=0.1", .names = "x s b m v -> y m v sm si",
     .vary = "n=1..3 c=1..3 h=2..4 w=1..5", .in = {"$nx$cx$hx$w", "$c", "$c", "$c", "$c ~ 1 2"},
     .out = {"$nx$cx$hx$w", "$c", "$c", "$c", "$c"}},
    {"any volume NHWC", "order=NHWC epsilon=0.1", .names = "x s b m v -> y m v sm si",
     .vary = "n=1..2 c=1..6 d=2..3", .in = {"$nx$dx2x2x$c", "$c", "$c", "$c", "$c ~ 1 2"},
     .out = {"$nx$dx2x2x$c", "$c", "$c", "$c", "$c"}},
    {"any sequence in test mode", "is_test=1", .vary = "n=1..3 c=1..3 w=1..19",
     .in = {"$nx$cx$w", "$c", "$c", "$c", "$c ~ 1 2"}, .out = {"$nx$cx$w"}},
    {"no images", .names = "x s b m v -> y m v sm si",
     .in = {"0x1x2x2", "1", "1", "1 = 2", "1 = 3"},
     .out = {"0x1x2x2", "1 = 2", "1 = 3", "1 = 0", "1 = 0"}},
    {"training with one output", .in = {"1x2x2x2", "2", "2", "2", "2"}, .out = {"?"},
     .fails = "set is_test=1"},
    {"across GPUs", "num_batches=2", .in = {"1x2x2x2", "2", "2", "2", "2"}, .fails = "num_batches"},
    {"short mean", "is_test=1", .in = {"1x2x2x2", "2", "2", "1", "2"},
     .fails = "the mean must have 2 elements"},
};

static const oh_case batch_normalization_cases[] = {
    {"eval mode", "epsilon=1.0",
     .in = {"1x2x2 = 1 3 2 6", "2 = 2 6", "2 = 1 0", "2 = 0 0", "2 = 3 8"},
     .out = {"1x2x2 = 2 4 4 12"}},
    {"training keeps the biased variance", "training_mode=1 epsilon=0.0 momentum=0.75",
     .in = {"2x2 = 1 2 3 6", "2 = 2 3", "2 = 1 0", "2 = 4 0", "2 = 4 8"},
     .out = {"2x2 = -1 -3 3 3", "2 = 3.5 1", "2 = 3.25 7"}},
    {"either mode", "training_mode=$t epsilon=0.1", .vary = "t=0..1 n=2..3 c=1..3 h=1..3 w=2..5",
     .in = {"$nx$cx$hx$w", "$c", "$c", "$c", "$c ~ 1 2"}, .out = {"$nx$cx$hx$w"}},
    {"opset 9 trains with five outputs", "epsilon=0.0", .opset = 9,
     .in = {"2x1 = 2 6", "1 = 3", "1 = 0", "1 = 0", "1 = 1"},
     .out = {"2x1 = -3 3", "1", "1", "1 = 4", "1"}},
    {"for each position", "spatial=0", .opset = 7, .in = {"1x2x2", "2x2", "2x2", "2x2", "2x2"},
     .fails = "spatial must be 1"},
};

const oh_op oh_op_spatial_bn = {
    .name = "SpatialBN",
    .doc = "Batch normalisation; training also updates the running statistics.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(5, 7),
    OH_OUTPUTS(1, 5),
    .args = "is_test epsilon momentum order num_batches",
    .in_place = "0:0 3:1 4:2",
    .flags = OH_OP_FLOAT32,
    .buffer_inputs = 1u << IN_MEAN | 1u << IN_VARIANCE,
    .plan = spatial_bn_plan,
    .run = batch_norm_run,
    .derive = batch_norm_derive,
    OH_CASES(spatial_bn_cases),
};

const oh_op oh_op_batch_normalization = {
    .name = "BatchNormalization",
    .doc = "Batch normalisation; training also updates the running statistics, in place.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(5, 5),
    OH_OUTPUTS(1, 5),
    .args = "training_mode is_test epsilon momentum spatial",
    .in_place = "0:0",
    .flags = OH_OP_FLOAT32,
    .buffer_inputs = 1u << IN_MEAN | 1u << IN_VARIANCE,
    .plan = batch_normalization_plan,
    .run = batch_norm_run,
    .derive = batch_norm_derive,
    OH_CASES(batch_normalization_cases),
};

const oh_op oh_op_spatial_bn_gradient = {
    .name = "SpatialBNGradient",
    .doc = "dX, dscale and dbias from X, the scale, dY and the statistics.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(5, 7),
    OH_OUTPUTS(3, 3),
    .args = "epsilon momentum order num_batches fixed_statistics",
    .flags = OH_OP_FLOAT32,
    .plan = gradient_plan,
    .run = gradient_run,
};
