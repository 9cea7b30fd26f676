#pragma once

#include "ops/detect/region_kernels.h"

/* The cells of one bin along one axis. */
typedef struct {
    int64_t begin, end;
} roi_pool_span;

/* Fast R-CNN's bins: the box is rounded to whole cells. Axis 0 is x, as in a box. */
OH_SHARED roi_pool_span roi_pool_span_of(const region_layout *l, const region_bin *bin, int axis) {
    const float start = roundf(bin->box[axis] * l->scale);
    const float extent = fmaxf(roundf(bin->box[axis + 2] * l->scale) - start + 1, 1);
    const float size = extent / (float)(axis ? l->out_height : l->out_width);
    const float index = (float)(axis ? bin->y : bin->x);
    const int64_t cells = axis ? l->height : l->width;
    const roi_pool_span span = {region_clamp(floorf(index * size) + start, 0, cells),
                                region_clamp(ceilf((index + 1) * size) + start, 0, cells)};
    return span;
}

/* R-FCN's bins: the box is rounded to whole pixels. */
OH_SHARED roi_pool_span ps_roi_pool_span_of(const region_layout *l, const region_bin *bin,
                                            int axis) {
    const float start = roundf(bin->box[axis]) * l->scale;
    const float extent = fmaxf((roundf(bin->box[axis + 2]) + 1) * l->scale - start, 0.1f);
    const float size = extent / (float)(axis ? l->out_height : l->out_width);
    const float index = (float)(axis ? bin->y : bin->x);
    const int64_t cells = axis ? l->height : l->width;
    const roi_pool_span span = {region_clamp(floorf(index * size + start), 0, cells),
                                region_clamp(ceilf((index + 1) * size + start), 0, cells)};
    return span;
}

OH_SHARED int64_t roi_pool_plane(const region_layout *l, int64_t image, int64_t channel) {
    return (image * l->channels + channel) * l->height * l->width;
}

/* `argmax` is a cell of the channel's plane, or -1 for an empty bin. */
OH_KERNEL(roi_pool, 4, const float *x, *regions; float *y; int32_t *argmax; region_layout layout;) {
    const region_bin bin = region_bin_at(&a.layout, a.regions, NULL, i);
    const roi_pool_span across = roi_pool_span_of(&a.layout, &bin, 0);
    const roi_pool_span down = roi_pool_span_of(&a.layout, &bin, 1);
    const int64_t plane = roi_pool_plane(&a.layout, bin.image, bin.channel);
    int64_t best = -1;
    for (int64_t y = down.begin; bin.image >= 0 && y < down.end; y++)
        for (int64_t x = across.begin; x < across.end; x++) {
            const int64_t cell = y * a.layout.width + x;
            if (best < 0 || a.x[plane + cell] > a.x[plane + best]) best = cell;
        }
    a.y[i] = best < 0 ? 0 : a.x[plane + best];
    if (a.argmax) a.argmax[i] = (int32_t)best;
}

OH_SCATTER_KERNEL(roi_pool_gradient, 4, const float *regions; const int32_t *argmax;
                  const float *dy; float *dx; region_layout layout;) {
    const region_bin bin = region_bin_at(&a.layout, a.regions, NULL, i);
    const int64_t cell = a.argmax[i];
    if (bin.image < 0 || cell < 0 || cell >= a.layout.height * a.layout.width) return;
    OH_ATOMIC_ADD(a.dx + roi_pool_plane(&a.layout, bin.image, bin.channel) + cell, a.dy[i]);
}

/* Each bin averages a channel of its own, which `channel_map` records. */
OH_KERNEL(ps_roi_pool, 4, const float *x, *regions; float *y; int32_t *channel_map;
          region_layout layout;) {
    const region_bin bin = region_bin_at(&a.layout, a.regions, NULL, i);
    const roi_pool_span across = ps_roi_pool_span_of(&a.layout, &bin, 0);
    const roi_pool_span down = ps_roi_pool_span_of(&a.layout, &bin, 1);
    const int64_t channel =
        (bin.channel * a.layout.out_height + bin.y) * a.layout.out_width + bin.x;
    const int64_t plane = roi_pool_plane(&a.layout, bin.image, channel);
    float sum = 0;
    for (int64_t y = down.begin; bin.image >= 0 && y < down.end; y++)
        for (int64_t x = across.begin; x < across.end; x++)
            sum += a.x[plane + y * a.layout.width + x];
    a.y[i] = sum / fmaxf((float)((down.end - down.begin) * (across.end - across.begin)), 1);
    if (a.channel_map) a.channel_map[i] = (int32_t)channel;
}

OH_SCATTER_KERNEL(ps_roi_pool_gradient, 4, const float *regions; const int32_t *channel_map;
                  const float *dy; float *dx; region_layout layout;) {
    const region_bin bin = region_bin_at(&a.layout, a.regions, NULL, i);
    const int64_t channel = a.channel_map[i];
    if (bin.image < 0 || channel < 0 || channel >= a.layout.channels) return;
    const roi_pool_span across = ps_roi_pool_span_of(&a.layout, &bin, 0);
    const roi_pool_span down = ps_roi_pool_span_of(&a.layout, &bin, 1);
    const int64_t plane = roi_pool_plane(&a.layout, bin.image, channel);
    const float share =
        a.dy[i] / fmaxf((float)((down.end - down.begin) * (across.end - across.begin)), 1);
    for (int64_t y = down.begin; y < down.end; y++)
        for (int64_t x = across.begin; x < across.end; x++)
            OH_ATOMIC_ADD(a.dx + plane + y * a.layout.width + x, share);
}
