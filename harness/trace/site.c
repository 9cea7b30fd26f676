#include "harness/trace/site.h"

#include <stdlib.h>
#include <string.h>

#include "harness/base/map.h"

const char *oh_phase_name(oh_phase phase) {
    static const char *const names[] = {[OH_PHASE_SETUP] = "setup",
                                        [OH_PHASE_FORWARD] = "forward",
                                        [OH_PHASE_BACKWARD] = "backward",
                                        [OH_PHASE_UPDATE] = "update",
                                        [OH_PHASE_UNKNOWN] = NULL};
    return names[phase];
}

static const char *copy_or_null(const char *text, oh_arena *arena) {
    return text ? oh_arena_string(arena, text) : NULL;
}

oh_site oh_site_copy(const oh_site *site, oh_arena *arena) {
    return (oh_site){.type = copy_or_null(site->type, arena),
                     .output = copy_or_null(site->output, arena),
                     .module = copy_or_null(site->module, arena),
                     .file = copy_or_null(site->file, arena),
                     .line = site->line,
                     .phase = site->phase};
}

static int compare_texts(const char *a, const char *b) {
    return strcmp(a ? a : "", b ? b : "");
}

static int compare_places(const oh_holder *a, const oh_holder *b) {
    int order = (int)a->kind - (int)b->kind;
    if (!order) order = (int)a->site.phase - (int)b->site.phase;
    if (!order) order = (a->site.line > b->site.line) - (a->site.line < b->site.line);
    if (!order) order = compare_texts(a->site.type, b->site.type);
    if (!order) order = compare_texts(a->site.module, b->site.module);
    return order ? order : compare_texts(a->site.file, b->site.file);
}

static int compare_sizes(const oh_holder *a, const oh_holder *b) {
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static int by_size(const void *first, const void *second) {
    const int order = compare_sizes(first, second);
    return order ? order : compare_places(first, second);
}

static uint64_t hash_of_place(const oh_holder *holder) {
    const oh_site *site = &holder->site;
    const char *const texts[] = {site->type, site->module, site->file};
    uint64_t hash = (uint64_t)site->line * OH_KIND_COUNT + holder->kind;
    for (int i = 0; i < OH_COUNT(texts); i++) hash = 31 * hash + oh_hash(texts[i] ? texts[i] : "");
    return hash;
}

void oh_holders_merge(oh_holders *holders) {
    if (!holders->count) return;
    /* A hash table with open addressing, at most half full. */
    const size_t capacity = 2 * (size_t)holders->count;
    struct {
        oh_holder *sum;
        int64_t largest_part;
    } *table = oh_alloc(capacity, sizeof *table);
    int sum_count = 0;
    for (int i = 0; i < holders->count; i++) {
        const oh_holder part = holders->items[i];
        size_t at = hash_of_place(&part) % capacity;
        while (table[at].sum && compare_places(table[at].sum, &part)) at = (at + 1) % capacity;
        oh_holder *sum = table[at].sum;
        if (sum) {
            sum->bytes += part.bytes;
            sum->count += part.count;
        } else {
            sum = table[at].sum = &holders->items[sum_count++];
            *sum = part;
        }
        if (part.bytes > table[at].largest_part) {
            table[at].largest_part = part.bytes;
            sum->site.output = part.site.output;
        }
    }
    free(table);
    holders->count = sum_count;
    qsort(holders->items, (size_t)holders->count, sizeof *holders->items, by_size);
}

static int compare_lines(const oh_holder *a, const oh_holder *b) {
    const int order = compare_texts(a->site.file, b->site.file);
    if (order || !a->site.file) return order;
    return (a->site.line > b->site.line) - (a->site.line < b->site.line);
}

static int by_line_then_size(const void *first, const void *second) {
    const int order = compare_lines(first, second);
    return order ? order : by_size(first, second);
}

void oh_holders_merge_by_line(oh_holders *holders) {
    if (!holders->count) return;
    qsort(holders->items, (size_t)holders->count, sizeof *holders->items, by_line_then_size);
    oh_holder *sum = holders->items;
    for (int i = 1; i < holders->count; i++) {
        const oh_holder *part = &holders->items[i];
        if (compare_lines(sum, part)) {
            *++sum = *part;
        } else {
            sum->bytes += part->bytes;
            sum->count += part->count;
        }
    }
    holders->count = (int)(sum - holders->items) + 1;
    qsort(holders->items, (size_t)holders->count, sizeof *holders->items, by_size);
}
