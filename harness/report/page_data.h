/* What the scripts of the HTML page draw. Of a recording it is bounded, however long that is. */
#pragma once

#include <jansson.h>

#include "harness/recording/recording.h"
#include "harness/search/answer.h"

json_t *oh_page_data(const oh_answer *answer);

/* The holders that the page tells apart: each is one kind of memory from one origin. */
typedef struct {
    int *index_of; /* by origin, then kind */
    int count;     /* holder 0 stands for all that are too small to list */
} oh_page_holders;

static inline int oh_page_holder_key(const oh_allocation *allocation) {
    return allocation->origin * OH_KIND_COUNT + allocation->kind;
}

static inline int oh_page_holder_of(const oh_page_holders *holders, const oh_allocation *block) {
    return holders->index_of[oh_page_holder_key(block)];
}

/* page_timeline.c: the holders, their bytes over time, and the segments. */
json_t *oh_timeline_json(const oh_recording *recording, int gpu);
/* page_segments.c: after so many events. */
json_t *oh_segments_json(const oh_recording *recording, int event_count, int gpu,
                         const oh_page_holders *holders);
