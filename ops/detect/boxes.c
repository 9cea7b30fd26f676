#include "ops/detect/boxes.h"

#include <stdlib.h>

static int by_score(const void *first, const void *second) {
    const oh_candidate *a = first, *b = second;
    if (a->score > b->score || a->score < b->score) return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void oh_sort_candidates(oh_candidate *candidates, int64_t count) {
    qsort(candidates, (size_t)count, sizeof *candidates, by_score);
}

static float area_of(const float *box, float one) {
    return (box[2] - box[0] + one) * (box[3] - box[1] + one);
}

float oh_box_overlap(const float *a, const float *b, float one) {
    const float shared = fmaxf(fminf(a[2], b[2]) - fmaxf(a[0], b[0]) + one, 0) *
                         fmaxf(fminf(a[3], b[3]) - fmaxf(a[1], b[1]) + one, 0);
    return shared / (area_of(a, one) + area_of(b, one) - shared);
}

int64_t oh_suppress(oh_candidate *candidates, int64_t count, float threshold, int64_t most,
                    float one) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count && kept != most; i++) {
        int64_t rival = 0;
        while (rival < kept &&
               !(oh_box_overlap(candidates[rival].box, candidates[i].box, one) > threshold))
            rival++;
        if (rival == kept) candidates[kept++] = candidates[i];
    }
    return kept;
}

void oh_decode_box(const float *box, const float *delta, float height, float width, float one,
                   float *result) {
    const float most_growth = logf(1000.0f / 16); /* Detectron's BBOX_XFORM_CLIP */
    for (int axis = 0; axis < 2; axis++) {
        const float side = box[axis + 2] - box[axis] + one, limit = (axis ? height : width) - one;
        const float centre = delta[axis] * side + (box[axis] + 0.5f * side),
                    half = 0.5f * expf(fminf(delta[axis + 2], most_growth)) * side;
        result[axis] = fmaxf(fminf(centre - half, limit), 0);
        result[axis + 2] = fmaxf(fminf(centre + half - one, limit), 0);
    }
}

float oh_box_one(const oh_call *c) {
    return oh_node_int(c->node, "legacy_plus_one", 1) != 0;
}

oh_status oh_expect_upright_floats(oh_call *c) {
    if (oh_node_int(c->node, "rotated", 0))
        return oh_plan_fail(c, "rotated boxes are not supported");
    for (int i = 0; i < c->in_count; i++) OH_TRY(oh_expect_dtype(c, i, "each input", OH_F32));
    return OH_OK;
}
