#include <stdlib.h>

#include "harness/diff/diff.h"
#include "harness/recording/findings.h"

static const char *const side_names[OH_SIDES] = {"old", "new"};

oh_status oh_tolerance_parse(const char *text, oh_tolerance *tolerance, oh_error *err) {
    *tolerance = (oh_tolerance){0};
    char *unit;
    const double number = strtod(text, &unit);
    const bool is_number = unit > text && unit == text + strspn(text, "0123456789.");
    unit += strspn(unit, " ");
    if (is_number && (oh_equal(unit, "%") || (!*unit && number == 0))) {
        tolerance->share = number / 100;
        return OH_OK;
    }
    /* Of a bare number, nobody can say whether it is bytes, a share or a percentage. */
    if (*unit && oh_size_parse(text, &tolerance->bytes, err) == OH_OK) return OH_OK;
    return oh_fail(err, OH_INVALID,
                   "--tolerance: '%s' is neither a percentage, as 2%%, nor a size, as 100MiB",
                   text);
}

static const json_t *part(const oh_diff *diff, int side, const char *key) {
    return json_object_get(diff->runs[side], key);
}

static bool is_lower_bound(const oh_diff *diff, int side) {
    return json_is_true(json_object_get(part(diff, side, "peak"), "is_lower_bound"));
}

static bool leaks(const oh_diff *diff, int side) {
    const oh_rise rise = {.granted =
                              oh_field_bytes(part(diff, side, "growth"), "bytes_per_iteration")};
    return !oh_rise_is_slight(&rise);
}

/* A field of the part called `key`; without a key, of the run. */
static void warn_if_texts_differ(oh_diff *diff, const char *what, const char *key,
                                 const char *field) {
    const char *texts[OH_SIDES];
    for (int side = 0; side < OH_SIDES; side++) {
        texts[side] = oh_field_text(key ? part(diff, side, key) : diff->runs[side], field);
        if (!texts[side]) texts[side] = "none";
    }
    if (!oh_equal(texts[OH_OLD], texts[OH_NEW]))
        oh_notes_add(&diff->warnings, "The %s was %.80s, and is now %.80s.", what, texts[OH_OLD],
                     texts[OH_NEW]);
}

/* What moves the peak although the net or the program is the same, and what the peak hides. */
static void add_warnings(oh_diff *diff) {
    warn_if_texts_differ(diff, "verdict", NULL, "verdict");
    warn_if_texts_differ(diff, "card", "card", "name");
    warn_if_texts_differ(diff, "peak", "peak", "source");
    warn_if_texts_differ(diff, "runtime", NULL, "runtime");
    warn_if_texts_differ(diff, "version of PyTorch", "program", "torch");
    const int64_t old = oh_field_bytes(part(diff, OH_OLD, "peak"), "context_bytes");
    const int64_t new = oh_field_bytes(part(diff, OH_NEW, "peak"), "context_bytes");
    if (old != new)
        oh_notes_add(&diff->warnings,
                     "The context, which is part of the peak, was %s, and is now %s.",
                     oh_size_text(old).text, oh_size_text(new).text);
    for (int side = 0; side < OH_SIDES; side++) {
        if (is_lower_bound(diff, side))
            oh_notes_add(&diff->warnings, "The %s run ended early, so it needs more than is shown.",
                         side_names[side]);
        if (leaks(diff, side))
            oh_notes_add(
                &diff->warnings,
                "The %s run leaks %s in each step, so its peak depends on its length.",
                side_names[side],
                oh_size_text(oh_field_bytes(part(diff, side, "growth"), "bytes_per_iteration"))
                    .text);
    }
}

static oh_diff_verdict judge(const oh_diff *diff) {
    if (diff->peaks[OH_NEW] - diff->peaks[OH_OLD] > diff->tolerance) return OH_PEAK_GREW;
    if (leaks(diff, OH_NEW) && !leaks(diff, OH_OLD)) return OH_NEW_LEAK;
    if (is_lower_bound(diff, OH_NEW) && !is_lower_bound(diff, OH_OLD)) return OH_PEAK_UNKNOWN;
    return OH_WITHIN_TOLERANCE;
}

void oh_diff_compare(oh_diff *diff, oh_tolerance tolerance) {
    for (int side = 0; side < OH_SIDES; side++)
        diff->peaks[side] = oh_field_bytes(part(diff, side, "peak"), "device_bytes");
    diff->tolerance = oh_size_add(
        tolerance.bytes, oh_size_from_double(tolerance.share * (double)diff->peaks[OH_OLD]));
    diff->verdict = judge(diff);
    add_warnings(diff);
    oh_diff_find_changes(diff);
}

void oh_diff_free(oh_diff *diff) {
    for (int side = 0; side < OH_SIDES; side++) json_decref(diff->runs[side]);
    for (int grouping = 0; grouping < OH_GROUPINGS; grouping++) free(diff->changes[grouping].items);
    oh_notes_free(&diff->warnings);
    oh_arena_free(&diff->arena);
}
