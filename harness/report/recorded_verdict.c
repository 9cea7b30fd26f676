#include "harness/report/recorded.h"

#define TEXT(...) oh_arena_printf(&doc->arena, __VA_ARGS__)
#define SIZE(bytes) oh_size_text(bytes).text

enum { PLACES_NAMED = 3, KINDS_NAMED = 4 };

/* A snapshot has no kinds. */
static const char *describe_held(oh_document *doc, const oh_split *split) {
    int64_t total = 0;
    for (int kind = 0; kind < OH_KIND_COUNT; kind++) total += split->bytes[kind];
    if (total == split->bytes[OH_KIND_OTHER]) return TEXT("tensors %s", SIZE(total));
    oh_split shown = *split;
    int64_t rest = 0;
    for (int kind = 0; kind < OH_KIND_COUNT; kind++) {
        int larger = 0;
        for (int other = 0; other < OH_KIND_COUNT; other++)
            larger += split->bytes[other] > split->bytes[kind];
        if (larger < KINDS_NAMED && split->bytes[kind] >= total / 100) continue;
        rest += shown.bytes[kind];
        shown.bytes[kind] = 0;
    }
    return TEXT("%s%s", oh_report_split(doc, shown, true),
                rest > total / 100 ? TEXT(", the rest %s", SIZE(rest)) : "");
}

static const char *on_gpu(oh_document *doc, const oh_trace *trace, int gpu) {
    return trace->gpu_count > 1 ? TEXT(" on GPU %d", gpu) : "";
}

static void add_foreseen_failure(oh_document *doc, const oh_trace *run) {
    const oh_loop *loop = run->findings->rising;
    const int64_t step = run->growth.full_iteration;
    const int64_t end = loop->first_step + loop->turns + loop->skipped;
    const bool is_past_end = step >= end;
    if (is_past_end && !run->findings->rise_is_endless) {
        oh_document_add(doc, OH_DETAIL,
                        "what the loop below leaves behind fills the card%s later on",
                        on_gpu(doc, run, run->failure.gpu));
        return;
    }
    const char *extent =
        is_past_end ? ", if the program runs so long" : TEXT(", of %s", oh_grouped_text(end).text);
    oh_document_add(doc, OH_DETAIL,
                    "the card is full%s at about %s%s; that is worked out from the first %s",
                    on_gpu(doc, run, run->failure.gpu), oh_report_step(doc, loop, step), extent,
                    oh_grouped_text(loop->first_step + loop->turns).text);
}

static void add_failure(oh_document *doc, const oh_answer *a) {
    const oh_failure *f = &a->run.failure;
    const char *moment = oh_report_moment(doc, &a->run.findings->failure);
    const char *maker = oh_report_maker(doc, &f->asker.site);
    oh_document_add(doc, OH_DETAIL, "%s%s%s asks for %s%s", moment, *moment ? ": " : "",
                    *maker ? maker : "the program", SIZE(f->asker.bytes),
                    on_gpu(doc, &a->run, f->gpu));
    oh_document_add(doc, OH_DETAIL, "held then: %s", describe_held(doc, &f->split));
    if (a->fragments)
        oh_document_add(doc, OH_DETAIL,
                        "fragmentation is what fails: the allocator holds %s that is unused, but "
                        "no piece is large enough",
                        SIZE(f->usage.reserved - f->usage.allocated));
}

static void add_need(oh_document *doc, const oh_answer *a) {
    const oh_trace *need = a->need;
    const oh_gpu_peak *gpu = &need->gpus[need->fullest];
    const oh_usage *peak = &gpu->peak;
    const oh_failure *failure = &need->failure;
    const char *where = on_gpu(doc, need, need->fullest);
    const char *parts =
        TEXT("%s, cache and rounding %s, context %s", describe_held(doc, &gpu->at_peak),
             SIZE(oh_max(0, peak->driver - peak->tensor)), SIZE(gpu->context));
    if (failure->happened && !failure->extrapolated)
        oh_document_add(doc, OH_DETAIL,
                        "to get past this it needs at least %s; what the rest needs is not known",
                        SIZE(failure->usage.allocated + failure->asker.bytes +
                             need->gpus[failure->gpu].context));
    else if (a->rest_unknown || need->growth.later_bytes >= OH_GIB)
        oh_document_add(doc, OH_DETAIL, "so far it needs %s%s: %s", SIZE(peak->device), where,
                        parts);
    else
        oh_document_add(doc, OH_DETAIL, "%s needs %s%s: %s",
                        need->recording->is_snapshot ? "what was recorded" : "the whole run",
                        SIZE(peak->device), where, parts);
    if (a->low_device_bytes && a->low_device_bytes < peak->device)
        oh_document_add(doc, OH_DETAIL, "with the smallest of the sizes that depend on data: %s",
                        SIZE(a->low_device_bytes));
    const oh_findings *findings = need->findings;
    const char *moment = findings->peak.site.type ? oh_report_moment(doc, &findings->peak) : "";
    const bool is_carried = findings->carried_bytes > peak->allocated / 100;
    oh_document_add(doc, OH_DETAIL, "PyTorch's peaks: %s allocated, %s reserved%s",
                    SIZE(peak->allocated), SIZE(peak->reserved),
                    is_carried
                        ? TEXT("; %s of it from the %s that were left out",
                               SIZE(findings->carried_bytes), oh_turn_noun(findings->rising, 2))
                    : *moment && !failure->happened ? TEXT("; reached %s", moment)
                                                    : "");
}

