/* A recording's loops, and what becomes of their growth in the turns that were not run. */
#pragma once

#include "harness/recording/findings.h"
#include "harness/recording/recording.h"

/* A leak that nothing ends is followed for so many steps, which few training runs exceed. */
#define OH_LEAK_HORIZON INT64_C(1000000)

/* Fills in the loops, without their peaks. */
void oh_loops_find(const oh_recording *recording, oh_findings *findings, oh_arena *arena);
/* Whether they are passes of one loop in the program. */
bool oh_loops_are_alike(const oh_loop *a, const oh_loop *b);
/* Its site has no type unless the event is a request that was made while recording. */
oh_moment oh_moment_at(const oh_recording *recording, const oh_findings *findings, int event,
                       oh_arena *arena);

/* A point of the run as it would be with no turn left out. */
typedef struct {
    int event;         /* the recorded one that it is like */
    int64_t allocated; /* there */
    int64_t added;     /* what the turns that were left out add to it */
} oh_carried_point;

typedef struct {
    const oh_loop *loop; /* whose rise matters most; NULL if nothing rises */
    bool is_endless;
    oh_carried_point peak;
    /* The peak if each block that is added wastes as much again. A gap that no such block can use
     * is smaller than the block, and a segment holds at least one. */
    int64_t most_with_gaps;
    /* With a limit. */
    int64_t full_step; /* at which the rise fills the card, if the loop goes on so long; or -1 */
    bool gets_full;    /* it does go on so long, or may */
    oh_carried_point full;
} oh_outlook;

/* `usable` has, for each device, the most that can be allocated; 0: no limit. */
oh_outlook oh_outlook_of(const oh_recording *recording, const oh_findings *findings,
                         const int64_t *usable);
