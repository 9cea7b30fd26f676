/* The heads that see only foreground RoIs: masks and keypoints. */
#include "nets/detectron/model.h"

/* A transposed convolution whose weights never train. */
static oh_layer interpolate(oh_model *m, oh_layer in, const char *name, int64_t factor) {
    oh_builder *b = &m->net;
    const oh_layer out =
        oh_net_conv(b, in, name,
                    (oh_conv_spec){in.channels, oh_size_mul(2, factor), factor, factor / 2,
                                   .transposed = true, .fill = OH_SMALL_GAUSSIAN});
    for (int i = 1; i <= 2; i++) b->graph->blobs.items[b->last->inputs[i]].frozen = true;
    return out;
}

static oh_layer add_mask_trunk(oh_model *m) {
    oh_builder *b = &m->net;
    enum { FOUR_CONVS, FOUR_WITH_GN, TWO_CONVS, SHARED_RES5, OWN_RES5 };
    const int head = oh_model_function(
        m, "MRCNN.ROI_MASK_HEAD",
        "mask_rcnn_fcn_head_v1up4convs mask_rcnn_fcn_head_v1up4convs_gn mask_rcnn_fcn_head_v1up "
        "mask_rcnn_fcn_head_v0upshare mask_rcnn_fcn_head_v0up");
    const int64_t dilation = OH_KEY_INT(m, "MRCNN.DILATION");
    if (head == SHARED_RES5 && m->trains) {
        oh_net_op(b, "SampleAs", "res5_2_sum roi_has_mask_int32", "_[mask]_res5_2_sum_sliced");
        return (oh_layer){"_[mask]_res5_2_sum_sliced", 2048};
    }
    if (head >= SHARED_RES5)
        return oh_model_roi_stage(m, oh_model_pool_rois(m, "MRCNN", "mask_rois", "_[mask]_pool5"),
                                  "_[mask]_res5", 512, dilation,
                                  OH_KEY_INT(m, "MRCNN.ROI_XFORM_RESOLUTION"));
    const bool gn = head == FOUR_WITH_GN;
    const char *prefix = gn ? "_mask" : "_[mask]";
    const oh_conv_spec spec = {
        OH_KEY_INT(m, "MRCNN.DIM_REDUCED"), 3, 1, dilation, gn ? 1 : dilation, .fill = "MSRAFill"};
    oh_layer x = oh_model_pool_rois(m, "MRCNN", "mask_rois", OH_NAME(b, "%s_roi_feat", prefix));
    for (int i = 1; i <= (head == TWO_CONVS ? 2 : 4); i++)
        x = oh_net_relu(b, oh_model_conv(m, x, OH_NAME(b, "%s_fcn%d", prefix, i), spec, gn));
    return x;
}

void oh_model_add_mask_head(oh_model *m) {
    oh_builder *b = &m->net;
    oh_layer x = add_mask_trunk(m);
    x = oh_net_relu(b, oh_net_conv(b, x, "conv5_mask",
                                   (oh_conv_spec){OH_KEY_INT(m, "MRCNN.DIM_REDUCED"), 2, 2,
                                                  .transposed = true, .fill = "MSRAFill"}));
    const int64_t classes =
        OH_KEY_ON(m, "MRCNN.CLS_SPECIFIC_MASK") ? OH_KEY_INT(m, "MODEL.NUM_CLASSES") : 1;
    const int64_t side = OH_KEY_INT(m, "MRCNN.RESOLUTION"),
                  ratio = OH_KEY_INT(m, "MRCNN.UPSAMPLE_RATIO");
    if (OH_KEY_ON(m, "MRCNN.USE_FC_OUTPUT")) {
        x.channels = oh_size_mul(x.channels, oh_size_mul(side / ratio, side / ratio));
        x = oh_net_fc(b, x, "mask_fcn_logits",
                      (oh_conv_spec){oh_size_mul(classes, oh_size_mul(side, side)),
                                     .fill = OH_TINY_GAUSSIAN});
    } else {
        x = oh_net_conv(b, x, "mask_fcn_logits",
                        (oh_conv_spec){classes, 1, .fill = OH_TINY_GAUSSIAN});
        if (ratio > 1) x = interpolate(m, x, "mask_fcn_logits_up", ratio);
    }
    if (!m->trains) {
        oh_net_apply(b, "Sigmoid", x, "mask_fcn_probs");
        return;
    }
    oh_net_op(b, "SigmoidCrossEntropyLoss", OH_NAME(b, "%s masks_int32", x.name), "loss_mask");
    oh_model_loss(m, 0, 1);
}

