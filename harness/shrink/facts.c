#include "harness/shrink/facts.h"

#include <limits.h>
#include <stdlib.h>

/* The driver's smallest block. Losses and metrics are no larger, and freeing one saves nothing. */
enum { SMALLEST_BLOCK = 512 };

static bool has_flag(const oh_node *node, unsigned flags) {
    return node->op && (node->op->flags & flags);
}

/* An operator that only behaves like one of ours is still not known. */
static bool is_known(const oh_node *node) {
    return node->op && node->op->plan && oh_equal(node->op->name, node->type);
}

bool oh_has_side_effects(const oh_node *node) {
    if (!is_known(node) || !node->output_count) return true;
    if (has_flag(node, OH_OP_OPTIMIZER)) return false;
    return has_flag(node, OH_OP_RANDOM | OH_OP_HOST_CODE | OH_OP_READS_DATA);
}

bool oh_updates_statistic(const oh_node *node, int input) {
    if (!node->op || input >= 32 || !(node->op->buffer_inputs >> input & 1)) return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] == node->inputs[input]) return true;
    return false;
}

static void mark_blobs(oh_facts *f, const int *blobs, int count, bool shared, bool named) {
    for (int i = 0; i < count; i++) {
        if (blobs[i] == OH_NO_BLOB) continue;
        f->of_blob[blobs[i]].shared |= shared;
        f->of_blob[blobs[i]].named |= named;
    }
}

static void find_shared_and_named(oh_facts *f) {
    for (int at = 0; at < f->graph->nodes.count; at++) {
        const oh_node *node = f->graph->nodes.items[at];
        const oh_measure *measure = oh_measure_at(f, at);
        const bool shared = measure->shares || !measure->planned;
        const bool named = oh_has_side_effects(node) || measure->frees;
        mark_blobs(f, node->inputs, node->input_count, shared, named);
        mark_blobs(f, node->outputs, node->output_count, shared, named);
        mark_blobs(f, node->controls, node->control_count, false, true);
    }
    for (int value = 0; value < f->values.count; value++) {
        const oh_value *v = &f->values.items[value];
        for (int i = 0; i < v->use_count; i++) f->of_blob[v->blob].shared |= v->uses[i].in_subnet;
    }
}

static int last_read_of(const oh_facts *f, const oh_value *value) {
    for (int i = value->use_count - 1; i >= 0; i--) {
        const oh_use *use = &value->uses[i];
        if (use->kind == OH_USE_INPUT && !oh_measure_at(f, use->position)->frees)
            return use->position;
    }
    return value->position;
}

static void find_buffers(oh_facts *f) {
    for (int v = 0; v < f->values.count; v++)
        f->of_value[v] = (oh_value_facts){.gpu = OH_HOST,
                                          .consumed = OH_NO_VALUE,
                                          .buffer = v,
                                          .last_read = last_read_of(f, &f->values.items[v])};
    for (int v = 0; v < f->values.count; v++) {
        const oh_value *value = &f->values.items[v];
        if (value->next == OH_NO_VALUE) continue;
        if (f->of_value[v].last_read == f->values.items[value->next].position &&
            f->of_value[v].last_read != value->position) {
            f->of_value[value->next].consumed = v;
            f->of_value[value->next].buffer = f->of_value[v].buffer;
        }
    }
    for (int at = 0; at < f->graph->nodes.count; at++) {
        const oh_node *node = f->graph->nodes.items[at];
        const oh_measure *measure = oh_measure_at(f, at);
        for (int i = 0; i < node->output_count && measure->planned; i++) {
            if (node->outputs[i] == OH_NO_BLOB) continue;
            oh_value_facts *made = &f->of_value[oh_value_written(&f->values, at, i)];
            const bool in_place = made->consumed != OH_NO_VALUE;
            made->bytes = measure->output_bytes[i];
            made->gpu = in_place      ? f->of_value[made->consumed].gpu
                        : made->bytes ? node->gpu
                                      : OH_HOST;
            f->of_blob[node->outputs[i]].buffers += !in_place;
        }
    }
}

/* What nothing in the net reads is there for the caller, unless an optimizer has had its share. */
static bool is_result(const oh_value *value, bool net_updates) {
    if (value->next != OH_NO_VALUE || oh_value_first_read(value)) return false;
    return oh_is_forward(value->writer) || !net_updates;
}

