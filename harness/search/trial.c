#include "harness/search/trial.h"

const char *oh_verdict_name(oh_verdict verdict) {
    static const char *const names[] = {NULL, "fits", "tight", "oom"};
    return names[verdict];
}

bool oh_is_tight(int64_t bytes, int64_t capacity) {
    return bytes > oh_roomy_bytes(capacity);
}

typedef struct {
    bool known;
    int64_t driver, live; /* bytes */
    int least_capability;
} need;

static need need_of(const oh_trace *trace, const oh_settings *settings) {
    if (trace->growth.trend == OH_LEAK && !settings->iterations && !trace->recording)
        return (need){.known = true, .driver = OH_SIZE_LIMIT, .live = OH_SIZE_LIMIT};
    return (need){.known = true,
                  .driver = oh_trace_grown_bytes(trace),
                  .live = oh_trace_peak(trace)->live,
                  .least_capability =
                      trace->uses_bfloat16 ? OH_FIRST_WITH_BFLOAT16 : trace->least_capability};
}

static oh_status unlimited_need(oh_source *source, const oh_target *target,
                                const oh_settings *settings, need *found, oh_error *err) {
    const oh_settings unlimited = oh_unlimited(settings);
    oh_trace trace;
    const oh_status status = oh_source_run(source, target, &unlimited, &trace, err);
    *found = need_of(&trace, settings);
    oh_trace_free(&trace);
    return status;
}

bool oh_cache_outgrows_need(const oh_settings *settings) {
    return oh_settings_vary_scale(settings) && settings->pool != OH_POOL_NONE;
}

/* `*needed` is the device bytes without a cache that is only there because there is room. */
static oh_status judge(oh_source *source, const oh_target *target, const oh_settings *settings,
                       const oh_trace *trace, oh_verdict *verdict, int64_t *needed, oh_error *err) {
    *verdict = trace->failure.happened ? OH_OOM : OH_NO_VERDICT;
    *needed = oh_trace_device_bytes(trace);
    if (trace->failure.happened || !target->limited) return OH_OK;
    int64_t bytes = *needed;
    /* What is left after the cache has been given back depends on how the blocks happen to lie. */
    if (trace->filled_card || trace->growth.gaps_may_fill_card) bytes = target->capacity;
    if (oh_cache_outgrows_need(settings) && (settings->limit != OH_NO_LIMIT || settings->room)) {
        need found;
        OH_TRY(unlimited_need(source, target, settings, &found, err));
        bytes = found.driver + target->context;
        *needed = oh_min(*needed, bytes);
    }
    *verdict = oh_is_tight(bytes + target->others, target->capacity) ? OH_TIGHT : OH_FITS;
    return OH_OK;
}

oh_status oh_judge(oh_source *source, const oh_target *target, const oh_settings *settings,
                   const oh_trace *trace, oh_verdict *verdict, oh_error *err) {
    int64_t needed;
    return judge(source, target, settings, trace, verdict, &needed, err);
}

oh_status oh_try(oh_source *source, const oh_target *target, const oh_settings *settings,
                 oh_trial *trial, oh_error *err) {
    oh_trace trace;
    oh_status status = oh_source_run(source, target, settings, &trace, err);
    *trial = (oh_trial){.verdict = OH_OOM,
                        .too_small = OH_IS_REFUSAL(status) && !trace.too_large,
                        .device_bytes = oh_trace_device_bytes(&trace),
                        .allocated_bytes = oh_trace_peak(&trace)->allocated,
                        .failure = oh_failure_outline(&trace.failure, &source->arena)};
    if (status == OH_OK)
        status =
            judge(source, target, settings, &trace, &trial->verdict, &trial->device_bytes, err);
    else if (trace.too_large)
        status = OH_OK;
    oh_trace_free(&trace);
    return status;
}

enum { CARD_CLASSES = 4 };

/* Cards of one class need the same. The driver's pages change with Pascal; PyTorch's workspaces
 * change with tensor cores, and again with Hopper. */
static int card_class(const oh_settings *settings, int compute_capability) {
    if (compute_capability < OH_FIRST_PASCAL) return 0;
    if (oh_settings_runtime(settings)->shares_cudnn_workspace) return 1;
    return 1 + (compute_capability >= 70) + (compute_capability >= 90);
}

oh_status oh_smallest_card(oh_source *source, const oh_target *target, const oh_settings *settings,
                           const oh_trace *known, const oh_card **card, oh_error *err) {
    need needs[CARD_CLASSES] = {0};
    int64_t least = 0; /* on any card, so that no run is spent on one that is plainly too small */
    if (known && known->growth.trend != OH_LEAK) {
        needs[card_class(settings, settings->compute_capability)] = need_of(known, settings);
        least = oh_trace_peak(known)->live;
    }
    for (*card = oh_cards; *card < oh_cards + oh_card_count; ++*card) {
        if ((*card)->is_part) continue;
        oh_settings on_card = *settings;
        on_card.compute_capability = (*card)->compute_capability;
        const int64_t context =
            target->context_is_given
                ? target->context
                : oh_context_bytes(on_card.compute_capability,
                                   oh_settings_runtime(settings)->loads_kernels_lazily);
        const int64_t taken = context + (target->limit_is_real ? 0 : target->others);
        if (oh_is_tight(least + taken, oh_card_capacity(*card))) continue;
        need *of_class = &needs[card_class(settings, on_card.compute_capability)];
        if (!of_class->known) OH_TRY(unlimited_need(source, target, &on_card, of_class, err));
        const bool has_types = on_card.compute_capability >= of_class->least_capability;
        if (has_types && !oh_is_tight(of_class->driver + taken, oh_card_capacity(*card)))
            return OH_OK;
        least = of_class->live;
    }
    *card = NULL;
    return OH_OK;
}
