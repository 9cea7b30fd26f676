/* Normalisations of one line at a time, in a tensor of outer x length x inner. */
#pragma once

#include "harness/op/kernel.h"

/* One item for each row. `deviation` gets 1 / sigma with `inverts`. Scale and bias repeat.
 * With `keeps_mean` it is an RMS norm, whose gradients have no `mean`. */
OH_KERNEL(layer_norm, 6, const float *x, *scale, *bias; float *y, *mean, *deviation; int64_t length, scales, biases; float epsilon; bool inverts, keeps_mean;) {
    const float *x = a.x + i * a.length;
    double mean = 0, variance = 0;
    for (int64_t j = 0; j < a.length && !a.keeps_mean; j++) mean += x[j];
    mean /= (double)a.length;
    for (int64_t j = 0; j < a.length; j++) variance += (x[j] - mean) * (x[j] - mean);
    const double sigma = sqrt(variance / (double)a.length + a.epsilon);
    for (int64_t j = 0; j < a.length; j++)
        a.y[i * a.length + j] =
            (float)((x[j] - mean) / sigma * (a.scale ? a.scale[j % a.scales] : 1) +
                    (a.bias ? a.bias[j % a.biases] : 0));
    if (a.mean) a.mean[i] = (float)mean;
    if (a.deviation) a.deviation[i] = (float)(a.inverts ? 1 / sigma : sigma);
}

OH_KERNEL(layer_norm_gradient, 6, const float *dy, *x, *scale, *mean, *deviation; float *dx; int64_t length, scales; bool inverts;) {
    const float *x = a.x + i * a.length, *dy = a.dy + i * a.length;
    const double inverse = a.inverts ? a.deviation[i] : 1 / a.deviation[i];
    const float mean = a.mean ? a.mean[i] : 0;
    double sum = 0, weighted = 0;
    for (int64_t j = 0; j < a.length; j++) {
        const double slope = dy[j] * (a.scale ? a.scale[j % a.scales] : 1);
        if (a.mean) sum += slope;
        weighted += slope * (x[j] - mean) * inverse;
    }
    for (int64_t j = 0; j < a.length; j++)
        a.dx[i * a.length + j] =
            (float)(inverse * (dy[j] * (a.scale ? a.scale[j % a.scales] : 1) -
                               (sum + (x[j] - mean) * inverse * weighted) / (double)a.length));
}

/* One item for each of `period` parameters. Without `x`: the bias's gradient. */
OH_KERNEL(layer_norm_parameter, 5, const float *dy, *x, *mean, *deviation; float *d; int64_t count, length, period; bool inverts;) {
    double sum = 0;
    for (int64_t at = i; at < a.count; at += a.period) {
        const int64_t row = at / a.length;
        sum += a.dy[at] * (!a.x ? 1
                                : (a.x[at] - (a.mean ? a.mean[row] : 0)) *
                                      (a.inverts ? a.deviation[row] : 1 / a.deviation[row]));
    }
    a.d[i] = (float)sum;
}

/* One item for each line. With `dy`: the gradient. */
OH_KERNEL(unit_norm, 3, const float *x, *dy; float *y; int64_t length, inner; bool absolute;) {
    const int64_t first = i / a.inner * a.length * a.inner + i % a.inner,
                  end = first + a.length * a.inner;
    double norm = 0, along = 0;
    for (int64_t at = first; at < end; at += a.inner) {
        norm += a.absolute ? fabsf(a.x[at]) : (double)a.x[at] * a.x[at];
        if (a.dy) along += (double)a.x[at] * a.dy[at];
    }
    norm = fmax(a.absolute ? norm : sqrt(norm), 1e-12);
    for (int64_t at = first; at < end; at += a.inner) {
        const double direction =
            a.absolute ? (double)((a.x[at] > 0) - (a.x[at] < 0)) : a.x[at] / norm;
        a.y[at] = (float)(a.dy ? (a.dy[at] - direction * along / norm) / norm : a.x[at] / norm);
    }
}

typedef struct {
    int64_t channels, inner, size;
    float alpha, beta, bias;
} lrn_rule;

/* bias + alpha / size * the sum of squares round the element's channel. */
OH_SHARED float lrn_scale(lrn_rule rule, const float *x, int64_t i) {
    const int64_t channel = i / rule.inner % rule.channels, first = channel - (rule.size - 1) / 2;
    float sum = 0;
    for (int64_t k = first < 0 ? 0 : first; k < first + rule.size && k < rule.channels; k++)
        sum += x[i + (k - channel) * rule.inner] * x[i + (k - channel) * rule.inner];
    return rule.bias + rule.alpha / (float)rule.size * sum;
}

OH_KERNEL(lrn, 3, const float *x; float *y, *scale; lrn_rule rule;) {
    const float scale = lrn_scale(a.rule, a.x, i);
    a.y[i] = a.x[i] * powf(scale, -a.rule.beta);
    if (a.scale) a.scale[i] = scale;
}

OH_KERNEL(lrn_gradient, 4, const float *x, *y, *dy; float *dx; lrn_rule rule;) {
    const int64_t channel = i / a.rule.inner % a.rule.channels, first = channel - a.rule.size / 2;
    float sum = 0;
    for (int64_t k = first < 0 ? 0 : first; k < first + a.rule.size && k < a.rule.channels; k++) {
        const int64_t at = i + (k - channel) * a.rule.inner;
        sum += a.dy[at] * a.y[at] / lrn_scale(a.rule, a.x, at);
    }
    a.dx[i] = a.dy[i] * powf(lrn_scale(a.rule, a.x, i), -a.rule.beta) -
              2 * a.rule.alpha * a.rule.beta / (float)a.rule.size * a.x[i] * sum;
}
