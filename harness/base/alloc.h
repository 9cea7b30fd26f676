/* Host memory for bookkeeping. It never comes back NULL: when the host has none left, the
 * exhaustion handler ends the process. Tensors come from a device, which reports failure. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "harness/base/error.h"

/* Zeroed. Pairs with free(). */
void *oh_alloc(size_t count, size_t item_bytes) __attribute__((returns_nonnull, malloc));
/* Like realloc(): added bytes are not zeroed. */
void *oh_realloc(void *block, size_t count, size_t item_bytes) __attribute__((returns_nonnull));
/* `handler` must not return. */
void oh_alloc_on_exhaustion(void (*handler)(void));
/* For tests: the host runs out after `count` more allocations; negative: never. */
void oh_alloc_fail_after(int64_t count);

/* A growing array; zeroed is empty. Its owner frees `items`. */
#define OH_VECTOR(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        int count, capacity;                                                                       \
    }
/* Appends a zeroed item and gives its address, which holds until the next push. */
#define OH_PUSH(vector)                                                                            \
    ((vector).items =                                                                              \
         oh_grow((vector).items, (vector).count, &(vector).capacity, sizeof *(vector).items),      \
     &(vector).items[(vector).count++])
void *oh_enlarge(void *items, int count, int *capacity, size_t item_bytes)
    __attribute__((returns_nonnull));

static inline void *oh_grow(void *items, int count, int *capacity, size_t item_bytes) {
    if (count == *capacity || !items) items = oh_enlarge(items, count, capacity, item_bytes);
    memset((char *)items + (size_t)count * item_bytes, 0, item_bytes);
    return items;
}

/* Many small blocks that are freed together; zeroed is empty. */
typedef struct {
    struct oh_arena_chunk *chunks;
    char *next;
    size_t left;
} oh_arena;

/* Zeroed, and aligned for any tensor element. */
void *oh_arena_alloc(oh_arena *arena, size_t count, size_t item_bytes)
    __attribute__((returns_nonnull));
/* The copy is followed by a zero byte, so that text stays terminated. */
void *oh_arena_copy(oh_arena *arena, const void *from, size_t bytes)
    __attribute__((returns_nonnull));
char *oh_arena_string(oh_arena *arena, const char *text) __attribute__((returns_nonnull));
char *oh_arena_printf(oh_arena *arena, const char *format, ...) OH_PRINTF(2, 3);
/* Ends the life of every block, but keeps room for the next ones. */
void oh_arena_reset(oh_arena *arena);
void oh_arena_free(oh_arena *arena);
