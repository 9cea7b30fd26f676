#include "harness/report/recorded.h"

#define TEXT(...) oh_arena_printf(&doc->arena, __VA_ARGS__)
#define SIZE(bytes) oh_size_text(bytes).text

const char *oh_report_site(oh_document *doc, const oh_site *site) {
    return TEXT("%s -> %s", site->type, site->output);
}

const char *oh_report_limit(oh_document *doc, const oh_target *target) {
    return TEXT("%s (%s MiB)", target->name, oh_grouped_text(target->capacity / OH_MIB).text);
}

static const char *describe_input(oh_document *doc, const oh_answer *a) {
    const oh_blob_state *input = a->need->main_input;
    return input ? TEXT(" for %s %s", input->name, oh_shape_text(&input->shape).text) : "";
}

const char *oh_report_kind(oh_kind kind, bool recorded) {
    static const char *const plurals[OH_KIND_COUNT] = {
        "activations",     "inputs",  "parameters", "gradients",
        "optimizer state", "scratch", "workspace",  "other tensors"};
    /* There it is what a backward pass or an update makes and soon frees. */
    return recorded && kind == OH_KIND_SCRATCH ? "temporaries" : plurals[kind];
}

const char *oh_report_split(oh_document *doc, oh_split split, bool recorded) {
    const char *text = NULL;
    for (;;) {
        oh_kind top = 0;
        for (oh_kind kind = 1; kind < OH_KIND_COUNT; kind++)
            if (split.bytes[kind] > split.bytes[top]) top = kind;
        if (split.bytes[top] <= 0) return text;
        text = TEXT("%s%s%s %s", text ? text : "", text ? ", " : "", oh_report_kind(top, recorded),
                    SIZE(split.bytes[top]));
        split.bytes[top] = 0;
    }
}

static const char *describe_split(oh_document *doc, oh_split split) {
    const char *text = oh_report_split(doc, split, false);
    return text ? text : "no tensors";
}

static void add_failure(oh_document *doc, const oh_answer *a) {
    const oh_failure *f = &a->run.failure;
    if (f->extrapolated) return;
    const char *place = f->at_input ? (f->in_init ? "at the weights" : "at the inputs")
                                    : TEXT("at %soperator %d of %d", f->in_init ? "init " : "",
                                           f->op, a->run.op_count);
    const char *purpose = f->asker.is_extra ? TEXT(" of %s", f->asker.kind == OH_KIND_INPUT
                                                                 ? "its queue"
                                                                 : oh_kind_name(f->asker.kind))
                                            : "";
    oh_document_add(doc, OH_DETAIL, "%s%s%s: %s, %s", place,
                    f->iteration ? TEXT(" in iteration %d", f->iteration) : "",
                    a->run.gpu_count > 1 ? TEXT(" on GPU %d", f->gpu) : "",
                    oh_report_site(doc, &f->asker.site),
                    f->asker.bytes ? TEXT("asking for %s%s", SIZE(f->asker.bytes), purpose)
                                   : "inside its kernel or library");
    oh_document_add(doc, OH_DETAIL, "held then: %s", describe_split(doc, f->split));
    if (a->fragments)
        oh_document_add(doc, OH_DETAIL,
                        "fragmentation is what fails: the allocator holds %s that is unused, but "
                        "no piece is large enough",
                        SIZE(f->usage.reserved - f->usage.allocated));
}

static void add_need(oh_document *doc, const oh_answer *a) {
    const oh_gpu_peak *gpu = &a->need->gpus[a->need->fullest];
    const oh_usage *peak = &gpu->peak;
    const bool predicted_instead = oh_target_is_real(a->target) && a->need != &a->run;
    oh_document_add(doc, OH_DETAIL, "the whole net needs %s%s%s: %s, %s %s, context %s",
                    SIZE(peak->device),
                    a->need->gpu_count > 1 ? TEXT(" on GPU %d", a->need->fullest) : "",
                    predicted_instead ? " (predicted)" : "", describe_split(doc, gpu->at_peak),
                    a->settings.pool == OH_POOL_NONE ? "rounding" : "cache and rounding",
                    SIZE(peak->driver - peak->tensor), SIZE(gpu->context));
    if (a->settings.pool != OH_POOL_NONE)
        oh_document_add(doc, OH_DETAIL, "the allocator's peaks: %s allocated, %s reserved",
                        SIZE(peak->allocated), SIZE(peak->reserved));
}

