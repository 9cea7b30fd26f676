/* The address ranges that have been handed out, in order. The caller holds memory.c's lock. */
#pragma once

#include "vgpu/api.h"

typedef enum {
    OH_RANGE_NONE,
    OH_RANGE_DEVICE,
    OH_RANGE_RESERVED, /* device addresses, whose memory is charged apart */
    OH_RANGE_PINNED,
    OH_RANGE_MANAGED,
    OH_RANGE_REGISTERED, /* the program's own host memory */
} oh_range_kind;

typedef struct {
    oh_range_kind kind;
    char *start;
    int64_t bytes;
    int device;
} oh_range;

bool oh_ranges_add(oh_range range);
/* The range that holds the address, or one of OH_RANGE_NONE. */
oh_range oh_ranges_find(const void *address);
void oh_ranges_remove(const void *start);
/* The highest free place between `low` and `high`, or NULL. */
char *oh_ranges_highest_gap(const char *low, char *high, int64_t bytes, int64_t alignment);
