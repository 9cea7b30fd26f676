/* The runs that an answer takes: one within the limit, one without it after a failure, and one for
 * the lower end of the bracket where sizes were made up. */
#include <recording.pb-c.h>
#include <stdlib.h>

#include "harness/program/launch.h"

enum { UNCUT_SECONDS = 30 };

static bool has_made_up_size(const oh_recording *recording) {
    for (int i = 0; i < recording->made_up.count; i++)
        if (recording->made_up.items[i].is_size) return true;
    return false;
}

static const oh_card *smallest_card(const oh_target *target, const oh_trace *need) {
    const int least = (int)oh_min(need->least_capability, target->compute_capability);
    /* What the run held outside the allocator, besides the context: NCCL's buffers. */
    const int64_t libraries = need->recording->measured
                                  ? 0
                                  : oh_max(0, need->gpus[need->fullest].context - target->context);
    for (const oh_card *card = oh_cards; card < oh_cards + oh_card_count; card++) {
        const int64_t context = target->context_is_given
                                    ? target->context
                                    : oh_context_bytes(card->compute_capability, true);
        const int64_t bytes = oh_trace_grown_bytes(need) + libraries + context + target->others;
        if (!card->is_part && card->compute_capability >= least &&
            !oh_is_tight(bytes, oh_card_capacity(card)))
            return card;
    }
    return NULL;
}

/* A real GPU's context is known only once the program has made it. */
static void adopt_measured_context(oh_answer *a, oh_program *program) {
    program->real_target = *a->target;
    a->settings.context = program->real_target.context = a->run.gpus[a->run.fullest].context;
    a->target = &program->real_target;
    oh_notes_add(&a->assumptions, "The context is as the driver showed it at the end of the run, "
                                  "with whatever other processes held.");
}

static void find_whole_need(oh_answer *a, oh_launch *unlimited) {
    oh_error err;
    if (oh_launch_finish(unlimited, &err) != OH_OK) {
        /* The message quotes the program's output, which must not get into a bundle. */
        oh_console_tell(&unlimited->program->console, "without the limit, ", err.text);
        oh_notes_add(&a->warnings, "What the whole run needs is not known, as the run without the "
                                   "limit failed.");
        a->rest_unknown = true;
        return;
    }
    a->predicted = oh_launch_take_trace(unlimited);
    a->need = &a->predicted;
    a->rest_unknown = a->predicted.failure.happened || unlimited->recording.out_of_time;
    const oh_failure *failure = &a->run.failure;
    const int64_t workspaces = a->need->gpus[a->need->fullest].at_peak.bytes[OH_KIND_WORKSPACE];
    a->fragments = !a->rest_unknown && failure->asker.bytes &&
                   failure->usage.reserved - failure->usage.allocated >= failure->asker.bytes &&
                   oh_trace_peak(a->need)->allocated - workspaces <= failure->usage.reserved;
}

/* Programs often break where next to nothing is selected; the bracket then has one end. */
static void find_lower_end(oh_answer *a, oh_launch *lower) {
    oh_error ignored;
    if (oh_launch_finish(lower, &ignored) == OH_OK && !lower->trace.failure.happened)
        a->low_device_bytes =
            oh_min(oh_trace_device_bytes(&lower->trace), oh_trace_device_bytes(a->need));
    oh_launch_free(lower);
}

static bool broke_after_cuts(const oh_launch *launch) {
    return launch->verdict != OH_OOM && launch->recording.ended == OH_ENDED_SETTLED &&
           *launch->recording.message->outcome->exception;
}

/* Either the cuts broke the program, or it is broken. A run without them tells, if it is short;
 * else the first run stands, with the recorder's warning. */
static oh_status run_on_card(oh_program *program, const oh_target *target, oh_launch **result,
                             oh_error *err) {
    *result = oh_launch_start(program, target, (oh_variation){.details = true, .shown = true});
    OH_TRY(oh_launch_finish(*result, err));
    if (!broke_after_cuts(*result)) return OH_OK;
    oh_console_tell(&program->console, "",
                    "running it again uncut, to see whether the cuts broke it");
    oh_launch *uncut = oh_launch_start(
        program, target, (oh_variation){.details = true, .uncut = true, .seconds = UNCUT_SECONDS});
    const oh_status status = oh_launch_finish(uncut, err);
    if (status != OH_OK && uncut->recording.ended == OH_ENDED_ERROR) return status;
    if (status == OH_OK && !uncut->recording.out_of_time) *result = uncut;
    return OH_OK;
}

oh_status oh_program_answer(oh_answer *a, oh_error *err) {
    oh_program *program = oh_program_of(a->source);
    const oh_target *target = a->target;
    const oh_variation lower_end = {.unlimited = true, .low_sizes = true};
    oh_launch *first;
    OH_TRY(run_on_card(program, target, &first, err));
    oh_variation whole = first->variation;
    whole.unlimited = true;
    whole.shown = false;
    a->run = oh_launch_take_trace(first);
    a->verdict = first->verdict;
    a->settings.details = true;
    if (target->gpu_count) adopt_measured_context(a, program);

    const bool cut_short = a->run.failure.happened && !a->run.failure.extrapolated;
    oh_launch *unlimited = NULL, *lower = NULL;
    if (cut_short && target->limited) unlimited = oh_launch_start(program, a->target, whole);
    if (has_made_up_size(&first->recording)) lower = oh_launch_start(program, a->target, lower_end);
    a->rest_unknown = cut_short;
    if (unlimited) find_whole_need(a, unlimited);
    if (!lower && !a->rest_unknown && has_made_up_size(a->need->recording))
        lower = oh_launch_start(program, a->target, lower_end);
    if (lower) find_lower_end(a, lower);
    if (!a->rest_unknown) a->smallest = smallest_card(target, a->need);
    if (a->smallest && a->smallest->compute_capability != target->compute_capability)
        oh_notes_add(&a->assumptions,
                     "The smallest card is chosen by the memory of this run. Its kernels differ a "
                     "little; --card runs the program on it.");
    if (target->limited && !target->gpu_count && !program->request.no_remedies)
        oh_program_find_fewest_gpus(a);
    return OH_OK;
}
