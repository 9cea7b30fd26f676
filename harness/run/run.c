#include "harness/run/run.h"

#include <math.h>
#include <stdlib.h>

#include "harness/op/random.h"
#include "harness/run/growth.h"

enum {
    RANGE_DRAWS = 6,      /* seeded scales before the largest comes twice */
    MOST_CYCLES = 24,     /* if the allocator's cache never quite settles */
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
    if (!asked) return (int)oh_round_up(RANGE_DRAWS + 1, p->settings->accumulate) + 1;
    return p->runner->real ? asked : (int)oh_min(asked, MOST_SIMULATED);
}

static double next_scale(const progress *p) {
    const oh_settings *s = p->settings;
    const int iteration = p->runner->iteration + 1;
    if (!oh_settings_vary_scale(s) || iteration >= range_length(p) - 2) return s->scale_high;
    const double drawn =
        s->scale_low + (s->scale_high - s->scale_low) * oh_random_uniform(s->seed, iteration);
    return fmin(fmax(round(drawn * 100) / 100, s->scale_low), s->scale_high);
}

static bool is_finished(const progress *p) {
    const int done = p->runner->iteration + 1, asked = p->settings->iterations;
    if (oh_settings_vary_scale(p->settings)) return done >= range_length(p);
    if (!asked) return is_predictable(p);
    return done >= asked || (!p->runner->real && asked > MOST_SIMULATED && is_predictable(p));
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

/* Where the leak will have used up the room that the peak leaves. */
static void extrapolate_leak(const progress *p, const oh_node *leaker) {
    oh_trace *trace = p->trace;
    oh_growth *growth = &trace->growth;
    if (trace->failure.happened) growth->full_iteration = trace->failure.iteration;
    const int64_t limit = p->settings->room ? p->settings->room : p->settings->limit;
    if (trace->failure.happened || limit == OH_NO_LIMIT) return;
    const int64_t room = oh_max(0, limit - oh_trace_peak(trace)->driver);
    growth->full_iteration = trace->iterations.count + room / growth->allocated_bytes;
    if (p->settings->iterations && p->settings->iterations <= growth->full_iteration) return;
    /* Which request is the last straw cannot be known, so the failure names the holder. */
    const int output = leaker->output_count ? leaker->outputs[0] : OH_NO_BLOB;
    const oh_owner asker = {.kind = OH_KIND_ACTIVATION, .blob = output, .node = leaker};
    const int64_t bytes =
        output == OH_NO_BLOB ? growth->bytes : p->runner->slots[output].held_bytes;
    trace->failure = (oh_failure){.happened = true,
                                  .extrapolated = true,
                                  .iteration = (int)oh_min(growth->full_iteration, INT32_MAX),
                                  .gpu = trace->fullest,
                                  .asker = oh_holder_of(p->runner, &asker, bytes),
                                  .cause = oh_record_call(p->runner, leaker),
                                  .usage = *oh_trace_peak(trace),
                                  .split = trace->gpus[trace->fullest].at_peak};
    for (int i = 0; i < p->runner->graph->nodes.count; i++)
        if (p->runner->graph->nodes.items[i] == leaker) trace->failure.op = i;
}

static void extrapolate_iterations(const progress *p) {
    oh_trace *trace = p->trace;
    const oh_growth *growth = &trace->growth;
    if (trace->failure.happened && !trace->failure.extrapolated) return;
    int wanted = p->settings->iterations;
    if (trace->failure.happened) wanted = (int)oh_min(wanted, trace->failure.iteration);
    while (trace->iterations.count < wanted && !oh_settings_vary_scale(p->settings)) {
        const int cycle = (int)oh_min(p->settings->accumulate, trace->iterations.count);
        oh_iteration next = trace->iterations.items[trace->iterations.count - cycle];
        const int64_t asked = cycle * growth->bytes, rounded = cycle * growth->allocated_bytes;
        const oh_usage was = next.peak;
        next.peak = (oh_usage){.live = was.live + asked,
                               .tensor = was.tensor + asked,
                               .allocated = was.allocated + rounded,
                               .reserved = was.reserved + rounded,
                               .device = was.device + rounded,
                               .driver = was.driver + rounded};
        next.extrapolated = true;
        oh_usage_raise(&trace->gpus[trace->fullest].peak, &next.peak);
        *OH_PUSH(trace->iterations) = next;
    }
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
        if (status == OH_OK && is_finished(p)) break;
    }
    if (watch && status == OH_OK) status = oh_hash_parameters(r, hashes + blobs, err);
    for (int blob = 0; watch && status == OH_OK && blob < blobs; blob++) {
        p->trace->parameters_trained += hashes[blob] != 0;
        p->trace->parameters_changed += hashes[blob] != hashes[blobs + blob];
    }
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
        if (leaker) extrapolate_leak(&p, leaker);
        extrapolate_iterations(&p);
        if (settings->details) oh_record_details(p.runner, &p.rows);
    }
    free(p.rows.items);
    oh_runner_free(p.runner);
    return status;
}
