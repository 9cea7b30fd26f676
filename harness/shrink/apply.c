/* Turns a schedule into operators. Each time that a value is computed makes an instance of it,
 * which is freed after its own last read. */
#include <stdlib.h>

#include "harness/graph/edit.h"
#include "harness/shrink/steps.h"

enum { NONE = -1 };

typedef struct {
    int blob;
    int last_step;  /* that reads it, or else the one that writes it */
    bool handed_on; /* that step overwrites it in place */
} instance;

/* The steps are walked twice: to find each instance's last, and then to make the operators. */
typedef struct {
    oh_graph *graph;
    const oh_facts *facts;
    const oh_op *free_op, *copy_op;
    bool writes;
    int step, made;
    OH_VECTOR(instance) instances;
    int *current;   /* for each value: its instance; NONE if it is kept */
    bool *occupied; /* for each of the graph's first blobs: an instance has its name */
    oh_blob_ids dying;
    int latest[OH_MAX_GPUS]; /* a blob that the GPU's latest operator wrote */
    oh_edit edit;
    int before; /* the position that new operators go before */
    int freed;
} applier;

static void note_latest(applier *a, const oh_node *node) {
    if (node->gpu != OH_HOST && node->output_count && node->outputs[0] != OH_NO_BLOB)
        a->latest[node->gpu] = node->outputs[0];
}

static void insert(applier *a, oh_node *node) {
    oh_edit_insert_before(&a->edit, a->before, node);
    note_latest(a, node);
}

static oh_node *new_node(applier *a, const oh_op *op, int gpu, const int *inputs,
                         const int *outputs, int count) {
    oh_node *node = oh_graph_add_node(a->graph, NULL, op->name, inputs, count, outputs, count);
    node->op = op;
    node->reads_only_shapes = op->flags & OH_OP_SHAPE_ONLY;
    node->gpu = gpu;
    return node;
}

static int fresh_name(applier *a, int blob) {
    oh_graph *graph = a->graph;
    return oh_graph_fresh_blob(
        graph, oh_arena_printf(&graph->arena, "%s_recomputed", oh_graph_name(graph, blob)));
}

/* A value that comes back has its old name where it can, so that its readers stay as they are. */
static int name_for(applier *a, int value, bool repeat) {
    const int blob = a->facts->values.items[value].blob;
    const bool available = !a->facts->of_value[value].kept && !a->occupied[blob] &&
                           a->facts->of_blob[blob].buffers == 1;
    if (repeat && !available) return fresh_name(a, blob);
    a->occupied[blob] = true;
    return blob;
}

static void end_if_last(applier *a, int index) {
    instance *ending = &a->instances.items[index];
    if (ending->last_step != a->step || ending->handed_on) return;
    ending->last_step = NONE;
    *OH_PUSH(a->dying) = ending->blob;
}

static void read_inputs(applier *a, int position, oh_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const int value = oh_value_read(&a->facts->values, position, i);
        if (value == OH_NO_VALUE || a->current[value] == NONE) continue;
        instance *read = &a->instances.items[a->current[value]];
        if (!a->writes) {
            read->last_step = a->step;
            continue;
        }
        node->inputs[i] = read->blob;
        end_if_last(a, a->current[value]);
    }
}

static void write_outputs(applier *a, int position, oh_node *node, bool repeat) {
    for (int i = 0; i < node->output_count; i++) {
        const int value = oh_value_written(&a->facts->values, position, i);
        if (value == OH_NO_VALUE) continue;
        const oh_value_facts *facts = &a->facts->of_value[value];
        /* Of a kept value, a repeat makes a spare that nothing reads. */
        if (facts->kept && (!repeat || facts->consumed != OH_NO_VALUE)) continue;
        const int consumed = facts->consumed == OH_NO_VALUE ? NONE : a->current[facts->consumed];
        const int made = a->made++;
        if (!facts->kept) a->current[value] = made;
        if (!a->writes) {
            OH_PUSH(a->instances)->last_step = a->step;
            if (consumed != NONE) a->instances.items[consumed].handed_on = true;
            continue;
        }
        node->outputs[i] = a->instances.items[made].blob =
            consumed == NONE ? name_for(a, value, repeat) : a->instances.items[consumed].blob;
        end_if_last(a, made);
    }
}

