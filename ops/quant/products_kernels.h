/* Products of quantised tensors: one item for each element of the result, which is its sum times
 * the operands' scales. A double holds such a sum exactly. */
#pragma once

#include "ops/math/walk.h"
#include "ops/quant/linear_kernels.h"
#include "ops/window/position.h"

typedef struct {
    const void *x, *w;
    const void *x_scale, *x_zero, *w_scale, *w_zero, *bias;
    void *y;
    oh_dtype x_type, w_type, y_type, x_scale_type, w_scale_type;
    bool x_by_row, w_by_output; /* or else the operand has one scale and one zero point */
} quant_product;

OH_SHARED double quant_load_or(const void *data, oh_dtype dtype, int64_t i, double absent) {
    return data ? oh_load_any(data, dtype, i) : absent;
}

OH_SHARED void quant_store_sum(const quant_product *p, int64_t i, int64_t row, int64_t output,
                               double sum) {
    oh_store(p->y, p->y_type, i,
             sum * quant_load_or(p->x_scale, p->x_scale_type, row, 1) *
                 quant_load_or(p->w_scale, p->w_scale_type, output, 1));
}

/* X is m x k and W is k x n; `batch` finds their matrices. */
OH_KERNEL(quant_mat_mul, 8, quant_product p; int64_t m, n, k; math_walk batch;) {
    const math_offsets matrix = math_walk_at(&a.batch, i / a.n / a.m);
    const int64_t row = a.p.x_by_row ? i / a.n % a.m : 0, output = a.p.w_by_output ? i % a.n : 0;
    const int64_t x = (matrix.at[0] * a.m + i / a.n % a.m) * a.k,
                  w = matrix.at[1] * a.k * a.n + i % a.n;
    const double x_zero = quant_load_or(a.p.x_zero, a.p.x_type, row, 0),
                 w_zero = quant_load_or(a.p.w_zero, a.p.w_type, output, 0);
    double sum = 0;
    for (int64_t j = 0; j < a.k; j++)
        sum += (oh_load_any(a.p.x, a.p.x_type, x + j) - x_zero) *
               (oh_load_any(a.p.w, a.p.w_type, w + j * a.n) - w_zero);
    quant_store_sum(&a.p, i, row, output, sum);
}

OH_KERNEL(quant_conv, 8, quant_product p; int64_t x_area, y_area, taps; oh_window window;) {
    const int64_t filter = i / a.y_area % a.window.filters, image = i / a.y_area / a.window.filters;
    const int64_t channels = a.window.channels / a.window.groups;
    const int64_t first =
        image * a.window.channels + filter / (a.window.filters / a.window.groups) * channels;
    const int64_t output = a.p.w_by_output ? filter : 0;
    const double x_zero = quant_load_or(a.p.x_zero, a.p.x_type, 0, 0),
                 w_zero = quant_load_or(a.p.w_zero, a.p.w_type, output, 0);
    double sum = quant_load_or(a.p.bias, OH_I32, filter, 0);
    for (int64_t tap = 0; tap < a.taps; tap++) {
        const int64_t position = oh_window_position(a.window.axis, i % a.y_area, tap);
        for (int64_t j = 0; j < channels && position >= 0; j++)
            sum +=
                (oh_load_any(a.p.x, a.p.x_type, (first + j) * a.x_area + position) - x_zero) *
                (oh_load_any(a.p.w, a.p.w_type, (filter * channels + j) * a.taps + tap) - w_zero);
    }
    quant_store_sum(&a.p, i, 0, output, sum);
}
