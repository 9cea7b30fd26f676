/* Separable resampling. Each output coordinate of each axis has a row of taps in one table. */
#pragma once

#include "harness/op/element.h"

typedef struct {
    int64_t offset; /* in the input, in elements; negative: the output is the fill value */
    float weight;
} image_tap;

typedef struct {
    int rank;
    int64_t dim[OH_MAX_RANK];       /* of the output */
    int64_t taps[OH_MAX_RANK];      /* in a row */
    int64_t first_tap[OH_MAX_RANK]; /* where an axis's rows start in the table */
    int64_t span;                   /* elements of the last axis in one work item */
} image_grid;

/* A work item: a stretch of the last axis, and one choice of a tap on each other axis. */
typedef struct {
    int64_t at, count; /* in the output */
    const image_tap *row[OH_MAX_RANK];
    int64_t chosen[OH_MAX_RANK];
    bool outside;
} image_stretch;

OH_SHARED void image_stretch_start(image_stretch *s, const image_grid *grid, const image_tap *table,
                                   int64_t item) {
    const int last = grid->rank - 1;
    const int64_t width = grid->dim[last], per_line = (width + grid->span - 1) / grid->span;
    const int64_t start = item % per_line * grid->span;
    int64_t line = item / per_line;
    s->at = line * width + start;
    s->count = width - start < grid->span ? width - start : grid->span;
    s->row[last] = table + grid->first_tap[last] + start * grid->taps[last];
    s->outside = false;
    for (int axis = last - 1; axis >= 0; axis--) {
        s->row[axis] = table + grid->first_tap[axis] + line % grid->dim[axis] * grid->taps[axis];
        line /= grid->dim[axis];
        s->chosen[axis] = 0;
        s->outside = s->outside || s->row[axis]->offset < 0;
    }
}

/* The chosen taps as one. */
OH_SHARED image_tap image_stretch_tap(const image_stretch *s, const image_grid *grid) {
    image_tap tap = {0, 1};
    for (int axis = 0; axis < grid->rank - 1; axis++) {
        tap.offset += s->row[axis][s->chosen[axis]].offset;
        tap.weight *= s->row[axis][s->chosen[axis]].weight;
    }
    return tap;
}

/* False after the last choice. */
OH_SHARED bool image_stretch_next(image_stretch *s, const image_grid *grid) {
    for (int axis = grid->rank - 2; axis >= 0; axis--) {
        if (++s->chosen[axis] < grid->taps[axis]) return true;
        s->chosen[axis] = 0;
    }
    return false;
}

/* For one tap on every axis; any element type. */
OH_KERNEL(image_pick, 3, const void *x; const image_tap *table; void *y; image_grid grid;
          oh_dtype dtype; int64_t item_bytes; float fill;) {
    image_stretch s;
    image_stretch_start(&s, &a.grid, a.table, i);
    const int64_t line = image_stretch_tap(&s, &a.grid).offset;
    const image_tap *taps = s.row[a.grid.rank - 1];
    for (int64_t k = 0; k < s.count; k++) {
        if (s.outside || taps[k].offset < 0)
            oh_store(a.y, a.dtype, s.at + k, a.fill);
        else
            oh_move(a.y, s.at + k, a.x, line + taps[k].offset, a.item_bytes);
    }
}

OH_KERNEL(image_blend, 3, const float *x; const image_tap *table; float *y; image_grid grid;
          float fill;) {
    image_stretch s;
    image_stretch_start(&s, &a.grid, a.table, i);
    const int64_t count = a.grid.taps[a.grid.rank - 1];
    const image_tap *rows = s.row[a.grid.rank - 1];
    for (int64_t k = 0; k < s.count; k++)
        a.y[s.at + k] = s.outside || rows[k * count].offset < 0 ? a.fill : 0;
    for (bool more = !s.outside; more; more = image_stretch_next(&s, &a.grid)) {
        const image_tap line = image_stretch_tap(&s, &a.grid);
        for (int64_t k = 0; k < s.count; k++) {
            const image_tap *taps = rows + k * count;
            if (taps->offset < 0) continue;
            float sum = 0;
            for (int64_t t = 0; t < count; t++)
                sum += taps[t].weight * a.x[line.offset + taps[t].offset];
            a.y[s.at + k] += line.weight * sum;
        }
    }
}

OH_SCATTER_KERNEL(image_blend_gradient, 3, const float *dy; const image_tap *table; float *dx;
                  image_grid grid;) {
    image_stretch s;
    image_stretch_start(&s, &a.grid, a.table, i);
    const int64_t count = a.grid.taps[a.grid.rank - 1];
    for (bool more = !s.outside; more; more = image_stretch_next(&s, &a.grid)) {
        const image_tap line = image_stretch_tap(&s, &a.grid);
        for (int64_t k = 0; k < s.count; k++) {
            const image_tap *taps = s.row[a.grid.rank - 1] + k * count;
            const float share = line.weight * a.dy[s.at + k];
            for (int64_t t = 0; t < count && taps->offset >= 0; t++)
                OH_ATOMIC_ADD(&a.dx[line.offset + taps[t].offset], taps[t].weight * share);
        }
    }
}

/* Other images are blended as float32; the way back to integers rounds, and saturates 8-bit pixels.
 */
OH_KERNEL(image_convert, 2, const void *from; void *to; oh_dtype from_type, to_type;) {
    double value = oh_load(a.from, a.from_type, i);
    if (a.to_type >= OH_I8) value = rint(value);
    if (a.to_type == OH_U8) value = fmin(fmax(value, 0.0), 255.0);
    if (a.to_type == OH_I8) value = fmin(fmax(value, -128.0), 127.0);
    oh_store(a.to, a.to_type, i, value);
}
