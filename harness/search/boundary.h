/* The largest batch or scale that fits. */
#pragma once

#include "harness/search/trial.h"

enum { OH_SCALE_STEPS = 400 }; /* hundredths */
typedef enum { OH_OVER_BATCH, OH_OVER_SCALE } oh_axis;

/* A search along one axis. */
typedef struct {
    oh_axis axis;
    int64_t most;        /* the batch, or the scale in hundredths */
    bool spares_tenth;   /* tight does not count as fitting */
    bool checks_below;   /* the next five values below must fit too */
    bool value_only;     /* `at` and `beyond` are not wanted */
    int64_t hint;        /* the value to try first; 0: none */
    int64_t largest;     /* that fits; 0: none */
    oh_trial at, beyond; /* `beyond` has no verdict if `most` fits */
    int trials;
} oh_boundary;

/* Sets the batch, or the scale (for a range, its upper end). */
void oh_settings_move(oh_settings *settings, oh_axis axis, int64_t value);
/* Set the members before `largest`. */
oh_status oh_find_boundary(oh_source *source, const oh_target *target, const oh_settings *settings,
                           oh_boundary *boundary, oh_error *err);
/* A hint, from a run at `present`. */
int64_t oh_guess_boundary(const oh_trace *run, const oh_target *target, oh_axis axis,
                          int64_t present, bool spares_tenth);
