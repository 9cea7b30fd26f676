/* One graph for every file format: nodes in the order that they run, joined by named blobs.
 * The graph's arena owns everything that it points to. */
#pragma once

#include "harness/base/alloc.h"
#include "harness/base/file.h"
#include "harness/base/map.h"
#include "harness/graph/constant.h"
#include "harness/graph/kind.h"

enum {
    OH_NO_BLOB = -1, /* an optional input or output that is left out */
    OH_CAFFE2_OPSET = 0,
    OH_NEWEST_OPSET = 28,
};

/* The argument that marks a node into which an exporter has folded a BatchNorm. */
#define OH_FOLDED_NORM "folded_batch_norm"

/* The type of the first node of a loop's body, whose outputs the loop sets. */
#define OH_BODY_INPUTS "BodyInputs"

/* The argument that makes the first axis of a Reshape so many rows for each item of the batch. */
#define OH_ROWS_PER_ITEM "rows_per_batch_item"

typedef struct oh_node oh_node;
typedef OH_VECTOR(oh_node *) oh_nodes;
typedef OH_VECTOR(int) oh_blob_ids;

typedef enum {
    OH_ARG_INT,
    OH_ARG_FLOAT,
    OH_ARG_STRING,
    OH_ARG_INTS,
    OH_ARG_FLOATS,
    OH_ARG_STRINGS,
    OH_ARG_TENSOR, /* also a `values` list or string so long that it was left in the file */
    OH_ARG_NET,
} oh_arg_type;

/* A subgraph shares its parent's blobs. */
typedef struct {
    oh_node **nodes;
    int count;
    int *outputs; /* ONNX: what becomes the owner's outputs */
    int output_count;
    int *provided; /* Caffe2's step nets: what the owner sets before each step */
    int provided_count;
} oh_subnet;

typedef struct {
    const char *name;
    oh_arg_type type;
    int count; /* items of a list; bytes of a string */
    union {
        int64_t i;
        float f;
        const char *s;
        const int64_t *ints;
        const float *floats;
        const char *const *strings;
        const oh_constant *tensor;
        const oh_subnet *net;
    };
    const void *original; /* see oh_graph */
} oh_arg;

typedef enum {
    OH_NODE_BACKWARD = 1 << 0,
    OH_NODE_UPDATE = 1 << 1,        /* runs only in iterations that step the optimizer */
    OH_NODE_IN_PLACE = 1 << 3,      /* output 0 takes over the memory of an input that dies here, if
                                       the operator allows it: PyTorch's relu_() and += */
    OH_NODE_KEEPS_TENSORS = 1 << 4, /* stores its outputs and last input on its autograd node */
    OH_NODE_CYCLE_START = 1 << 5,   /* runs only in the iteration after an optimizer step */
} oh_node_flags;

struct oh_node {
    int id;                           /* unique in the graph, below its node_count */
    const char *type, *name, *engine; /* never NULL */
    const struct oh_op *op;           /* set by oh_registry_bind; NULL: unknown */
    int opset;                        /* OH_CAFFE2_OPSET, or the ONNX operator set */
    int gpu;                          /* or OH_HOST */
    unsigned flags;                   /* oh_node_flags */
    int *inputs, *outputs;            /* blob ids */
    int input_count, output_count;
    uint32_t shape_only;    /* bit i: reads only the shape of input i, so does not keep it alive */
    bool reads_only_shapes; /* of all inputs; set with `op` */
    int *holds; /* blobs that it does not read, but that a Python variable keeps until it ends */
    int hold_count;
    int *controls; /* Caffe2's control_input: blobs whose last writers it waits for */
    int control_count;
    oh_arg *args;
    int arg_count;
    const oh_node *forward; /* the node whose gradient this one computes */
    const void *original;   /* see oh_graph */
};

typedef struct {
    const char *name;
    oh_kind kind;
    bool frozen;     /* a parameter that does not train, or a buffer */
    bool persistent; /* outlives the iteration under every runtime */
    int seed;        /* if not 0, stands for the id that seeds its random values, plus one */
} oh_blob;

