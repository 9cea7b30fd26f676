/* What PyTorch's history leaves out, and its allocator's rules determine. */
#pragma once

#include "harness/memory/pool.h"
#include "harness/recording/recording.h"

/* The options among `allocator_settings` that our pool knows. */
oh_pool_options oh_recording_pool_options(const oh_recording *recording);
/* The reverse: "expandable_segments:True", in the arena; NULL for the defaults. */
const char *oh_pool_options_text(oh_arena *arena, const oh_pool_options *options);

/* Sets `granted` wherever it is 0: the rounded request, and the tail behind it if that was too
 * short to be split off. */
void oh_recording_grant(oh_recording *recording);
