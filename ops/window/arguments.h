/* The many ways in which Caffe2 and ONNX spell a window. */
#pragma once

#include "ops/window/window.h"

typedef enum {
    PAD_GIVEN,
    PAD_NONE,
    PAD_SAME_UPPER, /* one output for each stride; an odd cell of padding goes at the end */
    PAD_SAME_LOWER,
    PAD_CAFFE, /* as given at the start, and at the end whatever rounding up needs */
} oh_padding;

/* What the arguments say, before sizes are worked out. */
typedef struct {
    oh_padding rule;
    int64_t adj[2 * OH_WINDOW_AXES];
} oh_window_extras;

static inline oh_window_axis *oh_real_axes(oh_window *window) {
    return &window->axis[OH_WINDOW_AXES - window->rank];
}

/* Leaves the kernel 0 if no argument gives it, or if `global` overrides it. */
oh_status oh_window_read_arguments(oh_call *c, bool global, oh_window *window,
                                   oh_window_extras *extra);
