/* A net that fills its own weights and inputs in every iteration, as a benchmark's does. */
#include "harness/graph/edit.h"
#include "harness/graph/values.h"
#include "harness/rewrite/rewrite.h"

static bool is_source_fill(const oh_graph *graph, const oh_node *node) {
    return oh_ends_with(node->type, "Fill") && !node->input_count && node->output_count == 1 &&
           node->outputs[0] != OH_NO_BLOB && !(node->flags & OH_NODE_BACKWARD) &&
           !graph->blobs.items[node->outputs[0]].persistent;
}

static bool reads_as_data(const oh_use *read) {
    const oh_node *node = read->node;
    if (node->flags & OH_NODE_UPDATE) return false;
    return read->index == 0 || (node->op && (node->op->flags & OH_OP_LOSS)) ||
           oh_has_word("Accuracy LabelCrossEntropy Concat Sum RoIAlign RoIPool", node->type);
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
    oh_values values = {0};
    oh_edit edit = {.list = &graph->nodes};
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        if (!is_source_fill(graph, node)) continue;
        if (!values.items) values = oh_values_of(graph, &graph->nodes); /* most nets have none */
        if (oh_blob_first_write(&values, node->outputs[0])->writer != node) continue;
        const oh_use *read = oh_blob_first_read(&values, node->outputs[0]);
        if (!read || (reads_as_data(read) && !make_feed(graph, node))) continue;
        if (!reads_as_data(read)) *OH_PUSH(graph->init) = node;
        oh_edit_remove(&edit, at);
    }
    oh_values_free(&values);
    oh_edit_apply(&edit);
}
