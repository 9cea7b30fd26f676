/* Detectron's operators that pick rows or corners of a tensor. */
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/detect/minibatch.h"
#include "ops/detect/select_kernels.h"

static int64_t row_length(const oh_tensor *tensor) {
    return oh_shape_span(&tensor->shape, 1, tensor->shape.rank);
}

static oh_status expect_rows(oh_call *c, int input, const char *role) {
    OH_TRY(oh_expect_rank(c, input, role, 1, OH_MAX_RANK));
    return oh_expect_float(c, input, role);
}

static void plan_rows_of(oh_call *c, int input, int64_t rows) {
    oh_shape shape = c->in[input].shape;
    shape.dim[0] = rows;
    oh_plan_output(c, 0, c->in[input].dtype, shape);
}

static void take_rows(oh_call *c, const int32_t *rows) {
    OH_LAUNCH(c, detect_take_rows, oh_tensor_count(&c->out[0]), .x = c->in[0].data, .rows = rows,
              .y = c->out[0].data, .x_rows = c->in[0].shape.dim[0],
              .columns = row_length(&c->in[0]));
}

static void return_rows(oh_call *c, const oh_tensor *dy, const int32_t *rows) {
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, detect_return_rows, oh_tensor_count(dy), .dy = dy->data, .rows = rows,
              .dx = c->out[0].data, .x_rows = c->out[0].shape.dim[0], .columns = row_length(dy));
}

static oh_status batch_permutation_plan(oh_call *c) {
    OH_TRY(expect_rows(c, 0, "the input"));
    OH_TRY(oh_expect_rank(c, 1, "the indices", 1, 1));
    OH_TRY(oh_expect_dtype(c, 1, "the indices", OH_I32));
    const int64_t rows = c->in[0].shape.dim[0], indices = c->in[1].shape.dim[0];
    /* In a prediction, DistributeFpnProposals bounds each level by all the RoIs, so their
     * concatenation has a multiple of the true number of rows. */
    if (rows != indices && (indices == 0 || rows < indices || rows % indices != 0))
        return oh_plan_fail(
            c, "there are %" PRId64 " indices, but must be one for each of %" PRId64 " rows",
            indices, rows);
    plan_rows_of(c, 0, indices);
    return OH_OK;
}

static void batch_permutation_run(oh_call *c) {
    take_rows(c, c->in[1].data);
}

static oh_status batch_permutation_gradient_plan(oh_call *c) {
    OH_TRY(expect_rows(c, 1, "the output's gradient"));
    OH_TRY(oh_expect_count(c, 0, "the indices", c->in[1].shape.dim[0]));
    OH_TRY(oh_expect_dtype(c, 0, "the indices", OH_I32));
    oh_plan_like(c, 0, 1);
    return OH_OK;
}

static void batch_permutation_gradient_run(oh_call *c) {
    return_rows(c, &c->in[1], c->in[0].data);
}

static oh_status check_sample_inputs(oh_call *c) {
    OH_TRY(expect_rows(c, 0, "the input"));
    OH_TRY(oh_expect_count(c, 1, "the labels", c->in[0].shape.dim[0]));
    return oh_expect_dtype(c, 1, "the labels", OH_I32);
}

static oh_status sample_as_plan(oh_call *c) {
    OH_TRY(check_sample_inputs(c));
    int64_t kept = c->in[0].shape.dim[0];
    const oh_blob_role role = oh_blob_meaning_of(oh_graph_name(c->graph, c->node->inputs[1])).role;
    if (oh_has_detectron_config(c->env) && (role == OH_ROLE_HAS_MASK || role == OH_ROLE_LABELS)) {
        const oh_config *config = c->env->config;
        const int64_t images = c->env->images.count > 0
                                   ? c->env->images.count
                                   : oh_config_int(config, "TRAIN.IMS_PER_BATCH");
        const oh_roi_list rois = oh_roi_list_of(config, kept, images);
        kept = oh_roi_list_foreground(&rois);
    } else {
        oh_notes_add(c->env->assumptions, "SampleAs keeps every row, which is an upper bound.");
    }
    plan_rows_of(c, 0, kept);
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
    take_rows(c, rows);
}

static oh_status sample_as_gradient_plan(oh_call *c) {
    OH_TRY(check_sample_inputs(c));
    OH_TRY(expect_rows(c, 2, "the output's gradient"));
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
    return_rows(c, &c->in[2], rows);
}

/* Input 0 with the height and width of input 1. */
static oh_status narrowed_shape(oh_call *c, oh_shape *shape) {
    OH_TRY(oh_expect_rank(c, 0, "the input", 3, 4));
    OH_TRY(oh_expect_rank(c, 1, "the reference", 4, 4));
    *shape = c->in[0].shape;
    const int64_t *reference = c->in[1].shape.dim;
    int64_t *plane = shape->dim + shape->rank - 2;
    if (shape->dim[0] != reference[0] || plane[0] < reference[2] || plane[1] < reference[3])
        return oh_plan_fail(c,
                            "the input is %s, but must have the batch of the reference, %s, and "
                            "at least its height and width",
                            oh_shape_text(shape).text, oh_shape_text(&c->in[1].shape).text);
    if (c->in[0].dtype == OH_OPAQUE) return oh_plan_fail(c, "the input must be a tensor");
    plane[0] = reference[2];
    plane[1] = reference[3];
    return OH_OK;
}

