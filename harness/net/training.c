#include <fnmatch.h>
#include <stdlib.h>

#include "harness/net/job.h"
#include "harness/rewrite/rewrite.h"

static bool matches(const char *pattern, const char *name) {
    return !fnmatch(pattern, name, 0) || !fnmatch(pattern, oh_name_without_gpu(name), 0);
}

static oh_status freeze(oh_graph *graph, const char *pattern, oh_error *err) {
    const char *example = "";
    bool found = false;
    for (int i = graph->blobs.count - 1; i >= 0; i--) {
        oh_blob *blob = &graph->blobs.items[i];
        if (blob->kind != OH_KIND_PARAMETER) continue;
        example = blob->name;
        if (matches(pattern, blob->name)) blob->frozen = found = true;
    }
    return found ? OH_OK
                 : oh_fail(err, OH_INVALID,
                           "--freeze '%s' matches no parameter; they have names such as %s",
                           pattern, example);
}

static oh_status find_or_add_losses(oh_job *job, oh_blob_ids *losses, oh_error *err) {
    *losses = oh_find_losses(job->graph);
    const bool at_input = job->options.loss_at == OH_LOSS_AT_INPUT;
    oh_trace shapes;
    const oh_status status = oh_job_shapes(job, &shapes, err);
    const int added =
        status == OH_OK ? oh_add_losses(job->graph, shapes.blobs, at_input, losses) : 0;
    oh_trace_free(&shapes);
    OH_TRY(status);
    if (!losses->count)
        return oh_fail(
            err, OH_INVALID,
            "--train found no loss, and no float output to put one on; add a loss to the net");
    if (added)
        oh_notes_add(&job->source.assumptions,
                     added == losses->count
                         ? "The loss is a cross-entropy on each output, at the %s's size."
                         : "Outputs that lead to none of the net's own losses get a cross-entropy, "
                           "at the %s's size.",
                     at_input ? "input" : "output");
    return oh_job_refresh(job, err);
}

static oh_status scatter(oh_job *job, oh_error *err) {
    oh_trace shapes;
    oh_status status = oh_job_shapes(job, &shapes, err);
    if (status == OH_OK)
        status = oh_data_parallel(job->graph, shapes.blobs, (int)job->options.gpus, err);
    oh_trace_free(&shapes);
    return status;
}

static oh_status derive(oh_job *job, oh_blob_ids *losses, oh_trained_list *trained, oh_error *err) {
    const oh_request *options = &job->options;
    const oh_runtime runtime = job->source.settings.runtime;
    const bool accumulates = options->accumulate > 1;
    OH_TRY(find_or_add_losses(job, losses, err));
    OH_TRY(oh_add_backward(job->graph, losses, (oh_backward_rules){runtime, accumulates}, trained,
                           err));
    if (!trained->count)
        return oh_fail(err, OH_INVALID,
                       "--train: no parameter that trains leads to a loss; freeze less");
    for (int i = 0; i < losses->count; i++) *OH_PUSH(job->graph->outputs) = losses->items[i];
    oh_add_update(job->graph, trained,
                  (oh_update_rules){.runtime = runtime,
                                    .optimizer = options->optimizer,
                                    .accumulates = accumulates,
                                    .keeps_gradients = options->keep_grads,
                                    .forgets_state = options->rebuild_optimizer,
                                    .decays = options->weight_decay});
    if (oh_runtimes[runtime].copies_gradients_for_decay && !options->weight_decay)
        oh_notes_add(&job->source.assumptions, "The optimizer has no weight decay, for which SGD "
                                               "and Adam copy all gradients (--weight-decay).");
    return oh_job_refresh(job, err);
}

static oh_status train(oh_job *job, oh_error *err) {
    oh_blob_ids losses = {0};
    oh_trained_list trained = {0};
    const oh_status status = derive(job, &losses, &trained, err);
    free(losses.items);
    free(trained.items);
    return status;
}

/* Options that would silently do nothing. */
static oh_status refuse_idle_options(const oh_job *job, bool trains_itself, oh_error *err) {
    const oh_request *typed = job->source.request;
    const char *idle = oh_request_gives(typed, "--optimizer") ? "--optimizer"
                       : typed->freezes.count                 ? "--freeze"
                       : typed->accumulate > 1                ? "--accumulate"
                       : oh_request_gives(typed, "--loss-at") ? "--loss-at"
                                                              : NULL;
    if (!idle) return OH_OK;
    return oh_fail(err, OH_INVALID,
                   trains_itself ? "%s needs a forward net, and this one has its own backward pass"
                                 : "%s needs --train",
                   idle);
}

oh_status oh_job_add_training(oh_job *job, oh_error *err) {
    const oh_request *options = &job->options;
    oh_graph *graph = job->graph;
    const bool trains_itself = oh_graph_trains(graph),
               torch = oh_settings_runtime(&job->source.settings)->is_eager;
    const bool derives = options->train && !options->infer && !trains_itself;
    const bool replicates = options->gpus > 0 && options->gpus != oh_graph_gpu_count(graph);
    if (trains_itself && options->infer)
        return oh_fail(err, OH_INVALID,
                       "this is a training net; for --infer give the config as NET");
    if (!derives) OH_TRY(refuse_idle_options(job, trains_itself, err));
    for (int i = 0; derives && i < options->freezes.count; i++)
        OH_TRY(freeze(graph, options->freezes.items[i], err));
    if (derives && job->rules->before_training) job->rules->before_training(job);
    job->derives_training = derives;
    job->has_replicas |= replicates;
    const bool scatters = replicates && torch && !trains_itself;
    if (scatters) {
        OH_TRY(scatter(job, err));
        OH_TRY(oh_job_refresh(job, err));
        oh_notes_add(&job->source.assumptions,
                     "The GPUs work as in DataParallel: GPU 0 also holds the "
                     "whole batch, all outputs, the loss and the optimizer.");
    }
    if (derives) OH_TRY(train(job, err));
    if (options->memonger && !torch) oh_share_gradients(graph, false);
    OH_TRY(oh_job_refresh(job, err));
    if (replicates && !scatters)
        OH_TRY(oh_replicate(graph, (int)options->gpus, job->uses_nccl, err));
    return oh_job_refresh(job, err);
}
