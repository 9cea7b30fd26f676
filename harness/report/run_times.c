/* --time. */
#include <stdlib.h>

#include "harness/report/report.h"

enum { MOST_SHOWN = 20 };

void oh_document_seconds(oh_document *doc, double seconds) {
    if (seconds < 0)
        oh_document_cell(doc, "%s", "");
    else
        oh_document_cell(doc, "%.3f ms", seconds * 1000);
}

static int slowest_first(const void *first, const void *second) {
    const oh_row *a = *(const oh_row *const *)first, *b = *(const oh_row *const *)second;
    return a->seconds != b->seconds ? (a->seconds < b->seconds) - (a->seconds > b->seconds)
                                    : (a > b) - (a < b);
}

void oh_report_times(oh_document *doc, const oh_trace *trace, bool all) {
    if (oh_trace_seconds(trace) < 0) return;
    const oh_row **rows = oh_arena_alloc(&doc->arena, (size_t)trace->rows.count, sizeof *rows);
    int count = 0;
    for (int i = 0; i < trace->rows.count; i++)
        if (trace->rows.items[i].kernel) rows[count++] = &trace->rows.items[i];
    const bool folded = !all && count > MOST_SHOWN;
    if (folded) qsort(rows, (size_t)count, sizeof *rows, slowest_first);
    oh_document_add(doc, OH_HEADING, "%s, after a warm-up; %.3f ms in all",
                    folded ? "The slowest operators (--all shows every one)"
                           : "Time of each operator",
                    oh_trace_seconds(trace) * 1000);
    oh_document_grid(doc, ">#|Operator|Output|Kernel|>Time");
    for (int i = 0; i < (folded ? MOST_SHOWN : count); i++) {
        oh_document_cell(doc, "%td", rows[i] - trace->rows.items);
        oh_document_cell(doc, "%s", rows[i]->site.type);
        oh_document_cell(doc, "%s", rows[i]->site.output);
        oh_document_cell(doc, "%s", rows[i]->kernel);
        oh_document_seconds(doc, rows[i]->seconds);
    }
}
