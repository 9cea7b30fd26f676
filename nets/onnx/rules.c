#include "nets/onnx/onnx.h"
#include "nets/onnx/torch.h"

static oh_status adopt(oh_job *job, oh_error *err) {
    (void)err;
    oh_onnx_find_weights(job);
    oh_onnx_repair_weights(job);
    oh_onnx_repair_casts(job->graph);
    return OH_OK;
}

/* An Attention operator was scaled_dot_product_attention, so it is fused unless the user says no.
 */
static void obey_attention_option(oh_job *job) {
    if (!oh_request_gives(&job->options, "--attention")) return;
    for (int at = 0; at < job->graph->nodes.count; at++) {
        oh_node *node = job->graph->nodes.items[at];
        if (!oh_equal(node->type, "Attention")) continue;
        job->has_attention = true;
        if (job->options.attention == OH_ATTENTION_MATH)
            oh_node_set_int(job->graph, node, "keeps_scores", 1);
    }
}

static oh_status undo_export(oh_job *job, oh_error *err) {
    OH_TRY(oh_onnx_spell_out_soft_labels(job, err));
    oh_onnx_warn_of_fixed_batch(job);
    if (!oh_settings_runtime(&job->source.settings)->is_eager) return OH_OK;
    oh_trace shapes;
    const oh_status status = oh_job_shapes(job, &shapes, err);
    const oh_torch_rules rules = {.fuses_attention = job->options.attention == OH_ATTENTION_FUSED,
                                  .works_in_place = !job->options.no_in_place,
                                  .trains = job->options.train && !job->options.infer};
    if (status == OH_OK && rules.trains) oh_onnx_inline_branches(job, shapes.blobs);
    if (status == OH_OK)
        job->has_attention =
            oh_torch_restore(job->graph, shapes.blobs, rules, &job->source.assumptions);
    oh_trace_free(&shapes);
    obey_attention_option(job);
    return status == OH_OK ? oh_job_refresh(job, err) : status;
}

static void suggest(const oh_job *job, oh_changes *changes) {
    if (job->has_attention && job->options.attention != OH_ATTENTION_FUSED)
        oh_changes_add(changes, OH_HARM_NONE, "use F.scaled_dot_product_attention",
                       OH_WORDS("--attention", "fused"));
    oh_job_suggest_memonger(job, changes);
}

static void doubt(const oh_job *job, oh_doubts *doubts) {
    bool works_in_place = false;
    for (int at = 0; at < job->graph->nodes.count; at++) {
        const unsigned flags = job->graph->nodes.items[at]->flags;
        works_in_place |= (flags & OH_NODE_IN_PLACE) && !(flags & OH_NODE_BACKWARD);
    }
    if (works_in_place)
        oh_doubts_add(doubts, "the model has no inplace=True or +=", OH_WORDS("--no-in-place"));
}

const oh_net_rules oh_onnx_rules = {
    .runtime = OH_PYTORCH,
    .adopt = adopt,
    .restore = undo_export,
    .before_training = oh_onnx_warn_of_folded_norms,
    .suggest = suggest,
    .doubt = doubt,
};
