#include "harness/base/alloc.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 64 * 1024, ALIGNMENT = 8 };

struct oh_arena_chunk {
    struct oh_arena_chunk *next;
    char bytes[];
};

static void (*exhaustion_handler)(void);
static int64_t allocations_left = -1;

void oh_alloc_on_exhaustion(void (*handler)(void)) {
    exhaustion_handler = handler;
}

void oh_alloc_fail_after(int64_t count) {
    allocations_left = count;
}

static _Noreturn void exhausted(void) {
    if (exhaustion_handler) exhaustion_handler();
    abort();
}

static size_t total_bytes(size_t count, size_t item_bytes) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX / 2) exhausted();
    return bytes ? bytes : 1;
}

static void count_allocation(void) {
    if (allocations_left >= 0 && allocations_left-- == 0) exhausted();
}

void *oh_alloc(size_t count, size_t item_bytes) {
    count_allocation();
    void *block = calloc(1, total_bytes(count, item_bytes));
    if (!block) exhausted();
    return block;
}

void *oh_realloc(void *block, size_t count, size_t item_bytes) {
    count_allocation();
    void *moved = realloc(block, total_bytes(count, item_bytes));
    if (!moved) exhausted();
    return moved;
}

void *oh_enlarge(void *items, int count, int *capacity, size_t item_bytes) {
    if (count > INT_MAX / 2) exhausted();
    *capacity = count ? 2 * count : 8;
    return oh_realloc(items, (size_t)*capacity, item_bytes);
}

static char *add_chunk(oh_arena *arena, size_t bytes) {
    struct oh_arena_chunk *chunk = oh_alloc(1, sizeof *chunk + bytes);
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

/* Apart, so that the usual case needs no stack frame. */
static __attribute__((noinline)) void *alloc_in_new_chunk(oh_arena *arena, size_t count,
                                                          size_t item_bytes) {
    const size_t bytes = (total_bytes(count, item_bytes) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > CHUNK_BYTES / 4) return add_chunk(arena, bytes);
    char *block = add_chunk(arena, CHUNK_BYTES);
    arena->next = block + bytes;
    arena->left = CHUNK_BYTES - bytes;
    return block;
}

void *oh_arena_alloc(oh_arena *arena, size_t count, size_t item_bytes) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes >= arena->left || !arena->next)
        return alloc_in_new_chunk(arena, count, item_bytes);
    bytes = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    char *block = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return block;
}

void *oh_arena_copy(oh_arena *arena, const void *from, size_t bytes) {
    void *copy = oh_arena_alloc(arena, bytes + 1, 1);
    if (bytes) memcpy(copy, from, bytes);
    return copy;
}

char *oh_arena_string(oh_arena *arena, const char *text) {
    return oh_arena_copy(arena, text, strlen(text));
}

char *oh_arena_printf(oh_arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char line[256];
    const size_t size = (size_t)vsnprintf(line, sizeof line, format, args) + 1;
    va_end(args);
    if (size && size <= sizeof line) return oh_arena_copy(arena, line, size - 1);
    char *text = oh_arena_alloc(arena, size, 1);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void oh_arena_reset(oh_arena *arena) {
    if (!arena->next || arena->chunks->next) {
        oh_arena_free(arena);
        return;
    }
    memset(arena->chunks->bytes, 0, CHUNK_BYTES - arena->left);
    arena->next = arena->chunks->bytes;
    arena->left = CHUNK_BYTES;
}

void oh_arena_free(oh_arena *arena) {
    while (arena->chunks) {
        struct oh_arena_chunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    *arena = (oh_arena){0};
}
