#include "harness/recording/replay.h"

#include <math.h>
#include <stdlib.h>

#include "harness/recording/doubts.h"
#include "harness/recording/granted.h"
#include "harness/recording/loops.h"
#include "harness/recording/rows.h"

/* Keeps every sum of sizes far from overflow. */
#define MOST_IN_ALL (INT64_C(1) << 60)

enum { MAXWELL = 50, TURING = 75, AMPERE = 80 }; /* compute capabilities */

typedef struct {
    const oh_recording *recording;
    const oh_replay *options;
    oh_trace *trace;
    oh_findings *findings;
    int64_t contexts[OH_MAX_GPUS];
    int peak_events[OH_MAX_GPUS]; /* the first at which the most is requested */
    int failure_event;
    oh_split first_split;
    oh_outlook outlook;
} replay;

static bool sizes_are_sane(const oh_recording *recording) {
    int64_t sum = 0;
    for (int i = 0; i < recording->allocations.count; i++) {
        const oh_allocation *block = &recording->allocations.items[i];
        sum = oh_size_add(sum, oh_max(block->bytes, block->granted));
    }
    for (int i = 0; i < recording->spans.count; i++)
        sum = oh_size_add(sum, recording->spans.items[i].bytes);
    return sum <= MOST_IN_ALL;
}

/* Before Ampere there is no bfloat16, nor flash attention, and so another need of memory. */
static int least_capability(const oh_recording *recording) {
    for (int i = 0; i < recording->forms.count; i++) {
        const char *dtype = recording->forms.items[i].dtype;
        if (dtype && oh_equal(dtype, "bfloat16")) return AMPERE;
    }
    for (int i = 0; i < recording->origins.count; i++) {
        const char *type = recording->origins.items[i].type;
        if (type && (strcasestr(type, "flash") || strcasestr(type, "cudnnattention")))
            return AMPERE;
    }
    return recording->cuda && strtol(recording->cuda, NULL, 10) >= 13 ? TURING : MAXWELL;
}

static void note_refusal(replay *r, const oh_meter *meter, int event) {
    const oh_recording *recording = r->recording;
    const oh_refusal *refusal = &recording->refusals.items[recording->events.items[event].subject];
    r->findings->survived_refusals += refusal->survived;
    r->trace->filled_card = true;
    if (refusal->survived) return;
    const oh_allocation *request = &recording->allocations.items[refusal->allocation];
    r->failure_event = event;
    r->findings->device_free = refusal->device_free;
    r->trace->failure =
        (oh_failure){.happened = true,
                     .recorded = true,
                     .gpu = request->device,
                     .asker = {.site = oh_origin_site(&recording->origins.items[request->origin],
                                                      &r->trace->arena),
                               .kind = request->kind,
                               .bytes = request->bytes,
                               .count = 1},
                     .usage = meter->usage[request->device],
                     .split = meter->split[request->device]};
}

/* PyTorch's counters have seen all that the events have, and what they leap over. */
static void trust_counters(oh_gpu_peak *gpu, const oh_counted *counted) {
    oh_usage *peak = &gpu->peak;
    peak->tensor = oh_max(peak->tensor, counted->requested);
    if (counted->allocated) peak->allocated = counted->allocated;
    peak->reserved = peak->driver = oh_max(peak->reserved, counted->reserved);
    peak->device = peak->driver + gpu->context;
}

static void find_peaks(replay *r) {
    const oh_recording *recording = r->recording;
    oh_trace *trace = r->trace;
    oh_meter meter;
    oh_meter_start(&meter, recording, r->contexts);
    for (int i = 0; i < recording->events.count; i++) {
        const oh_event event = recording->events.items[i];
        if (event.type == OH_EVENT_REFUSE) note_refusal(r, &meter, i);
        const int device = oh_meter_apply(&meter, event);
        if (event.type != OH_EVENT_ALLOCATE && event.type != OH_EVENT_RESERVE) continue;
        oh_gpu_peak *gpu = &trace->gpus[device];
        if (meter.usage[device].tensor > gpu->peak.tensor) {
            gpu->at_peak = meter.split[device];
            r->peak_events[device] = i;
        }
        oh_usage_raise(&gpu->peak, &meter.usage[device]);
    }
    for (int device = 0; device < trace->gpu_count; device++) {
        oh_gpu_peak *gpu = &trace->gpus[device];
        gpu->context = r->contexts[device];
        gpu->measured = recording->measured;
        trust_counters(gpu, &recording->counted[device]);
        trace->filled_card |= recording->counted[device].retries > 0;
        if (gpu->peak.driver > trace->gpus[trace->fullest].peak.driver) trace->fullest = device;
    }
}

