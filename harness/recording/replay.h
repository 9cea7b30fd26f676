/* From a recording's events to a trace: peaks, rows, holders, the failure and growth. */
#pragma once

#include "harness/recording/recording.h"

#include "harness/trace/trace.h"

typedef struct {
    int64_t context; /* for a device whose own the recording does not give */
    /* For the allocator on each device: the card, less the context and other processes. It only
     * says when growth fills the card; refusals are the recording's own. 0: no limit. */
    int64_t room;
    bool details; /* rows and holders; a search's trials need none */
} oh_replay;

/* Growth that the recording shows is carried on through the turns that were left out. So the peak
 * can be above the recorded one, and the failure `extrapolated`. Free the trace whatever the
 * status; only `trace->recording` points into the recording. */
oh_status oh_recording_trace(const oh_recording *recording, const oh_replay *replay,
                             oh_trace *trace, oh_error *err);
