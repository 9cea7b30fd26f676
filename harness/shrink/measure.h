/* What each operator of a net takes and costs, from one predicted iteration. It is kept by node
 * id, so it holds for clones in which blobs were renamed or nodes moved. */
#pragma once

#include "harness/run/run.h"

typedef struct {
    bool planned;          /* false: nothing is known of it */
    bool shares, frees;    /* an output is a view of an input; it gives its inputs' memory back */
    int in_place_input;    /* whose memory output 0 could take in Caffe2, or -1 */
    double multiply_adds;  /* where there is no product of matrices, one for each output element */
    int64_t scratch_bytes; /* that the operator object keeps */
    int64_t *output_bytes; /* as the driver charges them; 0 on the host */
} oh_measure;

typedef struct {
    oh_arena arena;
    oh_measure *by_id;
    double forward_multiply_adds;
} oh_measures;

/* Free them whatever the status. */
oh_status oh_measure_net(const oh_workload *workload, const oh_settings *settings,
                         oh_measures *measures, oh_error *err);
void oh_measures_free(oh_measures *measures);

/* Predicts `graph`, a changed clone of the workload's, without a limit. */
oh_status oh_run_changed(const oh_workload *workload, oh_graph *graph, const oh_settings *settings,
                         oh_trace *trace, oh_error *err);

static inline bool oh_is_forward(const oh_node *node) {
    return !(node->flags & (OH_NODE_BACKWARD | OH_NODE_UPDATE | OH_NODE_CYCLE_START));
}
