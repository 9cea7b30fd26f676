/* Tries the changes from the cheapest on, and runs each candidate. */
#include "harness/shrink/shrink.h"

#include <stdlib.h>

#include "harness/graph/edit.h"
#include "harness/shrink/steps.h"

enum { MOST_BUDGETS = 10, FINEST_STEP = 200 /* of a budget, as a fraction */ };
#define ROUNDING (4 * OH_MIB) /* of shared pages, which a schedule does not count */

typedef struct {
    const oh_shrink_task *task;
    oh_measures measures;
    oh_shrunk base; /* with the changes that need no new operator */
    oh_facts facts; /* of the base */
    oh_scheduler *scheduler;
    int gpu_count;
    int64_t driver_bytes[OH_MAX_GPUS]; /* of the latest candidate */
    int64_t unscheduled[OH_MAX_GPUS];  /* what a run holds besides a schedule's values */
    oh_shrunk *best;
    oh_error *err;
} search;

/* A net that only just fits may fail on a real card, so up to one more forward pass is spent on
 * making it smaller. */
static bool is_better(const oh_shrink_task *task, const oh_shrunk *a, const oh_shrunk *b) {
    const bool a_fits = a->driver_bytes <= task->goal_bytes;
    if (a_fits != (b->driver_bytes <= task->goal_bytes)) return a_fits;
    const bool both_run = oh_max(a->driver_bytes, b->driver_bytes) <= task->most_bytes;
    if (a_fits || (both_run && (a->extra_compute > 1 || b->extra_compute > 1)))
        return a->extra_compute < b->extra_compute;
    return a->driver_bytes < b->driver_bytes;
}

static bool is_done(const search *s) {
    return s->best->driver_bytes <= s->task->goal_bytes;
}

/* Runs the base, with the schedule and its Free operators if there is one. */
static oh_status try_candidate(search *s, const oh_schedule *schedule, int64_t *driver_bytes) {
    const oh_shrink_task *task = s->task;
    oh_shrunk made = s->base;
    made.graph = oh_graph_clone(s->base.graph);
    if (schedule) {
        made.freed = oh_apply_schedule(made.graph, &s->facts, schedule, task->registry);
        made.recomputed = schedule->repeats.count;
        if (made.recomputed)
            made.extra_compute = schedule->multiply_adds / s->measures.forward_multiply_adds;
    }
    oh_trace trace;
    const oh_status status =
        oh_run_changed(task->workload, made.graph, &task->settings, &trace, s->err);
    *driver_bytes = made.driver_bytes = oh_trace_driver_bytes(&trace);
    s->gpu_count = trace.gpu_count;
    for (int gpu = 0; gpu < trace.gpu_count; gpu++)
        s->driver_bytes[gpu] = trace.gpus[gpu].peak.driver;
    oh_trace_free(&trace);
    const bool wins = status == OH_OK && (!s->best->graph || is_better(task, &made, s->best));
    oh_graph_free(wins ? s->best->graph : made.graph);
    if (wins) *s->best = made;
    return status;
}

static void update_facts(search *s) {
    oh_facts_free(&s->facts);
    s->facts = oh_facts_of(s->base.graph, &s->measures, s->task->wanted);
}

static int64_t expected_bytes(const search *s, const oh_schedule *schedule) {
    int64_t most = 0;
    for (int gpu = 0; gpu < s->gpu_count; gpu++)
        most = oh_max(most, schedule->peaks[gpu] + s->unscheduled[gpu]);
    return most;
}

/* The latest candidate must be the base with nothing but its Free operators. */
static void calibrate(search *s) {
    int64_t unlimited[OH_MAX_GPUS];
    for (int gpu = 0; gpu < OH_MAX_GPUS; gpu++) unlimited[gpu] = INT64_MAX;
    oh_schedule plain;
    oh_schedule_within(s->scheduler, unlimited, &plain);
    for (int gpu = 0; gpu < s->gpu_count; gpu++)
        s->unscheduled[gpu] = s->driver_bytes[gpu] - plain.peaks[gpu];
    free(plain.repeats.items);
}

typedef struct {
    bool exists;
    int64_t expected_bytes, driver_bytes;
} outcome;

static oh_status try_budget(search *s, int64_t budget, outcome *found) {
    int64_t budgets[OH_MAX_GPUS] = {0};
    for (int gpu = 0; gpu < s->gpu_count; gpu++) budgets[gpu] = budget - s->unscheduled[gpu];
    oh_schedule schedule;
    *found = (outcome){.exists = oh_schedule_within(s->scheduler, budgets, &schedule)};
    found->expected_bytes = expected_bytes(s, &schedule);
    const oh_status status =
        found->exists ? try_candidate(s, &schedule, &found->driver_bytes) : OH_OK;
    free(schedule.repeats.items);
    return status;
}

/* The goal itself is nearly always the right budget. A caching allocator needs corrections, and a
 * goal that is out of reach turns this into a bisection for the lowest budget that is not. */
static oh_status recompute(search *s, int64_t too_high) {
    const int64_t goal = s->task->goal_bytes;
    s->scheduler = oh_scheduler_new(&s->facts);
    calibrate(s);
    int64_t low = 0, budget = oh_max(goal, 0);
    for (int i = 0; i < MOST_BUDGETS && too_high - low > too_high / FINEST_STEP; i++) {
        outcome found;
        OH_TRY(try_budget(s, budget, &found));
        const int64_t spare = goal - found.driver_bytes;
        if (found.exists && spare >= 0 && found.expected_bytes - found.driver_bytes <= ROUNDING)
            break;
        if (found.exists && spare < 0)
            too_high = oh_min(budget, found.expected_bytes);
        else
            low = budget;
        const int64_t middle = low + (too_high - low) / 2;
        budget = !found.exists ? middle
                 : spare >= 0  ? oh_min(budget + spare, middle)
                               : oh_max(too_high + spare, middle);
    }
    return OH_OK;
}

static oh_status try_in_turn(search *s) {
    const oh_schedule only_frees = {0};
    int64_t bytes;
    OH_TRY(try_candidate(s, NULL, &bytes));
    if (is_done(s)) return OH_OK;
    OH_TRY(oh_measure_net(s->task->workload, &s->task->settings, &s->measures, s->err));
    update_facts(s);
    if ((s->base.in_place = oh_work_in_place(s->base.graph, &s->facts))) {
        OH_TRY(try_candidate(s, NULL, &bytes));
        if (is_done(s)) return OH_OK;
        update_facts(s);
    }
    OH_TRY(try_candidate(s, &only_frees, &bytes));
    if (is_done(s)) return OH_OK;
    s->base.updated_early = oh_update_early(s->base.graph, &s->facts);
    update_facts(s);
    if (s->base.updated_early) OH_TRY(try_candidate(s, &only_frees, &bytes));
    return is_done(s) ? OH_OK : recompute(s, bytes);
}

oh_status oh_shrink(const oh_shrink_task *task, oh_shrunk *result, oh_error *err) {
    *result = (oh_shrunk){0};
    search s = {.task = task,
                .base.graph = oh_graph_clone(task->workload->graph),
                .best = result,
                .err = err};
    const oh_status status = try_in_turn(&s);
    oh_scheduler_free(s.scheduler);
    oh_facts_free(&s.facts);
    oh_measures_free(&s.measures);
    oh_graph_free(s.base.graph);
    return status;
}
