#include "nets/detectron/operators/minibatch.h"

#include <math.h>

#include "harness/op/plan.h"

enum {
    COCO_CLASSES = 81,
    COCO_KEYPOINTS = 17,
    ZOO_HEATMAP_SIZE = 56,
    BODY_POINTS = 196,     /* that DensePose has room for in each RoI */
    ROIDB_FLOATS = 1024,   /* for each image: its pickled annotations, one byte to a float */
    RETINA_POSITIVES = 64, /* anchors that match an object, for each image and level */
};

bool oh_has_detectron_config(const oh_env *env) {
    return env->config->entries.count > 0;
}

oh_roi_list oh_roi_list_of(const oh_config *config, int64_t count, int64_t images) {
    const int64_t per_image = oh_max(1, oh_ceil_div(count, oh_max(1, images)));
    const double share = rint(oh_config_float(config, "TRAIN.FG_FRACTION") * (double)per_image);
    /* An image without foreground still sends one RoI through the mask head. */
    return (oh_roi_list){count, per_image,
                         oh_max(1, oh_min(oh_size_from_double(share), per_image))};
}

int64_t oh_roi_list_foreground(const oh_roi_list *list) {
    return list->count / list->per_image * list->foreground_per_image +
           oh_min(list->count % list->per_image, list->foreground_per_image);
}

/* How many of `count` RoIs one level gets: RoI r goes to level r % level_count. */
static int64_t level_share(int64_t count, int level_index, int level_count) {
    return count / level_count + (level_index < count % level_count);
}

int64_t oh_rpn_stride(const oh_config *config, int level) {
    return level ? INT64_C(1) << level : oh_config_int(config, "RPN.STRIDE");
}

static int64_t positive_or(const oh_config *config, const char *key, int64_t fallback) {
    const int64_t value = oh_config_int(config, key);
    return value > 0 ? value : fallback;
}

static int64_t rpn_anchors(const oh_config *config, int level) {
    const int64_t shown = oh_config_int(config, "OPHUNT.ANCHORS");
    if (shown > 0) return shown;
    if (level) return oh_config_length(config, "FPN.RPN_ASPECT_RATIOS");
    return oh_config_length(config, "RPN.SIZES") * oh_config_length(config, "RPN.ASPECT_RATIOS");
}

/* The "wide" blobs cover a square that holds the largest image in either orientation. */
static oh_shape rpn_field_shape(const oh_config *config, const oh_images *images, int level,
                                int64_t values_per_anchor) {
    const int64_t longest = oh_max(images->max_size, oh_max(images->height, images->width));
    const int64_t padded = oh_round_up(longest, oh_config_int(config, "FPN.COARSEST_STRIDE"));
    const int64_t side = oh_ceil_div(padded, oh_rpn_stride(config, level));
    return OH_SHAPE(images->count, values_per_anchor * rpn_anchors(config, level), side, side);
}

oh_shape oh_retina_label_shape(const oh_config *config, const oh_images *images, int level) {
    int64_t anchors = oh_config_int(config, "OPHUNT.ANCHORS");
    if (anchors <= 0)
        anchors = oh_config_int(config, "RETINANET.SCALES_PER_OCTAVE") *
                  oh_config_length(config, "RETINANET.ASPECT_RATIOS");
    const int64_t stride = INT64_C(1) << level;
    return OH_SHAPE(images->count, anchors, oh_ceil_div(images->height, stride),
                    oh_ceil_div(images->width, stride));
}

static int64_t retina_positives(const oh_config *config, const oh_images *images, int level) {
    const oh_shape labels = oh_retina_label_shape(config, images, level);
    return oh_min(oh_shape_count(&labels), oh_size_mul(images->count, RETINA_POSITIVES));
}

/* "rois_2" of "rois_2_fpn3" and of "rois_2_idx_restore_int32". */
static size_t list_name_length(const char *name) {
    const char *end = strstr(name, "_fpn");
    if (!end) end = strstr(name, "_idx_restore");
    return end ? (size_t)(end - name) : strlen(name);
}

