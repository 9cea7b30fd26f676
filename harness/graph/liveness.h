/* Where each value is read for the last time. */
#pragma once

#include "harness/graph/graph.h"

/* Zeroed: nothing ever dies. */
typedef struct {
    oh_blob_ids dying; /* those of operator i are from first[i] up to first[i + 1] */
    int *first;
    oh_blob_ids results; /* the net's outputs that a new iteration writes again */
} oh_liveness;

typedef enum {
    OH_EACH_VALUE, /* as with counted references: after the last operator that needs its elements */
    /* As by Caffe2's release_blobs_when_used: once for each name, after the last operator that has
     * it as an input. What nothing reads stays, and so do an Alias and its source. */
    OH_EACH_NAME,
} oh_release_rule;

/* Weights, fed inputs, outputs and whatever one iteration hands to the next never die. */
oh_liveness oh_liveness_of(const oh_graph *graph, oh_release_rule rule);
void oh_liveness_free(oh_liveness *liveness);
/* The blobs that die at operator `op`. */
int oh_liveness_at(const oh_liveness *liveness, int op, const int **blobs);
