/* Every operator. Each family lists its own in ops/<family>/list.inc. */
#pragma once

#include "harness/op/op.h"

extern const oh_op *const oh_registry[];
extern const int oh_registry_count;

/* NULL if the dialect of `opset` has no such operator. */
const oh_op *oh_registry_find(const char *type, int opset);

/* Sets `op` in each node that lacks it, and checks the node's inputs, outputs and arguments.
 * Unknown types keep NULL. `ignored_args` (space-separated, or NULL) are accepted anywhere. */
oh_status oh_registry_bind(oh_graph *graph, const char *ignored_args, oh_error *err);

/* Whether the operator lets that input and that output share memory. */
bool oh_op_allows_in_place(const oh_op *op, int input, int output);
