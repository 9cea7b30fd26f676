/* Constants are from c10/cuda/CUDACachingAllocator.cpp, THCCachingAllocator.cpp and the defaults
 * in caffe2/core/context_gpu.cu. */
#include <stdlib.h>

#include "harness/memory/pool_blocks.h"

#define CUB_LARGEST_BIN OH_GIB
#define CUB_MOST_IDLE (10 * OH_GIB)
#define MOST_UNSPLIT_WASTE (20 * OH_MIB) /* the default of max_non_split_rounding_mb */

static bool splits(const oh_pool *pool) {
    return pool->kind == OH_POOL_THC || pool->kind == OH_POOL_C10;
}

static bool is_oversize(const oh_pool *pool, int64_t bytes) {
    return pool->options.max_split_bytes && bytes >= pool->options.max_split_bytes;
}

static bool is_whole_segment(const oh_block *block) {
    return !block->before && !block->after;
}

static int64_t rounded_request(oh_pool_kind kind, int64_t bytes) {
    if (kind == OH_POOL_NONE || (kind == OH_POOL_CUB && bytes > CUB_LARGEST_BIN)) return bytes;
    if (kind == OH_POOL_THC && bytes >= OH_MIB) return oh_round_up(bytes, 128 * OH_KIB);
    if (kind != OH_POOL_CUB) return oh_round_up(bytes, OH_LEAST_BLOCK);
    int64_t bin = OH_LEAST_BLOCK;
    while (bin < bytes) bin *= 8;
    return bin;
}

static int64_t segment_bytes(oh_pool_kind kind, int64_t bytes) {
    if (kind == OH_POOL_THC) return oh_max(bytes, OH_MIB);
    if (kind != OH_POOL_C10) return bytes;
    if (bytes <= OH_LARGEST_SMALL) return OH_SMALL_SEGMENT;
    return bytes < 10 * OH_MIB ? OH_LARGE_SEGMENT : oh_round_up(bytes, 2 * OH_MIB);
}

static void return_segment(oh_pool *pool, oh_block *block) {
    oh_driver_release(&pool->driver, block->address, block->bytes);
    oh_pool_count(pool, block, false);
    free(block);
}

void oh_pool_empty_cache(oh_pool *pool) {
    if (pool->options.expandable) {
        oh_pages_unmap_idle(pool);
        return;
    }
    for (oh_blocks *idle = pool->idle; idle < pool->idle + 2; idle++) {
        int kept = 0;
        for (int i = 0; i < idle->count; i++) {
            if (is_whole_segment(idle->items[i]))
                return_segment(pool, idle->items[i]);
            else
                idle->items[kept++] = idle->items[i];
        }
        idle->count = kept;
    }
}

/* Gives back the smallest oversize segment that would hold the request, or else the largest ones
 * until they add up to it. Says whether they did. */
static bool return_oversize_segments(oh_pool *pool, int stream, int64_t bytes) {
    if (!pool->options.max_split_bytes || pool->options.expandable) return false;
    oh_blocks *idle = &pool->idle[bytes <= OH_LARGEST_SMALL];
    int64_t missing = oh_max(bytes, pool->options.max_split_bytes);
    int at = oh_blocks_find(idle, stream, missing);
    if (at == idle->count || idle->items[at]->stream != stream) at--;
    for (; at >= 0 && missing > 0; at--) {
        const oh_block *block = idle->items[at];
        if (block->stream != stream || !is_oversize(pool, block->bytes)) break;
        if (!is_whole_segment(block)) continue;
        missing -= block->bytes;
        return_segment(pool, oh_pool_take_at(idle, at));
    }
    return missing <= 0;
}

static oh_status new_segment(oh_pool *pool, int stream, bool small, int64_t bytes, oh_block **block,
                             oh_error *err) {
    void *address = NULL;
    OH_TRY(oh_driver_alloc(&pool->driver, bytes, &address, err));
    *block = oh_pool_new_addresses(pool, stream, small, bytes);
    (*block)->address = address;
    oh_pool_count(pool, *block, true);
    return OH_OK;
}

