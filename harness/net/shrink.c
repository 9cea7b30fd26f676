#include "harness/net/shrink.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

static bool is_eager(const oh_job *job) {
    return oh_settings_runtime(&job->source.settings)->is_eager;
}

bool oh_job_can_shrink(const oh_job *job) {
    if (!is_eager(job)) return job->graph->opset == OH_CAFFE2_OPSET;
    return job->graph->opset != OH_CAFFE2_OPSET && oh_graph_trains(job->graph) &&
           !oh_settings_runtime(&job->source.settings)->upgrade;
}

static oh_status mark_kept(const oh_graph *graph, const char *pattern, bool *wanted,
                           oh_error *err) {
    bool found = false;
    for (int blob = 0; blob < graph->blobs.count; blob++) {
        const char *name = oh_graph_name(graph, blob);
        /* A name may have brackets of its own. */
        if (oh_equal(pattern, name) || oh_equal(pattern, oh_name_without_gpu(name)) ||
            !fnmatch(pattern, name, 0) || !fnmatch(pattern, oh_name_without_gpu(name), 0))
            wanted[blob] = found = true;
    }
    if (found) return OH_OK;
    return oh_fail(err, OH_INVALID, "--keep '%s' matches no blob; they have names such as %s",
                   pattern, oh_node_output_name(graph, graph->nodes.items[graph->nodes.count / 4]));
}

oh_status oh_job_shrink(const oh_job *job, const oh_target *target, oh_shrunk *shrunk,
                        oh_error *err) {
    const oh_graph *graph = job->graph;
    *shrunk = (oh_shrunk){0};
    if (!target->limited)
        return oh_fail(err, OH_INVALID, "name what the net must fit, with --card or --memory");
    if (!oh_job_can_shrink(job))
        return oh_fail(err, OH_INVALID,
                       "--shrink is for Caffe2's nets, and for ONNX models with --train under "
                       "today's PyTorch; leave it out");
    bool *wanted = oh_alloc((size_t)graph->blobs.count, sizeof *wanted);
    for (int i = 0; i < graph->outputs.count; i++) wanted[graph->outputs.items[i]] = true;
    oh_status status = OH_OK;
    for (int i = 0; i < job->options.keeps.count && status == OH_OK; i++)
        status = mark_kept(graph, job->options.keeps.items[i], wanted, err);
    const int64_t taken = target->context + target->others;
    oh_shrink_task task = {.workload = &job->workload,
                           .settings = oh_target_settings(target, &job->source.settings),
                           .registry = oh_job_registry(job),
                           .wanted = wanted,
                           .goal_bytes = oh_roomy_bytes(target->capacity) - taken,
                           .most_bytes = target->capacity - taken};
    task.settings.free_dead = false; /* the net must hold its own Free operators */
    task.settings.usual_draws = true;
    if (status == OH_OK)
        status = is_eager(job) ? oh_checkpoint_modules(&task, shrunk, err)
                               : oh_shrink(&task, shrunk, err);
    free(wanted);
    return status;
}

static const char *describe(const oh_shrunk *shrunk, oh_arena *arena) {
    const char *price = shrunk->recomputed
                            ? oh_arena_printf(arena, "%.0f%% of a forward pass extra",
                                              ceil(100 * shrunk->extra_compute))
                            : "no extra compute";
    if (!shrunk->modules)
        return oh_arena_printf(arena, "`ophunt shrink` writes that net; %s", price);
    if (!*shrunk->modules) return "no module is worth a checkpoint";
    return oh_arena_printf(arena, "torch.utils.checkpoint on %s; %s", shrunk->modules, price);
}

oh_status oh_job_adopt_shrunk(oh_job *job, const oh_target *target, oh_error *err) {
    oh_shrunk shrunk;
    const oh_status status = oh_job_shrink(job, target, &shrunk, err);
    if (status != OH_OK) {
        oh_graph_free(shrunk.graph);
        return status;
    }
    job->unshrunk = job->graph;
    job->has_replicas = false; /* the GPUs may now differ */
    job->workload.graph = job->graph = shrunk.graph;
    job->source.change_made = describe(&shrunk, &job->source.arena);
    oh_notes_add(&job->source.assumptions, "With --shrink: %s.", job->source.change_made);
    return oh_job_refresh(job, err);
}
