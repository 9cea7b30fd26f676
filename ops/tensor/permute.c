/* Operators that reorder elements: each splits the input's axes, and permutes them. */
#include "ops/tensor/common.h"

enum { TRANSPOSE, TO_NHWC, TO_NCHW };
enum { SHUFFLE, UNSHUFFLE, TO_SPACE, TO_DEPTH };

/* Leaves the move in c->state. */
static oh_box *plan_move(oh_call *c, const oh_shape *split, const int64_t *stride,
                         const int64_t *order) {
    oh_shape permuted = {.rank = split->rank};
    for (int i = 0; i < split->rank; i++) permuted.dim[i] = split->dim[order[i]];
    oh_box *box = oh_plan_state(c, sizeof *box);
    *box = oh_box_dense(permuted);
    for (int i = 0; i < split->rank; i++) box->from_stride[i] = stride[order[i]];
    return box;
}

static void permute_run(oh_call *c) {
    oh_run_move(c, &c->out[0], &c->in[0], c->state);
}

static const char *order_name(const oh_node *node) {
    return node->opset == OH_CAFFE2_OPSET ? "axes" : "perm";
}

static oh_status transpose_plan(oh_call *c) {
    const oh_shape *x = &c->in[0].shape;
    const int rank = x->rank;
    oh_int_list order;
    OH_TRY(oh_read_int_list(c, OH_NO_INPUT, order_name(c->node), OH_MAX_RANK, &order));
    if (oh_variant(c) != TRANSPOSE) OH_TRY(oh_expect_rank(c, 0, "the input", 3, OH_MAX_RANK));
    for (int i = order.count ? rank : 0; i < rank; i++)
        order.item[order.count++] = oh_variant(c) == TRANSPOSE ? rank - 1 - i
                                    : i == 0                   ? 0
                                    : oh_variant(c) == TO_NHWC ? i % (rank - 1) + 1
                                    : i == 1                   ? rank - 1
                                                               : i - 1;
    if (order.count != rank)
        return oh_plan_fail(c, "it lists %d axes for rank %d", order.count, rank);
    OH_TRY(oh_check_axes(c, &order, rank));
    int64_t stride[OH_MAX_RANK];
    oh_shape_strides(x, stride);
    if (oh_is_onnx(c)) oh_tensor_strides(&c->in[0], stride);
    const oh_box *box = plan_move(c, x, stride, order.item);
    oh_plan_output(c, 0, c->in[0].dtype, box->shape);
    if (oh_is_onnx(c)) oh_plan_strided_view(c, 0, 0, box->shape, box->from_stride, 0);
    return OH_OK;
}

static oh_status derive_transpose(oh_grad *g) {
    const int64_t *order;
    int64_t inverse[OH_MAX_RANK] = {0};
    const int rank = (int)oh_min(oh_node_ints(g->node, order_name(g->node), &order), OH_MAX_RANK);
    for (int i = 0; i < rank; i++) inverse[(order[i] % rank + rank) % rank] = i;
    oh_node *node = oh_grad_emit(g, "!Transpose(G0) -> D0");
    if (rank > 0) oh_node_set_ints(g->graph, node, order_name(g->node), inverse, rank);
    return OH_OK;
}

/* The number of channels or pixels in a group. */
static oh_status read_factor(oh_call *c, int64_t *factor) {
    *factor = oh_variant(c) <= UNSHUFFLE ? oh_node_int(c->node, "group", 1)
                                         : oh_node_int(c->node, "blocksize", 0);
    return *factor >= 1 && *factor <= INT32_MAX
               ? OH_OK
               : oh_plan_fail(c, "its group or blocksize must be at least 1");
}

static oh_status plan_split(oh_call *c, oh_shape split, const int64_t *order, oh_shape result) {
    if (oh_shape_count(&split) != oh_tensor_count(&c->in[0]))
        return oh_plan_fail(c, "%s does not divide into its groups or blocks",
                            oh_shape_text(&c->in[0].shape).text);
    int64_t stride[OH_MAX_RANK];
    oh_shape_strides(&split, stride);
    plan_move(c, &split, stride, order);
    oh_plan_output(c, 0, c->in[0].dtype, result);
    return OH_OK;
}

static oh_status shuffle_plan(oh_call *c) {
    const oh_shape *x = &c->in[0].shape;
    bool nhwc;
    int64_t groups;
    OH_TRY(oh_expect_rank(c, 0, "the input", 2, OH_MAX_RANK));
    OH_TRY(oh_plan_order(c, &nhwc));
    OH_TRY(read_factor(c, &groups));
    const int axis = nhwc ? x->rank - 1 : 1;
    const int64_t width = x->dim[axis] / groups;
    const bool back = oh_variant(c) == UNSHUFFLE;
    return plan_split(c,
                      OH_SHAPE(oh_shape_span(x, 0, axis), back ? width : groups,
                               back ? groups : width, oh_shape_span(x, axis + 1, x->rank)),
                      (const int64_t[]){0, 2, 1, 3}, *x);
}

