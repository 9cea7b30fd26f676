/* An edit moves the lines below it. Without this, all their memory would seem to be new. Holders
 * that differ only in their lines are a family, and are paired within it. */
#include <stdlib.h>

#include "harness/diff/diff.h"

typedef int order(const oh_held *a, const oh_held *b);

static int compare_numbers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int by_family(const oh_held *a, const oh_held *b) {
    int result = strcmp(a->file, b->file);
    if (!result) result = strcmp(a->type, b->type);
    if (!result) result = strcmp(a->module, b->module);
    if (!result) result = strcmp(a->kind, b->kind);
    return result ? result : strcmp(a->phase, b->phase);
}

static int by_line(const oh_held *a, const oh_held *b) {
    return compare_numbers(a->line, b->line);
}

static int by_size(const oh_held *a, const oh_held *b) {
    return compare_numbers(a->bytes, b->bytes);
}

static int by_size_and_line(const oh_held *a, const oh_held *b) {
    return by_size(a, b) ? by_size(a, b) : by_line(a, b);
}

static int all_alike(const oh_held *a, const oh_held *b) {
    (void)a, (void)b;
    return 0;
}

/* Among those that `key` takes for equal: the old run's first, each run's in the file's order. */
static int sorted_by(const void *first, const void *second, void *key) {
    const oh_held *a = first, *b = second;
    int result = a->is_paired - b->is_paired;
    if (!result) result = (*(order **)key)(a, b);
    if (!result) result = a->side - b->side;
    return result ? result : by_line(a, b);
}

/* The length of the stretch at the start that `key` takes for equal; `olds` of it are old. */
static int stretch(const oh_held *held, int count, order *key, int *olds) {
    int length = 0;
    for (*olds = 0; length < count && !key(held, held + length); length++)
        *olds += held[length].side == OH_OLD;
    return length;
}

static void pair_equals(oh_held *held, int count, order *key) {
    qsort_r(held, (size_t)count, sizeof *held, sorted_by, (void *)&key);
    while (count && held[count - 1].is_paired) count--;
    for (int start = 0, length, olds; start < count; start += length) {
        length = stretch(held + start, count - start, key, &olds);
        for (int i = 0; i < oh_min(olds, length - olds); i++) {
            oh_held *old = &held[start + i], *new = &held[start + olds + i];
            old->line = new->line;
            old->is_paired = new->is_paired = true;
        }
    }
}

void oh_follow_moved_lines(oh_held *held, int count) {
    order *family = by_family;
    if (count) qsort_r(held, (size_t)count, sizeof *held, sorted_by, (void *)&family);
    for (int start = 0, length, olds; start < count; start += length) {
        length = stretch(held + start, count - start, family, &olds);
        if (2 * olds == length) {
            pair_equals(held + start, length, all_alike);
            continue;
        }
        /* A line came or went; the surest likeness counts first. */
        pair_equals(held + start, length, by_size_and_line);
        pair_equals(held + start, length, by_size);
        pair_equals(held + start, length, by_line);
    }
}
