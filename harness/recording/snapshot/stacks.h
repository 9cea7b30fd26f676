/* The stacks of a snapshot, each read once, as the origins of a recording. */
#pragma once

#include "harness/recording/addresses.h"
#include "harness/recording/recording.h"
#include "harness/recording/snapshot/frame.h"
#include "harness/recording/snapshot/pickle.h"

enum { OH_NO_STACK = 0, OH_EMPTY_STACK = 1 };

typedef struct {
    oh_origin origin; /* `file` is still the whole path */
    int origin_index; /* in the recording, or OH_NO_INDEX until it is needed */
    oh_activity activity;
    uint64_t caller; /* tells apart the places that call an outermost module; 0 outside modules */
} oh_stack;

typedef struct {
    const oh_pickle *pickle;
    oh_value filename_key, name_key, line_key;
    oh_arena arena;
    OH_VECTOR(oh_frame) frames;
    OH_VECTOR(oh_stack) stacks;
    oh_addresses frames_by_hash, stacks_by_hash;
    /* For each container that has been read, its frame's or stack's index, plus 1. Snapshots refer
     * to the same ones again and again. */
    int *known;
    oh_file_names files;
} oh_stacks;

void oh_stacks_open(oh_stacks *stacks, oh_pickle *pickle);
/* The index of the stack with this list of frames, innermost first. */
int oh_stacks_read(oh_stacks *stacks, oh_value frames);
/* After the last stack has been read. */
void oh_stacks_finish(oh_stacks *stacks);
int oh_stacks_origin(oh_stacks *stacks, int stack, oh_recording *recording);
void oh_stacks_close(oh_stacks *stacks);
