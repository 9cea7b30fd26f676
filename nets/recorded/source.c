#include <stdlib.h>

#include "harness/bundle/bundle.h"
#include "harness/recording/granted.h"
#include "harness/recording/replay.h"
#include "harness/recording/what_if.h"
#include "harness/search/answer.h"
#include "nets/recorded/recorded.h"

#define EXPANDABLE "expandable-segments"
#define MAX_SPLIT "max-split-size="

typedef struct {
    oh_what_if question;
    oh_recording recording;
} prediction;

typedef struct {
    oh_source source;
    oh_recording recorded;
    oh_recording transferred; /* the same tables, standing for a run on another card */
    /* In a program's bundle: the run that failed, where `recorded` is the whole one. Else empty. */
    oh_recording failed;
    oh_pool_options own_options, options;
    const oh_refusal *fatal; /* or NULL */
    int failed_gpu;
    int64_t room_at_failure;
    OH_VECTOR(prediction *) predictions; /* traces point into them */
} recorded_source;

static bool same_options(const oh_pool_options *a, const oh_pool_options *b) {
    return a->expandable == b->expandable && a->max_split_bytes == b->max_split_bytes;
}

static const oh_recording *predict(recorded_source *s, const oh_what_if *question) {
    for (int i = 0; i < s->predictions.count; i++) {
        const oh_what_if *known = &s->predictions.items[i]->question;
        if (same_options(&known->options, &question->options) &&
            known->card_bytes == question->card_bytes &&
            memcmp(known->room, question->room, sizeof known->room) == 0)
            return &s->predictions.items[i]->recording;
    }
    prediction *made = oh_alloc(1, sizeof *made);
    *OH_PUSH(s->predictions) = made;
    made->question = *question;
    oh_what_if_replay(&s->recorded, question, &made->recording);
    oh_notes_add(&made->recording.assumptions,
                 "The program makes the recorded requests, in their order; on another card or with "
                 "more room, libraries can choose other workspaces.");
    return &made->recording;
}

static oh_what_if question_for(const oh_target *target, int64_t room, oh_pool_options options) {
    oh_what_if question = {.card_bytes = room == OH_NO_LIMIT ? 0 : target->capacity,
                           .options = options};
    for (int gpu = 0; gpu < OH_MAX_GPUS; gpu++) question.room[gpu] = room;
    return question;
}

/* The recording is better evidence than our model, wherever it decides the matter. */
static const oh_recording *within(recorded_source *s, const oh_target *target, int64_t room,
                                  oh_pool_options options) {
    const bool same_allocator = same_options(&options, &s->own_options);
    const oh_recording *limited = s->failed.room ? &s->failed : &s->recorded;
    if (same_allocator && limited->room && room == limited->room) return limited;
    if (same_allocator && room < s->failed.room) {
        const oh_what_if smaller = question_for(target, room, options);
        const oh_recording *predicted = predict(s, &smaller);
        return oh_recording_fatal(predicted) ? predicted : &s->failed;
    }
    if (same_allocator && !s->fatal && oh_recording_never_exceeds(&s->recorded, room))
        return &s->transferred;
    const oh_what_if question = question_for(target, room, options);
    const oh_recording *predicted = predict(s, &question);
    const bool must_fail = same_allocator && s->fatal && room <= s->room_at_failure;
    return must_fail && !oh_recording_fatal(predicted) ? &s->transferred : predicted;
}

/* With no card named, the card is the recorded one. Only a failure says how much room that had. */
static const oh_recording *on_target(recorded_source *s, const oh_target *target, int64_t room,
                                     oh_pool_options options) {
    if (target->limited) return within(s, target, room, options);
    if (same_options(&options, &s->own_options)) return &s->recorded;
    oh_what_if question = question_for(target, OH_NO_LIMIT, options);
    if (s->fatal) {
        question.room[s->failed_gpu] = s->room_at_failure;
        question.card_bytes = s->room_at_failure;
    }
    return predict(s, &question);
}

