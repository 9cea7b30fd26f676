/* The arguments of Caffe2's RecurrentNetwork and its gradient, which name blobs in strings.
 *
 * A state is steps x batch x width, with the initial state in front. A link shows the step net one
 * step of a state, of the input sequence or of their gradients. An alias is an output that shares
 * the end of a state. */
#pragma once

#include "harness/graph/args.h"

#define OH_FORWARD_STEP "step_net"
#define OH_BACKWARD_STEP "backward_step_net"
/* Among an operator's arguments, stands for all those "BLOB.rename" that memonger adds. */
#define OH_RENAMES "*.rename"

typedef struct {
    const char *const *items;
    int count;
} oh_names;

typedef struct {
    const int64_t *items;
    int count;
} oh_numbers;

/* Each is empty if the node has no such list. */
oh_names oh_node_names(const oh_node *node, const char *name);
oh_numbers oh_node_numbers(const oh_node *node, const char *name);

bool oh_is_recurrent(const oh_node *node);
bool oh_is_recurrent_gradient(const oh_node *node);
/* NULL if the node has none. */
const oh_subnet *oh_step_net(const oh_node *node, const char *which);
/* The name that memonger has given to that blob of the node. */
const char *oh_renamed(const oh_node *node, const char *name);
const char *oh_state_gradient_name(const oh_node *node, const char *state, oh_arena *arena);

/* For the reader: makes a blob of each name, and lists what the node provides to its step nets. */
void oh_declare_recurrence(oh_graph *graph, oh_node *node);
/* Whether the lists agree in length, and their positions are the node's. */
oh_status oh_check_recurrence(const oh_node *node, oh_error *err);
