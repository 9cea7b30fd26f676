/* Losses of the difference between a prediction and its target. */
#pragma once

#include "ops/loss/totals_kernels.h"

/* As `beta`, it asks for the square in place of the smooth L1. */
#define LOSS_SQUARE (-1.0f)

/* A parabola within `beta` of zero, and the absolute value beyond. */
OH_SHARED float loss_distance(float difference, float beta) {
    if (beta == LOSS_SQUARE) return difference * difference;
    const float size = fabsf(difference);
    return size < beta ? size * size / (2 * beta) : size - beta / 2;
}

OH_SHARED float loss_distance_slope(float difference, float beta) {
    if (beta == LOSS_SQUARE) return 2 * difference;
    return fabsf(difference) < beta ? difference / beta
                                    : (float)((difference > 0) - (difference < 0));
}

/* `inside` multiplies the difference and `outside` its loss. They and `losses` may be NULL. */
OH_KERNEL(loss_distance_terms, 6, loss_totals *parts; const float *x, *target, *inside, *outside;
          float *losses; int64_t count; float beta;) {
    loss_totals sum = {0, 0};
    LOSS_FOR_PART(j, i, a.count) {
        const float difference = (a.x[j] - a.target[j]) * (a.inside ? a.inside[j] : 1);
        const float loss = loss_distance(difference, a.beta) * (a.outside ? a.outside[j] : 1);
        if (a.losses) a.losses[j] = loss;
        sum.loss += loss;
        sum.weight += 1;
    }
    a.parts[i] = sum;
}

/* Each `run` elements in turn share one element of `dy`. */
OH_KERNEL(loss_distance_gradient, 7, const float *x, *target, *inside, *outside, *dy;
          float *dx, *dtarget; int64_t run; float beta, scale;) {
    const float inside = a.inside ? a.inside[i] : 1, outside = a.outside ? a.outside[i] : 1;
    const float slope = loss_distance_slope((a.x[i] - a.target[i]) * inside, a.beta) * inside *
                        outside * a.scale * a.dy[i / a.run];
    if (a.dx) a.dx[i] = slope;
    if (a.dtarget) a.dtarget[i] = -slope;
}

OH_KERNEL(loss_half_squared_rows, 3, const float *x, *target; float *y; int64_t length;) {
    double sum = 0;
    for (int64_t j = i * a.length; j < (i + 1) * a.length; j++)
        sum += loss_distance(a.x[j] - a.target[j], LOSS_SQUARE);
    a.y[i] = (float)(sum / 2);
}

enum { LOSS_BOX_LENGTH = 4 };

/* As a kernel's argument, it follows the other pointers and counts as four of them. */
typedef struct {
    const float *x;         /* N x C x H x W */
    const float *targets;   /* boxes x 4 */
    const float *locations; /* boxes x 4: image, first of four channels, row, column */
    const float *foreground_count;
    int64_t dim[4];
    float beta;
} loss_selection;

/* The index in `x` that an element of `targets` is compared with; -1 if it lies outside. */
OH_SHARED int64_t loss_selected(loss_selection s, int64_t target) {
    const int64_t coordinate = target % LOSS_BOX_LENGTH;
    int64_t index = 0;
    for (int axis = 0; axis < 4; axis++) {
        const float location = s.locations[target - coordinate + axis];
        if (!(location > -1 && location < (float)s.dim[axis])) return -1;
        const int64_t at = (int64_t)location + (axis == 1 ? coordinate : 0);
        if (at >= s.dim[axis]) return -1;
        index = index * s.dim[axis] + at;
    }
    return index;
}

OH_KERNEL(loss_selection_terms, 5, loss_totals *parts; loss_selection boxes; int64_t count;) {
    loss_totals sum = {0, 0};
    LOSS_FOR_PART(j, i, a.count) {
        const int64_t at = loss_selected(a.boxes, j);
        if (at >= 0) sum.loss += loss_distance(a.boxes.x[at] - a.boxes.targets[j], a.boxes.beta);
    }
    sum.loss /= loss_foreground_count(a.boxes.foreground_count);
    a.parts[i] = sum;
}

/* Boxes at one location add up, where Detectron's kernel would keep whichever wrote last. */
OH_SCATTER_KERNEL(loss_selection_gradient, 6, const float *dy; float *dx; loss_selection boxes;
                  float scale;) {
    const int64_t at = loss_selected(a.boxes, i);
    if (at < 0) return;
    const float slope = loss_distance_slope(a.boxes.x[at] - a.boxes.targets[i], a.boxes.beta);
    OH_ATOMIC_ADD(&a.dx[at],
                  slope * a.scale * a.dy[0] / loss_foreground_count(a.boxes.foreground_count));
}
