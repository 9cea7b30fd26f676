/* From a head's outputs to detections, in Caffe2's own operators. */
#include "harness/op/element.h"
#include "ops/detect/boxes.h"
#include "ops/detect/rows.h"

static oh_status transform_plan(oh_call *c) {
    const oh_shape *rois = &c->in[0].shape, *deltas = &c->in[1].shape;
    const float *weights;
    OH_TRY(oh_expect_upright_floats(c));
    OH_TRY(oh_expect_shape(c, 0, "the RoIs", OH_SHAPE(rois->dim[0], rois->dim[1] == 4 ? 4 : 5)));
    OH_TRY(oh_expect_shape(c, 1, "the deltas", OH_SHAPE(rois->dim[0], deltas->dim[1] / 4 * 4)));
    OH_TRY(oh_expect_shape(c, 2, "im_info", OH_SHAPE(oh_max(c->in[2].shape.dim[0], 1), 3)));
    if (oh_node_arg(c->node, "weights") && oh_node_floats(c->node, "weights", &weights) != 4)
        return oh_plan_fail(c, "weights must be 4 floats");
    oh_plan_like(c, 0, 1);
    oh_plan_output(c, 1, OH_F32, OH_SHAPE(c->in[2].shape.dim[0]));
    return OH_OK;
}

/* Boxes are decoded in the original image's pixels. */
static void transform_run(oh_call *c) {
    const int64_t width = c->in[0].shape.dim[1], values = c->in[1].shape.dim[1],
                  images = c->in[2].shape.dim[0];
    const float *weights = (const float[]){1, 1, 1, 1};
    float *splits = c->out[1].data;
    oh_node_floats(c->node, "weights", &weights);
    oh_run_zero(c, splits, oh_tensor_bytes(&c->out[1]));
    for (int64_t row = 0; row < c->in[0].shape.dim[0] && c->out[0].data; row++) {
        const float *roi = (const float *)c->in[0].data + row * width;
        const int64_t image = width == 4 ? 0 : (int64_t)fminf(fmaxf(roi[0], 0), (float)images - 1);
        const float *info = (const float *)c->in[2].data + 3 * image;
        if (splits) splits[image]++;
        for (int64_t at = row * values; at < (row + 1) * values; at += 4) {
            float box[4], delta[4], *result = (float *)c->out[0].data + at;
            for (int k = 0; k < 4; k++) {
                box[k] = roi[width - 4 + k] / info[2];
                delta[k] = ((const float *)c->in[1].data)[at + k] / weights[k];
            }
            oh_decode_box(box, delta, truncf(info[0] / info[2] + 0.5f),
                          truncf(info[1] / info[2] + 0.5f), oh_box_one(c), result);
            for (int k = 0; k < 4 && oh_node_int(c->node, "apply_scale", 1); k++)
                result[k] *= info[2];
        }
    }
}

static const oh_case transform_cases[] = {
    {"moves by a width, and clips", .in = {"1x4 = 0 0 9 9", "1x4 = 1 0 0 0", "1x3 = 50 16 1"},
     .out = {"1x4 = 10 0 15 9"}},
};

const oh_op oh_op_bbox_transform = {
    .name = "BBoxTransform",
    .doc = "Applies each class's deltas to the RoIs.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 2),
    .args = OH_BOX_ARGS "weights apply_scale",
    .flags = OH_OP_HOST_CODE,
    .plan = transform_plan,
    .run = transform_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(transform_cases),
};

enum { OUT_SCORES, OUT_BOXES, OUT_CLASSES, OUT_SPLITS, OUT_KEEPS, OUT_KEEP_COUNTS };

static int64_t image_count(const oh_call *c) {
    return oh_is_set(&c->in[2]) ? oh_tensor_count(&c->in[2]) : 1;
}

/* Class 0 is the background. */
static int64_t class_count(const oh_call *c) {
    return c->in[0].shape.dim[1];
}

