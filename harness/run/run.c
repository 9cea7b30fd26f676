#include "harness/run/run.h"

#include <math.h>
#include <stdlib.h>

#include "harness/op/random.h"
#include "harness/run/growth.h"

enum {
    RANGE_DRAWS = 6,      /* seeded scales before the largest comes twice */
    MOST_CYCLES = 24,     /* if the allocator's cache never quite settles */
    TIMED_ITERATIONS = 3, /* after the warm-up */
    MOST_SIMULATED = 200, /* a prediction extrapolates the rest of --iters */
};

typedef struct {
    oh_runner *runner;
    oh_trace *trace;
    const oh_settings *settings;
    oh_split first_split;
    oh_draft_rows rows;
    int64_t highest_rows; /* the tensor peak of the iteration that they are from */
} progress;

static bool same_usage(const oh_usage *a, const oh_usage *b) {
    return a->tensor == b->tensor && a->reserved == b->reserved;
}

/* Whether the last cycle of updates repeated the one before, or added what that one added. */
static bool is_predictable(const progress *p) {
    const oh_runner *r = p->runner;
    const int last = r->iteration, cycle = p->settings->accumulate;
    if (!r->runtime->is_eager && p->settings->pool == OH_POOL_NONE && !r->freed_any)
        return true; /* blobs only grow, so nothing is left to happen */
    if (last < cycle) return false;
    const oh_iteration *now = &p->trace->iterations.items[last], *before = now - cycle;
    if (same_usage(&now->peak, &before->peak) && same_usage(&now->end, &before->end)) return true;
    if (last < 4 * cycle) return false;
    const int64_t added = now->end.tensor - before->end.tensor;
    const oh_iteration *earlier = before - cycle;
    return (added > 0 && added == before->end.tensor - earlier->end.tensor) ||
           last >= MOST_CYCLES * cycle;
}

/* How many iterations a range of scales gets. */
static int range_length(const progress *p) {
    const int asked = p->settings->iterations;
    /* The last one updates, and the one before has had the largest scale too. */
    const int usual = (int)oh_round_up(RANGE_DRAWS + 1, p->settings->accumulate) + 1;
    if (!asked) return usual;
    if (p->runner->real) return asked;
    return (int)oh_min(asked, p->settings->usual_draws ? usual : MOST_SIMULATED);
}

static double next_scale(const progress *p) {
    const oh_settings *s = p->settings;
    const int iteration = p->runner->iteration + 1;
    if (!oh_settings_vary_scale(s) || iteration >= range_length(p) - 2) return s->scale_high;
    const double drawn =
        s->scale_low +
        (s->scale_high - s->scale_low) * oh_random_uniform(s->usual_draws ? 0 : s->seed, iteration);
    return fmin(fmax(round(drawn * 100) / 100, s->scale_low), s->scale_high);
}

static bool has_grown(const progress *p) {
    const int last = p->runner->iteration, cycle = p->settings->accumulate;
    const oh_iteration *iterations = p->trace->iterations.items;
    return last >= cycle && iterations[last].end.tensor > iterations[last - cycle].end.tensor;
}

static bool is_finished(const progress *p) {
    const int done = p->runner->iteration + 1, asked = p->settings->iterations;
    if (oh_settings_vary_scale(p->settings)) return done >= range_length(p);
    if (asked && (done >= asked || p->runner->real)) return done >= asked;
    if (p->runner->fastest && done <= oh_max(TIMED_ITERATIONS, p->settings->accumulate))
        return false;
    /* A leak is extrapolated from the same point whatever is asked, so that it has one answer. */
    const bool lists_each = asked && asked <= MOST_SIMULATED && p->settings->details;
    return is_predictable(p) && (!lists_each || has_grown(p));
}

/* Once an iteration that only accumulates has repeated the one before, so will all up to the
 * update. */
static void skip_repeats(progress *p) {
    oh_runner *r = p->runner;
    const oh_settings *s = p->settings;
    if (r->real || oh_settings_vary_scale(s) || r->iteration % s->accumulate < 2) return;
    const oh_iteration now = p->trace->iterations.items[r->iteration];
    const oh_iteration *before = &p->trace->iterations.items[r->iteration - 1];
    if (!same_usage(&now.peak, &before->peak) || !same_usage(&now.end, &before->end)) return;
    while ((r->iteration + 1) % s->accumulate && r->iteration + 1 != s->iterations) {
        r->iteration++;
        *OH_PUSH(p->trace->iterations) = now;
    }
}

