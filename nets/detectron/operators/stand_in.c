/* Stand-in values for Detectron's blobs. Each is a function of the seed and of its position, so
 * blobs that describe the same RoI or anchor agree, and any shape from --input can be filled. */
#include "harness/op/element.h"
#include "harness/op/random.h"
#include "nets/detectron/operators/minibatch.h"

/* Independent random streams. */
enum { BOXES = 1, CLASSES, SAMPLED_ANCHORS, FOREGROUND_ANCHORS, VALUES };
enum { IGNORED = -1 /* a label that no loss counts */ };
static const float TARGET_SPREAD = 0.2f;

typedef struct {
    const oh_minibatch *batch;
    const oh_minibatch_blob *blob;
    const oh_config *config;
    const oh_tensor *tensor;
    uint64_t seed;
    int64_t count, columns; /* elements; those of one row */
} filling;

static uint64_t stream(const filling *f, int which) {
    return oh_random_bits(f->seed, which);
}

static void put(const filling *f, int64_t at, double value) {
    if (at < f->count) oh_store(f->tensor->data, f->tensor->dtype, at, value);
}

static void put_everywhere(const filling *f, double value) {
    for (int64_t i = 0; i < f->count; i++) put(f, i, value);
}

static float centred(const filling *f, int64_t index) {
    return 2 * oh_random_uniform(stream(f, VALUES), index) - 1;
}

/* A seeded x1, y1, x2, y2 inside an image. */
static void stand_in_box(uint64_t seed, int64_t index, int64_t height, int64_t width,
                         float box[4]) {
    const int64_t extent[2] = {width, height};
    for (int axis = 0; axis < 2; axis++) {
        const float last = (float)oh_max(0, extent[axis] - 1);
        const float side = last * (0.05f + 0.45f * oh_random_uniform(seed, 4 * index + axis));
        box[axis] = (last - side) * oh_random_uniform(seed, 4 * index + 2 + axis);
        box[axis + 2] = fminf(box[axis] + side, last);
    }
}

static int64_t object_class(const filling *f, int64_t index) {
    if (f->batch->classes < 2) return 0;
    return 1 + oh_random_below(stream(f, CLASSES), index, f->batch->classes - 1);
}

/* 0 is the background. */
static int64_t roi_class(const filling *f, int64_t roi) {
    const oh_roi_list *list = &f->batch->rois;
    return roi % list->per_image < list->foreground_per_image ? object_class(f, roi) : 0;
}

/* The RoI that a row of the mask or keypoint blobs describes. */
static int64_t roi_of_foreground(const filling *f, int64_t row) {
    const oh_roi_list *list = &f->batch->rois;
    return row / list->foreground_per_image * list->per_image + row % list->foreground_per_image;
}

static void roi_box(const filling *f, int64_t roi, float box[4]) {
    const oh_images *images = &f->batch->images;
    stand_in_box(stream(f, BOXES), roi, images->height, images->width, box);
}

static void fill_rois(const filling *f) {
    const int levels = f->blob->level_count ? f->blob->level_count : 1;
    const int first_coordinate = f->columns > 4;
    for (int64_t row = 0; row < f->count / f->columns; row++) {
        int64_t roi = row * levels + f->blob->level_index;
        if (f->blob->meaning.foreground) roi = roi_of_foreground(f, roi);
        const int64_t last_image = oh_max(0, f->batch->images.count - 1);
        put(f, row * f->columns, (double)oh_min(roi / f->batch->rois.per_image, last_image));
        float box[4];
        roi_box(f, roi, box);
        for (int k = 0; k < 4; k++) put(f, row * f->columns + first_coordinate + k, box[k]);
    }
}

static void fill_restore(const filling *f) {
    const int levels = f->blob->level_count ? f->blob->level_count : 1;
    int64_t position = 0;
    for (int level = 0; level < levels; level++)
        for (int64_t roi = level; roi < f->count; roi += levels) put(f, roi, (double)position++);
}

/* Four columns for each class, of which only the RoI's own class has any values. */
static void fill_box_regression(const filling *f) {
    const int64_t classes = f->columns / 4;
    for (int64_t roi = 0; classes && roi < f->count / f->columns; roi++) {
        const int64_t label = roi_class(f, roi);
        for (int k = 0; label && k < 4; k++) {
            const bool weight = f->blob->meaning.role == OH_ROLE_BOX_WEIGHTS;
            put(f, roi * f->columns + 4 * oh_min(label, classes - 1) + k,
                weight ? 1 : TARGET_SPREAD * centred(f, 4 * roi + k));
        }
    }
}

