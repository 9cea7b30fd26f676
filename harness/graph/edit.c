#include "harness/graph/edit.h"

#include <stdlib.h>
#include <string.h>

/* Each position has three slots: before its node, the node itself, and after it. */
enum { BEFORE, ITSELF, AFTER, SLOTS };

struct oh_change {
    int slot;
    oh_node *node; /* NULL: a removal */
};

static void add_change(oh_edit *edit, int position, int side, oh_node *node) {
    *OH_PUSH(edit->changes) = (struct oh_change){.slot = position * SLOTS + side, .node = node};
}

void oh_edit_insert_before(oh_edit *edit, int position, oh_node *node) {
    add_change(edit, position, BEFORE, node);
}

void oh_edit_insert_after(oh_edit *edit, int position, oh_node *node) {
    add_change(edit, position, AFTER, node);
}

void oh_edit_remove(oh_edit *edit, int position) {
    add_change(edit, position, ITSELF, NULL);
}

/* A counting sort by slot. */
void oh_edit_apply(oh_edit *edit) {
    if (!edit->changes.count) return;
    oh_nodes *list = edit->list;
    const struct oh_change *changes = edit->changes.items;
    const int slots = (list->count + 1) * SLOTS;
    int *start = oh_alloc((size_t)slots + 1, sizeof *start);
    int *size = start + 1;
    for (int at = 0; at < list->count; at++) size[at * SLOTS + ITSELF] = 1;
    for (int i = 0; i < edit->changes.count; i++)
        size[changes[i].slot] = changes[i].node ? size[changes[i].slot] + 1 : 0;
    for (int slot = 0; slot < slots; slot++) start[slot + 1] += start[slot];

    const int count = start[slots];
    oh_node **items = oh_alloc((size_t)count + 1, sizeof *items);
    for (int at = 0; at < list->count; at++) {
        const int slot = at * SLOTS + ITSELF;
        if (start[slot + 1] > start[slot]) items[start[slot]] = list->items[at];
    }
    for (int i = 0; i < edit->changes.count; i++)
        if (changes[i].node) items[start[changes[i].slot]++] = changes[i].node;
    free(start);
    free(list->items);
    free(edit->changes.items);
    *list = (oh_nodes){.items = items, .count = count, .capacity = count + 1};
    *edit = (oh_edit){.list = list};
}

typedef struct {
    oh_graph *clone;
    oh_node **by_id;
} cloner;

static oh_node *clone_node(cloner *c, const oh_node *node);

static const oh_subnet *clone_subnet(cloner *c, const oh_subnet *net) {
    oh_arena *arena = &c->clone->arena;
    oh_subnet *copy = oh_arena_copy(arena, net, sizeof *net);
    copy->nodes = oh_arena_alloc(arena, (size_t)net->count, sizeof *copy->nodes);
    for (int i = 0; i < net->count; i++) copy->nodes[i] = clone_node(c, net->nodes[i]);
    copy->outputs = oh_arena_copy(arena, net->outputs, net->output_count * sizeof(int));
    return copy;
}

static oh_node *clone_node(cloner *c, const oh_node *node) {
    oh_node *copy = oh_node_clone(c->clone, node);
    c->by_id[copy->id = node->id] = copy;
    if (node->forward && c->by_id[node->forward->id]) copy->forward = c->by_id[node->forward->id];
    for (int i = 0; i < node->arg_count; i++) {
        if (node->args[i].type != OH_ARG_NET) continue;
        if (copy->args == node->args)
            copy->args =
                oh_arena_copy(&c->clone->arena, node->args, node->arg_count * sizeof(oh_arg));
        copy->args[i].net = clone_subnet(c, node->args[i].net);
    }
    return copy;
}

static void clone_list(cloner *c, const oh_nodes *from, oh_nodes *to) {
    for (int at = 0; at < from->count; at++) *OH_PUSH(*to) = clone_node(c, from->items[at]);
}

oh_graph *oh_graph_clone(const oh_graph *graph) {
    oh_graph *clone = oh_graph_new();
    clone->name = graph->name;
    clone->opset = graph->opset;
    clone->original = graph->original;
    clone->blob_ids = oh_map_copy(&graph->blob_ids);
    for (int i = 0; i < graph->blobs.count; i++) *OH_PUSH(clone->blobs) = graph->blobs.items[i];
    for (int i = 0; i < graph->feeds.count; i++) *OH_PUSH(clone->feeds) = graph->feeds.items[i];
    for (int i = 0; i < graph->outputs.count; i++)
        *OH_PUSH(clone->outputs) = graph->outputs.items[i];
    cloner c = {clone, oh_alloc((size_t)graph->node_count, sizeof(oh_node *))};
    clone_list(&c, &graph->init, &clone->init);
    clone_list(&c, &graph->nodes, &clone->nodes);
    clone->node_count = graph->node_count;
    free(c.by_id);
    return clone;
}
