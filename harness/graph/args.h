/* A node's arguments (ONNX: attributes). */
#pragma once

#include "harness/graph/graph.h"

/* NULL if the node has none of that name. */
const oh_arg *oh_node_arg(const oh_node *node, const char *name);
/* Integers and floats stand in for each other; any other type gives `fallback`. */
int64_t oh_node_int(const oh_node *node, const char *name, int64_t fallback);
float oh_node_float(const oh_node *node, const char *name, float fallback);
const char *oh_node_string(const oh_node *node, const char *name, const char *fallback);
/* The length of a list, with `*items` pointing at it; -1 if there is none. */
int oh_node_ints(const oh_node *node, const char *name, const int64_t **items);
int oh_node_floats(const oh_node *node, const char *name, const float **items);
/* A tensor, or a list or string seen as a 1-D float32, int64 or uint8 tensor. */
bool oh_node_constant(const oh_node *node, const char *name, oh_constant *constant);

/* Each replaces an argument of the same name. oh_node_set borrows what `arg` points to. */
void oh_node_set(oh_graph *graph, oh_node *node, oh_arg arg);
void oh_node_set_int(oh_graph *graph, oh_node *node, const char *name, int64_t value);
void oh_node_set_float(oh_graph *graph, oh_node *node, const char *name, float value);
void oh_node_set_ints(oh_graph *graph, oh_node *node, const char *name, const int64_t *items,
                      int count);
/* Sets several from our own text: "kernel=3 alpha=0.5 order=NHWC pads=[0,1,0,1]". A number with
 * a point or an exponent is a float. */
void oh_node_setf(oh_graph *graph, oh_node *node, const char *format, ...) OH_PRINTF(3, 4);
