#include "harness/session/job.h"

#include <stdlib.h>

#include "harness/rewrite/rewrite.h"
#include "harness/rewrite/torch.h"
#include "ops/detect/detectron_net.h"
#include "ops/registry.h"

enum {
    LARGEST_STRIDE = 128,
    MOST_ACCUMULATED = 16, /* in a prediction: further iterations of a cycle repeat these */
};

static oh_status bind(oh_job *job, oh_error *err) {
    oh_text ignored = {0};
    for (int i = 0; i < job->options.ignored_args.count; i++)
        oh_text_printf(&ignored, "%s ", job->options.ignored_args.items[i]);
    const oh_status status = oh_registry_bind(job->graph, ignored.bytes, err);
    oh_text_free(&ignored);
    return status;
}

oh_status oh_job_refresh(oh_job *job, oh_error *err) {
    OH_TRY(bind(job, err));
    oh_assign_roles(job->graph);
    if (!job->given_shapes.count) return OH_OK;
    free(job->given);
    const oh_graph *graph = job->graph;
    job->workload.given = job->given = oh_alloc((size_t)graph->blobs.count, sizeof *job->given);
    oh_map by_name = {0}; /* so that the copies that --gpus makes get them too */
    for (int i = 0; i < job->given_shapes.count; i++)
        oh_map_put(&by_name,
                   oh_name_without_gpu(oh_graph_name(graph, job->given_shapes.items[i]->blob)), i);
    for (int blob = 0; blob < graph->blobs.count; blob++) {
        const int found = oh_map_get(&by_name, oh_name_without_gpu(oh_graph_name(graph, blob)));
        if (found >= 0) job->given[blob] = job->given_shapes.items[found];
    }
    for (int i = 0; i < job->given_shapes.count; i++)
        job->given[job->given_shapes.items[i]->blob] = job->given_shapes.items[i];
    oh_map_free(&by_name);
    return OH_OK;
}

static oh_status probe(const oh_job *job, double scale, bool details, oh_trace *trace,
                       oh_error *err) {
    oh_settings settings = job->settings;
    settings.scale_low = settings.scale_high = scale;
    settings.iterations = 1;
    settings.batch = 0;
    settings.pool = OH_POOL_NONE;
    settings.details = details;
    return oh_run(&job->workload, &settings, trace, err);
}

oh_status oh_job_shapes(oh_job *job, oh_trace *trace, oh_error *err) {
    return probe(job, 1, true, trace, err);
}

static bool plans_at(const oh_job *job, double scale) {
    oh_trace trace;
    oh_error ignored;
    const bool plans = probe(job, scale, false, &trace, &ignored) == OH_OK || trace.too_large;
    oh_trace_free(&trace);
    return plans;
}

/* The smallest power of two whose multiples the net accepts. Of two neighbouring multiples one is
 * odd, so a net that needs a larger stride fails at it. A net of fixed size fails at twice it. */
static void find_stride(oh_job *job) {
    int64_t side = 0;
    for (int i = job->graph->feeds.count - 1; i >= 0; i--) {
        const oh_feed *feed = &job->graph->feeds.items[i];
        if (feed->image_axis) side = feed->value.shape.dim[feed->image_axis];
    }
    int64_t *stride = &job->workload.stride;
    if (side < 1 || !plans_at(job, 1)) return;
    for (; *stride <= LARGEST_STRIDE; *stride *= 2) {
        const double step = (double)*stride / (double)side;
        const double first = (double)oh_round_up(side + 1, *stride) / (double)side;
        if (plans_at(job, first) && plans_at(job, first + step) && plans_at(job, 2)) return;
    }
    *stride = 1;
    job->has_images = false;
}

