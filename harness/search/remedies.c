#include <stdlib.h>

#include "harness/rewrite/rewrite.h"
#include "harness/search/answer.h"

enum { FEWEST_ROIS = 64 };

typedef struct {
    oh_answer *answer;
    const oh_job *job;
    const oh_config *config;
    bool trains;
    oh_error *err;
} adviser;

#define WORDS(...)                                                                                 \
    (const char *const[]){__VA_ARGS__}, OH_COUNT(((const char *const[]){__VA_ARGS__}))
#define TEXT(...) oh_arena_printf(&a->answer->arena, __VA_ARGS__)

/* The user's command with more words. */
typedef struct {
    oh_options typed;
    oh_job job;
    oh_settings settings;
    oh_target own_target; /* a predicted context follows the runtime */
    const oh_target *target;
} variant;

static oh_status open_variant(const adviser *a, const char *const *words, int count, bool resizable,
                              variant *v) {
    const oh_options *typed = a->job->typed;
    oh_words all = {0};
    oh_words_add(&all, typed->words.items, typed->words.count);
    oh_words_add(&all, words, count);
    *v = (variant){0};
    oh_status status = oh_options_parse(all.items, all.count, &v->typed, a->err);
    free(all.items);
    oh_words_add(&v->typed.operands, typed->operands.items, typed->operands.count);
    if (status == OH_OK) status = oh_job_open(&v->job, a->job->files, &v->typed, resizable, a->err);
    v->target = a->answer->target;
    if (status == OH_OK && !v->target->gpu_count) {
        status = oh_target_open(&v->own_target, &v->typed, v->job.settings.runtime, a->err);
        v->target = &v->own_target;
    }
    v->settings = oh_target_settings(v->target, &v->job);
    return status;
}

static void close_variant(variant *v) {
    oh_target_close(&v->own_target);
    oh_job_free(&v->job);
    oh_options_free(&v->typed);
}

static oh_status measure(const adviser *a, const variant *v, const oh_settings *settings,
                         oh_remedy *remedy) {
    oh_trial trial;
    OH_TRY(oh_try(&v->job, v->target, settings, &trial, a->err));
    remedy->verdict = trial.verdict;
    const oh_settings unlimited = oh_unlimited(settings);
    if (trial.verdict == OH_OOM) OH_TRY(oh_try(&v->job, v->target, &unlimited, &trial, a->err));
    remedy->device_bytes = trial.device_bytes;
    return OH_OK;
}

/* A change that the net refuses, or that saves under 1%, is no remedy. */
static void offer_run(adviser *a, const variant *v, const oh_settings *settings, const char *advice,
                      const char *const *words, int count) {
    oh_answer *answer = a->answer;
    oh_remedy remedy = {.advice = advice};
    const int64_t before = oh_trace_device_bytes(answer->need);
    if (measure(a, v, settings, &remedy) != OH_OK) return;
    if (remedy.verdict >= answer->verdict && remedy.device_bytes > before - before / 100) return;
    oh_words_add(&remedy.options, words, count);
    *OH_PUSH(answer->remedies) = remedy;
}

static void offer(adviser *a, const char *advice, const char *const *words, int count) {
    variant v;
    if (open_variant(a, words, count, false, &v) == OH_OK)
        offer_run(a, &v, &v.settings, advice, words, count);
    close_variant(&v);
}

