/* The heads that predict at every position: the RPN and RetinaNet. */
#include "nets/detectron/model.h"

typedef struct {
    int first, last;
} levels;

static levels rpn_levels(oh_model *m) {
    const levels range = {(int)OH_KEY_INT(m, "FPN.RPN_MIN_LEVEL"),
                          (int)OH_KEY_INT(m, "FPN.RPN_MAX_LEVEL")};
    if (m->multilevel && OH_KEY_ON(m, "FPN.MULTILEVEL_RPN")) return range;
    oh_model_fail(m, "this head needs an FPN body and FPN.MULTILEVEL_RPN True");
    return (levels){1, 0};
}

static const char *level_suffix(oh_model *m, int level) {
    return OH_KEY_ON(m, "FPN.FPN_ON") ? OH_NAME(&m->net, "_fpn%d", level) : "";
}

/* All levels share the weights of the first. */
static oh_layer shared_conv(oh_model *m, oh_layer in, const char *stem, int level, int first,
                            oh_conv_spec spec) {
    oh_builder *b = &m->net;
    spec.weights = OH_NAME(b, "%s%s", stem, level_suffix(m, first));
    spec.fill = OH_SMALL_GAUSSIAN;
    spec.pad = spec.kernel / 2;
    return oh_net_conv(b, in, OH_NAME(b, "%s%s", stem, level_suffix(m, level)), spec);
}

static void add_rpn_level(oh_model *m, int level, int first, int64_t anchors) {
    oh_builder *b = &m->net;
    const char *s = level_suffix(m, level);
    const oh_layer in = m->features[level];
    const oh_layer hidden = oh_net_relu(
        b, shared_conv(m, in, "conv_rpn", level, first, (oh_conv_spec){in.channels, 3}));
    const oh_layer logits =
        shared_conv(m, hidden, "rpn_cls_logits", level, first, (oh_conv_spec){anchors, 1});
    shared_conv(m, hidden, "rpn_bbox_pred", level, first, (oh_conv_spec){4 * anchors, 1});
    if (m->trains && !OH_KEY_ON(m, "MODEL.FASTER_RCNN")) return;
    oh_net_apply(b, "Sigmoid", logits, OH_NAME(b, "rpn_cls_probs%s", s));
    oh_model_python(m, "GenerateProposalsOp",
                    OH_NAME(b, "rpn_cls_probs%s rpn_bbox_pred%s im_info", s, s),
                    OH_NAME(b, "rpn_rois%s rpn_roi_probs%s", s, s));
}

static void add_rpn_losses(oh_model *m, int level) {
    oh_builder *b = &m->net;
    const char *s = level_suffix(m, level);
    static const char *const targets[] = {"labels_int32", "bbox_targets", "bbox_inside_weights",
                                          "bbox_outside_weights"};
    for (int i = 0; i < OH_COUNT(targets); i++)
        oh_net_op(
            b, "SpatialNarrowAs",
            OH_NAME(b, "rpn_%s_wide%s rpn_%s%s", targets[i], s, i ? "bbox_pred" : "cls_logits", s),
            OH_NAME(b, "rpn_%s%s", targets[i], s));
    oh_net_op(b, "SigmoidCrossEntropyLoss", OH_NAME(b, "rpn_cls_logits%s rpn_labels_int32%s", s, s),
              OH_NAME(b, "loss_rpn_cls%s", s));
    if (*s) OH_ARGS(b, "normalize=0");
    oh_model_loss(m, 0,
                  *s ? 1 / (oh_config_float(m->config, "TRAIN.RPN_BATCH_SIZE_PER_IM") *
                            oh_config_float(m->config, "TRAIN.IMS_PER_BATCH"))
                     : 1);
    oh_net_op(b, "SmoothL1Loss",
              OH_NAME(b,
                      "rpn_bbox_pred%s rpn_bbox_targets%s rpn_bbox_inside_weights%s "
                      "rpn_bbox_outside_weights%s",
                      s, s, s, s),
              OH_NAME(b, "loss_rpn_bbox%s", s));
    oh_node_set_float(b->graph, b->last, "beta", 1.0f / 9);
    oh_model_loss(m, 0, 1);
}

static void collect_proposals(oh_model *m, levels range) {
    oh_builder *b = &m->net;
    if (!OH_KEY_ON(m, "FPN.FPN_ON")) {
        if (m->trains)
            oh_model_python(m, "GenerateProposalLabelsOp", "rpn_rois roidb im_info",
                            oh_model_roi_blobs(m, 1));
        else
            oh_net_op(b, "Alias", "rpn_rois", "rois");
        return;
    }
    const char *rois = "", *scores = "";
    for (int level = range.first; level <= range.last; level++) {
        rois = OH_NAME(b, "%s rpn_rois_fpn%d", rois, level);
        scores = OH_NAME(b, "%s rpn_roi_probs_fpn%d", scores, level);
    }
    oh_model_python(m, "CollectAndDistributeFpnRpnProposalsOp",
                    OH_NAME(b, "%s %s %s", rois, scores, m->trains ? "roidb im_info" : ""),
                    oh_model_roi_blobs(m, 1));
}

