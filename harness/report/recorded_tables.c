#include <stdlib.h>

#include "harness/recording/loops.h"
#include "harness/report/recorded.h"

enum { LONGEST_UNFOLDED = 24, ROWS_BEFORE = 4, HOLDERS_SHOWN = 8, LOOPS_SHOWN = 8 };

static bool really_fails(const oh_trace *trace) {
    return trace->failure.happened && !trace->failure.extrapolated;
}

static void add_rows(oh_document *doc, const oh_trace *trace, int first, int end) {
    const bool several = trace->gpu_count > 1, modules = trace->has_modules;
    oh_document_grid(doc, oh_arena_printf(&doc->arena, ">#|Operator%s|Line%s|>Added|>Total|>Device",
                                          modules ? "|Module|Shape" : "", several ? "|>GPU" : ""));
    for (int i = first; i < end; i++) {
        const oh_row *row = &trace->rows.items[i];
        oh_document_cell(doc, "%d", i);
        oh_document_cell(doc, "%s", row->site.type);
        if (modules) {
            oh_document_cell(doc, "%s", row->site.module ? row->site.module : "");
            oh_document_cell(doc, "%s", row->dtype ? oh_shape_text(&row->shape).text : "");
        }
        oh_document_cell(doc, "%s", oh_report_line(doc, row->site.file, row->site.line));
        if (several) oh_document_cell(doc, "%d", row->gpu);
        if (really_fails(trace) && i == trace->findings->focus_row)
            oh_document_cell(doc, "FAILS");
        else
            oh_document_size(doc, row->delta);
        oh_document_size(doc, row->usage.tensor);
        oh_document_size(doc, row->usage.device);
    }
}

void oh_report_recorded_focus(oh_document *doc, const oh_trace *trace) {
    const int focus = trace->findings->focus_row;
    if (focus < 0) return;
    oh_document_add(doc, OH_HEADING, "Up to the %s", really_fails(trace) ? "failure" : "peak");
    add_rows(doc, trace, (int)oh_max(0, focus - ROWS_BEFORE), focus + 1);
}

void oh_report_recorded_rows(oh_document *doc, const oh_trace *trace, bool all) {
    /* Where growth fills the card, no one step is to blame. */
    if (!trace->rows.count || (trace->failure.extrapolated && !all)) return;
    if (all || trace->rows.count <= LONGEST_UNFOLDED) {
        oh_document_add(doc, OH_HEADING, "The step %s: operators that ask for memory",
                        really_fails(trace) ? "that fails" : "with the peak");
        add_rows(doc, trace, 0, trace->rows.count);
    } else if (trace->findings->focus_row >= 0) {
        oh_report_modules(doc, trace);
        if (really_fails(trace)) oh_report_recorded_focus(doc, trace);
    }
}

static void add_loop(oh_document *doc, const oh_loop *loop) {
    oh_document_cell(doc, "%s", oh_report_line(doc, loop->file, loop->line));
    oh_document_cell(doc, "%s", loop->trains ? "trains" : "makes no update");
    oh_document_cell(doc, "%s", oh_grouped_text(loop->turns).text);
    oh_document_cell(doc, "%s",
                     loop->cut && !loop->skipped ? "?" : oh_grouped_text(loop->skipped).text);
    oh_document_size(doc, loop->peak.tensor);
    oh_document_cell(doc, "%s", loop->rise.cause ? oh_size_text(loop->rise.bytes).text : "");
}

/* The passes of one loop, epoch after epoch, share a row. */
void oh_report_loops(oh_document *doc, const oh_trace *trace, bool all) {
    const oh_findings *findings = trace->findings;
    oh_loop shown[LOOPS_SHOWN];
    int count = 0;
    for (const oh_loop *loop = findings->loops; loop < findings->loops + findings->loop_count;
         loop++) {
        oh_loop *same = shown;
        while (same < shown + count && !oh_loops_are_alike(same, loop)) same++;
        if (same == shown + count) {
            if (count < LOOPS_SHOWN) shown[count++] = *loop;
            continue;
        }
        same->turns += loop->turns;
        same->skipped = oh_size_add(same->skipped, loop->skipped);
        same->cut |= loop->cut;
        oh_usage_raise(&same->peak, &loop->peak);
        if (loop->rise.bytes > same->rise.bytes) same->rise = loop->rise;
    }
    if (count < (all ? 1 : 2)) return;
    oh_document_add(doc, OH_HEADING, "Loops");
    oh_document_grid(doc, "Calls the model at|Does|>Turns run|>Left out|>Highest total|>Grows by");
    for (int i = 0; i < count; i++) add_loop(doc, &shown[i]);
}

