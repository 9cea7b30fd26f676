/* A module's caller keeps its arguments until the module returns. Node names hold the modules:
 * "/layer1/layer1.0/conv1/Conv". */
#include <stdlib.h>

#include "harness/rewrite/torch.h"

enum { DEEPEST = 32, MOST_HOLDS = 64 };

/* How many modules enclose both nodes. */
static int shared_depth(const char *a, const char *b) {
    int slashes = 0;
    for (; *a && *a == *b; a++, b++) slashes += *a == '/';
    return (int)oh_min(oh_max(slashes - 1, 0), DEEPEST - 1);
}

void oh_torch_hold_arguments(oh_graph *graph) {
    const oh_node **writers = oh_alloc((size_t)graph->blobs.count + 1, sizeof *writers);
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] != OH_NO_BLOB) writers[node->outputs[i]] = node;
    }
    oh_node *last[DEEPEST + 1] = {0}; /* of each module round the current node */
    const char *later = "";
    for (int at = graph->nodes.count - 1; at >= 0; at--) {
        oh_node *node = graph->nodes.items[at];
        if (node->name[0] != '/') continue;
        const int depth = shared_depth(node->name, node->name);
        for (int d = shared_depth(node->name, later) + 1; d <= depth; d++) last[d] = node;
        later = node->name;
        for (int i = 0; i < node->input_count; i++) {
            const oh_node *writer = node->inputs[i] == OH_NO_BLOB ? NULL : writers[node->inputs[i]];
            if (!writer || writer->name[0] != '/') continue;
            const int entered = shared_depth(node->name, writer->name) + 1;
            oh_node *holder = entered <= depth ? last[entered] : NULL;
            if (holder && holder != node && holder->hold_count < MOST_HOLDS)
                oh_node_add_hold(graph, holder, node->inputs[i]);
        }
    }
    free(writers);
}
