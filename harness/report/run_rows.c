#include <stdlib.h>

#include "harness/report/report.h"

enum {
    LONGEST_UNFOLDED = 60,
    MOST_STAGES = 24,
    LARGEST_SHOWN = 6,
    ROWS_BEFORE = 4,
    HOLDERS_SHOWN = 5
};

static int shown_gpu(const oh_trace *trace) {
    return trace->failure.happened ? trace->failure.gpu : trace->fullest;
}

static void start_rows(oh_document *doc, const oh_answer *a) {
    oh_document_grid(doc,
                     oh_arena_printf(&doc->arena, ">#|Operator|%s|Shape%s|>Added|>Total|>Device",
                                     a->run.has_modules ? "Module or output" : "Output",
                                     a->run.gpu_count > 1 ? "|>GPU" : ""));
}

static void add_row(oh_document *doc, const oh_answer *a, int index) {
    const oh_row *row = &a->run.rows.items[index];
    const oh_failure *failure = &a->run.failure;
    oh_document_cell(doc, "%d", index);
    oh_document_cell(doc, "%s", row->site.type);
    oh_document_cell(doc, "%s", row->site.module ? row->site.module : row->site.output);
    oh_document_cell(doc, "%s",
                     row->dtype && row->dtype != OH_OPAQUE ? oh_shape_text(&row->shape).text : "");
    if (a->run.gpu_count > 1) oh_document_cell(doc, "%d", row->gpu);
    if (failure->happened && !failure->extrapolated && index == a->run.rows.count - 1)
        oh_document_cell(doc, "FAILS");
    else
        oh_document_size(doc, row->delta);
    oh_document_size(doc, row->usage.tensor);
    oh_document_size(doc, row->usage.device);
}

typedef struct {
    const char *name;
    int first, last;
    int64_t added;
} stage;

void oh_report_stages(oh_document *doc, const oh_trace *trace, int gpu, int row_count) {
    const oh_row *rows = trace->rows.items;
    OH_VECTOR(stage) stages = {0};
    for (int i = 0; i < row_count; i++) {
        if (rows[i].gpu != gpu) continue;
        stage next = {rows[i].stage}, *last = stages.count ? &stages.items[stages.count - 1] : NULL;
        /* A stage that adds under 1% does not earn a line of its own. */
        const bool slight = last && llabs(last->added) * 100 < rows[row_count - 1].usage.tensor;
        if (!last || !oh_equal(last->name, next.name)) {
            next.first = slight ? last->first : i;
            next.added = slight ? last->added : 0;
            last = slight ? last : OH_PUSH(stages);
            *last = next;
        }
        last->last = i;
        last->added += rows[i].delta;
    }
    oh_document_add(doc, OH_HEADING, "Stages%s",
                    trace->gpu_count > 1 ? oh_arena_printf(&doc->arena, " on GPU %d", gpu) : "");
    oh_document_grid(doc, ">From|>To|Up to the end of|>Added|>Total|>Device");
    const int group = (int)oh_ceil_div(stages.count, MOST_STAGES);
    for (int i = 0; i < stages.count; i += group) {
        const stage *end = &stages.items[oh_min(i + group, stages.count) - 1];
        int64_t added = 0;
        for (const stage *part = &stages.items[i]; part <= end; part++) added += part->added;
        oh_document_cell(doc, "%d", stages.items[i].first);
        oh_document_cell(doc, "%d", end->last);
        oh_document_cell(doc, "%s%s", end->name,
                         row_count < trace->op_count && end->last == row_count - 1 ? " (so far)"
                                                                                   : "");
        oh_document_size(doc, added);
        oh_document_size(doc, rows[end->last].usage.tensor);
        oh_document_size(doc, rows[end->last].usage.device);
    }
    free(stages.items);
}

static void add_largest(oh_document *doc, const oh_answer *a) {
    const oh_row *rows = a->run.rows.items;
    int largest[LARGEST_SHOWN + 1], count = 0;
    for (int i = 0; i < a->run.rows.count; i++) {
        if (rows[i].gpu != shown_gpu(&a->run) || rows[i].delta <= 0) continue;
        int at = count;
        for (; at > 0 && rows[largest[at - 1]].delta < rows[i].delta; at--)
            largest[at] = largest[at - 1];
        largest[at] = i;
        count += count < LARGEST_SHOWN;
    }
    oh_document_add(doc, OH_HEADING, "Operators that add the most (--all shows every one)");
    start_rows(doc, a);
    for (int i = 0; i < count; i++) add_row(doc, a, largest[i]);
}

