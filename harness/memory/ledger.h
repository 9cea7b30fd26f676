/* The storages of one GPU (or of the host), and the figures that they add up to. */
#pragma once

#include "harness/graph/graph.h"
#include "harness/memory/pool.h"
#include "harness/memory/usage.h"

typedef struct oh_ledger oh_ledger;

/* Who asks for memory. */
typedef struct {
    oh_kind kind;
    int blob;            /* or OH_NO_BLOB, for scratch */
    const oh_node *node; /* or NULL, for a feed */
    int iteration;
} oh_owner;

typedef struct oh_storage {
    struct oh_storage *newer, *older;
    oh_ledger *ledger;
    oh_block *block;
    int64_t bytes;  /* as requested */
    int64_t serial; /* how many storages the ledger gave before it */
    int references;
    oh_owner owner;
} oh_storage;

typedef struct {
    oh_owner owner;
    int64_t bytes;
} oh_holding;

typedef OH_VECTOR(oh_holding) oh_holdings;

/* Set `pool`, `context` and `remembers_top`, and zero the rest. */
struct oh_ledger {
    oh_pool pool;
    int64_t context;         /* assumed; on a real GPU, as last measured */
    bool context_is_assumed; /* on a real GPU too */
    oh_storage *newest;
    oh_split held;
    int64_t tensor_bytes;
    oh_usage peak;    /* since oh_ledger_restart_peak */
    oh_split at_peak; /* when peak.tensor was reached */

    /* What was held at the highest tensor peak ever is what had been given by then, and is either
     * still there or in `gone_since_top`. */
    bool remembers_top;
    int64_t given, given_at_top, top_bytes;
    oh_holdings gone_since_top;
};

/* The storage has one reference. `bytes` is positive. */
oh_status oh_ledger_take(oh_ledger *ledger, int64_t bytes, oh_owner owner, oh_storage **storage,
                         oh_error *err);
/* Both accept NULL. Releasing sets the pointer to NULL. */
oh_storage *oh_storage_share(oh_storage *storage);
void oh_storage_release(oh_storage **storage);

oh_usage oh_ledger_usage(const oh_ledger *ledger);
void oh_ledger_restart_peak(oh_ledger *ledger);
/* The storages that existed at the highest peak, in no order. Free `items`. */
oh_holdings oh_ledger_holdings_at_top(const oh_ledger *ledger);
/* Reads the driver's own figure, where there is a driver. */
oh_status oh_ledger_measure(oh_ledger *ledger, oh_error *err);
/* Gives back everything, whatever its references. */
void oh_ledger_close(oh_ledger *ledger);
