/* A job behind the interface of a source. */
#include <stdlib.h>

#include "harness/bundle/bundle.h"
#include "harness/format/redact.h"
#include "harness/net/shrink.h"

static const oh_job *job_of(const oh_source *source) {
    return (const oh_job *)source;
}

static oh_status run(oh_source *source, const oh_target *target, const oh_settings *settings,
                     oh_trace *trace, oh_error *err) {
    oh_job *job = (oh_job *)source;
    *trace = (oh_trace){0};
    if (job->options.shrink && !job->unshrunk && oh_job_adopt_shrunk(job, target, err) != OH_OK)
        return oh_wrap(err, OH_INVALID, "%s", source->name);
    const oh_status status = oh_job_run(job, target, settings, trace, err);
    if (status == OH_INVALID && job->fixed_batch && settings->batch && !trace->too_large &&
        settings->batch != job->workload.batch)
        oh_error_prefix(
            err,
            "it was exported for batch %" PRId64
            " alone. Export it with torch.onnx.export(model, x, "
            "'model.onnx', input_names=['input'], dynamic_axes={'input': {0: 'batch'}})",
            job->workload.batch);
    return status == OH_OK ? OH_OK : oh_wrap(err, status, "%s", source->name);
}

static void close_job(oh_source *source) {
    oh_job *job = (oh_job *)source;
    oh_request_free(&job->options);
    oh_first_gpu_free(&job->first_gpu);
    oh_graph_free(job->graph);
    oh_graph_free(job->unshrunk);
    oh_registry_free(&job->registry);
    oh_config_free(&job->config);
    free(job->extras.options.items);
    free(job->given);
    free(job->given_shapes.items);
}

static void suggest(const oh_source *source, oh_changes *changes) {
    const oh_job *job = job_of(source);
    oh_job_suggest(job, changes);
    if (job->rules->suggest) job->rules->suggest(job, changes);
}

static void doubt(const oh_source *source, oh_doubts *doubts) {
    const oh_job *job = job_of(source);
    if (job->is_bundled && !job->from_config) return;
    oh_job_doubt(job, doubts);
    if (job->rules->doubt) job->rules->doubt(job, doubts);
}

static const char *describe_batch(const oh_source *source, int64_t batch, oh_arena *arena) {
    const oh_job *job = job_of(source);
    return job->rules->describe_batch ? job->rules->describe_batch(job, batch, arena)
                                      : oh_job_describe_batch(job, batch, arena);
}

static const char *describe_scale(const oh_source *source, double scale, oh_arena *arena) {
    const oh_job *job = job_of(source);
    return job->rules->describe_scale ? job->rules->describe_scale(job, scale, arena)
                                      : oh_job_describe_scale(job, scale, arena);
}

static void list_input_sizes(const oh_source *source, oh_input_sizes *sizes, oh_arena *arena) {
    const oh_job *job = job_of(source);
    if (job->rules->list_input_sizes) job->rules->list_input_sizes(job, sizes, arena);
}

static oh_status save(oh_source *source, const char *path, oh_text *out, oh_error *err) {
    return oh_job_save((oh_job *)source, path, out, err);
}

/* The bundle's net is the one that was loaded, with the options that lead to the one that ran. */
static oh_status pack_net(const oh_source *source, oh_member *net, oh_error *err) {
    oh_source *loaded = NULL;
    oh_status status = oh_source_open(source->context, source->request, OH_TO_SAVE, &loaded, err);
    if (status == OH_OK) {
        oh_redact(oh_job_of(loaded)->graph);
        status = save(loaded, net->name, &net->content, err);
    }
    oh_source_close(loaded);
    return status;
}

static oh_status pack(const oh_answer *answer, const oh_words *limit, oh_members *members,
                      oh_error *err) {
    const oh_source *source = answer->source;
    oh_member *net = OH_PUSH(*members);
    net->name = OH_BUNDLE_NET;
    OH_TRY(pack_net(source, net, err));
    if (!answer->run.failure.happened) return OH_OK;
    oh_member *repro = OH_PUSH(*members);
    repro->name = "repro.pbtxt";
    oh_write_repro(job_of(source), answer, limit, &repro->content);
    return OH_OK;
}

static const oh_source_type net_type = {
    .noun = "a net",
    .options = {OH_ABOUT_NET | OH_ABOUT_LIMIT | OH_ABOUT_DEVICE | OH_ABOUT_FILES},
    .run = run,
    .close = close_job,
    .suggest = suggest,
    .doubt = doubt,
    .describe_batch = describe_batch,
    .describe_scale = describe_scale,
    .list_input_sizes = list_input_sizes,
    .save = save,
    .pack = pack,
};

oh_job *oh_job_new(const oh_opening *opening) {
    oh_job *job = oh_source_new(opening, &net_type, sizeof *job);
    job->purpose = opening->purpose;
    job->graph = oh_graph_new();
    job->extras.config = &job->config;
    return job;
}

oh_job *oh_job_of(oh_source *source) {
    return source->type == &net_type ? (oh_job *)source : NULL;
}
