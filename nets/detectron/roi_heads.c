/* The heads that classify RoIs and refine their boxes. */
#include <math.h>

#include "nets/detectron/model.h"

static void pool_level(oh_model *m, const char *section, int level, const char *rois,
                       const char *name) {
    oh_builder *b = &m->net;
    const bool aligns =
        oh_model_function(m, OH_NAME(b, "%s.ROI_XFORM_METHOD", section), "RoIPoolF RoIAlign");
    const int64_t side = OH_KEY_INT(m, OH_NAME(b, "%s.ROI_XFORM_RESOLUTION", section));
    oh_net_op(b, aligns ? "RoIAlign" : "RoIPoolF",
              OH_NAME(b, "%s %s", m->features[level].name, rois),
              aligns ? name : OH_NAME(b, "%s _argmax_%s", name, name));
    OH_ARGS(b, "pooled_w=%" PRId64 " pooled_h=%" PRId64, side, side);
    oh_node_set_float(b->graph, b->last, "spatial_scale", ldexpf(1, -level));
    if (aligns)
        OH_ARGS(b, "sampling_ratio=%" PRId64,
                OH_KEY_INT(m, OH_NAME(b, "%s.ROI_XFORM_SAMPLING_RATIO", section)));
}

oh_layer oh_model_pool_rois(oh_model *m, const char *section, const char *rois, const char *name) {
    oh_builder *b = &m->net;
    const oh_layer pooled = {name, m->features[m->top_level].channels};
    if (m->multilevel && !OH_KEY_ON(m, "FPN.MULTILEVEL_ROIS"))
        oh_model_fail(m, "RoI heads on an FPN body need FPN.MULTILEVEL_ROIS True");
    if (!m->multilevel || m->status != OH_OK) {
        pool_level(m, section, m->top_level, rois, name);
        return pooled;
    }
    const char *parts = "";
    for (int level = (int)OH_KEY_INT(m, "FPN.ROI_MIN_LEVEL");
         level <= OH_KEY_INT(m, "FPN.ROI_MAX_LEVEL"); level++) {
        pool_level(m, section, level, OH_NAME(b, "%s_fpn%d", rois, level),
                   OH_NAME(b, "%s_fpn%d", name, level));
        parts = OH_NAME(b, "%s %s_fpn%d", parts, name, level);
    }
    oh_net_op(b, "Concat", parts, OH_NAME(b, "%s_shuffled _concat_%s", name, name));
    OH_ARGS(b, "axis=0");
    oh_net_op(b, "BatchPermutation", OH_NAME(b, "%s_shuffled %s_idx_restore_int32", name, rois),
              name);
    return pooled;
}

typedef enum { TWO_FC, CONVS, CONVS_WITH_GN, VGG_FC, RES5 } box_head;

static box_head head_of_stage(oh_model *m, int stage) {
    return oh_model_function(m, stage > 1 ? "CASCADE_RCNN.ROI_BOX_HEAD" : "FAST_RCNN.ROI_BOX_HEAD",
                             "add_roi_2mlp_head add_roi_Xconv1fc_head add_roi_Xconv1fc_gn_head "
                             "add_VGG16_roi_fc_head add_ResNet_roi_conv5_head");
}

