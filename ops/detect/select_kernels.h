#pragma once

#include "harness/op/element.h"

/* Row r of y is row rows[r] of x, or zeros if x has no such row. */
OH_KERNEL(detect_take_rows, 3, const float *x; const int32_t *rows; float *y;
          int64_t x_rows, columns;) {
    const int64_t row = a.rows[i / a.columns];
    a.y[i] = row >= 0 && row < a.x_rows ? a.x[row * a.columns + i % a.columns] : 0;
}

OH_SCATTER_KERNEL(detect_return_rows, 3, const float *dy; const int32_t *rows; float *dx;
                  int64_t x_rows, columns;) {
    const int64_t row = a.rows[i / a.columns];
    if (row >= 0 && row < a.x_rows) OH_ATOMIC_ADD(a.dx + row * a.columns + i % a.columns, a.dy[i]);
}

/* Copies between small planes and the top left corners of wide ones; `i` counts the small. */
OH_KERNEL(detect_move_corner, 2, const void *from; void *to;
          int64_t height, width, wide_height, wide_width, item_bytes; bool to_wide;) {
    const int64_t x = i % a.width, y = i / a.width % a.height, plane = i / a.width / a.height;
    const int64_t wide = (plane * a.wide_height + y) * a.wide_width + x;
    oh_move(a.to, a.to_wide ? wide : i, a.from, a.to_wide ? i : wide, a.item_bytes);
}
