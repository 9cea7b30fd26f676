/* The focal loss is -weight * (1 - p)^gamma * log(p), where p is the probability given to the
 * truth, and the weight is alpha for an object and 1 - alpha for the background. */
#pragma once

#include "ops/loss/classes_kernels.h"
#include "ops/loss/sigmoid_kernels.h"

/* As a kernel's argument, it follows the other pointers and counts as two of them. */
typedef struct {
    const int32_t *labels; /* for each anchor: -1 is ignored, 0 is the background */
    const float *foreground_count;
    loss_layout layout;
    float alpha, gamma;
} loss_focal;

typedef struct {
    float loss;
    float slope; /* with respect to the logit that raises p */
} loss_focal_term;

/* `miss` is 1 - p, which the caller may know more precisely. */
OH_SHARED loss_focal_term loss_focal_at(loss_focal f, bool object, float p, float miss,
                                        float log_p) {
    const float weight = (object ? f.alpha : 1 - f.alpha) * powf(miss, f.gamma) /
                         loss_foreground_count(f.foreground_count);
    const loss_focal_term term = {-weight * log_p, weight * (f.gamma * p * log_p - miss)};
    return term;
}

/* The background has no logit here, so class k has label k + 1. */
OH_SHARED loss_focal_term loss_sigmoid_focal_at(loss_focal f, const float *x, int64_t score) {
    const int32_t label = f.labels[loss_position_of(f.layout, score)];
    loss_focal_term term = {0, 0};
    if (label == -1) return term;
    const bool object = label == loss_class_of(f.layout, score) + 1;
    const float logit = object ? x[score] : -x[score];
    term =
        loss_focal_at(f, object, loss_sigmoid(logit), loss_sigmoid(-logit), -loss_softplus(-logit));
    if (!object) term.slope = -term.slope;
    return term;
}

OH_KERNEL(loss_sigmoid_focal_terms, 4, loss_totals *parts; const float *x; loss_focal focal;
          int64_t count;) {
    loss_totals sum = {0, 0};
    LOSS_FOR_PART(j, i, a.count) sum.loss += loss_sigmoid_focal_at(a.focal, a.x, j).loss;
    a.parts[i] = sum;
}

OH_KERNEL(loss_sigmoid_focal_gradient, 5, const float *x, *dy; float *dx; loss_focal focal;
          float scale;) {
    a.dx[i] = loss_sigmoid_focal_at(a.focal, a.x, i).slope * a.scale * a.dy[0];
}

/* The index of the label's probability, or -1 if the anchor does not count. */
OH_SHARED int64_t loss_focal_truth(loss_focal f, int64_t position) {
    const int32_t label = f.labels[position];
    if (label < 0 || label >= f.layout.classes) return -1;
    return loss_first_score(f.layout, position) + label * f.layout.inner;
}

OH_SHARED loss_focal_term loss_softmax_focal_at(loss_focal f, int64_t position, float p) {
    return loss_focal_at(f, f.labels[position] > 0, p, 1 - p, logf(fmaxf(p, FLT_MIN)));
}

OH_KERNEL(loss_softmax_focal_terms, 4, loss_totals *parts; const float *p; loss_focal focal;
          int64_t count;) {
    loss_totals sum = {0, 0};
    LOSS_FOR_PART(j, i, a.count) {
        const int64_t truth = loss_focal_truth(a.focal, j);
        if (truth >= 0) sum.loss += loss_softmax_focal_at(a.focal, j, a.p[truth]).loss;
    }
    a.parts[i] = sum;
}

/* One anchor for each work item, into a zeroed `dx`. What the true class's logit gains, the others
 * lose in proportion to their probabilities. */
OH_KERNEL(loss_softmax_focal_gradient, 5, const float *p, *dy; float *dx; loss_focal focal;
          float scale;) {
    const int64_t truth = loss_focal_truth(a.focal, i);
    if (truth < 0 || a.p[truth] >= 1) return;
    const float slope = loss_softmax_focal_at(a.focal, i, a.p[truth]).slope * a.scale * a.dy[0];
    const int64_t step = a.focal.layout.inner, first = loss_first_score(a.focal.layout, i);
    for (int64_t j = first; j < first + a.focal.layout.classes * step; j += step)
        a.dx[j] = j == truth ? slope : -slope * a.p[j] / (1 - a.p[truth]);
}
