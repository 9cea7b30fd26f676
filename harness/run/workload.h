/* A net that is ready to run. */
#pragma once

#include "harness/op/op.h"

typedef struct {
    oh_graph *graph; /* bound to the registry */
    const oh_config *config;
    const oh_feed **given;  /* for each blob: an operator's output from --input; may be NULL */
    const char *main_input; /* the blob that describes the run; NULL: the first input */
    int64_t batch;          /* that of the feeds' shapes, or the config's */
    int64_t stride;         /* scaled heights and widths are rounded up to a multiple of it */
} oh_workload;

/* At a batch (0: the workload's own) and scale. */
oh_shape oh_workload_feed_shape(const oh_workload *workload, const oh_feed *feed, int64_t batch,
                                double scale);
