#pragma once

#include "ops/loss/totals_kernels.h"

OH_SHARED float loss_sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

/* log(1 + exp(x)), which is -log(sigmoid(-x)), without overflow. */
OH_SHARED float loss_softplus(float x) {
    return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

typedef enum { LOSS_LOGISTIC, LOSS_LOG_D_TRICK, LOSS_UNJOINED } loss_logistic_form;

OH_SHARED float loss_logistic(loss_logistic_form form, float x, float target) {
    if (form == LOSS_LOG_D_TRICK) return (2 * target - 1) * loss_softplus(-x);
    if (form == LOSS_UNJOINED) return (1 - target) * loss_softplus(x) - target * x;
    return (1 - target) * loss_softplus(x) + target * loss_softplus(-x);
}

OH_SHARED float loss_logistic_slope(loss_logistic_form form, float x, float target) {
    if (form == LOSS_LOG_D_TRICK) return (1 - 2 * target) * loss_sigmoid(-x);
    if (form == LOSS_UNJOINED) return (1 - target) * loss_sigmoid(x) - target;
    return loss_sigmoid(x) - target;
}

OH_KERNEL(loss_logistic_rows, 3, const float *x, *targets; float *y; int64_t length;
          loss_logistic_form form;) {
    double sum = 0;
    for (int64_t j = i * a.length; j < (i + 1) * a.length; j++)
        sum += loss_logistic(a.form, a.x[j], a.targets[j]);
    a.y[i] = a.length ? (float)(sum / (double)a.length) : 0;
}

OH_KERNEL(loss_logistic_rows_gradient, 4, const float *x, *targets, *dy; float *dx;
          int64_t length; loss_logistic_form form;) {
    a.dx[i] =
        loss_logistic_slope(a.form, a.x[i], a.targets[i]) * a.dy[i / a.length] / (float)a.length;
}

/* Target -1 is ignored. Without `x` it only counts the others. */
OH_KERNEL(loss_logistic_terms, 3, loss_totals *parts; const float *x; const int32_t *targets;
          int64_t count;) {
    loss_totals sum = {0, 0};
    LOSS_FOR_PART(j, i, a.count) {
        if (a.targets[j] == -1) continue;
        sum.weight += 1;
        if (a.x) sum.loss += loss_logistic(LOSS_LOGISTIC, a.x[j], (float)a.targets[j]);
    }
    a.parts[i] = sum;
}

OH_KERNEL(loss_logistic_gradient, 5, const float *x, *dy; const int32_t *targets;
          const loss_totals *totals; float *dx; float scale;) {
    const float slope = a.targets[i] == -1 ? 0 : loss_sigmoid(a.x[i]) - (float)a.targets[i];
    a.dx[i] = slope * loss_factor(a.scale, a.totals) * a.dy[0];
}