static oh_status block_plan(oh_call *c) {
    int64_t b;
    OH_TRY(oh_expect_rank(c, 0, "the input", 4, 4));
    OH_TRY(read_factor(c, &b));
    const int64_t *x = c->in[0].shape.dim, n = x[0], h = x[2], w = x[3];
    const bool channels_first = oh_equal(oh_node_string(c->node, "mode", "DCR"), "CRD");
    if (oh_variant(c) == TO_DEPTH)
        return plan_split(c, OH_SHAPE(n, x[1], h / b, b, w / b, b),
                          channels_first ? (const int64_t[]){0, 1, 3, 5, 2, 4}
                                         : (const int64_t[]){0, 3, 5, 1, 2, 4},
                          OH_SHAPE(n, oh_size_mul(x[1], b * b), h / b, w / b));
    const int64_t channels = x[1] / (b * b);
    return plan_split(
        c, channels_first ? OH_SHAPE(n, channels, b, b, h, w) : OH_SHAPE(n, b, b, channels, h, w),
        channels_first ? (const int64_t[]){0, 1, 4, 2, 5, 3} : (const int64_t[]){0, 3, 4, 1, 5, 2},
        OH_SHAPE(n, channels, oh_size_mul(h, b), oh_size_mul(w, b)));
}

#define PERMUTE_OP(id, type, dialect, kind, planner, arguments, sentence, ...)                     \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_##dialect,                                         \
                              OH_INPUTS(1, 1),                                                     \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = arguments,                                                   \
                              .variant = kind,                                                     \
                              .plan = planner,                                                     \
                              .run = permute_run,                                                  \
                              __VA_ARGS__}

static const oh_case transpose_cases[] = {
    {"reverses", .in = {"2x3 = 1 2 3 4 5 6"}, .out = {"3x2 = 1 4 2 5 3 6"}},
    {"a view", "perm=[1,2,0]", .in = {"2x1x2 = 1 2 3 4"}, .out = {"1x2x2 = 1 3 2 4"}, .opset = 13},
    {"a repeated axis", "axes=[0,0]", .in = {"2x2"}, .fails = "axis"},
};
PERMUTE_OP(transpose, "Transpose", BOTH, TRANSPOSE, transpose_plan, "axes perm",
           "Permutes the axes.", .derive = derive_transpose, OH_CASES(transpose_cases));

static const oh_case to_nhwc_cases[] = {
    {"one row", .in = {"1x2x1x2 = 1 2 3 4"}, .out = {"1x1x2x2 = 1 3 2 4"}}};
PERMUTE_OP(nchw_to_nhwc, "NCHW2NHWC", CAFFE2, TO_NHWC, transpose_plan, NULL,
           "Moves the channels last.", .gradient = "NHWC2NCHW(G0) -> D0", OH_CASES(to_nhwc_cases));

static const oh_case to_nchw_cases[] = {
    {"one row", .in = {"1x1x3x2 = 1 2 3 4 5 6"}, .out = {"1x2x1x3 = 1 3 5 2 4 6"}}};
PERMUTE_OP(nhwc_to_nchw, "NHWC2NCHW", CAFFE2, TO_NCHW, transpose_plan, NULL,
           "Moves the channels first.", .gradient = "NCHW2NHWC(G0) -> D0", OH_CASES(to_nchw_cases));

static const oh_case shuffle_cases[] = {
    {"two groups", "group=2", .in = {"1x6x1x1 = 1 2 3 4 5 6"}, .out = {"1x6x1x1 = 1 4 2 5 3 6"}},
    {"uneven groups", "group=4", .in = {"1x6x1x1"}, .fails = "does not divide"},
};
PERMUTE_OP(channel_shuffle, "ChannelShuffle", CAFFE2, SHUFFLE, shuffle_plan, "group kernel",
           "Interleaves the groups of channels.", .gradient = "ChannelShuffleGradient(G0) -> D0",
           OH_CASES(shuffle_cases));
PERMUTE_OP(channel_shuffle_gradient, "ChannelShuffleGradient", CAFFE2, UNSHUFFLE, shuffle_plan,
           "group kernel", "Undoes ChannelShuffle.", .flags = 0);

static const oh_case to_space_cases[] = {
    {"depth first", "blocksize=2", .in = {"1x8x1x1 = 1 2 3 4 5 6 7 8"},
     .out = {"1x2x2x2 = 1 3 5 7 2 4 6 8"}},
    {"PixelShuffle", "blocksize=2 mode=CRD", .in = {"1x4x1x2 = 1 2 3 4 5 6 7 8"},
     .out = {"1x1x2x4 = 1 3 2 4 5 7 6 8"}},
};
PERMUTE_OP(depth_to_space, "DepthToSpace", ONNX, TO_SPACE, block_plan, "blocksize mode",
           "Spreads channels over blocks of pixels.", .gradient = "SpaceToDepth(G0) -> D0",
           OH_CASES(to_space_cases));

static const oh_case to_depth_cases[] = {{"two channels", "blocksize=2",
                                          .in = {"1x2x2x2 = 1 3 5 7 2 4 6 8"},
                                          .out = {"1x8x1x1 = 1 2 3 4 5 6 7 8"}}};
PERMUTE_OP(space_to_depth, "SpaceToDepth", ONNX, TO_DEPTH, block_plan, "blocksize mode",
           "Gathers blocks of pixels into channels.", .gradient = "DepthToSpace(G0) -> D0",
           OH_CASES(to_depth_cases));
