/* One run, reduced to its verdict. */
#pragma once

#include "harness/session/source.h"

enum { OH_FIRST_WITH_BFLOAT16 = 80 }; /* compute capability */

typedef enum { OH_NO_VERDICT, OH_FITS, OH_TIGHT, OH_OOM } oh_verdict;

/* The most that fits without being tight. */
static inline int64_t oh_roomy_bytes(int64_t capacity) {
    return capacity - capacity / 10;
}

/* NULL for OH_NO_VERDICT. */
const char *oh_verdict_name(oh_verdict verdict);
/* Whether less than a tenth of the capacity is left. */
bool oh_is_tight(int64_t bytes, int64_t capacity);

typedef struct {
    oh_verdict verdict;
    bool too_small;          /* an operator refuses an input of that size */
    int64_t device_bytes;    /* the highest on any GPU, up to the failure */
    int64_t allocated_bytes; /* on the fullest GPU, likewise */
    oh_failure failure;      /* an outline, whose strings are the source's */
} oh_trial;

/* Over a range of scales a cache fills any card, and gives way when it must. What such a run needs
 * is what it takes without a limit, where the cache holds one scale at a time. */
bool oh_cache_outgrows_need(const oh_settings *settings);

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
