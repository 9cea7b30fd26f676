#include "harness/search/fit.h"

#include <stdio.h>
#include <stdlib.h>

#include "harness/base/bisect.h"
#include "harness/base/limits.h"
#include "harness/search/answer.h"
#include "harness/search/variant.h"

enum { MOST_DIM = 1 << 24 };
enum { LEAST_POINTS = 4 }; /* of the frontier, whose batch doubles from one to the next */

typedef struct {
    oh_fit *fit;
    oh_settings settings; /* of a prediction; real runs correct its limit */
    int64_t limit;        /* before that */
    oh_error *err;
} searcher;

static oh_status predict(searcher *s, const oh_settings *settings, oh_boundary *b) {
    b->trials = 0;
    OH_TRY(oh_find_boundary(s->fit->source, s->fit->target, settings, b, s->err));
    s->fit->trials += b->trials;
    return OH_OK;
}

/* Runs one point, and corrects later predictions by what this one missed. */
static oh_status run_for_real(searcher *s, oh_axis axis, int64_t value, oh_trial *trial) {
    oh_fit *fit = s->fit;
    oh_settings real = s->settings;
    real.limit = s->limit;
    oh_settings_move(&real, axis, value);
    const oh_settings unlimited = oh_unlimited(&real);
    oh_trial predicted;
    const oh_status status = oh_try(fit->source, fit->target, &unlimited, &predicted, s->err);
    *trial = predicted;
    if (predicted.too_small) return OH_OK;
    OH_TRY(status);
    OH_TRY(oh_attach_devices(fit->source, fit->target, &real, s->err));
    OH_TRY(oh_try(fit->source, fit->target, &real, trial, s->err));
    char line[200];
    snprintf(line, sizeof line, "real run %d: batch %" PRId64 ", scale %g: %s", ++fit->real_runs,
             real.batch ? real.batch : fit->source->batch, real.scale_high,
             oh_verdict_name(trial->verdict));
    fit->progress(line);
    fit->trials++;
    const int64_t need = predicted.device_bytes - real.context;
    if (trial->verdict != OH_OOM) {
        const int64_t missed =
            fit->target->limit_is_real ? trial->device_bytes - predicted.device_bytes : 0;
        s->settings.limit = oh_max(need, s->limit - missed);
    } else if (need <= s->settings.limit) {
        /* How much was missed is unknown; a step back of 5% is likely to fit, and so to show it. */
        s->settings.limit = need - need / 20;
    }
    return OH_OK;
}

/* A search by real runs, each at the point that the corrected prediction gives. */
typedef struct {
    searcher *searcher;
    oh_boundary *predicted;
    oh_trial at, beyond;
} confirmation;

static int64_t predicted_boundary(void *context, int64_t low, int64_t high) {
    (void)low, (void)high;
    return ((const confirmation *)context)->predicted->largest;
}

static oh_status really_fits(void *context, int64_t value, bool *fits) {
    confirmation *c = context;
    oh_trial trial;
    OH_TRY(run_for_real(c->searcher, c->predicted->axis, value, &trial));
    *fits = trial.too_small || trial.verdict != OH_OOM;
    if (*fits)
        c->at = trial;
    else
        c->beyond = trial;
    return predict(c->searcher, &c->searcher->settings, c->predicted);
}

static oh_status confirm(searcher *s, oh_boundary *b) {
    confirmation c = {s, b};
    oh_bisection range = {
        .high = b->most + 1, .test = really_fits, .guess = predicted_boundary, .context = &c};
    OH_TRY(oh_bisect(&range));
    b->largest = c.at.too_small ? 0 : range.low;
    b->at = c.at;
    b->beyond = c.beyond;
    return OH_OK;
}

static oh_status search(searcher *s, oh_boundary *b, oh_axis axis, int64_t most) {
    *b = (oh_boundary){.axis = axis, .most = most, .checks_below = true};
    OH_TRY(predict(s, &s->settings, b));
    return oh_target_is_real(s->fit->target) ? confirm(s, b) : OH_OK;
}

/* In hundredths: the scale that gives that batch as many pixels as the nearest known boundary has.
 */
static int64_t scale_hint(const oh_fit *fit, int64_t batch) {
    oh_frontier_point known = {fit->batch.largest, fit->source->settings.scale_high};
    const oh_frontier_point *last =
        fit->frontier.count ? &fit->frontier.items[fit->frontier.count - 1] : NULL;
    if (last && last->beyond.verdict && batch != known.batch) known = *last;
    return (int64_t)(100 * known.scale * sqrt((double)known.batch / (double)batch));
}

static oh_status add_point(searcher *s, int64_t batch, int64_t most_scale) {
    oh_fit *fit = s->fit;
    oh_settings settings = s->settings;
    const bool as_given = batch == oh_source_batch(fit->source);
    if (fit->source->has_batch) settings.batch = batch;
    oh_frontier_point point = {batch, settings.scale_high};
    if (fit->scale.most) {
        oh_boundary b = as_given ? fit->scale : (oh_boundary){OH_OVER_SCALE, most_scale};
        b.hint = scale_hint(fit, batch);
        if (!as_given) OH_TRY(predict(s, &settings, &b));
        point = (oh_frontier_point){batch, (double)b.largest / 100, b.at, b.beyond};
        if (b.largest) oh_settings_move(&settings, OH_OVER_SCALE, b.largest);
    } else {
        fit->trials++;
        OH_TRY(oh_try(fit->source, fit->target, &settings, &point.at, s->err));
        if (point.at.verdict == OH_OOM) point = (oh_frontier_point){batch, .beyond = point.at};
    }
    if (point.scale > 0)
        OH_TRY(
            oh_smallest_card(fit->source, fit->target, &settings, NULL, &point.smallest, s->err));
    *OH_PUSH(fit->frontier) = point;
    return OH_OK;
}

