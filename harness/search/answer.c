#include "harness/search/answer.h"

#include <stdlib.h>

oh_status oh_attach_devices(const oh_job *job, const oh_target *target, oh_settings *settings,
                            oh_error *err) {
    const int net_gpus = oh_graph_gpu_count(job->graph);
    if (target->gpu_count > net_gpus)
        return oh_fail(err, OH_INVALID, "--gpu names %d GPUs, but the net is for %d; add --gpus %d",
                       target->gpu_count, net_gpus, target->gpu_count);
    oh_trace trace = {0};
    const oh_settings unlimited = oh_unlimited(settings);
    /* Also finds a fault in the net before any time is spent on it. */
    const oh_status status = oh_job_run(job, &unlimited, &trace, err);
    oh_target_attach(target, net_gpus, trace.fullest, settings);
    oh_trace_free(&trace);
    return status;
}

static oh_status examine_range(oh_answer *a, oh_error *err) {
    const oh_settings settings = oh_target_settings(a->target, a->job);
    const double low = settings.scale_low, high = settings.scale_high;
    oh_boundary b = {OH_OVER_SCALE,
                     a->verdict == OH_OOM ? (int64_t)ceil(high * 100 - 1e-6) - 1 : OH_SCALE_STEPS};
    OH_TRY(oh_find_boundary(a->job, a->target, &settings, &b, err));
    a->has_range = true;
    a->largest_scale = (double)b.largest / 100;
    a->failing_share = a->verdict == OH_OOM ? fmin(1, (high - a->largest_scale) / (high - low)) : 0;
    return OH_OK;
}

static void gather_assumptions(oh_answer *a) {
    oh_notes *notes = &a->assumptions;
    const oh_settings *settings = &a->settings;
    oh_notes_merge(notes, &a->job->assumptions);
    oh_notes_merge(notes, &a->run.assumptions);
    oh_notes_merge(notes, &a->need->assumptions);
    oh_notes_merge(notes, &a->target->assumptions);
    if (!a->target->gpu_count && a->need->gpus[a->need->fullest].at_peak.bytes[OH_KIND_WORKSPACE])
        oh_notes_add(notes, settings->runtime == OH_CAFFE2
                                ? "cuDNN takes the whole of its workspace limit."
                                : "Library workspaces are estimated from the card's generation.");
    if (a->target->gpu_count && a->target->gpu_count < a->run.gpu_count)
        oh_notes_add(notes,
                     "%d of the net's %d GPUs were measured, the fullest among them; the others "
                     "are predicted.",
                     a->target->gpu_count, a->run.gpu_count);
    if (settings->scale_low != settings->scale_high && settings->pool != OH_POOL_NONE)
        oh_notes_add(notes, "The allocator's cache counts for one scale at a time; on a roomy card "
                            "it grows further, and is given back when needed.");
}

oh_status oh_answer_find(oh_answer *a, const oh_job *job, const oh_target *target, oh_error *err) {
    *a = (oh_answer){job, target, oh_target_settings(target, job), .need = &a->run};
    oh_settings *settings = &a->settings;
    if (oh_target_is_real(target)) OH_TRY(oh_attach_devices(job, target, settings, err));
    settings->details = true;
    OH_TRY(oh_job_run(job, settings, &a->run, err));
    OH_TRY(oh_judge(job, target, settings, &a->run, &a->verdict, err));
    if (a->run.failure.happened && !a->run.failure.extrapolated) {
        oh_settings unlimited = oh_unlimited(settings);
        unlimited.details = true;
        a->need = &a->predicted;
        OH_TRY(oh_job_run(job, &unlimited, &a->predicted, err));
    }
    const oh_failure *failure = &a->run.failure;
    a->fragments = a->need == &a->predicted && failure->requested &&
                   failure->usage.reserved - failure->usage.allocated >= failure->requested &&
                   oh_trace_peak(a->need)->allocated -
                           a->need->gpus[a->need->fullest].at_peak.bytes[OH_KIND_WORKSPACE] <=
                       failure->usage.reserved;
    const bool unconstrained =
        a->need == &a->predicted ||
        (!target->gpu_count && (!target->limited || settings->pool == OH_POOL_NONE));
    OH_TRY(
        oh_smallest_card(job, target, settings, unconstrained ? a->need : NULL, &a->smallest, err));
    if (target->limited && settings->scale_low != settings->scale_high)
        OH_TRY(examine_range(a, err));
    gather_assumptions(a);
    return OH_OK;
}

void oh_answer_free(oh_answer *a) {
    oh_trace_free(&a->run);
    oh_trace_free(&a->predicted);
    for (int i = 0; i < a->remedies.count; i++) free(a->remedies.items[i].options.items);
    free(a->remedies.items);
    oh_notes_free(&a->assumptions);
    oh_arena_free(&a->arena);
}
