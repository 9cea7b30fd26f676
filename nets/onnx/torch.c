#include "nets/onnx/torch.h"

#include "harness/graph/edit.h"

static void switch_to_eval(oh_graph *graph, oh_node *node) {
    if (!oh_equal(node->type, "BatchNormalization")) return;
    if (oh_node_int(node, "training_mode", 0)) oh_node_set_int(graph, node, "training_mode", 0);
    node->output_count = 1;
}

/* Vision models say inplace=True and `+=` nearly everywhere; sequence models nearly nowhere. */
static bool works_in_place(const oh_node *node, const oh_blob_state *shapes, int blob_count) {
    const int output = node->output_count == 1 ? node->outputs[0] : OH_NO_BLOB;
    return output != OH_NO_BLOB && output < blob_count && shapes[output].shape.rank >= 4 &&
           oh_has_word("Relu LeakyRelu Clip HardSwish Silu Add", node->type);
}

/* Puts a new node between the one at `at` and one of its inputs. */
static oh_node *insert_before(oh_graph *graph, oh_edit *edit, int at, int input, const char *type) {
    oh_node *node = graph->nodes.items[at];
    const int blob = node->inputs[input];
    node->inputs[input] = oh_graph_fresh_blob(
        graph, oh_arena_printf(&graph->arena, "%s_dense", oh_graph_name(graph, blob)));
    oh_node *added = oh_graph_add_node(graph, NULL, type, OH_IDS(blob), &node->inputs[input], 1);
    added->name = node->name;
    added->gpu = node->gpu;
    oh_edit_insert_before(edit, at, added);
    return added;
}

static void add_product_operands(oh_graph *graph, oh_edit *edit, int at,
                                 const oh_blob_state *shapes) {
    const oh_node *product = graph->nodes.items[at];
    const int operands[] = {product->inputs[0], product->inputs[1]};
    for (int side = 0; side < 2; side++) {
        if (shapes[operands[side]].shape.rank <= 2) continue;
        oh_node *added = insert_before(graph, edit, at, side, "ProductOperand");
        oh_node_add_input(graph, added, operands[!side]);
        added->shape_only = 1 << 1;
        if (side) oh_node_setf(graph, added, "second=1");
    }
}

/* nn.MultiheadAttention moves the axis of Q, K and V to the front, and calls contiguous(). */
static bool splits_projection(const oh_node *node, const oh_node *before) {
    static const int64_t order[] = {3, 1, 2, 0, 4};
    const int64_t *perm;
    return oh_equal(node->type, "Squeeze") && before && before->outputs[0] == node->inputs[0] &&
           oh_node_ints(before, "perm", &perm) == OH_COUNT(order) &&
           !memcmp(perm, order, sizeof order);
}

bool oh_torch_restore(oh_graph *graph, const oh_blob_state *shapes, oh_torch_rules rules,
                      oh_notes *assumptions) {
    const int blob_count = graph->blobs.count;
    oh_torch_restore_recurrent(graph, shapes);
    const bool has_attention = oh_torch_fuse(graph, shapes, rules);
    const oh_node *transpose = NULL;
    oh_edit edit = {.list = &graph->nodes};
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        if (node->opset != OH_CAFFE2_OPSET && !rules.trains) switch_to_eval(graph, node);
        if (rules.works_in_place && works_in_place(node, shapes, blob_count)) {
            node->flags |= OH_NODE_IN_PLACE;
            oh_notes_add(assumptions, "ONNX does not record inplace=True or +=; on feature maps, "
                                      "activations and sums work in place wherever they can.");
        }
        if (oh_has_word("MatMul Linear", node->type))
            add_product_operands(graph, &edit, at, shapes);
        if (splits_projection(node, transpose)) insert_before(graph, &edit, at, 0, "Contiguous");
        if (oh_equal(node->type, "Transpose")) transpose = node;
    }
    oh_edit_apply(&edit);
    oh_torch_hold_variables(graph, shapes, blob_count);
    if (has_attention && !rules.fuses_attention)
        oh_notes_add(assumptions, "Attention keeps its scores; with scaled_dot_product_attention's "
                                  "fused kernels, add --attention fused.");
    return has_attention;
}
