/* Kernels of the normalisations that have a scale and a bias for each channel. */
#pragma once

#include "ops/norm/sums_kernels.h"

/* A set is the elements that share a mean and a variance: one group of channels in one part,
 * where a part is one image, or the whole batch. Set = part * groups + group. */
typedef struct {
    int64_t images, channels, positions;
    int64_t groups, group_size;
    bool nhwc, across_batch;
} norm_layout;

OH_SHARED int64_t norm_parts(const norm_layout *l) {
    return l->across_batch ? 1 : l->images;
}

OH_SHARED int64_t norm_part_images(const norm_layout *l) {
    return l->across_batch ? l->images : 1;
}

OH_SHARED int64_t norm_set_size(const norm_layout *l) {
    return norm_part_images(l) * l->group_size * l->positions;
}

OH_SHARED int64_t norm_set_of(const norm_layout *l, int64_t part, int64_t channel) {
    return (l->across_batch ? 0 : part * l->groups) +
           (l->group_size == 1 ? channel : channel / l->group_size);
}

/* norm_dot over one channel of one part. */
OH_SHARED double norm_channel_dot(const norm_layout *l, int64_t part, int64_t channel,
                                  const float *u, float u_center, const float *v, float v_center) {
    double total = 0;
    for (int64_t image = part; l->positions && image < part + norm_part_images(l); image++) {
        const int64_t at =
            image * l->channels * l->positions + channel * (l->nhwc ? 1 : l->positions);
        total += norm_dot(u + at, u_center, v ? v + at : v, v_center, l->positions,
                          l->nhwc ? l->channels : 1);
    }
    return total;
}

/* One item for each set. */
OH_KERNEL(norm_set_moments, 3, const float *x; float *mean, *inverse_std; norm_layout layout;
          float epsilon;) {
    const norm_layout *l = &a.layout;
    const int64_t part = i / l->groups, first = i % l->groups * l->group_size;
    const double size = (double)norm_set_size(l);
    double sum = 0, squares = 0;
    for (int64_t channel = first; channel < first + l->group_size; channel++)
        sum += norm_channel_dot(l, part, channel, a.x, 0, NULL, 0);
    const float mean = size > 0 ? (float)(sum / size) : 0;
    for (int64_t channel = first; channel < first + l->group_size; channel++)
        squares += norm_channel_dot(l, part, channel, a.x, mean, a.x, mean);
    a.mean[i] = mean;
    a.inverse_std[i] = size > 0 ? (float)(1 / sqrt(squares / size + a.epsilon)) : 0;
}

OH_KERNEL(norm_invert_variance, 2, const float *variance; float *inverse_std; float epsilon;) {
    a.inverse_std[i] = 1 / sqrtf(a.variance[i] + a.epsilon);
}

/* `momentum` weights the old value; `correction` turns the biased variance into the one kept. */
OH_KERNEL(norm_update_running, 4, const float *mean, *inverse_std;
          float *running_mean, *running_variance; float epsilon, momentum, correction;) {
    const float deviation = 1 / a.inverse_std[i], variance = deviation * deviation - a.epsilon;
    a.running_mean[i] = a.running_mean[i] * a.momentum + a.mean[i] * (1 - a.momentum);
    a.running_variance[i] = a.running_variance[i] * a.momentum +
                            (variance < 0 ? 0 : variance) * a.correction * (1 - a.momentum);
}

/* Up to `span` neighbours in memory: positions of one channel, or in NHWC channels of one
 * position. A work item is a stretch, so that the CPU divides once for many elements. */
typedef struct {
    int64_t at, count, image, channel;
} norm_stretch;

OH_SHARED norm_stretch norm_stretch_of(const norm_layout *l, int64_t item, int64_t span) {
    const int64_t length = l->nhwc ? l->channels : l->positions;
    const int64_t rows = l->nhwc ? l->positions : l->channels, per_row = (length + span - 1) / span;
    const int64_t row = item / per_row, start = item % per_row * span;
    const norm_stretch stretch = {row * length + start,
                                  length - start < span ? length - start : span, row / rows,
                                  l->nhwc ? start : row % rows};
    return stretch;
}

