/* What the files of the pool share. */
#pragma once

#include "harness/memory/pool.h"

/* pool_blocks.c */
/* The first block of a list that is of a later stream, or of this one with at least `bytes`. */
int oh_blocks_find(const oh_blocks *list, int stream, int64_t bytes);
/* Takes an idle or unmapped block out of its list, and leaves it in use. */
void oh_pool_take(oh_pool *pool, oh_block *block);
oh_block *oh_pool_take_at(oh_blocks *list, int at);
/* Lists a block that was in use, joined to its neighbours in that state. Gives the joined block. */
oh_block *oh_pool_put(oh_pool *pool, oh_block *block, oh_block_state state);
/* A block in use that covers new addresses. The driver has not been asked. */
oh_block *oh_pool_new_addresses(oh_pool *pool, int stream, bool small, int64_t bytes);
/* Counts memory that the driver gave or got back. */
void oh_pool_count(oh_pool *pool, const oh_block *memory, bool added);

/* pool_pages.c: expandable segments. */
/* From the smallest idle block that is large enough, goes on to the one that PyTorch prefers. */
int oh_pages_best_fit(const oh_blocks *idle, int at);
/* Maps pages until a block has at least `bytes`, and gives it in use. */
oh_status oh_pages_grow(oh_pool *pool, int stream, bool small, int64_t bytes, oh_block **block,
                        oh_error *err);
oh_status oh_pages_adopt(oh_pool *pool, const oh_held_segment *segment, oh_block **block,
                         oh_error *err);
void oh_pages_unmap_idle(oh_pool *pool);
