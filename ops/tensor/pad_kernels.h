#pragma once

#include "ops/tensor/elements.h"

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

typedef struct {
    pad_mode mode;
    int rank;
    int64_t in[OH_MAX_RANK], out[OH_MAX_RANK], before[OH_MAX_RANK];
} pad_layout;

/* The input's element for output element `i`; -1 for the constant. */
OH_SHARED int64_t pad_source(const pad_layout *layout, int64_t i) {
    int64_t source = 0, stride = 1;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        const int64_t length = layout->in[axis];
        int64_t at = i % layout->out[axis] - layout->before[axis];
        i /= layout->out[axis];
        if (at < 0 || at >= length) {
            if (layout->mode == PAD_CONSTANT || !length) return -1;
            const int64_t period =
                layout->mode == PAD_REFLECT && length > 1 ? 2 * length - 2 : length;
            at = layout->mode == PAD_EDGE ? (at < 0 ? 0 : length - 1)
                                          : (at % period + period) % period;
            if (at >= length) at = period - at;
        }
        source += at * stride;
        stride *= length;
    }
    return source;
}

OH_KERNEL(pad, 3, const void *x, *fill; void *y; uint64_t fill_bits; int64_t item_bytes; pad_layout layout;) {
    const int64_t source = pad_source(&a.layout, i);
    if (source >= 0 || a.fill)
        oh_move(a.y, i, source >= 0 ? a.x : a.fill, source >= 0 ? source : 0, a.item_bytes);
    else
        tensor_put_bits(a.y, i, a.fill_bits, a.item_bytes);
}

OH_SCATTER_KERNEL(pad_gradient, 2, const float *dy; float *dx; pad_layout layout;) {
    const int64_t source = pad_source(&a.layout, i);
    if (source >= 0) OH_ATOMIC_ADD(&a.dx[source], a.dy[i]);
}