/* These cost time at most, and never change what is learnt. */
static void offer_harmless(adviser *a) {
    const oh_settings *s = &a->job->settings;
    const oh_options *options = &a->job->options;
    const bool caffe2 = s->runtime == OH_CAFFE2, detectron = a->job->workload.detectron;
    if (caffe2 && s->pool != OH_POOL_NONE)
        offer(a, "--caffe2_cuda_memory_pool=none", WORDS("--pool", "none"));
    if (!s->cudnn)
        offer(a, caffe2 ? "use the CUDNN engine" : "torch.backends.cudnn.enabled = True",
              WORDS("--cudnn"));
    if (a->job->has_attention && options->attention != 1)
        offer(a, "use F.scaled_dot_product_attention", WORDS("--attention", "fused"));
    if (caffe2 && a->trains && !options->memonger && a->job->from_config)
        offer(a, "MEMONGER True", WORDS("--set", "MEMONGER=True"));
    else if (caffe2 && a->trains && !options->memonger)
        offer(a, detectron ? "MEMONGER True" : "memonger.share_grad_blobs", WORDS("--memonger"));
    if (caffe2 && s->cudnn)
        offer(a, "ws_nbytes_limit=8388608 on each Conv", WORDS("--workspace", "8MiB"));
    if (detectron && a->trains)
        offer(a, "DATA_LOADER.BLOBS_QUEUE_CAPACITY 1",
              WORDS("--set", "DATA_LOADER.BLOBS_QUEUE_CAPACITY=1"));
    if (caffe2 && !s->free_dead)
        offer(a, "memonger.release_blobs_when_used (slower)", WORDS("--free-dead"));
    if (!caffe2 && s->runtime != OH_PYTORCH)
        offer(a, "upgrade PyTorch", WORDS("--runtime", "pytorch"));
    if (detectron && !a->trains)
        offer(a,
              "TEST.BBOX_AUG.ENABLED False TEST.MASK_AUG.ENABLED False TEST.KPS_AUG.ENABLED False",
              WORDS("--set", "TEST.BBOX_AUG.ENABLED=False", "--set", "TEST.MASK_AUG.ENABLED=False",
                    "--set", "TEST.KPS_AUG.ENABLED=False"));
}

static int64_t batch_of(const oh_job *job) {
    return job->settings.batch ? job->settings.batch : job->workload.batch;
}

/* The linear scaling rule: the rate falls with the batch, and the schedule grows. */
static const char *batch_advice(adviser *a, int64_t batch) {
    const double ratio = (double)batch / (double)batch_of(a->job);
    if (!a->trains) return TEXT("batch %" PRId64, batch);
    if (!a->job->workload.detectron)
        return TEXT("batch %" PRId64 ", with %.3g times the learning rate", batch, ratio);
    return TEXT("TRAIN.IMS_PER_BATCH %" PRId64
                " SOLVER.BASE_LR %.3g, and %.3g times SOLVER.MAX_ITER and STEPS",
                batch, oh_config_float(a->config, "SOLVER.BASE_LR") * ratio, 1 / ratio);
}

const char *oh_scale_in_own_terms(const oh_job *job, double scale, oh_arena *arena) {
    const oh_config *config = &job->config;
    const oh_workload *workload = &job->workload;
    for (int i = 0; i < job->graph->feeds.count && !workload->detectron; i++) {
        const oh_feed *feed = &job->graph->feeds.items[i];
        if (!feed->image_axis) continue;
        const oh_shape shape = oh_workload_feed_shape(workload, feed, 0, scale);
        return oh_arena_printf(arena, "images of %" PRId64 "x%" PRId64, shape.dim[feed->image_axis],
                               shape.dim[feed->image_axis + 1]);
    }
    if (!workload->detectron)
        return oh_arena_printf(arena, "images %g times as high and wide", scale);
    const oh_images images = oh_workload_images(workload, 0, scale);
    const bool infers = oh_config_bool(config, "OPHUNT.INFERENCE");
    if (workload->detectron_data.rank)
        return oh_arena_printf(arena,
                               infers ? "TEST.SCALE %" PRId64 " TEST.MAX_SIZE %" PRId64
                                      : "TRAIN.SCALES (%" PRId64 ",) TRAIN.MAX_SIZE %" PRId64,
                               oh_min(images.height, images.width),
                               oh_max(images.height, images.width));
    if (infers)
        return oh_arena_printf(arena, "TEST.SCALE %.0f TEST.MAX_SIZE %.0f%s",
                               round(oh_config_float(config, "TEST.SCALE") * scale),
                               round(oh_config_float(config, "TEST.MAX_SIZE") * scale),
                               oh_config_bool(config, "TEST.BBOX_AUG.ENABLED")
                                   ? ", and the augmentations' sizes alike"
                                   : "");
    oh_text scales = {0};
    const int count = oh_config_length(config, "TRAIN.SCALES");
    for (int i = 0; i < count; i++)
        oh_text_printf(&scales, "%.0f%s", round(oh_config_item(config, "TRAIN.SCALES", i) * scale),
                       i + 1 < count || count == 1 ? "," : "");
    const char *terms = oh_arena_printf(arena, "TRAIN.SCALES (%s) TRAIN.MAX_SIZE %" PRId64,
                                        oh_text_string(&scales), images.max_size);
    oh_text_free(&scales);
    return terms;
}

