/* Unless a kernel says otherwise, an item is a column. It takes the rows in their order, so that an
 * index that comes twice is applied twice. */
#pragma once

#include "harness/op/element.h"

typedef struct {
    int64_t rows, columns, table_rows;
    oh_dtype index_type;
} update_layout;

/* Where that row's column is in the table; -1 for an index outside it. */
OH_SHARED int64_t updated_at(const update_layout *l, const void *indices, int64_t row,
                             int64_t column) {
    const int64_t index = oh_load_int(indices, l->index_type, row);
    return index >= 0 && index < l->table_rows ? index * l->columns + column : -1;
}

OH_KERNEL(scale_picked_rows, 3, const void *indices; const float *factor; float *table;
          update_layout layout;) {
    for (int64_t row = 0; a.factor[0] != 1 && row < a.layout.rows; row++) {
        const int64_t at = updated_at(&a.layout, a.indices, row, i);
        if (at >= 0) a.table[at] *= a.factor[0];
    }
}

OH_KERNEL(add_to_picked_rows, 4, const void *indices; const float *rows, *factor; float *table;
          update_layout layout;) {
    for (int64_t row = 0; row < a.layout.rows; row++) {
        const int64_t at = updated_at(&a.layout, a.indices, row, i);
        if (at >= 0) a.table[at] += a.factor[0] * a.rows[row * a.layout.columns + i];
    }
}

OH_KERNEL(set_picked_rows, 3, const void *indices, *rows; void *table; update_layout layout;
          int64_t item_bytes;) {
    for (int64_t row = 0; row < a.layout.rows; row++) {
        const int64_t at = updated_at(&a.layout, a.indices, row, i);
        if (at >= 0) oh_move(a.table, at, a.rows, row * a.layout.columns + i, a.item_bytes);
    }
}

OH_KERNEL(sparse_adagrad_step, 5, const void *indices; const float *gradient, *rate;
          float *weight, *square; update_layout layout; float epsilon, weight_decay;) {
    for (int64_t row = 0; row < a.layout.rows; row++) {
        const int64_t at = updated_at(&a.layout, a.indices, row, i);
        if (at < 0) continue;
        const float g = a.gradient[row * a.layout.columns + i] + a.weight_decay * a.weight[at];
        a.square[at] += g * g;
        a.weight[at] += a.rate[0] * g / (sqrtf(a.square[at]) + a.epsilon);
    }
}

/* A row's columns depend on each other, so item i takes the indices that leave i when they are
 * divided by `shares`. */
OH_KERNEL(row_wise_adagrad_step, 5, const void *indices; const float *gradient, *rate;
          float *weight, *square; update_layout layout; int64_t shares;
          float epsilon, weight_decay;) {
    const int64_t columns = a.layout.columns;
    for (int64_t row = 0; row < a.layout.rows; row++) {
        const int64_t at = updated_at(&a.layout, a.indices, row, 0);
        if (at < 0 || at / columns % a.shares != i) continue;
        const float *gradient = a.gradient + row * columns;
        float *weight = a.weight + at, *square = a.square + at / columns, sum = 0;
        for (int64_t k = 0; k < columns; k++) {
            const float g = gradient[k] + a.weight_decay * weight[k];
            sum += g * g;
        }
        *square += sum / (float)columns;
        const float rate = a.rate[0] / (sqrtf(*square) + a.epsilon);
        for (int64_t k = 0; k < columns; k++)
            weight[k] += rate * (gradient[k] + a.weight_decay * weight[k]);
    }
}

OH_KERNEL(sparse_adam_step, 7, const void *indices; const float *gradient, *rate;
          const int64_t *iteration; float *weight, *mean, *square; update_layout layout;
          float beta1, beta2, epsilon;) {
    const float t = (float)a.iteration[0] + 1;
    const float rate = a.rate[0] * sqrtf(1 - powf(a.beta2, t)) / (1 - powf(a.beta1, t));
    for (int64_t row = 0; row < a.layout.rows; row++) {
        const int64_t at = updated_at(&a.layout, a.indices, row, i);
        if (at < 0) continue;
        const float g = a.gradient[row * a.layout.columns + i];
        a.mean[at] = a.beta1 * a.mean[at] + (1 - a.beta1) * g;
        a.square[at] = a.beta2 * a.square[at] + (1 - a.beta2) * g * g;
        a.weight[at] += rate * a.mean[at] / (sqrtf(a.square[at]) + a.epsilon);
    }
}

/* `step` holds the gradient, and gets the step. */
OH_KERNEL(sparse_momentum_step, 5, const void *indices; const float *rate;
          float *step, *moment, *weight; update_layout layout; float momentum; bool nesterov;) {
    for (int64_t row = 0; row < a.layout.rows; row++) {
        const int64_t at = updated_at(&a.layout, a.indices, row, i);
        if (at < 0) continue;
        float *step = &a.step[row * a.layout.columns + i];
        const float old = a.moment[at], next = a.momentum * old + a.rate[0] * *step;
        *step = a.nesterov ? (1 + a.momentum) * next - a.momentum * old : next;
        a.moment[at] = next;
        a.weight[at] -= *step;
    }
}
