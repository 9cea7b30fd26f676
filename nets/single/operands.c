#include <stdlib.h>

#include "nets/single/single.h"

enum {
    USUAL_KERNEL = 3,
    USUAL_POOLING = 2,
    USUAL_GROUPS = 32,
    USUAL_REGIONS = 512,
    REGION_COLUMNS = 5
};

#define ASSUME(s, ...) oh_notes_add(&(s)->job->source.assumptions, __VA_ARGS__)

/* The node's input `index`, unless --input has filled that place. */
static oh_feed *add_operand(oh_single *s, int index, const char *name, oh_shape shape,
                            bool is_weight) {
    oh_graph *graph = s->job->graph;
    if (index < s->node->input_count) {
        oh_feed *given = oh_graph_feed(graph, s->node->inputs[index]);
        given->is_weight = is_weight;
        return given;
    }
    oh_feed *feed = oh_graph_add_feed(graph, oh_graph_blob(graph, name));
    feed->value = (oh_constant){.dtype = s->dtype, .shape = shape};
    feed->is_weight = is_weight;
    oh_node_add_input(graph, s->node, feed->blob);
    return feed;
}

static bool is_onnx(const oh_single *s) {
    return s->node->opset != OH_CAFFE2_OPSET;
}

static bool has_channels_last(const oh_single *s) {
    return oh_equal(oh_node_string(s->node, "order", ""), "NHWC");
}

static int64_t channels(const oh_single *s) {
    return s->shape.dim[has_channels_last(s) ? s->shape.rank - 1 : 1];
}

static int64_t out_channels(oh_single *s, int64_t fallback) {
    if (s->out_channels) return s->out_channels;
    ASSUME(s, "It has %" PRId64 " outputs, as it has inputs; set them with --arg dim_out=N.",
           fallback);
    return fallback;
}

/* Of one spatial axis; 0 if no argument gives it. */
static int64_t kernel_side(const oh_node *node, int axis) {
    const int64_t *sides;
    if (oh_node_ints(node, node->opset == OH_CAFFE2_OPSET ? "kernels" : "kernel_shape", &sides) >
        axis)
        return sides[axis];
    return oh_node_int(node, axis ? "kernel_w" : "kernel_h", oh_node_int(node, "kernel", 0));
}

static void assume_window(oh_single *s, int64_t side, int64_t stride) {
    const int axes = s->shape.rank - 2;
    if (kernel_side(s->node, 0) || oh_node_int(s->node, "global_pooling", 0)) return;
    int64_t sides[OH_MAX_RANK], strides[OH_MAX_RANK];
    for (int axis = 0; axis < axes; axis++) sides[axis] = side, strides[axis] = stride;
    oh_graph *graph = s->job->graph;
    oh_node_set_ints(graph, s->node, is_onnx(s) ? "kernel_shape" : "kernels", sides, axes);
    if (!oh_node_arg(s->node, "stride") && !oh_node_arg(s->node, "strides"))
        oh_node_set_ints(graph, s->node, "strides", strides, axes);
    ASSUME(s, "The kernel has a side of %" PRId64 "; set it with --arg kernel=N.", side);
}

bool oh_single_set_on_each_axis(oh_single *s, const char *name, const char *value) {
    static const struct {
        const char *one, *list;
        int per_axis;
    } names[] = {{"kernel", "kernel_shape", 1},
                 {"stride", "strides", 1},
                 {"dilation", "dilations", 1},
                 {"pad", "pads", 2}};
    char *end;
    int64_t values[2 * OH_MAX_RANK] = {strtoll(value, &end, 10)};
    if (*end || !is_onnx(s) || s->shape.rank < 3) return false;
    for (int i = 0; i < OH_COUNT(names); i++) {
        if (!oh_equal(name, names[i].one) || !oh_op_takes_arg(s->op, names[i].list)) continue;
        const int count = names[i].per_axis * (s->shape.rank - 2);
        for (int axis = 1; axis < count; axis++) values[axis] = values[0];
        oh_node_set_ints(s->job->graph, s->node, names[i].list, values, count);
        return true;
    }
    return false;
}

