#include <stdlib.h>

#include "harness/diff/diff.h"
#include "harness/report/report.h"

#define SIZE(bytes) oh_size_text(bytes).text

enum { GROWN_SHOWN = 6, SHRUNK_SHOWN = 3 };

static const struct {
    const char *name, *key, *heading, *titles;
} groupings[OH_GROUPINGS] = {
    [OH_BY_KIND] = {"kind", "by_kind", "At the peak, by kind", "Kind|>Old|>New|>Change"},
    [OH_BY_TENSOR] = {"tensor", "by_tensor", "Tensors, held at the peak or not",
                      "Tensor|>Old|>New|>Change"},
    [OH_BY_OPERATOR] = {"operator", "by_operator", "By operator", "Operator|>Old|>New|>Change"},
    [OH_BY_MODULE] = {"module", "by_module", "By module", "Module|>Old|>New|>Change"},
    [OH_BY_LINE] = {"line", "by_line", "By line", "Line|>Old|>New|>Change"}};

static int64_t growth_of(const int64_t bytes[OH_SIDES]) {
    return bytes[OH_NEW] - bytes[OH_OLD];
}

static void add_row(oh_document *doc, const oh_difference *change) {
    const int64_t growth = growth_of(change->bytes);
    oh_document_cell(doc, "%s", change->name);
    oh_document_size(doc, change->bytes[OH_OLD]);
    oh_document_size(doc, change->bytes[OH_NEW]);
    oh_document_cell(doc, "%s%s", growth > 0 ? "+" : "", SIZE(growth));
}

static void add_changes(oh_document *doc, const oh_differences *changes, bool all) {
    int grown = 0;
    while (grown < changes->count && growth_of(changes->items[grown].bytes) > 0) grown++;
    const int first_hidden = (int)oh_min(grown, GROWN_SHOWN);
    const int hidden = (int)oh_max(grown, changes->count - SHRUNK_SHOWN) - first_hidden;
    const bool folds = !all && hidden > 1;
    oh_difference rest = {.name = oh_arena_printf(&doc->arena, "%d others (--all)", hidden)};
    for (int i = 0; i < changes->count; i++) {
        if (!folds || i < first_hidden || i >= first_hidden + hidden) {
            add_row(doc, &changes->items[i]);
            continue;
        }
        for (int side = 0; side < OH_SIDES; side++)
            rest.bytes[side] = oh_size_add(rest.bytes[side], changes->items[i].bytes[side]);
    }
    if (folds) add_row(doc, &rest);
}

static int64_t peak_figure(const oh_diff *diff, int side, const char *key) {
    return oh_field_bytes(json_object_get(diff->runs[side], "peak"), key);
}

/* In the finest terms that the runs have. */
static void add_most_grown(oh_document *doc, const oh_diff *diff) {
    for (int grouping = OH_BY_LINE; grouping > OH_BY_KIND; grouping--) {
        const oh_differences *changes = &diff->changes[grouping];
        if (!changes->count || growth_of(changes->items[0].bytes) <= 0) continue;
        oh_document_add(doc, OH_DETAIL, "the %s that grew most: %s, by %s",
                        groupings[grouping].name, changes->items[0].name,
                        SIZE(growth_of(changes->items[0].bytes)));
        return;
    }
}

static void add_verdict(oh_document *doc, const oh_diff *diff) {
    const int64_t old = diff->peaks[OH_OLD], growth = growth_of(diff->peaks);
    const oh_part_kind news = diff->verdict == OH_WITHIN_TOLERANCE ? OH_GOOD_NEWS : OH_BAD_NEWS;
    const char *share =
        old ? oh_arena_printf(&doc->arena, " (%.1f%%)", 100.0 * (double)llabs(growth) / (double)old)
            : "";
    if (diff->verdict == OH_NEW_LEAK)
        oh_document_add(doc, news, "The new run leaks, and the old one did not");
    else if (diff->verdict == OH_PEAK_UNKNOWN)
        oh_document_add(doc, news, "The new run ended early, so its peak is not known");
    else if (growth > 0)
        oh_document_add(doc, news, "The peak grew by %s%s, %s the tolerance of %s", SIZE(growth),
                        share, diff->verdict == OH_PEAK_GREW ? "beyond" : "within",
                        SIZE(diff->tolerance));
    else if (growth < 0)
        oh_document_add(doc, news, "The peak shrank by %s%s", SIZE(-growth), share);
    else
        oh_document_add(doc, news, "The peak is the same");
    oh_document_add(doc, OH_DETAIL, "device: %s before, %s now; tensors: %s before, %s now",
                    SIZE(old), SIZE(diff->peaks[OH_NEW]),
                    SIZE(peak_figure(diff, OH_OLD, "tensor_bytes")),
                    SIZE(peak_figure(diff, OH_NEW, "tensor_bytes")));
    if (growth > 0) add_most_grown(doc, diff);
    oh_report_warnings(doc, &diff->warnings);
}

