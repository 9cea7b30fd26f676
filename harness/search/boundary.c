#include "harness/search/boundary.h"

#include <math.h>
#include <stdlib.h>

#include "harness/base/bisect.h"

enum {
    STEPS_CHECKED_BELOW = 5,
    MOST_AIMED = 2, /* guesses from a line through earlier trials; then the steps double */
};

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
    int64_t value;
    oh_trial trial;
} outcome;

typedef struct {
    oh_source *source;
    const oh_target *target;
    const oh_settings *settings;
    oh_boundary *boundary;
    oh_error *err;
    OH_VECTOR(outcome) outcomes; /* in the order of the trials */
    outcome fitting[2];          /* the two largest that ran and fit, the larger first */
    int aimed;
    int64_t step;
} searcher;

/* Memory is nearly a straight line over the batch, and over the square of the scale. */
static double linear_measure(oh_axis axis, double value) {
    return axis == OH_OVER_BATCH ? value : value * value;
}

int64_t oh_guess_boundary(const oh_trace *run, const oh_target *target, oh_axis axis,
                          int64_t present, bool spares_tenth) {
    const oh_gpu_peak *gpu = &run->gpus[run->fullest];
    const int64_t *kinds = gpu->at_peak.bytes;
    /* Weights, their state, and as much again for their gradients, do not follow the input. */
    const int64_t fixed = gpu->context + kinds[OH_KIND_OPTIMIZER] + kinds[OH_KIND_PARAMETER] +
                          oh_min(kinds[OH_KIND_GRADIENT], kinds[OH_KIND_PARAMETER]);
    const int64_t room =
        target->capacity - target->others - (spares_tenth ? target->capacity / 10 : 0);
    const double share =
        (double)oh_max(room - fixed, 0) / (double)oh_max(gpu->peak.device - fixed, 1);
    return oh_max(
        1, oh_size_from_double((double)present * (axis == OH_OVER_BATCH ? share : sqrt(share))));
}

/* The bytes that must stay within the limit: a cache gives way, but makes a run tight. */
static double pressure(const searcher *s, const oh_trial *trial) {
    const bool cache_counts = s->boundary->spares_tenth || s->settings->pool == OH_POOL_NONE;
    return (double)(cache_counts ? trial->device_bytes - s->settings->context
                                 : trial->allocated_bytes);
}

/* Where the line through the two largest fitting trials meets the limit. */
static int64_t aim(const searcher *s) {
    const oh_boundary *b = s->boundary;
    const double x0 = linear_measure(b->axis, (double)s->fitting[0].value),
                 y0 = pressure(s, &s->fitting[0].trial);
    const double x1 = linear_measure(b->axis, (double)s->fitting[1].value),
                 y1 = pressure(s, &s->fitting[1].trial);
    if (y0 <= y1) return 2 * s->fitting[0].value;
    const double room =
        (double)(s->settings->limit - (b->spares_tenth ? s->target->capacity / 10 : 0));
    const double x = fmax(0, x0 + (room - y0) * (x0 - x1) / (y0 - y1));
    return (int64_t)fmin(b->axis == OH_OVER_BATCH ? x : sqrt(x), (double)b->most);
}

static int64_t next_guess(void *context, int64_t low, int64_t high) {
    searcher *s = context;
    const oh_boundary *b = s->boundary;
    const int64_t middle = low + (high - low) / 2;
    if (b->hint && !s->outcomes.count) return b->hint;
    if (!b->hint && !s->fitting[1].value)
        return b->axis == OH_OVER_BATCH && high > b->most ? 4 * low : middle;
    const bool last_fitted = s->outcomes.items[s->outcomes.count - 1].value == low;
    if (last_fitted && s->fitting[1].value && s->aimed < MOST_AIMED) {
        s->aimed++;
        s->step = 0;
        return aim(s);
    }
    s->step = s->step ? 2 * s->step : 1 + (last_fitted ? low : high) / 128;
    return last_fitted ? oh_min(low + s->step, middle) : oh_max(high - s->step, middle);
}

