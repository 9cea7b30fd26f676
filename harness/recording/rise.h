/* Finds what a loop's turns leave behind, and tells a leak from warm-up, larger inputs and a cache.
 */
#pragma once

#include "harness/recording/findings.h"
#include "harness/recording/recording.h"

typedef struct oh_rise_finder oh_rise_finder;

/* What it finds lives in `arena`. */
oh_rise_finder *oh_rise_finder_new(const oh_recording *recording, oh_arena *arena);
/* Over the turns that end at those marks, on the device where it rises most. With `only_updates`,
 * a turn goes from one optimizer's step to the next, whatever runs between them. */
oh_rise oh_rise_find(oh_rise_finder *finder, int first_mark, int last_mark, bool only_updates);
void oh_rise_finder_free(oh_rise_finder *finder);
