/* Caffe2's softmax and cross-entropy in one operator, over rows or over pixels. */
#include "ops/loss/classes_kernels.h"
#include "ops/loss/totals.h"

typedef struct {
    bool spatial, weighted, label_prob, by_batch_size;
    int64_t positions;
    loss_layout layout;
} softmax_loss;

static oh_status plan_pixels(oh_call *c, softmax_loss *s) {
    OH_TRY(oh_expect_rank(c, 0, "the logits", 4, 4));
    if (s->label_prob) return oh_plan_fail(c, "label_prob must be 0 for a spatial loss");
    const int64_t *dim = c->in[0].shape.dim;
    s->layout = (loss_layout){dim[1], oh_size_mul(dim[2], dim[3])};
    s->positions = oh_size_mul(dim[0], s->layout.inner);
    return oh_expect_shape(c, 1, "the labels", OH_SHAPE(dim[0], dim[2], dim[3]));
}

static oh_status plan_rows(oh_call *c, softmax_loss *s) {
    const oh_shape *shape = &c->in[0].shape;
    int axis;
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", 1), shape->rank, &axis));
    s->layout = (loss_layout){oh_shape_span(shape, axis, shape->rank), 1};
    s->positions = oh_shape_span(shape, 0, axis);
    return oh_expect_count(c, 1, "the labels",
                           s->label_prob ? oh_shape_count(shape) : s->positions);
}

/* Checks the logits, labels and weights, which are the first `inputs` inputs. */
static oh_status plan_inputs(oh_call *c, int inputs, softmax_loss *s) {
    bool nhwc;
    OH_TRY(oh_plan_order(c, &nhwc));
    if (nhwc) return oh_plan_fail(c, "order must be NCHW, as in Caffe2, but is NHWC");
    OH_TRY(oh_loss_check_scale(c));
    OH_TRY(oh_expect_float(c, 0, "the logits"));
    s->spatial = oh_starts_with(c->node->op->name, "Spatial") || oh_node_int(c->node, "spatial", 0);
    s->label_prob = oh_node_int(c->node, "label_prob", 0);
    s->by_batch_size = oh_node_int(c->node, "average_by_batch_size", 0);
    s->weighted = inputs > 2;
    OH_TRY(s->spatial ? plan_pixels(c, s) : plan_rows(c, s));
    if (s->positions > 0 && s->layout.classes == 0)
        return oh_plan_fail(c, "the logits must have at least 1 class, but have 0");
    OH_TRY(oh_expect_dtype(c, 1, "the labels", s->label_prob ? c->in[0].dtype : OH_I32));
    return s->weighted ? oh_loss_expect_floats(c, 2, "the weights", s->positions) : OH_OK;
}

static oh_status forward_plan(oh_call *c) {
    softmax_loss *s = oh_plan_state(c, sizeof *s);
    OH_TRY(plan_inputs(c, c->in_count, s));
    oh_plan_like(c, 0, 0);
    oh_plan_output(c, 1, c->in[0].dtype, OH_SCALAR);
    oh_plan_output(c, 2, c->in[0].dtype, OH_SHAPE(s->positions));
    /* The losses, which the third output shares; the rows' maxima or the pixels' weights. */
    if (!oh_wants_output(c, 2)) oh_loss_plan_buffer(c, s->positions);
    oh_loss_plan_buffer(c, s->positions);
    /* A row of ones, and the total weight. */
    if (!s->spatial) oh_loss_plan_buffer(c, s->layout.classes);
    if (s->spatial || s->weighted) oh_loss_plan_buffer(c, 1);
    return OH_OK;
}

static oh_status gradient_plan(oh_call *c) {
    softmax_loss *s = oh_plan_state(c, sizeof *s);
    const int probabilities = c->in_count - 2;
    OH_TRY(plan_inputs(c, probabilities, s));
    OH_TRY(oh_loss_expect_alike(c, probabilities, "the probabilities"));
    OH_TRY(oh_loss_plan_gradient(c, 1));
    if (oh_node_int(c->node, "only_loss", 0)) {
        oh_plan_view(c, 0, probabilities, c->in[0].shape);
        c->out_plan[0].rewritten = true;
    }
    if (s->spatial) oh_loss_plan_buffer(c, s->positions);
    if (s->spatial || s->weighted) oh_loss_plan_buffer(c, 1);
    return OH_OK;
}

