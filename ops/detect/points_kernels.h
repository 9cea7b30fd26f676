#pragma once

#include "ops/detect/roi_align_kernels.h"

/* DensePose's kernel fixes this, and takes a point's map from its row, not from its first column.
 */
enum { POINTS_PER_MAP = 196 };

typedef struct {
    int64_t maps, channels, height, width;
    float scale;
} points_layout;

typedef struct {
    int64_t at[4];
    float weight[4];
} point_corners;

/* For element `i` of points x channels. False if the point lies outside its map. */
OH_SHARED bool point_corners_at(const points_layout *l, const float *points, int64_t i,
                                point_corners *corners) {
    const int64_t point = i / l->channels, map = point / POINTS_PER_MAP;
    const roi_align_axis across = {points[3 * point + 1] * l->scale, 0, 1};
    const roi_align_axis down = {points[3 * point + 2] * l->scale, 0, 1};
    roi_align_tap x, y;
    if (!roi_align_tap_at(&across, 0, l->width, &x) || !roi_align_tap_at(&down, 0, l->height, &y))
        return false;
    const int64_t plane = map * l->channels + i % l->channels;
    for (int corner = 0; corner < 4; corner++) {
        corners->at[corner] =
            (plane * l->height + y.cell[corner / 2]) * l->width + x.cell[corner % 2];
        corners->weight[corner] = y.weight[corner / 2] * x.weight[corner % 2];
    }
    return true;
}

OH_KERNEL(pool_points, 3, const float *x, *points; float *y; points_layout layout;) {
    point_corners corners;
    float sum = 0;
    if (point_corners_at(&a.layout, a.points, i, &corners))
        for (int corner = 0; corner < 4; corner++)
            sum += corners.weight[corner] * a.x[corners.at[corner]];
    a.y[i] = sum;
}

OH_SCATTER_KERNEL(pool_points_gradient, 3, const float *dy, *points; float *dx;
                  points_layout layout;) {
    point_corners corners;
    if (!point_corners_at(&a.layout, a.points, i, &corners)) return;
    for (int corner = 0; corner < 4; corner++)
        OH_ATOMIC_ADD(a.dx + corners.at[corner], corners.weight[corner] * a.dy[i]);
}
