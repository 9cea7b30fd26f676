/* The operators that a process knows. */
#pragma once

#include "harness/op/op.h"

/* Zeroed is empty. It borrows the operators. */
typedef struct {
    OH_VECTOR(const oh_op *) ops; /* in the order in which they were added */
    oh_map positions[2];          /* by name: Caffe2's, ONNX's */
} oh_registry;

/* An operator takes the place of an earlier one of its name and dialect. */
void oh_registry_add(oh_registry *registry, const oh_op *op);
/* For nodes of another type than its name. */
void oh_registry_add_as(oh_registry *registry, const char *type, const oh_op *op);
void oh_registry_free(oh_registry *registry);

/* NULL if the dialect of `opset` has no such operator. */
const oh_op *oh_registry_find(const oh_registry *registry, const char *type, int opset);
/* The same, or else the other dialect's. */
const oh_op *oh_registry_find_either(const oh_registry *registry, const char *type, int opset);
/* The error for a type that a user named and the registry lacks. */
oh_status oh_registry_refuse(const oh_registry *registry, const char *type, oh_error *err);

typedef enum { OH_KNOWN_ARGUMENTS, OH_ANY_ARGUMENTS } oh_argument_check;

/* Sets `op` in each node that lacks it, and checks the node's inputs, outputs and arguments.
 * Unknown types keep NULL. */
oh_status oh_registry_bind(const oh_registry *registry, oh_graph *graph, oh_argument_check check,
                           oh_error *err);

bool oh_op_takes_arg(const oh_op *op, const char *name);
/* Whether the operator lets that input and that output share memory. */
bool oh_op_allows_in_place(const oh_op *op, int input, int output);