static oh_status trace_of(const oh_recording *recording, const oh_settings *settings,
                          oh_trace *trace, oh_error *err) {
    const oh_replay replay = {.context = settings->context,
                              .room =
                                  settings->limit == OH_NO_LIMIT ? 0 : oh_max(settings->limit, 1),
                              .details = settings->details};
    return oh_recording_trace(recording, &replay, trace, err);
}

static oh_status run(oh_source *source, const oh_target *target, const oh_settings *settings,
                     oh_trace *trace, oh_error *err) {
    recorded_source *s = (recorded_source *)source;
    return trace_of(within(s, target, settings->limit, s->options), settings, trace, err);
}

/* A run that ended at its failure can be shown to get past that, but never to fit. */
static oh_status judge(oh_answer *a, const oh_trace *trace, oh_verdict *verdict, oh_error *err) {
    OH_TRY(oh_judge(a->source, a->target, &a->settings, trace, verdict, err));
    if (*verdict == OH_FITS && ((recorded_source *)a->source)->fatal) *verdict = OH_TIGHT;
    return OH_OK;
}

static oh_status try_expandable(oh_answer *a, oh_error *err) {
    recorded_source *s = (recorded_source *)a->source;
    const bool only_delays = a->run.growth.trend == OH_LEAK && a->run.growth.bytes >= OH_MIB;
    if (s->options.expandable || only_delays) return OH_OK;
    oh_pool_options options = s->options;
    options.expandable = true;
    oh_settings settings = a->settings;
    settings.details = false;
    oh_trace trace;
    oh_remedy remedy = {.advice = "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"};
    oh_status status =
        trace_of(on_target(s, a->target, settings.limit, options), &settings, &trace, err);
    if (status == OH_OK) status = judge(a, &trace, &remedy.verdict, err);
    remedy.device_bytes = oh_trace_device_bytes(&trace);
    oh_trace_free(&trace);
    if (remedy.verdict == OH_NO_VERDICT) remedy.verdict = OH_TIGHT;
    if (status != OH_OK || remedy.verdict >= a->verdict) return status;
    oh_words_add(&remedy.options, (const char *[]){"--with", EXPANDABLE}, 2);
    *OH_PUSH(a->remedies) = remedy;
    return OH_OK;
}

/* The allocator is all that a recording lets us change, so finding nothing proves little. */
static oh_status seek_remedy(oh_answer *a, oh_error *err) {
    OH_TRY(try_expandable(a, err));
    a->sought_remedies = a->remedies.count > 0;
    a->source->remark = "to find a batch size or a change that is enough, give the program itself: "
                        "ophunt --card NAME -- python train.py";
    return OH_OK;
}

static void warn_of_unknown_rest(oh_answer *a, const recorded_source *s) {
    oh_notes_add(&a->warnings,
                 "The recorded run failed when its allocator had %s of room. What it would have "
                 "asked for after that is not known, and can be much more.",
                 oh_size_text(s->room_at_failure).text);
}

static oh_status answer(oh_answer *a, oh_error *err) {
    recorded_source *s = (recorded_source *)a->source;
    a->settings.details = true;
    const oh_recording *shown = on_target(s, a->target, a->settings.limit, s->options);
    const bool is_what_if = shown != &s->recorded;
    OH_TRY(trace_of(shown, &a->settings, &a->run, err));
    OH_TRY(judge(a, &a->run, &a->verdict, err));
    const oh_failure *failure = &a->run.failure;
    if (is_what_if && failure->happened && !failure->extrapolated) {
        oh_settings unlimited = oh_unlimited(&a->settings);
        unlimited.details = true;
        a->need = &a->predicted;
        OH_TRY(run(a->source, a->target, &unlimited, &a->predicted, err));
    }
    a->fragments = failure->happened && !failure->extrapolated &&
                   failure->usage.reserved - failure->usage.allocated >= failure->asker.bytes &&
                   oh_trace_peak(a->need)->allocated <= failure->usage.reserved;
    a->rest_unknown = s->fatal != NULL;
    if (s->fatal && is_what_if) warn_of_unknown_rest(a, s);
    if (!s->fatal)
        return oh_smallest_card(a->source, a->target, &a->settings, NULL, &a->smallest, err);
    const bool seeks_remedies = !a->target->limited && !a->source->request->no_remedies;
    return seeks_remedies && a->verdict == OH_OOM ? oh_answer_add_remedies(a, err) : OH_OK;
}

