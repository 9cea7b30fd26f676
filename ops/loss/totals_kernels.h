/* Every scalar loss is scale * (sum of terms) / (sum of weights). A loss's own kernel sums the
 * terms of one part for each work item; the kernels here add up the parts. The order is fixed, so
 * every device and thread count gives the same result. */
#pragma once

#include "harness/op/kernel.h"

enum { LOSS_PART_LENGTH = 256 };

typedef struct {
    double loss, weight;
} loss_totals;

/* The terms `j` of part `part`, out of `count` in all. */
#define LOSS_FOR_PART(j, part, count)                                                              \
    for (int64_t j = (part)*LOSS_PART_LENGTH; j < (count) && j < ((part) + 1) * LOSS_PART_LENGTH;  \
         j++)

/* What multiplies each term. Without `totals` nothing divides; without weight nothing counts. */
OH_SHARED float loss_factor(float scale, const loss_totals *totals) {
    if (!totals) return scale;
    return totals->weight != 0 ? (float)(scale / totals->weight) : 0;
}

/* Caffe2 never takes the logarithm of less than this. */
#define LOSS_LEAST_PROBABILITY 1e-20f

OH_SHARED float loss_clipped_log(float probability) {
    return logf(fmaxf(probability, LOSS_LEAST_PROBABILITY));
}

/* Detectron's count of foreground anchors, which divides RetinaNet's losses. */
OH_SHARED float loss_foreground_count(const float *count) {
    return fmaxf(count[0], 1);
}

OH_KERNEL(loss_add_parts, 2, const loss_totals *terms; loss_totals *parts; int64_t count;) {
    loss_totals sum = {0, 0};
    LOSS_FOR_PART(j, i, a.count) {
        sum.loss += a.terms[j].loss;
        sum.weight += a.terms[j].weight;
    }
    a.parts[i] = sum;
}

OH_KERNEL(loss_finish, 3, const loss_totals *totals; float *loss, *total_weight;
          float scale, weightless_loss; bool divides;) {
    if (a.total_weight) a.total_weight[i] = (float)a.totals[i].weight;
    if (!a.loss) return;
    const double divisor = a.divides ? a.totals[i].weight : 1;
    a.loss[i] = divisor != 0 ? (float)(a.scale * a.totals[i].loss / divisor) : a.weightless_loss;
}
