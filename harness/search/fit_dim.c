/* The largest size of a net's named dimension. Each trial reads the net again with that --dim. */
#include "harness/base/bisect.h"
#include "harness/search/answer.h"
#include "harness/search/fit.h"
#include "harness/search/variant.h"

typedef struct {
    oh_fit *fit;
    int64_t most;  /* in steps */
    bool any_ran;  /* until one has, a size that the net refuses is too small, not too large */
    oh_error *err; /* holds the last refusal */
} search;

static oh_status try_size(const search *s, int64_t size, oh_trial *trial) {
    oh_fit *fit = s->fit;
    oh_arena *arena = &fit->source->arena;
    const char *words[] = {"--dim", oh_arena_printf(arena, "%s=%" PRId64, fit->over, size)};
    oh_variant_run v;
    *trial = (oh_trial){0};
    oh_status status =
        oh_variant_open(&v, fit->source, fit->target,
                        &(oh_words){.items = words, .count = OH_COUNT(words)}, OH_TO_RUN, s->err);
    if (status == OH_OK && oh_target_is_real(fit->target))
        status = oh_attach_devices(v.source, fit->target, &v.settings, s->err);
    if (status == OH_OK) status = oh_try(v.source, v.target, &v.settings, trial, s->err);
    trial->failure = oh_failure_outline(&trial->failure, arena);
    oh_variant_close(&v);
    return status;
}

static oh_status test(void *context, int64_t steps, bool *holds) {
    search *s = context;
    oh_fit *fit = s->fit;
    oh_trial trial;
    const oh_status status = try_size(s, steps * fit->step, &trial);
    if (status != OH_OK && !OH_IS_REFUSAL(status)) return status;
    if (status != OH_OK) trial = (oh_trial){0};
    fit->trials++;
    s->any_ran |= status == OH_OK;
    *holds = status == OH_OK ? trial.verdict != OH_OOM : !s->any_ran;
    if (s->any_ran) *OH_PUSH(fit->tried) = (oh_tried){.value = steps * fit->step, .trial = trial};
    if (*holds) {
        fit->dim.at = trial;
        fit->dim.largest = status == OH_OK ? steps * fit->step : 0;
        return OH_OK;
    }
    fit->dim.beyond = trial;
    fit->refusal = status == OH_OK ? NULL : oh_arena_string(&fit->source->arena, s->err->text);
    return OH_OK;
}

static int64_t next_size(void *context, int64_t low, int64_t high) {
    const search *s = context;
    return high > s->most ? 2 * low : low + (high - low) / 2;
}

oh_status oh_fit_dim(oh_fit *fit, oh_error *err) {
    search s = {.fit = fit, .most = fit->dim.most / fit->step, .err = err};
    oh_bisection range = {.high = s.most + 1, .test = test, .guess = next_size, .context = &s};
    OH_TRY(oh_bisect(&range));
    if (!s.any_ran) return OH_INVALID;
    fit->real_runs = oh_target_is_real(fit->target) ? fit->tried.count : 0;
    oh_notes_merge(&fit->assumptions, &fit->source->assumptions);
    oh_notes_merge(&fit->assumptions, &fit->target->assumptions);
    return OH_OK;
}
