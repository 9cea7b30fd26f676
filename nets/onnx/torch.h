/* Undoes what an ONNX export loses, so that the graph holds what PyTorch would. */
#pragma once

#include "harness/op/op.h"
#include "harness/trace/trace.h"

typedef struct {
    bool fuses_attention;
    bool works_in_place; /* wherever a feature map allows it */
    bool trains;         /* else the model is in eval mode, however it was exported */
} oh_torch_rules;

/* `shapes` is from a run of the graph as it is. Returns whether the model has attention. */
bool oh_torch_restore(oh_graph *graph, const oh_blob_state *shapes, oh_torch_rules rules,
                      oh_notes *assumptions);

/* Its parts: torch_recurrent.c, torch_fuse.c and torch_lifetimes.c. */
void oh_torch_restore_recurrent(oh_graph *graph, const oh_blob_state *shapes);
bool oh_torch_fuse(oh_graph *graph, const oh_blob_state *shapes, oh_torch_rules rules);
void oh_torch_hold_variables(oh_graph *graph, const oh_blob_state *shapes, int shape_count);