static void describe(oh_document *doc, const oh_diff *diff, oh_output_format format, bool all) {
    if (format != OH_TABLE) add_verdict(doc, diff);
    for (int grouping = 0; grouping < OH_GROUPINGS; grouping++) {
        if (!diff->changes[grouping].count) continue;
        oh_document_add(doc, OH_HEADING, "%s", groupings[grouping].heading);
        oh_document_grid(doc, groupings[grouping].titles);
        add_changes(doc, &diff->changes[grouping], all);
    }
    if (format == OH_TABLE) add_verdict(doc, diff);
}

static void add_csv_row(oh_document *doc, const char *by, const char *name,
                        const int64_t bytes[OH_SIDES]) {
    oh_document_cell(doc, "%s", by);
    oh_document_cell(doc, "%s", name);
    oh_document_cell(doc, "%" PRId64, bytes[OH_OLD]);
    oh_document_cell(doc, "%" PRId64, bytes[OH_NEW]);
    oh_document_cell(doc, "%" PRId64, growth_of(bytes));
}

static void describe_as_csv(oh_document *doc, const oh_diff *diff) {
    oh_document_grid(doc, "by|name|>old_bytes|>new_bytes|>change_bytes");
    add_csv_row(doc, "peak", "device", diff->peaks);
    for (int grouping = 0; grouping < OH_GROUPINGS; grouping++)
        for (int i = 0; i < diff->changes[grouping].count; i++) {
            const oh_difference *change = &diff->changes[grouping].items[i];
            add_csv_row(doc, groupings[grouping].name, change->name, change->bytes);
        }
}

static json_t *changes_json(const oh_differences *changes) {
    json_t *list = json_array();
    for (int i = 0; i < changes->count; i++) {
        const int64_t *bytes = changes->items[i].bytes;
        json_array_append_new(list, json_pack("{so sI sI sI}", "name",
                                              oh_json_text(changes->items[i].name), "old_bytes",
                                              (json_int_t)bytes[OH_OLD], "new_bytes",
                                              (json_int_t)bytes[OH_NEW], "change_bytes",
                                              (json_int_t)growth_of(bytes)));
    }
    return list;
}

static json_t *diff_json(const oh_diff *diff) {
    static const char *const verdicts[] = {[OH_WITHIN_TOLERANCE] = "within",
                                           [OH_PEAK_GREW] = "grew",
                                           [OH_PEAK_UNKNOWN] = "unknown",
                                           [OH_NEW_LEAK] = "leak"};
    json_t *root =
        json_pack("{si ss sO sO sI sI so}", "schema", 1, "verdict", verdicts[diff->verdict], "old",
                  json_object_get(diff->runs[OH_OLD], "peak"), "new",
                  json_object_get(diff->runs[OH_NEW], "peak"), "change_bytes",
                  (json_int_t)growth_of(diff->peaks), "tolerance_bytes",
                  (json_int_t)diff->tolerance, "warnings", oh_json_notes(&diff->warnings));
    for (int grouping = 0; grouping < OH_GROUPINGS; grouping++)
        json_object_set_new(root, groupings[grouping].key, changes_json(&diff->changes[grouping]));
    return root;
}

void oh_diff_render(const oh_diff *diff, oh_output_format format, bool all, bool colour,
                    oh_text *out) {
    if (format == OH_JSON) {
        json_t *json = diff_json(diff);
        oh_render_json(json, out);
        json_decref(json);
        return;
    }
    oh_document doc = {0};
    if (format == OH_CSV)
        describe_as_csv(&doc, diff);
    else
        describe(&doc, diff, format, all);
    oh_render(&doc, NULL, format, colour, out);
    oh_document_free(&doc);
}
