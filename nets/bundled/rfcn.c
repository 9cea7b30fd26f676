/* xingmimfl/pytorch_RFCN. */
#include "nets/bundled/bundled.h"
#include "nets/bundled/modules.h"

enum { ANCHORS = 9, REGIONS = 300, CLASSES = 21, BOX_VALUES = 8, GRID = 7 };

static void add_losses(oh_modules *t, const char *path, int scores, int boxes) {
    const int labels = oh_torch_op(t, path, "StandInLabels", OH_IDS(scores));
    const int logs = oh_torch_op(t, path, "LogSoftmax", OH_IDS(scores));
    OH_ARGS(t, "axis=1");
    oh_torch_op(t, path, "NegativeLogLikelihoodLoss", OH_IDS(logs, labels));
    const int targets = oh_torch_op(t, path, "RandomNormalLike", OH_IDS(boxes));
    oh_torch_op(t, path, "MeanSmoothL1Loss", OH_IDS(boxes, targets));
    *OH_PUSH(t->graph->outputs) = scores;
    *OH_PUSH(t->graph->outputs) = boxes;
}

/* Host code picks the regions; here they are random, all in image 0. */
static int add_proposals(oh_modules *t, oh_maps features) {
    const oh_maps hidden = oh_torch_apply(
        t, "rpn", "Relu", oh_torch_conv(t, "rpn/conv", features, (oh_conv_spec){512, 3}));
    const oh_maps scores = oh_torch_conv(t, "rpn/score", hidden, (oh_conv_spec){2 * ANCHORS, 1});
    add_losses(t, "rpn", scores.blob,
               oh_torch_conv(t, "rpn/bbox", hidden, (oh_conv_spec){4 * ANCHORS, 1}).blob);
    const int draws = oh_torch_op(t, "rpn", "RandomUniform", OH_NO_IDS);
    OH_ARGS(t, "shape=[%d,5]", REGIONS);
    const int extent = oh_torch_floats(t, "rpn", "0.0,64.0,64.0,800.0,800.0");
    return oh_torch_op(t, "rpn", "Mul", OH_IDS(draws, extent));
}

static int pool(oh_modules *t, const char *path, oh_maps features, int regions, int outputs,
                bool leaks) {
    const oh_maps maps = oh_torch_conv(t, OH_NAME(t, "%s/conv", path), features,
                                       (oh_conv_spec){outputs * GRID * GRID, 1});
    int pooled = oh_torch_op(t, path, "PSRoIPool", OH_IDS(maps.blob, regions));
    oh_node_add_output(t->graph, t->last, oh_graph_blobf(t->graph, "/%s/mapping_channel", path));
    OH_ARGS(t, "group_size=%d output_dim=%d spatial_scale=0.03125", GRID, outputs);
    t->last->opset = OH_CAFFE2_OPSET;
    if (leaks) t->last->flags |= OH_NODE_KEEPS_TENSORS;
    pooled = oh_torch_op(t, path, "GlobalAveragePool", OH_IDS(pooled));
    return oh_torch_op(t, path, "Flatten", OH_IDS(pooled));
}

static void build(oh_graph *graph, bool leaks) {
    oh_modules modules = {graph}, *t = &modules;
    oh_maps stages[4];
    oh_torch_resnet(t, "", oh_torch_input(t, 1, 800, 1200),
                    (oh_resnet_spec){{3, 4, 23, 3}, {1, 2, 2, 2}, .frozen_stages = 2}, stages);
    const int regions = add_proposals(t, stages[2]);
    const oh_maps features = oh_torch_apply(
        t, "head", "Relu", oh_torch_conv(t, "head/conv", stages[3], (oh_conv_spec){1024, 1}));
    const int scores = pool(t, "head/score", features, regions, CLASSES, leaks);
    add_losses(t, "head", scores, pool(t, "head/bbox", features, regions, BOX_VALUES, leaks));
}

void oh_build_rfcn(oh_graph *graph) {
    build(graph, false);
}

void oh_build_leaking_rfcn(oh_graph *graph) {
    build(graph, true);
}
