/* What a run is given: a net that is ready to run, and how to run it. */
#pragma once

#include "harness/memory/pool.h"
#include "harness/op/op.h"

typedef struct {
    oh_graph *graph; /* bound to the registry */
    oh_config *config;
    const oh_feed **given; /* for each blob: an operator's output from --input; may be NULL */
    bool detectron;
    oh_shape detectron_data; /* `data` from --input; rank 0: the config's largest */
    int64_t batch;           /* that of the feeds' shapes, or the config's */
    int64_t stride;          /* scaled heights and widths are rounded up to a multiple of it */
} oh_workload;

typedef struct {
    oh_runtime runtime;
    oh_pool_kind pool;
    bool free_dead;
    bool cudnn, cudnn_benchmark;
    int64_t workspace_limit; /* or -1 */
    int compute_capability;
    int64_t batch;                /* 0: the workload's own */
    double scale_low, scale_high; /* equal unless the scale varies by iteration */
    int iterations;               /* 0: until the peak has settled or its growth is steady */
    int accumulate;               /* iterations for each update */
    uint64_t seed;

    oh_device *devices[OH_MAX_GPUS]; /* by the net's GPU number; NULL: simulated */
    int64_t limit;                   /* for allocations on each GPU, or OH_NO_LIMIT */
    int64_t room;                    /* the same where only a real card enforces it; or 0 */
    int64_t context;                 /* added to device bytes where they are not measured */

    bool details;    /* record rows, blobs and losses; a search's trials need none */
    bool for_checks; /* no TF32, and even what planning has worked out runs on the device */
} oh_settings;

/* Caffe2's defaults, simulated without a limit. */
oh_settings oh_default_settings(void);
bool oh_settings_are_real(const oh_settings *settings);
/* The allocator that the runtime has unless --pool says otherwise. */
oh_pool_kind oh_runtime_pool(oh_runtime runtime);
const char *oh_runtime_name(oh_runtime runtime);

/* Detectron's images, and a feed's shape, at a batch (0: the workload's own) and scale. */
oh_images oh_workload_images(const oh_workload *workload, int64_t batch, double scale);
oh_shape oh_workload_feed_shape(const oh_workload *workload, const oh_feed *feed, int64_t batch,
                                double scale);