void oh_model_add_rpn(oh_model *m) {
    const bool fpn = OH_KEY_ON(m, "FPN.FPN_ON");
    const levels range = fpn ? rpn_levels(m) : (levels){m->top_level, m->top_level};
    const int64_t anchors = fpn ? oh_config_length(m->config, "FPN.RPN_ASPECT_RATIOS")
                                : (int64_t)oh_config_length(m->config, "RPN.SIZES") *
                                      oh_config_length(m->config, "RPN.ASPECT_RATIOS");
    for (int level = range.first; level <= range.last; level++)
        add_rpn_level(m, level, range.first, anchors);
    if (OH_KEY_ON(m, "MODEL.FASTER_RCNN")) collect_proposals(m, range);
    for (int level = range.first; level <= range.last && m->trains; level++)
        add_rpn_losses(m, level);
}

static oh_layer add_tower(oh_model *m, const char *kind, int level, int first) {
    oh_layer x = m->features[level];
    for (int i = 0; i < OH_KEY_INT(m, "RETINANET.NUM_CONVS"); i++)
        x = oh_net_relu(&m->net, shared_conv(m, x, OH_NAME(&m->net, "retnet_%s_conv_n%d", kind, i),
                                             level, first, (oh_conv_spec){x.channels, 3}));
    return x;
}

static void add_retinanet_losses(oh_model *m, levels range, int64_t classes) {
    oh_builder *b = &m->net;
    const bool softmax = OH_KEY_ON(m, "RETINANET.SOFTMAX");
    for (int l = range.first; l <= range.last; l++) {
        oh_net_op(b, "SelectSmoothL1Loss",
                  OH_NAME(b,
                          "retnet_bbox_pred_fpn%d retnet_roi_bbox_targets_fpn%d "
                          "retnet_roi_fg_bbox_locs_fpn%d retnet_fg_num",
                          l, l, l),
                  OH_NAME(b, "retnet_loss_bbox_fpn%d", l));
        OH_ARGS(b, "beta=0.11");
        oh_model_loss(m, 0, 1);
    }
    for (int l = range.first; l <= range.last; l++) {
        oh_net_op(b, softmax ? "SoftmaxFocalLoss" : "SigmoidFocalLoss",
                  OH_NAME(b, "retnet_cls_pred_fpn%d retnet_cls_labels_fpn%d retnet_fg_num", l, l),
                  softmax ? OH_NAME(b, "fl_fpn%d retnet_prob_fpn%d", l, l)
                          : OH_NAME(b, "fl_fpn%d", l));
        OH_ARGS(b, "gamma=2.0 alpha=0.25 num_classes=%" PRId64, classes);
        oh_model_loss(m, 0, 1);
    }
}

void oh_model_add_retinanet(oh_model *m) {
    oh_builder *b = &m->net;
    const levels range = rpn_levels(m);
    const bool softmax = OH_KEY_ON(m, "RETINANET.SOFTMAX");
    const int64_t objects = OH_KEY_INT(m, "MODEL.NUM_CLASSES") - 1, classes = objects + softmax;
    const int64_t anchors = oh_size_mul(oh_config_length(m->config, "RETINANET.ASPECT_RATIOS"),
                                        OH_KEY_INT(m, "RETINANET.SCALES_PER_OCTAVE"));
    oh_layer towers[OH_LEVELS] = {0};
    for (int level = range.first; level <= range.last; level++) {
        towers[level] = add_tower(m, "cls", level, range.first);
        /* The bias gives every class a prior of 0.01. */
        const oh_layer logits =
            shared_conv(m, towers[level], "retnet_cls_pred", level, range.first,
                        (oh_conv_spec){oh_size_mul(classes, anchors), 3,
                                       .bias_fill = "ConstantFill value=-4.59512"});
        if (!m->trains)
            oh_net_apply(b, softmax ? "GroupSpatialSoftmax" : "Sigmoid", logits,
                         OH_NAME(b, "retnet_cls_prob_fpn%d", level));
        if (!m->trains && softmax) OH_ARGS(b, "num_classes=%" PRId64, classes);
    }
    for (int level = range.first;
         level <= range.last && !OH_KEY_ON(m, "RETINANET.SHARE_CLS_BBOX_TOWER"); level++)
        towers[level] = add_tower(m, "bbox", level, range.first);
    const int64_t coordinates = 4 * (OH_KEY_ON(m, "RETINANET.CLASS_SPECIFIC_BBOX") ? objects : 1);
    for (int level = range.first; level <= range.last; level++)
        shared_conv(m, towers[level], "retnet_bbox_pred", level, range.first,
                    (oh_conv_spec){oh_size_mul(coordinates, anchors), 3});
    if (m->trains) add_retinanet_losses(m, range, classes);
}