void oh_report_rows_round(oh_document *doc, const oh_answer *a, int row) {
    start_rows(doc, a);
    for (int i = (int)oh_max(0, row - ROWS_BEFORE); i <= row && i < a->run.rows.count; i++)
        add_row(doc, a, i);
}

void oh_report_rows(oh_document *doc, const oh_answer *a, bool all) {
    const int count = a->run.rows.count;
    if (all || count <= LONGEST_UNFOLDED) {
        oh_document_add(doc, OH_HEADING, "Operators%s",
                        a->run.failure.in_init ? " of the init net" : "");
        start_rows(doc, a);
        for (int i = 0; i < count; i++) add_row(doc, a, i);
        return;
    }
    oh_report_stages(doc, &a->run, shown_gpu(&a->run), count);
    add_largest(doc, a);
    if (!a->run.failure.happened || a->run.failure.extrapolated) return;
    oh_document_add(doc, OH_HEADING, "Up to the failure");
    oh_report_rows_round(doc, a, count - 1);
}

void oh_report_holders(oh_document *doc, const oh_answer *a) {
    const oh_holder *holders = a->run.failure.holders.items;
    const int count = (int)oh_min(a->run.failure.holders.count, HOLDERS_SHOWN);
    if (!count) return;
    oh_document_add(doc, OH_HEADING, "Largest holders at the failure");
    oh_document_grid(doc, "Blob|Kind|>Size");
    for (int i = 0; i < count; i++) {
        oh_document_cell(doc, "%s%s", holders[i].is_extra ? "for " : "", holders[i].site.output);
        oh_document_cell(doc, "%s", oh_kind_name(holders[i].kind));
        oh_document_size(doc, holders[i].bytes);
    }
}

static void add_site_cells(oh_document *doc, const oh_site *site) {
    const char *line = site->file ? oh_arena_printf(&doc->arena, "%d", site->line) : NULL;
    const char *const cells[] = {site->module, site->file, line, oh_phase_name(site->phase)};
    for (int i = 0; i < OH_COUNT(cells); i++) oh_document_cell(doc, "%s", cells[i] ? cells[i] : "");
}

void oh_report_csv_rows(oh_document *doc, const oh_answer *a) {
    const bool recorded = a->run.recording != NULL;
    const bool fails = a->run.failure.happened && !a->run.failure.extrapolated;
    oh_document_grid(
        doc,
        oh_arena_printf(&doc->arena,
                        ">index|type|output|shape|>gpu|>delta_bytes|>live_bytes|>tensor_bytes|>"
                        "device_bytes|source|status%s",
                        recorded          ? "|module|file|>line|phase"
                        : a->run.is_timed ? "|>seconds|kernel"
                                          : ""));
    for (int i = 0; i < a->run.rows.count; i++) {
        const oh_row *row = &a->run.rows.items[i];
        const int64_t figures[] = {row->gpu, row->delta, row->usage.live, row->usage.tensor,
                                   row->usage.device};
        oh_document_cell(doc, "%d", i);
        oh_document_cell(doc, "%s", row->site.type);
        oh_document_cell(doc, "%s", row->site.output);
        oh_document_cell(doc, "%s", row->dtype ? oh_shape_text(&row->shape).text : "");
        for (int j = 0; j < OH_COUNT(figures); j++) oh_document_cell(doc, "%" PRId64, figures[j]);
        oh_document_cell(doc, "%s", a->run.gpus[row->gpu].measured ? "measured" : "predicted");
        oh_document_cell(doc, "%s", fails && i == a->run.rows.count - 1 ? "oom" : "ok");
        if (recorded) add_site_cells(doc, &row->site);
        if (a->run.is_timed) oh_document_cell(doc, "%.9f", row->seconds);
        if (a->run.is_timed) oh_document_cell(doc, "%s", row->kernel ? row->kernel : "");
    }
}
