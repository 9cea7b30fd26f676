/* The frameworks' allocators, between tensors and the driver. docs/memory.md has their rules. */
#pragma once

#include "harness/base/alloc.h"
#include "harness/memory/driver.h"

typedef enum {
    OH_POOL_NONE, /* one cudaMalloc for each block */
    OH_POOL_CUB,  /* bins of powers of 8 */
    OH_POOL_THC,  /* the caching allocator of PyTorch 0.x, and Caffe2's `thc` */
    OH_POOL_C10,  /* that of PyTorch 1 and 2 */
} oh_pool_kind;

/* A part of a segment that the driver gave. */
typedef struct oh_block {
    struct oh_block *before, *after; /* neighbours in the segment */
    void *address;
    int64_t bytes;
    int64_t position; /* orders blocks alike on every device, as their addresses would not */
    bool idle, small;
} oh_block;

typedef OH_VECTOR(oh_block *) oh_blocks;

/* Set `kind` and `driver`, and zero the rest. */
typedef struct {
    oh_pool_kind kind;
    oh_driver driver;
    int64_t allocated, reserved;
    bool was_refused; /* the card was full, if only of cache */
    int64_t next_position;
    oh_blocks idle[2]; /* large, small; by size, then position */
} oh_pool;

/* `bytes` is positive. If the driver refuses, gives back the idle segments and tries once more. */
oh_status oh_pool_alloc(oh_pool *pool, int64_t bytes, oh_block **block, oh_error *err);
void oh_pool_release(oh_pool *pool, oh_block *block);
/* PyTorch's empty_cache(): gives back each segment that is wholly idle. */
void oh_pool_empty_cache(oh_pool *pool);
/* After every block has been released. */
void oh_pool_close(oh_pool *pool);