/* A tensor that no node writes: an input of the net, or an ONNX weight. */
typedef struct {
    int blob;
    oh_constant value; /* dtype OH_UNSET: neither shape nor type is known; a dimension of -1: it
                          is not known or is named */
    const char *dim_names[OH_MAX_RANK];
    int gpu;
    bool is_weight;  /* set once, not in every iteration */
    int64_t classes; /* stand-in integers lie in 0..classes-1; 0: all are zero */
    int64_t least;   /* is added to each of them */
    bool batched;    /* `batch_axis` follows --batch */
    int batch_axis;
    int image_axis, scaled_axes; /* so many axes from that one on follow --scale; 0: none do */
} oh_feed;

typedef struct {
    oh_arena arena;
    const char *name;
    int opset; /* that of new nodes */
    OH_VECTOR(oh_blob) blobs;
    oh_map blob_ids;
    oh_nodes init;  /* run once */
    oh_nodes nodes; /* run in every iteration */
    OH_VECTOR(oh_feed) feeds;
    oh_blob_ids outputs;
    int node_count;           /* ever made, in or out of a list */
    OH_VECTOR(oh_file) files; /* that constants point into */
    /* The NetDef's message that it was read from, or NULL; a node and an argument have theirs.
     * The writer takes from it all that the graph has no member for. */
    const void *original;
} oh_graph;

oh_graph *oh_graph_new(void);
void oh_graph_free(oh_graph *graph);

/* The id of the blob with this name, which is created if it is new. "" is OH_NO_BLOB. */
int oh_graph_blob(oh_graph *graph, const char *name);
int oh_graph_blobf(oh_graph *graph, const char *format, ...) OH_PRINTF(2, 3);
/* A new blob, named `name`, with a number added if that is taken. */
int oh_graph_fresh_blob(oh_graph *graph, const char *name);
/* OH_NO_BLOB if there is none. */
int oh_graph_find(const oh_graph *graph, const char *name);
/* "" for OH_NO_BLOB. */
const char *oh_graph_name(const oh_graph *graph, int blob);
/* "gpu_0/data" gives "data". */
const char *oh_name_without_gpu(const char *name);

/* What the random values of a feed, and of a node's outputs, follow from: the id, unless the
 * blob says which id that was before the net was rewritten. */
int oh_blob_seed(const oh_graph *graph, int blob);
int oh_node_seed(const oh_graph *graph, const oh_node *node);

oh_feed *oh_graph_add_feed(oh_graph *graph, int blob);
/* NULL if the blob is not fed. Linear in the number of feeds. */
oh_feed *oh_graph_feed(const oh_graph *graph, int blob);
int oh_graph_gpu_count(const oh_graph *graph);

/* Calls `visit` for each node, and then for those of its subgraphs, until one call fails. */
typedef oh_status (*oh_node_visitor)(oh_node *node, void *context);
oh_status oh_nodes_visit(oh_node *const *nodes, int count, oh_node_visitor visit, void *context);

/* OH_IDS(x, w, b) stands for an array of blob ids and its length. */
#define OH_IDS(...) (const int[]){__VA_ARGS__}, OH_COUNT(((const int[]){__VA_ARGS__}))
#define OH_NO_IDS NULL, 0

/* A node on GPU 0, appended to `list` unless that is NULL. */
oh_node *oh_graph_add_node(oh_graph *graph, oh_nodes *list, const char *type, const int *inputs,
                           int input_count, const int *outputs, int output_count);
/* A copy with its own blob lists, which is in no list yet. */
oh_node *oh_node_clone(oh_graph *graph, const oh_node *node);
void oh_node_add_input(oh_graph *graph, oh_node *node, int blob);
void oh_node_add_output(oh_graph *graph, oh_node *node, int blob);
void oh_node_add_hold(oh_graph *graph, oh_node *node, int blob);
void oh_node_add_control(oh_graph *graph, oh_node *node, int blob);
/* Whether the node needs the values of that input, and not only its shape. */
static inline bool oh_reads_values(const oh_node *node, int input) {
    if (node->inputs[input] == OH_NO_BLOB || node->reads_only_shapes) return false;
    return input >= 32 || !(node->shape_only >> input & 1);
}
/* The first output's name, or "". */
const char *oh_node_output_name(const oh_graph *graph, const oh_node *node);
