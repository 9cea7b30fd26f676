#include "harness/search/sweep.h"

#include <math.h>
#include <stdlib.h>

#include "harness/base/bisect.h"
#include "harness/base/limits.h"
#include "harness/search/variant.h"

enum {
    MOST_POINTS = 16,
    LAST_BATCH_WITHOUT_LIMIT = 256,
    FIRST_SCALE = 25, /* hundredths */
};

/* Values are whole numbers: for the scale, hundredths. */
typedef struct {
    oh_sweep *sweep;
    const oh_answer *answer;
    int64_t low, high;
    bool doubles; /* from one point to the next; else they are evenly spaced */
    oh_error *err;
} sweeper;

static bool is_over(const sweeper *s, const char *name) {
    return oh_equal(s->sweep->name, name);
}

static double shown(const sweeper *s, int64_t value) {
    return is_over(s, "scale") ? (double)value / 100 : (double)value;
}

static oh_status read_range(sweeper *s, const char *range) {
    const size_t length = strcspn(range, "=");
    s->sweep->name = oh_arena_copy(&s->sweep->arena, range, length);
    const bool resizes = is_over(s, "batch") || is_over(s, "scale");
    const bool stays_small = !s->answer->target->limited;
    if (!range[length] && resizes) {
        s->doubles = is_over(s, "batch");
        s->low = s->doubles ? 1 : FIRST_SCALE;
        s->high = !s->doubles   ? OH_SCALE_STEPS
                  : stays_small ? LAST_BATCH_WITHOUT_LIMIT
                                : OH_MAX_BATCH;
        return OH_OK;
    }
    char *end = NULL;
    const double unit = is_over(s, "scale") ? 100 : 1;
    const double low = range[length] ? strtod(range + length + 1, &end) * unit : NAN;
    const double high = end && *end == ':' ? strtod(end + 1, &end) * unit : NAN;
    const bool whole = unit > 1 || (low == floor(low) && high == floor(high));
    if (!length || !(low >= resizes && low <= high && high <= INT32_MAX) || *end || !whole)
        return oh_fail(s->err, OH_INVALID,
                       "--sweep %s: write batch, scale, or whole numbers as in kernel=1:7", range);
    s->low = llround(low);
    s->high = llround(high);
    return OH_OK;
}

static oh_status run_point(const sweeper *s, int64_t value, bool predicts, oh_sweep_point *point) {
    oh_arena *arena = &s->sweep->arena;
    const bool resizes = is_over(s, "batch") || is_over(s, "scale");
    const char *words[] = {resizes ? oh_arena_printf(arena, "--%s", s->sweep->name) : "--arg",
                           oh_arena_printf(arena, "%s%s%.10g", resizes ? "" : s->sweep->name,
                                           resizes ? "" : "=", shown(s, value))};
    const oh_target *target = s->answer->target;
    oh_variant_run v;
    oh_answer answer = {0};
    *point = (oh_sweep_point){.value = shown(s, value), .seconds = -1};
    oh_status status =
        oh_variant_open(&v, s->answer->source, target, &(oh_words){words, 2}, OH_TO_RUN, s->err);
    if (status == OH_OK && predicts) {
        status = oh_variant_predict(&v, &v.settings, &point->verdict, &point->device_bytes, s->err);
    } else if (status == OH_OK &&
               (status = oh_answer_find(&answer, v.source, target, s->err)) == OH_OK) {
        point->verdict = answer.verdict;
        point->device_bytes = oh_trace_device_bytes(answer.need);
        point->tensor_bytes = oh_trace_peak(answer.need)->tensor;
        point->seconds = oh_trace_seconds(&answer.run);
    }
    oh_answer_free(&answer);
    oh_variant_close(&v);
    return status == OH_OK ? OH_OK
                           : oh_wrap(s->err, status, "at %s %g", s->sweep->name, point->value);
}

static oh_status passes(void *context, int64_t value, bool *holds) {
    oh_sweep_point point;
    OH_TRY(run_point(context, value, true, &point));
    *holds = point.verdict != OH_OOM;
    return OH_OK;
}

static int64_t next_value(const sweeper *s, int64_t value) {
    const int64_t step =
        s->doubles ? value : oh_max(1, oh_ceil_div(s->high - s->low, MOST_POINTS - 1));
    return value == s->high ? value + 1 : oh_min(value + step, s->high);
}

oh_status oh_sweep_run(oh_sweep *sweep, const oh_answer *answer, const char *range, oh_error *err) {
    *sweep = (oh_sweep){.has_limit = answer->target->limited};
    sweeper s = {.sweep = sweep, .answer = answer, .err = err};
    OH_TRY(read_range(&s, range));
    for (int64_t value = s.low, before = s.low - 1; value <= s.high;
         before = value, value = next_value(&s, value)) {
        oh_sweep_point point;
        OH_TRY(run_point(&s, value, false, &point));
        *OH_PUSH(sweep->points) = point;
        if (point.verdict != OH_OOM || sweep->fills_card) continue;
        oh_bisection between = {.low = before, .high = value, .test = passes, .context = &s};
        OH_TRY(oh_bisect(&between));
        sweep->fills_card = true;
        sweep->full_at = shown(&s, between.high);
        /* An argument such as the stride may need less again further on. */
        if (is_over(&s, "batch") || is_over(&s, "scale")) break;
    }
    return OH_OK;
}

void oh_sweep_free(oh_sweep *sweep) {
    free(sweep->points.items);
    oh_arena_free(&sweep->arena);
}
