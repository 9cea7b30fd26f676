/* The frameworks' allocators, between tensors and the driver. docs/memory.md has their rules. */
#pragma once

#include "harness/base/alloc.h"
#include "harness/memory/driver.h"

/* PyTorch keeps requests of up to this size in segments of their own. */
#define OH_LARGEST_SMALL OH_MIB
#define OH_LEAST_BLOCK 512
/* c10's segments for small and for middling requests, and its pages when they are expandable. */
#define OH_SMALL_SEGMENT (2 * OH_MIB)
#define OH_LARGE_SEGMENT (20 * OH_MIB)

typedef enum {
    OH_POOL_NONE, /* one cudaMalloc for each block */
    OH_POOL_CUB,  /* bins of powers of 8 */
    OH_POOL_THC,  /* the caching allocator of PyTorch 0.x, and Caffe2's `thc` */
    OH_POOL_C10,  /* that of PyTorch 1 and 2 */
} oh_pool_kind;

/* PYTORCH_ALLOC_CONF, for OH_POOL_C10. Zeroed is PyTorch's default. */
typedef struct {
    bool expandable;         /* expandable_segments; only on the simulated device */
    int64_t max_split_bytes; /* max_split_size_mb; 0: blocks of any size are split */
} oh_pool_options;

typedef enum {
    OH_BLOCK_IN_USE,
    OH_BLOCK_IDLE,
    OH_BLOCK_UNMAPPED, /* addresses of an expandable segment, with no memory behind them */
} oh_block_state;

/* A part of a segment that the driver gave. */
typedef struct oh_block {
    struct oh_block *before, *after; /* neighbours in the segment */
    void *address;
    int64_t bytes;
    int64_t position; /* orders blocks alike on every device, as their addresses would not */
    int64_t offset;   /* from the start of the segment */
    uint64_t rank;    /* unless it is in use: orders it in its list, before `position` does */
    int stream;       /* at most UINT16_MAX */
    oh_block_state state;
    bool small;
} oh_block;

typedef OH_VECTOR(oh_block *) oh_blocks;

/* Hears of each segment, or run of pages, that the driver gives or gets back. */
typedef struct {
    void (*changed)(void *context, const oh_block *memory, bool added);
    void *context;
} oh_pool_observer;

/* Set `kind`, `driver` and any of the next four, and zero the rest. */
typedef struct {
    oh_pool_kind kind;
    oh_driver driver;
    oh_pool_options options;
    int64_t card_bytes;     /* bounds an expandable segment; 0: no bound */
    bool falling_addresses; /* the driver puts each segment below the last, which decides ties */
    oh_pool_observer observer;

    int64_t allocated, reserved;
    bool was_refused; /* the card was full, if only of cache */
    int64_t positions_used;
    oh_blocks idle[2];     /* large, small; by stream, then size, then position */
    oh_blocks unmapped[2]; /* the same; by stream, then position */
} oh_pool;

/* `bytes` is positive. If the driver refuses, gives back the idle segments and tries once more.
 * A block that one stream has used never serves another. */
oh_status oh_pool_alloc_on(oh_pool *pool, int stream, int64_t bytes, oh_block **block,
                           oh_error *err);
static inline oh_status oh_pool_alloc(oh_pool *pool, int64_t bytes, oh_block **block,
                                      oh_error *err) {
    return oh_pool_alloc_on(pool, 0, bytes, block, err);
}
void oh_pool_release(oh_pool *pool, oh_block *block);
/* PyTorch's empty_cache(): gives back each segment, or page, that is wholly idle. */
void oh_pool_empty_cache(oh_pool *pool);
/* After every block has been released. */
void oh_pool_close(oh_pool *pool);

/* Memory that the allocator held before we began to follow it. */
typedef struct {
    int64_t bytes;
    int stream;
    bool small;
    int64_t hole_before; /* if expandable: unmapped since the last one of this stream and size */
} oh_held_segment;

/* Gives the whole segment as one block in use, to be cut up and released in parts. */
oh_status oh_pool_adopt(oh_pool *pool, const oh_held_segment *segment, oh_block **block,
                        oh_error *err);
/* Leaves a block its first `bytes`, which are fewer than it has. The rest is in the same state. */
oh_block *oh_block_cut(oh_block *block, int64_t bytes);
