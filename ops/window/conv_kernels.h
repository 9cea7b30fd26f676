/* A convolution's bias. The output is seen as outer x channels x inner. */
#pragma once

#include "harness/op/kernel.h"

/* Each item is one of `pieces` parts of an inner row. */
OH_KERNEL(conv_add_bias, 2, const float *bias; float *y; int64_t channels, inner, pieces;) {
    const int64_t row = i / a.pieces;
    const float bias = a.bias[row % a.channels];
    float *y = a.y + row * a.inner;
    if (a.pieces == 1)
        for (int64_t k = 0; k < a.inner; k++) y[k] += bias;
    else
        for (int64_t k = i % a.pieces; k < a.inner; k += a.pieces) y[k] += bias;
}

OH_KERNEL(conv_sum_bias, 2, const float *dy; float *dbias; int64_t outer, channels, inner;) {
    double sum = 0;
    for (int64_t n = 0; n < a.outer; n++)
        for (int64_t k = 0; k < a.inner; k++) sum += a.dy[(n * a.channels + i) * a.inner + k];
    a.dbias[i] = (float)sum;
}