static void complete_convolution(oh_single *s) {
    assume_window(s, USUAL_KERNEL, 1);
    const int64_t in = channels(s), out = out_channels(s, in),
                  groups = oh_max(1, oh_node_int(s->node, "group", 1));
    const bool transposed = oh_equal(s->node->type, "ConvTranspose");
    const int first_side = has_channels_last(s) ? 1 : 2;
    oh_shape filter = {.rank = s->shape.rank, .dim = {transposed ? in : out}};
    filter.dim[has_channels_last(s) ? filter.rank - 1 : 1] = (transposed ? out : in) / groups;
    for (int axis = 0; axis < filter.rank - 2; axis++)
        filter.dim[first_side + axis] = kernel_side(s->node, axis);
    add_operand(s, 1, "W", filter, true);
    if (s->node->input_count == 2 && oh_graph_find(s->job->graph, "X1") == OH_NO_BLOB)
        add_operand(s, 2, "b", OH_SHAPE(out), true);
}

static void complete_pooling(oh_single *s) {
    assume_window(s, USUAL_POOLING, USUAL_POOLING);
}

static void complete_fc(oh_single *s) {
    const int axis = (int)oh_min(oh_max(oh_node_int(s->node, "axis", 1), 0), s->shape.rank);
    const int64_t features = oh_shape_span(&s->shape, axis, s->shape.rank),
                  out = out_channels(s, features);
    add_operand(s, 1, "W", OH_SHAPE(out, features), true);
    add_operand(s, 2, "b", OH_SHAPE(out), true);
}

static void complete_product(oh_single *s) {
    if (s->node->input_count > 1) return;
    const int64_t features = s->shape.dim[s->shape.rank - 1], out = out_channels(s, features);
    const bool transposed = oh_node_int(s->node, is_onnx(s) ? "transB" : "trans_b", 0);
    add_operand(s, 1, "W", transposed ? OH_SHAPE(out, features) : OH_SHAPE(features, out), true);
}

static void complete_affine(oh_single *s) {
    add_operand(s, 1, "scale", OH_SHAPE(channels(s)), true);
    add_operand(s, 2, "bias", OH_SHAPE(channels(s)), true);
}

static void complete_group_norm(oh_single *s) {
    const char *name = is_onnx(s) ? "num_groups" : "group";
    if (!oh_node_arg(s->node, name)) {
        int64_t groups = USUAL_GROUPS;
        while (channels(s) % groups) groups /= 2;
        oh_node_set_int(s->job->graph, s->node, name, groups);
        ASSUME(s, "It has %" PRId64 " groups; set them with --arg %s=N.", groups, name);
    }
    complete_affine(s);
}

static void complete_batch_norm(oh_single *s) {
    oh_graph *graph = s->job->graph;
    complete_affine(s);
    add_operand(s, 3, "mean", OH_SHAPE(channels(s)), true);
    add_operand(s, 4, "variance", OH_SHAPE(channels(s)), true);
    const char *mode = is_onnx(s) ? "training_mode" : "is_test";
    if (!oh_node_arg(s->node, mode)) oh_node_set_int(graph, s->node, mode, s->trains == is_onnx(s));
    if (is_onnx(s) || oh_node_int(s->node, "is_test", 0)) return;
    /* In training, Caffe2's updates its statistics in place. */
    const int outputs[] = {s->node->inputs[3], s->node->inputs[4],
                           oh_graph_blob(graph, "saved_mean"),
                           oh_graph_blob(graph, "saved_variance")};
    for (int i = 0; i < OH_COUNT(outputs); i++) oh_node_add_output(graph, s->node, outputs[i]);
}

static void complete_layer_norm(oh_single *s) {
    int64_t axis = oh_node_int(s->node, "axis", -1);
    axis = oh_min(oh_max(axis < 0 ? axis + s->shape.rank : axis, 0), s->shape.rank);
    oh_shape normed = {.rank = s->shape.rank - (int)axis};
    memcpy(normed.dim, &s->shape.dim[axis], normed.rank * sizeof *normed.dim);
    add_operand(s, 1, "scale", normed, true);
    add_operand(s, 2, "bias", normed, true);
}

