#include "harness/graph/graph.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness/base/text.h"

const char *oh_kind_name(oh_kind kind) {
    static const char *const names[OH_KIND_COUNT] = {"activation", "input",     "parameter",
                                                     "gradient",   "optimizer", "scratch",
                                                     "workspace",  "other"};
    return names[kind];
}

oh_graph *oh_graph_new(void) {
    oh_graph *graph = oh_alloc(1, sizeof *graph);
    graph->name = "";
    return graph;
}

void oh_graph_free(oh_graph *graph) {
    if (!graph) return;
    for (int i = 0; i < graph->files.count; i++) oh_file_close(&graph->files.items[i]);
    free(graph->files.items);
    free(graph->blobs.items);
    free(graph->init.items);
    free(graph->nodes.items);
    free(graph->feeds.items);
    free(graph->outputs.items);
    oh_map_free(&graph->blob_ids);
    oh_arena_free(&graph->arena);
    free(graph);
}

int oh_graph_find(const oh_graph *graph, const char *name) {
    return oh_map_get(&graph->blob_ids, name);
}

int oh_graph_blob(oh_graph *graph, const char *name) {
    const int known = oh_graph_find(graph, name);
    if (known != OH_NO_BLOB || !*name) return known;
    const char *owned = oh_arena_string(&graph->arena, name);
    OH_PUSH(graph->blobs)->name = owned;
    oh_map_put(&graph->blob_ids, owned, graph->blobs.count - 1);
    return graph->blobs.count - 1;
}

int oh_graph_blobf(oh_graph *graph, const char *format, ...) {
    char name[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    return oh_graph_blob(graph, name);
}

int oh_graph_fresh_blob(oh_graph *graph, const char *name) {
    const char *candidate = name;
    for (int n = graph->blobs.count; !*candidate || oh_graph_find(graph, candidate) >= 0; n++)
        candidate = oh_arena_printf(&graph->arena, "%s_%d", name, n);
    return oh_graph_blob(graph, candidate);
}

const char *oh_graph_name(const oh_graph *graph, int blob) {
    return blob == OH_NO_BLOB ? "" : graph->blobs.items[blob].name;
}

const char *oh_name_without_gpu(const char *name) {
    if (!oh_starts_with(name, "gpu_")) return name;
    const char *end = name + strlen("gpu_");
    end += strspn(end, "0123456789");
    return *end == '/' ? end + 1 : name;
}

int oh_blob_seed(const oh_graph *graph, int blob) {
    return graph->blobs.items[blob].seed ? graph->blobs.items[blob].seed - 1 : blob;
}

int oh_node_seed(const oh_graph *graph, const oh_node *node) {
    const int last = node->output_count ? node->outputs[node->output_count - 1] : OH_NO_BLOB;
    return last != OH_NO_BLOB && graph->blobs.items[last].seed ? oh_blob_seed(graph, last)
                                                               : node->id;
}

oh_feed *oh_graph_add_feed(oh_graph *graph, int blob) {
    oh_feed *feed = OH_PUSH(graph->feeds);
    feed->blob = blob;
    return feed;
}

oh_feed *oh_graph_feed(const oh_graph *graph, int blob) {
    for (int i = 0; i < graph->feeds.count; i++)
        if (graph->feeds.items[i].blob == blob) return &graph->feeds.items[i];
    return NULL;
}

oh_status oh_nodes_visit(oh_node *const *nodes, int count, oh_node_visitor visit, void *context) {
    for (int i = 0; i < count; i++) {
        OH_TRY(visit(nodes[i], context));
        for (int a = 0; a < nodes[i]->arg_count; a++) {
            const oh_arg *arg = &nodes[i]->args[a];
            if (arg->type == OH_ARG_NET)
                OH_TRY(oh_nodes_visit(arg->net->nodes, arg->net->count, visit, context));
        }
    }
    return OH_OK;
}

static oh_status raise_gpu_count(oh_node *node, void *context) {
    int *count = context;
    if (node->gpu >= *count) *count = node->gpu + 1;
    return OH_OK;
}

int oh_graph_gpu_count(const oh_graph *graph) {
    int count = 1;
    oh_nodes_visit(graph->init.items, graph->init.count, raise_gpu_count, &count);
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, raise_gpu_count, &count);
    return count;
}

static int *copy_ids(oh_graph *graph, const int *ids, int count, int room) {
    int *copy = oh_arena_alloc(&graph->arena, (size_t)room, sizeof *copy);
    for (int i = 0; ids && i < count; i++) copy[i] = ids[i];
    return copy;
}

oh_node *oh_graph_add_node(oh_graph *graph, oh_nodes *list, const char *type, const int *inputs,
                           int input_count, const int *outputs, int output_count) {
    oh_node *node = oh_arena_alloc(&graph->arena, 1, sizeof *node);
    *node = (oh_node){
        .id = graph->node_count++,
        .type = oh_arena_string(&graph->arena, type),
        .name = "",
        .engine = "",
        .opset = graph->opset,
        .inputs = copy_ids(graph, inputs, input_count, input_count),
        .input_count = input_count,
        .outputs = copy_ids(graph, outputs, output_count, output_count),
        .output_count = output_count,
    };
    if (list) *OH_PUSH(*list) = node;
    return node;
}

oh_node *oh_node_clone(oh_graph *graph, const oh_node *node) {
    oh_node *copy = oh_arena_copy(&graph->arena, node, sizeof *node);
    copy->id = graph->node_count++;
    copy->inputs = copy_ids(graph, node->inputs, node->input_count, node->input_count);
    copy->outputs = copy_ids(graph, node->outputs, node->output_count, node->output_count);
    if (node->holds) copy->holds = copy_ids(graph, node->holds, node->hold_count, node->hold_count);
    if (node->controls)
        copy->controls = copy_ids(graph, node->controls, node->control_count, node->control_count);
    return copy;
}

static void append_id(oh_graph *graph, int **ids, int *count, int blob) {
    *ids = copy_ids(graph, *ids, *count, *count + 1);
    (*ids)[(*count)++] = blob;
}

void oh_node_add_input(oh_graph *graph, oh_node *node, int blob) {
    append_id(graph, &node->inputs, &node->input_count, blob);
}

void oh_node_add_output(oh_graph *graph, oh_node *node, int blob) {
    append_id(graph, &node->outputs, &node->output_count, blob);
}

void oh_node_add_hold(oh_graph *graph, oh_node *node, int blob) {
    append_id(graph, &node->holds, &node->hold_count, blob);
}

void oh_node_add_control(oh_graph *graph, oh_node *node, int blob) {
    append_id(graph, &node->controls, &node->control_count, blob);
}

const char *oh_node_output_name(const oh_graph *graph, const oh_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] != OH_NO_BLOB) return oh_graph_name(graph, node->outputs[i]);
    return "";
}
