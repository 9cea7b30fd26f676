/* What the CUDA driver charges for cudaMalloc, and the limit that it enforces. Every device goes
 * through it, so that a large GPU or the host can stand in for a smaller card. */
#pragma once

#include "harness/op/device.h"

#define OH_NO_LIMIT INT64_MAX

enum { OH_FIRST_PASCAL = 60 }; /* compute capability */

typedef struct {
    oh_device *device;
    int64_t limit; /* for allocations: the card, less the context and other processes */
    int64_t large_bytes, small_bytes;
    bool before_pascal;
} oh_driver;

/* What one block adds, apart from the unused end of a shared page. */
int64_t oh_driver_rounded(int64_t bytes, bool before_pascal);
/* Without the context. */
int64_t oh_driver_bytes(const oh_driver *driver);
oh_status oh_driver_alloc(oh_driver *driver, int64_t bytes, void **address, oh_error *err);
void oh_driver_release(oh_driver *driver, void *address, int64_t bytes);
