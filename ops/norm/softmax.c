#include "harness/op/norm_library.h"
#include "ops/norm/common.h"
#include "ops/norm/softmax_kernels.h"

/* Caffe2, and ONNX before opset 13, take all axes from `axis` on as one. */
static oh_status plan_lines(oh_call *c, bool logarithm) {
    OH_TRY(oh_expect_float(c, 0, "the input"));
    const oh_shape *shape = &c->in[0].shape;
    const bool flattens = c->node->opset < 13;
    int axis;
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", flattens ? 1 : -1), shape->rank, &axis));
    const int end = flattens ? shape->rank : axis + 1;
    oh_softmax *lines = oh_plan_state(c, sizeof *lines);
    *lines = (oh_softmax){oh_shape_span(shape, 0, axis), oh_shape_span(shape, axis, end),
                          oh_shape_span(shape, end, shape->rank), logarithm};
    return oh_plan_like_inputs(c);
}

static oh_status lines_plan(oh_call *c) {
    return plan_lines(c, false);
}

static oh_status log_lines_plan(oh_call *c) {
    return plan_lines(c, true);
}

static oh_status softmax_plan(oh_call *c) {
    OH_TRY(lines_plan(c));
    const oh_softmax *lines = c->state;
    if (!c->env->cudnn)
        oh_norm_plan_floats(c, oh_size_add(lines->length, oh_size_mul(2, lines->outer)));
    return OH_OK;
}

static oh_status group_softmax_plan(oh_call *c) {
    OH_TRY(oh_expect_float(c, 0, "the input"));
    OH_TRY(oh_expect_rank(c, 0, "the input", 4, 4));
    bool nhwc;
    OH_TRY(oh_plan_order(c, &nhwc));
    if (nhwc) return oh_plan_fail(c, "order must be NCHW, but is NHWC");
    const int64_t *dim = c->in[0].shape.dim, classes = oh_node_int(c->node, "num_classes", 81);
    if (classes < 1 || dim[1] % classes)
        return oh_plan_fail(c,
                            "num_classes is %" PRId64 ", but must be positive and divide the "
                            "%" PRId64 " channels",
                            classes, dim[1]);
    oh_softmax *lines = oh_plan_state(c, sizeof *lines);
    *lines = (oh_softmax){oh_size_mul(dim[0], dim[1] / classes), classes,
                          oh_size_mul(dim[2], dim[3]), false};
    return oh_plan_like_inputs(c);
}

static oh_status group_softmax_gradient_plan(oh_call *c) {
    OH_TRY(group_softmax_plan(c));
    const oh_softmax *lines = c->state;
    oh_norm_plan_floats(c, oh_size_mul(lines->outer, lines->inner)); /* one sum for each line */
    return OH_OK;
}

static int64_t line_count(const oh_call *c) {
    const oh_softmax *lines = c->state;
    return c->out[0].data ? lines->outer * lines->inner : 0;
}

static const struct oh_norm_library *library_for(const oh_call *c) {
    const struct oh_norm_library *library = c->device->norm_library;
    const bool usable = library && c->env->cudnn && c->status == OH_OK && line_count(c);
    return usable && library->takes_softmax(c->state) ? library : NULL;
}

static void softmax_run(oh_call *c) {
    const oh_softmax *lines = c->state;
    const struct oh_norm_library *library = library_for(c);
    if (library)
        c->status = library->softmax(c->device, lines, c->in[0].data, c->out[0].data, c->err);
    else
        OH_LAUNCH_COSTLY(c, norm_softmax, line_count(c), oh_size_mul(8, lines->length),
                         .x = c->in[0].data, .y = c->out[0].data, .length = lines->length,
                         .inner = lines->inner, .logarithm = lines->logarithm);
}

static void softmax_gradient_run(oh_call *c) {
    const oh_softmax *lines = c->state;
    const struct oh_norm_library *library = library_for(c);
    if (library)
        c->status = library->softmax_backward(c->device, lines, c->in[0].data, c->in[1].data,
                                              c->out[0].data, c->err);
    else
        OH_LAUNCH_COSTLY(c, norm_softmax_gradient, line_count(c), lines->length, .y = c->in[0].data,
                         .dy = c->in[1].data, .dx = c->out[0].data, .length = lines->length,
                         .inner = lines->inner, .logarithm = lines->logarithm);
}

static void hardmax_run(oh_call *c) {
    const oh_softmax *lines = c->state;
    OH_LAUNCH_COSTLY(c, norm_hardmax, line_count(c), lines->length, .x = c->in[0].data,
                     .y = c->out[0].data, .length = lines->length, .inner = lines->inner);
}