static void complete_prelu(oh_single *s) {
    add_operand(s, 1, "slope", OH_SHAPE(is_onnx(s) ? 1 : channels(s)), true);
}

static void complete_regions(oh_single *s) {
    if (s->node->input_count > 1 || is_onnx(s)) return;
    oh_feed *regions = add_operand(
        s, 1, "rois", OH_SHAPE(oh_size_mul(USUAL_REGIONS, s->shape.dim[0]), REGION_COLUMNS), false);
    regions->value.dtype = OH_F32;
    ASSUME(s, "There are %d regions in each image; give yours with --input rois=Nx5.",
           USUAL_REGIONS);
}

static void complete_class_loss(oh_single *s) {
    oh_shape labels = {.rank = s->shape.rank - 1, .dim = {s->shape.dim[0]}};
    for (int axis = 1; axis < labels.rank; axis++) labels.dim[axis] = s->shape.dim[axis + 1];
    oh_feed *feed = add_operand(s, 1, "label", labels, false);
    feed->value.dtype = is_onnx(s) ? OH_I64 : OH_I32;
    feed->classes = s->shape.dim[1];
}

static const struct family {
    const char *types;
    int least_rank;
    bool takes_dim_out;
    void (*complete)(oh_single *s);
} families[] = {
    {.types = "Conv Conv1D Conv2D Conv3D ConvTranspose",
     .least_rank = 3,
     .takes_dim_out = true,
     .complete = complete_convolution},
    {.types = "MaxPool AveragePool LpPool", .least_rank = 3, .complete = complete_pooling},
    {.types = "FC", .least_rank = 2, .takes_dim_out = true, .complete = complete_fc},
    {.types = "Gemm MatMul", .least_rank = 2, .takes_dim_out = true, .complete = complete_product},
    {.types = "AffineChannel InstanceNorm InstanceNormalization",
     .least_rank = 2,
     .complete = complete_affine},
    {.types = "GroupNorm GroupNormalization", .least_rank = 2, .complete = complete_group_norm},
    {.types = "SpatialBN BatchNormalization", .least_rank = 2, .complete = complete_batch_norm},
    {.types = "LayerNormalization", .least_rank = 1, .complete = complete_layer_norm},
    {.types = "PRelu", .least_rank = 2, .complete = complete_prelu},
    {.types = "RoIAlign RoIPool RoIPoolF", .least_rank = 4, .complete = complete_regions},
    {.types = "SoftmaxWithLoss SpatialSoftmaxWithLoss LabelCrossEntropy SoftmaxCrossEntropyLoss "
              "NegativeLogLikelihoodLoss",
     .least_rank = 2,
     .complete = complete_class_loss},
};

static const struct family *family_of(const char *type) {
    for (int i = 0; i < OH_COUNT(families); i++)
        if (oh_has_word(families[i].types, type)) return &families[i];
    return NULL;
}

bool oh_single_takes_dim_out(const char *type) {
    return family_of(type) && family_of(type)->takes_dim_out;
}

oh_status oh_single_complete(oh_single *s, oh_error *err) {
    const struct family *family = family_of(s->node->type);
    if (family && s->shape.rank < family->least_rank)
        return oh_fail(err, OH_INVALID,
                       "its input needs at least %d axes, as in --input 2x64x56x56",
                       family->least_rank);
    if (family) family->complete(s);
    oh_graph *graph = s->job->graph;
    for (int index = s->node->input_count; index < s->op->min_inputs; index++) {
        add_operand(s, index, oh_arena_printf(&graph->arena, "X%d", index), s->shape, false);
        ASSUME(s, "Its other inputs are like the first; give each with another --input.");
    }
    while (s->node->output_count < s->op->min_outputs)
        oh_node_add_output(graph, s->node, oh_graph_blobf(graph, "Y%d", s->node->output_count));
    return OH_OK;
}
