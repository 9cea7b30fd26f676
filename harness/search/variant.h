/* The user's command with more words. */
#pragma once

#include "harness/search/trial.h"
#include "harness/session/frontend.h"

typedef struct {
    oh_request request;
    oh_source *source;
    oh_settings settings;
    oh_target own_target; /* a predicted context follows the runtime */
    const oh_target *target;
} oh_variant_run;

/* `more` may be NULL. The variant must not move. Close it whatever the status. */
oh_status oh_variant_open(oh_variant_run *variant, const oh_source *source, const oh_target *target,
                          const oh_words *more, oh_purpose purpose, oh_error *err);
void oh_variant_close(oh_variant_run *variant);
/* The verdict and the whole need that a run with those settings would report. */
oh_status oh_variant_predict(const oh_variant_run *variant, const oh_settings *settings,
                             oh_verdict *verdict, int64_t *device_bytes, oh_error *err);

/* doubts.c: warns of each doubt that is likely, or that runs out of memory where `own` did not. */
void oh_weigh_doubts(const oh_source *source, const oh_target *target, const oh_trial *own,
                     oh_notes *warnings);
