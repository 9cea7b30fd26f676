/* What can be changed in any net, and how to say it. */
#include "harness/net/shrink.h"

/* These cost time at most, and never change what is learnt. */
void oh_job_suggest(const oh_job *job, oh_changes *changes) {
    const oh_settings *s = &job->source.settings;
    const oh_runtime_rules *runtime = oh_settings_runtime(s);
    if (s->pool != runtime->pool)
        oh_changes_add(changes, OH_HARM_NONE, "--caffe2_cuda_memory_pool=none",
                       OH_WORDS("--pool", "none"));
    if (!s->cudnn)
        oh_changes_add(changes, OH_HARM_NONE, runtime->cudnn_switch, OH_WORDS("--cudnn"));
    if (s->cudnn && runtime->shares_cudnn_workspace)
        oh_changes_add(changes, OH_HARM_SLOWER_KERNELS, "ws_nbytes_limit=8388608 on each Conv",
                       OH_WORDS("--workspace", "8MiB"));
    if (oh_job_can_shrink(job) && !job->options.shrink)
        oh_changes_add(changes, OH_HARM_EFFORT, NULL, OH_WORDS("--shrink"));
    if (!runtime->is_eager && !s->free_dead)
        oh_changes_add(changes, OH_HARM_EFFORT,
                       "memonger.release_blobs_when_used, with losses in dont_free_blobs",
                       OH_WORDS("--free-dead"));
    if (runtime->upgrade)
        oh_changes_add(changes, OH_HARM_EFFORT, "upgrade PyTorch",
                       OH_WORDS("--runtime", runtime->upgrade));
}

void oh_job_doubt(const oh_job *job, oh_doubts *doubts) {
    const oh_request *options = &job->options;
    if (!job->derives_training) return;
    if (!oh_request_gives(options, "--optimizer"))
        oh_doubts_add(doubts, "the optimizer is Adam", OH_WORDS("--optimizer", "adam"));
    if (!options->weight_decay &&
        oh_settings_runtime(&job->source.settings)->copies_gradients_for_decay)
        oh_doubts_add(doubts, "the optimizer has weight decay", OH_WORDS("--weight-decay"));
}

bool oh_job_could_share_gradients(const oh_job *job) {
    return !oh_settings_runtime(&job->source.settings)->is_eager && !job->options.memonger &&
           oh_graph_trains(job->graph);
}

void oh_job_suggest_memonger(const oh_job *job, oh_changes *changes) {
    if (oh_job_could_share_gradients(job))
        oh_changes_add(changes, OH_HARM_NONE, "memonger.share_grad_blobs", OH_WORDS("--memonger"));
}

/* The linear scaling rule: the rate falls with the batch. */
const char *oh_job_describe_batch(const oh_job *job, int64_t batch, oh_arena *arena) {
    if (!oh_graph_trains(job->graph)) return oh_arena_printf(arena, "batch %" PRId64, batch);
    return oh_arena_printf(arena, "batch %" PRId64 ", with %.3g times the learning rate", batch,
                           (double)batch / (double)oh_source_batch(&job->source));
}

const char *oh_job_describe_scale(const oh_job *job, double scale, oh_arena *arena) {
    for (int i = 0; i < job->graph->feeds.count; i++) {
        const oh_feed *feed = &job->graph->feeds.items[i];
        if (!feed->scaled_axes) continue;
        const oh_shape shape = oh_workload_feed_shape(&job->workload, feed, 0, scale);
        const int64_t *side = &shape.dim[feed->image_axis];
        if (feed->scaled_axes == 3)
            return oh_arena_printf(arena, "volumes of %" PRId64 "x%" PRId64 "x%" PRId64, side[0],
                                   side[1], side[2]);
        return oh_arena_printf(arena, "images of %" PRId64 "x%" PRId64, side[0], side[1]);
    }
    return oh_arena_printf(arena, "images %g times as high and wide", scale);
}
