/* Each item is one line of `length` elements, `inner` apart. */
#pragma once

#include "ops/norm/sums_kernels.h"

OH_SHARED int64_t norm_line_start(int64_t line, int64_t length, int64_t inner) {
    return line / inner * length * inner + line % inner;
}

OH_KERNEL(norm_softmax, 2, const float *x; float *y; int64_t length, inner; bool logarithm;) {
    const int64_t first = norm_line_start(i, a.length, a.inner), end = first + a.length * a.inner;
    float largest = a.x[first];
    for (int64_t k = first; k < end; k += a.inner) largest = a.x[k] > largest ? a.x[k] : largest;
    double total = 0;
    for (int64_t k = first; k < end; k += a.inner) {
        const float shifted = a.x[k] - largest, power = expf(shifted);
        a.y[k] = a.logarithm ? shifted : power;
        total += power;
    }
    const float last = (float)(a.logarithm ? log(total) : 1 / total);
    for (int64_t k = first; k < end; k += a.inner)
        a.y[k] = a.logarithm ? a.y[k] - last : a.y[k] * last;
}

OH_KERNEL(norm_softmax_gradient, 3, const float *y, *dy; float *dx; int64_t length, inner;
          bool logarithm;) {
    const int64_t first = norm_line_start(i, a.length, a.inner), end = first + a.length * a.inner;
    const float total =
        (float)norm_dot(a.dy + first, 0, a.logarithm ? NULL : a.y + first, 0, a.length, a.inner);
    for (int64_t k = first; k < end; k += a.inner)
        a.dx[k] = a.logarithm ? a.dy[k] - expf(a.y[k]) * total : a.y[k] * (a.dy[k] - total);
}

OH_KERNEL(norm_hardmax, 2, const float *x; float *y; int64_t length, inner;) {
    const int64_t first = norm_line_start(i, a.length, a.inner), end = first + a.length * a.inner;
    int64_t best = first;
    for (int64_t k = first; k < end; k += a.inner) best = a.x[k] > a.x[best] ? k : best;
    for (int64_t k = first; k < end; k += a.inner) a.y[k] = k == best ? 1.0f : 0.0f;
}
