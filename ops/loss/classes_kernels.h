/* Losses over classes. Scores are outer x classes x inner, and there is one label for each of
 * the outer x inner positions. */
#pragma once

#include "harness/op/element.h"
#include "ops/loss/totals_kernels.h"

typedef struct {
    int64_t classes, inner;
} loss_layout;

/* The index of class 0 at a position; the other classes follow at steps of `inner`. */
OH_SHARED int64_t loss_first_score(loss_layout layout, int64_t position) {
    return position / layout.inner * layout.classes * layout.inner + position % layout.inner;
}

OH_SHARED int64_t loss_position_of(loss_layout layout, int64_t score) {
    return score / (layout.classes * layout.inner) * layout.inner + score % layout.inner;
}

OH_SHARED int64_t loss_class_of(loss_layout layout, int64_t score) {
    return score / layout.inner % layout.classes;
}

/* As a kernel's argument, it follows the other pointers and counts as four of them. */
typedef struct {
    const void *labels;         /* NULL with `distribution` */
    const float *distribution;  /* a probability for each score, or NULL */
    const float *weights;       /* for each position, or NULL */
    const float *class_weights; /* or NULL */
    loss_layout layout;
    int64_t ignored; /* a label that does not count; nor does any that names no class */
    oh_dtype dtype;  /* of `labels` */
} loss_targets;

/* -1 where the position does not count. */
OH_SHARED int64_t loss_label(loss_targets t, int64_t position) {
    const int64_t label = oh_load_int(t.labels, t.dtype, position);
    return label != t.ignored && label >= 0 && label < t.layout.classes ? label : -1;
}

OH_SHARED float loss_weight(loss_targets t, int64_t position) {
    const float weight = t.weights ? t.weights[position] : 1;
    if (!t.labels) return weight;
    const int64_t label = loss_label(t, position);
    if (label < 0) return 0;
    return t.class_weights ? weight * t.class_weights[label] : weight;
}

/* The weighted cross-entropy at a position. The log-probabilities are the scores less
 * `log_sums`, if there are any, and at least `least_log`. */
OH_SHARED double loss_cross_entropy_at(loss_targets t, const float *scores, const double *log_sums,
                                       float least_log, int64_t position) {
    const int64_t first = loss_first_score(t.layout, position);
    const int64_t label = t.labels ? loss_label(t, position) : 0;
    if (label < 0) return 0;
    double sum = 0;
    for (int64_t k = label; k < (t.labels ? label + 1 : t.layout.classes); k++) {
        const int64_t at = first + k * t.layout.inner;
        const double log_p = scores[at] - (log_sums ? log_sums[position] : 0);
        sum -= (t.labels ? 1 : t.distribution[at]) * (log_p < least_log ? least_log : log_p);
    }
    return sum * loss_weight(t, position);
}

/* One position for each work item. Each output may be NULL. */
OH_KERNEL(loss_softmax, 4, const float *x; float *p, *log_p; double *log_sums;
          loss_layout layout;) {
    const int64_t step = a.layout.inner, first = loss_first_score(a.layout, i);
    const int64_t end = first + a.layout.classes * step;
    float largest = -INFINITY;
    for (int64_t j = first; j < end; j += step) largest = fmaxf(largest, a.x[j]);
    double sum = 0;
    for (int64_t j = first; j < end; j += step) sum += expf(a.x[j] - largest);
    const double log_sum = largest + log(sum);
    if (a.log_sums) a.log_sums[i] = log_sum;
    for (int64_t j = first; j < end; j += step) {
        if (a.p) a.p[j] = expf((float)(a.x[j] - log_sum));
        if (a.log_p) a.log_p[j] = (float)(a.x[j] - log_sum);
    }
}

/* Without `scores` it sums only the weights. */
OH_KERNEL(loss_class_terms, 7, loss_totals *parts; const float *scores; const double *log_sums;
          loss_targets targets; int64_t count; float least_log;) {
    loss_totals sum = {0, 0};
    LOSS_FOR_PART(j, i, a.count) {
        sum.weight += loss_weight(a.targets, j);
        if (a.scores)
            sum.loss += loss_cross_entropy_at(a.targets, a.scores, a.log_sums, a.least_log, j);
    }
    a.parts[i] = sum;
}

