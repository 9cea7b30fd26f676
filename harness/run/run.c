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
    int64_t highest_rows; /* the tensor peak of the iteration whose rows are kept */
} progress;

static bool scale_varies(const oh_settings *settings) {
    return settings->scale_low != settings->scale_high;
}

static bool same_usage(const oh_usage *a, const oh_usage *b) {
    return a->tensor == b->tensor && a->reserved == b->reserved;
}

/* Whether the last cycle of updates repeated the one before, or added what that one added. */
static bool is_predictable(const progress *p) {
    const oh_runner *r = p->runner;
    const int last = r->iteration, cycle = p->settings->accumulate;
    if (p->settings->runtime == OH_CAFFE2 && p->settings->pool == OH_POOL_NONE && !r->freed_any)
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
    if (!scale_varies(s) || iteration >= range_length(p) - 2) return s->scale_high;
    const double drawn =
        s->scale_low + (s->scale_high - s->scale_low) * oh_random_uniform(s->seed, iteration);
    return fmin(fmax(round(drawn * 100) / 100, s->scale_low), s->scale_high);
}

static bool is_finished(const progress *p) {
    const int done = p->runner->iteration + 1, asked = p->settings->iterations;
    if (scale_varies(p->settings)) return done >= range_length(p);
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
    *OH_PUSH(trace->iterations) = (oh_iteration){scale, ledger->peak, oh_ledger_usage(ledger),
                                                 .has_loss = r->has_loss, .loss = r->loss};
    if (ledger->peak.tensor <= p->highest_rows && !trace->failure.happened) return;
    p->highest_rows = ledger->peak.tensor;
    trace->rows_iteration = (int)oh_max(r->iteration, 0);
    const oh_rows spare = trace->rows;
    trace->rows = r->rows;
    r->rows = spare;
}

/* Where the leak will have used up the room that the peak leaves. */
static void extrapolate_leak(const progress *p) {
    oh_trace *trace = p->trace;
    oh_growth *growth = &trace->growth;
    if (trace->failure.happened) growth->full_iteration = trace->failure.iteration;
    const int64_t limit = p->settings->room ? p->settings->room : p->settings->limit;
    if (trace->failure.happened || limit == OH_NO_LIMIT) return;
    const int64_t room = oh_max(0, limit - oh_trace_peak(trace)->driver);
    growth->full_iteration = trace->iterations.count + room / growth->allocated_bytes;
    if (p->settings->iterations && p->settings->iterations <= growth->full_iteration) return;
    /* Which request is the last straw cannot be known, so the failure names the holder. */
    const int output = growth->holder->output_count ? growth->holder->outputs[0] : OH_NO_BLOB;
    trace->failure = (oh_failure){
        .happened = true,
        .extrapolated = true,
        .iteration = (int)oh_min(growth->full_iteration, INT32_MAX),
        .gpu = trace->fullest,
        .asker = {OH_KIND_ACTIVATION, output, growth->holder},
        .inputs = oh_record_inputs(p->runner, growth->holder),
        .requested = output == OH_NO_BLOB ? growth->bytes : p->runner->slots[output].held_bytes,
        .usage = *oh_trace_peak(trace),
        .split = trace->gpus[trace->fullest].at_peak};
    for (int i = 0; i < p->runner->graph->nodes.count; i++)
        if (p->runner->graph->nodes.items[i] == growth->holder) trace->failure.op = i;
}

static void extrapolate_iterations(const progress *p) {
    oh_trace *trace = p->trace;
    const oh_growth *growth = &trace->growth;
    if (trace->failure.happened && !trace->failure.extrapolated) return;
    int wanted = p->settings->iterations;
    if (trace->failure.happened) wanted = (int)oh_min(wanted, trace->failure.iteration);
    while (trace->iterations.count < wanted && !scale_varies(p->settings)) {
        const int cycle = (int)oh_min(p->settings->accumulate, trace->iterations.count);
        oh_iteration next = trace->iterations.items[trace->iterations.count - cycle];
        const int64_t asked = cycle * growth->bytes, rounded = cycle * growth->allocated_bytes;
        const oh_usage was = next.peak;
        next.peak =
            (oh_usage){was.live + asked,       was.tensor + asked,   was.allocated + rounded,
                       was.reserved + rounded, was.device + rounded, was.driver + rounded};
        next.extrapolated = true;
        oh_usage_raise(&trace->gpus[trace->fullest].peak, &next.peak);
        *OH_PUSH(trace->iterations) = next;
    }
}

static uint64_t hash_bytes(const uint8_t *bytes, int64_t count) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < count; i++) hash = hash * 31 + bytes[i];
    return hash;
}

/* For each blob: a hash of its values if it is a parameter that the net writes, else 0. */
static oh_status hash_parameters(oh_runner *r, uint64_t *hashes, oh_error *err) {
    for (int op = 0; op < r->graph->nodes.count; op++) {
        const oh_node *node = r->graph->nodes.items[op];
        for (int i = 0; i < node->output_count && (node->flags & OH_NODE_UPDATE); i++) {
            const int blob = node->outputs[i];
            if (blob == OH_NO_BLOB || r->graph->blobs.items[blob].kind != OH_KIND_PARAMETER ||
                !oh_device_of(r, r->slots[blob].place)->computes)
                continue;
            oh_tensor values;
            OH_TRY(oh_runner_read(r, blob, &r->call_arena, &values, err));
            hashes[blob] = hash_bytes(values.data, oh_tensor_bytes(&values)) * 2 + 1;
            oh_arena_reset(&r->call_arena);
        }
    }
    return OH_OK;
}

static oh_status iterate(progress *p, oh_error *err) {
    oh_runner *r = p->runner;
    const int blobs = r->graph->blobs.count;
    const bool watch = r->real && p->settings->details;
    uint64_t *hashes = watch ? oh_alloc(2 * (size_t)blobs + 1, sizeof *hashes) : NULL;
    oh_status status = watch ? hash_parameters(r, hashes, err) : OH_OK;
    while (status == OH_OK) {
        const double scale = next_scale(p);
        status = oh_runner_iterate(r, scale, err);
        if (status == OH_OK || status == OH_DEVICE_OOM) record_iteration(p, scale);
        if (status == OH_OK && is_finished(p)) break;
    }
    if (watch && status == OH_OK) status = hash_parameters(r, hashes + blobs, err);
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
    progress p = {oh_runner_new(workload, settings, trace), trace, settings, .highest_rows = -1};
    trace->gpu_count = p.runner->gpu_count;
    oh_status status = oh_runner_start(p.runner, err);
    if (status == OH_OK)
        status = iterate(&p, err);
    else if (status == OH_DEVICE_OOM)
        record_iteration(&p, settings->scale_high);
    if (status == OH_DEVICE_OOM && trace->failure.happened) status = OH_OK;
    if (status == OH_OK) {
        trace->growth = oh_growth_of(p.runner, &p.first_split);
        if (trace->growth.trend == OH_LEAK) extrapolate_leak(&p);
        extrapolate_iterations(&p);
        if (settings->details) oh_record_blobs(p.runner);
    }
    oh_runner_free(p.runner);
    return status;
}