/* x1, y1, x2, y2 and the overlap, for foreground RoIs. */
static void fill_matched_boxes(const filling *f) {
    for (int64_t roi = 0; roi < f->count / f->columns; roi++) {
        if (!roi_class(f, roi)) continue;
        float box[5] = {[4] = 1};
        roi_box(f, roi, box);
        for (int k = 0; k < 5; k++) put(f, roi * f->columns + k, box[k]);
    }
}

static void fill_masks(const filling *f) {
    put_everywhere(f, IGNORED);
    const int64_t cells = oh_min(f->batch->mask_cells, f->columns);
    for (int64_t row = 0; row < f->count / f->columns; row++) {
        const int64_t plane =
            oh_min(roi_class(f, roi_of_foreground(f, row)), f->columns / cells - 1);
        for (int64_t cell = 0; cell < cells; cell++)
            put(f, row * f->columns + plane * cells + cell, centred(f, row * cells + cell) > 0);
    }
}

/* What a sampled anchor puts in this blob. */
static double rpn_value(const filling *f, int64_t at, bool foreground, double samples) {
    switch (f->blob->meaning.role) {
    case OH_ROLE_RPN_LABELS: return foreground;
    case OH_ROLE_RPN_TARGETS: return foreground ? TARGET_SPREAD * centred(f, at) : 0;
    case OH_ROLE_RPN_INSIDE_WEIGHTS: return foreground;
    default: return 1 / samples;
    }
}

/* Samples about RPN_BATCH_SIZE_PER_IM anchors inside each image; the rest are ignored. */
static void fill_rpn_field(const filling *f) {
    const bool labels = f->blob->meaning.role == OH_ROLE_RPN_LABELS;
    if (labels) put_everywhere(f, IGNORED);
    if (f->tensor->shape.rank != 4) return;
    const int64_t *dim = f->tensor->shape.dim, values = labels ? 1 : 4, anchors = dim[1] / values;
    const int level = f->blob->meaning.level;
    const int64_t stride = oh_rpn_stride(f->config, level);
    const int64_t height = oh_min(dim[2], oh_ceil_div(f->batch->images.height, stride));
    const int64_t width = oh_min(dim[3], oh_ceil_div(f->batch->images.width, stride));
    const int64_t levels = level ? oh_max(1, oh_config_int(f->config, "FPN.RPN_MAX_LEVEL") -
                                                 oh_config_int(f->config, "FPN.RPN_MIN_LEVEL") + 1)
                                 : 1;
    const double samples = oh_config_float(f->config, "TRAIN.RPN_BATCH_SIZE_PER_IM");
    const double share = oh_config_float(f->config, "TRAIN.RPN_FG_FRACTION");
    const int64_t candidates = anchors * height * width;
    const double chance = samples / (double)levels / (double)oh_max(1, candidates);
    const uint64_t sampling = oh_random_bits(stream(f, SAMPLED_ANCHORS), level);
    for (int64_t i = 0; i < dim[0] * candidates; i++) {
        if (oh_random_uniform(sampling, i) >= chance) continue;
        const bool foreground = oh_random_uniform(stream(f, FOREGROUND_ANCHORS), i) < share;
        const int64_t x = i % width, y = i / width % height, anchor = i / width / height;
        for (int64_t k = 0; k < values; k++) {
            const int64_t at = ((anchor * values + k) * dim[2] + y) * dim[3] + x;
            put(f, at, rpn_value(f, at, foreground, samples));
        }
    }
}

/* Positive anchor `index` of `positives`, as a position among a level's `anchors` labels. */
static int64_t retina_position(const filling *f, int64_t index, int64_t positives,
                               int64_t anchors) {
    const int64_t step = oh_max(1, anchors / positives);
    return (index * step + oh_random_below(stream(f, SAMPLED_ANCHORS), index, step)) % anchors;
}

/* The rows of the node's location blobs at one FPN level, or at all for level 0. */
static int64_t retina_positive_count(const oh_call *c, int level) {
    const oh_minibatch *batch = c->state;
    int64_t count = 0;
    for (int i = 0; i < c->out_count; i++) {
        const oh_blob_meaning *meaning = &batch->blobs[i].meaning;
        if (meaning->role == OH_ROLE_RETINA_LOCATIONS && (!level || meaning->level == level))
            count += oh_tensor_count(&c->out[i]) / 4;
    }
    return count;
}

static void fill_retina_labels(const filling *f, int64_t positives) {
    for (int64_t i = 0; i < positives; i++)
        put(f, retina_position(f, i, positives, f->count), (double)object_class(f, i));
}

