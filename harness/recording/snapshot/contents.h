/* What a snapshot holds, in one form for all its layouts: the state at its end, and the history
 * that led there. */
#pragma once

#include "harness/recording/pages.h"
#include "harness/recording/snapshot/stacks.h"

typedef enum {
    OH_TRACED_ALLOC,
    OH_TRACED_FREE_REQUESTED,
    OH_TRACED_FREE_COMPLETED,
    OH_TRACED_SEGMENT_ALLOC,
    OH_TRACED_SEGMENT_FREE,
    OH_TRACED_SEGMENT_MAP,
    OH_TRACED_SEGMENT_UNMAP,
    OH_TRACED_OOM,
    OH_TRACED_ACTIONS,
} oh_traced_action;

typedef struct {
    uint64_t address; /* of an OH_TRACED_OOM: the device's free bytes */
    int64_t bytes, microseconds;
    int stack;
    uint16_t stream;
    uint8_t action;
} oh_traced_event;

static inline bool oh_traced_releases(const oh_traced_event *event) {
    return event->action == OH_TRACED_SEGMENT_FREE || event->action == OH_TRACED_SEGMENT_UNMAP;
}

static inline bool oh_traced_requests(const oh_traced_event *event) {
    return event->action == OH_TRACED_ALLOC || event->action == OH_TRACED_OOM;
}

typedef struct {
    uint64_t address;
    int64_t bytes;
    int64_t granted; /* 0: not known */
    int stack;
    uint16_t stream;
    bool awaits_stream; /* freed by the program, and still used by another stream */
} oh_held_block;

typedef struct {
    oh_spans segments;
    OH_VECTOR(oh_held_block) blocks;
} oh_device_state;

typedef struct {
    oh_device_state end;
    OH_VECTOR(oh_traced_event) history;
} oh_snapshot_device;

/* Zeroed is empty. */
typedef struct {
    oh_snapshot_device devices[OH_MAX_GPUS];
    oh_stacks stacks;
} oh_snapshot;

/* Gives the recording its allocator's settings and its notes. The stacks borrow the pickle. */
oh_status oh_snapshot_parse(oh_pickle *pickle, oh_snapshot *snapshot, oh_recording *recording,
                            oh_error *err);
void oh_snapshot_free(oh_snapshot *snapshot);

/* What the device held before the first event of its history. */
oh_device_state oh_snapshot_start(const oh_snapshot_device *device, int index);
void oh_device_state_free(oh_device_state *state);
/* The segment, or the pages, of a segment's event. */
oh_span oh_traced_span(const oh_traced_event *event, int device);
