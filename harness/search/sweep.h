/* The same command at several values of its batch, its scale or an operator's argument. */
#pragma once

#include "harness/search/answer.h"

typedef struct {
    double value;
    oh_verdict verdict;
    int64_t device_bytes; /* that the whole run needs */
    int64_t tensor_bytes;
    double seconds; /* of one iteration's operators; negative: not timed */
} oh_sweep_point;

/* Zeroed is empty. */
typedef struct {
    const char *name; /* "batch", "scale" or the argument's */
    OH_VECTOR(oh_sweep_point) points;
    bool fills_card;
    double full_at; /* the first value that runs out of memory */
    bool has_limit;
    oh_arena arena;
} oh_sweep;

/* `range` is "batch", "scale" or "NAME=LO:HI". Free the sweep whatever the status. */
oh_status oh_sweep_run(oh_sweep *sweep, const oh_answer *answer, const char *range, oh_error *err);
void oh_sweep_free(oh_sweep *sweep);
