/* Changing a graph: decide first, and edit last. Positions are those of the list as it was when
 * the edit began, so an analysis of that list stays true until oh_edit_apply. */
#pragma once

#include "harness/graph/graph.h"

/* Starts as {.list = ...}. */
typedef struct {
    oh_nodes *list;
    OH_VECTOR(struct oh_change) changes;
} oh_edit;

/* Nodes that go to one place keep the order of these calls. `position` may be the list's count. */
void oh_edit_insert_before(oh_edit *edit, int position, oh_node *node);
void oh_edit_insert_after(oh_edit *edit, int position, oh_node *node);
/* To move a node, remove it and insert it. */
void oh_edit_remove(oh_edit *edit, int position);
/* Makes the changes, in linear time, and leaves the edit empty. */
void oh_edit_apply(oh_edit *edit);

/* A graph that can be changed without changing `graph`. Nodes and blobs keep their ids. It borrows
 * names, arguments and values, so `graph` must outlive it. */
oh_graph *oh_graph_clone(const oh_graph *graph);
