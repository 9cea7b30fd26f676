/* Where memory was asked for: the same for a net, a program and a recording. */
#pragma once

#include <stdbool.h>

#include "harness/base/alloc.h"
#include "harness/graph/kind.h"

typedef enum {
    OH_PHASE_SETUP,
    OH_PHASE_FORWARD,
    OH_PHASE_BACKWARD,
    OH_PHASE_UPDATE,
    OH_PHASE_UNKNOWN
} oh_phase;

/* NULL for OH_PHASE_UNKNOWN. */
const char *oh_phase_name(oh_phase phase);

typedef struct {
    const char *type;   /* the operator, or "Input" */
    const char *output; /* the name of what it makes; "" if that has none */
    const char *module; /* or NULL */
    const char *file;   /* of the innermost frame that is the user's own code; or NULL */
    int line;
    oh_phase phase;
} oh_site;

/* The same site with its strings in `arena`. */
oh_site oh_site_copy(const oh_site *site, oh_arena *arena);

/* Memory of one kind that one site holds or asks for. */
typedef struct {
    oh_site site;
    oh_kind kind;
    bool is_extra; /* scratch, a workspace or a queue, and not the site's output */
    int64_t bytes;
    int count; /* of blocks */
} oh_holder;

/* Largest first. */
typedef struct {
    oh_holder *items;
    int count;
} oh_holders;

/* Adds up, in place, the holders that differ only in their outputs, and sorts them. Each sum keeps
 * the output of its largest part. */
void oh_holders_merge(oh_holders *holders);
/* The same for the holders of one source line. Each sum keeps the site and kind of its largest
 * part. */
void oh_holders_merge_by_line(oh_holders *holders);
