/* What the plans and the runs of ONNX's recurrent layers share. */
#pragma once

#include "harness/op/op.h"
#include "ops/rnn/layer_kernels.h"

/* The gradient's inputs go on from SAVED_Y, and its outputs match the first eight. */
enum { X, W, R, BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES, SAVED_Y, SAVED_RESERVE, DY, DH, DC };
enum { Y, LAST_H, LAST_C, RESERVE };

/* What `plan` leaves for `run`. */
typedef struct {
    layer_rule rule[2]; /* for each direction */
    int64_t directions, input;
    layer_strides x;
} oh_layer;

void oh_layer_run(oh_call *c);
void oh_layer_gradient_run(oh_call *c);
