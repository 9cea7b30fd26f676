#include "harness/graph/edit.h"
#include "nets/detectron/adopt.h"
#include "nets/detectron/detectron.h"

/* Inference holds no momentum, though its user has only the training run's init net. */
static void drop_momentum(oh_graph *graph) {
    oh_edit edit = {.list = &graph->init};
    for (int at = 0; at < graph->init.count; at++)
        if (oh_ends_with(oh_node_output_name(graph, graph->init.items[at]), "_momentum") ||
            graph->init.items[at]->gpu > 0)
            oh_edit_remove(&edit, at);
    oh_edit_apply(&edit);
}

static oh_status adopt(oh_job *job, oh_error *err) {
    oh_config *config = &job->config;
    OH_TRY(oh_detectron_adopt_net(job->graph, config, job->from_config ? NULL : &job->source, err));
    const bool infers = oh_config_bool(config, "OPHUNT.INFERENCE");
    if (infers && !job->from_config) drop_momentum(job->graph);
    job->workload.batch = infers ? 1 : oh_config_int(config, "TRAIN.IMS_PER_BATCH");
    if (oh_config_bool(config, "FPN.FPN_ON"))
        job->workload.stride = oh_config_int(config, "FPN.COARSEST_STRIDE");
    job->has_replicas = oh_graph_gpu_count(job->graph) > 1;
    job->uses_nccl = oh_config_bool(config, "USE_NCCL");
    job->source.has_batch = job->source.has_images = job->source.scale_is_capped = true;
    return OH_OK;
}

static oh_status check_data(const oh_shape *shape, oh_error *err) {
    if (shape->rank == 4 && oh_shape_count(shape) > 0 && shape->dim[1] == 3) return OH_OK;
    return oh_fail(err, OH_INVALID, "Detectron's data is Nx3xHxW, as 1x3x800x1088");
}

static oh_status note_orientation(oh_job *job, oh_error *err) {
    (void)err;
    if (oh_detectron_assumes_one_orientation(job))
        oh_notes_add(
            &job->source.assumptions,
            "The images of a batch are all portrait or all landscape; a mixed batch is padded "
            "to a square (--set TRAIN.ASPECT_GROUPING=False).");
    return OH_OK;
}

const oh_net_rules oh_detectron_rules = {
    .runtime = OH_CAFFE2,
    .main_input = "gpu_0/data",
    .check_main_input = check_data,
    .adopt = adopt,
    .restore = note_orientation,
    .suggest = oh_detectron_suggest,
    .doubt = oh_detectron_doubt,
    .describe_batch = oh_detectron_describe_batch,
    .describe_scale = oh_detectron_describe_scale,
    .list_input_sizes = oh_detectron_list_widths,
    .saves_key = oh_config_key_is_read,
};