/* The peak of a run with a leak says how long the run is, and little else. */
static void add_need_without_leak(oh_document *doc, const oh_trace *trace) {
    const oh_loop *loop = trace->findings->rising;
    const oh_gpu_peak *gpu = &trace->gpus[loop->rise.device];
    const int64_t leaked =
        oh_size_add(trace->findings->carried_bytes,
                    oh_size_mul(loop->first_step + loop->turns - 1, loop->rise.granted));
    const int64_t first_peak = trace->iterations.count ? trace->iterations.items[0].peak.device : 0;
    const char *with_it =
        trace->growth.later_bytes ? "" : TEXT("; with it, %s", SIZE(gpu->peak.device));
    oh_document_add(doc, OH_DETAIL, "without the leak it needs about %s%s",
                    SIZE(oh_max(first_peak, gpu->peak.device - oh_min(leaked, gpu->peak.device))),
                    with_it);
}

static const char *describe_unreached(oh_document *doc, const oh_recording *recording) {
    const int count = recording->not_reached.count;
    const char *text = "";
    for (int i = 0; i < count && i < PLACES_NAMED; i++) {
        const oh_position *place = &recording->not_reached.items[i];
        text = TEXT("%s%s%s", text, i ? ", " : "", oh_report_line(doc, place->file, place->line));
    }
    if (count > PLACES_NAMED) text = TEXT("%s and %d more", text, count - PLACES_NAMED);
    if (recording->reached_end || recording->ended == OH_ENDED_FINISHED)
        return count ? TEXT("; not reached: %s", text) : "";
    return count ? TEXT("; not reached: what follows %s", text) : "; what follows was not reached";
}

static void add_ending(oh_document *doc, const oh_trace *trace) {
    const oh_recording *recording = trace->recording;
    const oh_ending ended = recording->ended;
    if (ended != OH_ENDED_SETTLED && ended != OH_ENDED_FINISHED && ended != OH_ENDED_LIMIT) return;
    const int64_t count = recording->updates ? recording->updates : recording->steps;
    const oh_loop *loop =
        recording->updates || !trace->findings->loop_count ? NULL : trace->findings->loops;
    const char *steps = TEXT("%s %s", oh_grouped_text(count).text, oh_turn_noun(loop, count));
    const char *text = NULL;
    if (ended == OH_ENDED_FINISHED)
        text = count ? TEXT("ran to its end, %s", steps) : "ran to its end";
    else if (ended == OH_ENDED_LIMIT)
        text = TEXT("was stopped after %s, %s", steps,
                    recording->out_of_time ? "at the time limit" : "as asked");
    else if (recording->reached_end)
        text = TEXT("ran to its end, its loops cut short when they showed nothing new (%s)", steps);
    else
        text = TEXT("was stopped after %s, when they showed nothing new", steps);
    oh_document_add(doc, OH_DETAIL, "it %s%s", text, describe_unreached(doc, recording));
}

static void add_fewest_gpus(oh_document *doc, const oh_fewest_gpus *fewest) {
    if (fewest->count)
        oh_document_add(doc, OH_DETAIL, "fewest GPUs of this card: %d (--gpus %d), with %s on each",
                        fewest->count, fewest->count, SIZE(fewest->device_bytes));
    else
        oh_document_add(doc, OH_DETAIL, "fewest GPUs of this card: not even %d are enough",
                        OH_MAX_GPUS);
}

static void add_course(oh_document *doc, const oh_answer *a) {
    oh_report_recorded_growth(doc, a);
    const int survived = a->run.findings->survived_refusals;
    if (survived)
        oh_document_add(doc, OH_DETAIL, "%d request%s failed, and it went on", survived,
                        survived > 1 ? "s" : "");
    add_ending(doc, &a->run);
}

void oh_report_recorded_details(oh_document *doc, const oh_answer *a) {
    const oh_failure *failure = &a->run.failure;
    const oh_trace *rising = oh_rising_trace(a);
    const oh_loop *loop = rising->findings->rising;
    const bool rises_much = loop && (!oh_rise_is_slight(&loop->rise) || failure->extrapolated);
    if (failure->extrapolated)
        add_foreseen_failure(doc, &a->run);
    else if (failure->happened)
        add_failure(doc, a);
    /* After a failure, only growth that may be its cause is worth a line. */
    if (failure->happened && rises_much) oh_report_recorded_growth(doc, a);
    if (failure->happened && rises_much && oh_rise_is_leak(&loop->rise) && !a->rest_unknown)
        add_need_without_leak(doc, rising);
    else
        add_need(doc, a);
    if (!failure->happened) add_course(doc, a);
    if (a->fewest_gpus.sought) add_fewest_gpus(doc, &a->fewest_gpus);
}