static const char *output_name(const oh_call *c, int index) {
    return oh_graph_name(c->graph, c->node->outputs[index]);
}

static void count_levels(const oh_call *c, oh_minibatch_blob *blobs, int index) {
    const char *name = output_name(c, index);
    const size_t length = list_name_length(name);
    for (int i = 0; i < c->out_count; i++) {
        if (blobs[i].meaning.role != OH_ROLE_ROIS || !blobs[i].meaning.level) continue;
        const char *other = output_name(c, i);
        if (strncmp(name, other, length) != 0 || list_name_length(other) != length) continue;
        blobs[index].level_count++;
        blobs[index].level_index += blobs[i].meaning.level < blobs[index].meaning.level;
    }
}

static void read_head_sizes(const oh_config *config, oh_minibatch *batch) {
    batch->classes = positive_or(config, "MODEL.NUM_CLASSES", COCO_CLASSES);
    const bool agnostic = oh_config_bool(config, "MODEL.CLS_AGNOSTIC_BBOX_REG");
    batch->box_classes = positive_or(config, "OPHUNT.BOX_CLASSES", agnostic ? 2 : batch->classes);
    batch->mask_classes = oh_config_bool(config, "MRCNN.CLS_SPECIFIC_MASK") ? batch->classes : 1;
    const int64_t resolution = oh_config_int(config, "MRCNN.RESOLUTION");
    batch->mask_cells = resolution * resolution;
    batch->keypoints = positive_or(config, "KRCNN.NUM_KEYPOINTS", COCO_KEYPOINTS);
    const int64_t heatmap = positive_or(config, "KRCNN.HEATMAP_SIZE", ZOO_HEATMAP_SIZE);
    batch->heatmap_cells = heatmap * heatmap;
}

static const oh_constant *given_output(const oh_call *c, int index) {
    return c->given ? c->given[index] : NULL;
}

void oh_minibatch_set_rois(oh_call *c, oh_minibatch *batch, int64_t count) {
    batch->rois = oh_roi_list_of(c->env->config, count, batch->images.count);
    batch->foreground = oh_roi_list_foreground(&batch->rois);
}

oh_minibatch *oh_minibatch_start(oh_call *c) {
    const oh_config *config = c->env->config;
    oh_minibatch *batch = oh_plan_state(c, sizeof *batch);
    batch->blobs = oh_arena_alloc(c->arena, (size_t)c->out_count, sizeof *batch->blobs);
    if (oh_has_detectron_config(c->env)) batch->images = oh_images_of_run(c->env);
    for (int i = 0; i < c->out_count; i++) {
        batch->blobs[i].meaning = oh_blob_meaning_of(output_name(c, i));
        const oh_constant *given = given_output(c, i);
        if (batch->images.count && batch->blobs[i].meaning.role == OH_ROLE_IMAGE && given &&
            given->shape.rank == 4 && given->shape.dim[0] > 0) {
            const int64_t *dim = given->shape.dim;
            batch->images = (oh_images){dim[0], dim[2], dim[3], batch->images.max_size};
        }
    }
    for (int i = 0; i < c->out_count; i++) {
        const oh_blob_meaning *meaning = &batch->blobs[i].meaning;
        if (meaning->role == OH_ROLE_RESTORE || (meaning->role == OH_ROLE_ROIS && meaning->level))
            count_levels(c, batch->blobs, i);
    }
    read_head_sizes(config, batch);
    const int64_t per_image = oh_config_int(config, "TRAIN.BATCH_SIZE_PER_IM");
    oh_minibatch_set_rois(c, batch, oh_size_mul(batch->images.count, per_image));
    return batch;
}

