#include "harness/report/report.h"

static json_t *side_json(const oh_boundary *b) {
    if (!b->most) return json_null();
    return json_pack("{so so so}", "verdict",
                     oh_json_text(b->largest ? oh_verdict_name(b->at.verdict) : NULL),
                     "device_bytes", b->largest ? json_integer(b->at.device_bytes) : json_null(),
                     "beyond", oh_failure_json(&b->beyond.failure));
}

static json_t *fit_json(const oh_fit *fit) {
    json_t *frontier = json_array();
    for (int i = 0; i < fit->frontier.count; i++) {
        const oh_frontier_point *point = &fit->frontier.items[i];
        if (point->scale == 0) continue;
        json_array_append_new(
            frontier,
            json_pack("{sI so sI so so so}", "batch", (json_int_t)point->batch, "max_scale",
                      fit->source->has_images ? json_real(point->scale) : json_null(),
                      "device_bytes", (json_int_t)point->at.device_bytes, "verdict",
                      oh_json_text(oh_verdict_name(point->at.verdict)), "smallest_card",
                      oh_card_json(point->smallest), "beyond",
                      oh_failure_json(&point->beyond.failure)));
    }
    json_t *data = json_pack(
        "{si ss ss so so so si si so so so so so so}", "schema", 1, "source",
        fit->real_runs ? "measured" : "predicted", "runtime",
        oh_settings_runtime(&fit->source->settings)->name, "card", oh_limit_json(fit->target),
        "max_batch", fit->batch.most ? json_integer(fit->batch.largest) : json_null(), "max_scale",
        fit->scale.most ? json_real((double)fit->scale.largest / 100) : json_null(), "trials",
        fit->trials, "real_runs", fit->real_runs, "at_max_batch", side_json(&fit->batch),
        "at_max_scale", side_json(&fit->scale), "frontier", frontier, "smallest_card",
        oh_card_json(fit->smallest), "assumptions", oh_json_notes(&fit->assumptions), "warnings",
        oh_json_notes(&fit->warnings));
    if (fit->tried.count) json_object_set_new(data, "tried", oh_fit_trials_json(fit));
    const char *over = fit->source->request->over;
    if (!over) return data;
    json_object_set_new(data, "max_dim",
                        json_pack("{so sI}", "name", oh_json_text(over), "value",
                                  (json_int_t)oh_fit_searched(fit)->largest));
    json_object_set_new(data, "at_max_dim", side_json(oh_fit_searched(fit)));
    return data;
}

static const char *describe_beyond(oh_document *doc, const oh_trial *beyond) {
    if (!beyond->failure.happened) return beyond->verdict == OH_OOM ? "a size that overflows" : "";
    return oh_arena_printf(&doc->arena, "%d: %s", beyond->failure.op,
                           oh_report_site(doc, &beyond->failure.asker.site));
}

static void add_frontier(oh_document *doc, const oh_fit *fit, bool raw) {
    oh_document_add(doc, OH_HEADING, "%s (predicted)",
                    fit->scale.most ? "Largest scale for each batch" : "Memory for each batch");
    oh_document_grid(doc,
                     raw ? ">batch|>max_scale|>device_bytes|verdict|smallest_card|beyond"
                         : ">Batch|>Scale|>Device|Verdict|Smallest card|Fails one step beyond");
    for (int i = 0; i < fit->frontier.count; i++) {
        const oh_frontier_point *point = &fit->frontier.items[i];
        const char *verdict = oh_verdict_name(point->scale > 0 ? point->at.verdict : OH_OOM);
        oh_document_cell(doc, "%" PRId64, point->batch);
        oh_document_cell(doc, "%g", point->scale);
        if (point->scale == 0)
            oh_document_cell(doc, "%s", "");
        else if (raw)
            oh_document_cell(doc, "%" PRId64, point->at.device_bytes);
        else
            oh_document_size(doc, point->at.device_bytes);
        oh_document_cell(doc, "%s", verdict ? verdict : "");
        oh_document_cell(doc, "%s", point->smallest ? point->smallest->name : "");
        oh_document_cell(doc, "%s", describe_beyond(doc, &point->beyond));
    }
}

static void add_boundary(oh_document *doc, const oh_fit *fit, const oh_boundary *b,
                         const char *title) {
    const bool scales = b->axis == OH_OVER_SCALE;
    const double unit = scales ? 0.01 : 1, largest = (double)b->largest * unit;
    if (b->largest)
        oh_document_add(
            doc, OH_DETAIL, "%s: %g%s%s%s, needs %s%s%s", title, largest, scales ? " (" : "",
            scales ? fit->source->type->describe_scale(fit->source, largest, &doc->arena) : "",
            scales ? ")" : "", oh_size_text(b->at.device_bytes).text,
            b->at.verdict == OH_TIGHT ? ", tight" : "",
            b->largest == b->most ? "; the search goes no higher" : "");
    else
        oh_document_add(doc, OH_DETAIL, "%s: none fits", title);
    if (b->beyond.failure.happened && !b->at.too_small)
        oh_document_add(doc, OH_DETAIL, "%s %g fails at operator %s", scales ? "scale" : "batch",
                        largest + unit, describe_beyond(doc, &b->beyond));
}

static void add_verdict(oh_document *doc, const oh_fit *fit) {
    const oh_source *source = fit->source;
    const char *how =
        fit->real_runs ? oh_arena_printf(&doc->arena, "confirmed by %d real runs", fit->real_runs)
                       : "predicted";
    if (!fit->target->limited)
        oh_document_add(doc, OH_GOOD_NEWS,
                        "No limit was given; --card or --memory starts the search");
    else
        oh_document_add(doc, oh_fit_found_any(fit) ? OH_GOOD_NEWS : OH_BAD_NEWS, "%s on %s, %s",
                        oh_fit_found_any(fit) ? "What fits" : "Nothing fits",
                        oh_report_limit(doc, fit->target), how);
    if (fit->tried.count) {
        oh_report_fit_largest(doc, fit);
        oh_report_warnings(doc, &fit->warnings);
        return;
    }
    if (fit->batch.most)
        add_boundary(doc, fit, &fit->batch,
                     oh_arena_printf(&doc->arena, "largest batch per GPU at scale %g",
                                     source->settings.scale_high));
    if (fit->scale.most)
        add_boundary(doc, fit, &fit->scale,
                     oh_arena_printf(&doc->arena, "largest scale at batch %" PRId64,
                                     oh_source_batch(source)));
    if (!source->has_images)
        oh_document_add(doc, OH_DETAIL,
                        "the input has a fixed size, so there is no scale to search");
    oh_document_add(doc, OH_DETAIL, "smallest card for the net as given: %s",
                    fit->smallest ? fit->smallest->name : "none");
    oh_report_warnings(doc, &fit->warnings);
}

void oh_fit_render(const oh_fit *fit, oh_output_format format, bool colour, oh_text *out) {
    json_t *data = fit_json(fit);
    oh_document doc = {0};
    if (format != OH_TABLE) add_verdict(&doc, fit);
    if (fit->tried.count)
        oh_report_fit_trials(&doc, fit, format == OH_CSV);
    else
        add_frontier(&doc, fit, format == OH_CSV);
    oh_document_assumptions(&doc, &fit->assumptions, &fit->warnings);
    if (format == OH_TABLE) add_verdict(&doc, fit);
    if (format == OH_JSON) oh_render_json(data, out);
    oh_render(&doc, data, format, colour, out);
    oh_document_free(&doc);
    json_decref(data);
}
