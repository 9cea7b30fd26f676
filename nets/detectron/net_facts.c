#include "nets/detectron/net_facts.h"

#include <math.h>

#include "harness/base/text.h"
#include "harness/graph/args.h"
#include "harness/graph/values.h"
#include "nets/detectron/operators/blob_names.h"

enum { LONGEST_HEAD = 256 /* operators */, LARGEST_FACT = 1 << 24 };

typedef struct {
    const oh_graph *graph;
    oh_values values;
} net_view;

/* The position of the node that wrote that input of the node at `reader`; or -1. */
static int writer_of(const net_view *net, int reader, int input) {
    if (reader < 0 || input >= net->graph->nodes.items[reader]->input_count) return -1;
    const int value = oh_value_read(&net->values, reader, input);
    return value == OH_NO_VALUE ? -1 : net->values.items[value].position;
}

static int source_of(const net_view *net, int reader) {
    return writer_of(net, reader, 0);
}

static int64_t plausible(int64_t value) {
    return value >= 1 && value <= LARGEST_FACT ? value : 0;
}

static int64_t weight_dimension(const oh_graph *graph, int blob, int axis) {
    for (int i = 0; i < graph->init.count; i++) {
        const oh_node *fill = graph->init.items[i];
        const int64_t *dims;
        if (fill->output_count == 1 && fill->outputs[0] == blob &&
            oh_node_ints(fill, "shape", &dims) > axis)
            return plausible(dims[axis]);
    }
    return 0;
}

/* The nearest Conv, ConvTranspose or FC that leads to input 0 of the node at `reader`. */
static const oh_node *layer_before(const net_view *net, int reader) {
    int at = source_of(net, reader);
    for (int steps = 0; at >= 0 && steps < LONGEST_HEAD; steps++, at = source_of(net, at)) {
        const oh_node *node = net->graph->nodes.items[at];
        if (oh_has_word("Conv ConvTranspose FC", node->type) && node->input_count >= 2) return node;
    }
    return NULL;
}

static int64_t channels_before(const net_view *net, int reader) {
    const oh_node *layer = layer_before(net, reader);
    if (!layer) return 0;
    return weight_dimension(net->graph, layer->inputs[1], oh_equal(layer->type, "ConvTranspose"));
}

/* "kernel" or the first of "kernels", and so on. */
static int64_t window_arg(const oh_node *node, const char *name, const char *list_name,
                          int64_t fallback) {
    const int64_t *items;
    const int64_t value =
        oh_node_ints(node, list_name, &items) > 0 ? items[0] : oh_node_int(node, name, fallback);
    return oh_max(0, oh_min(value, LARGEST_FACT));
}

/* The side of a square map after the node; 0 if we cannot tell. */
static int64_t side_after(const oh_node *node, int64_t side) {
    if (oh_has_word("Relu AffineChannel GroupNorm SpatialBN Sum Add Concat BatchPermutation "
                    "SampleAs Dropout Alias StopGradient Scale",
                    node->type))
        return side;
    if (oh_equal(node->type, "UpsampleNearest"))
        return oh_size_mul(side, oh_node_int(node, "scale", 2));
    const int64_t kernel = window_arg(node, "kernel", "kernels", 0);
    const int64_t stride = window_arg(node, "stride", "strides", 1);
    const int64_t pad = window_arg(node, "pad", "pads", 0);
    const int64_t reach = (kernel - 1) * window_arg(node, "dilation", "dilations", 1) + 1;
    if (!kernel || !stride) return 0;
    if (oh_equal(node->type, "ConvTranspose")) return (side - 1) * stride + reach - 2 * pad;
    if (oh_has_word("Conv MaxPool AveragePool", node->type))
        return (side + 2 * pad - reach) / stride + 1;
    return 0;
}

/* The side of the map that the node at `reader` reads, followed from the head's RoI pooling. */
static int64_t side_before(const net_view *net, int reader) {
    const oh_node *head[LONGEST_HEAD];
    int length = 0;
    for (int at = source_of(net, reader); at >= 0 && length < LONGEST_HEAD;
         at = source_of(net, at)) {
        const oh_node *node = net->graph->nodes.items[at];
        if (!oh_has_word("RoIAlign RoIPoolF RoIPool", node->type)) {
            head[length++] = node;
            continue;
        }
        int64_t side = plausible(oh_node_int(node, "pooled_h", 1));
        while (side && length > 0) side = plausible(side_after(head[--length], side));
        return side;
    }
    return 0;
}

static void read_mask_loss(const net_view *net, int loss, oh_net_facts *facts) {
    const oh_node *layer = layer_before(net, loss);
    if (!layer) return;
    const int64_t channels = channels_before(net, loss);
    if (!oh_equal(layer->type, "FC")) {
        facts->mask_classes = channels;
        facts->mask_resolution = side_before(net, loss);
        return;
    }
    /* MRCNN.USE_FC_OUTPUT: the layer has classes x resolution^2 outputs, or resolution^2. */
    const int64_t choices[] = {facts->classes, 1};
    for (int i = 0; i < OH_COUNT(choices) && channels && !facts->mask_classes; i++) {
        const int64_t side = choices[i] ? llround(sqrt((double)channels / (double)choices[i])) : 0;
        if (side * side * choices[i] != channels) continue;
        facts->mask_classes = choices[i];
        facts->mask_resolution = side;
    }
}

