/* What the files that resolve a net's inputs share. */
#pragma once

#include "harness/net/job.h"

typedef struct {
    const oh_node *writer, *reader;    /* the first of each; an opaque writer before others */
    bool in_init, needed;              /* needed: read before the main net writes it */
    bool listed;                       /* in read_order */
    bool holds_lengths, holds_indices; /* some operator reads it so: see oh_op */
    bool holds_items;                  /* such indices of lists, and not only of a Gather */
    int feed;                          /* position + 1, or 0 */
    oh_feed *given;
} oh_blob_use;

typedef struct {
    oh_job *job;
    oh_blob_use *uses;
    oh_blob_ids read_order;
    bool has_steps;    /* the net has a RecurrentNetwork */
    oh_shape sequence; /* the first of its inputs that was given; rank 0: none */
    oh_error *err;
} oh_resolver;

/* Whether only --input can say what the node writes. */
bool oh_is_opaque(const oh_node *node);

/* Whether the net reads it, and nothing has given it a shape yet. */
static inline bool oh_is_open(const oh_blob_use *use) {
    return use->needed && !use->in_init && !use->feed;
}

/* inputs.c: as --input does. Without a type, the blob's readers choose one. */
oh_status oh_give_shape(oh_resolver *r, int blob, oh_constant value);
/* NULL if it has none. Valid until the next shape is given. */
oh_feed *oh_shape_given_to(const oh_resolver *r, int blob);

/* lists.c: sets `holds_lengths` and `holds_indices`. */
void oh_find_lists(oh_resolver *r);
/* Gives the lengths of lists Caffe2's type, and stand-in values that add up. */
void oh_settle_lists(oh_resolver *r);

/* sequences.c: shapes for a RecurrentNetwork's sequences; and, once their dimensions have sizes,
 * for its states, lengths and targets. */
oh_status oh_assume_sequences(oh_resolver *r);
oh_status oh_deduce_from_sequences(oh_resolver *r);

/* lacks.c: one message for every operator and argument that ophunt lacks, and every input without a
 * shape. */
oh_status oh_refuse_unknown(oh_resolver *r);
oh_status oh_refuse_missing(oh_resolver *r);

/* axes.c: says which inputs follow --batch and --scale. `first` is the main one, or OH_NO_BLOB. */
void oh_mark_resizable(oh_resolver *r, int first);
/* Whether the node takes that blob as a weight. */
bool oh_reads_as_weight(const oh_node *node, int blob);
