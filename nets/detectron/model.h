/* Detectron's models, under Detectron's blob names. */
#pragma once

#include "harness/op/registry.h"
#include "nets/builder.h"
#include "nets/detectron/config.h"

enum { OH_LEVELS = 10 }; /* level L has stride 2^L */

typedef struct {
    oh_builder net;
    oh_config *config;
    const oh_registry *registry;
    bool trains;
    oh_layer features[OH_LEVELS]; /* what the heads read: by FPN level, or only `top_level` */
    int top_level;
    bool multilevel;
    oh_blob_ids losses;
    oh_status status; /* the first failure; building goes on, and its result is dropped */
    oh_error *err;
} oh_model;

#define OH_KEY_INT(m, key) oh_config_int((m)->config, key)
#define OH_KEY_ON(m, key) oh_config_bool((m)->config, key)
#define OH_KEY(m, key) oh_config_string((m)->config, key)
#define oh_model_fail(m, ...)                                                                      \
    ((m)->status == OH_OK ? (void)((m)->status = oh_fail((m)->err, OH_INVALID, __VA_ARGS__))       \
                          : (void)0)

#define OH_SMALL_GAUSSIAN "GaussianFill std=0.01"
#define OH_TINY_GAUSSIAN "GaussianFill std=0.001"

/* build.c: the net that Detectron would build from a checked config: for training on NUM_GPUS, or
 * with OPHUNT.INFERENCE for inference, the mask and keypoint nets after the main one. */
oh_status oh_detectron_build(const oh_registry *registry, oh_graph *graph, oh_config *config,
                             oh_notes *assumptions, oh_error *err);

/* model.c */
/* The position of the function that `key` names among the space-separated `functions`. Modules
 * are ignored, as they have been renamed. Fails with 0. */
int oh_model_function(oh_model *m, const char *key, const char *functions);
/* Makes the last operator a loss, whose output `output` has that weight. */
void oh_model_loss(oh_model *m, int output, double weight);
void oh_model_python(oh_model *m, const char *class_name, const char *inputs, const char *outputs);
/* The blobs that carry a stage's RoIs, and in training their labels. */
const char *oh_model_roi_blobs(oh_model *m, int stage);
/* "" for stage 1, then "_2" and so on. */
const char *oh_model_stage_suffix(oh_model *m, int stage);

/* backbone.c */
void oh_model_add_body(oh_model *m);
/* With `group_norm`, the convolution has no bias and a GroupNorm after it. */
oh_layer oh_model_conv(oh_model *m, oh_layer in, const char *name, oh_conv_spec spec,
                       bool group_norm);
/* A res5 stage on pooled RoIs of that resolution. */
oh_layer oh_model_roi_stage(oh_model *m, oh_layer in, const char *prefix, int64_t inner,
                            int64_t dilation, int64_t resolution);

/* dense_heads.c */
void oh_model_add_rpn(oh_model *m);
void oh_model_add_retinanet(oh_model *m);

/* roi_heads.c */
void oh_model_add_box_heads(oh_model *m);
void oh_model_add_rfcn_head(oh_model *m);
/* `section` is FAST_RCNN, MRCNN or KRCNN. */
oh_layer oh_model_pool_rois(oh_model *m, const char *section, const char *rois, const char *name);

/* instance_heads.c */
void oh_model_add_mask_head(oh_model *m);
void oh_model_add_keypoint_head(oh_model *m);
