/* From a net as it was loaded to one that is ready to run. */
#include <stdlib.h>

#include "harness/net/job.h"

enum {
    LARGEST_STRIDE = 128,
    MOST_ACCUMULATED = 16, /* in a prediction: further iterations of a cycle repeat these */
};

/* Of the first image, among the inputs, the outputs that --input gives, or those of a reader; 0 if
 * there is none. */
static int64_t first_side(const oh_job *job) {
    const int feeds = job->graph->feeds.count;
    for (int i = 0; i < feeds + job->given_shapes.count; i++) {
        const oh_feed *feed =
            i < feeds ? &job->graph->feeds.items[i] : job->given_shapes.items[i - feeds];
        if (feed->scaled_axes) return feed->value.shape.dim[feed->image_axis];
    }
    for (int at = 0; at < job->graph->nodes.count; at++)
        if (oh_reader_side(job->graph->nodes.items[at]) > 0)
            return oh_reader_side(job->graph->nodes.items[at]);
    return 0;
}

/* The smallest power of two whose multiples the net accepts. Of two neighbouring multiples one is
 * odd, so a net that needs a larger stride fails at it. A net of fixed size fails at twice it. */
static void find_stride(oh_job *job) {
    const int64_t side = first_side(job);
    int64_t *stride = &job->workload.stride;
    if (side < 1 || !oh_job_plans_at(job, 1)) return;
    for (; *stride <= LARGEST_STRIDE; *stride *= 2) {
        const double step = (double)*stride / (double)side;
        const double first = (double)oh_round_up(side + 1, *stride) / (double)side;
        if (oh_job_plans_at(job, first) && oh_job_plans_at(job, first + step) &&
            oh_job_plans_at(job, 2))
            return;
    }
    *stride = 1;
    job->source.has_images = false;
}

static oh_status choose_settings(oh_job *job, oh_error *err) {
    const oh_request *options = &job->options;
    oh_settings *s = &job->source.settings;
    *s = oh_default_settings();
    s->runtime = oh_request_gives(options, "--runtime") ? options->runtime : job->rules->runtime;
    const bool has_pool = oh_request_gives(options, "--pool");
    if (oh_settings_runtime(s)->is_eager && (has_pool || options->memonger))
        return oh_fail(err, OH_INVALID, "--pool and --memonger are Caffe2's; add --runtime caffe2");
    if (options->all_iterations)
        return oh_fail(err, OH_INVALID,
                       "--iters all is for programs, as a net has no end; give a number");
    s->timed = options->time && (options->cpu || options->gpu);
    if (s->timed && options->iterations == 1)
        return oh_fail(err, OH_INVALID,
                       "--time warms up in the first iteration; give --iters 2 or more");
    s->pool = has_pool ? options->pool : oh_settings_runtime(s)->pool;
    s->free_dead = options->free_dead;
    s->cudnn = !options->no_cudnn;
    s->cudnn_benchmark = options->cudnn_benchmark;
    s->workspace_limit = options->workspace;
    s->batch = oh_max(options->batch, 0);
    s->iterations = (int)oh_max(options->iterations, 0);
    s->seed = (uint64_t)oh_max(options->seed, 0);
    s->accumulate = options->infer ? 1 : (int)oh_max(options->accumulate, 1);
    if (!s->iterations) s->accumulate = (int)oh_min(s->accumulate, MOST_ACCUMULATED);
    if (options->scale_low > 0)
        s->scale_low = options->scale_low, s->scale_high = options->scale_high;
    return OH_OK;
}

static oh_status check_resizing(const oh_job *job, oh_error *err) {
    if (job->source.settings.batch && !job->source.has_batch)
        return oh_fail(err, OH_INVALID, "--batch: no input has a batch axis; use --input");
    if ((job->source.settings.scale_low != 1 || job->source.settings.scale_high != 1) &&
        !job->source.has_images)
        return oh_fail(err, OH_INVALID,
                       "--scale: the net takes no image, or one of a fixed size; leave it out");
    return OH_OK;
}