/* One for each step that has events of its own, and one for what follows the last. */
static void list_iterations(replay *r) {
    const oh_recording *recording = r->recording;
    oh_trace *trace = r->trace;
    oh_meter meter;
    oh_meter_start(&meter, recording, r->contexts);
    const oh_usage *usage = &meter.usage[trace->fullest];
    oh_usage peak = *usage;
    oh_loop *loop = r->findings->loops;
    bool asked = false;
    int64_t step = 0;
    for (int i = 0; i < recording->events.count; i++) {
        const oh_event event = recording->events.items[i];
        if (i == r->failure_event) trace->failure.iteration = (int)oh_min(step, INT32_MAX);
        if (oh_meter_apply(&meter, event) == trace->fullest) {
            if (!step && usage->tensor > peak.tensor) r->first_split = meter.split[trace->fullest];
            oh_usage_raise(&peak, usage);
        }
        asked |= event.type == OH_EVENT_ALLOCATE || event.type == OH_EVENT_REFUSE;
        if (event.type != OH_EVENT_MARK) continue;
        const int64_t leapt = recording->marks.items[event.subject].leapt;
        if (!leapt)
            *OH_PUSH(trace->iterations) =
                (oh_iteration){.scale = 1, .step = step, .peak = peak, .end = *usage};
        oh_usage_raise(&loop->peak, &peak);
        loop += event.subject == loop->last_mark;
        step += leapt ? leapt : 1;
        peak = *usage;
        asked = false;
    }
    if (asked)
        *OH_PUSH(trace->iterations) =
            (oh_iteration){.scale = 1, .step = step, .peak = peak, .end = *usage};
}

/* What the allocator held beyond its blocks when it was fullest; it will not do with less. */
static int64_t slack_of(const oh_gpu_peak *gpu) {
    return oh_max(0, gpu->peak.reserved - gpu->peak.allocated);
}

/* The figures after the recorded event that a point is like, with what is added to it. */
static void figures_at(const replay *r, oh_carried_point point, oh_usage *usage, oh_split *split) {
    const oh_rise *rise = &r->outlook.loop->rise;
    oh_meter meter;
    oh_meter_start(&meter, r->recording, r->contexts);
    for (int i = 0; i <= point.event; i++) oh_meter_apply(&meter, r->recording->events.items[i]);
    *usage = meter.usage[rise->device];
    *split = meter.split[rise->device];
    const double share = (double)point.added / (double)rise->granted;
    for (int i = 0; i < rise->holders.count; i++) {
        const int64_t bytes = llround(share * (double)rise->holders.items[i].bytes);
        split->bytes[rise->holders.items[i].kind] += bytes;
        usage->tensor += bytes;
        usage->live += bytes;
    }
    usage->allocated += point.added;
    usage->reserved = usage->driver =
        oh_max(usage->reserved, usage->allocated + slack_of(&r->trace->gpus[rise->device]));
    usage->device = usage->driver + r->contexts[rise->device];
}

static oh_holders holders_at(const replay *r, oh_carried_point point, int device) {
    const oh_rise *rise = point.added ? &r->outlook.loop->rise : NULL;
    const int rising = rise ? rise->holders.count : 0;
    oh_holders holders =
        oh_holders_after(r->recording, point.event + 1, device, rising, &r->trace->arena);
    for (int i = 0; i < rising; i++) {
        const double share = (double)point.added / (double)rise->granted;
        oh_holder *more = &holders.items[holders.count++];
        *more = rise->holders.items[i];
        more->bytes = llround(share * (double)more->bytes);
        more->count = (int)fmin(share * more->count, INT16_MAX * 1024.0 / rising);
    }
    oh_holders_merge(&holders);
    if (r->recording->is_snapshot) oh_holders_merge_by_line(&holders);
    return holders;
}

