#pragma once

#include "ops/window/pool_kernels.h"
#include "ops/window/position.h"

/* One item for each element of Y. */
OH_KERNEL(pool_norm, 2, const float *x; float *y; double p; pool_rule rule;) {
    const pool_cells cells = pool_locate(&a.rule, i);
    double sum = 0;
    POOL_EACH_CELL(position, cells, a.rule.window.axis) {
        sum += pow(fabs((double)a.x[cells.plane + position * cells.pitch]), a.p);
    }
    a.y[i] = (float)pow(sum, 1 / a.p);
}

OH_SCATTER_KERNEL(pool_norm_gradient, 4, const float *x, *y, *dy; float *dx; double p; pool_rule rule;) {
    const pool_cells cells = pool_locate(&a.rule, i);
    POOL_EACH_CELL(position, cells, a.rule.window.axis) {
        const int64_t at = cells.plane + position * cells.pitch;
        if (a.x[at] == 0) continue;
        const double slope = pow(fabs((double)a.x[at]) / a.y[i], a.p - 1);
        OH_ATOMIC_ADD(&a.dx[at], a.dy[i] * (float)(a.x[at] < 0 ? -slope : slope));
    }
}

/* One item for each element of the columns, which are planes x taps x blocks. It is added to the
 * image, or with `gathers` taken from it. */
OH_SCATTER_KERNEL(fold_patches, 2, float *columns, *image; int64_t taps, blocks, area; bool gathers; oh_window window;) {
    const int64_t position = oh_window_position(a.window.axis, i % a.blocks, i / a.blocks % a.taps);
    const int64_t at = i / a.blocks / a.taps * a.area + position;
    if (a.gathers)
        a.columns[i] = position < 0 ? 0 : a.image[at];
    else if (position >= 0)
        OH_ATOMIC_ADD(&a.image[at], a.columns[i]);
}