static void record_iteration(progress *p, double scale) {
    oh_runner *r = p->runner;
    oh_trace *trace = p->trace;
    int fullest_now = 0;
    for (int gpu = 0; gpu < r->gpu_count; gpu++) {
        const oh_ledger *ledger = &oh_place_of(r, gpu)->ledger;
        oh_gpu_peak *total = &trace->gpus[gpu];
        if (ledger->peak.tensor > total->peak.tensor) total->at_peak = ledger->at_peak;
        oh_usage_raise(&total->peak, &ledger->peak);
        total->context = ledger->context;
        trace->filled_card |= ledger->pool.was_refused;
        total->measured = ledger->pool.driver.device->computes;
        /* Where only some GPUs are real, the result is about those. */
        const bool eligible = total->measured || !r->real;
        const oh_gpu_peak *best = &trace->gpus[trace->fullest];
        if (eligible && (total->peak.tensor > best->peak.tensor || best->measured != r->real))
            trace->fullest = gpu;
        if (eligible && (ledger->peak.tensor > oh_place_of(r, fullest_now)->ledger.peak.tensor ||
                         trace->gpus[fullest_now].measured != r->real))
            fullest_now = gpu;
    }
    const oh_ledger *ledger = &oh_place_of(r, fullest_now)->ledger;
    if (!trace->iterations.count) p->first_split = ledger->at_peak;
    *OH_PUSH(trace->iterations) = (oh_iteration){.scale = scale,
                                                 .peak = ledger->peak,
                                                 .end = oh_ledger_usage(ledger),
                                                 .has_loss = r->has_loss,
                                                 .loss = r->loss};
    if (ledger->peak.tensor <= p->highest_rows && !trace->failure.happened) return;
    p->highest_rows = ledger->peak.tensor;
    trace->rows_iteration = (int)oh_max(r->iteration, 0);
    const oh_draft_rows spare = p->rows;
    p->rows = r->rows;
    r->rows = spare;
}

static oh_status iterate(progress *p, oh_error *err) {
    oh_runner *r = p->runner;
    const int blobs = r->graph->blobs.count;
    const bool watch = r->real && p->settings->details;
    uint64_t *hashes = watch ? oh_alloc(2 * (size_t)blobs + 1, sizeof *hashes) : NULL;
    oh_status status = watch ? oh_hash_parameters(r, hashes, err) : OH_OK;
    while (status == OH_OK) {
        const double scale = next_scale(p);
        status = oh_runner_iterate(r, scale, err);
        if (status == OH_OK || status == OH_DEVICE_OOM) record_iteration(p, scale);
        if (status != OH_OK || is_finished(p)) break;
        skip_repeats(p);
        if (is_finished(p)) break;
    }
    if (watch && status == OH_OK) status = oh_hash_parameters(r, hashes + blobs, err);
    for (int blob = 0; watch && status == OH_OK && blob < blobs; blob++) {
        p->trace->parameters_trained += hashes[blob] != 0;
        p->trace->parameters_changed += hashes[blob] != hashes[blobs + blob];
    }
    if (p->trace->parameters_trained) status = oh_digest_state(r, &p->trace->state_digest, err);
    free(hashes);
    return status;
}

oh_status oh_run(const oh_workload *workload, const oh_settings *settings, oh_trace *trace,
                 oh_error *err) {
    *trace = (oh_trace){0};
    progress p = {.runner = oh_runner_new(workload, settings, trace),
                  .trace = trace,
                  .settings = settings,
                  .highest_rows = -1};
    trace->gpu_count = p.runner->gpu_count;
    oh_status status = oh_runner_start(p.runner, err);
    if (status == OH_OK)
        status = iterate(&p, err);
    else if (status == OH_DEVICE_OOM)
        record_iteration(&p, settings->scale_high);
    if (status == OH_DEVICE_OOM && trace->failure.happened) status = OH_OK;
    if (status == OH_OK) {
        const oh_node *leaker;
        trace->growth = oh_growth_of(p.runner, &p.first_split, &leaker);
        if (settings->details) oh_record_details(p.runner, &p.rows);
        oh_extrapolate(p.runner, leaker);
    }
    free(p.rows.figures.items);
    free(p.rows.origins.items);
    oh_runner_free(p.runner);
    return status;
}
