#include <stdlib.h>

#include "harness/base/map.h"
#include "harness/diff/diff.h"
#include "harness/graph/shape.h"
#include "harness/report/recorded.h"

#define NO_NAME "(none)"

typedef struct {
    oh_diff *diff;
    oh_map indices[OH_GROUPINGS];
} tally;

/* `name` must last as long as the diff. */
static void count(tally *t, oh_grouping grouping, const char *name, int side, int64_t bytes) {
    oh_differences *changes = &t->diff->changes[grouping];
    if (!name || !*name) name = NO_NAME;
    int index = oh_map_get(&t->indices[grouping], name);
    if (index < 0) {
        index = changes->count;
        OH_PUSH(*changes)->name = name;
        oh_map_put(&t->indices[grouping], name, index);
    }
    int64_t *sum = &changes->items[index].bytes[side];
    *sum = oh_size_add(*sum, bytes);
}

static void count_maker(tally *t, const json_t *site, int side, int64_t bytes) {
    const char *layers = oh_module_pattern(oh_field_text(site, "module"), &t->diff->arena);
    count(t, OH_BY_OPERATOR, oh_field_text(site, "type"), side, bytes);
    count(t, OH_BY_MODULE, layers, side, bytes);
}

static void count_kinds(tally *t, int side) {
    json_t *kinds = json_object_get(json_object_get(t->diff->runs[side], "peak"), "kinds"), *bytes;
    const char *kind;
    json_object_foreach(kinds, kind, bytes) {
        count(t, OH_BY_KIND, kind, side, oh_max(0, json_integer_value(bytes)));
    }
}

static const char *text_or_empty(const json_t *object, const char *key) {
    const char *text = oh_field_text(object, key);
    return text ? text : "";
}

static void count_holders(tally *t) {
    OH_VECTOR(oh_held) all = {0};
    for (int side = 0; side < OH_SIDES; side++) {
        const json_t *holders = json_object_get(t->diff->runs[side], "holders");
        for (size_t i = 0; i < json_array_size(holders); i++) {
            const json_t *holder = json_array_get(holders, i);
            const int64_t bytes = oh_field_bytes(holder, "bytes");
            count_maker(t, holder, side, bytes);
            *OH_PUSH(all) = (oh_held){.file = text_or_empty(holder, "file"),
                                      .type = text_or_empty(holder, "type"),
                                      .module = text_or_empty(holder, "module"),
                                      .kind = text_or_empty(holder, "kind"),
                                      .phase = text_or_empty(holder, "phase"),
                                      .line = oh_field_bytes(holder, "line"),
                                      .bytes = bytes,
                                      .side = side};
        }
    }
    oh_follow_moved_lines(all.items, all.count);
    for (int i = 0; i < all.count; i++) {
        const oh_held *held = &all.items[i];
        const char *line =
            *held->file ? oh_arena_printf(&t->diff->arena, "%s:%" PRId64, held->file, held->line)
                        : NULL;
        count(t, OH_BY_LINE, line, held->side, held->bytes);
    }
    free(all.items);
}

/* A blob that has been freed holds nothing, but still has its shape. */
static int64_t blob_bytes(const json_t *blob) {
    if (json_object_get(blob, "view_of") || json_is_null(json_object_get(blob, "gpu"))) return 0;
    const json_t *shape = json_object_get(blob, "shape");
    int64_t bytes = 0;
    for (oh_dtype dtype = OH_F32; dtype < OH_OPAQUE; dtype++)
        if (oh_equal(oh_dtype_name(dtype), text_or_empty(blob, "dtype")))
            bytes = oh_dtype_bytes(dtype);
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        bytes = oh_size_mul(bytes, oh_max(0, json_integer_value(json_array_get(shape, axis))));
    return oh_max(bytes, oh_field_bytes(blob, "bytes"));
}

/* Each blob's first writer. A run's rows end at its failure, so those of both runs serve. */
static json_t *find_makers(const oh_diff *diff) {
    json_t *makers = json_object();
    for (int side = OH_NEW; side >= OH_OLD; side--) {
        const json_t *ops = json_object_get(diff->runs[side], "ops");
        for (size_t i = 0; i < json_array_size(ops); i++) {
            const char *output = text_or_empty(json_array_get(ops, i), "output");
            if (!json_object_get(makers, output))
                json_object_set(makers, output, json_array_get(ops, i));
        }
    }
    return makers;
}

static void count_blobs(tally *t, bool with_makers) {
    json_t *makers = with_makers ? find_makers(t->diff) : NULL;
    for (int side = 0; side < OH_SIDES; side++) {
        const json_t *blobs = json_object_get(t->diff->runs[side], "blobs");
        for (size_t i = 0; i < json_array_size(blobs); i++) {
            const json_t *blob = json_array_get(blobs, i);
            const char *name = text_or_empty(blob, "name");
            count(t, OH_BY_TENSOR, name, side, blob_bytes(blob));
            if (makers) count_maker(t, json_object_get(makers, name), side, blob_bytes(blob));
        }
    }
    json_decref(makers);
}

static int most_growth_first(const void *first, const void *second) {
    const oh_difference *a = first, *b = second;
    const int64_t of_a = a->bytes[OH_NEW] - a->bytes[OH_OLD];
    const int64_t of_b = b->bytes[OH_NEW] - b->bytes[OH_OLD];
    return of_a == of_b ? strcmp(a->name, b->name) : of_a < of_b ? 1 : -1;
}

static void keep_what_changed(oh_differences *changes) {
    /* As the lines of a net: the grouping does not apply. */
    const bool has_no_names = changes->count == 1 && oh_equal(changes->items[0].name, NO_NAME);
    int kept = 0;
    for (int i = 0; i < changes->count && !has_no_names; i++)
        if (changes->items[i].bytes[OH_OLD] != changes->items[i].bytes[OH_NEW])
            changes->items[kept++] = changes->items[i];
    changes->count = kept;
    if (kept) qsort(changes->items, (size_t)kept, sizeof *changes->items, most_growth_first);
}

static bool both_list(const oh_diff *diff, const char *key) {
    return json_is_array(json_object_get(diff->runs[OH_OLD], key)) &&
           json_is_array(json_object_get(diff->runs[OH_NEW], key));
}

void oh_diff_find_changes(oh_diff *diff) {
    tally t = {.diff = diff};
    const bool has_holders = both_list(diff, "holders"), has_blobs = both_list(diff, "blobs");
    for (int side = 0; side < OH_SIDES; side++) count_kinds(&t, side);
    if (has_holders) count_holders(&t);
    if (has_blobs) count_blobs(&t, !has_holders);
    if (!has_holders)
        oh_notes_add(
            &diff->warnings, "Before version 0.2, a report did not say what held the peak. %s",
            has_blobs ? "Operators and modules are compared by all the tensors that they make."
                      : "Only the kinds can be compared.");
    for (int grouping = 0; grouping < OH_GROUPINGS; grouping++) {
        oh_map_free(&t.indices[grouping]);
        keep_what_changed(&diff->changes[grouping]);
    }
}
