/* PyTorch's expandable segments: a long range of addresses for each stream and size of request,
 * into which pages are mapped as they are needed. */
#include <stdlib.h>

#include "harness/memory/pool_blocks.h"

static int64_t page_bytes(bool small) {
    return small ? OH_SMALL_SEGMENT : OH_LARGE_SEGMENT;
}

static int64_t bytes_once_grown(const oh_block *block) {
    const bool can_grow = block->after && block->after->state == OH_BLOCK_UNMAPPED;
    return block->bytes + (can_grow ? block->after->bytes : 0);
}

int oh_pages_best_fit(const oh_blocks *idle, int at) {
    while (at + 1 < idle->count && idle->items[at + 1]->stream == idle->items[at]->stream &&
           bytes_once_grown(idle->items[at + 1]) < bytes_once_grown(idle->items[at]))
        at++;
    return at;
}

/* PyTorch reserves addresses for nine eighths of the card. */
static oh_block *new_range(oh_pool *pool, int stream, bool small, int64_t least_bytes) {
    const int64_t card = pool->card_bytes ? pool->card_bytes : OH_SIZE_LIMIT;
    const int64_t bytes = oh_round_up(oh_max(card + card / 8, least_bytes), page_bytes(small));
    return oh_pool_put(pool, oh_pool_new_addresses(pool, stream, small, bytes), OH_BLOCK_UNMAPPED);
}

static bool starts_room_for(const oh_block *block, int64_t bytes) {
    for (; block && block->state != OH_BLOCK_IN_USE && bytes > 0; block = block->after)
        bytes -= block->bytes;
    return bytes <= 0;
}

/* The lowest run of idle and unmapped blocks that is long enough. */
static oh_block *lowest_room(oh_pool *pool, int stream, bool small, int64_t bytes) {
    const oh_blocks *unmapped = &pool->unmapped[small];
    for (int at = oh_blocks_find(unmapped, stream, 0);
         at < unmapped->count && unmapped->items[at]->stream == stream; at++) {
        oh_block *start = unmapped->items[at];
        if (start->before && start->before->state == OH_BLOCK_IDLE) start = start->before;
        if (starts_room_for(start, bytes)) return start;
    }
    return new_range(pool, stream, small, bytes);
}

/* Maps `bytes` of an unmapped block, after its first `skipped`; both are whole pages. */
static oh_status map(oh_pool *pool, oh_block *hole, int64_t skipped, int64_t bytes,
                     oh_block **pages, oh_error *err) {
    void *address = NULL;
    OH_TRY(oh_driver_alloc(&pool->driver, bytes, &address, err));
    oh_pool_take(pool, hole);
    *pages = skipped ? oh_block_cut(hole, skipped) : hole;
    if (skipped) oh_pool_put(pool, hole, OH_BLOCK_UNMAPPED);
    if (bytes < (*pages)->bytes) oh_pool_put(pool, oh_block_cut(*pages, bytes), OH_BLOCK_UNMAPPED);
    oh_pool_count(pool, *pages, true);
    return OH_OK;
}

oh_status oh_pages_grow(oh_pool *pool, int stream, bool small, int64_t bytes, oh_block **block,
                        oh_error *err) {
    oh_block *room = lowest_room(pool, stream, small, bytes);
    while (room->state == OH_BLOCK_UNMAPPED || room->bytes < bytes) {
        const bool started = room->state == OH_BLOCK_IDLE;
        oh_block *hole = started ? room->after : room, *pages = NULL;
        const int64_t missing = oh_min(bytes - (started ? room->bytes : 0), hole->bytes);
        OH_TRY(map(pool, hole, 0, oh_round_up(missing, page_bytes(small)), &pages, err));
        room = oh_pool_put(pool, pages, OH_BLOCK_IDLE);
    }
    oh_pool_take(pool, room);
    *block = room;
    return OH_OK;
}

oh_status oh_pages_adopt(oh_pool *pool, const oh_held_segment *segment, oh_block **block,
                         oh_error *err) {
    const int64_t page = page_bytes(segment->small), bytes = oh_round_up(segment->bytes, page);
    const int64_t skipped = segment->hole_before / page * page;
    const oh_blocks *unmapped = &pool->unmapped[segment->small];
    const int last = oh_blocks_find(unmapped, segment->stream + 1, 0) - 1;
    oh_block *end = last >= 0 ? unmapped->items[last] : NULL;
    if (end && end->stream == segment->stream && end->bytes - bytes >= skipped)
        return map(pool, end, skipped, bytes, block, err);
    return map(pool, new_range(pool, segment->stream, segment->small, bytes), 0, bytes, block, err);
}

static void unmap_whole_pages(oh_pool *pool, oh_block *block) {
    const int64_t page = page_bytes(block->small);
    const int64_t lead = oh_round_up(block->offset, page) - block->offset;
    const int64_t bytes = (block->bytes - lead) / page * page;
    if (bytes <= 0) return;
    oh_pool_take(pool, block);
    oh_block *pages = lead ? oh_block_cut(block, lead) : block;
    if (lead) oh_pool_put(pool, block, OH_BLOCK_IDLE);
    if (bytes < pages->bytes) oh_pool_put(pool, oh_block_cut(pages, bytes), OH_BLOCK_IDLE);
    oh_driver_release(&pool->driver, NULL, bytes);
    oh_pool_count(pool, pages, false);
    oh_pool_put(pool, pages, OH_BLOCK_UNMAPPED);
}

static void free_empty_ranges(oh_blocks *unmapped) {
    for (int at = unmapped->count - 1; at >= 0; at--)
        if (!unmapped->items[at]->before && !unmapped->items[at]->after)
            free(oh_pool_take_at(unmapped, at));
}

void oh_pages_unmap_idle(oh_pool *pool) {
    for (int small = 0; small < 2; small++) {
        /* Unmapping reorders the list. */
        const int count = pool->idle[small].count;
        oh_block **idle = oh_alloc(count, sizeof(oh_block *));
        for (int i = 0; i < count; i++) idle[i] = pool->idle[small].items[i];
        for (int i = 0; i < count; i++) unmap_whole_pages(pool, idle[i]);
        free(idle);
        free_empty_ranges(&pool->unmapped[small]);
    }
}
