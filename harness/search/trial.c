#include "harness/search/trial.h"

const char *oh_verdict_name(oh_verdict verdict) {
    static const char *const names[] = {NULL, "fits", "tight", "oom"};
    return names[verdict];
}

int64_t oh_trace_driver_bytes(const oh_trace *trace) {
    int64_t most = 0;
    for (int gpu = 0; gpu < trace->gpu_count; gpu++)
        most = oh_max(most, trace->gpus[gpu].peak.driver);
    return most;
}

int64_t oh_trace_device_bytes(const oh_trace *trace) {
    int64_t most = 0;
    for (int gpu = 0; gpu < trace->gpu_count; gpu++)
        most = oh_max(most, trace->gpus[gpu].peak.device);
    return most;
}

oh_settings oh_unlimited(const oh_settings *settings) {
    oh_settings unlimited = *settings;
    memset(unlimited.devices, 0, sizeof unlimited.devices);
    unlimited.limit = OH_NO_LIMIT;
    unlimited.room = 0;
    unlimited.details = false;
    return unlimited;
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

static oh_status unlimited_need(const oh_job *job, const oh_settings *settings, need *found,
                                oh_error *err) {
    const oh_settings unlimited = oh_unlimited(settings);
    oh_trace trace;
    const oh_status status = oh_job_run(job, &unlimited, &trace, err);
    *found = need_of(&trace, settings);
    oh_trace_free(&trace);
    return status;
}

oh_status oh_judge(const oh_job *job, const oh_target *target, const oh_settings *settings,
                   const oh_trace *trace, oh_verdict *verdict, oh_error *err) {
    *verdict = trace->failure.happened ? OH_OOM : OH_NO_VERDICT;
    if (trace->failure.happened || !target->limited) return OH_OK;
    /* A larger GPU that stands in for a card has a context of its own. */
    int64_t bytes = target->limit_is_real ? oh_trace_device_bytes(trace)
                                          : oh_trace_driver_bytes(trace) + target->context;
    /* What is left after the cache has been given back depends on how the blocks happen to lie. */
    if (trace->filled_card) bytes = target->capacity;
    /* Over a range of scales a cache fills any card, and gives way when it must. */
    if (is_tight(bytes + target->others, target->capacity) &&
        settings->scale_low != settings->scale_high && settings->pool != OH_POOL_NONE) {
        need found;
        OH_TRY(unlimited_need(job, settings, &found, err));
        bytes = found.driver + target->context;
    }
    *verdict = is_tight(bytes + target->others, target->capacity) ? OH_TIGHT : OH_FITS;
    return OH_OK;
}

oh_status oh_try(const oh_job *job, const oh_target *target, const oh_settings *settings,
                 oh_trial *trial, oh_error *err) {
    oh_trace trace;
    oh_status status = oh_job_run(job, settings, &trace, err);
    *trial =
        (oh_trial){OH_OOM, .device_bytes = oh_trace_device_bytes(&trace), .failure = trace.failure};
    trial->failure.inputs = NULL;
    trial->too_small = status == OH_INVALID && !trace.too_large;
    if (status == OH_OK)
        status = oh_judge(job, target, settings, &trace, &trial->verdict, err);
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
    if (settings->runtime == OH_CAFFE2) return 1;
    return 1 + (compute_capability >= 70) + (compute_capability >= 90);
}

oh_status oh_smallest_card(const oh_job *job, const oh_target *target, const oh_settings *settings,
                           const oh_trace *known, const oh_card **card, oh_error *err) {
    need needs[CARD_CLASSES] = {0};
    int64_t least = 0; /* on any card, so that no run is spent on one that is plainly too small */
    if (known && known->growth.trend != OH_LEAK) {
        needs[card_class(settings, settings->compute_capability)] = need_of(known, settings);
        least = oh_trace_peak(known)->live;
    }
    for (*card = oh_cards; *card < oh_cards + oh_card_count; ++*card) {
        oh_settings on_card = *settings;
        on_card.compute_capability = (*card)->compute_capability;
        const int64_t context =
            target->context_is_given
                ? target->context
                : oh_context_bytes(on_card.compute_capability, settings->runtime);
        const int64_t taken = context + (target->limit_is_real ? 0 : target->others);
        if (is_tight(least + taken, oh_card_capacity(*card))) continue;
        need *of_class = &needs[card_class(settings, on_card.compute_capability)];
        if (!of_class->known) OH_TRY(unlimited_need(job, &on_card, of_class, err));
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
    const bool range = settings->scale_low != settings->scale_high;
    settings->scale_high = (double)value / 100;
    if (!range || settings->scale_low > settings->scale_high)
        settings->scale_low = settings->scale_high;
}

/* Small batches are the likely answer, so they are reached by doubling. */
static int64_t next_guess(const oh_boundary *b, int64_t low, int64_t high) {
    const int64_t middle = low + (high - low) / 2;
    return b->axis == OH_OVER_BATCH && high > b->most ? oh_min(oh_max(2 * low, 1), b->most)
                                                      : middle;
}

oh_status oh_find_boundary(const oh_job *job, const oh_target *target, const oh_settings *settings,
                           oh_boundary *b, oh_error *err) {
    int64_t low = 0, high = b->most + 1;
    b->at = b->beyond = (oh_trial){0};
    while (high - low > 1) {
        const int64_t guess = next_guess(b, low, high);
        oh_settings moved = *settings;
        oh_settings_move(&moved, b->axis, guess);
        oh_trial trial;
        const oh_status status = oh_try(job, target, &moved, &trial, err);
        const bool shrunk_away = trial.too_small && b->axis == OH_OVER_SCALE && guess < 100;
        if (status != OH_OK && !shrunk_away) return status;
        b->trials++;
        if (shrunk_away || trial.verdict == OH_FITS ||
            (trial.verdict == OH_TIGHT && !b->spares_tenth))
            low = guess, b->at = trial;
        else
            high = guess, b->beyond = trial;
    }
    b->largest = b->at.too_small ? 0 : low;
    return OH_OK;
}
