/* What a run recorded, whatever was run. It stands alone: its arena owns all that it points to. */
#pragma once

#include "harness/base/text.h"
#include "harness/graph/shape.h"
#include "harness/memory/usage.h"
#include "harness/trace/site.h"

/* Positions in a trace's `blobs`; one that is negative stands for none. */
typedef struct {
    const int *items;
    int count;
} oh_blob_list;

/* One operator, just after it ran. */
typedef struct {
    oh_site site;
    const char *stage; /* neighbours of one stage fold into a line: "res4", "backward" */
    const char *name;  /* the operator's own, by which a log may know it; or NULL */
    oh_blob_list inputs, outputs;
    int gpu; /* whose figures these are */
    bool on_host;
    oh_dtype dtype;
    oh_shape shape;
    int64_t delta; /* of tensor bytes, since the row before on that GPU */
    int64_t peak;  /* in a recording: the most tensor bytes while it ran */
    oh_usage usage;
    oh_split split;
    double seconds;     /* in a timed trace */
    const char *kernel; /* there: whose it was; NULL if none ran */
} oh_row;

typedef OH_VECTOR(oh_row) oh_rows;

typedef struct {
    bool happened;
    bool in_init;      /* before iteration 0: the rows are the init net's */
    bool at_input;     /* a weight or an input did not fit, so no operator is to blame */
    bool extrapolated; /* from a leak, in an iteration that was not run */
    bool recorded;     /* its site has a line and a phase, and no output */
    int op, iteration, gpu;
    oh_holder asker; /* its `bytes` were refused; 0: inside a kernel or a library */
    oh_usage usage;
    oh_split split;
    oh_holders holders;
    const void *cause; /* what else the source that made the trace keeps about it; or NULL */
} oh_failure;

/* A named tensor at the end of the run. */
typedef struct {
    const char *name;
    oh_kind kind;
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
    int64_t step; /* in a recording, which may leap over steps: its number */
    bool extrapolated;
    bool has_loss;
    double loss; /* the sum of the net's losses, in a real run */
} oh_iteration;

typedef enum { OH_STEADY, OH_WARM_UP, OH_FOLLOWS_INPUT, OH_LEAK } oh_trend;

const char *oh_trend_name(oh_trend trend);

typedef struct {
    oh_trend trend;
    /* A leak. */
    int64_t bytes, allocated_bytes; /* in each iteration */
    oh_site holder;
    int64_t full_iteration; /* -1 without a limit */
    /* In a recording, whose peak has all the steps that are known to come: what a leak with no
     * known end adds in those that may. 0 if it ends. */
    int64_t later_bytes;
    /* Also there: the most that gaps between the blocks of the steps left out add to the peak. */
    int64_t gap_bytes;
    bool gaps_may_fill_card;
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
    int op_count; /* in that iteration, had it gone on to its end */
    bool has_modules;
    bool is_timed;
    oh_holders holders; /* by site, at the fullest GPU's peak */
    oh_failure failure;
    OH_VECTOR(oh_iteration) iterations;
    oh_growth growth;
    oh_gpu_peak gpus[OH_MAX_GPUS];
    int gpu_count, fullest;
    oh_blob_state *blobs; /* NULL where tensors have no names */
    int blob_count;
    const oh_blob_state *main_input;            /* or NULL */
    int parameters_changed, parameters_trained; /* in a real run with `details` */
    uint64_t state_digest; /* there: of the parameters, statistics and optimizer state at its end */
    bool filled_card;      /* at some point the allocator had to give back its cache */
    bool uses_bfloat16;
    int least_capability; /* of a card that can run a recorded program */
    bool too_large;       /* the run failed because a size overflows */
    /* That it was made from, which must outlive any report of it; NULL for a net. */
    const struct oh_recording *recording;
    const struct oh_findings *findings; /* with a recording */
    oh_notes assumptions;
    oh_notes warnings; /* assumptions that could turn the verdict */
} oh_trace;

void oh_trace_free(oh_trace *trace);

static inline const oh_usage *oh_trace_peak(const oh_trace *trace) {
    return &trace->gpus[trace->fullest].peak;
}

/* Whether its last row is a request that failed. */
static inline bool oh_run_stopped(const oh_trace *trace) {
    return trace->failure.happened && !trace->failure.extrapolated;
}

/* The highest `driver` bytes on any GPU, and that with its context. */
int64_t oh_trace_driver_bytes(const oh_trace *trace);
int64_t oh_trace_device_bytes(const oh_trace *trace);
/* The `driver` bytes that a card must have room for: with all that growth may still add. */
int64_t oh_trace_grown_bytes(const oh_trace *trace);

/* Of all its rows; negative if it is not timed. */
double oh_trace_seconds(const oh_trace *trace);

/* The failure without its holders and cause, and with its strings in `arena`. */
oh_failure oh_failure_outline(const oh_failure *failure, oh_arena *arena);