/* Blobs end in `suffix`, and the parameters are those of `stage`. */
static oh_layer add_hidden_layers(oh_model *m, oh_layer x, int stage, const char *suffix) {
    oh_builder *b = &m->net;
    const box_head head = head_of_stage(m, stage);
    const char *own = oh_model_stage_suffix(m, stage);
    const int64_t side = OH_KEY_INT(m, "FAST_RCNN.ROI_XFORM_RESOLUTION");
    if (head == RES5) {
        const int64_t inner = oh_size_mul(oh_size_mul(OH_KEY_INT(m, "RESNETS.NUM_GROUPS"),
                                                      OH_KEY_INT(m, "RESNETS.WIDTH_PER_GROUP")),
                                          8);
        x = oh_net_apply(b, "AveragePool", oh_model_roi_stage(m, x, "res5", inner, 1, side),
                         "res5_pool");
        OH_ARGS(b, "kernel=7");
        return x;
    }
    const bool convolves = head == CONVS || head == CONVS_WITH_GN;
    for (int i = 1; convolves && i <= OH_KEY_INT(m, "FAST_RCNN.NUM_STACKED_CONVS"); i++) {
        const oh_conv_spec spec = {OH_KEY_INT(m, "FAST_RCNN.CONV_HEAD_DIM"), 3, .pad = 1,
                                   .weights = OH_NAME(b, "head_conv%d%s", i, own),
                                   .fill = "MSRAFill"};
        x = oh_net_relu(b, oh_model_conv(m, x, OH_NAME(b, "head_conv%d%s", i, suffix), spec,
                                         head == CONVS_WITH_GN));
    }
    x.channels = oh_size_mul(x.channels, oh_size_mul(side, side));
    const int64_t width = head == VGG_FC ? 4096 : OH_KEY_INT(m, "FAST_RCNN.MLP_HEAD_DIM");
    for (int i = 6; i <= (convolves ? 6 : 7); i++)
        x = oh_net_relu(b,
                        oh_net_fc(b, x, OH_NAME(b, "fc%d%s", i, suffix),
                                  (oh_conv_spec){width, .weights = OH_NAME(b, "fc%d%s", i, own)}));
    return x;
}

static void add_scores(oh_model *m, oh_layer x, int stage, const char *suffix) {
    oh_builder *b = &m->net;
    x = oh_net_fc(
        b, x, OH_NAME(b, "cls_score%s", suffix),
        (oh_conv_spec){OH_KEY_INT(m, "MODEL.NUM_CLASSES"),
                       .weights = OH_NAME(b, "cls_score%s", oh_model_stage_suffix(m, stage)),
                       .fill = OH_SMALL_GAUSSIAN});
    if (!m->trains) oh_net_apply(b, "Softmax", x, OH_NAME(b, "cls_prob%s", suffix));
}

static int64_t box_coordinates(const oh_model *m) {
    return 4 *
           (OH_KEY_ON(m, "MODEL.CLS_AGNOSTIC_BBOX_REG") ? 2 : OH_KEY_INT(m, "MODEL.NUM_CLASSES"));
}

static void add_box_losses(oh_model *m, int stage) {
    oh_builder *b = &m->net;
    const char *s = oh_model_stage_suffix(m, stage);
    const bool cascade = OH_KEY_ON(m, "MODEL.CASCADE_ON");
    const bool weighted = cascade && OH_KEY_ON(m, "CASCADE_RCNN.SCALE_LOSS") &&
                          stage <= oh_config_length(m->config, "CASCADE_RCNN.STAGE_WEIGHTS");
    const double weight =
        weighted ? oh_config_item(m->config, "CASCADE_RCNN.STAGE_WEIGHTS", stage - 1) : 1;
    oh_net_op(b, "SoftmaxWithLoss", OH_NAME(b, "cls_score%s labels_int32%s", s, s),
              OH_NAME(b, "cls_prob%s loss_cls%s", s, s));
    oh_model_loss(m, 1, weight);
    oh_net_op(b, "SmoothL1Loss",
              OH_NAME(b, "bbox_pred%s bbox_targets%s bbox_inside_weights%s bbox_outside_weights%s",
                      s, s, s, s),
              OH_NAME(b, "loss_bbox%s", s));
    oh_model_loss(m, 0, weight);
    oh_net_op(b, "Accuracy", OH_NAME(b, "cls_prob%s labels_int32%s", s, s),
              OH_NAME(b, "accuracy_cls%s", s));
    if (cascade)
        oh_model_python(
            m, "BBoxAccuracyOp",
            OH_NAME(b, "bbox_pred%s rois%s labels_int32%s mapped_gt_boxes%s", s, s, s, s),
            OH_NAME(b, "bbox_iou%s bbox_iou%s_pre", s, s));
}

