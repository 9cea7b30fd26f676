/* A recording's requests, put to our model of the allocator on another card or with other options.
 */
#pragma once

#include "harness/memory/pool.h"
#include "harness/recording/recording.h"

typedef struct {
    int64_t room[OH_MAX_GPUS]; /* for the allocator on each device; or OH_NO_LIMIT */
    int64_t card_bytes;        /* 0: no particular card */
    oh_pool_options options;
} oh_what_if;

/* Fills the empty `result`, which borrows from `recorded`. It ends at the first request that is
 * refused. The request that ended the recorded run is made once more, and freed at once. */
void oh_what_if_replay(const oh_recording *recorded, const oh_what_if *what_if,
                       oh_recording *result);

/* The room that the allocator had when the recorded run failed; OH_NO_LIMIT if it did not. */
int64_t oh_recorded_room(const oh_recording *recorded);
/* Whether the run went as it would with that room on each device: its allocator never held more,
 * and never had to give back its cache. */
bool oh_recording_never_exceeds(const oh_recording *recorded, int64_t room);
