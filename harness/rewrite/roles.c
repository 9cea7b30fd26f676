#include <stdlib.h>

#include "harness/rewrite/rewrite.h"

static bool has_flag(const oh_node *node, unsigned flag) {
    return node->op && (node->op->flags & flag);
}

static bool has_bit(uint32_t bits, int index) {
    return index < 32 && (bits >> index & 1);
}

static bool names_gradient(const char *name) {
    return oh_ends_with(name, "_grad") || strstr(name, "_grad_autosplit_") ||
           oh_ends_with(name, "_grad_copy");
}

static void set_kind(oh_graph *graph, int blob, oh_kind kind) {
    if (blob == OH_NO_BLOB) return;
    graph->blobs.items[blob].kind = kind;
    graph->blobs.items[blob].persistent = true;
}

static oh_kind kind_of(const oh_graph *graph, int blob) {
    return blob == OH_NO_BLOB ? OH_KIND_SCRATCH : graph->blobs.items[blob].kind;
}

static void mark_lasting(oh_graph *graph) {
    for (int at = 0; at < graph->init.count; at++) {
        const oh_node *node = graph->init.items[at];
        for (int i = 0; i < node->output_count; i++) {
            const char *name = oh_graph_name(graph, node->outputs[i]);
            const bool state = oh_ends_with(name, "_momentum") || oh_ends_with(name, "_moment");
            set_kind(graph, node->outputs[i], state ? OH_KIND_OPTIMIZER : OH_KIND_PARAMETER);
        }
    }
    for (int i = 0; i < graph->feeds.count; i++) {
        const oh_feed *feed = &graph->feeds.items[i];
        set_kind(graph, feed->blob, feed->is_weight ? OH_KIND_PARAMETER : OH_KIND_INPUT);
        const bool constant = !oh_dtype_is_float(feed->value.dtype) || !feed->value.shape.rank;
        if (feed->is_weight && constant) graph->blobs.items[feed->blob].frozen = true;
    }
}

static void mark_phase(oh_graph *graph, oh_node *node) {
    const int first = node->output_count ? node->outputs[0] : OH_NO_BLOB;
    const bool in_place = node->input_count && node->inputs[0] == first;
    const oh_kind kind = kind_of(graph, first);
    /* Plain SGD, weight decay, and a doubled rate for biases. */
    const bool decays = in_place && oh_equal(node->type, "WeightedSum") &&
                        (kind == OH_KIND_PARAMETER || kind == OH_KIND_GRADIENT);
    const bool doubles = in_place && oh_equal(node->type, "Scale") && kind == OH_KIND_GRADIENT &&
                         !(node->flags & OH_NODE_BACKWARD) &&
                         oh_ends_with(oh_graph_name(graph, first), "_b_grad");
    if (has_flag(node, OH_OP_OPTIMIZER) || decays || doubles) node->flags |= OH_NODE_UPDATE;
    if (node->flags & (OH_NODE_UPDATE | OH_NODE_CYCLE_START)) return;
    if (oh_ends_with(node->type, "Gradient") && !oh_equal(node->type, "StopGradient"))
        node->flags |= OH_NODE_BACKWARD;
    if (node->opset == OH_CAFFE2_OPSET && names_gradient(oh_graph_name(graph, first)))
        node->flags |= OH_NODE_BACKWARD;
}

static void mark_blobs(oh_graph *graph, const oh_node *node) {
    for (int i = 0; node->op && i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB) continue;
        if (has_bit(node->op->state_inputs, i)) set_kind(graph, node->inputs[i], OH_KIND_OPTIMIZER);
        if (has_bit(node->op->buffer_inputs, i) && !(node->flags & OH_NODE_UPDATE))
            graph->blobs.items[node->inputs[i]].frozen = true;
    }
    for (int i = 0; i < node->output_count; i++) {
        if (kind_of(graph, node->outputs[i]) != OH_KIND_ACTIVATION) continue;
        oh_blob *blob = &graph->blobs.items[node->outputs[i]];
        if (has_flag(node, OH_OP_READS_DATA))
            set_kind(graph, node->outputs[i], OH_KIND_INPUT);
        else if (node->flags & OH_NODE_UPDATE)
            blob->kind = OH_KIND_OPTIMIZER;
        else if (node->flags & OH_NODE_BACKWARD)
            blob->kind = OH_KIND_GRADIENT;
    }
}

void oh_assign_roles(oh_graph *graph) {
    mark_lasting(graph);
    for (int at = 0; at < graph->nodes.count; at++) {
        mark_phase(graph, graph->nodes.items[at]);
        mark_blobs(graph, graph->nodes.items[at]);
    }
}

bool oh_graph_trains(const oh_graph *graph) {
    for (int at = 0; at < graph->nodes.count; at++)
        if (graph->nodes.items[at]->flags & OH_NODE_BACKWARD) return true;
    return false;
}

typedef enum { UNREAD, AS_DATA, AS_WEIGHT, WRITTEN_AGAIN } fill_use;

static bool is_source_fill(const oh_node *node) {
    return oh_ends_with(node->type, "Fill") && !node->input_count && node->output_count == 1 &&
           node->outputs[0] != OH_NO_BLOB;
}

static fill_use use_as_input(const oh_node *node, int index) {
    if (node->flags & OH_NODE_UPDATE) return AS_WEIGHT;
    const bool on_data =
        has_flag(node, OH_OP_LOSS) ||
        oh_has_word("Accuracy LabelCrossEntropy Concat Sum RoIAlign RoIPool", node->type);
    return index == 0 || on_data ? AS_DATA : AS_WEIGHT;
}

static bool make_feed(oh_graph *graph, const oh_node *fill) {
    const int64_t *dims;
    const int rank = oh_node_ints(fill, "shape", &dims);
    if (rank < 1 || rank > OH_MAX_RANK || oh_starts_with(fill->type, "GivenTensor")) return false;
    oh_constant value = {oh_dtype_from_caffe2(oh_node_int(fill, "dtype", 1)), {.rank = rank}};
    if (oh_equal(fill->type, "UniformIntFill")) value.dtype = OH_I32;
    for (int axis = 0; axis < rank; axis++)
        if ((value.shape.dim[axis] = dims[axis]) < 0 || value.dtype == OH_UNSET) return false;
    oh_feed *feed = oh_graph_add_feed(graph, fill->outputs[0]);
    feed->value = value;
    feed->gpu = fill->gpu;
    return true;
}

void oh_hoist_fills(oh_graph *graph) {
    fill_use *uses = oh_alloc((size_t)graph->blobs.count + 1, sizeof *uses);
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] != OH_NO_BLOB && uses[node->inputs[i]] == UNREAD)
                uses[node->inputs[i]] = use_as_input(node, i);
    }
    int kept = 0;
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        const bool fill = is_source_fill(node) && !(node->flags & OH_NODE_BACKWARD) &&
                          !graph->blobs.items[node->outputs[0]].persistent;
        const fill_use use = fill ? uses[node->outputs[0]] : WRITTEN_AGAIN;
        if (use == AS_WEIGHT)
            *OH_PUSH(graph->init) = node;
        else if (use != AS_DATA || !make_feed(graph, node))
            graph->nodes.items[kept++] = node;
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] != OH_NO_BLOB) uses[node->outputs[i]] = WRITTEN_AGAIN;
    }
    graph->nodes.count = kept;
    free(uses);
}