static loss_targets targets_of(const oh_call *c) {
    const softmax_loss *s = c->state;
    return (loss_targets){.labels = s->label_prob ? NULL : c->in[1].data,
                          .distribution = s->label_prob ? c->in[1].data : NULL,
                          .weights = s->weighted ? c->in[2].data : NULL,
                          .layout = s->layout,
                          .ignored = -1,
                          .dtype = c->in[1].dtype};
}

static float scale_of(const oh_call *c) {
    const softmax_loss *s = c->state;
    return oh_loss_scale(c) / (float)(s->by_batch_size ? oh_max(s->positions, 1) : 1);
}

static void forward_run(oh_call *c) {
    const softmax_loss *s = c->state;
    const float *x = c->in[0].data;
    /* Only with rows and integer labels does Caffe2 work in logarithms, and so need no floor. */
    const float least_log = s->spatial || s->label_prob ? loss_clipped_log(0) : -INFINITY;
    double *log_sums = oh_run_temp(c, oh_size_mul(s->positions, sizeof *log_sums));
    OH_LAUNCH_COSTLY(c, loss_softmax, s->positions, 20 * s->layout.classes, .x = x,
                     .p = c->out[0].data, .log_sums = log_sums, .layout = s->layout);
    const loss_totals *totals;
    OH_LOSS_SUM(c, totals, loss_class_terms, s->positions, .scores = x, .log_sums = log_sums,
                .targets = targets_of(c), .least_log = least_log);
    oh_loss_write(c, 1, totals, scale_of(c), !s->by_batch_size);
    OH_LAUNCH(c, loss_class_each, oh_tensor_count(&c->out[2]), .losses = c->out[2].data,
              .scores = x, .log_sums = log_sums, .targets = targets_of(c), .least_log = least_log);
}

static void gradient_run(oh_call *c) {
    const softmax_loss *s = c->state;
    float *p = c->in[c->in_count - 2].data;
    const loss_totals *totals = NULL;
    if (!s->by_batch_size)
        OH_LOSS_SUM(c, totals, loss_class_terms, s->positions, .targets = targets_of(c));
    OH_LAUNCH_COSTLY(c, loss_softmax_with_loss_gradient, oh_tensor_count(&c->out[0]), 10, .p = p,
                     .dy = c->in[c->in_count - 1].data, .totals = totals,
                     .dx = c->out_plan[0].origin == OH_VIEW_OF ? p : c->out[0].data,
                     .targets = targets_of(c), .scale = scale_of(c));
}

#define LOGITS "2x3 = 1 2 3 0.5 -1 0"
#define LABELS "2:int32 = 2 1"

static const oh_case row_cases[] = {
    {"mean over rows", .in = {LOGITS, LABELS},
     .out = {"2x3 = 0.09003058 0.2447285 0.665241 0.5465494 0.1219516 0.331499",
             "scalar = 1.255868"}},
    {"weights and scale", "scale=0.5", .in = {LOGITS, LABELS, "2 = 1 3"},
     .out = {"2x3", "scalar = 0.8399997"}},
    {"no weight at all", .in = {LOGITS, LABELS, "2 = 0 0"}, .out = {"2x3", "scalar = 0"}},
    {"over the batch size", "average_by_batch_size=1", .in = {LOGITS, LABELS, "2 = 1 3"},
     .out = {"2x3", "scalar = 3.359999"}},
    {"probabilities as labels", "label_prob=1", .in = {LOGITS, "2x3 = 0.25 0.25 0.5 0 1 0"},
     .out = {"2x3", "scalar = 1.630868"}},
    {"axis", "axis=2", .in = {"1x2x3 = 1 2 3 0.5 -1 0", "1x2:int32 = 2 1"},
     .out = {"1x2x3", "scalar = 1.255868"}},
    {"each row's loss", .in = {LOGITS, LABELS},
     .out = {"2x3", "scalar = 1.255868", "2 = 0.4076059 2.104131"}},
    {"the old spatial argument", "spatial=1",
     .in = {"1x2x1x3 = 1 2 3 0.5 -1 0", "1x1x3:int32 = 0 -1 1", "1x1x3 = 1 2 3"},
     .out = {"1x2x1x3", "scalar = 2.40496"}},
    {"gradient in the probabilities' block", "only_loss=1", .in = {LOGITS, LABELS},
     .out = {"2x3", "scalar = 1.255868"}},
    {"no rows", .in = {"0x3", "0:int32"}, .out = {"0x3", "scalar = 0"}},
    {"any shape", "scale=0.5", .vary = "n=1..5 d=3..7",
     .in = {"$nx$d", "$n:int32 ~ 0 2", "$n ~ 0.5 2"}, .out = {"$nx$d", "scalar"}},
    {"too few labels", .in = {"3x4", "2:int32"}, .fails = "must have 3 elements"},
    {"int64 labels", .in = {"3x4", "3:int64"}, .fails = "must be int32"},
    {"negative scale", "scale=-1.0", .in = {LOGITS, LABELS}, .fails = "must not be negative"},
};

