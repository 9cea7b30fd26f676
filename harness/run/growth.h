/* How memory moves from one iteration to the next, judged by the storages that exist. */
#pragma once

#include "harness/run/state.h"

/* After the last iteration. `first` is the split at the first iteration's peak. `*leaker`
 * is the node that holds the most of a leak. */
oh_growth oh_growth_of(const oh_runner *r, const oh_split *first, const oh_node **leaker);
/* extrapolate.c: carries the trace on to --iters, or to where a leak fills the card. */
void oh_extrapolate(const oh_runner *r, const oh_node *leaker);
