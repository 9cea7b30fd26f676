#include "harness/net/job.h"

#include <stdlib.h>

#include "harness/rewrite/rewrite.h"

/* Unknown arguments are listed with all else that the net lacks, once its inputs are resolved. */
oh_status oh_job_bind(oh_job *job, oh_error *err) {
    return oh_registry_bind(oh_job_registry(job), job->graph, OH_ANY_ARGUMENTS, err);
}

oh_status oh_job_refresh(oh_job *job, oh_error *err) {
    OH_TRY(oh_job_bind(job, err));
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

static oh_settings probe_settings(const oh_job *job, double scale, bool details) {
    oh_settings settings = job->source.settings;
    settings.scale_low = settings.scale_high = scale;
    settings.iterations = 1;
    settings.batch = 0;
    settings.pool = OH_POOL_NONE;
    settings.details = details;
    return settings;
}

static oh_status probe(const oh_job *job, double scale, bool details, oh_trace *trace,
                       oh_error *err) {
    const oh_settings settings = probe_settings(job, scale, details);
    return oh_run(&job->workload, &settings, trace, err);
}

bool oh_job_watch(const oh_job *job, void (*watch)(const oh_call *, void *), void *context) {
    oh_settings settings = probe_settings(job, 1, false);
    settings.watch = watch;
    settings.watch_context = context;
    oh_trace trace;
    oh_error ignored;
    const bool plans = oh_run(&job->workload, &settings, &trace, &ignored) == OH_OK;
    oh_trace_free(&trace);
    return plans;
}

oh_status oh_job_shapes(oh_job *job, oh_trace *trace, oh_error *err) {
    return probe(job, 1, true, trace, err);
}

bool oh_job_plans_at(const oh_job *job, double scale) {
    oh_trace trace;
    oh_error ignored;
    const bool plans = probe(job, scale, false, &trace, &ignored) == OH_OK || trace.too_large;
    oh_trace_free(&trace);
    return plans;
}
