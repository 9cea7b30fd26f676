/* What may be done with each value of a Caffe2 net without changing what the net computes. */
#pragma once

#include "harness/graph/values.h"
#include "harness/shrink/measure.h"

/* A buffer is a value and those that overwrite it in place; they have one name and one block. */
typedef struct {
    int64_t bytes;
    int gpu;
    int consumed;  /* the value that it overwrites in place, or OH_NO_VALUE */
    int buffer;    /* the first value of its buffer */
    int last_read; /* a position; the writer's if nothing reads it. Caffe2's Free also takes the
                      shape away, so reading that counts */
    /* The last position before which it can be had, as it is or by running operators again. */
    int available_until;
    bool kept;    /* its buffer is never freed, renamed or made again */
    bool repeats; /* its writer can run again at any time up to `available_until` */
} oh_value_facts;

typedef struct {
    bool shared; /* it is a view or has one, or a subnet uses it: others may reach its memory */
    bool named;  /* something other than its readers knows it by its name */
    int buffers;
} oh_blob_facts;

typedef struct {
    const oh_graph *graph;
    const oh_measures *measures;
    oh_values values;
    oh_value_facts *of_value;
    oh_blob_facts *of_blob;
} oh_facts;

/* `wanted` says for each blob whether the user reads it after an iteration. */
oh_facts oh_facts_of(const oh_graph *graph, const oh_measures *measures, const bool *wanted);
void oh_facts_free(oh_facts *facts);

static inline const oh_measure *oh_measure_at(const oh_facts *facts, int position) {
    return &facts->measures->by_id[facts->graph->nodes.items[position]->id];
}

/* Running statistics that the node updates in place. Its other outputs do not depend on them. */
bool oh_updates_statistic(const oh_node *node, int input);
/* Whether running the node at another time could be noticed other than through its blobs. */
bool oh_has_side_effects(const oh_node *node);
