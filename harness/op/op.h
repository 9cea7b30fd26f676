/* The operator contract. An operator plans (shapes and memory, on every device) and runs (only on
 * devices that compute). One `run` serves cpu and cuda: it launches kernels and library calls. */
#pragma once

#include "harness/base/text.h"
#include "harness/graph/args.h"
#include "harness/graph/config.h"
#include "harness/op/device.h"

typedef enum { OH_CAFFE2, OH_PYTORCH, OH_PYTORCH_0_4, OH_PYTORCH_0_3, OH_RUNTIME_COUNT } oh_runtime;

/* The settings of a run. */
typedef struct {
    oh_runtime runtime;
    bool cudnn, cudnn_benchmark;
    bool allows_tf32;        /* in convolutions, as PyTorch does */
    int64_t workspace_limit; /* the user's --workspace, which overrides a node's own; or -1 */
    int compute_capability;  /* 61 for 6.1 */
    int64_t batch;           /* the user's --batch, or 0; for data readers */
    double scale;            /* this iteration's --scale; for data readers */
    oh_shape input;          /* the user's shape for a data reader's main output; rank 0: none */
    int64_t stride;          /* scaled heights and widths are rounded up to a multiple of it */
    const oh_config *config; /* the net's own, for its front end's operators; never NULL */
    oh_notes *assumptions;   /* add what a plan assumes, with oh_notes_add */
    oh_notes *warnings;      /* likewise, where it could turn the verdict */
} oh_env;

typedef struct {
    oh_dtype dtype; /* OH_UNSET: absent */
    oh_shape shape;
    void *data;        /* in `run`: contiguous, on the call's device; NULL if empty or absent */
    const void *known; /* a small tensor's values on the host, if they follow from shapes and
                          constants alone; else NULL */
    bool strided;      /* in `plan`: a view that is not contiguous, laid out by `stride` */
    int64_t stride[OH_MAX_RANK]; /* in elements */
} oh_tensor;

/* Where an output's memory and values come from. Set with the oh_plan_ functions of plan.h. */
typedef struct {
    enum { OH_COMPUTED, OH_COPY_OF, OH_VIEW_OF, OH_FREED } origin;
    int input;
    int64_t offset; /* of a view, in elements from the input's first */
    bool on_host;
    bool rewritten;            /* a view, to which the kernel writes through the input */
    const oh_constant *values; /* the runner writes them */
} oh_output_plan;

typedef enum {
    OH_SCRATCH_PRIVATE,        /* Caffe2 keeps it with the operator; PyTorch frees it at once */
    OH_SCRATCH_SAVED,          /* PyTorch keeps it for the backward pass */
    OH_SCRATCH_COLUMNS,        /* im2col; old PyTorch keeps it with the autograd graph */
    OH_SCRATCH_SHARED_COLUMNS, /* Caffe2's shared_buffer: one for each GPU */
    OH_SCRATCH_ROLE_COUNT,
} oh_scratch_role;

enum { OH_MAX_SCRATCH = 6, OH_MAX_KNOWN = 64 /* elements */ };

typedef struct {
    const oh_graph *graph;
    const oh_node *node;
    const oh_env *env;
    oh_device *device;
    oh_tensor *in, *out; /* 8 more of each than the count can be read, and are OH_UNSET */
    int in_count, out_count;
    const oh_constant *const *given; /* for each output: its shape from --input, or NULL */
    uint64_t run_seed;               /* for oh_call_seed, as is the iteration */
    int iteration;
    oh_error *err;
    oh_arena *arena; /* host memory that lasts for the call */

    /* Written by `plan`. */
    oh_output_plan *out_plan;
    struct {
        oh_scratch_role role;
        int64_t bytes;
    } scratch[OH_MAX_SCRATCH];
    int scratch_count;
    int64_t workspace_bytes; /* cuDNN's. In `run`: what was granted, which under PyTorch may be 0 */
    int workspace_index;     /* Caffe2's cudnn_state, 0 to 3 */
    bool times_algorithms;   /* a cuDNN search, after which PyTorch empties its cache */
    int queued_copies;       /* further copies of every output that wait on the GPU */
    void *state;             /* anything that `plan` leaves for `run`, from oh_plan_state */

    /* For `run`. */
    void *workspace;
    oh_status status; /* the first failure; launches do nothing after it */
    bool launched;    /* a kernel of ours */
    struct oh_temp *temps;
} oh_call;

/* Differs by run seed, node and iteration. */
uint64_t oh_call_seed(const oh_call *c);