static void add_refined_proposals(oh_model *m, int stage) {
    oh_builder *b = &m->net;
    const char *s = oh_model_stage_suffix(m, stage - 1),
               *proposals = OH_NAME(b, "proposals_%d", stage);
    oh_model_python(m, "DecodeBBoxesOp",
                    OH_NAME(b, "bbox_pred%s rois%s %s", s, s,
                            m->trains ? OH_NAME(b, "mapped_gt_boxes%s", s) : ""),
                    proposals);
    oh_model_python(m, "DistributeCascadeProposalsOp",
                    OH_NAME(b, "%s %s", proposals, m->trains ? "roidb im_info" : ""),
                    oh_model_roi_blobs(m, stage));
}

void oh_model_add_box_heads(oh_model *m) {
    oh_builder *b = &m->net;
    const int stages =
        OH_KEY_ON(m, "MODEL.CASCADE_ON") ? (int)OH_KEY_INT(m, "CASCADE_RCNN.NUM_STAGE") : 1;
    if (stages > 1 && !m->multilevel) oh_model_fail(m, "Cascade R-CNN needs an FPN body");
    for (int stage = 1; stage <= stages; stage++) {
        const char *s = oh_model_stage_suffix(m, stage);
        if (stage > 1) add_refined_proposals(m, stage);
        const oh_layer pooled = oh_model_pool_rois(
            m, "FAST_RCNN", OH_NAME(b, "rois%s", s),
            head_of_stage(m, stage) >= VGG_FC ? "pool5" : OH_NAME(b, "roi%s_feat", s));
        const oh_layer hidden = add_hidden_layers(m, pooled, stage, s);
        add_scores(m, hidden, stage, s);
        oh_net_fc(b, hidden, OH_NAME(b, "bbox_pred%s", s),
                  (oh_conv_spec){box_coordinates(m), .fill = OH_TINY_GAUSSIAN});
        if (m->trains) add_box_losses(m, stage);
        /* At test time the earlier stages' classifiers also judge this stage's RoIs. */
        for (int earlier = 1;
             earlier < stage && !m->trains && OH_KEY_ON(m, "CASCADE_RCNN.TEST_ENSEMBLE");
             earlier++) {
            const char *pair = OH_NAME(b, "_%d_%d", earlier, stage);
            add_scores(m, add_hidden_layers(m, pooled, earlier, pair), earlier, pair);
        }
    }
}

static void pool_by_position(oh_model *m, const char *maps, const char *kind, int64_t outputs,
                             const char *name) {
    oh_builder *b = &m->net;
    const int64_t grid = OH_KEY_INT(m, "RFCN.PS_GRID_SIZE");
    oh_net_conv(b, m->features[m->top_level], maps,
                (oh_conv_spec){oh_size_mul(outputs, oh_size_mul(grid, grid)), 1,
                               .fill = OH_SMALL_GAUSSIAN});
    oh_net_op(b, "PSRoIPool", OH_NAME(b, "%s rois", maps),
              OH_NAME(b, "psroipooled_%s _mapping_channel_%s", kind, kind));
    OH_ARGS(b, "group_size=%" PRId64 " output_dim=%" PRId64, grid, outputs);
    oh_node_set_float(b->graph, b->last, "spatial_scale", ldexpf(1, -m->top_level));
    oh_net_op(b, "AveragePool", OH_NAME(b, "psroipooled_%s", kind), OH_NAME(b, "%s_4d", name));
    OH_ARGS(b, "kernel=%" PRId64, grid);
    oh_net_op(b, "Reshape", OH_NAME(b, "%s_4d", name), OH_NAME(b, "%s _%s_shape", name, name));
    OH_ARGS(b, "shape=[-1,%" PRId64 "]", outputs);
}

void oh_model_add_rfcn_head(oh_model *m) {
    pool_by_position(m, "conv_cls", "cls", OH_KEY_INT(m, "MODEL.NUM_CLASSES"), "cls_score");
    pool_by_position(m, "conv_bbox_pred", "bbox", box_coordinates(m), "bbox_pred");
    if (m->trains)
        add_box_losses(m, 1);
    else
        oh_net_op(&m->net, "Softmax", "cls_score", "cls_prob");
}
