/* What the convolutions share. */
#pragma once

#include "ops/window/window.h"

/* What `plan` leaves for `run`. */
typedef struct {
    oh_window window;
    bool transposed, backward, has_bias;
    bool computes[OH_CONV_PASSES];
    bool uses_library;
    oh_conv_choice choice[OH_CONV_PASSES];
} oh_conv;

/* Plans the framework's workspace or column buffers, and chooses cuDNN's algorithms if the device
 * has it. */
oh_status oh_conv_plan_memory(oh_call *c, oh_conv *conv);
/* Caffe2's own CUDA kernel: one image's columns for `channels` channels, and ones for a bias. */
void oh_conv_plan_caffe2_columns(oh_call *c, const oh_conv *conv, int64_t channels);

/* Checks input `input`, if it is there, against the shape of the output. */
oh_status oh_conv_expect_bias(oh_call *c, int input, oh_conv *conv);
void oh_conv_add_bias(oh_call *c, const oh_window *window, const oh_tensor *bias, oh_tensor *out);
void oh_conv_sum_bias(oh_call *c, const oh_window *window, const oh_tensor *dy, oh_tensor *dbias);

/* Caffe2's rule for an operator whose inputs are X, `weights` others and an optional bias: the
 * gradients come in that order, but with X's last. */
oh_status oh_conv_derive_caffe2(oh_grad *g, int weights);
/* Reads no_bias, and finds where such a gradient operator has the outputs for the bias and X. An
 * absent one gets a position past the last output. */
oh_status oh_conv_caffe2_outputs(oh_call *c, int weights, int *bias_at, int *x_at);
