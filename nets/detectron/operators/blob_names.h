/* What Detectron's data blobs and Python operators are, going by their names. */
#pragma once

#include "harness/graph/graph.h"

typedef enum {
    OH_ROLE_UNKNOWN,
    OH_ROLE_IMAGE,
    OH_ROLE_IMAGE_INFO,
    OH_ROLE_ROIDB,
    OH_ROLE_RPN_LABELS,
    OH_ROLE_RPN_TARGETS,
    OH_ROLE_RPN_INSIDE_WEIGHTS,
    OH_ROLE_RPN_OUTSIDE_WEIGHTS,
    OH_ROLE_ROIS,
    OH_ROLE_ROI_SCORES,
    OH_ROLE_RESTORE, /* puts the FPN levels' RoIs, concatenated, back in order */
    OH_ROLE_LABELS,
    OH_ROLE_BOX_TARGETS,
    OH_ROLE_BOX_WEIGHTS,
    OH_ROLE_MATCHED_BOXES,
    OH_ROLE_HAS_MASK,
    OH_ROLE_MASKS,
    OH_ROLE_KEYPOINT_LOCATIONS,
    OH_ROLE_KEYPOINT_WEIGHTS,
    OH_ROLE_KEYPOINT_NORMALIZER,
    OH_ROLE_BODY_PARTS,  /* DensePose: a value for each cell of the heatmap */
    OH_ROLE_BODY_POINTS, /* for each annotated point */
    OH_ROLE_BODY_UV,     /* for each point and patch */
    OH_ROLE_RETINA_LABELS,
    OH_ROLE_RETINA_TARGETS,
    OH_ROLE_RETINA_LOCATIONS,
    OH_ROLE_RETINA_FOREGROUND,
    OH_ROLE_RETINA_BACKGROUND,
    OH_ROLE_METRIC,
} oh_blob_role;

typedef struct {
    oh_blob_role role;
    bool foreground; /* RoIs of a mask or keypoint head, which sees only the objects */
    int level;       /* the L of "_fpnL", or 0 */
} oh_blob_meaning;

/* Goes by the words in the name, so that scopes, cascade stages and a fork's prefixes pass. */
oh_blob_meaning oh_blob_meaning_of(const char *name);
/* The L of "_fpnL", or 0. */
int oh_blob_fpn_level(const char *name);

typedef enum {
    OH_PYTHON_UNKNOWN,
    OH_PYTHON_PROPOSALS,
    OH_PYTHON_PROPOSAL_LABELS,
    OH_PYTHON_COLLECT,
    OH_PYTHON_BOX_ACCURACY,
    OH_PYTHON_DECODE_BOXES,
    OH_PYTHON_DISTRIBUTE_CASCADE,
    OH_PYTHON_FEED, /* ours: what Detectron's test code feeds */
} oh_python_class;

/* From the start of the node's name, or else from its token. */
oh_python_class oh_python_class_of(const oh_node *node);