static void add_growth(oh_document *doc, const oh_answer *a) {
    const oh_growth *growth = &a->need->growth;
    if (growth->trend == OH_LEAK) {
        const int64_t full = a->run.growth.full_iteration;
        oh_document_add(doc, OH_DETAIL, "a leak: %s bytes in each iteration, held by %s%s",
                        oh_grouped_text(growth->bytes).text, oh_report_site(doc, &growth->holder),
                        full >= 0
                            ? TEXT("; the card is full at iteration %s", oh_grouped_text(full).text)
                            : "");
    } else if (growth->trend == OH_WARM_UP) {
        oh_document_add(
            doc, OH_DETAIL,
            "warm-up, not a leak: memory is level from iteration %d on; what came late: %s",
            growth->level_from, describe_split(doc, growth->late));
    } else if (growth->trend == OH_FOLLOWS_INPUT) {
        oh_document_add(doc, OH_DETAIL, "no leak: memory follows the input, and peaks at scale %g",
                        a->settings.scale_high);
    } else if (a->need->iterations.count > 1) {
        oh_document_add(doc, OH_DETAIL, "steady: every iteration needs the same");
    }
    if (a->has_range)
        oh_document_add(doc, OH_DETAIL, "%.0f%% of the range %g:%g fails; %s",
                        100 * a->failing_share, a->settings.scale_low, a->settings.scale_high,
                        a->largest_scale > 0
                            ? TEXT("the largest upper end that fits is %g", a->largest_scale)
                            : "no scale fits");
}

static void add_best_remedies(oh_document *doc, const oh_answer *a) {
    int shown = 0;
    for (oh_verdict wanted = OH_FITS; wanted < a->verdict && !shown; wanted++) {
        for (int i = 0; i < a->remedies.count; i++) {
            const oh_remedy *remedy = &a->remedies.items[i];
            if (remedy->verdict != wanted) continue;
            oh_text words = {0};
            oh_words_quote(&remedy->options, &words);
            oh_document_add(doc, OH_DETAIL, "%s with:%s (%s)",
                            shown++             ? "or"
                            : a->rest_unknown   ? "gets past it"
                            : wanted == OH_FITS ? "fits here"
                                                : "just fits here",
                            words.bytes, remedy->advice);
            oh_text_free(&words);
        }
    }
    if (!shown && a->sought_remedies)
        oh_document_add(doc, OH_DETAIL, "no remedy is enough on this card");
    if (a->advice) oh_document_add(doc, OH_DETAIL, "%s", a->advice);
}

void oh_report_warnings(oh_document *doc, const oh_notes *warnings) {
    for (int i = 0; i < warnings->lines.count; i++)
        oh_document_add(doc, OH_DETAIL, "warning: %s", warnings->lines.items[i]);
}

bool oh_answer_is_measured(const oh_answer *a) {
    return a->run.recording ? a->run.recording->measured : oh_target_is_real(a->target);
}

static int64_t spare_bytes(const oh_answer *a) {
    const oh_target *target = a->target;
    const bool own_context = target->limit_is_real || (a->run.recording && !target->gpu_count);
    const int64_t used = oh_trace_driver_bytes(a->need) +
                         (own_context ? a->need->gpus[a->need->fullest].context : target->context);
    return oh_max(0, target->capacity - target->others - used);
}

