/* Detectron's operators that pick rows or corners of a tensor. */
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/detect/rows.h"
#include "ops/detect/select_kernels.h"

static oh_status batch_permutation_plan(oh_call *c) {
    OH_TRY(oh_rows_expect(c, 0, "the input"));
    OH_TRY(oh_expect_rank(c, 1, "the indices", 1, 1));
    OH_TRY(oh_expect_dtype(c, 1, "the indices", OH_I32));
    const int64_t rows = c->in[0].shape.dim[0], indices = c->in[1].shape.dim[0];
    /* In a prediction, DistributeFpnProposals bounds each level by all the RoIs, so their
     * concatenation has a multiple of the true number of rows. */
    if (rows != indices && (indices == 0 || rows < indices || rows % indices != 0))
        return oh_plan_fail(
            c, "there are %" PRId64 " indices, but must be one for each of %" PRId64 " rows",
            indices, rows);
    oh_rows_plan(c, 0, indices);
    return OH_OK;
}

static void batch_permutation_run(oh_call *c) {
    oh_rows_take(c, c->in[1].data);
}

static oh_status batch_permutation_gradient_plan(oh_call *c) {
    OH_TRY(oh_rows_expect(c, 1, "the output's gradient"));
    OH_TRY(oh_expect_count(c, 0, "the indices", c->in[1].shape.dim[0]));
    OH_TRY(oh_expect_dtype(c, 0, "the indices", OH_I32));
    oh_plan_like(c, 0, 1);
    return OH_OK;
}

static void batch_permutation_gradient_run(oh_call *c) {
    oh_rows_return(c, &c->in[1], c->in[0].data);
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
