/* Changes to a graph that is bound to the registry. Bind it again after each. */
#pragma once

#include "harness/run/runtime.h"
#include "harness/trace/trace.h"

/* Sets each blob's kind, and marks the backward and update nodes of a net that was loaded. */
void oh_assign_roles(oh_graph *graph);
bool oh_graph_trains(const oh_graph *graph);

/* Makes feeds of the fills that stand for inputs, and moves the others to the init net. */
void oh_hoist_fills(oh_graph *graph);

/* The net's own losses; none if it has none. Free `items`. */
oh_blob_ids oh_find_losses(const oh_graph *graph);
/* Adds to the net's own `losses` the outputs that are losses too, and a cross-entropy on those that
 * no loss covers; returns how many of those. `shapes` is from a run of the graph as it is. */
int oh_add_losses(oh_graph *graph, const oh_blob_state *shapes, bool at_input_size,
                  oh_blob_ids *losses);

typedef struct {
    int parameter, gradient, gpu;
} oh_trained;
typedef OH_VECTOR(oh_trained) oh_trained_list;

typedef struct {
    oh_runtime runtime;
    bool accumulates;      /* parameters' gradients add up over iterations; always under PyTorch */
    const char *seed_name; /* the suffix of a loss's own gradient; NULL: Caffe2's default */
} oh_backward_rules;

/* Appends the backward pass, for parameters that are not frozen. */
oh_status oh_add_backward(oh_graph *graph, const oh_blob_ids *losses, oh_backward_rules rules,
                          oh_trained_list *trained, oh_error *err);

typedef enum { OH_MOMENTUM, OH_SGD, OH_ADAM } oh_optimizer;

typedef struct {
    oh_runtime runtime;
    oh_optimizer optimizer;
    bool accumulates;
    bool keeps_gradients; /* zero_grad(set_to_none=False) */
    bool forgets_state;   /* the optimizer is made anew after each step */
    bool decays;          /* weight_decay, as SGD and Adam apply it */
} oh_update_rules;

void oh_add_update(oh_graph *graph, const oh_trained_list *trained, oh_update_rules rules);
/* The blob `name`, filled by the init net unless that writes it already. `like` gives its shape;
 * with OH_NO_BLOB it has one element. `written` is from oh_written_by_init. */
int oh_add_state(oh_graph *graph, const oh_map *written, const char *name, int like, float value,
                 int gpu);
oh_map oh_written_by_init(const oh_graph *graph);

/* Caffe2's memonger.share_grad_blobs. */
void oh_share_gradients(oh_graph *graph, bool share_activations);

/* Caffe2's data parallelism, for a whole one-GPU net: a copy on each GPU, and an allreduce. */
oh_status oh_replicate(oh_graph *graph, int gpus, bool nccl, oh_error *err);
/* PyTorch's DataParallel, for a forward net: outputs are gathered on GPU 0. `shapes` is
 * from a run of the graph as it is. */
oh_status oh_data_parallel(oh_graph *graph, const oh_blob_state *shapes, int gpus, oh_error *err);
