#include "nets/detectron/operators/blob_names.h"

#include <ctype.h>
#include <stdlib.h>

#include "harness/base/text.h"
#include "harness/graph/args.h"

enum { DEEPEST_LEVEL = 30 };

/* The first rule whose parts are both in the name decides. */
static const struct {
    const char *part, *other_part;
    oh_blob_role role;
} rules[] = {
    {"rpn_labels", "wide", OH_ROLE_RPN_LABELS},
    {"rpn_bbox_targets", "wide", OH_ROLE_RPN_TARGETS},
    {"rpn_bbox_inside_weights", "wide", OH_ROLE_RPN_INSIDE_WEIGHTS},
    {"rpn_bbox_outside_weights", "wide", OH_ROLE_RPN_OUTSIDE_WEIGHTS},
    {"retnet_", "cls_labels", OH_ROLE_RETINA_LABELS},
    {"retnet_", "bbox_targets", OH_ROLE_RETINA_TARGETS},
    {"retnet_", "bbox_locs", OH_ROLE_RETINA_LOCATIONS},
    {"retnet_", "fg_num", OH_ROLE_RETINA_FOREGROUND},
    {"retnet_", "bg_num", OH_ROLE_RETINA_BACKGROUND},
    /* Other blobs with these prefixes are not per RoI, as the rules below would have them. */
    {"retnet_", "", OH_ROLE_UNKNOWN},
    {"rpn_", "labels", OH_ROLE_UNKNOWN},
    {"rpn_", "bbox", OH_ROLE_UNKNOWN},
    {"idx_restore", "", OH_ROLE_RESTORE},
    {"rois", "", OH_ROLE_ROIS},
    {"proposals", "", OH_ROLE_ROIS},
    {"roi_probs", "", OH_ROLE_ROI_SCORES},
    {"im_info", "", OH_ROLE_IMAGE_INFO},
    {"roidb", "", OH_ROLE_ROIDB},
    {"labels", "int32", OH_ROLE_LABELS},
    {"bbox_targets", "", OH_ROLE_BOX_TARGETS},
    {"bbox_", "side_weights", OH_ROLE_BOX_WEIGHTS},
    {"mapped_gt_boxes", "", OH_ROLE_MATCHED_BOXES},
    {"roi_has_", "int32", OH_ROLE_HAS_MASK},
    {"masks", "int32", OH_ROLE_MASKS},
    {"keypoint_locations", "", OH_ROLE_KEYPOINT_LOCATIONS},
    {"keypoint_weights", "", OH_ROLE_KEYPOINT_WEIGHTS},
    {"keypoint_loss_normalizer", "", OH_ROLE_KEYPOINT_NORMALIZER},
    {"body_uv_ann_", "", OH_ROLE_BODY_PARTS},
    {"body_uv_U_points", "", OH_ROLE_BODY_UV},
    {"body_uv_V_points", "", OH_ROLE_BODY_UV},
    {"body_uv_point_weights", "", OH_ROLE_BODY_UV},
    {"body_uv_", "_points", OH_ROLE_BODY_POINTS},
    {"bbox_iou", "", OH_ROLE_METRIC},
};

int oh_blob_fpn_level(const char *name) {
    const char *at = strstr(name, "_fpn");
    if (!at || !isdigit((unsigned char)at[strlen("_fpn")])) return 0;
    const long level = strtol(at + strlen("_fpn"), NULL, 10);
    return level <= DEEPEST_LEVEL ? (int)level : 0;
}

oh_blob_meaning oh_blob_meaning_of(const char *name) {
    const char *slash = strrchr(name, '/');
    if (slash) name = slash + 1;
    if (oh_equal(name, "data")) return (oh_blob_meaning){OH_ROLE_IMAGE};
    for (int i = 0; i < OH_COUNT(rules); i++) {
        if (!strstr(name, rules[i].part) || !strstr(name, rules[i].other_part)) continue;
        const oh_blob_role role = rules[i].role;
        const bool lists_rois = role == OH_ROLE_ROIS || role == OH_ROLE_RESTORE;
        const bool foreground = lists_rois && (strstr(name, "mask") || strstr(name, "keypoint") ||
                                               strstr(name, "body_uv"));
        return (oh_blob_meaning){role, foreground, oh_blob_fpn_level(name)};
    }
    return (oh_blob_meaning){OH_ROLE_UNKNOWN};
}

/* "Class:input,input" or "module.Class.forward:3". Forks add suffixes to the class. */
static oh_python_class class_named_in(const char *text) {
    static const struct {
        const char *stem;
        oh_python_class kind;
    } classes[] = {
        {"GenerateProposals", OH_PYTHON_PROPOSALS},
        {"GenerateProposalLabels", OH_PYTHON_PROPOSAL_LABELS},
        {"CollectAndDistribute", OH_PYTHON_COLLECT},
        {"BBoxAccuracy", OH_PYTHON_BOX_ACCURACY},
        {"DecodeBBoxes", OH_PYTHON_DECODE_BOXES},
        {"DistributeCascade", OH_PYTHON_DISTRIBUTE_CASCADE},
    };
    const size_t length = strcspn(text, ":");
    if (length == strlen("Feed") && oh_starts_with(text, "Feed")) return OH_PYTHON_FEED;
    for (int i = 0; i < OH_COUNT(classes); i++)
        if (memmem(text, length, classes[i].stem, strlen(classes[i].stem))) return classes[i].kind;
    return OH_PYTHON_UNKNOWN;
}

oh_python_class oh_python_class_of(const oh_node *node) {
    const oh_python_class named = class_named_in(node->name);
    return named != OH_PYTHON_UNKNOWN ? named : class_named_in(oh_node_string(node, "token", ""));
}
