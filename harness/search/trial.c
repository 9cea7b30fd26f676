#include "harness/search/trial.h"

#include "harness/base/bisect.h"

const char *oh_verdict_name(oh_verdict verdict) {
    static const char *const names[] = {NULL, "fits", "tight", "oom"};
    return names[verdict];
}

static bool is_tight(int64_t bytes, int64_t capacity) {
    return bytes > capacity - capacity / 10;
}

typedef struct {
    bool known;
    int64_t driver, live; /* bytes */
} need;

static need need_of(const oh_trace *trace, const oh_settings *settings) {
    if (trace->growth.trend == OH_LEAK && !settings->iterations)
        return (need){true, OH_SIZE_LIMIT, OH_SIZE_LIMIT};
    return (need){true, oh_trace_driver_bytes(trace), oh_trace_peak(trace)->live};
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

oh_status oh_judge(oh_source *source, const oh_target *target, const oh_settings *settings,
                   const oh_trace *trace, oh_verdict *verdict, oh_error *err) {
    *verdict = trace->failure.happened ? OH_OOM : OH_NO_VERDICT;
    if (trace->failure.happened || !target->limited) return OH_OK;
    /* A larger GPU that stands in for a card has a context of its own. */
    int64_t bytes = target->limit_is_real ? oh_trace_device_bytes(trace)
                                          : oh_trace_driver_bytes(trace) + target->context;
    /* What is left after the cache has been given back depends on how the blocks happen to lie. */
    if (trace->filled_card) bytes = target->capacity;
    /* Over a range of scales a cache fills any card, and gives way when it must. */
    if (is_tight(bytes + target->others, target->capacity) && oh_settings_vary_scale(settings) &&
        settings->pool != OH_POOL_NONE) {
        need found;
        OH_TRY(unlimited_need(source, target, settings, &found, err));
        bytes = found.driver + target->context;
    }
    *verdict = is_tight(bytes + target->others, target->capacity) ? OH_TIGHT : OH_FITS;
    return OH_OK;
}

oh_status oh_try(oh_source *source, const oh_target *target, const oh_settings *settings,
                 oh_trial *trial, oh_error *err) {
    oh_trace trace;
    oh_status status = oh_source_run(source, target, settings, &trace, err);
    *trial = (oh_trial){.verdict = OH_OOM,
                        .device_bytes = oh_trace_device_bytes(&trace),
                        .failure = oh_failure_outline(&trace.failure, &source->arena)};
    trial->too_small = status == OH_INVALID && !trace.too_large;
    if (status == OH_OK)
        status = oh_judge(source, target, settings, &trace, &trial->verdict, err);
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
        if (is_tight(least + taken, oh_card_capacity(*card))) continue;
        need *of_class = &needs[card_class(settings, on_card.compute_capability)];
        if (!of_class->known) OH_TRY(unlimited_need(source, target, &on_card, of_class, err));
        if (!is_tight(of_class->driver + taken, oh_card_capacity(*card))) return OH_OK;
        least = of_class->live;
    }
    *card = NULL;
    return OH_OK;
}

void oh_settings_move(oh_settings *settings, oh_axis axis, int64_t value) {
    if (axis == OH_OVER_BATCH) {
        settings->batch = value;
        return;
    }
    const bool range = oh_settings_vary_scale(settings);
    settings->scale_high = (double)value / 100;
    if (!range || settings->scale_low > settings->scale_high)
        settings->scale_low = settings->scale_high;
}

typedef struct {
    oh_source *source;
    const oh_target *target;
    const oh_settings *settings;
    oh_boundary *boundary;
    oh_error *err;
} boundary_search;

/* Small batches are the likely answer, so they are reached by doubling. */
static int64_t next_guess(void *context, int64_t low, int64_t high) {
    const oh_boundary *b = ((const boundary_search *)context)->boundary;
    return b->axis == OH_OVER_BATCH && high > b->most ? 2 * low : low + (high - low) / 2;
}

static oh_status fits_at(void *context, int64_t value, bool *fits) {
    const boundary_search *s = context;
    oh_boundary *b = s->boundary;
    oh_settings moved = *s->settings;
    oh_settings_move(&moved, b->axis, value);
    oh_trial trial;
    const oh_status status = oh_try(s->source, s->target, &moved, &trial, s->err);
    const bool shrunk_away = trial.too_small && b->axis == OH_OVER_SCALE && value < 100;
    if (status != OH_OK && !shrunk_away) return status;
    b->trials++;
    *fits =
        shrunk_away || trial.verdict == OH_FITS || (trial.verdict == OH_TIGHT && !b->spares_tenth);
    if (*fits)
        b->at = trial;
    else
        b->beyond = trial;
    return OH_OK;
}

oh_status oh_find_boundary(oh_source *source, const oh_target *target, const oh_settings *settings,
                           oh_boundary *b, oh_error *err) {
    boundary_search search = {
        .source = source, .target = target, .settings = settings, .boundary = b, .err = err};
    oh_bisection range = {
        .high = b->most + 1, .test = fits_at, .guess = next_guess, .context = &search};
    b->at = b->beyond = (oh_trial){0};
    OH_TRY(oh_bisect(&range));
    b->largest = b->at.too_small ? 0 : range.low;
    return OH_OK;
}
