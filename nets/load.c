#include "nets/load.h"

#include "nets/detectron/adopt.h"
#include "nets/detectron/detectron.h"
#include "nets/onnx/onnx.h"

static const oh_net_rules caffe2_rules = {.runtime = OH_CAFFE2, .suggest = oh_job_suggest_memonger};

oh_status oh_refuse_companions(const oh_job *job, oh_error *err) {
    const oh_request *request = job->source.request;
    if (request->operands.count == 1 && !request->config) return OH_OK;
    return oh_fail(err, OH_INVALID, "%s: INIT and --config go with a NetDef only",
                   job->source.name);
}

oh_status oh_finish_loading(oh_job *job, oh_error *err) {
    if (oh_detectron_is_net(job->graph)) return oh_job_prepare(job, &oh_detectron_rules, err);
    if (job->source.request->sets.count || job->source.request->config)
        return oh_fail(err, OH_INVALID,
                       "%s: --config and --set are for Detectron's nets, and this is none",
                       job->source.name);
    return oh_job_prepare(
        job, job->graph->opset == OH_CAFFE2_OPSET ? &caffe2_rules : &oh_onnx_rules, err);
}