static void read_keypoint_loss(const net_view *net, int loss, oh_net_facts *facts) {
    facts->keypoints = channels_before(net, loss);
    const int reshape = source_of(net, loss);
    const int64_t *dims;
    if (reshape >= 0 && oh_node_ints(net->graph->nodes.items[reshape], "shape", &dims) == 2)
        facts->heatmap_size = llround(sqrt((double)plausible(dims[1])));
}

static void read_focal_loss(const net_view *net, int loss, oh_net_facts *facts) {
    const oh_node *node = net->graph->nodes.items[loss];
    const int64_t scores = plausible(oh_node_int(node, "num_classes", 0));
    if (!scores) return;
    /* Only the softmax form has a score for the background. */
    facts->classes = plausible(scores + oh_equal(node->type, "SigmoidFocalLoss"));
    facts->anchors = channels_before(net, loss) / scores;
}

/* With FPN the RPN's class loss is its box loss's scale over the number of anchors sampled. */
static void read_rpn_loss_scales(const oh_graph *graph, int narrow, oh_net_facts *facts) {
    float class_scale = 0;
    for (int at = narrow; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (oh_equal(node->type, "SigmoidCrossEntropyLoss")) {
            if (oh_node_int(node, "normalize", 1)) return;
            class_scale = oh_node_float(node, "scale", 1);
        } else if (oh_equal(node->type, "SmoothL1Loss")) {
            const double ratio =
                class_scale > 0 ? oh_node_float(node, "scale", 1) / class_scale : 0;
            facts->rpn_samples = plausible(oh_size_from_double(round(ratio)));
            return;
        }
    }
}

/* SpatialNarrowAs(labels, logits) cuts the labels to the logits, which come from a Conv. */
static void read_rpn_labels(const net_view *net, int narrow, oh_net_facts *facts) {
    const int at = writer_of(net, narrow, 1);
    const oh_node *node = at < 0 ? NULL : net->graph->nodes.items[at];
    if (node && oh_equal(node->type, "Conv") && node->input_count >= 2)
        facts->anchors = weight_dimension(net->graph, node->inputs[1], 0);
    read_rpn_loss_scales(net->graph, narrow, facts);
}

/* Each role is read at its first use only, which keeps this linear in the size of the net. */
static void read_consumer(const net_view *net, int at, uint32_t *roles_read, oh_net_facts *facts) {
    const oh_node *node = net->graph->nodes.items[at];
    const bool narrows = oh_equal(node->type, "SpatialNarrowAs");
    if (node->input_count < 2 || !(narrows || oh_ends_with(node->type, "Loss"))) return;
    const oh_blob_role role =
        oh_blob_meaning_of(oh_graph_name(net->graph, node->inputs[!narrows])).role;
    if (*roles_read & 1u << role) return;
    *roles_read |= 1u << role;
    switch (role) {
    case OH_ROLE_LABELS: facts->classes = channels_before(net, at); break;
    case OH_ROLE_BOX_TARGETS: facts->box_classes = channels_before(net, at) / 4; break;
    case OH_ROLE_MASKS: read_mask_loss(net, at, facts); break;
    case OH_ROLE_KEYPOINT_LOCATIONS: read_keypoint_loss(net, at, facts); break;
    case OH_ROLE_RETINA_LABELS: read_focal_loss(net, at, facts); break;
    case OH_ROLE_RPN_LABELS: read_rpn_labels(net, at, facts); break;
    default: break;
    }
}

/* R-FCN's scores are averages of position-sensitive maps, so no layer has their count. */
static void read_position_sensitive_head(const oh_graph *graph, oh_net_facts *facts) {
    int64_t *next[] = {&facts->classes, &facts->box_classes};
    for (int at = 0, found = 0; at < graph->nodes.count && found < OH_COUNT(next); at++) {
        const oh_node *node = graph->nodes.items[at];
        if (!oh_equal(node->type, "PSRoIPool")) continue;
        *next[found] = plausible(oh_node_int(node, "output_dim", 0)) / (found ? 4 : 1);
        found++;
    }
}

/* DensePose reshapes its targets to RoIs x side x side, and to RoIs x patches x points. */
static void read_body_targets(const oh_graph *graph, oh_net_facts *facts) {
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        const int64_t *dims;
        if (!oh_equal(node->type, "Reshape") || !node->input_count ||
            oh_node_ints(node, "shape", &dims) != 3)
            continue;
        const oh_blob_role role = oh_blob_meaning_of(oh_graph_name(graph, node->inputs[0])).role;
        if (role == OH_ROLE_BODY_PARTS) facts->body_heatmap_size = plausible(dims[1]);
        if (role == OH_ROLE_BODY_UV) facts->body_patches = plausible(dims[1]);
    }
}

oh_net_facts oh_net_facts_of(const oh_graph *graph) {
    oh_net_facts facts = {0};
    uint32_t roles_read = 0;
    net_view net = {graph, oh_values_of(graph, &graph->nodes)};
    for (int at = 0; at < graph->nodes.count; at++) read_consumer(&net, at, &roles_read, &facts);
    oh_values_free(&net.values);
    read_position_sensitive_head(graph, &facts);
    read_body_targets(graph, &facts);
    for (int i = 0; i < graph->blobs.count; i++) {
        const char *name = oh_name_without_gpu(graph->blobs.items[i].name);
        facts.deepest_level = (int)oh_max(facts.deepest_level, oh_blob_fpn_level(name));
        facts.fpn |= facts.deepest_level > 0 || oh_starts_with(name, "fpn_");
        facts.retinanet |= oh_starts_with(name, "retnet_");
    }
    return facts;
}
