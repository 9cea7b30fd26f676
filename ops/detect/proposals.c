/* Region proposals in Caffe2's own operators, as deployed nets have them. */
#include "ops/detect/boxes.h"
#include "ops/detect/rows.h"

enum { SCORES, DELTAS, IMAGE_INFO, ANCHORS, ROI_WIDTH = 5 };

static int64_t limited(const oh_call *c, int64_t count, const char *name, int64_t fallback) {
    const int64_t limit = oh_node_int(c->node, name, fallback);
    return limit > 0 ? oh_min(count, limit) : count;
}

static oh_status generate_plan(oh_call *c) {
    const int64_t *scores = c->in[SCORES].shape.dim;
    OH_TRY(oh_expect_upright_floats(c));
    OH_TRY(oh_expect_rank(c, SCORES, "the scores", 4, 4));
    OH_TRY(oh_expect_shape(c, DELTAS, "the deltas",
                           OH_SHAPE(scores[0], 4 * scores[1], scores[2], scores[3])));
    OH_TRY(oh_expect_shape(c, IMAGE_INFO, "im_info", OH_SHAPE(scores[0], 3)));
    OH_TRY(oh_expect_shape(c, ANCHORS, "the anchors", OH_SHAPE(scores[1], 4)));
    const int64_t sorted =
        limited(c, oh_shape_span(&c->in[SCORES].shape, 1, 4), "pre_nms_topN", 6000);
    const int64_t most = scores[0] * limited(c, sorted, "post_nms_topN", 300);
    int64_t count = most;
    OH_TRY(oh_rows_given(c, 2, &count));
    oh_plan_output(c, 0, OH_F32, OH_SHAPE(count, ROI_WIDTH));
    oh_plan_output(c, 1, OH_F32, OH_SHAPE(count));
    /* The CUDA version sorts three arrays, decodes the best boxes, and has a bit for each pair. */
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE,
                    oh_size_add(3 * oh_tensor_bytes(&c->in[SCORES]) + scores[0] * sorted * 20,
                                oh_size_mul(sorted, sorted / 8)));
    if (count == most)
        oh_notes_add(c->env->assumptions,
                     "GenerateProposals keeps as many proposals as post_nms_topN allows.");
    return OH_OK;
}

static bool is_large_enough(const oh_call *c, const float *box, const float *info) {
    const float least = oh_node_float(c->node, "min_size", 16) * info[2], one = oh_box_one(c);
    const float width = box[2] - box[0] + one, height = box[3] - box[1] + one;
    return width >= least && height >= least && box[0] + width / 2 < info[1] &&
           box[1] + height / 2 < info[0];
}

static int64_t propose(oh_call *c, int64_t image, oh_candidate *all) {
    const int64_t *dim = c->in[SCORES].shape.dim, area = dim[2] * dim[3], count = dim[1] * area;
    const float *scores = (const float *)c->in[SCORES].data + image * count,
                *deltas = (const float *)c->in[DELTAS].data + 4 * image * count;
    const float *info = (const float *)c->in[IMAGE_INFO].data + 3 * image,
                stride = 1 / oh_node_float(c->node, "spatial_scale", 1.0f / 16);
    for (int64_t i = 0; i < count; i++) all[i] = (oh_candidate){scores[i], i};
    oh_sort_candidates(all, count);
    int64_t kept = 0;
    for (int64_t i = 0; i < limited(c, count, "pre_nms_topN", 6000); i++) {
        const int64_t anchor = all[i].index / area, cell = all[i].index % area,
                      position[] = {cell % dim[3], cell / dim[3]};
        float box[4], delta[4];
        for (int k = 0; k < 4; k++) {
            box[k] = ((const float *)c->in[ANCHORS].data)[4 * anchor + k] +
                     (float)position[k % 2] * stride;
            delta[k] = deltas[(4 * anchor + k) * area + cell];
        }
        oh_decode_box(box, delta, info[0], info[1], oh_box_one(c), all[i].box);
        if (is_large_enough(c, all[i].box, info)) all[kept++] = all[i];
    }
    return oh_suppress(all, kept, oh_node_float(c->node, "nms_thresh", 0.7f),
                       limited(c, kept, "post_nms_topN", 300), oh_box_one(c));
}

