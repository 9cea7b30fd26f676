/* Tells the weights of an export from its inputs. */
#include <stdlib.h>

#include "nets/onnx/onnx.h"

typedef enum { OTHER, LAYER_DATA, LAYER_WEIGHT } first_use;

static oh_status note_layer_inputs(oh_node *node, void *context) {
    first_use *uses = context;
    const bool layer =
        oh_has_word("Conv ConvTranspose Gemm BatchNormalization LayerNormalization "
                    "InstanceNormalization GroupNormalization RMSNormalization PRelu",
                    node->type);
    for (int i = 0; layer && i < node->input_count; i++)
        if (node->inputs[i] != OH_NO_BLOB && !uses[node->inputs[i]])
            uses[node->inputs[i]] = i ? LAYER_WEIGHT : LAYER_DATA;
    return OH_OK;
}

static bool is_static_float(const oh_feed *feed) {
    for (int axis = 0; axis < feed->value.shape.rank; axis++)
        if (feed->value.shape.dim[axis] < 0) return false;
    return oh_dtype_is_float(feed->value.dtype);
}

static bool looks_learnt(const oh_graph *graph, const first_use *uses, int blob) {
    const char *name = oh_graph_name(graph, blob);
    return uses[blob] == LAYER_WEIGHT || oh_ends_with(name, "weight") || oh_ends_with(name, "bias");
}

/* An export without values lists the real inputs first, and then the weights. */
void oh_onnx_find_weights(oh_job *job) {
    oh_graph *graph = job->graph;
    first_use *uses = oh_alloc((size_t)graph->blobs.count + 1, sizeof *uses);
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, note_layer_inputs, uses);
    const oh_feed *first = NULL;
    bool weights_are_inputs = false;
    for (int i = 0; i < graph->feeds.count; i++) {
        const oh_feed *feed = &graph->feeds.items[i];
        if (feed->is_weight) continue;
        weights_are_inputs |=
            first && is_static_float(feed) && looks_learnt(graph, uses, feed->blob);
        if (!first) first = feed;
    }
    for (int i = 0; i < graph->feeds.count && weights_are_inputs; i++) {
        oh_feed *feed = &graph->feeds.items[i];
        if (feed != first && is_static_float(feed) && uses[feed->blob] != LAYER_DATA)
            feed->is_weight = true;
    }
    job->fixed_batch = first && first->value.shape.rank && first->value.shape.dim[0] >= 0;
    for (int at = 0; at < graph->nodes.count && job->fixed_batch; at++)
        if (oh_equal(graph->nodes.items[at]->type, "Reshape"))
            oh_node_set_int(graph, graph->nodes.items[at], "exported_batch",
                            first->value.shape.dim[0]);
    free(uses);
}
