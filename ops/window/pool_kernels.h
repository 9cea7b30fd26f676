/* Pooling. Each work item is one element of Y. */
#pragma once

#include "harness/op/element.h"
#include "harness/op/window_library.h"

typedef enum {
    POOL_INDEX_IN_PLANE,     /* Caffe2: int32, within one channel of one image */
    POOL_INDEX_ROW_MAJOR,    /* ONNX: int64, within the whole tensor */
    POOL_INDEX_COLUMN_MAJOR, /* the same, with the first spatial axis running fastest */
} pool_index_kind;

typedef struct {
    oh_window window;
    oh_pool_mode mode;
    bool adaptive; /* the windows share out each axis, whatever the kernel and stride */
    pool_index_kind index_kind;
} pool_rule;

/* The cells of X under one window, without the padding. */
typedef struct {
    int64_t first[3], count[3];
    int64_t plane, pitch; /* elements of X: to the channel, and between its positions */
    double divisor;
} pool_cells;

OH_SHARED int64_t pool_area(const oh_window *window) {
    return window->axis[0].in * window->axis[1].in * window->axis[2].in;
}

/* How many of a window's taps lie less than `distance` after its start. */
OH_SHARED int64_t pool_taps_before(const oh_window_axis *axis, int64_t distance) {
    if (distance <= 0) return 0;
    const int64_t taps = axis->dilation == 1 ? distance : (distance - 1) / axis->dilation + 1;
    return taps < axis->kernel ? taps : axis->kernel;
}

OH_SHARED pool_cells pool_locate(const pool_rule *rule, int64_t item) {
    const oh_window *window = &rule->window;
    pool_cells cells;
    cells.divisor = 1;
    cells.pitch = window->nhwc ? window->channels : 1;
    int64_t rest = window->nhwc ? item / window->channels : item;
    for (int k = 2; k >= 0; k--) {
        const oh_window_axis *axis = &window->axis[k];
        int64_t out = 0;
        if (axis->out > 1) {
            out = rest % axis->out;
            rest /= axis->out;
        }
        const int64_t start = out * axis->stride - axis->pad;
        if (rule->adaptive) {
            cells.first[k] = out * axis->in / axis->out;
            cells.count[k] = ((out + 1) * axis->in + axis->out - 1) / axis->out - cells.first[k];
        } else {
            const int64_t skipped = pool_taps_before(axis, -start);
            cells.first[k] = start + skipped * axis->dilation;
            cells.count[k] = pool_taps_before(axis, axis->in - start) - skipped;
        }
        cells.divisor *= (double)(rule->mode == OH_POOL_AVERAGE_WITH_PAD
                                      ? pool_taps_before(axis, axis->in + axis->pad_end - start)
                                      : cells.count[k]);
    }
    cells.plane = rest * pool_area(window) * cells.pitch;
    if (window->nhwc) cells.plane += item % window->channels;
    return cells;
}

/* Runs the next statement with `position` at each cell's place within its channel. */
#define POOL_EACH_CELL(position, cells, axis)                                                      \
    for (int64_t d_ = 0; d_ < (cells).count[0]; d_++)                                              \
        for (int64_t h_ = 0; h_ < (cells).count[1]; h_++)                                          \
            for (int64_t w_ = 0, position = pool_line(&(cells), axis, d_, h_);                     \
                 w_ < (cells).count[2]; w_++, position += (axis)[2].dilation)

OH_SHARED int64_t pool_line(const pool_cells *cells, const oh_window_axis *axis, int64_t d,
                            int64_t h) {
    const int64_t depth = cells->first[0] + d * axis[0].dilation;
    const int64_t height = cells->first[1] + h * axis[1].dilation;
    return (depth * axis[1].in + height) * axis[2].in + cells->first[2];
}

OH_SHARED int64_t pool_to_column_major(const oh_window_axis *axis, int64_t position) {
    const int64_t w = position % axis[2].in, line = position / axis[2].in;
    return (w * axis[1].in + line % axis[1].in) * axis[0].in + line / axis[1].in;
}

