/* Remedies and sizes in the terms of Detectron's config. */
#include <math.h>

#include "nets/detectron/detectron.h"
#include "nets/detectron/images.h"

enum { FEWEST_ROIS = 64, WIDTHS_TRIED = 32, LEAST_WIDTH_STEP = 32 };

static oh_images images_at(const oh_job *job, double scale) {
    return oh_images_of_run(&(oh_env){.batch = job->source.settings.batch,
                                      .scale = scale,
                                      .input = job->source.settings.input,
                                      .stride = job->workload.stride,
                                      .config = &job->config});
}

static void suggest_key(oh_changes *changes, oh_harm harm, const char *key, const char *value) {
    oh_changes_add(changes, harm, oh_arena_printf(changes->arena, "%s %s", key, value),
                   OH_WORDS("--set", oh_arena_printf(changes->arena, "%s=%s", key, value)));
}

void oh_detectron_suggest(const oh_job *job, oh_changes *changes) {
    const bool trains = oh_graph_trains(job->graph);
    if (oh_job_could_share_gradients(job) && job->from_config)
        suggest_key(changes, OH_HARM_NONE, "MEMONGER", "True");
    else if (oh_job_could_share_gradients(job))
        oh_changes_add(changes, OH_HARM_NONE, "MEMONGER True", OH_WORDS("--memonger"));
    if (trains)
        suggest_key(changes, OH_HARM_SLOWER_INPUT, "DATA_LOADER.BLOBS_QUEUE_CAPACITY", "1");
    else
        oh_changes_add(
            changes, OH_HARM_ACCURACY,
            "TEST.BBOX_AUG.ENABLED False TEST.MASK_AUG.ENABLED False TEST.KPS_AUG.ENABLED False",
            OH_WORDS("--set", "TEST.BBOX_AUG.ENABLED=False", "--set", "TEST.MASK_AUG.ENABLED=False",
                     "--set", "TEST.KPS_AUG.ENABLED=False"));
    const char *rois = trains ? "TRAIN.BATCH_SIZE_PER_IM" : "TEST.RPN_POST_NMS_TOP_N";
    const int64_t half = oh_config_int(&job->config, rois) / 2;
    if (half >= FEWEST_ROIS)
        suggest_key(changes, OH_HARM_SAMPLING, rois,
                    oh_arena_printf(changes->arena, "%" PRId64, half));
}

/* CBNet's fork reads stock configs, and changes the backbone in its code. */
static bool name_says_two_backbones(const oh_job *job) {
    const char *name = oh_path_name(job->source.name);
    return strcasestr(name, "dual") || strcasestr(name, "triple") || strcasestr(name, "cbnet");
}

void oh_detectron_doubt(const oh_job *job, oh_doubts *doubts) {
    const oh_config *config = &job->config;
    if (job->from_config && !oh_config_has(config, "OPHUNT.BACKBONES") &&
        name_says_two_backbones(job))
        oh_doubts_add(doubts, "the config is for CBNet's second backbone, as its name says",
                      OH_WORDS("--set", "OPHUNT.BACKBONES=2"))
            ->is_likely = true;
    if (oh_detectron_assumes_one_orientation(job))
        oh_doubts_add(doubts, "a batch mixes portrait and landscape images",
                      OH_WORDS("--set", "TRAIN.ASPECT_GROUPING=False"));
}

bool oh_detectron_assumes_one_orientation(const oh_job *job) {
    return !oh_config_bool(&job->config, "OPHUNT.INFERENCE") && !job->source.settings.input.rank &&
           oh_config_bool(&job->config, "TRAIN.ASPECT_GROUPING") && images_at(job, 1).count > 1;
}

/* The linear scaling rule: the rate falls with the batch, and the schedule grows. */
const char *oh_detectron_describe_batch(const oh_job *job, int64_t batch, oh_arena *arena) {
    if (!oh_graph_trains(job->graph)) return oh_job_describe_batch(job, batch, arena);
    const double ratio = (double)batch / (double)oh_source_batch(&job->source);
    return oh_arena_printf(arena,
                           "TRAIN.IMS_PER_BATCH %" PRId64
                           " SOLVER.BASE_LR %.3g, and %.3g times SOLVER.MAX_ITER and STEPS",
                           batch, oh_config_float(&job->config, "SOLVER.BASE_LR") * ratio,
                           1 / ratio);
}

const char *oh_detectron_describe_scale(const oh_job *job, double scale, oh_arena *arena) {
    const oh_config *config = &job->config;
    const oh_images images = images_at(job, scale);
    const bool infers = oh_config_bool(config, "OPHUNT.INFERENCE");
    if (job->source.settings.input.rank)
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

/* Photos differ in width much more than in height. */
void oh_detectron_list_widths(const oh_job *job, oh_input_sizes *sizes, oh_arena *arena) {
    const oh_images largest = images_at(job, job->source.settings.scale_high);
    const int64_t step =
        oh_round_up(oh_max(LEAST_WIDTH_STEP, (largest.width - largest.height) / WIDTHS_TRIED),
                    job->workload.stride);
    for (int64_t width = largest.height; width <= largest.width; width += step) {
        const oh_shape shape = OH_SHAPE(largest.count, 3, largest.height, width);
        *OH_PUSH(*sizes) = (oh_input_size){
            shape, oh_arena_printf(arena, "--input data=%s", oh_shape_text(&shape).text)};
    }
}
