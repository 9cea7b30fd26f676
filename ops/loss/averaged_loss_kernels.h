#pragma once

#include "ops/loss/totals_kernels.h"

OH_KERNEL(loss_plain_terms, 2, loss_totals *parts; const float *x; int64_t count;) {
    loss_totals sum = {0, 0};
    LOSS_FOR_PART(j, i, a.count) {
        sum.loss += a.x[j];
        sum.weight += 1;
    }
    a.parts[i] = sum;
}

OH_KERNEL(loss_average_gradient, 2, const float *dy; float *dx; int64_t count;) {
    a.dx[i] = a.dy[0] / (float)a.count;
}
