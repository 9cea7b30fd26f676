#pragma once

#include "harness/op/element.h"

typedef struct {
    int64_t rows, heads, size; /* of each image; `size` is a head's */
    int64_t pairs;             /* that are turned in each head */
    int64_t table_rows;
    bool heads_first, interleaved;
    oh_dtype dtype, position_type;
} rotary_layout;

/* One item for each element. A `sign` of -1 turns back. A position outside the table gives NaN. */
OH_KERNEL(rotary, 5, const void *x, *cosines, *sines, *positions; void *y; double sign; rotary_layout l;) {
    const int64_t at = i % a.l.size, vector = i / a.l.size;
    double value = oh_load(a.x, a.l.dtype, i);
    if (at < 2 * a.l.pairs) {
        const int64_t token = a.l.heads_first
                                  ? vector / a.l.rows / a.l.heads * a.l.rows + vector % a.l.rows
                                  : vector / a.l.heads;
        const int64_t row = a.positions ? oh_load_int(a.positions, a.l.position_type, token)
                                        : token % a.l.table_rows;
        const bool second = a.l.interleaved ? at % 2 == 1 : at >= a.l.pairs;
        const int64_t apart = a.l.interleaved ? 1 : a.l.pairs;
        const int64_t pair = a.l.interleaved ? at / 2 : at % a.l.pairs;
        const double other =
            second ? oh_load(a.x, a.l.dtype, i - apart) : -oh_load(a.x, a.l.dtype, i + apart);
        if (row < 0 || row >= a.l.table_rows)
            value = NAN;
        else
            value = value * oh_load(a.cosines, a.l.dtype, row * a.l.pairs + pair) +
                    a.sign * other * oh_load(a.sines, a.l.dtype, row * a.l.pairs + pair);
    }
    oh_store(a.y, a.l.dtype, i, value);
}
