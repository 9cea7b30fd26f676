/* ONNX's NonMaxSuppression. */
#include "harness/op/element.h"
#include "ops/detect/boxes.h"

enum { BOXES, SCORES, MOST, OVERLAP, LEAST_SCORE };
enum { MASK_BITS = 64 };

static oh_status suppress_plan(oh_call *c) {
    OH_TRY(oh_expect_float(c, BOXES, "the boxes"));
    OH_TRY(oh_expect_float(c, SCORES, "the scores"));
    OH_TRY(oh_expect_rank(c, SCORES, "the scores", 3, 3));
    const int64_t *dim = c->in[SCORES].shape.dim, boxes = dim[2];
    OH_TRY(oh_expect_shape(c, BOXES, "the boxes", OH_SHAPE(dim[0], boxes, 4)));
    for (int i = MOST; i < c->in_count; i++)
        if (oh_is_set(&c->in[i])) OH_TRY(oh_expect_count(c, i, "each limit", 1));
    const oh_tensor *most = &c->in[MOST];
    int64_t each = oh_is_set(most) ? boxes : 0;
    if (oh_is_set(most)) OH_TRY(oh_expect_index(c, MOST, "max_output_boxes_per_class"));
    if (most->known) each = oh_max(0, oh_min(boxes, oh_load_int(most->known, most->dtype, 0)));
    const int64_t rows = oh_plan_bounded(c, 0, 0, oh_size_mul(oh_size_mul(dim[0], dim[1]), each));
    oh_plan_output(c, 0, OH_I64, OH_SHAPE(rows, 3));
    /* torchvision's kernel has a bit for each pair of boxes. */
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE,
                    oh_size_mul(boxes, oh_ceil_div(boxes, MASK_BITS) * (MASK_BITS / 8)));
    return OH_OK;
}

static float limit_of(const oh_call *c, int input, float fallback) {
    return c->in[input].data ? (float)oh_load(c->in[input].data, c->in[input].dtype, 0) : fallback;
}

/* From a centre and two sides, or from any two opposite corners. */
static void read_box(const float *given, bool centred, float *box) {
    for (int axis = 0; axis < 2; axis++) {
        const float first = given[axis], second = given[axis + 2];
        box[axis] = centred ? first - second / 2 : fminf(first, second);
        box[axis + 2] = centred ? first + second / 2 : fmaxf(first, second);
    }
}

static void suppress_run(oh_call *c) {
    const int64_t *dim = c->in[SCORES].shape.dim, classes = dim[1], boxes = dim[2];
    if (!c->out[0].data) return;
    const int64_t most = oh_max(0, oh_load_int(c->in[MOST].data, c->in[MOST].dtype, 0));
    const bool centred = oh_node_int(c->node, "center_point_box", 0);
    const float *scores = c->in[SCORES].data, *corners = c->in[BOXES].data;
    const float least_score = limit_of(c, LEAST_SCORE, -INFINITY);
    oh_candidate *candidates = oh_arena_alloc(c->arena, (size_t)boxes, sizeof *candidates);
    int64_t *row = c->out[0].data;
    c->out[0].shape.dim[0] = 0;
    for (int64_t list = 0; list < dim[0] * classes; list++, scores += boxes) {
        int64_t count = 0;
        for (int64_t i = 0; i < boxes; i++) {
            if (!(scores[i] > least_score)) continue;
            candidates[count] = (oh_candidate){scores[i], i};
            read_box(corners + (list / classes * boxes + i) * 4, centred, candidates[count++].box);
        }
        oh_sort_candidates(candidates, count);
        count = oh_suppress(candidates, count, limit_of(c, OVERLAP, 0), most, 0);
        for (int64_t i = 0; i < count; i++, row += 3)
            row[0] = list / classes, row[1] = list % classes, row[2] = candidates[i].index;
        c->out[0].shape.dim[0] += count;
    }
}

static const oh_case suppress_cases[] = {
    {"two of three overlap",
     .in = {"1x3x4 = 0 0 2 2 2 2.2 0 0.2 5 5 6 6", "1x1x3 = 0.5 0.9 0.1", "1:int64 = 9", "1 = 0.5"},
     .out = {"2x3:int64 = 0 0 1 0 0 2"}},
    {"no limit means no boxes", .in = {"1x3x4", "1x2x3"}, .out = {"0x3:int64"}},
};

const oh_op oh_op_non_max_suppression = {
    .name = "NonMaxSuppression",
    .doc = "Image, class and index of each box that no better one overlaps.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 5),
    OH_OUTPUTS(1, 1),
    .args = "center_point_box",
    .flags = OH_OP_HOST_CODE | OH_OP_FLOAT32 | OH_OP_SIZED_BY_DATA,
    .plan = suppress_plan,
    .run = suppress_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(suppress_cases),
};
