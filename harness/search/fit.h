/* The largest batch and scale that fit. */
#pragma once

#include "harness/search/boundary.h"

typedef struct {
    int64_t batch;
    double scale; /* the largest that fits; 0: none */
    oh_trial at, beyond;
    const oh_card *smallest;
} oh_frontier_point;

typedef struct {
    int64_t value;
    oh_trial trial; /* without a verdict where the source refuses that value */
} oh_tried;

typedef void oh_progress(const char *line);

typedef struct oh_fit {
    oh_source *source;
    const oh_target *target;
    oh_progress *progress;    /* hears of each real run */
    oh_boundary batch, scale; /* `most` is 0 for an axis that was not searched */
    oh_trial as_given;
    OH_VECTOR(oh_frontier_point) frontier;
    const oh_card *smallest; /* for the net as given */

    /* In place of a frontier: for --over, and for a source that searches by itself. */
    const char *over; /* the dimension of `dim`; NULL: the batch */
    oh_boundary dim;
    int64_t step; /* only its multiples are tried */
    OH_VECTOR(oh_tried) tried;
    const char *refusal; /* what ends the range, where that is not a lack of memory */
    int64_t roomy;       /* a guess at the largest value that is not tight; or 0 */

    int trials, real_runs;
    oh_notes assumptions, warnings;
} oh_fit;

/* Free it whatever the status. */
oh_status oh_fit_find(oh_fit *fit, oh_source *source, const oh_target *target,
                      oh_progress *progress, oh_error *err);
/* fit_dim.c: its part for a net with --over. */
oh_status oh_fit_dim(oh_fit *fit, oh_error *err);
bool oh_fit_found_any(const oh_fit *fit);
void oh_fit_free(oh_fit *fit);
