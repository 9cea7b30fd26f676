/* What the files that resolve a net's inputs share. */
#pragma once

#include "harness/net/job.h"

typedef struct {
    const oh_node *writer, *reader; /* the first of each; an opaque writer before others */
    bool in_init, needed;           /* needed: read before the main net writes it */
    bool listed;                    /* in read_order */
    int feed;                       /* position + 1, or 0 */
    oh_feed *given;
} oh_blob_use;

typedef struct {
    oh_job *job;
    oh_blob_use *uses;
    oh_blob_ids read_order;
    oh_error *err;
} oh_resolver;

/* Whether only --input can say what the node writes. */
bool oh_is_opaque(const oh_node *node);

/* lacks.c: one message for every operator and argument that ophunt lacks, and every input without a
 * shape. */
oh_status oh_refuse_unknown(oh_resolver *r);
oh_status oh_refuse_missing(oh_resolver *r);

/* axes.c: says which inputs follow --batch and --scale. `first` is the main one, or OH_NO_BLOB. */
void oh_mark_resizable(oh_resolver *r, int first);
/* Whether the node takes that blob as a weight. */
bool oh_reads_as_weight(const oh_node *node, int blob);