/* A whole list of RoIs from --input also sizes its labels, targets and levels. */
static void follow_given_rois(oh_call *c, oh_minibatch *batch, bool foreground) {
    for (int i = 0; i < c->out_count; i++) {
        const oh_blob_meaning *meaning = &batch->blobs[i].meaning;
        const oh_constant *given = given_output(c, i);
        if (meaning->role != OH_ROLE_ROIS || meaning->level || meaning->foreground != foreground ||
            !given || given->shape.rank != 2 || given->shape.dim[0] < 0)
            continue;
        if (foreground)
            batch->foreground = given->shape.dim[0];
        else
            oh_minibatch_set_rois(c, batch, given->shape.dim[0]);
    }
}

static oh_dtype dtype_by_name(const oh_call *c, const oh_minibatch *batch, int index) {
    const oh_blob_role role = batch->blobs[index].meaning.role;
    const bool by_name = role == OH_ROLE_UNKNOWN || role == OH_ROLE_BODY_PARTS;
    const bool whole = role == OH_ROLE_RETINA_LABELS || role == OH_ROLE_RESTORE ||
                       strstr(output_name(c, index), "int32") ||
                       (by_name && strstr(output_name(c, index), "label"));
    return whole ? OH_I32 : OH_F32;
}

/* False if there is no rule. */
static bool shape_by_name(const oh_config *config, const oh_minibatch *batch,
                          const oh_minibatch_blob *blob, oh_shape *shape) {
    const oh_images *images = &batch->images;
    const int level = blob->meaning.level;
    int64_t rows = blob->meaning.foreground ? batch->foreground : batch->rois.count;
    if (blob->meaning.role == OH_ROLE_ROIS && level && blob->level_count)
        rows = level_share(rows, blob->level_index, blob->level_count);
    switch (blob->meaning.role) {
    case OH_ROLE_IMAGE: *shape = OH_SHAPE(images->count, 3, images->height, images->width); break;
    case OH_ROLE_IMAGE_INFO: *shape = OH_SHAPE(images->count, 3); break;
    case OH_ROLE_ROIDB: *shape = OH_SHAPE(oh_size_mul(images->count, ROIDB_FLOATS)); break;
    case OH_ROLE_RPN_LABELS: *shape = rpn_field_shape(config, images, level, 1); break;
    case OH_ROLE_RPN_TARGETS:
    case OH_ROLE_RPN_INSIDE_WEIGHTS:
    case OH_ROLE_RPN_OUTSIDE_WEIGHTS: *shape = rpn_field_shape(config, images, level, 4); break;
    case OH_ROLE_ROIS:
    case OH_ROLE_MATCHED_BOXES: *shape = OH_SHAPE(rows, 5); break;
    case OH_ROLE_ROI_SCORES: *shape = OH_SHAPE(rows, 1); break;
    case OH_ROLE_RESTORE:
    case OH_ROLE_LABELS:
    case OH_ROLE_HAS_MASK: *shape = OH_SHAPE(rows); break;
    case OH_ROLE_BOX_TARGETS:
    case OH_ROLE_BOX_WEIGHTS: *shape = OH_SHAPE(rows, 4 * batch->box_classes); break;
    case OH_ROLE_MASKS:
        *shape = OH_SHAPE(batch->foreground, oh_size_mul(batch->mask_classes, batch->mask_cells));
        break;
    case OH_ROLE_KEYPOINT_LOCATIONS:
    case OH_ROLE_KEYPOINT_WEIGHTS:
        *shape = OH_SHAPE(oh_size_mul(batch->foreground, batch->keypoints));
        break;
    case OH_ROLE_BODY_PARTS: {
        const int64_t side = oh_config_int(config, "OPHUNT.BODY_HEATMAP_SIZE");
        *shape = OH_SHAPE(batch->foreground, oh_size_mul(side, side));
        break;
    }
    case OH_ROLE_BODY_POINTS: *shape = OH_SHAPE(batch->foreground, BODY_POINTS); break;
    case OH_ROLE_BODY_UV:
        *shape = OH_SHAPE(batch->foreground,
                          oh_size_mul(BODY_POINTS, oh_config_int(config, "OPHUNT.BODY_PATCHES")));
        break;
    case OH_ROLE_KEYPOINT_NORMALIZER: *shape = OH_SCALAR; break;
    case OH_ROLE_RETINA_LABELS: *shape = oh_retina_label_shape(config, images, level); break;
    case OH_ROLE_RETINA_TARGETS:
    case OH_ROLE_RETINA_LOCATIONS:
        *shape = OH_SHAPE(retina_positives(config, images, level), 4);
        break;
    case OH_ROLE_RETINA_FOREGROUND:
    case OH_ROLE_RETINA_BACKGROUND:
    case OH_ROLE_METRIC: *shape = OH_SHAPE(1); break;
    case OH_ROLE_UNKNOWN: return false;
    }
    return true;
}

