/* A recording as a source: as it was, or on another card or with other options of the allocator. */
#pragma once

#include "harness/recording/recording.h"
#include "harness/session/frontend.h"

/* Takes over the recording, and leaves it empty. Close `*source` whatever the status. */
oh_status oh_recorded_open(const oh_opening *opening, oh_recording *recording, oh_source **source,
                           oh_error *err);

/* Takes over a run of the same program that failed within its `room`. */
void oh_recorded_add_failed_run(oh_source *source, oh_recording *failed);

/* PyTorch's memory snapshots, and the recordings that bundles hold. */
extern const oh_frontend oh_snapshot_frontend, oh_recording_frontend;
