/* A search along one dimension: each value that was tried, and the largest that runs. */
#include <stdlib.h>

#include "harness/report/recorded.h"
#include "harness/report/report.h"

const oh_boundary *oh_fit_searched(const oh_fit *fit) {
    return fit->over ? &fit->dim : &fit->batch;
}

static const char *name_of(const oh_fit *fit) {
    return fit->over ? fit->over : "batch";
}

static int by_value(const void *a, const void *b) {
    const int64_t first = ((const oh_tried *)a)->value, second = ((const oh_tried *)b)->value;
    return (first > second) - (first < second);
}

static const char *describe_failure(oh_document *doc, const oh_trial *trial) {
    const oh_site *site = &trial->failure.asker.site;
    if (!trial->failure.happened) return trial->verdict == OH_OOM ? "a size that overflows" : "";
    if (*site->output) return oh_report_site(doc, site);
    const char *maker = oh_report_maker(doc, site);
    return site->file ? oh_arena_printf(&doc->arena, "%s (%s:%d)", maker, site->file, site->line)
                      : maker;
}

json_t *oh_fit_trials_json(const oh_fit *fit) {
    json_t *trials = json_array();
    for (int i = 0; i < fit->tried.count; i++) {
        const oh_trial *trial = &fit->tried.items[i].trial;
        const bool ran = trial->verdict == OH_FITS || trial->verdict == OH_TIGHT;
        json_array_append_new(
            trials,
            json_pack("{sI so so}", "value", (json_int_t)fit->tried.items[i].value, "verdict",
                      oh_json_text(oh_verdict_name(trial->verdict)), "device_bytes",
                      ran ? json_integer(trial->device_bytes) : json_null()));
    }
    return trials;
}

void oh_report_fit_trials(oh_document *doc, const oh_fit *fit, bool raw) {
    oh_tried *tried =
        oh_arena_copy(&doc->arena, fit->tried.items, fit->tried.count * sizeof *tried);
    qsort(tried, fit->tried.count, sizeof *tried, by_value);
    oh_document_add(doc, OH_HEADING, "Memory for each %s that was tried (%s)", name_of(fit),
                    fit->real_runs ? "measured" : "predicted");
    oh_document_grid(doc, raw ? ">value|>device_bytes|verdict|fails_at"
                              : ">Value|>Device|Verdict|Fails at");
    for (int i = 0; i < fit->tried.count; i++) {
        const oh_trial *trial = &tried[i].trial;
        oh_document_cell(doc, "%" PRId64, tried[i].value);
        if (trial->verdict != OH_FITS && trial->verdict != OH_TIGHT)
            oh_document_cell(doc, "%s", "");
        else if (raw)
            oh_document_cell(doc, "%" PRId64, trial->device_bytes);
        else
            oh_document_size(doc, trial->device_bytes);
        oh_document_cell(doc, "%s", trial->verdict ? oh_verdict_name(trial->verdict) : "error");
        oh_document_cell(doc, "%s", describe_failure(doc, trial));
    }
}

void oh_report_fit_largest(oh_document *doc, const oh_fit *fit) {
    const oh_boundary *b = oh_fit_searched(fit);
    const char *name = name_of(fit);
    if (b->largest)
        oh_document_add(doc, OH_DETAIL, "largest %s%s: %" PRId64 ", needs %s%s", name,
                        fit->over ? "" : " per GPU", b->largest,
                        oh_size_text(b->at.device_bytes).text,
                        b->at.verdict == OH_TIGHT ? ", tight" : "");
    if (b->beyond.verdict == OH_OOM)
        oh_document_add(doc, OH_DETAIL, "%s %" PRId64 " fails at %s", name, b->largest + fit->step,
                        describe_failure(doc, &b->beyond));
    if (fit->roomy)
        oh_document_add(doc, OH_DETAIL,
                        "%s %" PRId64 " should leave a tenth of the card free; it was not run",
                        name, fit->roomy);
}
