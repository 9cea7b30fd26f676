/* Inputs that describe lists: their lengths, and an index or a segment for each item. */
#include "harness/net/resolver.h"

static oh_status find_in(oh_node *node, void *context) {
    oh_resolver *r = context;
    if (!node->op || node->opset != OH_CAFFE2_OPSET) return OH_OK;
    const uint32_t indices = oh_equal(node->op->name, "Gather") ? 1 << 1 : node->op->index_inputs;
    for (int i = 0; i < node->input_count && i < 32; i++) {
        if (node->inputs[i] == OH_NO_BLOB) continue;
        r->uses[node->inputs[i]].holds_lengths |= node->op->length_inputs >> i & 1;
        r->uses[node->inputs[i]].holds_indices |= indices >> i & 1;
        r->uses[node->inputs[i]].holds_items |= node->op->index_inputs >> i & 1;
    }
    return OH_OK;
}

void oh_find_lists(oh_resolver *r) {
    oh_nodes_visit(r->job->graph->nodes.items, r->job->graph->nodes.count, find_in, r);
}

/* The lengths are the last input, and the one before has a row for each item. */
static void settle_lengths(oh_resolver *r, const oh_node *node) {
    const int blob = node->inputs[node->input_count - 1];
    oh_feed *lengths = oh_shape_given_to(r, blob);
    const oh_feed *items = oh_shape_given_to(r, node->inputs[node->input_count - 2]);
    if (!lengths || oh_constant_has_values(&lengths->value)) return;
    if (items && items->value.shape.rank)
        lengths->least =
            items->value.shape.dim[0] / oh_max(1, oh_shape_count(&lengths->value.shape));
    if (lengths->value.dtype != OH_I64) return;
    lengths->value.dtype = OH_I32;
    oh_notes_add(&r->job->source.assumptions,
                 "The lengths of lists count as int32, not int64: Caffe2 takes no other type.");
}

/* Rows that are merged by a Unique's second output are as many as --input gives its first. */
static void follow_unique(oh_resolver *r, const oh_node *node) {
    const oh_node *unique = r->uses[node->inputs[node->input_count - 1]].writer;
    if (!unique || !oh_equal(unique->type, "Unique") || !unique->op) return;
    const int values = unique->outputs[0], merged = node->outputs[0];
    if (values == OH_NO_BLOB || merged == OH_NO_BLOB || !r->uses[values].given) return;
    oh_blob_use *use = &r->uses[merged];
    if (use->given || oh_node_arg(node, "num_segments")) return;
    use->given = *OH_PUSH(r->job->given_shapes) =
        oh_arena_copy(&r->job->graph->arena, r->uses[values].given, sizeof(oh_feed));
    use->given->blob = merged;
}

void oh_settle_lists(oh_resolver *r) {
    for (int at = 0; at < r->job->graph->nodes.count; at++) {
        const oh_node *node = r->job->graph->nodes.items[at];
        if (node->op && node->op->length_inputs && strstr(node->op->name, "Lengths"))
            settle_lengths(r, node);
        if (node->op && oh_starts_with(node->op->name, "UnsortedSegment") &&
            (node->op->flags & OH_OP_SIZED_BY_DATA))
            follow_unique(r, node);
    }
}
