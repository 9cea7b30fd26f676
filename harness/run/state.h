/* The runner's insides, for the files of this folder. */
#pragma once

#include "harness/graph/liveness.h"
#include "harness/memory/ledger.h"
#include "harness/run/runner.h"

/* A blob's current value. */
typedef struct {
    oh_tensor planned; /* owns `known`; has no `data` */
    oh_tensor *actual; /* in a real run, where data made it smaller than planned; owns `known` */
    oh_storage *storage;
    int64_t offset; /* bytes into the storage */
    int place;
    int owner;          /* the blob that first had the storage */
    int64_t held_bytes; /* of the storage, kept after it is released */
} oh_slot;

typedef OH_VECTOR(oh_storage *) oh_storages;

/* What an operator object holds on to between calls. */
typedef struct {
    oh_storage *scratch[OH_MAX_SCRATCH];
    oh_storages queued;
} oh_node_memory;

typedef struct {
    double seconds;
    const char *kernel; /* whose it was; NULL: none ran */
} oh_timing;

enum { OH_CUDNN_STATES = 4 };

typedef struct {
    oh_ledger ledger;
    oh_storage *workspace[OH_CUDNN_STATES], *shared_columns;
    oh_storage *blas_workspace[2]; /* PyTorch: for the forward thread and the backward thread */
    int64_t last_row_bytes;
} oh_place;

/* The arrays of an oh_call, reused from one operator to the next. */
typedef struct {
    oh_call call;
    oh_tensor *in, *out;
    oh_output_plan *out_plan;
    const oh_constant **given;
    int capacity;
} oh_frame;

typedef struct {
    const oh_node *node; /* NULL: an input that did not fit */
    int output;
} oh_row_origin;

/* Rows whose names are looked up only if their iteration is the one that the trace keeps. */
typedef struct {
    oh_rows figures;
    OH_VECTOR(oh_row_origin) origins; /* one for each */
} oh_draft_rows;

struct oh_runner {
    const oh_workload *workload;
    const oh_graph *graph;
    const oh_settings *settings;
    const oh_runtime_rules *runtime;
    oh_trace *trace;
    oh_error *err;
    oh_env env;
    bool real;
    bool trains;

    oh_place *places; /* the host first: see oh_place_of */
    int gpu_count;
    oh_slot *slots;
    oh_node_memory **node_memory; /* by node id; made when first needed */
    struct oh_step_memory *step_memories;
    bool in_recurrence;
    oh_liveness liveness;

    int iteration; /* -1 during the init net */
    int op;        /* the position of the running operator in its list */
    bool scale_is_new;
    bool freed_any; /* a blob was freed, so a later iteration may peak higher */
    bool has_loss;
    double loss;
    oh_draft_rows rows;
    oh_timing timing;   /* of the running operator */
    oh_timing *fastest; /* by node id; NULL unless the run is timed */
    int64_t loop_steps; /* operators that loops have run in this iteration */

    oh_arena call_arena;
    oh_frame planned, actual;
    oh_storages until_call_ends;
    oh_storages until_graph_dies, of_previous_graph; /* PyTorch 0.3's column buffers */
};

static inline oh_place *oh_place_of(const oh_runner *r, int place) {
    return &r->places[place - OH_HOST];
}

static inline oh_device *oh_device_of(const oh_runner *r, int place) {
    return oh_place_of(r, place)->ledger.pool.driver.device;
}

static inline const oh_tensor *oh_slot_tensor(const oh_slot *slot) {
    return slot->actual ? slot->actual : &slot->planned;
}

/* NULL if it has no memory. */
static inline void *oh_slot_address(const oh_slot *slot) {
    char *address = slot->storage ? slot->storage->block->address : NULL;
    return address ? address + slot->offset : NULL;
}

/* slot.c */
/* Copies the tensors, and their known values. `actual` may be NULL. */
void oh_slot_describe(oh_slot *slot, const oh_tensor *planned, const oh_tensor *actual);
/* Takes over a reference to `storage`, and drops the one that the slot had. */
void oh_slot_store(oh_slot *slot, int blob, oh_storage *storage, int64_t offset, int place);
void oh_slot_clear(oh_slot *slot);
void oh_storages_release(oh_storages *storages);

