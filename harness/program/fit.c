/* The largest value of one dimension that runs. Two small runs give a guess, and the guess and its
 * successor are then run side by side. Values are counted in steps of --step here. */
#include <stdio.h>
#include <stdlib.h>

#include "harness/base/bisect.h"
#include "harness/program/command.h"
#include "harness/program/guess.h"

enum {
    FIRST_BATCH = 2, /* batch normalisation refuses 1 */
    FIRST_DIM = 64,
    MOST_FALSE_STARTS = 4,
};

typedef struct {
    int64_t at;
    oh_launch *launch;
} success;

typedef struct {
    oh_program *program;
    const oh_target *target;
    oh_fit *fit; /* hears of each trial; NULL for a remedy */
    const char *name, *changes;
    int64_t step;
    oh_boundary *boundary;

    int64_t low, high; /* the first runs or is too small; the second fails or is beyond `most` */
    bool any_ran;      /* if only out of memory */
    OH_VECTOR(success) successes; /* rising */
    oh_guess guess;               /* from the last of them, once there are two */
    int64_t stride;               /* from an end of the range, while guesses lie beyond it */
} search;

typedef struct {
    int64_t lower, upper;
} pair;

static bool is_bounded(const search *s) {
    return s->high <= s->boundary->most / s->step;
}

static oh_launch *start(const search *s, int64_t at) {
    const bool over_batch = oh_equal(s->name, "batch");
    return oh_launch_start(s->program, s->target,
                           (oh_variation){.batch = over_batch ? at * s->step : 0,
                                          .dim = over_batch ? NULL : s->name,
                                          .dim_value = at * s->step,
                                          .changes = s->changes,
                                          .details = true,
                                          .shown = s->fit && !s->program->launches_made});
}

static void tell(const search *s, int64_t at, const oh_trial *trial) {
    if (!s->fit) return;
    *OH_PUSH(s->fit->tried) = (oh_tried){.value = at * s->step, .trial = *trial};
    char line[200];
    snprintf(line, sizeof line, "trial %d: %s %" PRId64 ": %s", s->fit->tried.count, s->name,
             at * s->step, trial->verdict ? oh_verdict_name(trial->verdict) : "the program fails");
    s->fit->progress(line);
}

/* Sizes are often padded, so a close neighbour would show no slope. */
static void guess_anew(search *s) {
    if (s->successes.count < 2) return;
    const success *larger = &s->successes.items[s->successes.count - 1], *smaller = larger - 1;
    while (smaller > s->successes.items && smaller->at > larger->at - larger->at / 8) smaller--;
    oh_guess_free(&s->guess);
    s->guess = oh_guess_from((oh_sample){&smaller->launch->recording, smaller->at},
                             (oh_sample){&larger->launch->recording, larger->at});
}

/* A DataLoader that drops its last batch has none left once the batch exceeds its data. */
static oh_status finish(const search *s, oh_launch *launch, oh_error *err) {
    OH_TRY(oh_launch_finish(launch, err));
    const bool others_stepped = s->successes.count && s->successes.items[0].launch->recording.steps;
    if (launch->verdict == OH_OOM || launch->recording.steps || !others_stepped) return OH_OK;
    return oh_fail(err, OH_INVALID, "the program ran no step; it may have too little data");
}

/* Until a value has run, one that breaks the program may be too small, as an image can be. */
static bool may_be_too_small(const search *s, const oh_launch *launch) {
    return !s->successes.count && launch->recording.ended == OH_ENDED_ERROR;
}

/* Takes the launch. A value at which the program breaks is a bound too, if any other has run. */
static oh_status conclude(search *s, int64_t at, oh_launch *launch, oh_error *err) {
    oh_boundary *b = s->boundary;
    const oh_status status = finish(s, launch, err);
    if (status != OH_OK) oh_error_prefix(err, "with %s %" PRId64, s->name, at * s->step);
    const bool too_small = status != OH_OK && may_be_too_small(s, launch);
    const bool is_hopeless = !too_small || b->trials + 1 >= MOST_FALSE_STARTS;
    if (status != OH_OK && !s->any_ran && is_hopeless) return status;
    s->any_ran |= status == OH_OK;
    const oh_trial trial = status == OH_OK ? oh_launch_trial(launch) : (oh_trial){0};
    b->trials++;
    tell(s, at, &trial);
    if (trial.verdict == OH_FITS || (trial.verdict == OH_TIGHT && !b->spares_tenth)) {
        s->low = at;
        b->at = trial;
        *OH_PUSH(s->successes) = (success){at, launch};
        return OH_OK;
    }
    oh_launch_free(launch);
    if (too_small) {
        s->low = at;
        return OH_OK;
    }
    s->high = at;
    b->beyond = trial;
    if (s->fit)
        s->fit->refusal =
            status == OH_OK ? NULL : oh_arena_string(&s->program->source.arena, err->text);
    return OH_OK;
}

static oh_status try_pair(search *s, pair values, oh_error *err) {
    const int64_t lower = oh_min(oh_max(values.lower, s->low + 1), s->high - 1);
    const int64_t upper = oh_min(oh_max(values.upper, lower + 1), s->high - 1);
    oh_launch *first = start(s, lower), *second = upper > lower ? start(s, upper) : NULL;
    oh_status status = conclude(s, lower, first, err);
    if (status == OH_OK && second && s->low == lower)
        status = conclude(s, upper, second, err);
    else
        oh_launch_free(second);
    guess_anew(s);
    return status;
}