static void move_corner(oh_call *c, const oh_tensor *from, bool to_wide) {
    const oh_shape *wide = &c->in[0].shape;
    OH_LAUNCH(c, detect_move_corner, oh_tensor_count(to_wide ? from : &c->out[0]),
              .from = from->data, .to = c->out[0].data, .height = c->in[1].shape.dim[2],
              .width = c->in[1].shape.dim[3], .wide_height = wide->dim[wide->rank - 2],
              .wide_width = wide->dim[wide->rank - 1], .item_bytes = oh_dtype_bytes(from->dtype),
              .to_wide = to_wide);
}

static oh_status spatial_narrow_as_plan(oh_call *c) {
    oh_shape shape;
    OH_TRY(narrowed_shape(c, &shape));
    oh_plan_output(c, 0, c->in[0].dtype, shape);
    return OH_OK;
}

static void spatial_narrow_as_run(oh_call *c) {
    move_corner(c, &c->in[0], false);
}

static oh_status spatial_narrow_as_gradient_plan(oh_call *c) {
    oh_shape shape;
    OH_TRY(narrowed_shape(c, &shape));
    OH_TRY(oh_expect_shape(c, 2, "the output's gradient", shape));
    OH_TRY(oh_expect_dtype(c, 2, "the output's gradient", c->in[0].dtype));
    return oh_plan_like_input(c);
}

static void spatial_narrow_as_gradient_run(oh_call *c) {
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    move_corner(c, &c->in[2], true);
}

static const oh_case batch_permutation_cases[] = {
    {"reorders rows", .in = {"3x2 = 1 2 3 4 5 6", "3:int32 = 2 0 1"}, .out = {"3x2 = 5 6 1 2 3 4"}},
    {"any rows", .vary = "c=1..3 h=1..3", .in = {"4x$cx$hx2", "4:int32 = 1 3 0 2"},
     .out = {"4x$cx$hx2"}},
    {"a row that does not exist", .in = {"2 = 1 2", "2:int32 = 9 0"}, .out = {"2 = 0 1"}},
    {"no rows", .in = {"0x3", "0:int32"}, .out = {"0x3"}},
    {"too few indices", .in = {"3x2", "2:int32"}, .fails = "one for each of 3 rows"},
};

static const oh_case sample_as_cases[] = {
    {"keeps positive labels", .in = {"3x2 = 1 2 3 4 5 6", "3:int32 = 2 0 1"},
     .out = {"2x2 = 1 2 5 6"}},
    {"any rows", .vary = "c=1..4", .in = {"4x$cx2", "4:int32 = 0 1 -1 1"}, .out = {"2x$cx2"}},
    {"Detectron's foreground", .config = "TRAIN.IMS_PER_BATCH=1",
     .names = "x roi_has_mask_int32 -> y", .in = {"4 = 1 2 3 4", "4:int32 = 1 0 0 0"},
     .out = {"1 = 1"}},
    {"too few labels", .in = {"3x2", "2:int32"}, .fails = "must have 3 elements"},
};

static const oh_case spatial_narrow_as_cases[] = {
    {"the top left corner", .in = {"1x1x2x3 = 1 2 3 4 5 6", "1x4x2x2"},
     .out = {"1x1x2x2 = 1 2 4 5"}},
    {"labels without channels", .in = {"1x2x2:int32 = 1 2 3 4", "1x1x2x1"},
     .out = {"1x2x1:int32 = 1 3"}},
    {"any size", .vary = "c=1..3 h=1..4 w=1..5", .in = {"2x$cx4x5", "2x1x$hx$w"},
     .out = {"2x$cx$hx$w"}},
    {"a larger reference", .in = {"1x1x2x2", "1x1x3x2"}, .fails = "at least its height"},
};

const oh_op oh_op_batch_permutation = {
    .name = "BatchPermutation",
    .doc = "Row i of Y is row indices[i] of X.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_FLOAT32,
    .plan = batch_permutation_plan,
    .run = batch_permutation_run,
    .gradient = "BatchPermutationGradient(I1 G0) -> D0",
    OH_CASES(batch_permutation_cases),
};

const oh_op oh_op_batch_permutation_gradient = {
    .name = "BatchPermutationGradient",
    .doc = "dX from the indices and dY.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .flags = OH_OP_FLOAT32,
    .plan = batch_permutation_gradient_plan,
    .run = batch_permutation_gradient_run,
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

const oh_op oh_op_spatial_narrow_as = {
    .name = "SpatialNarrowAs",
    .doc = "The top left corner of A, with the height and width of B.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .plan = spatial_narrow_as_plan,
    .run = spatial_narrow_as_run,
    .gradient = "SpatialNarrowAsGradient(I0 I1 G0) -> D0",
    OH_CASES(spatial_narrow_as_cases),
};

const oh_op oh_op_spatial_narrow_as_gradient = {
    .name = "SpatialNarrowAsGradient",
    .doc = "dA from A, B and dY.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .plan = spatial_narrow_as_gradient_plan,
    .run = spatial_narrow_as_gradient_run,
};