/* Where the boxes leave the background out, the scores have it last. */
static int64_t first_foreground(const oh_call *c) {
    return oh_node_int(c->node, "input_boxes_include_bg_cls", 1) != 0;
}

static int64_t boxes_in_row(const oh_call *c) {
    return oh_node_int(c->node, "cls_agnostic_bbox_reg", 0)
               ? 1
               : class_count(c) - 1 + first_foreground(c);
}

static oh_status limit_plan(oh_call *c) {
    OH_TRY(oh_expect_upright_floats(c));
    OH_TRY(oh_expect_rank(c, 0, "the scores", 2, 4));
    const int64_t rows = c->in[0].shape.dim[0], columns = c->in[0].shape.dim[1],
                  limit = oh_node_int(c->node, "detections_per_im", 100);
    OH_TRY(oh_expect_count(c, 0, "the scores", rows * columns));
    OH_TRY(oh_expect_count(c, 1, "the boxes", rows * 4 * boxes_in_row(c)));
    if (!oh_has_word("linear gaussian", oh_node_string(c->node, "soft_nms_method", "linear")))
        return oh_plan_fail(c, "soft_nms_method must be linear or gaussian");
    const int64_t all = rows * oh_max(class_count(c) - 1, 0),
                  most = limit > 0 ? oh_min(all, oh_size_mul(limit, image_count(c))) : all;
    int64_t count = most;
    OH_TRY(oh_rows_given(c, OUT_SPLITS, &count));
    oh_plan_output(c, OUT_SCORES, OH_F32, OH_SHAPE(count));
    oh_plan_output(c, OUT_BOXES, OH_F32, OH_SHAPE(count, 4));
    oh_plan_output(c, OUT_CLASSES, OH_F32, OH_SHAPE(count));
    oh_plan_output(c, OUT_SPLITS, OH_F32, OH_SHAPE(image_count(c)));
    oh_plan_output(c, OUT_KEEPS, OH_I32, OH_SHAPE(count));
    oh_plan_output(c, OUT_KEEP_COUNTS, OH_I32, OH_SHAPE(image_count(c), class_count(c)));
    if (count == most)
        oh_notes_add(c->env->assumptions,
                     "Every image has as many detections as detections_per_im allows.");
    return OH_OK;
}

/* Overlap lowers a score, in place of removing the box. */
static int64_t suppress_softly(const oh_call *c, oh_candidate *all, int64_t count) {
    const bool linear = oh_equal(oh_node_string(c->node, "soft_nms_method", "linear"), "linear");
    for (int64_t best = 0; best < count; best++) {
        oh_sort_candidates(all + best, count - best);
        int64_t left = best + 1;
        for (int64_t i = best + 1; i < count; i++) {
            const float overlap = oh_box_overlap(all[best].box, all[i].box, oh_box_one(c));
            all[i].score *=
                !linear ? expf(-overlap * overlap / oh_node_float(c->node, "soft_nms_sigma", 0.5f))
                : overlap > oh_node_float(c->node, "nms", 0.3f) ? 1 - overlap
                                                                : 1;
            if (all[i].score >= oh_node_float(c->node, "soft_nms_min_score_thres", 0.001f))
                all[left++] = all[i];
        }
        count = left;
    }
    return count;
}

/* Each candidate's index is its class times `rows`, plus its row. */
static int64_t detect_in_image(const oh_call *c, int64_t first_row, int64_t rows,
                               oh_candidate *all) {
    const int64_t classes = class_count(c), boxes = boxes_in_row(c),
                  limit = oh_node_int(c->node, "detections_per_im", 100);
    int64_t total = 0;
    for (int64_t label = 1; label < classes; label++) {
        oh_candidate *own = all + total;
        const int64_t column = label - 1 + first_foreground(c);
        int64_t count = 0;
        for (int64_t row = 0; row < rows; row++) {
            const int64_t at = (first_row + row) * classes + column;
            own[count] = (oh_candidate){((const float *)c->in[0].data)[at], label * rows + row};
            memcpy(own[count].box,
                   (const float *)c->in[1].data + 4 * ((first_row + row) * boxes + column % boxes),
                   sizeof own->box);
            count += own[count].score > oh_node_float(c->node, "score_thresh", 0.05f);
        }
        oh_sort_candidates(own, count);
        total +=
            oh_node_int(c->node, "soft_nms_enabled", 0)
                ? suppress_softly(c, own, count)
                : oh_suppress(own, count, oh_node_float(c->node, "nms", 0.3f), -1, oh_box_one(c));
    }
    if (limit <= 0 || total <= limit) return total;
    oh_sort_candidates(all, total);
    return limit;
}

