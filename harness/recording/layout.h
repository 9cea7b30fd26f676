/* Where the blocks lie in the allocator's segments, at one moment of a recording. */
#pragma once

#include "harness/recording/recording.h"

typedef struct {
    uint64_t address;
    int allocation;
} oh_placed_block;

typedef struct {
    oh_span span;
    int first_block, block_count;
} oh_placed_segment;

/* Both by address. A block that still waits for another stream is among them. */
typedef struct {
    OH_VECTOR(oh_placed_segment) segments;
    OH_VECTOR(oh_placed_block) blocks;
    bool is_sound; /* every block lies within a segment, and none on another */
} oh_layout;

/* After so many events. */
oh_layout oh_layout_after(const oh_recording *recording, int event_count, int device);
void oh_layout_free(oh_layout *layout);
