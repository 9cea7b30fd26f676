/* One run, reduced to its verdict. */
#pragma once

#include "harness/session/source.h"

typedef enum { OH_NO_VERDICT, OH_FITS, OH_TIGHT, OH_OOM } oh_verdict;

/* NULL for OH_NO_VERDICT. */
const char *oh_verdict_name(oh_verdict verdict);

typedef struct {
    oh_verdict verdict;
    bool too_small;       /* an operator refuses an input of that size */
    int64_t device_bytes; /* the highest on any GPU, up to the failure */
    oh_failure failure;   /* an outline, whose strings are the source's */
} oh_trial;

/* Of `trace`, which ran with `settings`. */
oh_status oh_judge(oh_source *source, const oh_target *target, const oh_settings *settings,
                   const oh_trace *trace, oh_verdict *verdict, oh_error *err);
/* A size that overflows is out of memory. */
oh_status oh_try(oh_source *source, const oh_target *target, const oh_settings *settings,
                 oh_trial *trial, oh_error *err);

/* The smallest card that is not tight, or NULL. `known`, if not NULL, is a run of those settings.
 */
oh_status oh_smallest_card(oh_source *source, const oh_target *target, const oh_settings *settings,
                           const oh_trace *known, const oh_card **card, oh_error *err);

enum { OH_SCALE_STEPS = 400 }; /* hundredths */
typedef enum { OH_OVER_BATCH, OH_OVER_SCALE } oh_axis;

/* A binary search along one axis. */
typedef struct {
    oh_axis axis;
    int64_t most;        /* the batch, or the scale in hundredths */
    bool spares_tenth;   /* tight does not count as fitting */
    int64_t largest;     /* that fits; 0: none */
    oh_trial at, beyond; /* `beyond` has no verdict if `most` fits */
    int trials;
} oh_boundary;

/* Sets the batch, or the scale (for a range, its upper end). */
void oh_settings_move(oh_settings *settings, oh_axis axis, int64_t value);
/* Set the first three members. */
oh_status oh_find_boundary(oh_source *source, const oh_target *target, const oh_settings *settings,
                           oh_boundary *boundary, oh_error *err);