/* Powers of two, with the given batch and the largest among them. */
static oh_status trace_frontier(searcher *s) {
    oh_fit *fit = s->fit;
    const int64_t given = oh_source_batch(fit->source);
    if (!fit->source->has_batch) return add_point(s, given, OH_SCALE_STEPS);
    const int64_t marks[] = {given, fit->batch.largest};
    const int64_t last = oh_max(oh_max(given, fit->batch.largest), 1 << (LEAST_POINTS - 1));
    int64_t most_scale = OH_SCALE_STEPS;
    for (int64_t batch = 1, power = 2; batch <= last;) {
        const oh_status status = add_point(s, batch, most_scale);
        if (status == OH_INVALID && !fit->target->limited && fit->frontier.count) break;
        OH_TRY(status);
        const oh_frontier_point *point = &fit->frontier.items[fit->frontier.count - 1];
        if (point->scale == 0) break;
        most_scale = oh_min(OH_SCALE_STEPS, llround(point->scale * 100) + 1);
        int64_t next = power;
        for (int i = 0; i < OH_COUNT(marks); i++)
            if (marks[i] > batch) next = oh_min(next, marks[i]);
        batch = next;
        if (batch == power) power *= 2;
    }
    return OH_OK;
}

static oh_status search_one_dimension(oh_fit *fit, oh_error *err) {
    const oh_source_type *type = fit->source->type;
    if (!fit->target->limited)
        return oh_fail(err, OH_INVALID,
                       "give the search a limit, as --card 4090 or --memory 24GiB");
    if (fit->over)
        fit->dim.most = MOST_DIM;
    else
        fit->batch.most = OH_MAX_BATCH;
    OH_TRY(type->fit ? type->fit(fit, err) : oh_fit_dim(fit, err));
    if (fit->refusal)
        oh_notes_add(&fit->warnings,
                     "The search ended at an error, and not for lack of memory. If only multiples "
                     "of a number are valid, give that as --step. The error: %s",
                     fit->refusal);
    return OH_OK;
}

oh_status oh_fit_find(oh_fit *fit, oh_source *source, const oh_target *target,
                      oh_progress *progress, oh_error *err) {
    *fit = (oh_fit){.source = source, .target = target, .progress = progress};
    oh_notes_merge(&fit->warnings, &source->warnings);
    oh_notes_merge(&fit->warnings, &target->warnings);
    const oh_request *request = source->request;
    fit->over = request->over && !oh_equal(request->over, "batch") ? request->over : NULL;
    fit->step = oh_max(request->step, 1);
    if (source->type->fit || fit->over) return search_one_dimension(fit, err);
    if (request->step > 1)
        oh_notes_add(&fit->warnings, "--step applies to a net only with --over, and is ignored.");
    searcher s = {fit, oh_target_settings(target, &source->settings), .err = err};
    s.limit = s.settings.limit;
    oh_settings whole = oh_unlimited(&s.settings);
    whole.details = true;
    /* Details take every GPU, where a trial takes one; the first iteration gives all the notes. */
    const bool notes_only = source->gpu_count > 1;
    if (notes_only) whole.iterations = 1;
    oh_trace trace;
    oh_status status = oh_source_run(source, target, &whole, &trace, err);
    oh_notes_merge(&fit->assumptions, &source->assumptions);
    oh_notes_merge(&fit->assumptions, &trace.assumptions);
    oh_notes_merge(&fit->warnings, &trace.warnings);
    oh_notes_merge(&fit->assumptions, &target->assumptions);
    if (status == OH_OK)
        status = oh_smallest_card(source, target, &s.settings, notes_only ? NULL : &trace,
                                  &fit->smallest, err);
    oh_trace_free(&trace);
    OH_TRY(status);
    OH_TRY(oh_try(source, target, &s.settings, &fit->as_given, err));
    fit->trials = 2;
    oh_weigh_doubts(source, target, &fit->as_given, &fit->warnings);
    if (target->limited && source->has_images)
        OH_TRY(search(&s, &fit->scale, OH_OVER_SCALE, OH_SCALE_STEPS));
    if (target->limited && source->has_batch)
        OH_TRY(search(&s, &fit->batch, OH_OVER_BATCH, OH_MAX_BATCH));
    return trace_frontier(&s);
}

bool oh_fit_found_any(const oh_fit *fit) {
    for (int i = 0; i < fit->frontier.count; i++)
        if (fit->frontier.items[i].scale > 0) return true;
    return fit->batch.largest || fit->scale.largest || fit->dim.largest;
}

void oh_fit_free(oh_fit *fit) {
    free(fit->frontier.items);
    free(fit->tried.items);
    oh_notes_free(&fit->assumptions);
    oh_notes_free(&fit->warnings);
}
