/* Deformable im2col and its gradients. Each work item is one cell of a tile of columns. */
#pragma once

#include "harness/op/kernel.h"
#include "harness/op/window_library.h"

typedef struct {
    oh_window window;
    int64_t channels_per_group; /* that share their offsets */
    int64_t first, count;       /* the tile's positions of Y */
} deform_tile;

/* Where a cell samples its image. */
typedef struct {
    bool inside;
    int64_t row_offset, column_offset; /* indices into the image's offsets */
    int64_t corner, down, right;       /* in the image: the upper left, and steps to the others */
    float below, beside;               /* the weights of the lower and of the right corners */
} deform_sample;

/* A sample outside the image is 0, and one past the last row or column takes that one's value. */
OH_SHARED deform_sample deform_locate(const deform_tile *tile, const float *offsets, int64_t item) {
    const oh_window_axis *h = &tile->window.axis[1], *w = &tile->window.axis[2];
    const int64_t taps = h->kernel * w->kernel, area = h->out * w->out;
    const int64_t row = item / tile->count, position = tile->first + item % tile->count;
    const int64_t channel = row / taps, tap = row % taps;
    deform_sample s = {false, 0, 0, 0, 0, 0, 0, 0};
    s.row_offset = 2 * (channel / tile->channels_per_group * taps + tap) * area + position;
    s.column_offset = s.row_offset + area;
    const int64_t grid_y = position / w->out * h->stride - h->pad + tap / w->kernel * h->dilation;
    const int64_t grid_x = position % w->out * w->stride - w->pad + tap % w->kernel * w->dilation;
    const double y = (double)grid_y + offsets[s.row_offset];
    const double x = (double)grid_x + offsets[s.column_offset];
    s.inside = y >= 0 && x >= 0 && y < (double)h->in && x < (double)w->in;
    if (!s.inside) return s;
    const int64_t top = (int64_t)y, left = (int64_t)x;
    s.corner = (channel * h->in + top) * w->in + left;
    s.down = top + 1 < h->in ? w->in : 0;
    s.right = left + 1 < w->in ? 1 : 0;
    s.below = (float)(y - (double)top);
    s.beside = (float)(x - (double)left);
    return s;
}

OH_SHARED float deform_mix(float from, float to, float weight) {
    return from + (to - from) * weight;
}

OH_KERNEL(deform_unfold, 3, const float *image, *offsets; float *columns; deform_tile tile;) {
    const deform_sample s = deform_locate(&a.tile, a.offsets, i);
    const float *at = a.image + s.corner;
    a.columns[i] = s.inside
                       ? deform_mix(deform_mix(at[0], at[s.right], s.beside),
                                    deform_mix(at[s.down], at[s.down + s.right], s.beside), s.below)
                       : 0;
}

/* Adds to doffsets and dimage, either of which may be NULL. */
OH_SCATTER_KERNEL(deform_fold, 5, const float *image, *offsets, *dcolumns;
                  float *doffsets, *dimage; deform_tile tile;) {
    const deform_sample s = deform_locate(&a.tile, a.offsets, i);
    if (!s.inside) return;
    const float gradient = a.dcolumns[i];
    const int64_t far = s.down + s.right;
    if (a.doffsets) {
        const float *at = a.image + s.corner;
        OH_ATOMIC_ADD(&a.doffsets[s.row_offset],
                      gradient * deform_mix(at[s.down] - at[0], at[far] - at[s.right], s.beside));
        OH_ATOMIC_ADD(&a.doffsets[s.column_offset],
                      gradient * deform_mix(at[s.right] - at[0], at[far] - at[s.down], s.below));
    }
    if (a.dimage) {
        float *to = a.dimage + s.corner;
        OH_ATOMIC_ADD(&to[0], gradient * (1 - s.below) * (1 - s.beside));
        OH_ATOMIC_ADD(&to[s.right], gradient * (1 - s.below) * s.beside);
        OH_ATOMIC_ADD(&to[s.down], gradient * s.below * (1 - s.beside));
        OH_ATOMIC_ADD(&to[far], gradient * s.below * s.beside);
    }
}