/* exp(1.0986123) is 3. */
static const oh_case softmax_cases[] = {
    {"Caffe2 flattens from the axis on", .in = {"1x2x2 = 0 1.0986123 0 1.0986123"},
     .out = {"1x2x2 = 0.125 0.375 0.125 0.375"}},
    {"so does opset 11", .opset = 11, .in = {"1x2x2 = 0 1.0986123 0 1.0986123"},
     .out = {"1x2x2 = 0.125 0.375 0.125 0.375"}},
    {"opset 13 takes the last axis", .opset = 13, .in = {"1x2x2 = 0 1.0986123 0 0"},
     .out = {"1x2x2 = 0.25 0.75 0.5 0.5"}},
    {"or any one axis", "axis=0", .opset = 13, .in = {"2x2 = 0 0 1.0986123 0"},
     .out = {"2x2 = 0.25 0.5 0.75 0.5"}},
    {"large values", .in = {"1x2 = -1000 1000"}, .out = {"1x2 = 0 1"}},
    {"any axis", "axis=$a", .vary = "a=0..2 n=1..3 d=1..9", .in = {"$nx2x$d"}, .out = {"$nx2x$d"}},
    {"any axis in ONNX", "axis=$a", .opset = 13, .vary = "a=0..2 n=1..3 d=1..9", .in = {"$nx2x$d"},
     .out = {"$nx2x$d"}},
    {"no rows", .in = {"0x5"}, .out = {"0x5"}},
    {"axis too large", "axis=2", .in = {"2x3"}, .fails = "axis 2 is outside"},
};

static const oh_case log_softmax_cases[] = {
    {"a quarter and three", .in = {"2 = 0 1.0986123"}, .out = {"2 = -1.3862944 -0.2876821"}},
    {"does not underflow", .in = {"2 = 0 -200"}, .out = {"2 = 0 -200"}},
    {"any axis", "axis=$a", .vary = "a=0..2 n=1..3 d=1..9", .in = {"$nx2x$d"}, .out = {"$nx2x$d"}},
};

static const oh_case hardmax_cases[] = {
    {"the first of equals", .in = {"2x3 = 1 3 3 0 -1 -2"}, .out = {"2x3 = 0 1 0 1 0 0"}},
    {"opset 11 flattens", .opset = 11, .in = {"1x2x2 = 1 2 4 3"}, .out = {"1x2x2 = 0 0 1 0"}},
    {"any axis", "axis=$a", .vary = "a=0..2 d=1..5", .in = {"3x2x$d"}, .out = {"3x2x$d"}},
};

static const oh_case group_softmax_cases[] = {
    {"each anchor alone", "num_classes=2", .in = {"1x4x1x2 = 0 0 1.0986123 0 5 1.0986123 5 0"},
     .out = {"1x4x1x2 = 0.25 0.5 0.75 0.5 0.5 0.75 0.5 0.25"}},
    {"any image", "num_classes=$k", .vary = "k=1..3 n=1..2 w=1..3", .in = {"$nx6x2x$w"},
     .out = {"$nx6x2x$w"}},
    {"uneven classes", "num_classes=4", .in = {"1x6x2x2"}, .fails = "divide the 6 channels"},
};

#define FORWARD OH_INPUTS(1, 1), OH_OUTPUTS(1, 1), .flags = OH_OP_FLOAT32
#define GRADIENT                                                                                   \
    .doc = "dX from Y and dY.", OH_INPUTS(2, 2), OH_OUTPUTS(1, 1), .flags = OH_OP_FLOAT32,         \
    .run = softmax_gradient_run

const oh_op oh_op_softmax = {
    .name = "Softmax",
    .doc = "exp(X) / sum(exp(X)) along an axis.",
    .dialects = OH_IN_BOTH,
    FORWARD,
    .args = "axis",
    .plan = softmax_plan,
    .run = softmax_run,
    .gradient = "SoftmaxGradient(O0 G0) -> D0",
    OH_CASES(softmax_cases),
};

const oh_op oh_op_log_softmax = {
    .name = "LogSoftmax",
    .doc = "X - log(sum(exp(X))) along an axis.",
    .dialects = OH_IN_ONNX,
    FORWARD,
    .args = "axis",
    .plan = log_lines_plan,
    .run = softmax_run,
    .gradient = "LogSoftmaxGradient(O0 G0) -> D0",
    OH_CASES(log_softmax_cases),
};

const oh_op oh_op_hardmax = {
    .name = "Hardmax",
    .doc = "1 at the first maximum along an axis, and 0 elsewhere.",
    .dialects = OH_IN_ONNX,
    FORWARD,
    .args = "axis",
    .plan = lines_plan,
    .run = hardmax_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(hardmax_cases),
};

const oh_op oh_op_group_spatial_softmax = {
    .name = "GroupSpatialSoftmax",
    .doc = "Softmax over each anchor's classes at each position, for RetinaNet.",
    .dialects = OH_IN_CAFFE2,
    FORWARD,
    .args = "num_classes order",
    .plan = group_softmax_plan,
    .run = softmax_run,
    .gradient = "GroupSpatialSoftmaxGradient(O0 G0) -> D0",
    OH_CASES(group_softmax_cases),
};

const oh_op oh_op_softmax_gradient = {.name = "SoftmaxGradient",
                                      .dialects = OH_IN_BOTH,
                                      .args = "axis",
                                      .plan = lines_plan,
                                      GRADIENT};
const oh_op oh_op_log_softmax_gradient = {.name = "LogSoftmaxGradient",
                                          .dialects = OH_IN_ONNX,
                                          .args = "axis",
                                          .plan = log_lines_plan,
                                          GRADIENT};
const oh_op oh_op_group_spatial_softmax_gradient = {.name = "GroupSpatialSoftmaxGradient",
                                                    .dialects = OH_IN_CAFFE2,
                                                    .args = "num_classes order",
                                                    .plan = group_softmax_gradient_plan,
                                                    GRADIENT};