static void warn_of_idle_options(oh_job *job) {
    const oh_runtime_rules *runtime = oh_settings_runtime(&job->source.settings);
    const bool is_export = job->graph->opset != OH_CAFFE2_OPSET && runtime->is_eager;
    const struct {
        const char *option;
        bool applies;
        const char *use;
    } options[] = {
        {"--keep-grads", job->derives_training && runtime->is_eager, "--train under PyTorch"},
        {"--rebuild-optimizer", job->derives_training && runtime->is_eager,
         "--train under PyTorch"},
        {"--weight-decay", job->derives_training, "--train on a forward net"},
        {"--memonger", oh_graph_trains(job->graph), "training"},
        {"--free-dead", !runtime->is_eager, "Caffe2, as PyTorch always frees dead tensors"},
        {"--attention", job->has_attention, "an ONNX model in which attention is recognised"},
        {"--no-in-place", is_export, "an ONNX model under PyTorch"},
    };
    for (int i = 0; i < OH_COUNT(options); i++)
        if (!options[i].applies && oh_request_gives(job->source.request, options[i].option))
            oh_notes_add(&job->source.warnings, "%s changes nothing here; it is for %s.",
                         options[i].option, options[i].use);
}

static oh_status prepare(oh_job *job, oh_error *err) {
    const oh_request *options = &job->options;
    const oh_net_rules *rules = job->rules;
    oh_graph *graph = job->graph;
    OH_TRY(choose_settings(job, err));
    job->workload = (oh_workload){
        .graph = graph, .config = &job->config, .main_input = rules->main_input, .stride = 1};
    OH_TRY(oh_job_add_likenesses(job, err));
    if (rules->adopt) OH_TRY(rules->adopt(job, err));
    OH_TRY(oh_job_bind(job, err));
    const bool resizable = job->purpose == OH_TO_RESIZE, scaled = options->scale_low > 0;
    if (resizable || scaled || options->batch > 0 || options->inputs.count || options->train ||
        options->data)
        oh_hoist_fills(graph);
    if (!graph->nodes.count)
        return oh_fail(err, OH_INVALID, "it only fills blobs; give the net that uses them");
    const oh_node *last = graph->nodes.items[graph->nodes.count - 1];
    if (!graph->outputs.count && last->output_count && last->outputs[0] != OH_NO_BLOB)
        *OH_PUSH(graph->outputs) = last->outputs[0];
    OH_TRY(oh_job_resolve_inputs(job, err));
    if (job->source.settings.input.rank) job->workload.batch = job->source.settings.input.dim[0];
    if (!job->workload.batch) job->workload.batch = 1;
    OH_TRY(oh_job_refresh(job, err));
    if (rules->restore) OH_TRY(rules->restore(job, err));
    const bool other_batch = options->batch > 0 && options->batch != job->workload.batch;
    if ((resizable || other_batch) && graph->opset == OH_CAFFE2_OPSET && !rules->main_input)
        oh_job_free_spelled_batch(job);
    if ((resizable || scaled) && job->source.has_images && !rules->main_input) find_stride(job);
    OH_TRY(check_resizing(job, err));
    OH_TRY(oh_job_add_training(job, err));
    warn_of_idle_options(job);
    return OH_OK;
}

/* A file may describe its net, but not choose devices or other files. */
static oh_status complete_options(oh_job *job, oh_error *err) {
    oh_request own;
    oh_words defaults = {0};
    oh_status status =
        oh_request_parse(job->extras.options.items, job->extras.options.count, &own, err);
    oh_request_select(&own, OH_ABOUT_NET, &defaults);
    if (status == OH_OK)
        status = oh_request_extend(job->source.request, &defaults, NULL, &job->options, err);
    oh_request_free(&own);
    free(defaults.items);
    return status;
}

oh_status oh_job_prepare(oh_job *job, const oh_net_rules *rules, oh_error *err) {
    job->rules = rules;
    oh_status status = complete_options(job, err);
    if (status == OH_OK && job->purpose != OH_TO_SAVE) status = prepare(job, err);
    job->source.batch = job->workload.batch;
    job->source.gpu_count = oh_graph_gpu_count(job->graph);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "%s", job->source.name);
}