static oh_layer add_keypoint_trunk(oh_model *m) {
    oh_builder *b = &m->net;
    if (oh_model_function(m, "KRCNN.ROI_KEYPOINTS_HEAD",
                          "add_roi_pose_head_v1convX add_ResNet_roi_conv5_head_for_keypoints"))
        return oh_model_roi_stage(
            m, oh_model_pool_rois(m, "KRCNN", "keypoint_rois", "_[pose]_pool5"), "_[pose]_res5",
            512, OH_KEY_INT(m, "KRCNN.DILATION"), OH_KEY_INT(m, "KRCNN.ROI_XFORM_RESOLUTION"));
    const int64_t kernel = OH_KEY_INT(m, "KRCNN.CONV_HEAD_KERNEL");
    const oh_conv_spec spec = {OH_KEY_INT(m, "KRCNN.CONV_HEAD_DIM"), kernel, .pad = kernel / 2,
                               .fill = "MSRAFill"};
    oh_layer x = oh_model_pool_rois(m, "KRCNN", "keypoint_rois", "_[pose]_roi_feat");
    for (int i = 1; i <= OH_KEY_INT(m, "KRCNN.NUM_STACKED_CONVS"); i++)
        x = oh_net_relu(b, oh_net_conv(b, x, OH_NAME(b, "conv_fcn%d", i), spec));
    return x;
}

static void add_keypoint_loss(oh_model *m) {
    oh_builder *b = &m->net;
    const int64_t side = OH_KEY_INT(m, "KRCNN.HEATMAP_SIZE");
    oh_net_op(b, "Reshape", "kps_score", "kps_score_reshaped _kps_score_old_shape");
    OH_ARGS(b, "shape=[-1,%" PRId64 "]", oh_size_mul(side, side));
    oh_net_op(b, "SoftmaxWithLoss", "kps_score_reshaped keypoint_locations_int32 keypoint_weights",
              "kps_prob loss_kps");
    oh_model_loss(m, 1, 1);
    if (OH_KEY_ON(m, "KRCNN.NORMALIZE_BY_VISIBLE_KEYPOINTS")) return;
    oh_net_op(b, "StopGradient", "keypoint_loss_normalizer", "keypoint_loss_normalizer");
    oh_net_op(b, "Mul", "loss_kps keypoint_loss_normalizer", "loss_kps_normalized");
    m->losses.items[m->losses.count - 1] = b->last->outputs[0];
}

void oh_model_add_keypoint_head(oh_model *m) {
    oh_builder *b = &m->net;
    const int64_t keypoints = OH_KEY_INT(m, "KRCNN.NUM_KEYPOINTS"),
                  factor = OH_KEY_INT(m, "KRCNN.UP_SCALE");
    if (keypoints < 1 || OH_KEY_INT(m, "KRCNN.HEATMAP_SIZE") < 1)
        oh_model_fail(m, "a keypoint head needs KRCNN.NUM_KEYPOINTS and KRCNN.HEATMAP_SIZE");
    const int64_t kernel = OH_KEY_INT(m, "KRCNN.DECONV_KERNEL");
    oh_conv_spec doubling = {
        OH_KEY_INT(m, "KRCNN.DECONV_DIM"), kernel, 2, kernel / 2 - 1, .transposed = true,
        .fill = OH_SMALL_GAUSSIAN};
    oh_layer x = add_keypoint_trunk(m);
    if (OH_KEY_ON(m, "KRCNN.USE_DECONV"))
        x = oh_net_relu(b, oh_net_conv(b, x, "kps_deconv", doubling));
    doubling.channels = keypoints;
    x = oh_net_conv(b, x, factor > 1 ? "kps_score_lowres" : "kps_score",
                    OH_KEY_ON(m, "KRCNN.USE_DECONV_OUTPUT")
                        ? doubling
                        : (oh_conv_spec){keypoints, 1, .fill = OH_TINY_GAUSSIAN});
    if (factor > 1) interpolate(m, x, "kps_score", factor);
    if (m->trains) add_keypoint_loss(m);
}
