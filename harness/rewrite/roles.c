#include "harness/graph/recurrence.h"
#include "harness/rewrite/rewrite.h"

static bool has_flag(const oh_node *node, unsigned flag) {
    return node->op && (node->op->flags & flag);
}

static bool has_bit(uint32_t bits, int index) {
    return index < 32 && (bits >> index & 1);
}

static bool names_gradient(const char *name) {
    const char *rest = strstr(name, "_grad");
    return rest && (oh_ends_with(rest, "_grad") || strstr(rest, "_grad_autosplit_") ||
                    oh_ends_with(rest, "_grad_copy"));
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
    if (node->flags & (OH_NODE_BACKWARD | OH_NODE_UPDATE | OH_NODE_CYCLE_START)) return;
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

static void mark_if_gradient(oh_graph *graph, const int *blobs, int count) {
    for (int i = 0; i < count; i++)
        if (kind_of(graph, blobs[i]) == OH_KIND_ACTIVATION &&
            names_gradient(oh_graph_name(graph, blobs[i])))
            graph->blobs.items[blobs[i]].kind = OH_KIND_GRADIENT;
}

/* States and their gradients are no operator's outputs, so nothing in Caffe2 frees them. */
static void mark_step(oh_graph *graph, const oh_subnet *net) {
    if (!net) return;
    for (int i = 0; i < net->provided_count; i++)
        graph->blobs.items[net->provided[i]].persistent = true;
    mark_if_gradient(graph, net->provided, net->provided_count);
    for (int at = 0; at < net->count; at++)
        mark_if_gradient(graph, net->nodes[at]->outputs, net->nodes[at]->output_count);
}

void oh_assign_roles(oh_graph *graph) {
    mark_lasting(graph);
    for (int at = 0; at < graph->nodes.count; at++) {
        mark_phase(graph, graph->nodes.items[at]);
        mark_blobs(graph, graph->nodes.items[at]);
        mark_step(graph, oh_step_net(graph->nodes.items[at], OH_FORWARD_STEP));
        mark_step(graph, oh_step_net(graph->nodes.items[at], OH_BACKWARD_STEP));
    }
}

bool oh_graph_trains(const oh_graph *graph) {
    for (int at = 0; at < graph->nodes.count; at++)
        if (graph->nodes.items[at]->flags & OH_NODE_BACKWARD) return true;
    return false;
}