/* Which request is the last straw cannot be known, so the failure names the holder. */
static void foresee_failure(replay *r) {
    const oh_rise *rise = &r->outlook.loop->rise;
    oh_failure *failure = &r->trace->failure;
    *failure = (oh_failure){.happened = true,
                            .recorded = true,
                            .extrapolated = true,
                            .iteration = (int)oh_min(r->outlook.full_step, INT32_MAX),
                            .gpu = rise->device,
                            .asker = rise->holders.items[0]};
    failure->asker.site = r->trace->growth.holder;
    figures_at(r, r->outlook.full, &failure->usage, &failure->split);
}

static void raise_peak(replay *r) {
    oh_trace *trace = r->trace;
    const int device = r->outlook.loop->rise.device;
    oh_gpu_peak *gpu = &trace->gpus[device];
    oh_usage usage;
    oh_split split;
    figures_at(r, r->outlook.peak, &usage, &split);
    oh_usage_raise(&gpu->peak, &usage);
    gpu->at_peak = split;
    if (r->outlook.peak.added > gpu->peak.allocated / 100) gpu->measured = false;
    r->peak_events[device] = r->outlook.peak.event;
    if (gpu->peak.driver > oh_trace_peak(trace)->driver) trace->fullest = device;
    if (device == trace->fullest) r->findings->carried_bytes = r->outlook.peak.added;
}

/* The line that holds most, with its largest operator. */
static oh_site top_line(const oh_holders *holders, oh_arena *arena) {
    oh_holders lines = {
        oh_arena_copy(arena, holders->items, sizeof(oh_holder) * (size_t)holders->count),
        holders->count};
    oh_holders_merge_by_line(&lines);
    return lines.items[lines.count > 1 && !lines.items[0].site.file].site;
}

/* Whether the run failed in the leaking loop, which by then held a twentieth of all or more. */
static bool failed_by_leak(const replay *r) {
    const oh_loop *loop = r->outlook.loop;
    const int64_t leaked = oh_size_mul(loop->first_step + loop->turns, loop->rise.granted);
    return r->findings->failure.loop == loop && leaked >= r->trace->failure.usage.allocated / 20;
}

static void describe_rise(replay *r) {
    oh_trace *trace = r->trace;
    const oh_outlook *outlook = &r->outlook;
    const oh_rise *rise = &outlook->loop->rise;
    const bool failed = trace->failure.happened;
    r->findings->rising = outlook->loop;
    r->findings->rise_is_endless = outlook->is_endless;
    trace->growth = (oh_growth){.trend = oh_rise_is_leak(rise) ? OH_LEAK : OH_FOLLOWS_INPUT,
                                .bytes = rise->bytes,
                                .allocated_bytes = rise->granted,
                                .holder = top_line(&rise->holders, &trace->arena),
                                .full_iteration = outlook->full_step};
    if (failed) trace->growth.full_iteration = failed_by_leak(r) ? r->findings->failure.step : -1;
    if (!failed && outlook->gets_full) foresee_failure(r);
    if (!failed && outlook->peak.added) raise_peak(r);
    if (outlook->is_endless && oh_rise_is_leak(rise))
        trace->growth.later_bytes =
            oh_min(oh_size_mul(OH_LEAK_HORIZON, rise->peak_step), OH_SIZE_LIMIT);
}

/* Of the first loop, where nothing rises. Peaks that go down again follow the input. */
static void describe_level(replay *r) {
    oh_trace *trace = r->trace;
    oh_growth *growth = &trace->growth;
    *growth = (oh_growth){.full_iteration = -1};
    const oh_loop *loop = r->findings->loops;
    const oh_iteration *steps = trace->iterations.items;
    int count = 0, falls = 0;
    while (count < trace->iterations.count && steps[count].step < loop->turns) count++;
    for (int i = 1; i < count; i++) {
        if (steps[i].peak.tensor > steps[growth->level_from].peak.tensor) growth->level_from = i;
        /* The first step holds the set-up too, and the last batch of a pass is smaller. */
        falls += i > 1 && i < count - 1 && steps[i].peak.tensor < steps[i - 1].peak.tensor;
    }
    if (falls)
        growth->trend = OH_FOLLOWS_INPUT;
    else if (growth->level_from > 0 && growth->level_from < count - 1)
        growth->trend = OH_WARM_UP;
    const oh_gpu_peak *gpu = &trace->gpus[trace->fullest];
    if (growth->trend != OH_WARM_UP || gpu->peak.tensor != steps[growth->level_from].peak.tensor)
        return;
    for (int kind = 0; kind < OH_KIND_COUNT; kind++)
        growth->late.bytes[kind] = gpu->at_peak.bytes[kind] - r->first_split.bytes[kind];
}

