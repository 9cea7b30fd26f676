/* What follows the last gradient operator is the update, with its allreduce and weight decay. Each
 * of those operators moves up to the last one that it must wait for, so that a parameter's
 * gradient can be freed as soon as it is whole. */
#include <stdlib.h>

#include "harness/graph/edit.h"
#include "harness/shrink/steps.h"

typedef struct {
    const oh_facts *facts;
    int *anchors;  /* for each position: the position that the node now follows, or its own */
    int *replaced; /* for each written value: the one that its blob held before */
} mover;

static int after_writer(const mover *m, int value) {
    const int position =
        value == OH_NO_VALUE ? OH_NO_POSITION : m->facts->values.items[value].position;
    return position == OH_NO_POSITION ? 0 : m->anchors[position];
}

/* Of the value that the node at `at` overwrites. */
static int after_users(const mover *m, int value, int at) {
    const oh_value *old = &m->facts->values.items[value];
    int anchor = after_writer(m, value);
    for (int i = 0; i < old->use_count; i++)
        if (old->uses[i].position < at)
            anchor = (int)oh_max(anchor, m->anchors[old->uses[i].position]);
    return anchor;
}

static bool may_move(const oh_facts *f, const oh_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != OH_NO_BLOB && f->of_blob[node->inputs[i]].shared) return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != OH_NO_BLOB && f->of_blob[node->outputs[i]].shared) return false;
    return !oh_has_side_effects(node);
}

static int earliest_anchor(const mover *m, int at, int anchor) {
    const oh_values *values = &m->facts->values;
    const oh_node *node = values->nodes[at];
    for (int i = 0; i < node->input_count; i++)
        anchor = (int)oh_max(anchor, after_writer(m, oh_value_read(values, at, i)));
    for (int i = 0; i < node->control_count; i++)
        anchor = (int)oh_max(anchor, after_writer(m, oh_value_awaited(values, at, i)));
    for (int i = 0; i < node->output_count; i++) {
        const int written = oh_value_written(values, at, i);
        if (written != OH_NO_VALUE)
            anchor = (int)oh_max(anchor, after_users(m, m->replaced[written], at));
    }
    return anchor;
}

static bool is_gradient_operator(const oh_node *node) {
    return (node->flags & OH_NODE_BACKWARD) &&
           (node->forward || oh_ends_with(node->type, "Gradient"));
}

int oh_update_early(oh_graph *graph, const oh_facts *f) {
    const oh_nodes *nodes = &graph->nodes;
    int first = 0, last = nodes->count - 1, moved = 0;
    while (last >= 0 && !is_gradient_operator(nodes->items[last])) last--;
    if (last < 0) return 0;
    while (!is_gradient_operator(nodes->items[first])) first++;
    mover m = {.facts = f,
               .anchors = oh_alloc((size_t)nodes->count, sizeof(int)),
               .replaced = oh_alloc((size_t)f->values.count, sizeof(int))};
    for (int v = 0; v < f->values.count; v++)
        if (f->values.items[v].next != OH_NO_VALUE) m.replaced[f->values.items[v].next] = v;
    for (int at = 0; at < nodes->count; at++) m.anchors[at] = at;
    oh_edit edit = {.list = &graph->nodes};
    for (int at = last + 1; at < nodes->count; at++) {
        if (!may_move(f, nodes->items[at])) continue;
        m.anchors[at] = earliest_anchor(&m, at, first);
        oh_edit_remove(&edit, at);
        oh_edit_insert_after(&edit, m.anchors[at], nodes->items[at]);
        moved += m.anchors[at] < last;
    }
    oh_edit_apply(&edit);
    free(m.anchors);
    free(m.replaced);
    return moved;
}
