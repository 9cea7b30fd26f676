/* ONNX's deformable im2col, which is torchvision's: the image is 0 outside, and a mask scales each
 * sample. Each work item is one cell of a tile of columns. */
#pragma once

#include "ops/window/deform_conv_kernels.h"

typedef struct {
    int64_t at[4]; /* in the image, row by row; negative outside */
    int64_t mask, row_offset, column_offset;
    float below, beside; /* the weights of the lower and of the right corners */
} modulated_sample;

OH_SHARED modulated_sample modulated_locate(const deform_tile *tile, const float *offsets,
                                            int64_t item) {
    const oh_window_axis *h = &tile->window.axis[1], *w = &tile->window.axis[2];
    const int64_t taps = h->kernel * w->kernel, area = h->out * w->out;
    const int64_t channel = item / tile->count / taps, tap = item / tile->count % taps;
    const int64_t position = tile->first + item % tile->count;
    const int64_t plane = channel / tile->channels_per_group * taps + tap;
    modulated_sample s;
    s.mask = plane * area + position;
    s.row_offset = 2 * plane * area + position;
    s.column_offset = s.row_offset + area;
    const int64_t grid_y = position / w->out * h->stride - h->pad + tap / w->kernel * h->dilation;
    const int64_t grid_x = position % w->out * w->stride - w->pad + tap % w->kernel * w->dilation;
    const double y = (double)grid_y + offsets[s.row_offset];
    const double x = (double)grid_x + offsets[s.column_offset];
    s.below = (float)(y - floor(y));
    s.beside = (float)(x - floor(x));
    for (int k = 0; k < 4; k++) {
        const double row = floor(y) + (k >> 1), column = floor(x) + (k & 1);
        const bool inside =
            row >= 0 && column >= 0 && row < (double)h->in && column < (double)w->in;
        s.at[k] = inside ? (channel * h->in + (int64_t)row) * w->in + (int64_t)column : -1;
    }
    return s;
}

OH_KERNEL(modulated_unfold, 4, const float *image, *offsets, *mask; float *columns; deform_tile tile;) {
    const modulated_sample s = modulated_locate(&a.tile, a.offsets, i);
    float sum = 0;
    for (int k = 0; k < 4; k++)
        if (s.at[k] >= 0)
            sum += a.image[s.at[k]] * (k >> 1 ? s.below : 1 - s.below) *
                   (k & 1 ? s.beside : 1 - s.beside);
    a.columns[i] = a.mask ? sum * a.mask[s.mask] : sum;
}

/* Adds to those of the three gradients that are there. */
OH_SCATTER_KERNEL(modulated_fold, 7, const float *image, *offsets, *mask, *dcolumns; float *dimage, *doffsets, *dmask; deform_tile tile;) {
    const modulated_sample s = modulated_locate(&a.tile, a.offsets, i);
    const float gradient = a.mask ? a.dcolumns[i] * a.mask[s.mask] : a.dcolumns[i];
    for (int k = 0; k < 4; k++) {
        if (s.at[k] < 0) continue;
        const float by_row = k >> 1 ? s.below : 1 - s.below,
                    by_column = k & 1 ? s.beside : 1 - s.beside;
        const float value = a.image[s.at[k]];
        if (a.dimage) OH_ATOMIC_ADD(&a.dimage[s.at[k]], gradient * by_row * by_column);
        if (a.dmask) OH_ATOMIC_ADD(&a.dmask[s.mask], a.dcolumns[i] * value * by_row * by_column);
        if (!a.doffsets) continue;
        OH_ATOMIC_ADD(&a.doffsets[s.row_offset],
                      gradient * value * (k >> 1 ? by_column : -by_column));
        OH_ATOMIC_ADD(&a.doffsets[s.column_offset], gradient * value * (k & 1 ? by_row : -by_row));
    }
}
