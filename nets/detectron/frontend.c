#include "nets/detectron/config.h"
#include "nets/detectron/detectron.h"
#include "nets/load.h"

static bool recognises(const oh_opening *opening) {
    return opening->has_format && opening->format == OH_YAML;
}

static oh_status open_config(const oh_opening *opening, oh_source **source, oh_error *err) {
    oh_job *job = oh_job_new(opening);
    *source = &job->source;
    oh_status status = oh_yaml_read(opening->text, &job->config, &job->source.warnings, err);
    if (status == OH_OK) status = oh_detectron_load(job, err);
    if (status != OH_OK) return oh_wrap(err, status, "%s", opening->name);
    OH_TRY(oh_refuse_companions(job, err));
    return oh_finish_loading(job, err);
}

extern const oh_op oh_op_dequeue_blobs, oh_op_python, oh_op_sample_as, oh_op_sample_as_gradient;

static const oh_op *const operators[] = {&oh_op_dequeue_blobs, &oh_op_python, &oh_op_sample_as,
                                         &oh_op_sample_as_gradient, NULL};

const oh_frontend oh_detectron_frontend = {
    .recognises = recognises, .open = open_config, .operators = operators};
