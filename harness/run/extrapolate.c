/* The iterations that were not run. */
#include "harness/run/growth.h"

static oh_usage after_leaking(const oh_usage *usage, const oh_growth *growth, int64_t iterations) {
    const int64_t asked = oh_min(oh_size_mul(iterations, growth->bytes), OH_SIZE_LIMIT);
    const int64_t rounded = oh_min(oh_size_mul(iterations, growth->allocated_bytes), OH_SIZE_LIMIT);
    return (oh_usage){.live = usage->live + asked,
                      .tensor = usage->tensor + asked,
                      .allocated = usage->allocated + rounded,
                      .reserved = usage->reserved + rounded,
                      .device = usage->device + rounded,
                      .driver = usage->driver + rounded};
}

/* Which request is the last straw cannot be known, so the failure names the holder. */
static void fail_by_leak(const oh_runner *r, const oh_node *leaker) {
    oh_trace *trace = r->trace;
    const oh_gpu_peak *gpu = &trace->gpus[trace->fullest];
    const int output = leaker->output_count ? leaker->outputs[0] : OH_NO_BLOB;
    const oh_owner asker = {.kind = OH_KIND_ACTIVATION, .blob = output, .node = leaker};
    const int64_t bytes = output == OH_NO_BLOB ? trace->growth.bytes : r->slots[output].held_bytes;
    oh_failure *failure = &trace->failure;
    *failure =
        (oh_failure){.happened = true,
                     .extrapolated = true,
                     .iteration = (int)oh_min(trace->growth.full_iteration, INT32_MAX),
                     .gpu = trace->fullest,
                     .asker = oh_holder_of(r, &asker, bytes),
                     .cause = oh_record_call(r, leaker),
                     .usage = after_leaking(&gpu->peak, &trace->growth,
                                            trace->growth.full_iteration - trace->iterations.count),
                     .split = gpu->at_peak};
    failure->split.bytes[OH_KIND_ACTIVATION] += failure->usage.tensor - gpu->peak.tensor;
    for (int i = 0; i < r->graph->nodes.count; i++)
        if (r->graph->nodes.items[i] == leaker) failure->op = i;
}

/* Where the leak will have used up the room that the peak leaves. */
static void find_full_iteration(const oh_runner *r, const oh_node *leaker) {
    oh_trace *trace = r->trace;
    oh_growth *growth = &trace->growth;
    if (trace->failure.happened) growth->full_iteration = trace->failure.iteration;
    const int64_t limit = r->settings->room ? r->settings->room : r->settings->limit;
    if (trace->failure.happened || limit == OH_NO_LIMIT) return;
    const int64_t room = oh_max(0, limit - oh_trace_peak(trace)->driver);
    growth->full_iteration = trace->iterations.count + room / growth->allocated_bytes;
    const int asked = r->settings->iterations;
    if (!asked || asked > growth->full_iteration) fail_by_leak(r, leaker);
}

static void raise_peak(oh_trace *trace, int64_t iterations) {
    oh_gpu_peak *gpu = &trace->gpus[trace->fullest];
    const oh_usage raised = after_leaking(&gpu->peak, &trace->growth, iterations);
    const int64_t added = raised.tensor - gpu->peak.tensor;
    gpu->peak = raised;
    gpu->at_peak.bytes[OH_KIND_ACTIVATION] += added;
    if (!trace->holders.count) return;
    const oh_holder leaked = {.site = trace->growth.holder,
                              .kind = OH_KIND_ACTIVATION,
                              .bytes = added,
                              .count = (int)iterations};
    oh_holder *holders =
        oh_arena_alloc(&trace->arena, (size_t)trace->holders.count + 1, sizeof *holders);
    memcpy(holders, trace->holders.items, trace->holders.count * sizeof *holders);
    holders[trace->holders.count] = leaked;
    trace->holders = (oh_holders){holders, trace->holders.count + 1};
    oh_holders_merge(&trace->holders);
}

static void list_iterations(oh_trace *trace, int accumulate, int wanted) {
    const int cycle = (int)oh_min(accumulate, trace->iterations.count);
    while (trace->iterations.count < wanted) {
        oh_iteration next = trace->iterations.items[trace->iterations.count - cycle];
        next.peak = after_leaking(&next.peak, &trace->growth, cycle);
        next.extrapolated = true;
        *OH_PUSH(trace->iterations) = next;
    }
}

void oh_extrapolate(const oh_runner *r, const oh_node *leaker) {
    oh_trace *trace = r->trace;
    const oh_settings *settings = r->settings;
    if (leaker) find_full_iteration(r, leaker);
    if (trace->failure.happened && !trace->failure.extrapolated) return;
    /* The peak is what all the iterations need, also those after the card is full. */
    if (leaker && settings->iterations > trace->iterations.count)
        raise_peak(trace, settings->iterations - trace->iterations.count);
    const int wanted = trace->failure.happened
                           ? (int)oh_min(settings->iterations, trace->failure.iteration)
                           : settings->iterations;
    if (settings->details && !oh_settings_vary_scale(settings))
        list_iterations(trace, settings->accumulate, wanted);
}
