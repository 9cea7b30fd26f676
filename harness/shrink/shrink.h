/* Changes a net so that it needs less memory and computes the same. */
#pragma once

#include "harness/op/registry.h"
#include "harness/run/run.h"

typedef struct {
    const oh_workload *workload;
    oh_settings settings;
    const oh_registry *registry;
    const bool *wanted; /* for each blob: the user reads it after an iteration */
    /* What the driver may hold on each GPU: with room to spare, and at all. */
    int64_t goal_bytes, most_bytes;
} oh_shrink_task;

typedef struct {
    oh_graph *graph; /* a changed clone of the workload's, which the caller frees */
    int64_t driver_bytes;
    double extra_compute; /* recomputed over forward multiply-adds */
    int in_place, freed, updated_early, recomputed;
    const char *modules; /* PyTorch: those that are checkpointed, in words; else NULL */
} oh_shrunk;

/* Both give the cheapest net that meets the goal; if there is none, one within `most_bytes`; and
 * else the smallest that they found. */

/* shrink.c: a net for Caffe2. */
oh_status oh_shrink(const oh_shrink_task *task, oh_shrunk *result, oh_error *err);
/* checkpoint.c: what torch.utils.checkpoint would make of a net with a derived backward pass. */
oh_status oh_checkpoint_modules(const oh_shrink_task *task, oh_shrunk *result, oh_error *err);
