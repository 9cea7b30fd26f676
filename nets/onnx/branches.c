/* An exporter writes an If for a question about shapes, as in squeeze(dim). No gradient passes
 * through an If, so for training the branch that is taken takes its place. */
#include "harness/graph/edit.h"
#include "nets/onnx/onnx.h"

static const oh_subnet *branch_that_ran(const oh_node *node, const char *name,
                                        const oh_blob_state *shapes) {
    const oh_arg *arg = oh_node_arg(node, name);
    if (!arg || arg->type != OH_ARG_NET) return NULL;
    /* One that only hands on a value leaves no trace, and may have run. */
    const oh_node *last = arg->net->count ? arg->net->nodes[arg->net->count - 1] : NULL;
    const int blob = last && last->output_count ? last->outputs[0] : OH_NO_BLOB;
    return blob == OH_NO_BLOB || shapes[blob].dtype != OH_UNSET ? arg->net : NULL;
}

/* NULL if the node is no If, or if data decides. */
static const oh_subnet *taken_branch(const oh_node *node, const oh_blob_state *shapes) {
    if (!oh_equal(node->type, "If")) return NULL;
    const oh_subnet *yes = branch_that_ran(node, "then_branch", shapes),
                    *no = branch_that_ran(node, "else_branch", shapes), *taken = yes ? yes : no;
    return taken && !(yes && no) && taken->output_count == node->output_count ? taken : NULL;
}

static void insert(oh_graph *graph, oh_edit *edit, int at, oh_node *node,
                   const oh_blob_state *shapes) {
    const oh_subnet *branch = taken_branch(node, shapes);
    if (!branch) {
        oh_edit_insert_before(edit, at, node);
        return;
    }
    for (int i = 0; i < branch->count; i++) insert(graph, edit, at, branch->nodes[i], shapes);
    for (int i = 0; i < node->output_count; i++)
        oh_edit_insert_before(edit, at,
                              oh_graph_add_node(graph, NULL, "Identity", &branch->outputs[i], 1,
                                                &node->outputs[i], 1));
}

void oh_onnx_inline_branches(oh_job *job, const oh_blob_state *shapes) {
    oh_graph *graph = job->graph;
    oh_edit edit = {.list = &graph->nodes};
    for (int at = 0; at < graph->nodes.count; at++) {
        if (!taken_branch(graph->nodes.items[at], shapes)) continue;
        insert(graph, &edit, at, graph->nodes.items[at], shapes);
        oh_edit_remove(&edit, at);
        oh_notes_add(&job->source.assumptions,
                     "An If on shapes takes the same branch at every batch and scale.");
    }
    oh_edit_apply(&edit);
}