typedef enum {
    /* `run` is plain C on host pointers; the runner copies inputs and outputs across. */
    OH_OP_HOST_CODE = 1 << 0,
    /* Its outputs do not follow from its inputs alone, so it is never evaluated while planning. */
    OH_OP_RANDOM = 1 << 1,
    /* Reads only shapes, so its inputs need no values. See also oh_node.shape_only. */
    OH_OP_SHAPE_ONLY = 1 << 2,
    /* An input that nothing has written yet (a queue, a first gradient) arrives as OH_UNSET. */
    OH_OP_UNSET_INPUTS = 1 << 3,
    /* Feeds the net, so its outputs count as inputs. */
    OH_OP_READS_DATA = 1 << 4,
    /* An output's size depends on values, so --input may give it: see `given`. */
    OH_OP_SIZED_BY_DATA = 1 << 11,
    /* Output `loss_output` is a loss, so --train adds none. */
    OH_OP_LOSS = 1 << 5,
    /* An optimizer's step; `state_inputs` marks its state. */
    OH_OP_OPTIMIZER = 1 << 6,
    /* PyTorch would call cuBLAS, whose workspace it takes at the first such call. */
    OH_OP_USES_BLAS = 1 << 7,
    /* `run` handles only float32 among the float types. The runner gives it float32 copies of
       16-bit tensors, and rounds its results; float64 is only predicted. */
    OH_OP_FLOAT32 = 1 << 8,
    /* Takes arguments that it does not know: it stands in for another operator. */
    OH_OP_ANY_ARGS = 1 << 12,
    /* Computes with the narrow types of dtype.h, which other operators may only pass on. */
    OH_OP_NARROW_TYPES = 1 << 9,
} oh_op_flags;

typedef enum { OH_IN_CAFFE2 = 1, OH_IN_ONNX = 2, OH_IN_BOTH = 3 } oh_dialects;

enum { OH_MANY = 1 << 20 };

typedef struct oh_grad oh_grad;

/* One built-in check. A tensor is "SHAPE[:dtype][ = values]" or "SHAPE[:dtype] ~ LO HI". Without
 * values an input is random (floats in -1..1; integers in LO..HI, inclusive) and only an output's
 * shape is compared. "" is an absent input; "?" an output that is not compared. */
typedef struct {
    const char *name;
    const char *args; /* as for oh_node_setf */
    const char *in[12];
    const char *out[12];
    const char *vary;   /* "n=1..3 k=1..2": seeded values for $n and $k in args, in and out */
    const char *fails;  /* planning must fail with a message that contains this */
    const char *config; /* "KEY=VALUE KEY=VALUE", for a front end's operators */
    const char *names;  /* "x w -> x": blob names, where they matter; default: all different */
    const char *node_name;
    int opset;          /* default: Caffe2 if the operator is one of its, else the newest */
    bool skip_gradient; /* finite differences do not apply: say why beside it */
} oh_case;

typedef struct oh_op {
    const char *name;
    const char *doc; /* one sentence */
    oh_dialects dialects;
    int min_inputs, max_inputs, min_outputs, max_outputs;
    const char *args;       /* space-separated; any other argument is refused, unless the registry
                               knows that it changes nothing */
    const char *in_place;   /* the input:output pairs that may be one blob: "0:0 1:0", or "any" */
    unsigned flags;         /* oh_op_flags */
    uint32_t state_inputs;  /* bit i: input i is optimizer state */
    uint32_t buffer_inputs; /* bit i: input i never trains (running statistics) */
    uint32_t length_inputs; /* bit i: input i holds the lengths of sequences or lists */
    uint32_t index_inputs;  /* bit i: input i holds an integer for each item of the batch's lists */
    int loss_output;
    int variant; /* tells apart operators that share a plan and a run */

    /* Checks inputs and arguments, and sets each output's type and shape. Sees no `data`. Where
     * a size depends on data, it plans an upper bound. */
    oh_status (*plan)(oh_call *c);
    /* Computes the outputs whose origin is OH_COMPUTED and whose values the plan did not give.
     * May shrink their shapes. NULL if there are none. */
    void (*run)(oh_call *c);

    /* The backward pass: a recipe for oh_grad_emit, OH_NO_GRADIENT, or a function. With none of
     * them, training through the operator is an error. */
    const char *gradient;
    oh_status (*derive)(oh_grad *g);

    const oh_case *cases;
    int case_count;
} oh_op;

#define OH_NO_GRADIENT ""
#define OH_INPUTS(least, most) .min_inputs = (least), .max_inputs = (most)
#define OH_OUTPUTS(least, most) .min_outputs = (least), .max_outputs = (most)
#define OH_NO_CASES .cases = NULL
#define OH_CASES(table) .cases = (table), .case_count = OH_COUNT(table)

/* A height or width at a scale. */
int64_t oh_scaled_side(int64_t side, double scale, int64_t stride);

static inline bool oh_is_set(const oh_tensor *tensor) {
    return tensor->dtype != OH_UNSET;
}

static inline int64_t oh_tensor_count(const oh_tensor *tensor) {
    return oh_is_set(tensor) ? oh_shape_count(&tensor->shape) : 0;
}

static inline int64_t oh_tensor_bytes(const oh_tensor *tensor) {
    return oh_dtype_size(tensor->dtype, oh_tensor_count(tensor));
}

/* Whether the node asks for output `index`. */
static inline bool oh_wants_output(const oh_call *c, int index) {
    return index < c->out_count && c->node->outputs[index] != OH_NO_BLOB;
}

static inline int oh_variant(const oh_call *c) {
    return c->node->op->variant;
}

static inline bool oh_is_onnx(const oh_call *c) {
    return c->node->opset != OH_CAFFE2_OPSET;
}

/* Its type, or the one that --like gives it. */
static inline const char *oh_node_acts_as(const oh_node *node) {
    return node->op ? node->op->name : node->type;
}
