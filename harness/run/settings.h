/* How to run something: at what size, under whose rules, and within what limit. */
#pragma once

#include "harness/run/runtime.h"

typedef struct {
    oh_runtime runtime;
    oh_pool_kind pool;
    bool free_dead;
    bool cudnn, cudnn_benchmark;
    int64_t workspace_limit; /* or -1 */
    int compute_capability;
    int64_t batch;                /* 0: the source's own */
    oh_shape input;               /* of a data reader's main output; rank 0: the reader's own */
    double scale_low, scale_high; /* equal unless the scale varies by iteration */
    int iterations;               /* 0: until the peak has settled or its growth is steady */
    int accumulate;               /* iterations for each update */
    uint64_t seed;
    bool usual_draws; /* a range of scales is drawn as without --seed and --iters */

    oh_device *devices[OH_MAX_GPUS]; /* by the net's GPU number; NULL: simulated */
    int64_t limit;                   /* for allocations on each GPU, or OH_NO_LIMIT */
    int64_t room;                    /* the same where only a real card enforces it; or 0 */
    int64_t context;                 /* added to device bytes where they are not measured */
    bool context_is_assumed;         /* also where they are: the GPU stands in for another card */

    bool details;    /* record rows, blobs and losses; a search's trials need none */
    bool timed;      /* with `details`, on real devices: each row gets its time */
    bool for_checks; /* no TF32, and even what planning has worked out runs on the device */
    void (*watch)(const oh_call *planned, void *context); /* sees each plan of a net; may be NULL */
    void *watch_context;
} oh_settings;

/* Caffe2's defaults, simulated without a limit. */
oh_settings oh_default_settings(void);
bool oh_settings_are_real(const oh_settings *settings);
/* The same settings as a prediction without a limit or details. */
oh_settings oh_unlimited(const oh_settings *settings);

static inline const oh_runtime_rules *oh_settings_runtime(const oh_settings *settings) {
    return &oh_runtimes[settings->runtime];
}

static inline bool oh_settings_vary_scale(const oh_settings *settings) {
    return settings->scale_low != settings->scale_high;
}