static void generate_run(oh_call *c) {
    oh_candidate *all = oh_arena_alloc(
        c->arena, (size_t)oh_shape_span(&c->in[SCORES].shape, 1, 4) + 1, sizeof *all);
    float *rois = c->out[0].data, *scores = c->out[1].data;
    int64_t total = 0;
    for (int64_t image = 0; rois && image < c->in[SCORES].shape.dim[0]; image++) {
        for (int64_t i = 0, kept = propose(c, image, all); i < kept; i++, total++) {
            rois[ROI_WIDTH * total] = (float)image;
            memcpy(rois + ROI_WIDTH * total + 1, all[i].box, sizeof all[i].box);
            if (scores) scores[total] = all[i].score;
        }
    }
    c->out[0].shape.dim[0] = c->out[1].shape.dim[0] = total;
}

static const oh_case generate_cases[] = {
    {"the better of two overlapping anchors", "min_size=1.0 nms_thresh=0.5",
     .in = {"1x2x1x1 = 0.2 0.9", "1x8x1x1 = 0 0 0 0 0 0 0 0", "1x3 = 50 50 1",
            "2x4 = 0 0 9 9 0 0 9 11"},
     .out = {"1x5 = 0 0 0 9 11", "1 = 0.9"}},
};

const oh_op oh_op_generate_proposals = {
    .name = "GenerateProposals",
    .doc = "Decodes an RPN's best anchors, and suppresses overlapping ones.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(2, 2),
    /* Detectron's converter misspells the threshold as nms_thres, which Caffe2 then ignores. */
    .args = OH_BOX_ARGS "spatial_scale pre_nms_topN post_nms_topN nms_thresh nms_thres min_size",
    .flags = OH_OP_HOST_CODE | OH_OP_SIZED_BY_DATA,
    .plan = generate_plan,
    .run = generate_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(generate_cases),
};

enum { COLLECTS = 1, DISTRIBUTES = 2 };

static oh_status plan_collection(oh_call *c, int64_t *count) {
    const int levels = oh_variant(c) & COLLECTS ? c->in_count / 2 : 1;
    if (c->in_count % 2 && (oh_variant(c) & COLLECTS))
        return oh_plan_fail(c, "it needs RoIs and scores for each level");
    for (int i = 0; i < levels; i++) {
        const int64_t rows = c->in[i].shape.dim[0];
        OH_TRY(oh_expect_shape(c, i, "the RoIs", OH_SHAPE(rows, ROI_WIDTH)));
        if (oh_variant(c) & COLLECTS) OH_TRY(oh_expect_count(c, levels + i, "the scores", rows));
        *count += rows;
    }
    if (!(oh_variant(c) & COLLECTS)) return OH_OK;
    *count = limited(c, *count, "rpn_post_nms_topN", oh_node_int(c->node, "post_nms_topN", 2000));
    oh_plan_output(c, 0, OH_F32, OH_SHAPE(*count, ROI_WIDTH));
    return OH_OK;
}

/* Each level may get every RoI. */
static oh_status fpn_plan(oh_call *c) {
    int64_t count = 0;
    OH_TRY(oh_expect_upright_floats(c));
    OH_TRY(plan_collection(c, &count));
    if (!(oh_variant(c) & DISTRIBUTES)) return OH_OK;
    const int first = oh_variant(c) & COLLECTS;
    const double levels = (double)oh_node_int(c->node, "roi_max_level", 5) -
                          (double)oh_node_int(c->node, "roi_min_level", 2) + 1;
    if (levels < 1 || c->out_count != first + levels + 1)
        return oh_plan_fail(c, "it needs an output for each RoI level, and one for the order");
    for (int i = first; i < c->out_count - 1; i++)
        oh_plan_output(c, i, OH_F32, OH_SHAPE(count, ROI_WIDTH));
    oh_plan_output(c, c->out_count - 1, OH_I32, OH_SHAPE(count));
    oh_notes_add(c->env->assumptions,
                 "Any FPN level may get all the RoIs, so each is planned for all of them.");
    return OH_OK;
}

