/* What PyTorch's exporter does to nn.LSTM, nn.GRU and nn.RNN: it makes a node of each layer, and
 * copies the weights into ONNX's order of gates. */
#include "nets/onnx/pattern.h"
#include "nets/onnx/torch.h"

enum { FIRST_WEIGHT = 1, LAST_WEIGHT = 3, PIECES = 3 };
enum { MOST_WEIGHTS = 8, DEEPEST = 4, MOST_LAYERS = 64 };

#define LAYERS "LSTM GRU RNN"

/* The nodes that reorder a layer's weights, and the parameter that each reads. */
typedef struct {
    oh_node *nodes[MOST_WEIGHTS];
    int parameters[MOST_WEIGHTS];
    int count;
} reorderings;

/* The parameter whose gates `join` puts into ONNX's order, or OH_NO_BLOB. */
static int reordered_parameter(const oh_matcher *m, const oh_node *layer, const oh_node *join) {
    static const int gru[PIECES][2] = {{1, 2}, {0, 1}, {2, 3}},
                     lstm[PIECES][2] = {{0, 1}, {3, 4}, {1, 3}}; /* from gate, to gate */
    const int(*ranges)[2] = oh_equal(layer->type, "GRU") ? gru : lstm;
    const int parameter = oh_input_of(oh_writer_of(m, join->inputs[0], "Slice"), 0);
    if (join->input_count != PIECES || !oh_is_parameter(m, parameter)) return OH_NO_BLOB;
    for (int i = 0; i < PIECES; i++) {
        const oh_node *slice = oh_writer_of(m, join->inputs[i], "Slice");
        if (oh_input_of(slice, 0) != parameter) return OH_NO_BLOB;
        for (int end = 0; end < 2; end++) {
            double row;
            if (!oh_scalar_value(m, oh_input_of(slice, 1 + end), &row) ||
                row != ranges[i][end] * (double)oh_node_int(layer, "hidden_size", 0))
                return OH_NO_BLOB;
        }
    }
    const oh_shape before = oh_shape_of(m, parameter), after = oh_shape_of(m, join->outputs[0]);
    return oh_shape_equal(&before, &after) ? parameter : OH_NO_BLOB;
}

/* Whether the blob is made of reordered parameters alone. */
static bool find_reorderings(const oh_matcher *m, const oh_node *layer, int blob, int depth,
                             reorderings *found) {
    oh_node *node = oh_inner_node(m, blob, "Concat Unsqueeze");
    if (!node || depth == DEEPEST || found->count == MOST_WEIGHTS) return false;
    if (oh_equal(node->type, "Unsqueeze"))
        return find_reorderings(m, layer, node->inputs[0], depth + 1, found);
    found->parameters[found->count] = reordered_parameter(m, layer, node);
    if (found->parameters[found->count] != OH_NO_BLOB) {
        found->nodes[found->count++] = node;
        return true;
    }
    for (int i = 0; i < node->input_count; i++)
        if (!find_reorderings(m, layer, node->inputs[i], depth + 1, found)) return false;
    return true;
}

static void restore_gate_order(oh_matcher *m, oh_node *layer) {
    reorderings found = {0};
    for (int i = FIRST_WEIGHT; i <= LAST_WEIGHT; i++)
        if (oh_input_of(layer, i) != OH_NO_BLOB &&
            !find_reorderings(m, layer, layer->inputs[i], 0, &found))
            return;
    for (int i = 0; i < found.count; i++)
        oh_replace_node(m, found.nodes[i], "Identity", OH_IDS(found.parameters[i]));
    oh_node_set_int(m->graph, layer, "torch_gate_order", 1);
}

static oh_node *layer_below(const oh_matcher *m, const oh_node *layer) {
    int blob = layer->inputs[0];
    for (int i = 0; i < DEEPEST; i++) {
        const oh_node *step = oh_writer_of(m, blob, "Squeeze Transpose Reshape Dropout");
        if (step) blob = step->inputs[0];
    }
    return oh_writer_of(m, blob, layer->type);
}

static void mark_stack(oh_matcher *m, oh_node *top) {
    int count = 0;
    for (const oh_node *layer = top; layer && count < MOST_LAYERS; layer = layer_below(m, layer))
        count++;
    oh_node *layer = top;
    for (int i = 0; i < count; i++, layer = layer_below(m, layer))
        oh_node_set_int(m->graph, layer, "stacked_layers", count);
}

void oh_torch_restore_recurrent(oh_graph *graph, const oh_blob_state *shapes) {
    oh_matcher m = oh_matcher_new(graph, shapes);
    for (int at = graph->nodes.count - 1; at >= 0; at--) {
        oh_node *node = graph->nodes.items[at];
        if (!node->op || node->opset == OH_CAFFE2_OPSET || !oh_has_word(LAYERS, node->type))
            continue;
        if (!oh_equal(node->type, "RNN")) restore_gate_order(&m, node);
        if (!oh_node_arg(node, "stacked_layers")) mark_stack(&m, node);
    }
    oh_matcher_finish(&m);
}
