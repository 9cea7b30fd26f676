#pragma once

#include "harness/op/element.h"

/* Which segment each row is in, and which row of the data it stands for. */
typedef struct {
    int64_t rows, columns, segments, table_rows;
    oh_dtype segment_type, index_type;
    bool by_lengths, averages;
} segment_layout;

/* One item. A row that is in no segment gets -1. `sizes` starts as zeros. */
OH_KERNEL(assign_segments, 3, const void *given; int64_t *segment_of, *sizes;
          segment_layout layout;) {
    const segment_layout *l = &a.layout;
    int64_t row = 0;
    for (int64_t segment = 0; l->by_lengths && segment < l->segments; segment++) {
        const int64_t length = oh_load_int(a.given, l->segment_type, segment);
        for (; a.sizes[segment] < length && row < l->rows; a.sizes[segment]++)
            a.segment_of[row++] = segment;
    }
    for (; row < l->rows; row++) {
        const int64_t segment = l->by_lengths ? -1 : oh_load_int(a.given, l->segment_type, row);
        const bool inside = segment >= 0 && segment < l->segments;
        a.segment_of[row] = inside ? segment : -1;
        if (inside) a.sizes[segment]++;
    }
}

/* Zero for an index outside the table. `indices` may be absent. */
OH_SHARED float segment_value(const segment_layout *l, const float *x, const void *indices,
                              int64_t row, int64_t column) {
    const int64_t from = indices ? oh_load_int(indices, l->index_type, row) : row;
    return from >= 0 && from < l->table_rows ? x[from * l->columns + column] : 0;
}

OH_SHARED float segment_weight(const segment_layout *l, const float *weights, int64_t row,
                               int64_t size) {
    return weights ? weights[row] : l->averages ? 1 / (float)size : 1;
}

/* One item for each element of each row. */
OH_SCATTER_KERNEL(add_to_segments, 6, const float *x, *weights; const void *indices;
                  const int64_t *segment_of, *sizes; float *y; segment_layout layout;) {
    const segment_layout *l = &a.layout;
    const int64_t row = i / l->columns, column = i % l->columns, segment = a.segment_of[row];
    if (segment < 0) return;
    OH_ATOMIC_ADD(a.y + segment * l->columns + column,
                  segment_weight(l, a.weights, row, a.sizes[segment]) *
                      segment_value(l, a.x, a.indices, row, column));
}

/* One item for each column. A segment's rows are neighbours. */
OH_KERNEL(segment_maxima, 3, const float *x; const int64_t *segment_of; float *y;
          segment_layout layout;) {
    for (int64_t row = 0; row < a.layout.rows; row++) {
        const int64_t segment = a.segment_of[row];
        if (segment < 0) continue;
        const float value = a.x[row * a.layout.columns + i];
        float *largest = &a.y[segment * a.layout.columns + i];
        if (row == 0 || a.segment_of[row - 1] != segment || value > *largest) *largest = value;
    }
}

/* With `y`, only the rows that hold the maximum get the gradient. */
OH_KERNEL(spread_from_segments, 7, const float *dy, *weights, *x, *y;
          const int64_t *segment_of, *sizes; float *dx; segment_layout layout;) {
    const segment_layout *l = &a.layout;
    const int64_t row = i / l->columns, segment = a.segment_of[row];
    const int64_t at = segment * l->columns + i % l->columns;
    const bool counts = segment >= 0 && (!a.y || a.x[i] == a.y[at]);
    a.dx[i] = counts ? segment_weight(l, a.weights, row, a.sizes[segment]) * a.dy[at] : 0;
}

/* One item for each row. */
OH_KERNEL(segment_weight_gradient, 5, const float *dy, *x; const void *indices;
          const int64_t *segment_of; float *dw; segment_layout layout;) {
    const segment_layout *l = &a.layout;
    const int64_t segment = a.segment_of[i];
    float sum = 0;
    for (int64_t column = 0; segment >= 0 && column < l->columns; column++)
        sum += a.dy[segment * l->columns + column] * segment_value(l, a.x, a.indices, i, column);
    a.dw[i] = sum;
}