static oh_status try_value(searcher *s, int64_t value, oh_trial *trial) {
    for (int i = 0; i < s->outcomes.count; i++) {
        *trial = s->outcomes.items[i].trial;
        if (s->outcomes.items[i].value == value) return OH_OK;
    }
    oh_settings moved = *s->settings;
    oh_settings_move(&moved, s->boundary->axis, value);
    /* A verdict on such a run takes two: one says whether it fails, the other whether it is tight.
     */
    oh_target target = *s->target;
    if (s->boundary->value_only && oh_cache_outgrows_need(&moved)) {
        if (s->boundary->spares_tenth)
            moved = oh_unlimited(&moved);
        else
            target.limited = false;
    }
    const oh_status status = oh_try(s->source, &target, &moved, trial, s->err);
    const bool shrunk_away = trial->too_small && s->boundary->axis == OH_OVER_SCALE && value < 100;
    if (status != OH_OK && !shrunk_away) return status;
    *OH_PUSH(s->outcomes) = (outcome){value, *trial};
    return OH_OK;
}

/* An input that is too small for the net lies below the boundary. */
static bool is_below(const oh_boundary *b, const oh_trial *trial) {
    return trial->too_small || trial->verdict < OH_TIGHT ||
           (trial->verdict == OH_TIGHT && !b->spares_tenth);
}

static oh_status fits_at(void *context, int64_t value, bool *fits) {
    searcher *s = context;
    oh_trial trial;
    OH_TRY(try_value(s, value, &trial));
    *fits = is_below(s->boundary, &trial);
    if (!*fits || trial.too_small) return OH_OK;
    s->fitting[1] = s->fitting[0];
    s->fitting[0] = (outcome){value, trial};
    return OH_OK;
}

/* Through fragmentation a value can fail although a larger one fits. */
static oh_status step_below_failures(searcher *s, int64_t *largest) {
    for (int64_t value = *largest; value > 0 && value >= *largest - STEPS_CHECKED_BELOW; value--) {
        oh_trial trial;
        OH_TRY(try_value(s, value, &trial));
        if (!is_below(s->boundary, &trial)) *largest = value - 1;
    }
    return OH_OK;
}

/* A trial may follow only the fullest GPU, although another comes to its own failure sooner. */
static oh_status find_first_failure(searcher *s, int64_t value) {
    oh_settings whole = *s->settings;
    whole.details = true;
    oh_settings_move(&whole, s->boundary->axis, value);
    return oh_try(s->source, s->target, &whole, &s->boundary->beyond, s->err);
}

static oh_status search(searcher *s) {
    oh_boundary *b = s->boundary;
    oh_bisection range = {.high = b->most + 1, .test = fits_at, .guess = next_guess, .context = s};
    OH_TRY(oh_bisect(&range));
    if (b->checks_below && s->settings->pool != OH_POOL_NONE)
        OH_TRY(step_below_failures(s, &range.low));
    b->at = b->beyond = (oh_trial){0};
    if (range.low > 0) OH_TRY(try_value(s, range.low, &b->at));
    if (range.low < b->most) OH_TRY(try_value(s, range.low + 1, &b->beyond));
    /* Under DataParallel, GPU 0 is the fullest and also goes first. */
    const bool any_may_be_first =
        s->source->gpu_count > 1 && !oh_settings_runtime(s->settings)->is_eager;
    if (!b->value_only && b->beyond.failure.happened && any_may_be_first)
        OH_TRY(find_first_failure(s, range.low + 1));
    b->largest = b->at.too_small ? 0 : range.low;
    return OH_OK;
}

oh_status oh_find_boundary(oh_source *source, const oh_target *target, const oh_settings *settings,
                           oh_boundary *b, oh_error *err) {
    searcher s = {
        .source = source, .target = target, .settings = settings, .boundary = b, .err = err};
    const oh_status status = search(&s);
    b->trials += s.outcomes.count;
    free(s.outcomes.items);
    return status;
}
