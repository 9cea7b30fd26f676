/* What the kernels that pool regions of interest share. */
#pragma once

#include "harness/op/kernel.h"

typedef struct {
    int64_t images, channels, height, width; /* of the feature map */
    int64_t out_channels, out_height, out_width;
    int64_t columns; /* of a region: 5 with its image's index first, or 4 */
    float scale;     /* feature cells for each pixel */
    bool nhwc;
} region_layout;

/* One output element. */
typedef struct {
    int64_t region, channel, y, x;
    int64_t image; /* -1 if the region names none that exists */
    const float *box;
} region_bin;

/* `images` is NULL unless the images' indices are a tensor of their own. */
OH_SHARED region_bin region_bin_at(const region_layout *l, const float *regions,
                                   const int64_t *images, int64_t i) {
    region_bin bin;
    const int64_t cells = l->out_height * l->out_width;
    const int64_t cell = (l->nhwc ? i / l->out_channels : i) % cells;
    bin.region = i / cells / l->out_channels;
    bin.channel = (l->nhwc ? i : i / cells) % l->out_channels;
    bin.y = cell / l->out_width;
    bin.x = cell % l->out_width;
    const float *row = regions + bin.region * l->columns;
    bin.box = row + l->columns - 4;
    bin.image = images ? images[bin.region] : 0;
    if (l->columns == 5) bin.image = row[0] > -1 && row[0] < 1e9f ? (int64_t)row[0] : -1;
    if (bin.image < 0 || bin.image >= l->images) bin.image = -1;
    return bin;
}

/* A whole number within least..most; NaN gives `least`. */
OH_SHARED int64_t region_clamp(float value, int64_t least, int64_t most) {
    if (!(value > (float)least)) return least;
    return value < (float)most ? (int64_t)value : most;
}
