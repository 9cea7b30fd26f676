/* ONNX models, taken to be exports from PyTorch. */
#pragma once

#include "harness/net/job.h"

extern const oh_frontend oh_onnx_frontend;
extern const oh_net_rules oh_onnx_rules;

/* weights.c */
void oh_onnx_find_weights(oh_job *job);
/* repairs.c */
void oh_onnx_repair_weights(oh_job *job);
void oh_onnx_repair_casts(oh_graph *graph);
/* soft_labels.c */
oh_status oh_onnx_spell_out_soft_labels(oh_job *job, oh_error *err);
/* blind_spots.c */
void oh_onnx_warn_of_folded_norms(oh_job *job);
void oh_onnx_warn_of_fixed_batch(oh_job *job);

/* branches.c. `shapes` is from a run of the graph as it is. */
void oh_onnx_inline_branches(oh_job *job, const oh_blob_state *shapes);
