/* Who writes and who reads what. A blob is a name, which a Caffe2 net may write many times; each
 * write makes a value. The analysis holds until the list, or a node's blobs, are changed. */
#pragma once

#include "harness/graph/graph.h"

enum { OH_NO_VALUE = -1, OH_NO_POSITION = -1 };

typedef enum {
    OH_USE_INPUT,
    OH_USE_HOLD,
    OH_USE_CONTROL,
    OH_USE_RESULT,   /* a subnet hands it to its owner */
    OH_USE_FALLBACK, /* a subnet overwrites it, so it is what remains if that does not run */
} oh_use_kind;

/* What happens in a subnet has the position of the listed node that owns it. */
typedef struct {
    oh_node *node;
    int position;
    int index; /* among the node's inputs, holds or controls */
    oh_use_kind kind;
    bool in_subnet;
} oh_use;

typedef struct {
    int blob;
    int position;       /* of the writer; OH_NO_POSITION without one */
    oh_node *writer;    /* NULL: the blob held it before the list ran, if it held anything */
    const oh_use *uses; /* in the order that they run */
    int use_count;
    int next; /* the value that replaces it, or OH_NO_VALUE */
    bool in_subnet;
} oh_value;

typedef struct {
    /* Item `blob` is what that blob holds at the start. The written ones follow in their order. */
    oh_value *items;
    int count, blob_count;
    int *last; /* for each blob: its value at the end */
    oh_use *all_uses;
    int *operands; /* for each listed node: the values of its inputs, outputs, holds and controls */
    int *first_operand;
    oh_node *const *nodes;
} oh_values;

oh_values oh_values_of(const oh_graph *graph, const oh_nodes *list);
void oh_values_free(oh_values *values);

/* Of the node at `position`; OH_NO_VALUE where the operand is left out. */
static inline int oh_value_read(const oh_values *values, int position, int input) {
    return values->operands[values->first_operand[position] + input];
}

static inline int oh_value_written(const oh_values *values, int position, int output) {
    return oh_value_read(values, position, values->nodes[position]->input_count + output);
}

static inline int oh_value_held(const oh_values *values, int position, int hold) {
    return oh_value_written(values, position, values->nodes[position]->output_count + hold);
}

static inline int oh_value_awaited(const oh_values *values, int position, int control) {
    return oh_value_held(values, position, values->nodes[position]->hold_count + control);
}

/* The first and the last node that has the value as an input; NULL if none has. */
const oh_use *oh_value_first_read(const oh_value *value);
const oh_use *oh_value_last_read(const oh_value *value);

/* These accept OH_NO_BLOB and blobs that are newer than the analysis, and then find nothing. */
const oh_value *oh_blob_first_write(const oh_values *values, int blob);
const oh_value *oh_blob_last_write(const oh_values *values, int blob);
const oh_use *oh_blob_first_read(const oh_values *values, int blob);
/* Whether the list reads the blob before it writes it. */
bool oh_blob_comes_from_outside(const oh_values *values, int blob);