static oh_status ask_driver(oh_pool *pool, int stream, int64_t bytes, oh_block **block,
                            oh_error *err) {
    const bool small = bytes <= OH_LARGEST_SMALL;
    if (pool->options.expandable) return oh_pages_grow(pool, stream, small, bytes, block, err);
    return new_segment(pool, stream, small, segment_bytes(pool->kind, bytes), block, err);
}

static oh_status grow(oh_pool *pool, int stream, int64_t bytes, oh_block **block, oh_error *err) {
    oh_status status = ask_driver(pool, stream, bytes, block, err);
    if (status != OH_DEVICE_OOM || pool->kind == OH_POOL_NONE) return status;
    pool->was_refused = true;
    if (return_oversize_segments(pool, stream, bytes))
        status = ask_driver(pool, stream, bytes, block, err);
    if (status != OH_DEVICE_OOM) return status;
    oh_pool_empty_cache(pool);
    return ask_driver(pool, stream, bytes, block, err);
}

static bool serves(const oh_pool *pool, const oh_block *block, int64_t bytes) {
    if (!splits(pool)) return block->bytes == bytes;
    if (is_oversize(pool, bytes)) return block->bytes - bytes < MOST_UNSPLIT_WASTE;
    return !is_oversize(pool, block->bytes);
}

/* NULL if none serves. */
static oh_block *take_idle(oh_pool *pool, int stream, int64_t bytes) {
    oh_blocks *idle = &pool->idle[bytes <= OH_LARGEST_SMALL];
    int at = oh_blocks_find(idle, stream, bytes);
    if (at == idle->count || idle->items[at]->stream != stream) return NULL;
    if (pool->options.expandable) at = oh_pages_best_fit(idle, at);
    return serves(pool, idle->items[at], bytes) ? oh_pool_take_at(idle, at) : NULL;
}

static bool should_split(const oh_pool *pool, const oh_block *block, int64_t bytes) {
    const int64_t left = block->bytes - bytes;
    if (!splits(pool)) return false;
    if (block->small || pool->options.expandable) return left >= OH_LEAST_BLOCK;
    return left > OH_LARGEST_SMALL && !is_oversize(pool, bytes);
}

oh_status oh_pool_alloc_on(oh_pool *pool, int stream, int64_t bytes, oh_block **block,
                           oh_error *err) {
    bytes = rounded_request(pool->kind, bytes);
    oh_block *found = take_idle(pool, stream, bytes);
    if (!found) OH_TRY(grow(pool, stream, bytes, &found, err));
    if (should_split(pool, found, bytes))
        oh_pool_put(pool, oh_block_cut(found, bytes), OH_BLOCK_IDLE);
    pool->allocated += found->bytes;
    *block = found;
    return OH_OK;
}

oh_status oh_pool_adopt(oh_pool *pool, const oh_held_segment *segment, oh_block **block,
                        oh_error *err) {
    OH_TRY(pool->options.expandable
               ? oh_pages_adopt(pool, segment, block, err)
               : new_segment(pool, segment->stream, segment->small, segment->bytes, block, err));
    pool->allocated += (*block)->bytes;
    return OH_OK;
}

void oh_pool_release(oh_pool *pool, oh_block *block) {
    pool->allocated -= block->bytes;
    const bool uncached =
        pool->kind == OH_POOL_CUB &&
        (block->bytes > CUB_LARGEST_BIN || pool->reserved - pool->allocated > CUB_MOST_IDLE);
    if (pool->kind == OH_POOL_NONE || uncached)
        return_segment(pool, block);
    else
        oh_pool_put(pool, block, OH_BLOCK_IDLE);
}

void oh_pool_close(oh_pool *pool) {
    oh_pool_empty_cache(pool);
    for (int small = 0; small < 2; small++) {
        free(pool->idle[small].items);
        free(pool->unmapped[small].items);
    }
}