static void note_assumptions(const oh_call *c, const oh_minibatch *batch, uint32_t roles,
                             bool splits) {
    oh_notes *notes = c->env->assumptions;
    if (splits)
        oh_notes_add(notes,
                     "RoIs are split evenly over the FPN levels. A level's blobs keep the "
                     "size of its fullest batch, so a long run can take a few percent more.");
    if (roles & (1u << OH_ROLE_MASKS | 1u << OH_ROLE_KEYPOINT_LOCATIONS | 1u << OH_ROLE_BODY_PARTS))
        oh_notes_add(notes, "Every image fills its share of foreground RoIs (TRAIN.FG_FRACTION).");
    if (roles & 1u << OH_ROLE_RETINA_TARGETS)
        oh_notes_add(notes, "%d anchors match an object in each image and FPN level.",
                     RETINA_POSITIVES);
    if ((roles & (1u << OH_ROLE_BOX_TARGETS | 1u << OH_ROLE_MASKS)) &&
        oh_config_int(c->env->config, "MODEL.NUM_CLASSES") <= 0)
        oh_plan_warn(c, "MODEL.NUM_CLASSES is not set, so it is COCO's %" PRId64 ".",
                     batch->classes);
}

static oh_status ask_for_sizes(oh_call *c, const oh_minibatch *batch, const char *maker) {
    oh_text options = {0};
    for (int i = 0; i < c->out_count; i++)
        if (oh_wants_output(c, i) && !oh_is_set(&c->out[i]))
            oh_text_printf(&options, " --input %s=SHAPE%s", oh_name_without_gpu(output_name(c, i)),
                           dtype_by_name(c, batch, i) == OH_I32 ? ":int32" : "");
    const oh_status status = oh_plan_fail(c, "the net does not hold the sizes of what %s; add%s",
                                          maker, oh_text_string(&options));
    oh_text_free(&options);
    return status;
}

oh_status oh_minibatch_plan(oh_call *c, oh_minibatch *batch, const char *maker) {
    follow_given_rois(c, batch, false);
    follow_given_rois(c, batch, true);
    uint32_t roles = 0;
    bool splits = false, complete = true;
    for (int i = 0; i < c->out_count; i++) {
        if (!oh_wants_output(c, i)) continue;
        const oh_minibatch_blob *blob = &batch->blobs[i];
        const oh_constant *given = given_output(c, i);
        oh_shape shape;
        if (given) {
            const oh_dtype named = given->dtype;
            oh_plan_output(c, i, named != OH_UNSET ? named : dtype_by_name(c, batch, i),
                           given->shape);
        } else if (oh_is_set(&c->out[i])) {
            continue;
        } else if (batch->images.count && shape_by_name(c->env->config, batch, blob, &shape)) {
            oh_plan_output(c, i, dtype_by_name(c, batch, i), shape);
            roles |= 1u << blob->meaning.role;
            splits |= blob->level_count > 1;
        } else {
            complete = false;
        }
    }
    if (!complete) return ask_for_sizes(c, batch, maker);
    note_assumptions(c, batch, roles, splits);
    return OH_OK;
}