static oh_status choose_settings(oh_job *job, oh_error *err) {
    const oh_options *options = &job->options;
    oh_settings *s = &job->settings;
    *s = oh_default_settings();
    s->runtime = job->graph->opset == OH_CAFFE2_OPSET ? OH_CAFFE2 : OH_PYTORCH;
    if (options->runtime >= 0) s->runtime = (oh_runtime)options->runtime;
    if (s->runtime != OH_CAFFE2 && (options->pool >= 0 || options->memonger))
        return oh_fail(err, OH_INVALID, "--pool and --memonger are Caffe2's; add --runtime caffe2");
    s->pool = options->pool >= 0 ? (oh_pool_kind)options->pool : oh_runtime_pool(s->runtime);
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

/* Inference holds no momentum, though its user has only the training run's init net. */
static void drop_momentum(oh_graph *graph) {
    int kept = 0;
    for (int at = 0; at < graph->init.count; at++)
        if (!oh_ends_with(oh_node_output_name(graph, graph->init.items[at]), "_momentum") &&
            graph->init.items[at]->gpu <= 0)
            graph->init.items[kept++] = graph->init.items[at];
    graph->init.count = kept;
}

static oh_status adopt_detectron(oh_job *job, oh_error *err) {
    oh_config *config = &job->config;
    OH_TRY(oh_detectron_adopt_net(job->graph, config, job->from_config ? NULL : &job->assumptions,
                                  err));
    if (oh_config_bool(config, "OPHUNT.INFERENCE") && !job->from_config) drop_momentum(job->graph);
    job->workload.batch = oh_detectron_images(config, 1).count;
    if (oh_config_bool(config, "FPN.FPN_ON"))
        job->workload.stride = oh_config_int(config, "FPN.COARSEST_STRIDE");
    job->has_batch = job->has_images = true;
    return OH_OK;
}

static oh_status check_resizing(const oh_job *job, oh_error *err) {
    if (job->settings.batch && !job->has_batch)
        return oh_fail(err, OH_INVALID, "--batch: no input has a batch axis; use --input");
    if ((job->settings.scale_low != 1 || job->settings.scale_high != 1) && !job->has_images)
        return oh_fail(err, OH_INVALID,
                       "--scale: the net takes no image, or one of a fixed size; leave it out");
    return OH_OK;
}

static oh_status undo_export(oh_job *job, oh_error *err) {
    oh_trace shapes;
    oh_status status = oh_job_shapes(job, &shapes, err);
    const oh_torch_rules rules = {job->options.attention == 1,
                                  job->options.train && !job->options.infer};
    if (status == OH_OK)
        job->has_attention = oh_torch_restore(job->graph, shapes.blobs, rules, &job->assumptions);
    oh_trace_free(&shapes);
    return status == OH_OK ? oh_job_refresh(job, err) : status;
}

static oh_status prepare(oh_job *job, bool resizable, oh_error *err) {
    const oh_options *options = &job->options;
    oh_graph *graph = job->graph;
    OH_TRY(choose_settings(job, err));
    job->workload =
        (oh_workload){graph, &job->config, .detectron = oh_detectron_is_net(graph), .stride = 1};
    if (job->workload.detectron)
        OH_TRY(adopt_detectron(job, err));
    else if (job->typed->sets.count || job->typed->config)
        return oh_fail(err, OH_INVALID,
                       "--config and --set are for Detectron's nets, and this is none");
    const bool onnx = graph->opset != OH_CAFFE2_OPSET, scaled = options->scale_low > 0;
    if (onnx) oh_job_find_weights(job);
    OH_TRY(bind(job, err));
    if (resizable || scaled || options->batch > 0 || options->inputs.count || options->train ||
        options->data)
        oh_hoist_fills(graph);
    if (!graph->nodes.count)
        return oh_fail(err, OH_INVALID, "it only fills blobs; give the net that uses them");
    const oh_node *last = graph->nodes.items[graph->nodes.count - 1];
    if (!graph->outputs.count && last->output_count && last->outputs[0] != OH_NO_BLOB)
        *OH_PUSH(graph->outputs) = last->outputs[0];
    OH_TRY(oh_job_resolve_inputs(job, err));
    if (job->workload.detectron_data.rank)
        job->workload.batch = job->workload.detectron_data.dim[0];
    if (!job->workload.batch) job->workload.batch = 1;
    OH_TRY(oh_job_refresh(job, err));
    if ((resizable || scaled) && job->has_images && !job->workload.detectron) find_stride(job);
    OH_TRY(check_resizing(job, err));
    if (onnx && job->settings.runtime != OH_CAFFE2) OH_TRY(undo_export(job, err));
    return oh_job_add_training(job, err);
}

oh_status oh_job_open(oh_job *job, oh_files *files, const oh_options *typed, bool resizable,
                      oh_error *err) {
    OH_TRY(oh_job_load(job, files, typed, err));
    const oh_status status = prepare(job, resizable, err);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "%s", job->net);
}

oh_status oh_job_run(const oh_job *job, const oh_settings *settings, oh_trace *trace,
                     oh_error *err) {
    const oh_status status = oh_run(&job->workload, settings, trace, err);
    if (status == OH_INVALID && job->fixed_batch && settings->batch && !trace->too_large &&
        settings->batch != job->workload.batch)
        oh_error_prefix(
            err,
            "it was exported for batch %" PRId64
            " alone. Export it with torch.onnx.export(model, x, "
            "'model.onnx', input_names=['input'], dynamic_axes={'input': {0: 'batch'}})",
            job->workload.batch);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "%s", job->net);
}

void oh_job_free(oh_job *job) {
    oh_options_free(&job->options);
    oh_graph_free(job->graph);
    oh_config_free(&job->config);
    free(job->extras.options.items);
    free(job->given);
    free(job->given_shapes.items);
    oh_notes_free(&job->used);
    oh_notes_free(&job->warnings);
    oh_notes_free(&job->assumptions);
    *job = (oh_job){0};
}
