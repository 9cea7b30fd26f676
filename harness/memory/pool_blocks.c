/* The sorted lists of a pool, and the cutting and joining of its blocks. */
#include "harness/memory/pool_blocks.h"

#include <stdlib.h>
#include <string.h>

#define HIGHEST_POSITION (INT64_C(1) << 62)

enum { SIZE_BITS = 47 };

/* The stream and the size as one number, since a net's prediction spends much of its time on this
 * search. No request is larger than OH_SIZE_LIMIT, so larger blocks need no order. */
static uint64_t rank_of(int stream, int64_t bytes) {
    return (uint64_t)stream << SIZE_BITS | (uint64_t)oh_min(bytes, (INT64_C(1) << SIZE_BITS) - 1);
}

static int lower_bound(const oh_blocks *list, uint64_t rank, int64_t position) {
    int low = 0, high = list->count;
    while (low < high) {
        const int middle = (int)((unsigned)(low + high) / 2);
        const oh_block *block = list->items[middle];
        if (block->rank < rank || (block->rank == rank && block->position < position))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int oh_blocks_find(const oh_blocks *list, int stream, int64_t bytes) {
    return lower_bound(list, rank_of(stream, bytes), 0);
}

static oh_blocks *list_of(oh_pool *pool, const oh_block *block) {
    return &(block->state == OH_BLOCK_IDLE ? pool->idle : pool->unmapped)[block->small];
}

oh_block *oh_pool_take_at(oh_blocks *list, int at) {
    oh_block *block = list->items[at];
    memmove(&list->items[at], &list->items[at + 1], (--list->count - at) * sizeof(oh_block *));
    block->state = OH_BLOCK_IN_USE;
    return block;
}

void oh_pool_take(oh_pool *pool, oh_block *block) {
    oh_blocks *list = list_of(pool, block);
    int at = lower_bound(list, block->rank, block->position);
    while (list->items[at] != block) at++;
    oh_pool_take_at(list, at);
}

static void absorb_next(oh_block *block) {
    oh_block *next = block->after;
    block->bytes += next->bytes;
    block->after = next->after;
    if (block->after) block->after->before = block;
    free(next);
}

oh_block *oh_pool_put(oh_pool *pool, oh_block *block, oh_block_state state) {
    if (block->after && block->after->state == state) {
        oh_pool_take(pool, block->after);
        absorb_next(block);
    }
    if (block->before && block->before->state == state) {
        block = block->before;
        oh_pool_take(pool, block);
        absorb_next(block);
    }
    block->state = state;
    block->rank = rank_of(block->stream, state == OH_BLOCK_IDLE ? block->bytes : 0);
    oh_blocks *list = list_of(pool, block);
    const int at = lower_bound(list, block->rank, block->position);
    *OH_PUSH(*list) = block;
    memmove(&list->items[at + 1], &list->items[at], (list->count - 1 - at) * sizeof(oh_block *));
    list->items[at] = block;
    return block;
}

oh_block *oh_block_cut(oh_block *block, int64_t bytes) {
    oh_block *rest = oh_realloc(NULL, 1, sizeof *rest);
    *rest = *block;
    rest->before = block;
    rest->address = block->address ? (char *)block->address + bytes : NULL;
    rest->bytes -= bytes;
    rest->position = oh_size_add(block->position, bytes);
    rest->offset += bytes;
    if (rest->after) rest->after->before = rest;
    block->after = rest;
    block->bytes = bytes;
    return rest;
}

oh_block *oh_pool_new_addresses(oh_pool *pool, int stream, bool small, int64_t bytes) {
    const int64_t rising = pool->positions_used;
    pool->positions_used = oh_size_add(rising, bytes);
    const int64_t falling = oh_max(0, HIGHEST_POSITION - pool->positions_used);
    oh_block *block = oh_realloc(NULL, 1, sizeof *block);
    *block = (oh_block){.bytes = bytes,
                        .position = pool->falling_addresses ? falling : rising,
                        .stream = stream,
                        .small = small};
    return block;
}

void oh_pool_count(oh_pool *pool, const oh_block *memory, bool added) {
    pool->reserved += added ? memory->bytes : -memory->bytes;
    if (pool->observer.changed) pool->observer.changed(pool->observer.context, memory, added);
}