OH_KERNEL(loss_class_each, 7, float *losses; const float *scores; const double *log_sums;
          loss_targets targets; float least_log;) {
    a.losses[i] = (float)loss_cross_entropy_at(a.targets, a.scores, a.log_sums, a.least_log, i);
}

/* `dx` may be `p`. */
OH_KERNEL(loss_softmax_with_loss_gradient, 8, const float *p, *dy; const loss_totals *totals;
          float *dx; loss_targets targets; float scale;) {
    const int64_t position = loss_position_of(a.targets.layout, i);
    const float target =
        a.targets.labels
            ? (float)(loss_label(a.targets, position) == loss_class_of(a.targets.layout, i))
            : a.targets.distribution[i];
    a.dx[i] = (a.p[i] - target) * loss_weight(a.targets, position) *
              loss_factor(a.scale, a.totals) * a.dy[0];
}

/* One position for each work item, into a zeroed `dx`. `total_weight` is NULL unless it divides. */
OH_KERNEL(loss_nll_gradient, 7, const float *dy, *total_weight; float *dx; loss_targets targets;
          bool reduced;) {
    const int64_t label = loss_label(a.targets, i);
    if (label < 0) return;
    a.dx[loss_first_score(a.targets.layout, i) + label * a.targets.layout.inner] =
        -loss_weight(a.targets, i) * a.dy[a.reduced ? 0 : i] /
        (a.total_weight ? a.total_weight[0] : 1);
}

/* One position for each work item. The gradient of `log_p` is the sum of those that are given. */
OH_KERNEL(loss_log_softmax_gradient, 4, const float *log_p, *from_loss, *from_reader; float *dx;
          loss_layout layout;) {
    const int64_t step = a.layout.inner, first = loss_first_score(a.layout, i);
    const int64_t end = first + a.layout.classes * step;
    double sum = 0;
    for (int64_t j = first; j < end; j += step) {
        a.dx[j] = (a.from_loss ? a.from_loss[j] : 0) + (a.from_reader ? a.from_reader[j] : 0);
        sum += a.dx[j];
    }
    for (int64_t j = first; j < end; j += step) a.dx[j] -= expf(a.log_p[j]) * (float)sum;
}

/* The rest take rows of probabilities: `inner` is 1. */
OH_KERNEL(loss_row_cross_entropy, 6, const float *p; float *y; loss_targets targets;) {
    const int64_t classes = a.targets.layout.classes;
    double sum = 0;
    if (a.targets.labels) {
        const int64_t label = loss_label(a.targets, i);
        if (label >= 0) sum -= loss_clipped_log(a.p[i * classes + label]);
    } else {
        for (int64_t j = i * classes; j < (i + 1) * classes; j++)
            sum -= a.targets.distribution[j] * loss_clipped_log(a.p[j]);
    }
    a.y[i] = (float)sum;
}

OH_KERNEL(loss_row_cross_entropy_gradient, 7, const float *p, *dy; float *dp;
          loss_targets targets;) {
    const int64_t row = i / a.targets.layout.classes;
    const float target = a.targets.labels
                             ? (float)(loss_label(a.targets, row) == i % a.targets.layout.classes)
                             : a.targets.distribution[i];
    a.dp[i] = -a.dy[row] * target / fmaxf(a.p[i], LOSS_LEAST_PROBABILITY);
}

/* Among equal scores the lower class ranks first. */
OH_KERNEL(loss_top_k_hits, 6, loss_totals *parts; const float *p; loss_targets targets;
          int64_t count, top_k;) {
    loss_totals sum = {0, 0};
    LOSS_FOR_PART(j, i, a.count) {
        sum.weight += 1;
        const int64_t label = loss_label(a.targets, j);
        if (label < 0) continue;
        const float *row = a.p + j * a.targets.layout.classes;
        int64_t ahead = 0;
        for (int64_t k = 0; k < a.targets.layout.classes; k++)
            ahead += row[k] > row[label] || (row[k] == row[label] && k < label);
        sum.loss += ahead < a.top_k;
    }
    a.parts[i] = sum;
}