/* The largest value below the present one that leaves a tenth to spare, or else just fits. */
static int64_t largest_below(adviser *a, const variant *v, const oh_settings *settings,
                             oh_axis axis, int64_t present) {
    for (int spares = 1; spares >= (a->answer->verdict == OH_TIGHT); spares--) {
        oh_boundary b = {axis, present - 1, spares};
        if (oh_find_boundary(&v->job, v->target, settings, &b, a->err) != OH_OK) return 0;
        if (b.largest) return b.largest;
    }
    return 0;
}

/* With `batch` 0 the batch stays. */
static void offer_scale(adviser *a, const variant *v, int64_t batch) {
    oh_settings moved = v->settings;
    if (batch) moved.batch = batch;
    const int64_t steps =
        largest_below(a, v, &moved, OH_OVER_SCALE, (int64_t)ceil(moved.scale_high * 100 - 1e-6));
    if (!steps) return;
    oh_settings_move(&moved, OH_OVER_SCALE, steps);
    const char *scale = moved.scale_low == moved.scale_high
                            ? TEXT("%g", moved.scale_high)
                            : TEXT("%g:%g", moved.scale_low, moved.scale_high);
    const char *terms = oh_scale_in_own_terms(&v->job, moved.scale_high, &a->answer->arena);
    if (batch)
        offer_run(a, v, &moved, TEXT("%s; %s", batch_advice(a, batch), terms),
                  WORDS("--batch", TEXT("%" PRId64, batch), "--scale", scale));
    else
        offer_run(a, v, &moved, terms, WORDS("--scale", scale));
}

/* Gives whether the smaller batch is enough. */
static bool offer_batch(adviser *a, const variant *v) {
    const int64_t batch = largest_below(a, v, &v->settings, OH_OVER_BATCH, batch_of(&v->job));
    oh_settings moved = v->settings;
    moved.batch = oh_max(batch, 1);
    offer_run(a, v, &moved, batch_advice(a, moved.batch),
              WORDS("--batch", TEXT("%" PRId64, moved.batch)));
    return batch > 0;
}

static void offer_fewer_rois(adviser *a) {
    const char *key = a->trains ? "TRAIN.BATCH_SIZE_PER_IM" : "TEST.RPN_POST_NMS_TOP_N";
    const int64_t half = oh_config_int(a->config, key) / 2;
    if (half >= FEWEST_ROIS)
        offer(a, TEXT("%s %" PRId64, key, half), WORDS("--set", TEXT("%s=%" PRId64, key, half)));
}

oh_status oh_answer_add_remedies(oh_answer *answer, oh_error *err) {
    adviser a = {answer, answer->job, &answer->job->config, oh_graph_trains(answer->job->graph),
                 err};
    answer->sought_remedies = true;
    offer_harmless(&a);
    variant v;
    const bool resizes =
        open_variant(&a, NULL, 0, true, &v) == OH_OK && answer->run.growth.trend != OH_LEAK;
    const bool has_batch = resizes && v.job.has_batch && batch_of(&v.job) > 1;
    const bool batch_is_enough = has_batch && offer_batch(&a, &v);
    if (answer->job->workload.detectron) offer_fewer_rois(&a);
    if (resizes && v.job.has_images && has_batch && !batch_is_enough) offer_scale(&a, &v, 1);
    if (resizes && v.job.has_images) offer_scale(&a, &v, 0);
    close_variant(&v);
    return OH_OK;
}
