/* The one folder in which sandboxed programs leave anything. It is removed however ophunt ends. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "harness/base/error.h"

typedef struct {
    char folder[PATH_MAX];
    /* Inside `folder`. It has the same path inside and outside a sandbox, and its files stay. */
    char shared[PATH_MAX];
    bool in_memory; /* no disk would take it */
    int lifeline;   /* hangs up when ophunt ends */
    int lease;      /* the folder is not removed while any process has this open */
} oh_scratch;

/* The process has one at a time, which lasts until each user has released it. */
oh_status oh_scratch_acquire(const oh_scratch **scratch, oh_error *err);
void oh_scratch_release(void);
/* Whether its disk is so full that others on the machine would suffer from more. */
bool oh_scratch_is_full(const oh_scratch *scratch);

/* Never follows a link. */
void oh_remove_tree(const char *path);
/* For a forked helper: leaves the terminal's signals behind, and closes all but `kept`. */
void oh_detach(const int *kept, int count);
