#pragma once

#include "ops/math/walk.h"

typedef enum { BATCH_HEADS_ROWS, BATCH_ROWS_HEADS, ROWS_BATCH_HEADS } attention_order;

/* Q is batch x rows x depth, K batch x depth x keys, and V batch x keys x width. */
typedef struct {
    int64_t rows, depth, keys, width;
    float scale;
    math_walk mask_walk;   /* from a score to its place in the mask */
    attention_order order; /* of Y */
    int64_t images, heads; /* the batch's two axes, where Y is reordered */
} attention_layout;

/* Where Y has its values for a row of Q. */
OH_SHARED int64_t attention_place(const attention_layout *l, int64_t row) {
    if (l->order == BATCH_HEADS_ROWS) return row * l->width;
    const int64_t at = row % l->rows, head = row / l->rows % l->heads,
                  image = row / l->rows / l->heads;
    const int64_t outer =
        l->order == BATCH_ROWS_HEADS ? image * l->rows + at : at * l->images + image;
    return (outer * l->heads + head) * l->width;
}

OH_SHARED float attention_score(const attention_layout *l, const float *q, const float *k,
                                const float *mask, int64_t row, int64_t key) {
    const float *column = k + row / l->rows * l->depth * l->keys + key;
    float sum = 0;
    for (int64_t d = 0; d < l->depth; d++) sum += q[row * l->depth + d] * column[d * l->keys];
    return sum * l->scale +
           (mask ? mask[math_walk_at(&l->mask_walk, row * l->keys + key).at[0]] : 0);
}

/* One item for each row of Q. No score is stored, so each is computed twice. */
OH_KERNEL(attention, 6, const float *q, *k, *v, *mask; float *y, *log_sum; attention_layout l;) {
    float largest = -FLT_MAX, sum = 0, *y = a.y + attention_place(&a.l, i);
    for (int64_t key = 0; key < a.l.keys; key++)
        largest = fmaxf(largest, attention_score(&a.l, a.q, a.k, a.mask, i, key));
    for (int64_t e = 0; e < a.l.width; e++) y[e] = 0;
    for (int64_t key = 0; key < a.l.keys; key++) {
        const float weight = expf(attention_score(&a.l, a.q, a.k, a.mask, i, key) - largest);
        sum += weight;
        for (int64_t e = 0; e < a.l.width; e++)
            y[e] += weight * a.v[(i / a.l.rows * a.l.keys + key) * a.l.width + e];
    }
    for (int64_t e = 0; e < a.l.width && sum > 0; e++) y[e] /= sum;
    if (a.log_sum) a.log_sum[i] = sum > 0 ? largest + logf(sum) : 0;
}

OH_SCATTER_KERNEL(attention_gradient, 10, const float *q, *k, *v, *mask, *y, *log_sum, *dy; float *dq, *dk, *dv; attention_layout l;) {
    const int64_t place = attention_place(&a.l, i);
    const float *dy = a.dy + place;
    const int64_t batch = i / a.l.rows;
    float along = 0;
    for (int64_t e = 0; e < a.l.width; e++) along += dy[e] * a.y[place + e];
    for (int64_t key = 0; key < a.l.keys; key++) {
        const float weight = expf(attention_score(&a.l, a.q, a.k, a.mask, i, key) - a.log_sum[i]);
        const int64_t value = (batch * a.l.keys + key) * a.l.width;
        float slope = -along;
        for (int64_t e = 0; e < a.l.width; e++) {
            slope += dy[e] * a.v[value + e];
            if (a.dv) OH_ATOMIC_ADD(&a.dv[value + e], weight * dy[e]);
        }
        slope *= weight * a.l.scale;
        for (int64_t d = 0; d < a.l.depth; d++) {
            const int64_t at = (batch * a.l.depth + d) * a.l.keys + key;
            if (a.dq) a.dq[i * a.l.depth + d] += slope * a.k[at];
            if (a.dk) OH_ATOMIC_ADD(&a.dk[at], slope * a.q[i * a.l.depth + d]);
        }
    }
}
