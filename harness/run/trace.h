/* What a run recorded. It borrows names and nodes from the graph. */
#pragma once

#include "harness/memory/ledger.h"
#include "harness/op/op.h"

/* One operator, just after it ran. */
typedef struct {
    const oh_node *node; /* NULL: an input that did not fit */
    int output;          /* a blob, or OH_NO_BLOB */
    int gpu;             /* whose figures these are */
    oh_dtype dtype;
    oh_shape shape;
    int64_t delta; /* of tensor bytes, since the row before on that GPU */
    oh_usage usage;
    oh_split split;
} oh_row;

typedef OH_VECTOR(oh_row) oh_rows;

typedef struct {
    oh_owner owner;
    int64_t bytes;
} oh_holder;

enum { OH_HOLDERS = 10 };

typedef struct {
    bool happened;
    bool in_init;      /* before iteration 0: the rows are the init net's */
    bool extrapolated; /* from a leak, in an iteration that was not run */
    int op, iteration, gpu;
    oh_owner asker;
    int64_t requested;
    oh_usage usage;
    oh_split split;
    oh_holder holders[OH_HOLDERS]; /* largest first; unused ones have no bytes */
    oh_tensor *inputs;             /* of asker.node, without data; in the trace's arena */
} oh_failure;

typedef struct {
    oh_dtype dtype; /* OH_UNSET: never written, or freed by the net */
    oh_shape shape;
    int64_t bytes;
    int place;
    int owner; /* the blob whose memory it shares, or itself */
} oh_blob_state;

/* Of the fullest GPU. */
typedef struct {
    double scale;
    oh_usage peak, end;
    bool extrapolated;
    bool has_loss;
    double loss; /* the sum of the net's losses, in a real run */
} oh_iteration;

typedef enum { OH_STEADY, OH_WARM_UP, OH_FOLLOWS_INPUT, OH_LEAK } oh_trend;

typedef struct {
    oh_trend trend;
    /* A leak. */
    int64_t bytes, allocated_bytes; /* in each iteration */
    const oh_node *holder;
    int64_t full_iteration; /* -1 without a limit */
    /* A warm-up. */
    int level_from;
    oh_split late; /* what the highest peak has over the first */
} oh_growth;

typedef struct {
    oh_usage peak;
    oh_split at_peak;
    int64_t context;
    bool measured;
} oh_gpu_peak;

/* Zeroed is empty. */
typedef struct {
    oh_arena arena;
    oh_rows rows; /* the iteration that failed, or else the first that reached the peak */
    int rows_iteration;
    oh_failure failure;
    OH_VECTOR(oh_iteration) iterations;
    oh_growth growth;
    oh_gpu_peak gpus[OH_MAX_GPUS];
    int gpu_count, fullest;
    oh_blob_state *blobs;                       /* for each blob, with `details` */
    int parameters_changed, parameters_trained; /* in a real run with `details` */
    bool filled_card; /* at some point the allocator had to give back its cache */
    bool too_large;   /* the run failed because a size overflows */
    oh_notes assumptions;
} oh_trace;

void oh_trace_free(oh_trace *trace);

static inline const oh_usage *oh_trace_peak(const oh_trace *trace) {
    return &trace->gpus[trace->fullest].peak;
}

/* The operator's type, or "Input" for a feed. */
static inline const char *oh_node_type_or_input(const oh_node *node) {
    return node ? node->type : "Input";
}