/* A detector's mask and keypoint nets run after its main net, and pool from the same maps. */
static bool is_pooled_from(const oh_value *value) {
    for (const oh_use *use = value->uses; use < value->uses + value->use_count; use++)
        if (use->kind == OH_USE_INPUT && use->index == 0 &&
            oh_has_word("RoIAlign RoIPool RoIPoolF PSRoIPool", use->node->type))
            return true;
    return false;
}

typedef struct {
    bool trains, updates;
} net_kind;

static bool must_stay(const oh_facts *f, int v, net_kind net) {
    const oh_value *value = &f->values.items[v];
    const oh_node *writer = value->writer;
    if (!writer || f->graph->blobs.items[value->blob].persistent ||
        f->of_blob[value->blob].shared || oh_blob_comes_from_outside(&f->values, value->blob))
        return true;
    if (f->of_value[v].gpu == OH_HOST || f->of_value[v].bytes <= SMALLEST_BLOCK) return true;
    if (!writer->op || has_flag(writer, OH_OP_HOST_CODE | OH_OP_READS_DATA)) return true;
    if (has_flag(writer, OH_OP_LOSS) && writer->outputs[writer->op->loss_output] == value->blob)
        return true;
    return is_result(value, net.updates) || (!net.trains && is_pooled_from(value));
}

static void find_kept(oh_facts *f, const bool *wanted) {
    const oh_graph *graph = f->graph;
    net_kind net = {0};
    for (int at = 0; at < graph->nodes.count; at++) {
        net.trains |= (graph->nodes.items[at]->flags & OH_NODE_BACKWARD) != 0;
        net.updates |= (graph->nodes.items[at]->flags & OH_NODE_UPDATE) != 0;
    }
    oh_value_facts *all = f->of_value;
    for (int v = 0; v < f->values.count; v++) all[all[v].buffer].kept |= must_stay(f, v, net);
    for (int blob = 0; blob < graph->blobs.count; blob++)
        all[all[f->values.last[blob]].buffer].kept |= wanted[blob];
    for (int v = 0; v < f->values.count; v++) all[v].kept = all[all[v].buffer].kept;
}

/* The last position before which the node could run again with the same result; -1: never. */
static int repeats_until(const oh_facts *f, int at) {
    const oh_node *node = f->graph->nodes.items[at];
    const oh_measure *measure = oh_measure_at(f, at);
    if (!oh_is_forward(node) || oh_has_side_effects(node) || node->gpu == OH_HOST ||
        has_flag(node, OH_OP_OPTIMIZER | OH_OP_UNSET_INPUTS) || !measure->planned ||
        measure->shares)
        return -1;
    /* A second operator object would keep buffers of its own for ever. */
    if (measure->scratch_bytes >= measure->output_bytes[0]) return -1;
    int until = INT_MAX;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB || oh_updates_statistic(node, i)) continue;
        const oh_value_facts *input = &f->of_value[oh_value_read(&f->values, at, i)];
        if (input->gpu != OH_HOST && input->gpu != node->gpu) return -1;
        until = (int)oh_min(until, input->available_until);
    }
    return until;
}

static void find_availability(oh_facts *f) {
    int writer = OH_NO_POSITION, until = -1;
    for (int v = 0; v < f->values.count; v++) {
        const oh_value *value = &f->values.items[v];
        oh_value_facts *facts = &f->of_value[v];
        if (value->position != writer) until = repeats_until(f, writer = value->position);
        if (f->of_blob[value->blob].shared) {
            facts->available_until = -1;
        } else if (facts->kept) {
            facts->available_until =
                value->next == OH_NO_VALUE ? INT_MAX : f->values.items[value->next].position;
        } else {
            facts->repeats = until >= facts->last_read;
            facts->available_until = facts->repeats ? until : facts->last_read;
        }
    }
}

oh_facts oh_facts_of(const oh_graph *graph, const oh_measures *measures, const bool *wanted) {
    oh_facts f = {
        .graph = graph, .measures = measures, .values = oh_values_of(graph, &graph->nodes)};
    f.of_value = oh_alloc((size_t)f.values.count, sizeof *f.of_value);
    f.of_blob = oh_alloc((size_t)graph->blobs.count, sizeof *f.of_blob);
    find_shared_and_named(&f);
    find_buffers(&f);
    find_kept(&f, wanted);
    find_availability(&f);
    return f;
}

void oh_facts_free(oh_facts *facts) {
    oh_values_free(&facts->values);
    free(facts->of_value);
    free(facts->of_blob);
}
