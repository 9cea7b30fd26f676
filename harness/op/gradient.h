/* What an operator's gradient rule is written with. The backward pass is just more nodes, and
 * what they read is what the forward pass saves. */
#pragma once

#include "harness/op/op.h"

enum { OH_GRAD_TEMPS = 10 };

struct oh_grad {
    oh_graph *graph;
    oh_node *node; /* the forward node */
    oh_runtime runtime;
    const int *output_grads; /* for each output: its gradient, or OH_NO_BLOB */
    const bool *wanted;      /* for each input. Caffe2 wants all that are not frozen; PyTorch only
                                those that lead to a parameter that trains */
    int *input_grads;        /* for each input: set by the rule, or left OH_NO_BLOB */
    oh_nodes *backward;
    int temps[OH_GRAD_TEMPS];
    oh_error *err;
    /* Names the gradient of an input. */
    int (*name_gradient)(oh_grad *g, int input);
    void *context;
};

/* Appends one backward node, with the forward node's arguments, from a recipe such as
 *
 *     "ConvGradient(I0 I1 G0) -> D1 D2 D0"
 *
 *   I<n>  input n of the forward node       O<n>  its output n (added to the node if it has fewer)
 *   S<n>  only the shape of input n         G<n>  the gradient of output n
 *   D<n>  the gradient of input n           T<n>  a temporary that this rule's nodes share
 *   I*, S*, G*, D*  all of them             _     an absent input or output
 *
 * Tokens for inputs that the forward node does not have are dropped. Under PyTorch an unwanted
 * D<n> is absent (see oh_wants_output), and a node with no output left is not added. A "!" before
 * the type leaves the forward arguments out. The node is in the forward node's dialect; the
 * registry falls back to the other dialect if the name is only there. Never returns NULL. */
oh_node *oh_grad_emit(oh_grad *g, const char *recipe);
/* Emits "<type>Gradient(<inputs> _ _ <rest>", with as many `_` as bring the forward node's inputs
 * to `count`, so that what follows them has a fixed place. */
oh_node *oh_grad_emit_padded(oh_grad *g, const char *inputs, int count, const char *rest);
/* A node from blob ids, without the forward arguments. */
oh_node *oh_grad_add_node(oh_grad *g, const char *type, const int *inputs, int input_count,
                          const int *outputs, int output_count);
/* D<n> as a blob id. */
int oh_grad_of_input(oh_grad *g, int input);
/* T<n> as a blob id. */
int oh_grad_temp(oh_grad *g, int index);
/* The input's gradient is an existing blob, as for the terms of a sum. */
void oh_grad_pass(oh_grad *g, int input, int blob);
