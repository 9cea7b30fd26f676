/* For kernels. */
#pragma once

#include "harness/op/kernel.h"
#include "harness/op/window_library.h"

/* Where one tap of the window at `out` lies in a channel; negative in the padding. */
OH_SHARED int64_t oh_window_position(const oh_window_axis *axis, int64_t out, int64_t tap) {
    int64_t position = 0, stride = 1;
    for (int k = OH_WINDOW_AXES - 1; k >= 0; k--) {
        const int64_t at = out % axis[k].out * axis[k].stride - axis[k].pad +
                           tap % axis[k].kernel * axis[k].dilation;
        if (at < 0 || at >= axis[k].in) return -1;
        position += at * stride;
        stride *= axis[k].in, out /= axis[k].out, tap /= axis[k].kernel;
    }
    return position;
}