OH_SHARED int64_t pool_from_column_major(const oh_window_axis *axis, int64_t position) {
    const int64_t d = position % axis[0].in, line = position / axis[0].in;
    return (d * axis[1].in + line % axis[1].in) * axis[2].in + line / axis[1].in;
}

/* The first of equal maxima wins, and a NaN beats all. A window with no cell has index -1. */
OH_KERNEL(pool_max, 3, const void *x; void *y; void *indices; pool_rule rule; oh_dtype dtype;) {
    const oh_window_axis *axis = a.rule.window.axis;
    const pool_cells cells = pool_locate(&a.rule, i);
    double best = -FLT_MAX;
    int64_t winner = -1;
    POOL_EACH_CELL(position, cells, axis) {
        const int64_t at = cells.plane + position * cells.pitch;
        const double value =
            a.dtype == OH_F32 ? ((const float *)a.x)[at] : oh_load(a.x, a.dtype, at);
        const bool wins = winner < 0 || value > best || isnan(value);
        best = wins ? value : best;
        winner = wins ? position : winner;
    }
    if (a.y) oh_store(a.y, a.dtype, i, best);
    if (!a.indices) return;
    if (a.rule.index_kind == POOL_INDEX_IN_PLANE) {
        ((int32_t *)a.indices)[i] = (int32_t)winner;
        return;
    }
    if (winner >= 0 && a.rule.index_kind == POOL_INDEX_COLUMN_MAJOR)
        winner = pool_to_column_major(axis, winner);
    ((int64_t *)a.indices)[i] = winner < 0 ? -1 : cells.plane + winner;
}

OH_KERNEL(pool_average, 2, const float *x; float *y; pool_rule rule;) {
    const pool_cells cells = pool_locate(&a.rule, i);
    double sum = 0;
    POOL_EACH_CELL(position, cells, a.rule.window.axis) {
        sum += a.x[cells.plane + position * cells.pitch];
    }
    a.y[i] = cells.divisor > 0 ? (float)(sum / cells.divisor) : 0;
}

/* The gradients add to a dX of zeros. */

OH_SCATTER_KERNEL(pool_average_gradient, 2, const float *dy; float *dx; pool_rule rule;) {
    const pool_cells cells = pool_locate(&a.rule, i);
    if (cells.divisor <= 0) return;
    const float share = (float)(a.dy[i] / cells.divisor);
    POOL_EACH_CELL(position, cells, a.rule.window.axis) {
        OH_ATOMIC_ADD(&a.dx[cells.plane + position * cells.pitch], share);
    }
}

/* Every cell that equals the maximum gets the whole gradient. */
OH_SCATTER_KERNEL(pool_max_gradient, 4, const float *x, *y, *dy; float *dx; pool_rule rule;) {
    const pool_cells cells = pool_locate(&a.rule, i);
    const float best = a.y[i], gradient = a.dy[i];
    POOL_EACH_CELL(position, cells, a.rule.window.axis) {
        const int64_t at = cells.plane + position * cells.pitch;
        if (a.x[at] == best) OH_ATOMIC_ADD(&a.dx[at], gradient);
    }
}

/* An index outside the item's own channel is passed over. */
OH_SCATTER_KERNEL(pool_index_gradient, 3, const void *indices; const float *dy; float *dx;
                  pool_rule rule;) {
    const oh_window_axis *axis = a.rule.window.axis;
    const int64_t area = pool_area(&a.rule.window);
    const int64_t plane = i / (axis[0].out * axis[1].out * axis[2].out) * area;
    const int64_t index = a.rule.index_kind == POOL_INDEX_IN_PLANE
                              ? plane + ((const int32_t *)a.indices)[i]
                              : ((const int64_t *)a.indices)[i];
    if (index < plane || index >= plane + area) return;
    const int64_t at = a.rule.index_kind == POOL_INDEX_COLUMN_MAJOR
                           ? plane + pool_from_column_major(axis, index - plane)
                           : index;
    OH_ATOMIC_ADD(&a.dx[at], a.dy[i]);
}
