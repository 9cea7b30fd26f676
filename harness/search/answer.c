#include "harness/search/answer.h"

#include <stdlib.h>

#include "harness/search/variant.h"

oh_status oh_attach_devices(oh_source *source, const oh_target *target, oh_settings *settings,
                            oh_error *err) {
    const int net_gpus = source->gpu_count;
    if (target->gpu_count > net_gpus)
        return oh_fail(err, OH_INVALID, "--gpu names %d GPUs, but the net is for %d; add --gpus %d",
                       target->gpu_count, net_gpus, target->gpu_count);
    oh_trace trace = {0};
    const oh_settings unlimited = oh_unlimited(settings);
    /* Also finds a fault in the net before any time is spent on it. */
    const oh_status status = oh_source_run(source, target, &unlimited, &trace, err);
    oh_target_attach(target, net_gpus, trace.fullest, settings);
    oh_trace_free(&trace);
    return status;
}

static oh_status examine_range(oh_answer *a, oh_error *err) {
    const oh_settings settings = oh_target_settings(a->target, &a->source->settings);
    const double low = settings.scale_low, high = settings.scale_high;
    oh_boundary b = {OH_OVER_SCALE,
                     a->verdict == OH_OOM ? (int64_t)ceil(high * 100 - 1e-6) - 1 : OH_SCALE_STEPS};
    b.value_only = true;
    b.hint = oh_guess_boundary(a->need, a->target, OH_OVER_SCALE, llround(high * 100), false);
    OH_TRY(oh_find_boundary(a->source, a->target, &settings, &b, err));
    a->has_range = true;
    a->largest_scale = (double)b.largest / 100;
    a->failing_share = a->verdict == OH_OOM ? fmin(1, (high - a->largest_scale) / (high - low)) : 0;
    return OH_OK;
}

static void gather_notes(oh_answer *a) {
    const oh_notes *const assumptions[] = {&a->source->assumptions, &a->run.assumptions,
                                           &a->need->assumptions, &a->target->assumptions};
    const oh_notes *const warnings[] = {&a->source->warnings, &a->run.warnings, &a->need->warnings,
                                        &a->target->warnings};
    for (int i = 0; i < OH_COUNT(assumptions); i++) oh_notes_merge(&a->assumptions, assumptions[i]);
    for (int i = 0; i < OH_COUNT(warnings); i++) oh_notes_merge(&a->warnings, warnings[i]);
}

static void note_what_was_modelled(oh_answer *a) {
    oh_notes *notes = &a->assumptions;
    const oh_settings *settings = &a->settings;
    if (!a->target->gpu_count && a->need->gpus[a->need->fullest].at_peak.bytes[OH_KIND_WORKSPACE])
        oh_notes_add(notes, oh_settings_runtime(settings)->shares_cudnn_workspace
                                ? "cuDNN takes the whole of its workspace limit."
                                : "Library workspaces are estimated from the card's generation.");
    if (settings->timed && !a->run.is_timed)
        oh_notes_add(&a->warnings, "Nothing was timed, as the run ended in its warm-up.");
    if (a->target->gpu_count && a->target->gpu_count < a->run.gpu_count)
        oh_notes_add(notes,
                     "%d of the net's %d GPUs were measured, the fullest among them; the others "
                     "are predicted.",
                     a->target->gpu_count, a->run.gpu_count);
    if (oh_settings_vary_scale(settings) && settings->pool != OH_POOL_NONE)
        oh_notes_add(notes, "The allocator's cache counts for one scale at a time; on a roomy card "
                            "it grows further, and is given back when needed.");
}

static oh_status find_need(oh_answer *a, oh_error *err) {
    const oh_failure *failure = &a->run.failure;
    const bool stopped = failure->happened && !failure->extrapolated;
    const bool has_spare_cache =
        !failure->happened && a->target->limited && oh_cache_outgrows_need(&a->settings);
    if (!stopped && !has_spare_cache) return OH_OK;
    oh_settings unlimited = oh_unlimited(&a->settings);
    unlimited.details = true;
    OH_TRY(oh_source_run(a->source, a->target, &unlimited, &a->predicted, err));
    if (stopped || oh_trace_device_bytes(&a->predicted) < oh_trace_device_bytes(&a->run))
        a->need = &a->predicted;
    if (!stopped && a->need != &a->run)
        oh_notes_add(&a->assumptions,
                     "The cache grows into the room on this card, so nvidia-smi shows up to %s.",
                     oh_size_text(oh_trace_device_bytes(&a->run)).text);
    return OH_OK;
}

static oh_status run_and_judge(oh_answer *a, oh_error *err) {
    oh_source *source = a->source;
    const oh_target *target = a->target;
    oh_settings *settings = &a->settings;
    if (oh_target_is_real(target)) OH_TRY(oh_attach_devices(source, target, settings, err));
    settings->details = true;
    OH_TRY(oh_source_run(source, target, settings, &a->run, err));
    OH_TRY(oh_judge(source, target, settings, &a->run, &a->verdict, err));
    OH_TRY(find_need(a, err));
    const oh_failure *failure = &a->run.failure;
    a->fragments = failure->happened && !failure->extrapolated && failure->asker.bytes &&
                   failure->usage.reserved - failure->usage.allocated >= failure->asker.bytes &&
                   oh_trace_peak(a->need)->allocated -
                           a->need->gpus[a->need->fullest].at_peak.bytes[OH_KIND_WORKSPACE] <=
                       failure->usage.reserved;
    const bool unconstrained =
        a->need == &a->predicted ||
        (!target->gpu_count && (!target->limited || settings->pool == OH_POOL_NONE));
    OH_TRY(oh_smallest_card(source, target, settings, unconstrained ? a->need : NULL, &a->smallest,
                            err));
    if (target->limited && oh_settings_vary_scale(settings)) OH_TRY(examine_range(a, err));
    return OH_OK;
}

oh_status oh_answer_find(oh_answer *a, oh_source *source, const oh_target *target, oh_error *err) {
    *a = (oh_answer){.source = source,
                     .target = target,
                     .settings = oh_target_settings(target, &source->settings),
                     .need = &a->run};
    OH_TRY(source->type->answer ? source->type->answer(a, err) : run_and_judge(a, err));
    gather_notes(a);
    if (!source->type->answer) note_what_was_modelled(a);
    if (a->need->uses_bfloat16 && target->card &&
        target->compute_capability < OH_FIRST_WITH_BFLOAT16)
        oh_notes_add(&a->warnings, "It uses bfloat16, which the %s does not have.",
                     target->card->name);
    const oh_trial own = {.verdict = a->verdict, .device_bytes = oh_trace_device_bytes(a->need)};
    oh_weigh_doubts(source, target, &own, &a->warnings);
    return OH_OK;
}

void oh_answer_free(oh_answer *a) {
    oh_trace_free(&a->run);
    oh_trace_free(&a->predicted);
    for (int i = 0; i < a->remedies.count; i++) free(a->remedies.items[i].options.items);
    free(a->remedies.items);
    oh_notes_free(&a->assumptions);
    oh_notes_free(&a->warnings);
    oh_arena_free(&a->arena);
}
