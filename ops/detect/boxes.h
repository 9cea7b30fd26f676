/* Boxes on the host, as x1, y1, x2, y2. `one` is 1 where Detectron's "+ 1" counts both edges. */
#pragma once

#include "harness/op/launch.h"
#include "harness/op/plan.h"

typedef struct {
    float score;
    int64_t index;
    float box[4];
} oh_candidate;

/* The highest score first, and the lowest index among equals. */
void oh_sort_candidates(oh_candidate *candidates, int64_t count);
/* Keeps, in order and at the front, at most `most` (negative: all) of the sorted candidates that
 * overlap no better one by more than `threshold`. Returns how many. */
int64_t oh_suppress(oh_candidate *candidates, int64_t count, float threshold, int64_t most,
                    float one);
float oh_box_overlap(const float *a, const float *b, float one);
/* Moves and scales `box` by dx, dy, dw and dh, and clips it to the image. */
void oh_decode_box(const float *box, const float *delta, float height, float width, float one,
                   float *result);

float oh_box_one(const oh_call *c);
/* Refuses rotated boxes, and inputs that are not float32. */
oh_status oh_expect_upright_floats(oh_call *c);
#define OH_BOX_ARGS                                                                                \
    "legacy_plus_one rotated angle_bound_on angle_bound_lo angle_bound_hi clip_angle_thresh "      \
    "correct_transform_coords "
