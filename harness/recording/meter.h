/* The figures of each device, as a recording's events go by. */
#pragma once

#include "harness/memory/usage.h"
#include "harness/recording/recording.h"

/* `driver` is `reserved`: segments are whole pages. */
typedef struct {
    const oh_recording *recording;
    oh_usage usage[OH_MAX_GPUS];
    oh_split split[OH_MAX_GPUS];
} oh_meter;

/* `contexts` has one entry for each device. */
void oh_meter_start(oh_meter *meter, const oh_recording *recording, const int64_t *contexts);
/* Gives the device whose figures the event changed, or OH_NO_INDEX. */
int oh_meter_apply(oh_meter *meter, oh_event event);

static inline bool oh_event_frees(oh_event event) {
    return event.type == OH_EVENT_FREE || event.type == OH_EVENT_FREE_LATER;
}

/* With its strings in `arena`. */
oh_site oh_origin_site(const oh_origin *origin, oh_arena *arena);
/* What is allocated on a device after so many events, by site. The list, which has room for
 * `spare` more, is in `arena`. */
oh_holders oh_holders_after(const oh_recording *recording, int event_count, int device, int spare,
                            oh_arena *arena);