typedef struct {
    const search *search;
    bool spares_tenth;
} guessing;

static oh_status test_guess(void *context, int64_t at, bool *holds) {
    const guessing *g = context;
    const search *s = g->search;
    const oh_launch *base = s->successes.items[s->successes.count - 1].launch;
    const oh_gpu_peak *gpu = &base->trace.gpus[base->trace.fullest];
    /* Growth that the trace carries on past the recording's end is not among its events. */
    const int64_t unrecorded =
        oh_max(0, gpu->peak.reserved - base->recording.counted[base->trace.fullest].reserved);
    const int64_t capacity = s->target->capacity;
    const int64_t room = capacity - (g->spares_tenth ? capacity / 10 : 0) - gpu->context -
                         s->target->others - oh_size_mul(unrecorded, at) / s->low;
    const oh_guessed guessed = oh_guess_run(&s->guess, at, room);
    *holds = guessed.runs && !(g->spares_tenth && guessed.fills);
    return OH_OK;
}

static int64_t guess_largest(const search *s, int64_t low, int64_t high, bool spares_tenth) {
    guessing g = {s, spares_tenth};
    oh_bisection range = {.low = low, .high = high, .test = test_guess, .context = &g};
    oh_bisect(&range);
    return range.low;
}

static pair next_pair(search *s) {
    const int64_t third = oh_max((s->high - s->low) / 3, 1);
    if (!s->guess.follows)
        return is_bounded(s) ? (pair){s->low + third, s->high - third}
                             : (pair){2 * s->low, 4 * s->low};
    const int64_t guess = guess_largest(s, s->low, s->high, s->boundary->spares_tenth);
    const bool at_top = guess == s->high - 1 && is_bounded(s);
    if (guess > s->low && !at_top) return (pair){guess, guess + 1};
    /* The guess is known to be wrong, most likely by little. */
    const int64_t stride = oh_min(s->stride, third);
    s->stride = oh_max(3 * s->stride, guess / 32);
    return at_top ? (pair){s->high - 2 * stride, s->high - stride}
                  : (pair){s->low + stride, s->low + 2 * stride};
}

static pair first_pair(const search *s) {
    const int64_t given = oh_command_given_dim(s->program, s->name);
    /* A size that the user gives is one that the program takes, and most likely too large. */
    const int64_t value = oh_equal(s->name, "batch") ? FIRST_BATCH : given ? given / 4 : FIRST_DIM;
    const int64_t at = oh_max(value / s->step, 1);
    return (pair){at, 2 * at};
}

static bool has_levelled_off(const search *s) {
    return s->guess.laws && !s->guess.follows && !is_bounded(s);
}

static oh_status run_search(search *s, oh_error *err) {
    oh_boundary *b = s->boundary;
    s->high = b->most / s->step + 1;
    s->stride = 1;
    if (s->high > 1) OH_TRY(try_pair(s, first_pair(s), err));
    while (s->high - s->low > 1 && !has_levelled_off(s)) OH_TRY(try_pair(s, next_pair(s), err));
    if (has_levelled_off(s) && b->trials == 2 && !oh_command_has_dim(s->program, s->name))
        return oh_fail(err, OH_INVALID,
                       "no DataLoader sets the program's batch; write {batch} in the command where "
                       "that number goes");
    b->largest = s->successes.count ? s->low * s->step : 0;
    return OH_OK;
}

static void close_search(search *s) {
    oh_guess_free(&s->guess);
    for (int i = 0; i < s->successes.count; i++) oh_launch_free(s->successes.items[i].launch);
    free(s->successes.items);
}

oh_status oh_program_largest_batch(oh_program *program, const oh_target *target,
                                   const char *changes, oh_boundary *boundary, oh_error *err) {
    search s = {.program = program,
                .target = target,
                .name = "batch",
                .changes = changes,
                .step = 1,
                .boundary = boundary};
    const oh_status status = run_search(&s, err);
    close_search(&s);
    return status;
}

static void describe_result(const search *s, oh_fit *fit) {
    fit->trials = s->boundary->trials;
    fit->real_runs = s->target->gpu_count ? fit->trials : 0;
    oh_notes_merge(&fit->assumptions, &fit->source->assumptions);
    oh_notes_merge(&fit->warnings, &fit->source->warnings);
    if (s->successes.count) {
        const oh_trace *trace = &s->successes.items[s->successes.count - 1].launch->trace;
        oh_notes_merge(&fit->assumptions, &trace->assumptions);
        oh_notes_merge(&fit->warnings, &trace->warnings);
    }
    oh_notes_merge(&fit->assumptions, &s->target->assumptions);
    if (has_levelled_off(s))
        oh_notes_add(&fit->warnings,
                     "A larger %s changed no allocation, so this is not the card's limit. The "
                     "program may cap it, or have too little data.",
                     s->name);
    if (s->guess.follows && s->boundary->at.verdict == OH_TIGHT)
        fit->roomy = guess_largest(s, 0, s->low, true) * s->step;
}

oh_status oh_program_fit(oh_fit *fit, oh_error *err) {
    oh_program *program = oh_program_of(fit->source);
    search s = {.program = program,
                .target = fit->target,
                .fit = fit,
                .name = fit->over ? fit->over : "batch",
                .step = fit->step,
                .boundary = fit->over ? &fit->dim : &fit->batch};
    const oh_status status = run_search(&s, err);
    if (status == OH_OK) describe_result(&s, fit);
    close_search(&s);
    return status;
}
