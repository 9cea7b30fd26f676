/* Which run answers a question about a job. */
#include "harness/net/job.h"

static oh_status run_first_gpu(oh_job *job, const oh_settings *settings, oh_trace *trace,
                               oh_error *err) {
    if (!job->tried_first_gpu) job->first_gpu = oh_first_gpu_of(&job->workload);
    job->tried_first_gpu = true;
    const oh_first_gpu *first = &job->first_gpu;
    if (!first->workload.graph) return oh_run(&job->workload, settings, trace, err);
    const oh_status status = oh_run(&first->workload, settings, trace, err);
    oh_failure *failure = &trace->failure;
    if (failure->happened && !failure->at_input)
        failure->op =
            (failure->in_init ? &first->init_positions : &first->positions)->items[failure->op];
    return status;
}

static oh_status run_once(oh_job *job, const oh_settings *settings, oh_trace *trace,
                          oh_error *err) {
    if (job->has_replicas && !settings->details) return run_first_gpu(job, settings, trace, err);
    return oh_run(&job->workload, settings, trace, err);
}

/* Near the limit, whether a caching allocator fails depends on the order of the scales. The usual
 * order decides, so that there is one verdict; the user's own is shown where it agrees. */
static oh_status run_range(oh_job *job, const oh_target *target, const oh_settings *settings,
                           oh_trace *trace, oh_error *err) {
    oh_settings usual = *settings;
    usual.usual_draws = true;
    OH_TRY(run_once(job, &usual, trace, err));
    const bool is_shown = settings->details && (settings->limit != OH_NO_LIMIT || !target->limited);
    if (!is_shown || (!settings->seed && !settings->iterations)) return OH_OK;
    oh_trace own;
    const oh_status status = run_once(job, settings, &own, err);
    if (status != OH_OK || own.failure.happened == trace->failure.happened) {
        oh_trace_free(trace);
        *trace = own;
        return status;
    }
    oh_notes_add(
        own.failure.happened ? &trace->warnings : &trace->assumptions,
        "The order of the scales decides: those of your --seed and --iters %s. The figures "
        "are for the usual order.",
        own.failure.happened ? "run out of memory" : "happen to pass");
    oh_trace_free(&own);
    return OH_OK;
}

oh_status oh_job_run(oh_job *job, const oh_target *target, const oh_settings *settings,
                     oh_trace *trace, oh_error *err) {
    const oh_status status =
        oh_settings_are_real(settings)     ? oh_run(&job->workload, settings, trace, err)
        : oh_settings_vary_scale(settings) ? run_range(job, target, settings, trace, err)
                                           : run_once(job, settings, trace, err);
    if (status == OH_OK && settings->details && !oh_run_stopped(trace))
        oh_config_warn_of_unused(&job->config, &trace->warnings);
    return status;
}
