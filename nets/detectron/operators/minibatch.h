/* The blobs that Detectron's Python makes for one GPU: their sizes, from their names and the
 * config, and stand-in values for them. */
#pragma once

#include "nets/detectron/images.h"
#include "nets/detectron/operators/blob_names.h"

/* A list of RoIs, image by image. Each image's foreground comes first. */
typedef struct {
    int64_t count, per_image, foreground_per_image;
} oh_roi_list;

typedef struct {
    oh_blob_meaning meaning;
    int level_index, level_count; /* among the outputs that split one list over FPN levels */
} oh_minibatch_blob;

typedef struct {
    oh_images images; /* count 0: not a Detectron net, so no size follows from a name */
    oh_roi_list rois;
    int64_t foreground; /* rows of the mask and keypoint blobs */
    int64_t classes, box_classes, mask_classes, mask_cells, keypoints, heatmap_cells;
    oh_minibatch_blob *blobs; /* for each output */
} oh_minibatch;

/* Whether the run has a Detectron config, if only an assumed one. */
bool oh_has_detectron_config(const oh_env *env);

/* `count` RoIs from `images` images, sampled as for training. */
oh_roi_list oh_roi_list_of(const oh_config *config, int64_t count, int64_t images);
int64_t oh_roi_list_foreground(const oh_roi_list *list);

/* Reads the outputs' names and the config into c->state, with a training minibatch's RoIs. */
oh_minibatch *oh_minibatch_start(oh_call *c);
void oh_minibatch_set_rois(oh_call *c, oh_minibatch *batch, int64_t count);
/* Plans each output that is still unset or that --input gives. Fails naming those that have no
 * rule; `maker` says what writes them. */
oh_status oh_minibatch_plan(oh_call *c, oh_minibatch *batch, const char *maker);
/* A whole run: seeded values that are valid for each output's readers, at the planned sizes. */
void oh_minibatch_run(oh_call *c);

/* N x anchors x H x W, for RetinaNet's labels at an FPN level. */
oh_shape oh_retina_label_shape(const oh_config *config, const oh_images *images, int level);
/* The pixels between neighbouring anchors. */
int64_t oh_rpn_stride(const oh_config *config, int level);
