#include <stdlib.h>

#include "harness/search/answer.h"
#include "harness/search/variant.h"

typedef struct {
    oh_answer *answer;
    oh_changes changes;
    oh_error *err;
} adviser;

#define TEXT(...) oh_arena_printf(&a->answer->arena, __VA_ARGS__)

/* A change that the net refuses, or that saves under 1%, is no remedy. */
static void offer_run(adviser *a, const oh_variant_run *v, const oh_settings *settings,
                      const char *advice, const char *const *words, int count) {
    oh_answer *answer = a->answer;
    oh_remedy remedy = {.advice = advice};
    const int64_t before = oh_trace_device_bytes(answer->need);
    if (oh_variant_predict(v, settings, &remedy.verdict, &remedy.device_bytes, a->err) != OH_OK)
        return;
    if (!advice) remedy.advice = TEXT("%s", v->source->change_made);
    if (remedy.verdict >= answer->verdict && remedy.device_bytes > before - before / 100) return;
    oh_words_add(&remedy.options, words, count);
    *OH_PUSH(answer->remedies) = remedy;
}

/* The source's own changes whose harm is from `least` to `most`, the least harmful first. */
static void offer_changes(adviser *a, oh_harm least, oh_harm most) {
    for (oh_harm harm = least; harm <= most; harm++) {
        for (int i = 0; i < a->changes.list.count; i++) {
            const oh_change *change = &a->changes.list.items[i];
            if (change->harm != harm) continue;
            oh_variant_run v;
            if (oh_variant_open(&v, a->answer->source, a->answer->target, &change->options,
                                OH_TO_RUN, a->err) == OH_OK)
                offer_run(a, &v, &v.settings, change->advice, change->options.items,
                          change->options.count);
            oh_variant_close(&v);
        }
    }
}

static const char *batch_advice(adviser *a, int64_t batch) {
    const oh_source *source = a->answer->source;
    return source->type->describe_batch(source, batch, &a->answer->arena);
}

/* The largest value below the present one that leaves a tenth to spare, or else just fits. */
static int64_t largest_below(adviser *a, const oh_variant_run *v, const oh_settings *settings,
                             oh_axis axis, int64_t present) {
    for (int spares = 1; spares >= (a->answer->verdict == OH_TIGHT); spares--) {
        oh_boundary b = {
            .axis = axis,
            .most = present - 1,
            .spares_tenth = spares,
            .value_only = true,
            .hint = settings->batch == v->settings.batch
                        ? oh_guess_boundary(a->answer->need, v->target, axis, present, spares)
                        : 0};
        if (oh_find_boundary(v->source, v->target, settings, &b, a->err) != OH_OK) return 0;
        if (b.largest) return b.largest;
    }
    return 0;
}

/* With `batch` 0 the batch stays. */
static void offer_scale(adviser *a, const oh_variant_run *v, int64_t batch) {
    oh_settings moved = v->settings;
    if (batch) moved.batch = batch;
    const int64_t steps =
        largest_below(a, v, &moved, OH_OVER_SCALE, (int64_t)ceil(moved.scale_high * 100 - 1e-6));
    if (!steps) return;
    oh_settings_move(&moved, OH_OVER_SCALE, steps);
    const char *scale = moved.scale_low == moved.scale_high
                            ? TEXT("%g", moved.scale_high)
                            : TEXT("%g:%g", moved.scale_low, moved.scale_high);
    const char *terms =
        v->source->type->describe_scale(v->source, moved.scale_high, &a->answer->arena);
    if (batch)
        offer_run(a, v, &moved, TEXT("%s; %s", batch_advice(a, batch), terms),
                  OH_WORDS("--batch", TEXT("%" PRId64, batch), "--scale", scale));
    else
        offer_run(a, v, &moved, terms, OH_WORDS("--scale", scale));
}

/* Gives whether the smaller batch is enough. */
static bool offer_batch(adviser *a, const oh_variant_run *v) {
    const int64_t batch =
        largest_below(a, v, &v->settings, OH_OVER_BATCH, oh_source_batch(v->source));
    oh_settings moved = v->settings;
    moved.batch = oh_max(batch, 1);
    offer_run(a, v, &moved, batch_advice(a, moved.batch),
              OH_WORDS("--batch", TEXT("%" PRId64, moved.batch)));
    return batch > 0;
}

oh_status oh_answer_add_remedies(oh_answer *answer, oh_error *err) {
    const oh_source *source = answer->source;
    answer->sought_remedies = true;
    if (source->type->remedy) return source->type->remedy(answer, err);
    adviser a = {.answer = answer, .changes.arena = &answer->arena, .err = err};
    if (source->type->suggest) source->type->suggest(source, &a.changes);
    offer_changes(&a, OH_HARM_NONE, OH_HARM_BATCH);
    oh_variant_run v;
    const bool resizes =
        oh_variant_open(&v, source, answer->target, NULL, OH_TO_RESIZE, err) == OH_OK &&
        answer->run.growth.trend != OH_LEAK;
    const bool has_batch = resizes && v.source->has_batch && oh_source_batch(v.source) > 1;
    const bool has_images = resizes && v.source->has_images;
    const bool batch_is_enough = has_batch && offer_batch(&a, &v);
    offer_changes(&a, OH_HARM_SAMPLING, OH_HARM_SCALE);
    if (has_images && has_batch && !batch_is_enough) offer_scale(&a, &v, 1);
    if (has_images) offer_scale(&a, &v, 0);
    oh_variant_close(&v);
    free(a.changes.list.items);
    return OH_OK;
}
