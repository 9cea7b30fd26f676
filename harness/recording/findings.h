/* What a recording shows beyond the fields that every trace has. It lives in the trace's arena. */
#pragma once

#include "harness/memory/usage.h"
#include "harness/trace/site.h"

typedef enum {
    OH_RISE_NONE,
    OH_RISE_INPUT, /* all that a turn computes is larger than in the turn before */
    OH_RISE_CACHE, /* the model keeps it and reads it again, as in generation */
    /* The leaks. */
    OH_RISE_GRAPH,    /* a loss or an output is kept with its graph, in training */
    OH_RISE_NO_GRAD,  /* the same where no backward pass follows */
    OH_RISE_CTX,      /* a tensor is stored on an autograd.Function's `ctx` */
    OH_RISE_TENSORS,  /* tensors are kept, without a graph that we know of */
    OH_RISE_GATHERED, /* one tensor is replaced by a longer one */
} oh_rise_cause;

/* What each turn of a loop leaves behind. */
typedef struct {
    oh_rise_cause cause;
    int device;
    int64_t bytes, granted;
    int64_t peak_step;  /* what a turn's peak has over the one before, in allocated bytes */
    oh_holders holders; /* the bytes of one turn, by site */
    oh_site last_made;  /* the newest tensor that a turn leaves: for a graph, its end */
    int witness;        /* an allocation that lives for as long as they are kept */
} oh_rise;

static inline bool oh_rise_is_leak(const oh_rise *rise) {
    return rise->cause >= OH_RISE_GRAPH;
}

/* A kept number takes one block of 512 bytes; a million steps of a few of them fit any card. */
static inline bool oh_rise_is_slight(const oh_rise *rise) {
    return rise->granted <= 2048;
}

/* Consecutive turns that do the same: a pass over a DataLoader, the tokens of one generation. */
typedef struct {
    const char *file; /* where it calls the model; or NULL */
    int line;
    bool trains, over_loader;
    int first_mark, last_mark;
    /* Training's steps count on from loop to loop, with those left out; others start at 0. */
    int64_t first_step;
    int64_t turns;   /* that ran */
    int64_t skipped; /* that were left out; 0 also where nobody knows */
    bool cut;
    oh_usage peak; /* of the turns that ran, on the fullest GPU */
    oh_rise rise;
} oh_loop;

/* When something happened, in the user's terms. */
typedef struct {
    const oh_loop *loop; /* NULL before the first turn has ended, if there is no loop */
    int64_t step;
    bool after_loop; /* in what follows the loop's last turn, and is no further turn of it */
    bool in_eval;
    oh_site site;
} oh_moment;

typedef struct oh_findings {
    oh_loop *loops;
    int loop_count;
    const oh_loop *rising; /* the loop whose rise matters most; or NULL */
    bool rise_is_endless;  /* nothing shows that it stops */
    int64_t carried_bytes; /* of the peak: added for turns that were left out */
    oh_moment peak, failure;
    int failure_event;     /* or negative */
    int focus_row;         /* the failure's, or else the peak's */
    int survived_refusals; /* requests that failed, and the program went on */
    int64_t device_free;   /* at the failure; negative: not known */
} oh_findings;
