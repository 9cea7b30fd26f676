/* What PyTorch's exporters get wrong or leave out. */
#include <stdlib.h>

#include "nets/onnx/onnx.h"

/* The exporter stores equal weights once, and names the others by Identity. PyTorch holds each. */
static void split_merged_weights(oh_graph *graph, const int *feed_of) {
    int kept = 0;
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        const bool renames = oh_equal(node->type, "Identity") && node->input_count == 1 &&
                             node->output_count == 1 && node->inputs[0] != OH_NO_BLOB &&
                             node->outputs[0] != OH_NO_BLOB && feed_of[node->inputs[0]];
        if (!renames || at == graph->nodes.count - 1) {
            graph->nodes.items[kept++] = node;
            continue;
        }
        oh_feed copy = graph->feeds.items[feed_of[node->inputs[0]] - 1];
        copy.blob = node->outputs[0];
        *oh_graph_add_feed(graph, copy.blob) = copy;
    }
    graph->nodes.count = kept;
}

/* PyTorch 2.9 names a folded BatchNorm's bias after the convolution's input, so two convolutions
 * of one input end up with the same bias, whatever their sizes. */
static void separate_clashing_biases(oh_job *job, const int *feed_of) {
    oh_graph *graph = job->graph;
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        if (!oh_equal(node->type, "Conv") || node->input_count != 3) continue;
        const int x = node->inputs[0], filter = node->inputs[1], bias = node->inputs[2];
        if (filter == OH_NO_BLOB || bias == OH_NO_BLOB || !feed_of[filter] || !feed_of[bias])
            continue;
        const oh_constant weights = graph->feeds.items[feed_of[filter] - 1].value;
        const char *name = oh_graph_name(graph, bias), *input = oh_graph_name(graph, x);
        if (graph->feeds.items[feed_of[bias] - 1].value.shape.dim[0] == weights.shape.dim[0] ||
            !oh_starts_with(name, input) || !oh_equal(name + strlen(input), "_bias"))
            continue;
        node->inputs[2] = oh_graph_fresh_blob(graph, name);
        oh_feed *own = oh_graph_add_feed(graph, node->inputs[2]);
        own->value = (oh_constant){.dtype = weights.dtype, .shape = OH_SHAPE(weights.shape.dim[0])};
        own->is_weight = true;
        oh_notes_add(&job->source.warnings,
                     "The exporter gave convolutions of different sizes one bias. "
                     "Sizes are mended, but values are lost.");
    }
}

void oh_onnx_repair_weights(oh_job *job) {
    oh_graph *graph = job->graph;
    int *feed_of = oh_alloc((size_t)graph->blobs.count + 1, sizeof *feed_of); /* from 1 */
    for (int i = 0; i < graph->feeds.count; i++)
        if (graph->feeds.items[i].is_weight) feed_of[graph->feeds.items[i].blob] = i + 1;
    split_merged_weights(graph, feed_of);
    separate_clashing_biases(job, feed_of);
    free(feed_of);
}

/* Its exporter gives the scale of bfloat16 attention PyTorch's own number for that type. */
void oh_onnx_repair_casts(oh_graph *graph) {
    enum {
        TORCH_BFLOAT16 = 15,
        ONNX_BFLOAT16 = 16
    }; /* ONNX's 15 is complex128, which Cast forbids */
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        if (oh_equal(node->type, "Cast") && oh_node_int(node, "to", 0) == TORCH_BFLOAT16)
            oh_node_set_int(graph, node, "to", ONNX_BFLOAT16);
    }
}
