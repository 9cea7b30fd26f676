#include "harness/report/sweep_report.h"

#include <math.h>

static const char bar[] = "##############################";

static json_t *sweep_json(const oh_sweep *sweep, const oh_answer *answer, bool for_charts) {
    json_t *root = oh_answer_json(answer, for_charts), *points = json_array();
    for (int i = 0; i < sweep->points.count; i++) {
        const oh_sweep_point *point = &sweep->points.items[i];
        json_t *value = oh_equal(sweep->name, "scale") ? json_real(point->value)
                                                       : json_integer(llround(point->value));
        json_array_append_new(
            points, json_pack("{so sI sI so so}", "value", value, "tensor_bytes",
                              (json_int_t)point->tensor_bytes, "device_bytes",
                              (json_int_t)point->device_bytes, "seconds",
                              point->seconds >= 0 ? json_real(point->seconds) : json_null(),
                              "verdict", oh_json_text(oh_verdict_name(point->verdict))));
    }
    json_object_set_new(root, "sweep", points);
    json_object_set_new(root, "sweep_over", oh_json_text(sweep->name));
    json_object_set_new(root, "full_at",
                        sweep->fills_card ? json_real(sweep->full_at) : json_null());
    return root;
}

static void add_raw_points(oh_document *doc, const oh_sweep *sweep) {
    oh_document_grid(doc, ">value|>tensor_bytes|>device_bytes|>seconds|verdict");
    for (int i = 0; i < sweep->points.count; i++) {
        const oh_sweep_point *point = &sweep->points.items[i];
        oh_document_cell(doc, "%.10g", point->value);
        oh_document_cell(doc, "%" PRId64, point->tensor_bytes);
        oh_document_cell(doc, "%" PRId64, point->device_bytes);
        oh_document_cell(doc, "%s",
                         point->seconds >= 0 ? oh_arena_printf(&doc->arena, "%.9f", point->seconds)
                                             : "");
        oh_document_cell(doc, "%s", point->verdict ? oh_verdict_name(point->verdict) : "");
    }
}

static void add_points(oh_document *doc, const oh_sweep *sweep, const oh_answer *answer) {
    const bool timed = answer->settings.timed && oh_target_is_real(answer->target);
    int64_t top = 1;
    for (int i = 0; i < sweep->points.count; i++)
        top = oh_max(top, sweep->points.items[i].tensor_bytes);
    oh_document_add(doc, OH_HEADING, "Memory for each %s (%s)", sweep->name,
                    oh_target_is_real(answer->target) ? "measured where it ran" : "predicted");
    oh_document_grid(doc, timed ? ">Value|>Total|>Device|>Time|Verdict|Chart"
                                : ">Value|>Total|>Device|Verdict|Chart");
    for (int i = 0; i < sweep->points.count; i++) {
        const oh_sweep_point *point = &sweep->points.items[i];
        oh_document_cell(doc, "%.10g", point->value);
        oh_document_size(doc, point->tensor_bytes);
        oh_document_size(doc, point->device_bytes);
        if (timed) oh_document_seconds(doc, point->seconds);
        oh_document_cell(doc, "%s", point->verdict ? oh_verdict_name(point->verdict) : "");
        oh_document_cell(
            doc, "%.*s",
            (int)lround((double)strlen(bar) * (double)point->tensor_bytes / (double)top), bar);
    }
}

static void add_verdict(oh_document *doc, const oh_sweep *sweep, const oh_answer *answer) {
    oh_report_verdict(doc, answer);
    if (sweep->fills_card)
        oh_document_add(doc, OH_DETAIL, "the card is full at %s %.10g (predicted)", sweep->name,
                        sweep->full_at);
    else if (sweep->has_limit)
        oh_document_add(doc, OH_DETAIL, "no %s of the sweep fills the card", sweep->name);
}

void oh_sweep_render(const oh_sweep *sweep, const oh_answer *answer, oh_output_format format,
                     bool colour, oh_text *out) {
    json_t *data = sweep_json(sweep, answer, format == OH_HTML);
    oh_document doc = {0};
    if (format == OH_JSON) {
        oh_render_json(data, out);
    } else if (format == OH_CSV) {
        add_raw_points(&doc, sweep);
    } else {
        if (format != OH_TABLE) add_verdict(&doc, sweep, answer);
        add_points(&doc, sweep, answer);
        oh_document_notes(&doc, "Assumptions", &answer->assumptions);
        if (format == OH_TABLE) add_verdict(&doc, sweep, answer);
    }
    oh_render(&doc, data, format, colour, out);
    oh_document_free(&doc);
    json_decref(data);
}
