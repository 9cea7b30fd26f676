/* Constants are from c10/cuda/CUDACachingAllocator.cpp, THCCachingAllocator.cpp and the defaults
 * in caffe2/core/context_gpu.cu. */
#include "harness/memory/pool.h"

#include <stdlib.h>

#define LEAST_BLOCK 512
#define LARGEST_SMALL OH_MIB
#define CUB_LARGEST_BIN OH_GIB
#define CUB_MOST_IDLE (10 * OH_GIB)

static bool splits(const oh_pool *pool) {
    return pool->kind == OH_POOL_THC || pool->kind == OH_POOL_C10;
}

static int64_t rounded_request(oh_pool_kind kind, int64_t bytes) {
    if (kind == OH_POOL_NONE || (kind == OH_POOL_CUB && bytes > CUB_LARGEST_BIN)) return bytes;
    if (kind == OH_POOL_THC && bytes >= OH_MIB) return oh_round_up(bytes, 128 * OH_KIB);
    if (kind != OH_POOL_CUB) return oh_round_up(bytes, LEAST_BLOCK);
    int64_t bin = LEAST_BLOCK;
    while (bin < bytes) bin *= 8;
    return bin;
}

static int64_t segment_bytes(oh_pool_kind kind, int64_t bytes) {
    if (kind == OH_POOL_THC) return oh_max(bytes, OH_MIB);
    if (kind != OH_POOL_C10) return bytes;
    if (bytes <= LARGEST_SMALL) return 2 * OH_MIB;
    return bytes < 10 * OH_MIB ? 20 * OH_MIB : oh_round_up(bytes, 2 * OH_MIB);
}

/* The first idle block that is not before (bytes, position). */
static int lower_bound(const oh_blocks *idle, int64_t bytes, int64_t position) {
    int low = 0, high = idle->count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        const oh_block *block = idle->items[middle];
        if (block->bytes < bytes || (block->bytes == bytes && block->position < position))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_idle(oh_pool *pool, oh_block *block) {
    oh_blocks *idle = &pool->idle[block->small];
    const int at = lower_bound(idle, block->bytes, block->position);
    *OH_PUSH(*idle) = block;
    memmove(&idle->items[at + 1], &idle->items[at], (idle->count - 1 - at) * sizeof(oh_block *));
    idle->items[at] = block;
    block->idle = true;
}

static oh_block *remove_idle(oh_blocks *idle, int at) {
    oh_block *block = idle->items[at];
    memmove(&idle->items[at], &idle->items[at + 1], (--idle->count - at) * sizeof(oh_block *));
    block->idle = false;
    return block;
}

static void return_segment(oh_pool *pool, oh_block *block) {
    oh_driver_release(&pool->driver, block->address, block->bytes);
    pool->reserved -= block->bytes;
    free(block);
}

void oh_pool_empty_cache(oh_pool *pool) {
    for (oh_blocks *idle = pool->idle; idle < pool->idle + 2; idle++) {
        int kept = 0;
        for (int i = 0; i < idle->count; i++) {
            if (idle->items[i]->before || idle->items[i]->after)
                idle->items[kept++] = idle->items[i];
            else
                return_segment(pool, idle->items[i]);
        }
        idle->count = kept;
    }
}

static oh_status new_segment(oh_pool *pool, int64_t bytes, oh_block **block, oh_error *err) {
    void *address = NULL;
    oh_status status = oh_driver_alloc(&pool->driver, bytes, &address, err);
    if (status == OH_DEVICE_OOM && pool->kind != OH_POOL_NONE) {
        pool->was_refused = true;
        oh_pool_empty_cache(pool);
        status = oh_driver_alloc(&pool->driver, bytes, &address, err);
    }
    if (status != OH_OK) return status;
    *block = oh_realloc(NULL, 1, sizeof **block);
    **block = (oh_block){.address = address, .bytes = bytes, .position = pool->next_position};
    pool->next_position = oh_size_add(pool->next_position, bytes);
    pool->reserved += bytes;
    return OH_OK;
}

static void split(oh_pool *pool, oh_block *block, int64_t bytes) {
    const int64_t left = block->bytes - bytes;
    if (block->small ? left < LEAST_BLOCK : left <= LARGEST_SMALL) return;
    oh_block *tail = oh_realloc(NULL, 1, sizeof *tail);
    *tail = (oh_block){.before = block,
                       .after = block->after,
                       .address = block->address ? (char *)block->address + bytes : NULL,
                       .bytes = left,
                       .position = oh_size_add(block->position, bytes),
                       .small = block->small};
    if (tail->after) tail->after->before = tail;
    block->after = tail;
    block->bytes = bytes;
    add_idle(pool, tail);
}

oh_status oh_pool_alloc(oh_pool *pool, int64_t bytes, oh_block **block, oh_error *err) {
    bytes = rounded_request(pool->kind, bytes);
    const bool small = bytes <= LARGEST_SMALL;
    oh_blocks *idle = &pool->idle[small];
    const int at = lower_bound(idle, bytes, 0);
    if (at < idle->count && (splits(pool) || idle->items[at]->bytes == bytes))
        *block = remove_idle(idle, at);
    else
        OH_TRY(new_segment(pool, segment_bytes(pool->kind, bytes), block, err));
    (*block)->small = small;
    if (splits(pool)) split(pool, *block, bytes);
    pool->allocated += (*block)->bytes;
    return OH_OK;
}

static void take_out(oh_pool *pool, const oh_block *block) {
    oh_blocks *idle = &pool->idle[block->small];
    int at = lower_bound(idle, block->bytes, block->position);
    while (idle->items[at] != block) at++;
    remove_idle(idle, at);
}

static void absorb_next(oh_block *block) {
    oh_block *next = block->after;
    block->bytes += next->bytes;
    block->after = next->after;
    if (block->after) block->after->before = block;
    free(next);
}

void oh_pool_release(oh_pool *pool, oh_block *block) {
    pool->allocated -= block->bytes;
    const bool uncached =
        pool->kind == OH_POOL_CUB &&
        (block->bytes > CUB_LARGEST_BIN || pool->reserved - pool->allocated > CUB_MOST_IDLE);
    if (pool->kind == OH_POOL_NONE || uncached) {
        return_segment(pool, block);
        return;
    }
    if (block->after && block->after->idle) {
        take_out(pool, block->after);
        absorb_next(block);
    }
    if (block->before && block->before->idle) {
        block = block->before;
        take_out(pool, block);
        absorb_next(block);
    }
    add_idle(pool, block);
}

void oh_pool_close(oh_pool *pool) {
    oh_pool_empty_cache(pool);
    free(pool->idle[0].items);
    free(pool->idle[1].items);
}
