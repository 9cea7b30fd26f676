/* im2col and col2im. The column matrix of an image has a row for each channel and tap, in the
 * filter's order, and a column for each position of Y. A tile is a range of its columns. */
#pragma once

#include "harness/op/kernel.h"
#include "harness/op/window_library.h"

/* Walks along part of a row, one line of Y at a time, so that only its start takes divisions. */
typedef struct {
    int64_t cell, end;      /* in the tile's matrix */
    int64_t d, h, w;        /* the position in Y */
    int64_t shift[3];       /* the position in X that this tap reads for Y's origin */
    int64_t w_low, w_high;  /* the tap lies inside X's width for w_low <= w < w_high */
    int64_t channel, pitch; /* elements of X: to the channel, and between its positions */
} columns_walk;

/* `length` cells from `cell`. Those from `low` to `high` read X from `source` on; the others are
 * padding. */
typedef struct {
    int64_t cell, length, low, high, source;
} columns_line;

OH_SHARED int64_t columns_clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

/* Each row of the tile, which has `count` columns from `first`, is cut into pieces of `piece`. */
OH_SHARED columns_walk columns_start(const oh_window *window, int64_t item, int64_t first,
                                     int64_t count, int64_t piece) {
    const oh_window_axis *axis = window->axis;
    const int64_t pieces = (count + piece - 1) / piece;
    const int64_t row = item / pieces, column = item % pieces * piece;
    const int64_t taps = axis[0].kernel * axis[1].kernel * axis[2].kernel;
    columns_walk walk;
    int64_t tap;
    if (window->nhwc) {
        const int64_t depth = window->channels / window->groups;
        tap = row / depth % taps;
        walk.channel = row / depth / taps * depth + row % depth;
        walk.pitch = window->channels;
    } else {
        tap = row % taps;
        walk.channel = row / taps * axis[0].in * axis[1].in * axis[2].in;
        walk.pitch = 1;
    }
    for (int k = 2; k >= 0; k--) {
        walk.shift[k] = tap % axis[k].kernel * axis[k].dilation - axis[k].pad;
        tap /= axis[k].kernel;
    }
    const int64_t stride = axis[2].stride;
    walk.w_low = (stride - 1 - walk.shift[2]) / stride;
    walk.w_high = (axis[2].in + stride - 1 - walk.shift[2]) / stride;
    walk.cell = row * count + column;
    walk.end = row * count + columns_clamp(column + piece, 0, count);
    const int64_t line = (first + column) / axis[2].out;
    walk.w = (first + column) % axis[2].out;
    walk.h = line % axis[1].out;
    walk.d = line / axis[1].out;
    return walk;
}

OH_SHARED columns_line columns_next(const oh_window *window, columns_walk *walk) {
    const oh_window_axis *axis = window->axis;
    const int64_t d = walk->d * axis[0].stride + walk->shift[0];
    const int64_t h = walk->h * axis[1].stride + walk->shift[1];
    columns_line line = {walk->cell, 0, 0, 0, 0};
    line.length = columns_clamp(axis[2].out - walk->w, 0, walk->end - walk->cell);
    if (d >= 0 && d < axis[0].in && h >= 0 && h < axis[1].in) {
        line.low = columns_clamp(walk->w_low - walk->w, 0, line.length);
        line.high = columns_clamp(walk->w_high - walk->w, line.low, line.length);
    }
    if (line.low < line.high) {
        const int64_t w = (walk->w + line.low) * axis[2].stride + walk->shift[2];
        line.source = walk->channel + ((d * axis[1].in + h) * axis[2].in + w) * walk->pitch;
    }
    walk->cell += line.length;
    walk->w = 0;
    if (++walk->h == axis[1].out) {
        walk->h = 0;
        walk->d++;
    }
    return line;
}

OH_KERNEL(columns_unfold, 2, const float *image; float *columns; oh_window window;
          int64_t first, count, piece;) {
    columns_walk walk = columns_start(&a.window, i, a.first, a.count, a.piece);
    const int64_t step = a.window.axis[2].stride * walk.pitch;
    while (walk.cell < walk.end) {
        const columns_line line = columns_next(&a.window, &walk);
        const float *__restrict__ from = a.image + line.source;
        float *__restrict__ to = a.columns + line.cell;
        for (int64_t k = 0; k < line.low; k++) to[k] = 0;
        if (step == 1)
            for (int64_t k = line.low; k < line.high; k++) to[k] = from[k - line.low];
        else
            for (int64_t k = line.low; k < line.high; k++) to[k] = from[(k - line.low) * step];
        for (int64_t k = line.high; k < line.length; k++) to[k] = 0;
    }
}

/* Adds to the image. */
OH_SCATTER_KERNEL(columns_fold, 2, const float *columns; float *image; oh_window window;
                  int64_t first, count, piece;) {
    columns_walk walk = columns_start(&a.window, i, a.first, a.count, a.piece);
    const int64_t step = a.window.axis[2].stride * walk.pitch;
    while (walk.cell < walk.end) {
        const columns_line line = columns_next(&a.window, &walk);
        const float *__restrict__ from = a.columns + line.cell + line.low;
        float *__restrict__ to = a.image + line.source;
        const int64_t length = line.high - line.low;
        if (step == 1)
            for (int64_t k = 0; k < length; k++) OH_ATOMIC_ADD(&to[k], from[k]);
        else
            for (int64_t k = 0; k < length; k++) OH_ATOMIC_ADD(&to[k * step], from[k]);
    }
}