static bool belongs_to_weights(oh_kind kind) {
    return kind == OH_KIND_PARAMETER || kind == OH_KIND_GRADIENT || kind == OH_KIND_OPTIMIZER;
}

typedef enum { BY_OPERATOR, BY_PART_OF_LAYER, BY_LAYER } grain;

/* "layers.*.mlp.up" becomes "layers.*.mlp", or "layers.*". */
static void coarsen(oh_site *site, grain level, oh_arena *arena) {
    const char *end = site->module && level != BY_OPERATOR ? strchr(site->module, '*') : NULL;
    if (!end) return;
    end++;
    if (level == BY_PART_OF_LAYER && *end) end += 1 + strcspn(end + 1, ".");
    site->module = oh_arena_copy(arena, site->module, (size_t)(end - site->module));
    site->type = "";
}

static oh_holders add_up(const oh_holders *holders, grain level, oh_arena *arena) {
    oh_holders shown = {oh_arena_alloc(arena, (size_t)holders->count + 1, sizeof(oh_holder)),
                        holders->count};
    for (int i = 0; i < shown.count; i++) {
        oh_holder *holder = &shown.items[i];
        *holder = holders->items[i];
        oh_site *site = &holder->site;
        site->module = oh_module_pattern(site->module, arena);
        coarsen(site, level, arena);
        if (!belongs_to_weights(holder->kind)) continue;
        *site = (oh_site){.type = "", .output = "", .file = site->file, .line = site->line};
        if (holder->kind == OH_KIND_GRADIENT) *site = (oh_site){.type = "", .output = ""};
    }
    oh_holders_merge(&shown);
    return shown;
}

/* The finest grain at which the rows that are shown have four fifths of the bytes. */
oh_holders oh_holders_as_shown(const oh_holders *holders, oh_arena *arena) {
    for (grain level = BY_OPERATOR;; level++) {
        const oh_holders sums = add_up(holders, level, arena);
        int64_t total = 0, shown = 0;
        for (int i = 0; i < sums.count; i++) {
            total += sums.items[i].bytes;
            if (i < HOLDERS_SHOWN) shown = total;
        }
        if (level == BY_LAYER || shown >= total - total / 5) return sums;
    }
}

static void add_holder(oh_document *doc, const oh_holder *holder, const char *line, bool kinds,
                       int64_t total) {
    oh_document_cell(doc, "%s", line);
    oh_document_cell(doc, "%s", oh_report_maker(doc, &holder->site));
    if (kinds)
        oh_document_cell(doc, "%s",
                         holder->kind < OH_KIND_COUNT ? oh_report_kind(holder->kind, true) : "");
    oh_document_cell(doc, "%s", oh_grouped_text(holder->count).text);
    oh_document_size(doc, holder->bytes);
    oh_document_cell(doc, "%.0f%%", 100 * (double)holder->bytes / (double)total);
}

void oh_report_recorded_holders(oh_document *doc, const oh_trace *trace) {
    const bool failed = trace->failure.happened;
    const oh_holders holders =
        oh_holders_as_shown(failed ? &trace->failure.holders : &trace->holders, &doc->arena);
    int64_t total = 0;
    bool kinds = false;
    for (int i = 0; i < holders.count; i++) {
        total += holders.items[i].bytes;
        kinds |= holders.items[i].kind != OH_KIND_OTHER;
    }
    if (!total) return;
    oh_document_add(doc, OH_HEADING, "What holds the memory %s",
                    trace->failure.extrapolated ? "when the card is full"
                    : failed                    ? "at the failure"
                                                : "at the peak");
    oh_document_grid(doc, kinds ? "Line|Made by|Kind|>Tensors|>Size|>Share"
                                : "Line|Made by|>Tensors|>Size|>Share");
    oh_holder rest = {.site.type = "", .kind = OH_KIND_COUNT};
    for (int i = 0; i < holders.count; i++) {
        const oh_holder *holder = &holders.items[i];
        const bool is_slight = i >= HOLDERS_SHOWN || holder->bytes < total / 200;
        if (is_slight) {
            rest.bytes += holder->bytes;
            rest.count += holder->count;
        } else {
            const char *unplaced = holder->kind == OH_KIND_GRADIENT ? "backward()" : "not known";
            add_holder(doc, holder,
                       holder->site.file ? oh_report_line(doc, holder->site.file, holder->site.line)
                                         : unplaced,
                       kinds, total);
        }
    }
    if (rest.bytes) add_holder(doc, &rest, "all others", kinds, total);
}