/* A repeat updates a copy of the running statistics, or they would move twice. */
static void spare_statistics(applier *a, oh_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        if (!oh_updates_statistic(node, i)) continue;
        const int statistic = node->inputs[i], copy = fresh_name(a, statistic);
        oh_edit_insert_before(&a->edit, a->before,
                              new_node(a, a->copy_op, node->gpu, &statistic, &copy, 1));
        for (int j = 0; j < node->output_count; j++)
            if (node->outputs[j] == statistic) node->outputs[j] = copy;
        *OH_PUSH(a->dying) = node->inputs[i] = copy;
    }
}

static void wait_for(applier *a, oh_node *node, int blob) {
    for (int i = 0; i < node->control_count; i++)
        if (node->controls[i] == blob) return;
    if (blob != OH_NO_BLOB) oh_node_add_control(a->graph, node, blob);
}

/* The `dag` executor starts an operator as soon as its inputs are there, which for a repeat is in
 * the forward pass. So it also waits for the operator before it, which may be on another branch,
 * and for the gradients that its reader waits for. */
static void hold_back(applier *a, oh_node *node, int reader) {
    wait_for(a, node, a->latest[node->gpu]);
    const oh_values *values = &a->facts->values;
    for (int i = 0; i < values->nodes[reader]->input_count; i++) {
        const int value = oh_value_read(values, reader, i);
        if (value == OH_NO_VALUE || !values->items[value].writer ||
            !(values->items[value].writer->flags & OH_NODE_BACKWARD))
            continue;
        const int held = a->current[value];
        wait_for(a, node, held == NONE ? values->items[value].blob : a->instances.items[held].blob);
    }
}

/* Unless the net's own next operator does just that. */
static bool is_freed_next(const applier *a, int blob) {
    const oh_nodes *nodes = &a->facts->graph->nodes;
    for (int at = a->before; at < nodes->count && oh_measure_at(a->facts, at)->frees; at++)
        for (int i = 0; i < nodes->items[at]->input_count; i++)
            if (nodes->items[at]->inputs[i] == blob) return true;
    return false;
}

static void free_dying(applier *a, int gpu) {
    int count = 0;
    for (int i = 0; i < a->dying.count; i++) {
        const int blob = a->dying.items[i];
        if (blob < a->facts->values.blob_count) a->occupied[blob] = false;
        if (!is_freed_next(a, blob)) a->dying.items[count++] = blob;
    }
    if (count) insert(a, new_node(a, a->free_op, gpu, a->dying.items, a->dying.items, count));
    a->freed += count;
    a->dying.count = 0;
}

static void take_step(applier *a, int position, int reader) {
    const bool repeat = position != reader;
    oh_node *node = a->graph->nodes.items[position];
    a->before = repeat ? reader : reader + 1;
    if (a->writes && repeat) {
        node = oh_node_clone(a->graph, a->facts->graph->nodes.items[position]);
        hold_back(a, node, reader);
        spare_statistics(a, node);
    }
    if (!oh_measure_at(a->facts, position)->frees) read_inputs(a, position, node);
    write_outputs(a, position, node, repeat);
    if (a->writes) {
        if (repeat) oh_edit_insert_before(&a->edit, reader, node);
        note_latest(a, node);
        free_dying(a, node->gpu);
    }
    a->step++;
}

static void walk(applier *a, const oh_schedule *schedule, bool writes) {
    a->writes = writes;
    a->step = a->made = 0;
    for (int v = 0; v < a->facts->values.count; v++) a->current[v] = NONE;
    for (int at = 0, next = 0; at < a->graph->nodes.count; at++) {
        for (; next < schedule->repeats.count && schedule->repeats.items[next].before == at; next++)
            take_step(a, schedule->repeats.items[next].position, at);
        take_step(a, at, at);
    }
}

int oh_apply_schedule(oh_graph *graph, const oh_facts *facts, const oh_schedule *schedule,
                      const oh_registry *registry) {
    applier a = {.graph = graph,
                 .facts = facts,
                 .free_op = oh_registry_find(registry, "Free", OH_CAFFE2_OPSET),
                 .copy_op = oh_registry_find(registry, "Copy", OH_CAFFE2_OPSET),
                 .current = oh_alloc((size_t)facts->values.count, sizeof(int)),
                 .occupied = oh_alloc((size_t)graph->blobs.count, sizeof(bool)),
                 .edit = {.list = &graph->nodes}};
    for (int gpu = 0; gpu < OH_MAX_GPUS; gpu++) a.latest[gpu] = OH_NO_BLOB;
    walk(&a, schedule, false);
    walk(&a, schedule, true);
    oh_edit_apply(&a.edit);
    free(a.instances.items);
    free(a.current);
    free(a.occupied);
    free(a.dying.items);
    return a.freed;
}
