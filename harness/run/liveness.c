#include "harness/run/liveness.h"

#include <stdlib.h>

bool oh_reads_values(const oh_node *node, int input) {
    if (node->inputs[input] == OH_NO_BLOB) return false;
    if (node->op && (node->op->flags & OH_OP_SHAPE_ONLY)) return false;
    return input >= 32 || !(node->shape_only >> input & 1);
}

typedef struct {
    bool *lasting, *written, *live; /* for each blob */
    oh_blob_ids *dying;
} walk;

static oh_status find_carried(oh_node *node, void *context) {
    walk *w = context;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != OH_NO_BLOB && !w->written[node->inputs[i]])
            w->lasting[node->inputs[i]] = true;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != OH_NO_BLOB) w->written[node->outputs[i]] = true;
    return OH_OK;
}

static void use(walk *w, int blob) {
    if (blob == OH_NO_BLOB || w->lasting[blob] || w->live[blob]) return;
    *OH_PUSH(*w->dying) = blob;
    w->live[blob] = true;
}

/* A branch may or may not run, so all that it touches lives until its owner ends. */
static oh_status use_all(oh_node *node, void *context) {
    for (int i = 0; i < node->input_count; i++) use(context, node->inputs[i]);
    for (int i = 0; i < node->output_count; i++) use(context, node->outputs[i]);
    return OH_OK;
}

static bool writes(const oh_node *node, int blob) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] == blob) return true;
    return false;
}

static void walk_back_over(walk *w, const oh_node *node, bool keep_unread) {
    for (int i = 0; i < node->output_count; i++) {
        const int blob = node->outputs[i];
        if (blob == OH_NO_BLOB) continue;
        if (!keep_unread) use(w, blob);
        w->live[blob] = false;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (!oh_reads_values(node, i)) continue;
        if (writes(node, node->inputs[i])) w->live[node->inputs[i]] = true;
        use(w, node->inputs[i]);
    }
    for (int i = 0; i < node->hold_count; i++) use(w, node->holds[i]);
    for (int i = 0; i < node->arg_count; i++) {
        if (node->args[i].type != OH_ARG_NET) continue;
        const oh_subnet *net = node->args[i].net;
        oh_nodes_visit(net->nodes, net->count, use_all, w);
        for (int j = 0; j < net->output_count; j++) use(w, net->outputs[j]);
    }
}

oh_liveness oh_liveness_of(const oh_graph *graph, bool keep_unread) {
    const int blobs = graph->blobs.count, count = graph->nodes.count;
    oh_liveness result = {.first = oh_alloc((size_t)count + 1, sizeof(int))};
    bool *marks = oh_alloc(3 * (size_t)blobs + 1, sizeof *marks);
    walk w = {marks, marks + blobs, marks + 2 * (size_t)blobs, &result.dying};
    oh_nodes_visit(graph->nodes.items, count, find_carried, &w);
    for (int blob = 0; blob < blobs; blob++) w.lasting[blob] |= graph->blobs.items[blob].persistent;
    for (int i = 0; i < graph->outputs.count; i++) {
        const int blob = graph->outputs.items[i];
        w.live[blob] = true;
        if (!w.lasting[blob]) *OH_PUSH(result.results) = blob;
    }
    for (int op = count - 1; op >= 0; op--) {
        walk_back_over(&w, graph->nodes.items[op], keep_unread);
        result.first[op] = result.dying.count;
    }
    free(marks);
    return result;
}

void oh_liveness_free(oh_liveness *liveness) {
    free(liveness->dying.items);
    free(liveness->results.items);
    free(liveness->first);
}

int oh_liveness_at(const oh_liveness *liveness, int op, const int **blobs) {
    if (!liveness->dying.count) return 0;
    *blobs = liveness->dying.items + liveness->first[op + 1];
    return liveness->first[op] - liveness->first[op + 1];
}
