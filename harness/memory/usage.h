/* The figures of one GPU at one moment. */
#pragma once

#include "harness/base/size.h"
#include "harness/graph/kind.h"

/* In bytes. docs/json.md defines the first five. */
typedef struct {
    int64_t live, tensor, allocated, reserved, device;
    int64_t driver; /* the driver's model of our allocations: `device` without the context */
} oh_usage;

typedef struct {
    int64_t bytes[OH_KIND_COUNT];
} oh_split;

/* Raises each figure of `peak` to that of `usage`. */
static inline void oh_usage_raise(oh_usage *peak, const oh_usage *usage) {
    peak->live = oh_max(peak->live, usage->live);
    peak->tensor = oh_max(peak->tensor, usage->tensor);
    peak->allocated = oh_max(peak->allocated, usage->allocated);
    peak->reserved = oh_max(peak->reserved, usage->reserved);
    peak->device = oh_max(peak->device, usage->device);
    peak->driver = oh_max(peak->driver, usage->driver);
}
