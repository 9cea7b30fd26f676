/* The peak of each heatmap, refined by a quadratic through its 3x3 neighbourhood. */
#include "ops/detect/boxes.h"

#define LONGEST_STEP 1.5f /* pixels */

static oh_status keypoint_plan(oh_call *c) {
    const int64_t *maps = c->in[0].shape.dim;
    OH_TRY(oh_expect_upright_floats(c));
    OH_TRY(oh_expect_shape(c, 0, "the heatmaps",
                           OH_SHAPE(maps[0], maps[1], oh_max(maps[2], 2), oh_max(maps[2], 2))));
    OH_TRY(oh_expect_shape(c, 1, "the boxes", OH_SHAPE(maps[0], oh_max(c->in[1].shape.dim[1], 4))));
    oh_plan_output(c, 0, OH_F32, OH_SHAPE(maps[0], 4, maps[1]));
    return OH_OK;
}

/* Past an edge, the neighbour on the other side counts. */
static float neighbour(const float *map, int64_t side, int64_t peak, int dx, int dy) {
    const int64_t x = peak % side, y = peak / side;
    return map[(y + dy < 0 || y + dy >= side ? y - dy : y + dy) * side +
               (x + dx < 0 || x + dx >= side ? x - dx : x + dx)];
}

/* One Newton step from the peak; returns the quadratic's value there. */
static float refine(const float *map, int64_t side, int64_t peak, float step[2]) {
#define AT(dx, dy) neighbour(map, side, peak, dx, dy)
    const float gx = (AT(1, 0) - AT(-1, 0)) / 2, gy = (AT(0, 1) - AT(0, -1)) / 2;
    const float xx = AT(-1, 0) - 2 * map[peak] + AT(1, 0),
                yy = AT(0, -1) - 2 * map[peak] + AT(0, 1);
    const float xy = (AT(1, 1) - AT(-1, 1) - AT(1, -1) + AT(-1, -1)) / 4,
                determinant = xx * yy - xy * xy;
#undef AT
    step[0] = step[1] = 0;
    if (fabsf(determinant) < 1e-4f) return map[peak];
    const float x = (xy * gy - yy * gx) / determinant, y = (xy * gx - xx * gy) / determinant;
    const float shrink = fminf(1, LONGEST_STEP / fmaxf(fabsf(x), fabsf(y)));
    step[0] = x * shrink, step[1] = y * shrink;
    return map[peak] + gx * step[0] + gy * step[1] +
           (xx * step[0] * step[0] + yy * step[1] * step[1]) / 2 + xy * step[0] * step[1];
}

static void keypoint_run(oh_call *c) {
    const int64_t *dim = c->in[0].shape.dim, keypoints = dim[1], side = dim[2];
    for (int64_t i = 0; i < dim[0] * keypoints; i++) {
        const float *map = (const float *)c->in[0].data + i * side * side,
                    *box = (const float *)c->in[1].data + i / keypoints * c->in[1].shape.dim[1];
        float *result = (float *)c->out[0].data + i / keypoints * 4 * keypoints + i % keypoints,
              step[2], sum = 0;
        int64_t peak = 0;
        for (int64_t at = 1; at < side * side; at++) peak = map[at] > map[peak] ? at : peak;
        for (int64_t at = 0; at < side * side; at++) sum += expf(map[at] - map[peak]);
        result[2 * keypoints] = refine(map, side, peak, step);
        result[3 * keypoints] = oh_node_int(c->node, "should_output_softmax", 0) ? 1 / sum : 0;
        const int64_t position[] = {peak % side, peak / side};
        for (int axis = 0; axis < 2; axis++)
            result[axis * keypoints] = box[axis] + (0.5f + (float)position[axis] + step[axis]) *
                                                       fmaxf(box[axis + 2] - box[axis], 1) /
                                                       (float)side;
    }
}

static const oh_case keypoint_cases[] = {
    {"a peak in the middle", .in = {"1x1x3x3 = 0 0 0 0 2 0 0 0 0", "1x4 = 10 20 16 32"},
     .out = {"1x4x1 = 13 26 2 0"}},
};

const oh_op oh_op_heatmap_max_keypoint = {
    .name = "HeatmapMaxKeypoint",
    .doc = "x, y, score and probability of each heatmap's peak.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "should_output_softmax",
    .flags = OH_OP_HOST_CODE,
    .plan = keypoint_plan,
    .run = keypoint_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(keypoint_cases),
};