static void put(const oh_tensor *out, int64_t at, double value) {
    if (out->data) oh_store(out->data, out->dtype, at, value);
}

static void limit_run(oh_call *c) {
    const oh_tensor *splits = &c->in[2];
    const int64_t classes = class_count(c), all_rows = c->in[0].shape.dim[0];
    oh_candidate *all = oh_arena_alloc(c->arena, (size_t)(all_rows * classes) + 1, sizeof *all);
    int64_t written = 0;
    for (int64_t image = 0, first_row = 0; image < image_count(c); image++) {
        const int64_t listed =
            splits->data ? oh_truncate(oh_load(splits->data, splits->dtype, image)) : all_rows;
        const int64_t rows = oh_min(oh_max(listed, 0), all_rows - first_row);
        const int64_t count = detect_in_image(c, first_row, rows, all);
        put(&c->out[OUT_SPLITS], image, (double)count);
        for (int64_t label = 0; label < classes; label++) {
            const int64_t before = written;
            for (const oh_candidate *found = all; found < all + count; found++) {
                if (found->index / rows != label) continue;
                for (int k = 0; k < 4; k++) put(&c->out[OUT_BOXES], 4 * written + k, found->box[k]);
                put(&c->out[OUT_SCORES], written, found->score);
                put(&c->out[OUT_CLASSES], written,
                    (double)(label - !oh_node_int(c->node, "output_classes_include_bg_cls", 1)));
                put(&c->out[OUT_KEEPS], written++, (double)(found->index % rows));
            }
            put(&c->out[OUT_KEEP_COUNTS], image * classes + label, (double)(written - before));
        }
        first_row += rows;
    }
    for (int i = OUT_SCORES; i <= OUT_KEEPS && i < c->out_count; i++)
        if (i != OUT_SPLITS) c->out[i].shape.dim[0] = written;
}

#define TWO_BOXES .in = {"2x2 = 0 0.6 0 0.8", "2x8 = 0 0 0 0 0 0 9 9 0 0 0 0 0 0 9 19"}
static const oh_case limit_cases[] = {
    {"drops the overlapped", TWO_BOXES, .out = {"1 = 0.8", "1x4 = 0 0 9 19", "1 = 1"}},
    {"the background last", "input_boxes_include_bg_cls=0",
     .in = {"1x2 = 0.6 0.9", "1x4 = 0 0 9 9"}, .out = {"1 = 0.6", "1x4 = 0 0 9 9", "1 = 1"}},
    {"halves an overlapped score", "soft_nms_enabled=1", TWO_BOXES,
     .out = {"2 = 0.8 0.3", "2x4 = 0 0 9 19 0 0 9 9", "2 = 1 1"}},
};

const oh_op oh_op_box_with_nms_limit = {
    .name = "BoxWithNMSLimit",
    .doc = "Suppresses overlapping boxes of each class, and keeps the best.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(3, 6),
    .args = OH_BOX_ARGS
    "score_thresh nms detections_per_im soft_nms_enabled soft_nms_method soft_nms_sigma "
    "soft_nms_min_score_thres "
    "cls_agnostic_bbox_reg input_boxes_include_bg_cls output_classes_include_bg_cls",
    .flags = OH_OP_HOST_CODE | OH_OP_SIZED_BY_DATA,
    .plan = limit_plan,
    .run = limit_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(limit_cases),
};
