#include "nets/onnx/pattern.h"

#include <stdlib.h>

#include "harness/graph/edit.h"
#include "harness/graph/values.h"
#include "harness/op/element.h"

struct oh_blob_links {
    oh_node *writer;
    const oh_feed *feed;
    int readers;
    bool was_read;
};

static bool is_old(const oh_matcher *m, int blob) {
    return blob != OH_NO_BLOB && blob < m->blob_count;
}

static void count_reads(oh_matcher *m, const int *blobs, int count, int change) {
    for (int i = 0; i < count; i++) {
        if (!is_old(m, blobs[i])) continue;
        m->links[blobs[i]].readers += change;
        m->links[blobs[i]].was_read = true;
    }
}

/* The counts of readers then follow each rewrite. */
static void link_value(oh_matcher *m, const oh_value *value) {
    for (int i = 0; i < value->use_count; i++)
        if (value->uses[i].kind == OH_USE_INPUT || value->uses[i].kind == OH_USE_RESULT)
            count_reads(m, &value->blob, 1, 1);
    oh_node *writer = value->writer;
    if (writer && writer->op && !value->in_subnet && writer->outputs[0] == value->blob)
        m->links[value->blob].writer = writer;
}

oh_matcher oh_matcher_new(oh_graph *graph, const oh_blob_state *shapes) {
    oh_matcher m = {.graph = graph,
                    .shapes = shapes,
                    .blob_count = graph->blobs.count,
                    .links = oh_alloc((size_t)graph->blobs.count, sizeof *m.links)};
    oh_values values = oh_values_of(graph, &graph->nodes);
    for (int v = 0; v < values.count; v++) link_value(&m, &values.items[v]);
    oh_values_free(&values);
    count_reads(&m, graph->outputs.items, graph->outputs.count, 1);
    for (int i = 0; i < graph->feeds.count; i++)
        m.links[graph->feeds.items[i].blob].feed = &graph->feeds.items[i];
    return m;
}

static bool is_orphan(const oh_matcher *m, const oh_node *node) {
    bool lost_reader = false;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == OH_NO_BLOB) continue;
        if (!is_old(m, node->outputs[i]) || m->links[node->outputs[i]].readers > 0) return false;
        lost_reader |= m->links[node->outputs[i]].was_read;
    }
    return lost_reader;
}

void oh_matcher_finish(oh_matcher *m) {
    oh_edit edit = {.list = &m->graph->nodes};
    for (int at = edit.list->count - 1; at >= 0; at--) {
        const oh_node *node = edit.list->items[at];
        if (!is_orphan(m, node)) continue;
        count_reads(m, node->inputs, node->input_count, -1);
        oh_edit_remove(&edit, at);
    }
    oh_edit_apply(&edit);
    free(m->links);
}

int oh_input_of(const oh_node *node, int index) {
    return node && index < node->input_count ? node->inputs[index] : OH_NO_BLOB;
}

oh_node *oh_writer_of(const oh_matcher *m, int blob, const char *types) {
    oh_node *writer = is_old(m, blob) ? m->links[blob].writer : NULL;
    return writer && oh_has_word(types, writer->type) ? writer : NULL;
}

oh_node *oh_inner_node(const oh_matcher *m, int blob, const char *types) {
    return is_old(m, blob) && m->links[blob].readers == 1 ? oh_writer_of(m, blob, types) : NULL;
}

int oh_other_input(const oh_node *node, int blob) {
    for (int side = 0; side < 2 && blob != OH_NO_BLOB; side++)
        if (oh_input_of(node, side) == blob) return oh_input_of(node, !side);
    return OH_NO_BLOB;
}

bool oh_scalar_value(const oh_matcher *m, int blob, double *value) {
    if (!is_old(m, blob)) return false;
    const oh_node *writer = oh_writer_of(m, blob, "Constant");
    const oh_feed *feed = m->links[blob].feed;
    oh_constant constant = feed && feed->is_weight ? feed->value : (oh_constant){0};
    if (writer && !oh_node_constant(writer, "value", &constant)) return false;
    int64_t bits;
    oh_error unread;
    if (!constant.dtype || oh_shape_count(&constant.shape) != 1 ||
        !oh_constant_has_values(&constant) || oh_constant_read(&constant, &bits, &unread) != OH_OK)
        return false;
    *value = oh_load(&bits, constant.dtype, 0);
    return true;
}

int oh_input_beside(const oh_matcher *m, const oh_node *node, double value) {
    double found;
    for (int side = 1; side >= 0; side--)
        if (oh_scalar_value(m, oh_input_of(node, side), &found) && fabs(found - value) < 1e-3)
            return oh_input_of(node, !side);
    return OH_NO_BLOB;
}

oh_shape oh_shape_of(const oh_matcher *m, int blob) {
    return is_old(m, blob) && m->shapes[blob].dtype ? m->shapes[blob].shape : (oh_shape){-1, {0}};
}

bool oh_is_read(const oh_matcher *m, int blob) {
    return is_old(m, blob) && m->links[blob].readers > 0;
}

bool oh_is_parameter(const oh_matcher *m, int blob) {
    return is_old(m, blob) && m->graph->blobs.items[blob].kind == OH_KIND_PARAMETER;
}

void oh_replace_node(oh_matcher *m, oh_node *node, const char *type, const int *inputs, int count) {
    count_reads(m, node->inputs, node->input_count, -1);
    count_reads(m, inputs, count, 1);
    node->inputs = oh_arena_copy(&m->graph->arena, inputs, count * sizeof *inputs);
    node->input_count = count;
    node->type = type;
    node->op = NULL;
    node->opset = OH_NEWEST_OPSET;
    node->arg_count = 0;
}
