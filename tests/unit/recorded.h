/* Recordings built by hand. Each block has a segment of its own, which goes with it. */
#pragma once

#include "harness/recording/recording.h"

static inline int take(oh_recording *recording, oh_origin origin, oh_kind kind, int64_t bytes) {
    const uint64_t address = (uint64_t)(recording->allocations.count + 1) << 40;
    const int64_t granted = oh_round_up(bytes, 512);
    oh_recording_span(recording, OH_EVENT_RESERVE,
                      &(oh_span){.address = address, .bytes = granted});
    return oh_recording_allocate(recording,
                                 &(oh_allocation){.bytes = bytes,
                                                  .granted = granted,
                                                  .address = address,
                                                  .origin = oh_recording_origin(recording, &origin),
                                                  .form = OH_NO_INDEX,
                                                  .kind = (uint8_t)kind});
}

static inline void drop(oh_recording *recording, int block) {
    if (block == OH_NO_INDEX) return;
    const oh_allocation *held = &recording->allocations.items[block];
    oh_recording_event(recording, OH_EVENT_FREE, block);
    oh_recording_span(recording, OH_EVENT_RELEASE,
                      &(oh_span){.address = held->address, .bytes = held->granted});
}

/* A forward operator at a line of train.py. */
static inline oh_origin at_line(int line, const char *type, const char *module, unsigned flags) {
    return (oh_origin){.type = type,
                       .module = module,
                       .file = "train.py",
                       .line = line,
                       .phase = OH_PHASE_FORWARD,
                       .flags = flags};
}
