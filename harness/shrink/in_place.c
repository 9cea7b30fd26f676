/* An operator works in place when its output has its input's name. So this joins two buffers, where
 * the first is read for the last time as the second is written, and gives them one name. */
#include <stdlib.h>

#include "harness/shrink/steps.h"

/* Of a buffer's first value. */
typedef struct {
    int joined; /* the earliest buffer that it is one with */
    int name;   /* in that earliest one: the blob that they all get */
} member;

/* Another buffer of the same name could be alive at the same time. */
static bool owns_name(const oh_facts *f, int blob) {
    return f->of_blob[blob].buffers == 1;
}

static bool reads_once(const oh_node *node, int blob) {
    int count = 0;
    for (int i = 0; i < node->input_count; i++) count += node->inputs[i] == blob;
    return count == 1;
}

static bool join(const oh_facts *f, member *members, int at) {
    const oh_node *node = f->graph->nodes.items[at];
    const int index = oh_measure_at(f, at)->in_place_input;
    if (!oh_measure_at(f, at)->planned || index < 0) return false;
    const int from = node->inputs[index], to = node->outputs[0];
    if (to == OH_NO_BLOB || f->of_blob[from].named || f->of_blob[to].named || f->of_blob[to].shared)
        return false;
    const oh_value_facts *input = &f->of_value[oh_value_read(&f->values, at, index)];
    const oh_value_facts *output = &f->of_value[oh_value_written(&f->values, at, 0)];
    if (input->kept || input->last_read != at || !reads_once(node, from) ||
        output->consumed != OH_NO_VALUE || input->gpu != output->gpu)
        return false;
    /* What lasts from one iteration to the next may still be read after `from` is written. */
    if (f->graph->blobs.items[to].persistent || oh_blob_comes_from_outside(&f->values, to))
        return false;
    const int first = members[input->buffer].joined;
    if (owns_name(f, to))
        members[first].name = to;
    else if (output->kept || !owns_name(f, members[first].name))
        return false;
    members[output->buffer].joined = first;
    return true;
}

static int name_of(const oh_facts *f, const member *members, int value) {
    return value == OH_NO_VALUE ? OH_NO_BLOB
                                : members[members[f->of_value[value].buffer].joined].name;
}

int oh_work_in_place(oh_graph *graph, const oh_facts *f) {
    member *members = oh_alloc((size_t)f->values.count, sizeof *members);
    for (int v = 0; v < f->values.count; v++) members[v] = (member){v, f->values.items[v].blob};
    int count = 0;
    for (int at = 0; at < graph->nodes.count; at++) count += join(f, members, at);
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i] = name_of(f, members, oh_value_read(&f->values, at, i));
        for (int i = 0; i < node->output_count; i++)
            node->outputs[i] = name_of(f, members, oh_value_written(&f->values, at, i));
    }
    free(members);
    return count;
}
