#include "harness/trace/site.h"

#include <stdlib.h>
#include <string.h>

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

static int by_place(const void *first, const void *second) {
    return compare_places(first, second);
}

static int by_size(const void *first, const void *second) {
    const int order = compare_sizes(first, second);
    return order ? order : compare_places(first, second);
}

void oh_holders_merge(oh_holders *holders) {
    if (!holders->count) return;
    qsort(holders->items, (size_t)holders->count, sizeof *holders->items, by_place);
    oh_holder *sum = holders->items;
    int64_t largest_part = sum->bytes;
    for (int i = 1; i < holders->count; i++) {
        const oh_holder *part = &holders->items[i];
        if (compare_places(sum, part)) {
            *++sum = *part;
            largest_part = part->bytes;
            continue;
        }
        if (part->bytes > largest_part) {
            largest_part = part->bytes;
            sum->site.output = part->site.output;
        }
        sum->bytes += part->bytes;
        sum->count += part->count;
    }
    holders->count = (int)(sum - holders->items) + 1;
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
