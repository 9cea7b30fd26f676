/* SampleAs, whose number of rows follows from the config. */
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "nets/detectron/operators/minibatch.h"
#include "ops/detect/rows.h"

static oh_status check_sample_inputs(oh_call *c) {
    OH_TRY(oh_rows_expect(c, 0, "the input"));
    OH_TRY(oh_expect_count(c, 1, "the labels", c->in[0].shape.dim[0]));
    return oh_expect_dtype(c, 1, "the labels", OH_I32);
}

static oh_status sample_as_plan(oh_call *c) {
    OH_TRY(check_sample_inputs(c));
    int64_t kept = c->in[0].shape.dim[0];
    const oh_blob_role role = oh_blob_meaning_of(oh_graph_name(c->graph, c->node->inputs[1])).role;
    if (oh_has_detectron_config(c->env) && (role == OH_ROLE_HAS_MASK || role == OH_ROLE_LABELS)) {
        const oh_roi_list rois =
            oh_roi_list_of(c->env->config, kept, oh_images_of_run(c->env).count);
        kept = oh_roi_list_foreground(&rois);
    } else {
        oh_notes_add(c->env->assumptions, "SampleAs keeps every row, which is an upper bound.");
    }
    oh_rows_plan(c, 0, kept);
    return OH_OK;
}

/* The rows whose label is positive, on the device; Caffe2 too finds them on the host. */
static const int32_t *positive_rows(oh_call *c, int64_t *count) {
    const int64_t bytes = oh_tensor_bytes(&c->in[1]);
    int32_t *rows = oh_arena_alloc(c->arena, 1, (size_t)bytes + sizeof *rows);
    oh_run_copy(c, rows, c->in[1].data, bytes, OH_TO_HOST);
    *count = 0;
    for (int64_t row = 0; row < oh_tensor_count(&c->in[1]); row++)
        if (rows[row] > 0) rows[(*count)++] = (int32_t)row;
    if (*count == 0) return NULL;
    int32_t *on_device = oh_run_temp(c, *count * (int64_t)sizeof *rows);
    oh_run_copy(c, on_device, rows, *count * (int64_t)sizeof *rows, OH_TO_DEVICE);
    return on_device;
}

static void sample_as_run(oh_call *c) {
    int64_t count;
    const int32_t *rows = positive_rows(c, &count);
    if (c->status != OH_OK) return;
    if (count > c->out[0].shape.dim[0]) {
        oh_run_fail(c, "%" PRId64 " labels are positive, but TRAIN.FG_FRACTION allows %" PRId64,
                    count, c->out[0].shape.dim[0]);
        return;
    }
    c->out[0].shape.dim[0] = count;
    oh_rows_take(c, rows);
}

static oh_status sample_as_gradient_plan(oh_call *c) {
    OH_TRY(check_sample_inputs(c));
    OH_TRY(oh_rows_expect(c, 2, "the output's gradient"));
    oh_shape kept = c->in[0].shape;
    kept.dim[0] = oh_min(kept.dim[0], c->in[2].shape.dim[0]);
    OH_TRY(oh_expect_shape(c, 2, "the output's gradient", kept));
    return oh_plan_like_input(c);
}

static void sample_as_gradient_run(oh_call *c) {
    int64_t count;
    const int32_t *rows = positive_rows(c, &count);
    if (c->status != OH_OK) return;
    if (count != c->in[2].shape.dim[0]) {
        oh_run_fail(c, "%" PRId64 " labels are positive, but the gradient has %" PRId64 " rows",
                    count, c->in[2].shape.dim[0]);
        return;
    }
    oh_rows_return(c, &c->in[2], rows);
}

static const oh_case sample_as_cases[] = {
    {"keeps positive labels", .in = {"3x2 = 1 2 3 4 5 6", "3:int32 = 2 0 1"},
     .out = {"2x2 = 1 2 5 6"}},
    {"any rows", .vary = "c=1..4", .in = {"4x$cx2", "4:int32 = 0 1 -1 1"}, .out = {"2x$cx2"}},
    {"Detectron's foreground", .config = "TRAIN.IMS_PER_BATCH=1",
     .names = "x roi_has_mask_int32 -> y", .in = {"4 = 1 2 3 4", "4:int32 = 1 0 0 0"},
     .out = {"1 = 1"}},
    {"too few labels", .in = {"3x2", "2:int32"}, .fails = "must have 3 elements"},
};

const oh_op oh_op_sample_as = {
    .name = "SampleAs",
    .doc = "The rows of X whose label is positive.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_FLOAT32,
    .plan = sample_as_plan,
    .run = sample_as_run,
    .gradient = "SampleAsGradient(I0 I1 G0) -> D0",
    OH_CASES(sample_as_cases),
};

const oh_op oh_op_sample_as_gradient = {
    .name = "SampleAsGradient",
    .doc = "dX from X, the labels and dY.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_FLOAT32,
    .plan = sample_as_gradient_plan,
    .run = sample_as_gradient_run,
};
