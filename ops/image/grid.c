/* GridSample, and AffineGrid, which makes a grid for it. */
#include "ops/image/grid_kernels.h"
#include "ops/tensor/common.h"

enum { X, GRID, DY };

/* From images x channels x sides. */
static grid_layout *plan_layout(oh_call *c, const oh_shape *image) {
    grid_layout *l = oh_plan_state(c, sizeof *l);
    *l = (grid_layout){.rank = image->rank - 2,
                       .channels = image->dim[1],
                       .area = oh_shape_span(image, 2, image->rank),
                       .aligns_corners = oh_node_int(c->node, "align_corners", 0)};
    for (int axis = 0; axis < l->rank; axis++) l->side[axis] = image->dim[image->rank - 1 - axis];
    return l;
}

static oh_status read_modes(oh_call *c, grid_layout *l) {
    const char *mode = oh_node_string(c->node, "mode", "linear"),
               *padding = oh_node_string(c->node, "padding_mode", "zeros");
    if (!oh_has_word("nearest linear bilinear cubic bicubic", mode))
        return oh_plan_fail(c, "mode must be nearest, linear or cubic, but is '%.40s'", mode);
    if (!oh_has_word("zeros border reflection", padding))
        return oh_plan_fail(c, "padding_mode must be zeros, border or reflection, but is '%.40s'",
                            padding);
    l->mode = oh_ends_with(mode, "linear")  ? GRID_LINEAR
              : oh_ends_with(mode, "cubic") ? GRID_CUBIC
                                            : GRID_NEAREST;
    l->padding = oh_equal(padding, "zeros")    ? GRID_ZEROS
                 : oh_equal(padding, "border") ? GRID_BORDER
                                               : GRID_REFLECTION;
    return OH_OK;
}

static oh_status plan_sampling(oh_call *c, oh_shape *y) {
    const oh_shape *x = &c->in[X].shape, *grid = &c->in[GRID].shape;
    OH_TRY(oh_expect_float(c, X, "the input"));
    OH_TRY(oh_expect_float(c, GRID, "the grid"));
    OH_TRY(oh_expect_rank(c, X, "the input", 3, 2 + GRID_AXES));
    OH_TRY(oh_expect_rank(c, GRID, "the grid", x->rank, x->rank));
    grid_layout *l = plan_layout(c, x);
    if (grid->dim[0] != x->dim[0] || grid->dim[x->rank - 1] != l->rank)
        return oh_plan_fail(c, "the grid must have the input's batch, and %d coordinates last",
                            l->rank);
    l->points = oh_shape_span(grid, 1, grid->rank - 1);
    *y = *x;
    memcpy(y->dim + 2, grid->dim + 1, l->rank * sizeof *y->dim);
    return read_modes(c, l);
}

static oh_status sample_plan(oh_call *c) {
    oh_shape y;
    OH_TRY(plan_sampling(c, &y));
    oh_plan_output(c, 0, c->in[X].dtype, y);
    return OH_OK;
}

static void sample_run(oh_call *c) {
    const grid_layout *l = c->state;
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH_COSTLY(c, grid_sample, oh_tensor_count(&c->in[GRID]) / l->rank, 8 * l->channels + 64,
                     .x = c->in[X].data, .grid = c->in[GRID].data, .y = c->out[0].data, .l = *l);
}

static oh_status sample_gradient_plan(oh_call *c) {
    oh_shape y;
    OH_TRY(plan_sampling(c, &y));
    OH_TRY(oh_expect_float(c, DY, "the output's gradient"));
    OH_TRY(oh_expect_shape(c, DY, "the output's gradient", y));
    oh_plan_like(c, X, X);
    oh_plan_like(c, GRID, GRID);
    /* PyTorch computes the grid's, wanted or not. */
    if (!oh_wants_output(c, GRID))
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->in[GRID]));
    return OH_OK;
}

static void sample_gradient_run(oh_call *c) {
    const grid_layout *l = c->state;
    for (int i = X; i <= GRID; i++) oh_run_zero(c, c->out[i].data, oh_tensor_bytes(&c->out[i]));
    OH_LAUNCH(c, grid_sample_gradient, oh_tensor_count(&c->in[GRID]) / l->rank, .x = c->in[X].data,
              .grid = c->in[GRID].data, .dy = c->in[DY].data, .dx = c->out[X].data,
              .dgrid = c->out[GRID].data, .l = *l);
}

static const oh_case sample_cases[] = {
    {"the middle, and an edge", .in = {"1x1x2x2 = 1 2 3 4", "1x1x2x2 = 0 0 1 -0.5"},
     .out = {"1x1x1x2 = 2.5 1"}},
    {"a volume, reflected", "padding_mode=reflection align_corners=1",
     .in = {"2x2x2x3x2", "2x1x2x1x3 ~ -3 3"}, .out = {"2x2x1x2x1"}},
    {"cubic, with a border", "mode=cubic padding_mode=border", .vary = "c=1..3 h=1..4",
     .in = {"1x$cx$hx3", "1x2x2x2 ~ -1.5 1.5"}, .out = {"1x$cx2x2"}},
    {"three coordinates in a plane", .in = {"1x1x2x2", "1x1x1x3"}, .fails = "2 coordinates"},
};

