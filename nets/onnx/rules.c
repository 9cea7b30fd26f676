#include "nets/onnx/onnx.h"
#include "nets/onnx/torch.h"

static oh_status adopt(oh_job *job, oh_error *err) {
    (void)err;
    oh_onnx_find_weights(job);
    oh_onnx_repair_weights(job);
    return OH_OK;
}

static oh_status undo_export(oh_job *job, oh_error *err) {
    if (!oh_settings_runtime(&job->source.settings)->is_eager) return OH_OK;
    oh_trace shapes;
    const oh_status status = oh_job_shapes(job, &shapes, err);
    const oh_torch_rules rules = {.fuses_attention = job->options.attention == OH_ATTENTION_FUSED,
                                  .trains = job->options.train && !job->options.infer};
    if (status == OH_OK)
        job->has_attention =
            oh_torch_restore(job->graph, shapes.blobs, rules, &job->source.assumptions);
    oh_trace_free(&shapes);
    return status == OH_OK ? oh_job_refresh(job, err) : status;
}

static void suggest(const oh_job *job, oh_changes *changes) {
    if (job->has_attention && job->options.attention != OH_ATTENTION_FUSED)
        oh_changes_add(changes, OH_HARM_NONE, "use F.scaled_dot_product_attention",
                       OH_WORDS("--attention", "fused"));
    oh_job_suggest_memonger(job, changes);
}

const oh_net_rules oh_onnx_rules = {
    .runtime = OH_PYTORCH,
    .adopt = adopt,
    .restore = undo_export,
    .before_training = oh_onnx_warn_of_folded_norms,
    .suggest = suggest,
};