static const float *collect(oh_call *c, int64_t *count) {
    const int levels = c->in_count / 2;
    int64_t total = 0;
    for (int i = 0; i < levels; i++) total += c->in[i].shape.dim[0];
    oh_candidate *all = oh_arena_alloc(c->arena, (size_t)total + 1, sizeof *all);
    const float **rows = oh_arena_alloc(c->arena, (size_t)total + 1, sizeof *rows);
    for (int64_t level = 0, at = 0; level < levels; level++) {
        for (int64_t i = 0; i < c->in[level].shape.dim[0]; i++, at++) {
            all[at] = (oh_candidate){((const float *)c->in[levels + level].data)[i], at};
            rows[at] = (const float *)c->in[level].data + ROI_WIDTH * i;
        }
    }
    oh_sort_candidates(all, total);
    *count = c->out[0].data ? c->out[0].shape.dim[0] : 0;
    for (int64_t i = 0; i < *count; i++)
        memcpy((float *)c->out[0].data + ROI_WIDTH * i, rows[all[i].index],
               ROI_WIDTH * sizeof(float));
    return c->out[0].data;
}

/* Equation 1 of the FPN paper; counted from the finest level. */
static int level_of(const oh_call *c, const float *roi, int levels) {
    const float one = oh_box_one(c),
                side = sqrtf((roi[3] - roi[1] + one) * (roi[4] - roi[2] + one));
    const float level =
        floorf(oh_node_float(c->node, "roi_canonical_level", 4) +
               log2f(side / oh_node_float(c->node, "roi_canonical_scale", 224) + 1e-6f));
    return (int)fminf(fmaxf(level - oh_node_float(c->node, "roi_min_level", 2), 0),
                      (float)levels - 1);
}

static void fpn_run(oh_call *c) {
    int64_t count = c->in[0].shape.dim[0], placed = 0;
    const float *rois = oh_variant(c) & COLLECTS ? collect(c, &count) : c->in[0].data;
    const int first = oh_variant(c) & COLLECTS,
              levels = oh_variant(c) & DISTRIBUTES ? c->out_count - first - 1 : 0;
    int32_t *restore = c->out[c->out_count - 1].data;
    for (int level = 0; level < levels; level++) {
        oh_tensor *out = &c->out[first + level];
        out->shape.dim[0] = 0;
        for (int64_t i = 0; i < count && out->data && restore; i++) {
            if (level_of(c, rois + ROI_WIDTH * i, levels) != level) continue;
            memcpy((float *)out->data + ROI_WIDTH * out->shape.dim[0]++, rois + ROI_WIDTH * i,
                   ROI_WIDTH * sizeof(float));
            restore[i] = (int32_t)placed++;
        }
    }
}

#define FPN_OP(id, type, kind, sentence)                                                           \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = OH_IN_CAFFE2,                                                                  \
        OH_INPUTS(1, OH_MANY),                                                                     \
        OH_OUTPUTS(1, OH_MANY),                                                                    \
        .args = "legacy_plus_one rpn_max_level rpn_min_level rpn_post_nms_topN post_nms_topN "     \
                "roi_canonical_scale roi_canonical_level roi_max_level roi_min_level",             \
        .flags = OH_OP_HOST_CODE,                                                                  \
        .variant = kind,                                                                           \
        .plan = fpn_plan,                                                                          \
        .run = fpn_run,                                                                            \
        .gradient = OH_NO_GRADIENT,                                                                \
        OH_CASES(id##_cases)}
#define SMALL "0 0 0 9 9"
#define LARGE "0 0 0 300 300"

static const oh_case collect_proposals_cases[] = {
    {"the best", "rpn_post_nms_topN=1",
     .in = {"1x5 = " SMALL, "1x5 = " LARGE, "1 = 0.1", "1 = 0.7"}, .out = {"1x5 = " LARGE}},
};
FPN_OP(collect_proposals, "CollectRpnProposals", COLLECTS, "The best proposals of all levels.");

static const oh_case distribute_proposals_cases[] = {
    {"by size", "roi_min_level=3 roi_max_level=4", .in = {"2x5 = " LARGE " " SMALL},
     .out = {"1x5 = " SMALL, "1x5 = " LARGE, "2:int32 = 1 0"}},
};
FPN_OP(distribute_proposals, "DistributeFpnProposals", DISTRIBUTES,
       "Sends each RoI to the level for its size.");

static const oh_case collect_and_distribute_cases[] = {
    {"both", "roi_min_level=3 roi_max_level=4", .in = {"1x5 = " SMALL, "1 = 0.5"},
     .out = {"1x5 = " SMALL, "1x5 = " SMALL, "0x5", "1:int32 = 0"}},
};
FPN_OP(collect_and_distribute, "CollectAndDistributeFpnRpnProposals", COLLECTS | DISTRIBUTES,
       "CollectRpnProposals, then DistributeFpnProposals.");
