/* The config values that a Detectron net betrays. Overrides on Detectron's command line never
 * reach the config file, so the net is the better witness. */
#pragma once

#include "harness/graph/graph.h"

/* Each is 0 or false where the net does not show it. */
typedef struct {
    int64_t classes, box_classes, anchors;
    int64_t mask_classes, mask_resolution;
    int64_t keypoints, heatmap_size;
    int64_t rpn_samples; /* RPN_BATCH_SIZE_PER_IM x IMS_PER_BATCH */
    int deepest_level;   /* of the FPN */
    bool fpn, retinanet;
    int64_t body_heatmap_size, body_patches; /* DensePose's */
} oh_net_facts;

oh_net_facts oh_net_facts_of(const oh_graph *graph);