/* Only running the steps shows how well their blocks pack. Expandable segments have no ends. */
static void allow_for_gaps(replay *r, int64_t usable) {
    const oh_outlook *outlook = &r->outlook;
    oh_growth *growth = &r->trace->growth;
    if (oh_recording_pool_options(r->recording).expandable) return;
    growth->gap_bytes = outlook->most_with_gaps - outlook->peak.allocated - outlook->peak.added;
    growth->gaps_may_fill_card = growth->gap_bytes && usable && outlook->most_with_gaps > usable;
}

static void follow_growth(replay *r) {
    int64_t usable[OH_MAX_GPUS] = {0};
    const int64_t room = r->options->room == INT64_MAX ? 0 : r->options->room;
    for (int device = 0; device < r->trace->gpu_count && room; device++)
        usable[device] = oh_max(1, room - slack_of(&r->trace->gpus[device]));
    r->outlook = oh_outlook_of(r->recording, r->findings, usable);
    if (!r->outlook.loop) {
        describe_level(r);
        return;
    }
    describe_rise(r);
    allow_for_gaps(r, usable[r->outlook.loop->rise.device]);
}

static void add_details(replay *r) {
    const oh_recording *recording = r->recording;
    oh_trace *trace = r->trace;
    oh_findings *findings = r->findings;
    oh_failure *failure = &trace->failure;
    const int peak_event = r->peak_events[trace->fullest];
    const oh_carried_point peak = {.event = peak_event, .added = findings->carried_bytes};
    if (peak_event >= 0) trace->holders = holders_at(r, peak, trace->fullest);
    findings->peak = oh_moment_at(recording, findings, peak_event, &trace->arena);
    if (failure->happened)
        failure->holders = holders_at(
            r,
            failure->extrapolated ? r->outlook.full : (oh_carried_point){.event = r->failure_event},
            failure->gpu);
    const int focus = r->failure_event >= 0 ? r->failure_event : peak_event;
    oh_meter meter;
    oh_meter_start(&meter, recording, r->contexts);
    findings->focus_row = oh_add_recorded_rows(trace, &meter, focus);
    trace->rows_iteration =
        (int)oh_min((r->failure_event >= 0 ? findings->failure : findings->peak).step, INT32_MAX);
    if (failure->happened) failure->op = (int)oh_max(0, findings->focus_row);
}

oh_status oh_recording_trace(const oh_recording *recording, const oh_replay *options,
                             oh_trace *trace, oh_error *err) {
    *trace =
        (oh_trace){.recording = recording, .gpu_count = (int)oh_max(1, recording->device_count)};
    oh_findings *findings = oh_arena_alloc(&trace->arena, 1, sizeof *findings);
    *findings = (oh_findings){.focus_row = OH_NO_INDEX, .device_free = -1};
    trace->findings = findings;
    if (!sizes_are_sane(recording))
        return oh_fail(err, OH_INVALID, "the recording's sizes overflow; it is damaged");
    replay r = {.recording = recording,
                .options = options,
                .trace = trace,
                .findings = findings,
                .failure_event = OH_NO_INDEX};
    for (int device = 0; device < trace->gpu_count; device++) {
        const int64_t own = recording->devices[device].context;
        r.contexts[device] = own > 0 ? own : options->context;
        r.peak_events[device] = OH_NO_INDEX;
    }
    trace->least_capability = least_capability(recording);
    oh_notes_merge(&trace->assumptions, &recording->assumptions);
    oh_notes_merge(&trace->warnings, &recording->warnings);
    find_peaks(&r);
    findings->failure_event = r.failure_event;
    oh_loops_find(recording, findings, &trace->arena);
    if (trace->failure.happened)
        findings->failure = oh_moment_at(recording, findings, r.failure_event, &trace->arena);
    list_iterations(&r);
    follow_growth(&r);
    if (options->details) add_details(&r);
    oh_add_doubts(trace);
    return OH_OK;
}
