/* Under data parallelism GPU 0 holds all that another GPU does, and more. A trial asks only about
 * the fullest GPU, so it need not run the others. */
#pragma once

#include "harness/run/workload.h"

typedef struct {
    oh_workload workload;  /* its graph is NULL if the net cannot be reduced */
    oh_blob_ids positions; /* of each operator in the whole net's list */
    oh_blob_ids init_positions;
} oh_first_gpu;

/* For a net whose GPUs are replicas. The result borrows from it. */
oh_first_gpu oh_first_gpu_of(const oh_workload *whole);
void oh_first_gpu_free(oh_first_gpu *first);