/* Rows of image, first channel, y and x in the box predictions. */
static void fill_retina_locations(const filling *f) {
    const oh_shape labels =
        oh_retina_label_shape(f->config, &f->batch->images, f->blob->meaning.level);
    const int64_t *dim = labels.dim, anchors = oh_shape_count(&labels), positives = f->count / 4;
    const bool by_class = oh_config_bool(f->config, "RETINANET.CLASS_SPECIFIC_BBOX");
    const int64_t boxes = by_class ? oh_max(1, f->batch->classes - 1) : 1;
    for (int64_t i = 0; anchors > 0 && i < positives; i++) {
        const int64_t at = retina_position(f, i, positives, anchors), plane = at / dim[3] / dim[2];
        const int64_t image = plane / dim[1], y = at / dim[3] % dim[2];
        const int64_t box = by_class ? oh_max(0, object_class(f, i) - 1) : 0;
        put(f, 4 * i, (double)image);
        put(f, 4 * i + 1, 4 * ((double)(plane % dim[1]) * (double)boxes + (double)box));
        put(f, 4 * i + 2, (double)y);
        put(f, 4 * i + 3, (double)(at % dim[3]));
    }
}

/* For the blobs whose elements do not depend on each other. */
static double element_value(const filling *f, int64_t i) {
    const oh_images *images = &f->batch->images;
    switch (f->blob->meaning.role) {
    case OH_ROLE_IMAGE_INFO:
        return i % 3 == 2 ? 1 : (double)(i % 3 ? images->width : images->height);
    case OH_ROLE_LABELS: return (double)roi_class(f, i);
    case OH_ROLE_HAS_MASK:
        return i % f->batch->rois.per_image < f->batch->rois.foreground_per_image;
    case OH_ROLE_ROI_SCORES:
    case OH_ROLE_BODY_PARTS:
    case OH_ROLE_BODY_POINTS:
    case OH_ROLE_BODY_UV:
    case OH_ROLE_METRIC: return fabsf(centred(f, i));
    case OH_ROLE_KEYPOINT_LOCATIONS:
        return (double)oh_random_below(stream(f, VALUES), i, f->batch->heatmap_cells);
    case OH_ROLE_RETINA_TARGETS: return TARGET_SPREAD * centred(f, i);
    /* Pixels in -1..1 keep the losses of untrained weights finite. Zero is a valid index. */
    default: return oh_dtype_is_float(f->tensor->dtype) ? centred(f, i) : 0;
    }
}

static void fill_blob(const oh_call *c, const filling *f) {
    switch (f->blob->meaning.role) {
    case OH_ROLE_ROIDB: break;
    case OH_ROLE_RPN_LABELS:
    case OH_ROLE_RPN_TARGETS:
    case OH_ROLE_RPN_INSIDE_WEIGHTS:
    case OH_ROLE_RPN_OUTSIDE_WEIGHTS: fill_rpn_field(f); break;
    case OH_ROLE_ROIS: fill_rois(f); break;
    case OH_ROLE_RESTORE: fill_restore(f); break;
    case OH_ROLE_BOX_TARGETS:
    case OH_ROLE_BOX_WEIGHTS: fill_box_regression(f); break;
    case OH_ROLE_MATCHED_BOXES: fill_matched_boxes(f); break;
    case OH_ROLE_MASKS: fill_masks(f); break;
    case OH_ROLE_KEYPOINT_WEIGHTS:
    case OH_ROLE_KEYPOINT_NORMALIZER: put_everywhere(f, 1); break;
    case OH_ROLE_RETINA_LABELS:
        fill_retina_labels(f, retina_positive_count(c, f->blob->meaning.level));
        break;
    case OH_ROLE_RETINA_LOCATIONS: fill_retina_locations(f); break;
    /* The losses divide by the first. None reads the second. */
    case OH_ROLE_RETINA_FOREGROUND:
    case OH_ROLE_RETINA_BACKGROUND:
        put_everywhere(f, (double)(retina_positive_count(c, 0) + 1));
        break;
    default:
        for (int64_t i = 0; i < f->count; i++) put(f, i, element_value(f, i));
    }
}

void oh_minibatch_run(oh_call *c) {
    const oh_minibatch *batch = c->state;
    for (int i = 0; i < c->out_count; i++) {
        const oh_tensor *tensor = &c->out[i];
        if (!tensor->data || !oh_tensor_bytes(tensor)) continue;
        memset(tensor->data, 0, (size_t)oh_tensor_bytes(tensor));
        const filling f = {batch,
                           &batch->blobs[i],
                           c->env->config,
                           tensor,
                           oh_call_seed(c),
                           oh_tensor_count(tensor),
                           oh_shape_span(&tensor->shape, 1, tensor->shape.rank)};
        fill_blob(c, &f);
    }
}
