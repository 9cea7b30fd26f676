/* When each framework takes and gives back memory. docs/memory.md has the same table in words. */
#pragma once

#include "harness/memory/pool.h"
#include "harness/op/op.h"

/* How long an operator's scratch lives. */
typedef enum {
    OH_FOR_CALL,
    OH_UNTIL_BACKWARD,   /* until its own gradient has run; for the call where none will */
    OH_UNTIL_GRAPH_DIES, /* until the next forward pass is complete; likewise */
    OH_WITH_OPERATOR,
    OH_WITH_GPU, /* one buffer that all operators share */
} oh_lifetime;

typedef struct {
    const char *name;
    oh_pool_kind pool; /* unless --pool says otherwise */
    /* Tensors are counted references that die after their last reader, and autograd makes the
     * backward pass. Else blobs stay in a workspace, and only ever grow. */
    bool is_eager;
    oh_lifetime scratch[OH_SCRATCH_ROLE_COUNT];
    bool shares_cudnn_workspace; /* for the whole run; else each call takes its own, if it can */
    bool takes_blas_workspace;
    bool zero_grad_frees;
    bool copies_gradients_for_decay; /* all of them at once, in SGD and Adam */
    bool drops_results;              /* before the next iteration begins */
    bool leaks_stored_tensors;       /* those that a custom function keeps on its autograd node */
    bool allows_tf32;
    bool loads_kernels_lazily;
    int typical_capability;   /* of the card that is assumed where none is named */
    const char *cudnn_switch; /* how its users turn cuDNN on */
    const char *upgrade;      /* the runtime that has replaced it; or NULL */
} oh_runtime_rules;

extern const oh_runtime_rules oh_runtimes[OH_RUNTIME_COUNT];
