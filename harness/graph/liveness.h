/* Where each value is read for the last time. */
#pragma once

#include "harness/graph/graph.h"

/* Zeroed: nothing ever dies. */
typedef struct {
    oh_blob_ids dying; /* those of operator i are from first[i] up to first[i + 1] */
    int *first;
    oh_blob_ids results; /* the net's outputs that a new iteration writes again */
} oh_liveness;

/* Weights, inputs and whatever one iteration hands to the next never die. `keep_unread` spares
 * values that nothing reads, as Caffe2's release_blobs_when_used does. */
oh_liveness oh_liveness_of(const oh_graph *graph, bool keep_unread);
void oh_liveness_free(oh_liveness *liveness);
/* The blobs that die at operator `op`. */
int oh_liveness_at(const oh_liveness *liveness, int op, const int **blobs);
