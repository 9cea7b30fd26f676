/* What an export has lost, where the file shows that it has. */
#include <stdlib.h>

#include "harness/graph/liveness.h"
#include "nets/onnx/onnx.h"

enum { PROBED_BATCH = 16 }; /* above the examples that people export with */

/* The newer exporter says so; the older one leaves a bias with a made-up name. */
static bool has_folded_norm(const oh_graph *graph, const oh_node *node) {
    return oh_node_arg(node, OH_FOLDED_NORM) ||
           (oh_equal(node->type, "Conv") && node->input_count > 2 &&
            oh_starts_with(oh_graph_name(graph, node->inputs[2]), "onnx::Conv"));
}

/* Other tools name the bias as they please, but leave no convolution without one. */
static bool all_norms_seem_folded(const oh_graph *graph) {
    bool renamed = false;
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (oh_equal(node->type, "BatchNormalization")) return false;
        if (!oh_equal(node->type, "Conv") || node->opset == OH_CAFFE2_OPSET) continue;
        if (node->input_count < 3) return false;
        renamed |= !oh_ends_with(oh_graph_name(graph, node->inputs[2]), ".bias");
    }
    return renamed;
}

void oh_onnx_warn_of_folded_norms(oh_job *job) {
    const oh_graph *graph = job->graph;
    bool folded = all_norms_seem_folded(graph);
    for (int at = 0; at < graph->nodes.count && !folded; at++)
        folded = has_folded_norm(graph, graph->nodes.items[at]);
    if (folded)
        oh_source_warn(
            &job->source,
            "BatchNorm seems to be folded into the convolutions, so real training needs more than "
            "this. Export in training mode, with scripts/export_torch.py.");
}

static oh_status shapes_at(const oh_job *job, int64_t batch, oh_trace *trace, oh_error *err) {
    oh_settings settings = job->source.settings;
    settings.batch = batch;
    settings.scale_low = settings.scale_high = 1;
    settings.iterations = 1;
    settings.pool = OH_POOL_NONE;
    settings.details = true;
    return oh_run(&job->workload, &settings, trace, err);
}

/* For each blob, whether its values come from an input that has a batch. Free it. */
static bool *find_batched(const oh_graph *graph) {
    bool *batched = oh_alloc((size_t)graph->blobs.count + 1, sizeof *batched);
    for (int i = 0; i < graph->feeds.count; i++)
        batched[graph->feeds.items[i].blob] = graph->feeds.items[i].batched;
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        bool reads = false;
        for (int i = 0; i < node->input_count; i++)
            reads |= node->inputs[i] != OH_NO_BLOB && batched[node->inputs[i]] &&
                     oh_reads_values(node, i);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] != OH_NO_BLOB) batched[node->outputs[i]] = reads;
    }
    return batched;
}

/* The first layer or output that works on the batch, but is the same size in both runs; or NULL. */
static const char *find_fixed(const oh_graph *graph, const oh_trace *small, const oh_trace *large) {
    bool *batched = find_batched(graph);
    int fixed = OH_NO_BLOB;
    for (int at = 0; at < graph->nodes.count + graph->outputs.count && fixed == OH_NO_BLOB; at++) {
        const oh_node *node = at < graph->nodes.count ? graph->nodes.items[at] : NULL;
        if (node && !oh_has_word("Conv ConvTranspose Gemm MatMul", node->type)) continue;
        const int blob = node ? node->outputs[0] : graph->outputs.items[at - graph->nodes.count];
        if (blob != OH_NO_BLOB && batched[blob] && small->blobs[blob].shape.rank >= 2 &&
            oh_shape_equal(&small->blobs[blob].shape, &large->blobs[blob].shape))
            fixed = blob;
    }
    free(batched);
    return fixed == OH_NO_BLOB ? NULL : oh_graph_name(graph, fixed);
}

static bool takes_parts(const oh_graph *graph) {
    for (int at = 0; at < graph->nodes.count; at++)
        if (oh_has_word("Slice Split Gather", graph->nodes.items[at]->type)) return true;
    return false;
}

/* Tracing unrolls a Python loop over the batch, which then stays as short as the example's. */
void oh_onnx_warn_of_fixed_batch(oh_job *job) {
    const bool varies =
        job->purpose == OH_TO_RESIZE || oh_max(job->source.settings.batch, job->workload.batch) > 1;
    if (!job->source.has_batch || !varies || !takes_parts(job->graph)) return;
    const int64_t batch = oh_size_mul(PROBED_BATCH, job->workload.batch);
    oh_trace small, large = {0};
    oh_error ignored; /* a net that refuses another batch says so in the run */
    if (shapes_at(job, batch, &small, &ignored) == OH_OK &&
        shapes_at(job, oh_size_mul(2, batch), &large, &ignored) == OH_OK) {
        const char *fixed = find_fixed(job->graph, &small, &large);
        if (fixed)
            oh_source_warn(&job->source,
                           "The size of %.200s does not follow the input's batch: a loop over the "
                           "batch was probably "
                           "traced for the export's example, and the real model needs more. Export "
                           "with the real "
                           "batch, or give the program: ophunt -- python train.py",
                           fixed);
    }
    oh_trace_free(&small);
    oh_trace_free(&large);
}