/* step.c: plans, binds and executes one operator. */
oh_status oh_step(oh_runner *r, const oh_node *node);
/* The blob's shape from --input, in the call's arena; or NULL. */
const oh_constant *oh_given_shape(oh_runner *r, int blob);

/* branch.c */
oh_status oh_step_branch(oh_runner *r, const oh_node *node);

/* loop.c */
oh_status oh_step_loop(oh_runner *r, const oh_node *node);

/* recurrent.c and step_memory.c */
oh_status oh_step_recurrent(oh_runner *r, const oh_node *node);
void oh_free_step_memories(oh_runner *r);

/* fold.c: sets `known` in the outputs that follow from known inputs. */
oh_status oh_fold(oh_call *c);
bool oh_is_small(const oh_tensor *tensor);

/* bind.c: the runtimes' rules for taking and giving back memory. */
typedef struct {
    oh_storage *storage; /* one reference; or NULL */
    int64_t offset;
    int place;
    bool folded; /* on the host, with its known values */
} oh_binding;

/* Refuses negative and overflowing sizes. */
oh_status oh_check_size(oh_runner *r, const oh_tensor *tensor, int blob);
/* On running out of memory, records the failure. */
oh_status oh_take(oh_runner *r, int place, int64_t bytes, oh_owner owner, oh_storage **storage);
/* Memory for a new value of `blob`, whose old one is no longer needed. */
oh_status oh_bind_blob(oh_runner *r, const oh_node *node, int blob, int64_t bytes, oh_binding *to);
oh_status oh_bind_outputs(oh_runner *r, const oh_call *planned, const oh_call *actual,
                          oh_binding *bindings);

/* scratch.c */
oh_status oh_bind_scratch(oh_runner *r, const oh_call *planned, oh_call *actual);
void oh_release_node_memory(oh_runner *r, const oh_node *node);

/* execute.c: moves inputs to the operator's device, runs it, and moves its outputs back. */
oh_status oh_execute(oh_runner *r, oh_call *c, const oh_binding *bindings);

/* timing.c: these do nothing unless the run is timed. */
void oh_timing_start(oh_runner *r, oh_call *c);
void oh_timing_stop(oh_runner *r, oh_call *c);
/* After the node has run: keeps its time, unless this is the warm-up. */
void oh_timing_keep(oh_runner *r, const oh_node *node);

/* widen.c: calls `run`, on float32 copies of 16-bit tensors if the operator needs that. */
void oh_run_operator(oh_call *c);

/* feed.c */
oh_status oh_feed_blob(oh_runner *r, const oh_feed *feed);

/* stand_in.c: writes a constant, or seeded stand-in values if it has none, to a device. */
oh_status oh_write_values(oh_runner *r, oh_device *device, void *address, const oh_constant *values,
                          const oh_feed *feed, uint64_t seed, oh_error *err);

/* record.c */
void oh_record_row(oh_runner *r, const oh_node *node, int output);
void oh_record_failure(oh_runner *r, int place, int64_t bytes, oh_owner asker);
/* The node and its inputs, in the trace's arena. */
const oh_failed_call *oh_record_call(const oh_runner *r, const oh_node *node);
/* After the last iteration: the rows of the one that is kept, the blobs and the peak's holders.
 * The trace takes over the rows' figures. */
void oh_record_details(const oh_runner *r, oh_draft_rows *rows);

/* sites.c: owners in the trace's terms, with their strings in its arena. */
oh_site oh_site_of(const oh_runner *r, const oh_owner *owner);
oh_holder oh_holder_of(const oh_runner *r, const oh_owner *owner, int64_t bytes);
/* One for each site and kind. */
oh_holders oh_merged_holders_of(const oh_runner *r, const oh_holdings *holdings);
const char *oh_stage_of(const oh_runner *r, const oh_site *site);

/* parameters.c: for each blob, a hash of its values if it is a parameter that the net writes. */
oh_status oh_hash_parameters(oh_runner *r, uint64_t *hashes, oh_error *err);
/* Of all that the net writes and carries into the next iteration. Only names and values count. */
oh_status oh_digest_state(oh_runner *r, uint64_t *digest, oh_error *err);
