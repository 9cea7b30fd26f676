#include "nets/detectron/model.h"

int oh_model_function(oh_model *m, const char *key, const char *functions) {
    const char *value = OH_KEY(m, key), *dot = strrchr(value, '.'), *name = dot ? dot + 1 : value;
    if (oh_starts_with(name, "ResNet_mask")) name += strlen("ResNet_");
    int position = 0;
    for (const char *at = functions; *at; position++) {
        const size_t length = strcspn(at, " ");
        if (strlen(name) == length && !strncmp(at, name, length)) return position;
        at += length + (at[length] != 0);
    }
    oh_model_fail(m,
                  "%s is '%s', which ophunt cannot build; give the net.pbtxt that Detectron wrote, "
                  "or use one of: %s",
                  key, value, functions);
    return 0;
}

void oh_model_loss(oh_model *m, int output, double weight) {
    oh_node_set_float(m->net.graph, m->net.last, "scale",
                      (float)(weight / oh_config_float(m->config, "NUM_GPUS")));
    *OH_PUSH(m->losses) = m->net.last->outputs[output];
}

void oh_model_python(oh_model *m, const char *class_name, const char *inputs, const char *outputs) {
    oh_net_op(&m->net, "Python", inputs, outputs);
    m->net.last->name = class_name;
}

const char *oh_model_stage_suffix(oh_model *m, int stage) {
    return stage > 1 ? OH_NAME(&m->net, "_%d", stage) : "";
}

static const char *with_levels(oh_model *m, const char *list, const char *rois) {
    if (!OH_KEY_ON(m, "FPN.FPN_ON") || !OH_KEY_ON(m, "FPN.MULTILEVEL_ROIS")) return list;
    for (int64_t level = OH_KEY_INT(m, "FPN.ROI_MIN_LEVEL");
         level <= OH_KEY_INT(m, "FPN.ROI_MAX_LEVEL"); level++)
        list = OH_NAME(&m->net, "%s %s_fpn%" PRId64, list, rois, level);
    return OH_NAME(&m->net, "%s %s_idx_restore_int32", list, rois);
}

const char *oh_model_roi_blobs(oh_model *m, int stage) {
    oh_builder *b = &m->net;
    const char *s = oh_model_stage_suffix(m, stage), *rois = OH_NAME(b, "rois%s", s), *list = rois;
    const bool cascade = OH_KEY_ON(m, "MODEL.CASCADE_ON");
    const bool masks = m->trains && OH_KEY_ON(m, "MODEL.MASK_ON") &&
                       (!cascade || OH_KEY_INT(m, "MRCNN.AT_STAGE") == stage);
    const bool poses = m->trains && OH_KEY_ON(m, "MODEL.KEYPOINTS_ON") &&
                       (!cascade || OH_KEY_INT(m, "KRCNN.AT_STAGE") == stage);
    if (m->trains)
        list = OH_NAME(
            b, "%s labels_int32%s bbox_targets%s bbox_inside_weights%s bbox_outside_weights%s",
            list, s, s, s, s);
    if (m->trains && cascade) list = OH_NAME(b, "%s mapped_gt_boxes%s", list, s);
    if (masks) list = OH_NAME(b, "%s mask_rois roi_has_mask_int32 masks_int32", list);
    if (poses)
        list = OH_NAME(
            b,
            "%s keypoint_rois keypoint_locations_int32 keypoint_weights keypoint_loss_normalizer",
            list);
    list = with_levels(m, list, rois);
    if (masks) list = with_levels(m, list, "mask_rois");
    return poses ? with_levels(m, list, "keypoint_rois") : list;
}
