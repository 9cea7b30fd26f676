/* Graphs for tests, from one line for each operator: "Conv x w -> y". */
#pragma once

#include "harness/base/text.h"
#include "harness/graph/graph.h"

static inline oh_node *add_line(oh_graph *graph, oh_nodes *list, const char *line) {
    char *rest, *word = strtok_r(oh_arena_string(&graph->arena, line), " ", &rest);
    oh_node *node = oh_graph_add_node(graph, list, word, OH_NO_IDS, OH_NO_IDS);
    for (bool writes = false; (word = strtok_r(NULL, " ", &rest));) {
        if (oh_equal(word, "->"))
            writes = true;
        else
            (writes ? oh_node_add_output : oh_node_add_input)(graph, node,
                                                              oh_graph_blob(graph, word));
    }
    return node;
}

/* The lines are separated by ";". */
static inline oh_graph *graph_of(const char *lines) {
    oh_graph *graph = oh_graph_new();
    char *rest;
    for (char *line = strtok_r(oh_arena_string(&graph->arena, lines), ";", &rest); line;
         line = strtok_r(NULL, ";", &rest))
        add_line(graph, &graph->nodes, line);
    return graph;
}

/* The same form, from position `first` on. It lasts as long as the graph. */
static inline const char *lines_of(oh_graph *graph, int first) {
    oh_text text = {0};
    for (int at = first; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        oh_text_printf(&text, "%s%s", at > first ? "; " : "", node->type);
        for (int i = 0; i < node->input_count; i++)
            oh_text_printf(&text, " %s", oh_graph_name(graph, node->inputs[i]));
        oh_text_puts(&text, " ->");
        for (int i = 0; i < node->output_count; i++)
            oh_text_printf(&text, " %s", oh_graph_name(graph, node->outputs[i]));
    }
    const char *lines = oh_arena_string(&graph->arena, oh_text_string(&text));
    oh_text_free(&text);
    return lines;
}