static const oh_case pixel_cases[] = {
    {"weights and an ignored pixel",
     .in = {"1x2x1x3 = 1 2 3 0.5 -1 0", "1x1x3:int32 = 0 -1 1", "1x1x3 = 1 2 3"},
     .out = {"1x2x1x3 = 0.6224594 0.9525741 0.9525741 0.3775407 0.04742587 0.04742587",
             "scalar = 2.40496"}},
    {"scale applies, as on CUDA", "scale=0.5", .in = {"1x2x1x1 = 0 0", "1x1x1:int32 = 1"},
     .out = {"1x2x1x1 = 0.5 0.5", "scalar = 0.3465736"}},
    {"any shape", .vary = "n=1..2 d=3..4 h=1..3 w=1..3",
     .in = {"$nx$dx$hx$w", "$nx$hx$w:int32 ~ -1 2"}, .out = {"$nx$dx$hx$w", "scalar"}},
    {"labels of another size", .in = {"1x2x3x3", "1x2x2:int32"}, .fails = "must be 1x3x3"},
};

#define ROW_ARGS "scale axis label_prob only_loss spatial average_by_batch_size"
#define PIXEL_ARGS "scale only_loss"

const oh_op oh_op_softmax_with_loss = {
    .name = "SoftmaxWithLoss",
    .doc = "The softmax of each row, and the weighted mean of the rows' cross-entropies.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(2, 3),
    .args = ROW_ARGS,
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .loss_output = 1,
    .plan = forward_plan,
    .run = forward_run,
    .gradient = "SoftmaxWithLossGradient(I* O0 G1) -> D0",
    OH_CASES(row_cases),
};

const oh_op oh_op_softmax_with_loss_gradient = {
    .name = "SoftmaxWithLossGradient",
    .doc = "dX from X, the labels, any weights, the probabilities and the loss's gradient.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(4, 5),
    OH_OUTPUTS(1, 1),
    .args = ROW_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = gradient_plan,
    .run = gradient_run,
};

const oh_op oh_op_spatial_softmax_with_loss = {
    .name = "SpatialSoftmaxWithLoss",
    .doc = "SoftmaxWithLoss over the channels of each pixel; label -1 is ignored.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(2, 2),
    .args = PIXEL_ARGS,
    .flags = OH_OP_FLOAT32 | OH_OP_LOSS,
    .loss_output = 1,
    .plan = forward_plan,
    .run = forward_run,
    .gradient = "SpatialSoftmaxWithLossGradient(I* O0 G1) -> D0",
    OH_CASES(pixel_cases),
};

const oh_op oh_op_spatial_softmax_with_loss_gradient = {
    .name = "SpatialSoftmaxWithLossGradient",
    .doc = "dX from X, the labels, any weights, the probabilities and the loss's gradient.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(4, 5),
    OH_OUTPUTS(1, 1),
    .args = PIXEL_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = gradient_plan,
    .run = gradient_run,
};