/* y = (x - mean) * inverse_std * scale + bias; each of the four may be NULL. */
OH_KERNEL(norm_apply, 6, const float *x, *mean, *inverse_std, *scale, *bias; float *y;
          norm_layout layout; int64_t span;) {
    const norm_stretch s = norm_stretch_of(&a.layout, i, a.span);
    const int64_t same_channel = a.layout.nhwc ? 1 : s.count;
    for (int64_t at = s.at, channel = s.channel; at < s.at + s.count;
         at += same_channel, channel++) {
        const int64_t set = norm_set_of(&a.layout, s.image, channel);
        const float mean = a.mean ? a.mean[set] : 0, bias = a.bias ? a.bias[channel] : 0;
        const float slope =
            (a.scale ? a.scale[channel] : 1) * (a.inverse_std ? a.inverse_std[set] : 1);
        for (int64_t k = at; k < at + same_channel; k++) a.y[k] = (a.x[k] - mean) * slope + bias;
    }
}

/* One item for each part and channel: the sums of dy, and of dy times the normalised x. */
OH_KERNEL(norm_channel_sums, 5, const float *x, *dy, *mean, *inverse_std; float *sums;
          norm_layout layout;) {
    const norm_layout *l = &a.layout;
    const int64_t part = i / l->channels, channel = i % l->channels;
    const int64_t set = norm_set_of(l, part, channel);
    const double dot = norm_channel_dot(l, part, channel, a.dy, 0, a.x, a.mean ? a.mean[set] : 0);
    a.sums[2 * i] = (float)norm_channel_dot(l, part, channel, a.dy, 0, NULL, 0);
    a.sums[2 * i + 1] = (float)dot * (a.inverse_std ? a.inverse_std[set] : 1);
}

/* One item for each channel. */
OH_KERNEL(norm_parameter_gradients, 3, const float *sums; float *dscale, *dbias;
          int64_t parts, channels;) {
    double dbias = 0, dscale = 0;
    for (int64_t part = 0; part < a.parts; part++) {
        dbias += a.sums[2 * (part * a.channels + i)];
        dscale += a.sums[2 * (part * a.channels + i) + 1];
    }
    if (a.dbias) a.dbias[i] = (float)dbias;
    if (a.dscale) a.dscale[i] = (float)dscale;
}

/* One item for each set: the same two sums, weighted by the scale, as means over the set. */
OH_KERNEL(norm_set_means, 3, const float *sums, *scale; float *means; norm_layout layout;) {
    const norm_layout *l = &a.layout;
    double plain = 0, weighted = 0;
    for (int64_t k = 0; k < l->group_size; k++) {
        const float scale = a.scale ? a.scale[i % l->groups * l->group_size + k] : 1;
        plain += scale * a.sums[2 * (i * l->group_size + k)];
        weighted += scale * a.sums[2 * (i * l->group_size + k) + 1];
    }
    a.means[2 * i] = (float)(plain / (double)norm_set_size(l));
    a.means[2 * i + 1] = (float)(weighted / (double)norm_set_size(l));
}

OH_KERNEL(norm_input_gradient, 7, const float *x, *dy, *mean, *inverse_std, *scale, *means;
          float *dx; norm_layout layout; int64_t span;) {
    const norm_stretch s = norm_stretch_of(&a.layout, i, a.span);
    const int64_t same_channel = a.layout.nhwc ? 1 : s.count;
    for (int64_t at = s.at, channel = s.channel; at < s.at + s.count;
         at += same_channel, channel++) {
        const int64_t set = norm_set_of(&a.layout, s.image, channel);
        const float mean = a.mean[set], inverse_std = a.inverse_std[set];
        const float dy_slope = (a.scale ? a.scale[channel] : 1) * inverse_std;
        const float x_slope = a.means[2 * set + 1] * inverse_std * inverse_std;
        const float offset = a.means[2 * set] * inverse_std;
        for (int64_t k = at; k < at + same_channel; k++)
            a.dx[k] = a.dy[k] * dy_slope - (a.x[k] - mean) * x_slope - offset;
    }
}
