#include "harness/graph/values.h"

#include <stdlib.h>

typedef struct {
    oh_use use;
    int value;
} found_use;

typedef struct {
    oh_values *values;
    int position;
    int *operand;               /* where the listed node's next operand goes */
    OH_VECTOR(found_use) found; /* in the order that they run */
} walk;

static int use(walk *w, int blob, oh_use how) {
    if (blob == OH_NO_BLOB) return OH_NO_VALUE;
    const int value = w->values->last[blob];
    how.position = w->position;
    *OH_PUSH(w->found) = (found_use){how, value};
    w->values->items[value].use_count++;
    return value;
}

static inline void use_each(walk *w, const int *blobs, int count, oh_use how, int *found) {
    for (how.index = 0; how.index < count; how.index++) {
        const int value = use(w, blobs[how.index], how);
        if (found) found[how.index] = value;
    }
}

static int overwrite(walk *w, oh_node *node, int blob, bool in_subnet) {
    if (blob == OH_NO_BLOB) return OH_NO_VALUE;
    if (in_subnet) use(w, blob, (oh_use){.node = node, .kind = OH_USE_FALLBACK, .in_subnet = true});
    oh_values *values = w->values;
    const int made = values->count++;
    values->items[made] = (oh_value){.blob = blob,
                                     .position = w->position,
                                     .writer = node,
                                     .next = OH_NO_VALUE,
                                     .in_subnet = in_subnet};
    values->items[values->last[blob]].next = made;
    return values->last[blob] = made;
}

static void walk_over(walk *w, oh_node *node, bool in_subnet) {
    int *read = in_subnet ? NULL : w->operand;
    int *written = in_subnet ? NULL : read + node->input_count;
    int *held = in_subnet ? NULL : written + node->output_count;
    int *awaited = in_subnet ? NULL : held + node->hold_count;
    oh_use how = {.node = node, .kind = OH_USE_INPUT, .in_subnet = in_subnet};
    use_each(w, node->inputs, node->input_count, how, read);
    how.kind = OH_USE_CONTROL;
    use_each(w, node->controls, node->control_count, how, awaited);
    how.kind = OH_USE_RESULT;
    for (int a = 0; a < node->arg_count; a++) {
        if (node->args[a].type != OH_ARG_NET) continue;
        const oh_subnet *net = node->args[a].net;
        for (int i = 0; i < net->provided_count; i++) overwrite(w, node, net->provided[i], true);
        for (int i = 0; i < net->count; i++) walk_over(w, net->nodes[i], true);
        use_each(w, net->outputs, net->output_count, how, NULL);
    }
    for (int i = 0; i < node->output_count; i++) {
        const int value = overwrite(w, node, node->outputs[i], in_subnet);
        if (written) written[i] = value;
    }
    how.kind = OH_USE_HOLD; /* until it ends, so what it wrote itself counts */
    use_each(w, node->holds, node->hold_count, how, held);
}

static oh_status count_outputs(oh_node *node, void *count) {
    *(size_t *)count += (size_t)node->output_count;
    for (int a = 0; a < node->arg_count; a++)
        if (node->args[a].type == OH_ARG_NET)
            *(size_t *)count += (size_t)node->args[a].net->provided_count;
    return OH_OK;
}

/* A counting sort by value. */
static void hand_out_uses(const walk *w) {
    oh_values *values = w->values;
    oh_use *next = values->all_uses = oh_realloc(NULL, (size_t)w->found.count, sizeof(oh_use));
    for (int i = 0; i < values->count; i++)
        values->items[i].uses = next += values->items[i].use_count;
    for (int i = w->found.count - 1; i >= 0; i--) {
        oh_value *value = &values->items[w->found.items[i].value];
        values->all_uses[--value->uses - values->all_uses] = w->found.items[i].use;
    }
}

oh_values oh_values_of(const oh_graph *graph, const oh_nodes *list) {
    size_t most = (size_t)graph->blobs.count;
    oh_nodes_visit(list->items, list->count, count_outputs, &most);
    oh_values values = {.items = oh_realloc(NULL, most, sizeof(oh_value)),
                        .blob_count = graph->blobs.count,
                        .last = oh_alloc((size_t)graph->blobs.count, sizeof(int)),
                        .first_operand = oh_alloc((size_t)list->count + 1, sizeof(int)),
                        .nodes = list->items};
    for (int at = 0; at < list->count; at++) {
        const oh_node *node = list->items[at];
        values.first_operand[at + 1] = values.first_operand[at] + node->input_count +
                                       node->output_count + node->hold_count + node->control_count;
    }
    values.operands = oh_alloc((size_t)values.first_operand[list->count], sizeof(int));
    for (; values.count < values.blob_count; values.count++) {
        const int blob = values.last[values.count] = values.count;
        values.items[blob] =
            (oh_value){.blob = blob, .position = OH_NO_POSITION, .next = OH_NO_VALUE};
    }
    walk w = {.values = &values};
    for (; w.position < list->count; w.position++) {
        w.operand = values.operands + values.first_operand[w.position];
        walk_over(&w, list->items[w.position], false);
    }
    hand_out_uses(&w);
    free(w.found.items);
    return values;
}

void oh_values_free(oh_values *values) {
    free(values->items);
    free(values->last);
    free(values->all_uses);
    free(values->operands);
    free(values->first_operand);
    *values = (oh_values){0};
}

const oh_use *oh_value_first_read(const oh_value *value) {
    for (int i = 0; i < value->use_count; i++)
        if (value->uses[i].kind == OH_USE_INPUT) return &value->uses[i];
    return NULL;
}

const oh_use *oh_value_last_read(const oh_value *value) {
    for (int i = value->use_count - 1; i >= 0; i--)
        if (value->uses[i].kind == OH_USE_INPUT) return &value->uses[i];
    return NULL;
}

static bool knows(const oh_values *values, int blob) {
    return blob != OH_NO_BLOB && blob < values->blob_count;
}

const oh_value *oh_blob_first_write(const oh_values *values, int blob) {
    const int first = knows(values, blob) ? values->items[blob].next : OH_NO_VALUE;
    return first == OH_NO_VALUE ? NULL : &values->items[first];
}

const oh_value *oh_blob_last_write(const oh_values *values, int blob) {
    return oh_blob_first_write(values, blob) ? &values->items[values->last[blob]] : NULL;
}

const oh_use *oh_blob_first_read(const oh_values *values, int blob) {
    const oh_use *read = NULL;
    for (int v = knows(values, blob) ? blob : OH_NO_VALUE; v != OH_NO_VALUE && !read;
         v = values->items[v].next)
        read = oh_value_first_read(&values->items[v]);
    return read;
}

bool oh_blob_comes_from_outside(const oh_values *values, int blob) {
    return knows(values, blob) && oh_value_first_read(&values->items[blob]);
}