static oh_status refuse_to_fit(struct oh_fit *fit, oh_error *err) {
    (void)fit;
    return oh_fail(err, OH_INVALID,
                   "a recording has one batch size, so there is nothing to search; give the "
                   "program itself: ophunt fit --card NAME -- python train.py");
}

/* What-ifs are not stored: a replay makes them again. */
static oh_status pack(const oh_answer *a, const oh_words *limit, oh_members *members,
                      oh_error *err) {
    (void)limit, (void)err;
    const recorded_source *s = (const recorded_source *)a->source;
    oh_bundle_add_recording(members, OH_BUNDLE_RECORDING,
                            s->failed.room ? &s->failed : &s->recorded);
    if (s->failed.room) oh_bundle_add_recording(members, OH_BUNDLE_WHOLE_RUN, &s->recorded);
    return OH_OK;
}

static void close_source(oh_source *source) {
    recorded_source *s = (recorded_source *)source;
    for (int i = 0; i < s->predictions.count; i++) {
        oh_recording_free(&s->predictions.items[i]->recording);
        free(s->predictions.items[i]);
    }
    free(s->predictions.items);
    oh_recording_free(&s->recorded);
    oh_recording_free(&s->failed);
}

static const oh_source_type recorded_type = {
    .noun = "a recording",
    .options = {OH_ABOUT_LIMIT, "--with"},
    .run = run,
    .close = close_source,
    .pack = pack,
    .answer = answer,
    .remedy = seek_remedy,
    .fit = refuse_to_fit,
};

static oh_status apply_change(const char *change, oh_pool_options *options, oh_error *err) {
    if (oh_equal(change, EXPANDABLE)) {
        options->expandable = true;
        return OH_OK;
    }
    if (!oh_starts_with(change, MAX_SPLIT))
        return oh_fail(
            err, OH_INVALID,
            "--with %s: only the allocator of a recording can be changed, with " EXPANDABLE
            " or " MAX_SPLIT "SIZE; for other changes give the program itself: ophunt "
            "--with %s -- python train.py",
            change, change);
    int64_t bytes = 0;
    if (oh_size_parse(change + strlen(MAX_SPLIT), &bytes, err) != OH_OK ||
        bytes <= OH_LARGE_SEGMENT || bytes % OH_MIB)
        return oh_fail(
            err, OH_INVALID,
            "--with %s: PyTorch takes whole MiB above 20; write it as " MAX_SPLIT "128MiB", change);
    options->max_split_bytes = bytes;
    return OH_OK;
}

oh_status oh_recorded_open(const oh_opening *opening, oh_recording *recording, oh_source **source,
                           oh_error *err) {
    recorded_source *s = oh_source_new(opening, &recorded_type, sizeof *s);
    *source = &s->source;
    s->recorded = s->transferred = *recording;
    *recording = (oh_recording){0};
    s->transferred.measured = false;
    s->source.settings.runtime = OH_PYTORCH;
    s->source.settings.pool = OH_POOL_C10;
    s->source.gpu_count = s->recorded.device_count;
    s->fatal = oh_recording_fatal(&s->recorded);
    if (s->fatal) s->failed_gpu = s->recorded.allocations.items[s->fatal->allocation].device;
    s->room_at_failure = oh_recorded_room(&s->recorded);
    s->options = s->own_options = oh_recording_pool_options(&s->recorded);
    const oh_words *changes = &opening->request->changes;
    for (int i = 0; i < changes->count; i++)
        OH_TRY(apply_change(changes->items[i], &s->options, err));
    return OH_OK;
}

void oh_recorded_add_failed_run(oh_source *source, oh_recording *failed) {
    ((recorded_source *)source)->failed = *failed;
    *failed = (oh_recording){0};
}