static void add_headline(oh_document *doc, const oh_answer *a) {
    const oh_target *target = a->target;
    const char *how = TEXT("%s%s",
                           target->cpu                ? "measured on the CPU"
                           : oh_answer_is_measured(a) ? "measured"
                                                      : "predicted",
                           describe_input(doc, a));
    const char *on_card = target->limited ? TEXT(" on %s", oh_report_limit(doc, target)) : "";
    const bool leaks = a->run.recording && a->need->growth.later_bytes >= OH_GIB;
    if (a->verdict == OH_OOM)
        oh_document_add(doc, OH_BAD_NEWS, "Out of memory%s, %s", on_card, how);
    else if (a->rest_unknown)
        oh_document_add(doc, OH_DOUBTFUL_NEWS, "Gets past the recorded failure%s, %s", on_card,
                        how);
    else if (a->verdict == OH_NO_VERDICT)
        oh_document_add(doc, leaks ? OH_DOUBTFUL_NEWS : OH_GOOD_NEWS, "Needs %s%s, %s",
                        SIZE(oh_trace_peak(a->need)->device),
                        leaks ? " and more with every step" : "", how);
    else if (a->verdict == OH_TIGHT && a->run.filled_card)
        oh_document_add(doc, OH_DOUBTFUL_NEWS,
                        "Tight%s, where the allocator must give back its cache, %s", on_card, how);
    else if (a->verdict == OH_TIGHT && a->run.growth.gaps_may_fill_card)
        oh_document_add(doc, OH_DOUBTFUL_NEWS,
                        "Tight%s, which the steps that were left out may fill, %s", on_card, how);
    else
        oh_document_add(doc, a->verdict == OH_FITS ? OH_GOOD_NEWS : OH_DOUBTFUL_NEWS,
                        "%s%s with %s to spare, %s", a->verdict == OH_FITS ? "Fits" : "Tight",
                        on_card, SIZE(spare_bytes(a)), how);
}

static void add_details(oh_document *doc, const oh_answer *a) {
    if (a->verdict == OH_OOM) add_failure(doc, a);
    add_need(doc, a);
    add_growth(doc, a);
    if (a->run.parameters_trained)
        oh_document_add(doc, OH_DETAIL, "trained: %d of %d parameters changed",
                        a->run.parameters_changed, a->run.parameters_trained);
}

static void add_smallest_card(oh_document *doc, const oh_answer *a) {
    const oh_growth *growth = &a->need->growth;
    const bool leaks_on = a->need->recording ? growth->later_bytes > 0 : growth->trend == OH_LEAK;
    if (a->smallest)
        oh_document_add(doc, OH_DETAIL, "smallest card: %s (%s MiB)", a->smallest->name,
                        oh_grouped_text(a->smallest->total_mib).text);
    else if (!a->rest_unknown)
        oh_document_add(doc, OH_DETAIL, "smallest card: none %s",
                        leaks_on ? "outlasts a leak" : "is large enough");
}

void oh_report_verdict(oh_document *doc, const oh_answer *a) {
    add_headline(doc, a);
    if (a->run.recording)
        oh_report_recorded_details(doc, a);
    else
        add_details(doc, a);
    add_smallest_card(doc, a);
    add_best_remedies(doc, a);
    if (a->source->remark) oh_document_add(doc, OH_DETAIL, "%s", a->source->remark);
    oh_report_warnings(doc, &a->warnings);
}

static void add_lines_to_paste(oh_document *doc, const oh_answer *a, const oh_remedy *remedy) {
    if (!remedy->lines || !*remedy->lines || remedy->verdict == OH_OOM) return;
    oh_text words = {0};
    oh_words_quote(&remedy->options, &words);
    oh_document_add(doc, OH_HEADING, "To paste for%s, which leaves %s free", words.bytes,
                    SIZE(oh_max(0, oh_remedy_spare_bytes(a, remedy))));
    oh_text_free(&words);
    for (const char *line = remedy->lines; *line; line = strchr(line, '\n') + 1)
        oh_document_add(doc, OH_CODE, "%.*s", (int)strcspn(line, "\n"), line);
}

void oh_report_remedies(oh_document *doc, const oh_answer *a) {
    if (!a->remedies.count) return;
    oh_document_add(doc, OH_HEADING, "Remedies, the least harmful first (each one predicted)");
    oh_document_grid(doc, "Option|>Needs|Verdict|In your terms");
    for (int i = 0; i < a->remedies.count; i++) {
        const oh_remedy *remedy = &a->remedies.items[i];
        oh_text words = {0};
        oh_words_quote(&remedy->options, &words);
        oh_document_cell(doc, "%s", words.bytes + 1);
        oh_document_size(doc, remedy->device_bytes);
        oh_document_cell(
            doc, "%s", remedy->verdict == OH_OOM ? "not enough" : oh_verdict_name(remedy->verdict));
        oh_document_cell(doc, "%s", remedy->advice);
        oh_text_free(&words);
    }
    for (int i = 0; i < a->remedies.count; i++) add_lines_to_paste(doc, a, &a->remedies.items[i]);
}
