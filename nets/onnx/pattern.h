/* Looking for patterns in a graph whose blobs are each written once. Every function accepts a
 * NULL node and OH_NO_BLOB, and passes them on, so that a pattern needs one check at its end. */
#pragma once

#include "harness/op/op.h"
#include "harness/trace/trace.h"

typedef struct {
    oh_graph *graph;
    const oh_blob_state *shapes;
    int blob_count; /* those that were there at the start; later ones match nothing */
    struct oh_blob_links *links;
} oh_matcher;

oh_matcher oh_matcher_new(oh_graph *graph, const oh_blob_state *shapes);
/* Removes the nodes that rewriting has left without readers, and frees the matcher. */
void oh_matcher_finish(oh_matcher *m);

int oh_input_of(const oh_node *node, int index);
/* The node that writes the blob, if it is of one of the space-separated `types`. */
oh_node *oh_writer_of(const oh_matcher *m, int blob, const char *types);
/* The same, if the blob also has one reader only. */
oh_node *oh_inner_node(const oh_matcher *m, int blob, const char *types);
/* Of a node with two inputs: the one that is not `blob`, if the other is. */
int oh_other_input(const oh_node *node, int blob);
/* Of a node with two inputs: the one that is not the constant `value`, if the other is. */
int oh_input_beside(const oh_matcher *m, const oh_node *node, double value);
bool oh_scalar_value(const oh_matcher *m, int blob, double *value);
/* A rank of -1 if it is not known. */
oh_shape oh_shape_of(const oh_matcher *m, int blob);
bool oh_is_read(const oh_matcher *m, int blob);
bool oh_is_parameter(const oh_matcher *m, int blob);
/* Gives the node another type and inputs, and no arguments. Its outputs stay. */
void oh_replace_node(oh_matcher *m, oh_node *node, const char *type, const int *inputs, int count);
