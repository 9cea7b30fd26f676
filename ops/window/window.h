/* The one window rule: from a node's arguments, in either dialect, to sizes and pads. */
#pragma once

#include "harness/op/op.h"
#include "harness/op/window_library.h"

#define OH_CAFFE2_WINDOW_ARGS                                                                      \
    "kernel stride pad dilation kernels strides pads dilations kernel_h kernel_w stride_h "        \
    "stride_w pad_t pad_l pad_b pad_r dilation_h dilation_w legacy_pad"
#define OH_ONNX_WINDOW_ARGS "kernel_shape strides pads dilations auto_pad"

/* Each describes windows over input 0. A convolution's filter is input `filter`. */
oh_status oh_window_of_conv(oh_call *c, int filter, bool transposed, oh_window *window);
oh_status oh_window_of_pool(oh_call *c, oh_window *window);
oh_status oh_window_of_whole_image(oh_call *c, oh_window *window);

oh_shape oh_window_x_shape(const oh_window *window);
oh_shape oh_window_y_shape(const oh_window *window);

/* Positions in one channel of X, in one channel of Y and in one window. All saturate. */
int64_t oh_window_x_area(const oh_window *window);
int64_t oh_window_y_area(const oh_window *window);
int64_t oh_window_taps(const oh_window *window);

/* A 1x1 window that visits each position once, so that X is its own column matrix. */
bool oh_window_is_pointwise(const oh_window *window);
bool oh_window_has_equal_pads(const oh_window *window);
/* Whether cuDNN, which pads both ends alike and rounds down, arrives at the same Y. */
bool oh_window_suits_library(const oh_window *window);
