#pragma once

#include "harness/op/element.h"

typedef enum {
    MASK_SEQUENCE,
    MASK_WINDOW,
    MASK_UPPER,
    MASK_LOWER,
    MASK_UPPER_AND_DIAGONAL,
    MASK_LOWER_AND_DIAGONAL,
} mask_mode;

/* The tensor is batches x rows x columns x repeats. */
typedef struct {
    int64_t rows, columns, repeats, radius;
    mask_mode mode;
} mask_layout;

/* `limits` has each row's length, or the centre of its window. */
OH_KERNEL(mask_sequences, 3, const float *x; const int32_t *limits; float *y; mask_layout layout;
          float fill;) {
    const mask_layout *l = &a.layout;
    const int64_t column = i / l->repeats % l->columns, row = i / l->repeats / l->columns % l->rows;
    bool hidden;
    switch (l->mode) {
    case MASK_SEQUENCE: hidden = column >= a.limits[row]; break;
    case MASK_WINDOW:
        hidden = column - a.limits[row] > l->radius || a.limits[row] - column > l->radius;
        break;
    case MASK_UPPER: hidden = column > row; break;
    case MASK_LOWER: hidden = column < row; break;
    case MASK_UPPER_AND_DIAGONAL: hidden = column >= row; break;
    default: hidden = column <= row;
    }
    a.y[i] = hidden ? a.fill : a.x[i];
}

/* The tensor is steps x batch x width. */
OH_KERNEL(reverse_sequences_of_batch, 3, const void *x, *lengths; void *y;
          int64_t steps, batch, width, item_bytes; oh_dtype length_type;) {
    const int64_t stride = a.batch * a.width, step = i / stride;
    const int64_t given = oh_load_int(a.lengths, a.length_type, i / a.width % a.batch);
    const int64_t length = given < a.steps ? given : a.steps;
    oh_move(a.y, i, a.x, step < length ? (length - 1 - step) * stride + i % stride : i,
            a.item_bytes);
}
