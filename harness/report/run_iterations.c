#include "harness/report/recorded.h"

enum { FIRST_SHOWN = 9, LAST_SHOWN = 3, BAR_WIDTH = 30 };

static void add_iteration(oh_document *doc, const oh_answer *a, int index, int64_t top,
                          bool losses) {
    const oh_iteration *iteration = &a->run.iterations.items[index];
    const bool failed = oh_run_stopped(&a->run) && index == a->run.iterations.count - 1;
    oh_document_cell(doc, "%d", index);
    oh_document_cell(doc, "%g", iteration->scale);
    if (losses && iteration->has_loss && !iteration->extrapolated)
        oh_document_cell(doc, "%.6g", iteration->loss);
    else if (losses)
        oh_document_cell(doc, "-");
    oh_document_size(doc, iteration->peak.tensor);
    oh_document_size(doc, iteration->peak.device);
    const int width =
        (int)llround((double)BAR_WIDTH * (double)iteration->peak.tensor / (double)top);
    oh_document_cell(doc, "%.*s%s", width, "##############################",
                     failed                    ? " FAILS"
                     : iteration->extrapolated ? " extrapolated"
                                               : "");
}

void oh_report_iterations(oh_document *doc, const oh_answer *a, bool all) {
    const int count = a->run.iterations.count;
    const bool losses = count && a->run.iterations.items[0].has_loss;
    if (count < 2 && !losses) return;
    int64_t top = 1;
    for (int i = 0; i < count; i++) top = oh_max(top, a->run.iterations.items[i].peak.tensor);
    oh_document_add(doc, OH_HEADING, "Peak of each iteration");
    oh_document_grid(doc, losses ? ">#|>Scale|>Loss|>Total|>Device|Chart"
                                 : ">#|>Scale|>Total|>Device|Chart");
    for (int i = 0; i < count; i++)
        if (all || i < FIRST_SHOWN || i >= count - LAST_SHOWN)
            add_iteration(doc, a, i, top, losses);
}

static bool is_shown(const oh_trace *trace, oh_kind kind) {
    if (!trace->recording) return kind != OH_KIND_OTHER;
    for (int gpu = 0; gpu < trace->gpu_count; gpu++)
        if (trace->gpus[gpu].at_peak.bytes[kind]) return true;
    return false;
}

static const char *title_of(const oh_trace *trace, oh_kind kind) {
    if (!trace->recording) return oh_kind_name(kind);
    return oh_report_kind(kind, true);
}

void oh_report_gpus(oh_document *doc, const oh_answer *a) {
    const oh_trace *trace = a->need;
    if (trace->gpu_count < 2) return;
    oh_text titles = {0};
    oh_text_puts(&titles, "Kind");
    for (int gpu = 0; gpu < trace->gpu_count; gpu++) oh_text_printf(&titles, "|>GPU %d", gpu);
    oh_document_add(doc, OH_HEADING, "Each GPU at its peak");
    oh_document_grid(doc, titles.bytes);
    oh_text_free(&titles);
    for (int kind = 0; kind <= OH_KIND_COUNT; kind++) {
        if (kind < OH_KIND_COUNT && !is_shown(trace, kind)) continue;
        oh_document_cell(doc, "%s", kind < OH_KIND_COUNT ? title_of(trace, kind) : "device");
        for (int gpu = 0; gpu < trace->gpu_count; gpu++)
            oh_document_size(doc, kind < OH_KIND_COUNT ? trace->gpus[gpu].at_peak.bytes[kind]
                                                       : trace->gpus[gpu].peak.device);
    }
}
