/* Sampling at the points of a grid, whose coordinates run from -1 to 1, the last axis's first. */
#pragma once

#include "harness/op/kernel.h"

enum { GRID_AXES = 3, GRID_TAPS = 4 };

typedef enum { GRID_NEAREST, GRID_LINEAR, GRID_CUBIC } grid_mode;
typedef enum { GRID_ZEROS, GRID_BORDER, GRID_REFLECTION } grid_padding;

typedef struct {
    int rank;
    int64_t side[GRID_AXES]; /* in the order of a point's coordinates */
    int64_t channels, area;  /* of one image */
    int64_t points;          /* of one image's grid */
    grid_mode mode;
    grid_padding padding;
    bool aligns_corners;
} grid_layout;

/* The pixels on one axis that a point takes. A slope is by the grid's coordinate. */
typedef struct {
    int64_t at[GRID_TAPS]; /* negative outside */
    double weight[GRID_TAPS], slope[GRID_TAPS];
} grid_taps;

/* Brings a position inside, and multiplies `*slope` by the slope of that. */
OH_SHARED double grid_pad(const grid_layout *l, double x, int64_t side, double *slope) {
    if (l->padding == GRID_ZEROS) return x;
    const double last = (double)(side - 1), low = l->aligns_corners ? 0 : -0.5;
    const double span = last - 2 * low;
    if (l->padding == GRID_REFLECTION && span > 0) {
        const double within = x - low - 2 * span * floor((x - low) / (2 * span));
        if (within > span) *slope = -*slope;
        x = low + (within > span ? 2 * span - within : within);
    }
    if (x <= 0 || x >= last) *slope = 0;
    return fmin(fmax(x, 0.0), last);
}

/* Keys' kernel with a = -3/4, at a distance of up to 2. */
OH_SHARED double grid_cubic(double d, bool slope) {
    if (d <= 1) return slope ? (3.75 * d - 4.5) * d : (1.25 * d - 2.25) * d * d + 1;
    return slope ? (-2.25 * d + 7.5) * d - 6 : ((-0.75 * d + 3.75) * d - 6) * d + 3;
}

OH_SHARED grid_taps grid_taps_at(const grid_layout *l, double coordinate, int64_t side) {
    double slope = (double)(l->aligns_corners ? side - 1 : side) / 2, unused = 0;
    double x = coordinate * slope + (double)(side - 1) / 2;
    if (l->mode != GRID_CUBIC) x = grid_pad(l, x, side, &slope);
    const double first = l->mode == GRID_NEAREST ? rint(x) : floor(x) - (l->mode == GRID_CUBIC);
    grid_taps taps = {{0}, {1}, {0}};
    for (int k = 0; k < 1 << l->mode; k++) {
        const double pixel = first + k, distance = fabs(x - pixel);
        const double away = pixel > x ? -slope : slope; /* the distance's slope */
        const double at = l->mode == GRID_CUBIC ? grid_pad(l, pixel, side, &unused) : pixel;
        taps.at[k] = at >= 0 && at < (double)side ? (int64_t)at : -1;
        if (l->mode == GRID_NEAREST) break;
        taps.weight[k] = l->mode == GRID_CUBIC ? grid_cubic(distance, false) : 1 - distance;
        taps.slope[k] = away * (l->mode == GRID_CUBIC ? grid_cubic(distance, true) : -1);
    }
    return taps;
}

/* One of the pixels round a point. */
typedef struct {
    int64_t at; /* negative outside */
    double weight, slope[GRID_AXES];
} grid_pixel;

OH_SHARED grid_pixel grid_pixel_at(const grid_layout *l, const grid_taps *taps, int number) {
    grid_pixel pixel = {0, 1, {1, 1, 1}};
    for (int axis = l->rank - 1; axis >= 0 && pixel.at >= 0; axis--) {
        const int k = number >> (l->mode * axis) & ((1 << l->mode) - 1);
        pixel.at = taps[axis].at[k] < 0 ? -1 : pixel.at * l->side[axis] + taps[axis].at[k];
        pixel.weight *= taps[axis].weight[k];
        for (int by = 0; by < l->rank; by++)
            pixel.slope[by] *= by == axis ? taps[axis].slope[k] : taps[axis].weight[k];
    }
    return pixel;
}

/* One item for each point. Y starts as zeros. */
OH_KERNEL(grid_sample, 3, const float *x, *grid; float *y; grid_layout l;) {
    const int64_t first = i / a.l.points * a.l.channels;
    grid_taps taps[GRID_AXES];
    for (int axis = 0; axis < a.l.rank; axis++)
        taps[axis] = grid_taps_at(&a.l, a.grid[i * a.l.rank + axis], a.l.side[axis]);
    for (int number = 0; number < 1 << (a.l.mode * a.l.rank); number++) {
        const grid_pixel pixel = grid_pixel_at(&a.l, taps, number);
        for (int64_t plane = first; pixel.at >= 0 && plane < first + a.l.channels; plane++)
            a.y[plane * a.l.points + i % a.l.points] +=
                (float)pixel.weight * a.x[plane * a.l.area + pixel.at];
    }
}

/* Likewise, and so do both gradients. */
OH_SCATTER_KERNEL(grid_sample_gradient, 5, const float *x, *grid, *dy; float *dx, *dgrid; grid_layout l;) {
    const int64_t first = i / a.l.points * a.l.channels;
    grid_taps taps[GRID_AXES];
    for (int axis = 0; axis < a.l.rank; axis++)
        taps[axis] = grid_taps_at(&a.l, a.grid[i * a.l.rank + axis], a.l.side[axis]);
    for (int number = 0; number < 1 << (a.l.mode * a.l.rank); number++) {
        const grid_pixel pixel = grid_pixel_at(&a.l, taps, number);
        for (int64_t plane = first; pixel.at >= 0 && plane < first + a.l.channels; plane++) {
            const int64_t at = plane * a.l.area + pixel.at;
            const float dy = a.dy[plane * a.l.points + i % a.l.points];
            if (a.dx) OH_ATOMIC_ADD(&a.dx[at], (float)pixel.weight * dy);
            for (int axis = 0; a.dgrid && axis < a.l.rank; axis++)
                a.dgrid[i * a.l.rank + axis] += (float)pixel.slope[axis] * dy * a.x[at];
        }
    }
}

/* One item for each element of the points x (rank + 1) matrix of pixel centres, each with a 1. */
OH_KERNEL(grid_centres, 1, float *centres; grid_layout l;) {
    const int64_t axis = i % (a.l.rank + 1);
    int64_t at = i / (a.l.rank + 1);
    a.centres[i] = 1;
    if (axis == a.l.rank) return;
    for (int earlier = 0; earlier < axis; earlier++) at /= a.l.side[earlier];
    const int64_t side = a.l.side[axis], span = a.l.aligns_corners && side > 1 ? side - 1 : side;
    a.centres[i] = (float)(2 * (at % side) - (side - 1)) / (float)span;
}
