#pragma once

#include "ops/detect/region_kernels.h"

/* Along one side of a bin. It also bounds the work that a wild box can cause. */
enum { ROI_ALIGN_MOST_SAMPLES = 1024 };

typedef struct {
    region_layout layout;
    int64_t samples; /* along each side of a bin; 0: one for each cell that the bin covers */
    bool aligned;    /* a cell's value lies at its centre */
    bool takes_max;
} roi_align_rule;

/* The samples of one bin along one axis. */
typedef struct {
    float start, size;
    int64_t count;
} roi_align_axis;

/* The two cells on either side of a sample. */
typedef struct {
    int64_t cell[2];
    float weight[2];
} roi_align_tap;

/* Axis 0 is x, as in a box. */
OH_SHARED roi_align_axis roi_align_axis_of(const roi_align_rule *rule, const region_bin *bin,
                                           int axis) {
    const float shift = rule->aligned ? 0.5f : 0, scale = rule->layout.scale;
    const float start = bin->box[axis] * scale - shift;
    float extent = bin->box[axis + 2] * scale - shift - start;
    if (!rule->aligned) extent = fmaxf(extent, 1);
    roi_align_axis along;
    along.size = extent / (float)(axis ? rule->layout.out_height : rule->layout.out_width);
    along.start = start + (float)(axis ? bin->y : bin->x) * along.size;
    along.count =
        rule->samples ? rule->samples : region_clamp(ceilf(along.size), 0, ROI_ALIGN_MOST_SAMPLES);
    return along;
}

/* False if the sample lies outside the map, where it counts as zero. */
OH_SHARED bool roi_align_tap_at(const roi_align_axis *along, int64_t sample, int64_t cells,
                                roi_align_tap *tap) {
    const float at = along->start + ((float)sample + 0.5f) * along->size / (float)along->count;
    if (cells == 0 || !(at >= -1 && at <= (float)cells)) return false;
    tap->cell[0] = region_clamp(at, 0, cells - 1);
    tap->cell[1] = tap->cell[0] + (tap->cell[0] < cells - 1);
    tap->weight[1] = at > 0 && tap->cell[1] > tap->cell[0] ? at - (float)tap->cell[0] : 0;
    tap->weight[0] = 1 - tap->weight[1];
    return true;
}

/* Where corner 0..3 of a sample lies in the feature map. */
OH_SHARED int64_t roi_align_corner(const region_layout *l, const region_bin *bin,
                                   const roi_align_tap *y, const roi_align_tap *x, int corner) {
    const int64_t cell = y->cell[corner / 2] * l->width + x->cell[corner % 2];
    const int64_t cells = l->height * l->width;
    return l->nhwc ? (bin->image * cells + cell) * l->channels + bin->channel
                   : (bin->image * l->channels + bin->channel) * cells + cell;
}

/* The largest of a bin's weighted corners, which is what ONNX means by mode=max. */
typedef struct {
    float value, weight;
    int64_t at; /* -1: a sample outside the map, or none */
} roi_align_peak;

OH_SHARED roi_align_peak roi_align_peak_of(const roi_align_rule *rule, const region_bin *bin,
                                           const float *map) {
    const roi_align_axis across = roi_align_axis_of(rule, bin, 0);
    const roi_align_axis down = roi_align_axis_of(rule, bin, 1);
    roi_align_peak peak = {0, 0, -1};
    for (int64_t sample = 0; sample < down.count * across.count; sample++) {
        roi_align_tap y, x;
        const bool inside =
            roi_align_tap_at(&down, sample / across.count, rule->layout.height, &y) &&
            roi_align_tap_at(&across, sample % across.count, rule->layout.width, &x);
        for (int corner = 0; corner < 4; corner++) {
            roi_align_peak term = {0, 0, -1};
            if (inside) {
                term.at = roi_align_corner(&rule->layout, bin, &y, &x, corner);
                term.weight = y.weight[corner / 2] * x.weight[corner % 2];
                term.value = term.weight * map[term.at];
            }
            if (sample + corner == 0 || term.value > peak.value) peak = term;
        }
    }
    return peak;
}

OH_KERNEL(roi_align, 4, const float *x, *regions; const int64_t *images; float *y;
          roi_align_rule rule;) {
    const region_layout *layout = &a.rule.layout;
    const region_bin bin = region_bin_at(layout, a.regions, a.images, i);
    a.y[i] = 0;
    if (bin.image < 0) return;
    if (a.rule.takes_max) {
        a.y[i] = roi_align_peak_of(&a.rule, &bin, a.x).value;
        return;
    }
    const roi_align_axis across = roi_align_axis_of(&a.rule, &bin, 0);
    const roi_align_axis down = roi_align_axis_of(&a.rule, &bin, 1);
    float sum = 0;
    for (int64_t row = 0; row < down.count; row++) {
        roi_align_tap y, x;
        if (!roi_align_tap_at(&down, row, layout->height, &y)) continue;
        for (int64_t column = 0; column < across.count; column++) {
            if (!roi_align_tap_at(&across, column, layout->width, &x)) continue;
            for (int corner = 0; corner < 4; corner++)
                sum += y.weight[corner / 2] * x.weight[corner % 2] *
                       a.x[roi_align_corner(layout, &bin, &y, &x, corner)];
        }
    }
    a.y[i] = sum / fmaxf((float)(down.count * across.count), 1);
}

/* Only mode=max reads `x`. */
OH_SCATTER_KERNEL(roi_align_gradient, 5, const float *x, *regions; const int64_t *images;
                  const float *dy; float *dx; roi_align_rule rule;) {
    const region_layout *layout = &a.rule.layout;
    const region_bin bin = region_bin_at(layout, a.regions, a.images, i);
    if (bin.image < 0) return;
    if (a.rule.takes_max) {
        const roi_align_peak peak = roi_align_peak_of(&a.rule, &bin, a.x);
        if (peak.at >= 0) OH_ATOMIC_ADD(a.dx + peak.at, peak.weight * a.dy[i]);
        return;
    }
    const roi_align_axis across = roi_align_axis_of(&a.rule, &bin, 0);
    const roi_align_axis down = roi_align_axis_of(&a.rule, &bin, 1);
    const float share = a.dy[i] / fmaxf((float)(down.count * across.count), 1);
    for (int64_t row = 0; row < down.count; row++) {
        roi_align_tap y, x;
        if (!roi_align_tap_at(&down, row, layout->height, &y)) continue;
        for (int64_t column = 0; column < across.count; column++) {
            if (!roi_align_tap_at(&across, column, layout->width, &x)) continue;
            for (int corner = 0; corner < 4; corner++)
                OH_ATOMIC_ADD(a.dx + roi_align_corner(layout, &bin, &y, &x, corner),
                              share * y.weight[corner / 2] * x.weight[corner % 2]);
        }
    }
}
