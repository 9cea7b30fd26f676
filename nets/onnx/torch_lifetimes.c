/* What Python's variables keep alive, as far as the modules in node names show it:
 * "/layer1/layer1.0/conv1/Conv". */
#include <ctype.h>
#include <stdlib.h>

#include "harness/graph/values.h"
#include "nets/onnx/torch.h"

enum { DEEPEST = 32, MOST_HOLDS = 64, FARTHEST_LOOK = 1024 /* nodes */ };

typedef struct {
    oh_graph *graph;
    const oh_blob_state *shapes;
    int shape_count;
    oh_values values;
    bool *read_later;           /* for each blob */
    oh_node *last[DEEPEST + 1]; /* of each module round the current node; the model is 0 */
} walk;

/* How many modules enclose both nodes. */
static int shared_depth(const char *a, const char *b) {
    int slashes = 0;
    for (; *a && *a == *b; a++, b++) slashes += *a == '/';
    return (int)oh_min(oh_max(slashes - 1, 0), DEEPEST - 1);
}

static void hold(walk *w, oh_node *holder, const oh_node *reader, int blob) {
    if (holder && holder != reader && holder->hold_count < MOST_HOLDS)
        oh_node_add_hold(w->graph, holder, blob);
}

/* Whether the module at `depth` calls a third layer between the two nodes. */
static bool outlives_a_call(const walk *w, int writer, int reader, int depth) {
    oh_node *const *nodes = w->graph->nodes.items;
    for (int at = writer + 1; at < oh_min(reader, writer + FARTHEST_LOOK); at++)
        if (oh_has_word("Conv ConvTranspose Gemm Linear", nodes[at]->type) &&
            shared_depth(nodes[at]->name, nodes[writer]->name) <= depth &&
            shared_depth(nodes[at]->name, nodes[reader]->name) <= depth)
            return true;
    return false;
}

/* Whether the call at `depth` is to an element of a ModuleList, as in "/down.2/conv/Conv". */
static bool is_in_loop(const char *name, int depth) {
    for (int i = 0; i <= depth && name; i++) name = strchr(name + 1, '/');
    if (!name || !isdigit((uint8_t)name[-1])) return false;
    while (isdigit((uint8_t)name[-1])) name--;
    return name[-1] == '.';
}

static bool gives_same_shape(const walk *w, const oh_node *node, int blob) {
    const int output = node->output_count ? node->outputs[0] : OH_NO_BLOB;
    return output == OH_NO_BLOB || output >= w->shape_count || blob >= w->shape_count ||
           oh_shape_equal(&w->shapes[output].shape, &w->shapes[blob].shape);
}

static void note_read(walk *w, int reader, int blob) {
    oh_node *node = w->graph->nodes.items[reader];
    const int writer = w->values.items[w->values.last[blob]].position;
    if (writer < 0 || w->graph->nodes.items[writer]->name[0] != '/') return;
    const int depth = shared_depth(node->name, w->graph->nodes.items[writer]->name);
    /* A caller keeps a module's arguments until it returns. */
    oh_node *call_end = depth < shared_depth(node->name, node->name) ? w->last[depth + 1] : node;
    hold(w, call_end, node, blob);
    /* A value that outlives another call has a name, and so lasts until its function returns,
     * unless a loop made it, or a result of its shape takes the name over, as in x = x + f(x). */
    if (!w->read_later[blob] && !is_in_loop(w->graph->nodes.items[writer]->name, depth) &&
        !gives_same_shape(w, call_end, blob) && outlives_a_call(w, writer, reader, depth))
        hold(w, w->last[depth], node, blob);
    w->read_later[blob] = true;
}

void oh_torch_hold_variables(oh_graph *graph, const oh_blob_state *shapes, int shape_count) {
    walk w = {.graph = graph,
              .shapes = shapes,
              .shape_count = shape_count,
              .values = oh_values_of(graph, &graph->nodes),
              .read_later = oh_alloc((size_t)graph->blobs.count, sizeof(bool))};
    const char *later = "";
    for (int at = graph->nodes.count - 1; at >= 0; at--) {
        oh_node *node = graph->nodes.items[at];
        if (node->name[0] != '/') continue;
        if (!w.last[0]) w.last[0] = node;
        const int depth = shared_depth(node->name, node->name);
        for (int d = shared_depth(node->name, later) + 1; d <= depth; d++) w.last[d] = node;
        later = node->name;
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] != OH_NO_BLOB) note_read(&w, at, node->inputs[i]);
    }
    oh_values_free(&w.values);
    free(w.read_later);
}