#define SAMPLE_ARGS "align_corners mode padding_mode"

const oh_op oh_op_grid_sample = {
    .name = "GridSample",
    .doc = "The input's values at the points of a grid: nearest, linear or cubic.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = SAMPLE_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = sample_plan,
    .run = sample_run,
    .gradient = "GridSampleGradient(I0 I1 G0) -> D0 D1",
    OH_CASES(sample_cases),
};

const oh_op oh_op_grid_sample_gradient = {
    .name = "GridSampleGradient",
    .doc = "The gradients of the input and of the grid.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 2),
    .args = SAMPLE_ARGS,
    .flags = OH_OP_FLOAT32,
    .plan = sample_gradient_plan,
    .run = sample_gradient_run,
};

enum { THETA, SIZE };

static oh_status affine_plan(oh_call *c) {
    oh_int_list size;
    oh_shape image = OH_SCALAR;
    OH_TRY(oh_need_int_list(c, SIZE, "size", 2 + GRID_AXES, &size));
    OH_TRY(oh_append_dims(c, &image, size.item, size.count));
    if (image.rank < 4) return oh_plan_fail(c, "size must have 4 or 5 values");
    const grid_layout *l = plan_layout(c, &image);
    OH_TRY(oh_expect_float(c, THETA, "theta"));
    OH_TRY(oh_expect_shape(c, THETA, "theta", OH_SHAPE(image.dim[0], l->rank, l->rank + 1)));
    oh_shape grid = image;
    memcpy(grid.dim + 1, image.dim + 2, l->rank * sizeof *grid.dim);
    grid.dim[grid.rank - 1] = l->rank;
    /* PyTorch spells out the centres for each image. */
    const oh_shape centres = OH_SHAPE(image.dim[0], l->area, l->rank + 1);
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE,
                    oh_dtype_size(c->in[THETA].dtype, oh_shape_count(&centres)));
    const bool backward = oh_variant(c);
    oh_plan_output(c, 0, c->in[THETA].dtype, backward ? c->in[THETA].shape : grid);
    if (!backward) return OH_OK;
    OH_TRY(oh_expect_float(c, DY, "the output's gradient"));
    return oh_expect_shape(c, DY, "the output's gradient", grid);
}

/* grid = centres theta', and dtheta = dgrid' centres. */
static void affine_run(oh_call *c) {
    const grid_layout *l = c->state;
    const int64_t images = c->in[THETA].shape.dim[0], rank = l->rank, count = l->area * (rank + 1);
    if (!c->out[0].data) return;
    float *centres = oh_run_temp(c, oh_dtype_size(OH_F32, count));
    OH_LAUNCH(c, grid_centres, count, .centres = centres, .l = *l);
    oh_gemm gemm = {.a = centres,
                    .b = c->in[THETA].data,
                    .transpose_b = true,
                    .m = l->area,
                    .n = rank,
                    .k = rank + 1,
                    .stride_b = rank * (rank + 1)};
    if (oh_variant(c))
        gemm = (oh_gemm){.a = c->in[DY].data,
                         .b = centres,
                         .transpose_a = true,
                         .m = rank,
                         .n = rank + 1,
                         .k = l->area,
                         .stride_a = l->area * rank};
    gemm.c = c->out[0].data, gemm.stride_c = gemm.m * gemm.n;
    gemm.alpha = 1, gemm.batch = images;
    oh_run_gemm(c, gemm);
}

static const oh_case affine_cases[] = {
    {"doubled and shifted", .in = {"1x2x3 = 2 0 0 0 1 0.25", "4:int64 = 1 3 1 2"},
     .out = {"1x1x2x2 = -1 0.25 1 0.25"}},
    {"volumes", "align_corners=1", .in = {"2x3x4", "5:int64 = 2 1 2 3 2"}, .out = {"2x2x3x2x3"}},
};

#define AFFINE_OP(id, type, backward, sentence, ...)                                               \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_ONNX,                                              \
                              OH_INPUTS(2 + (backward), 2 + (backward)),                           \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = "align_corners",                                             \
                              .flags = OH_OP_FLOAT32 | OH_OP_USES_BLAS,                            \
                              .variant = backward,                                                 \
                              .plan = affine_plan,                                                 \
                              .run = affine_run,                                                   \
                              __VA_ARGS__}

AFFINE_OP(affine_grid, "AffineGrid", false, "The centres of an image's pixels, moved by a matrix.",
          .gradient = "AffineGridGradient(S0 I1 G0) -> D0", OH_CASES(affine_cases));
AFFINE_OP(affine_grid_gradient, "AffineGridGradient", true, "The gradient of that matrix.",
          OH_NO_CASES);
