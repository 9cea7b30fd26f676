/* The activations that ONNX lets a recurrent layer choose. Also compiled by nvcc. */
#pragma once

#include "harness/op/kernel.h"

typedef enum {
    RNN_SIGMOID,
    RNN_TANH,
    RNN_RELU,
    RNN_AFFINE,
    RNN_LEAKY_RELU,
    RNN_THRESHOLDED_RELU,
    RNN_SCALED_TANH,
    RNN_HARD_SIGMOID,
    RNN_ELU,
    RNN_SOFTSIGN,
    RNN_SOFTPLUS,
} rnn_curve;

typedef struct {
    rnn_curve curve;
    float alpha, beta;
} rnn_activation;

OH_SHARED float rnn_activate(rnn_activation f, float x) {
    switch (f.curve) {
    case RNN_SIGMOID: return 1 / (1 + expf(-x));
    case RNN_TANH: return tanhf(x);
    case RNN_RELU: return x < 0 ? 0 : x;
    case RNN_AFFINE: return f.alpha * x + f.beta;
    case RNN_LEAKY_RELU: return x < 0 ? f.alpha * x : x;
    case RNN_THRESHOLDED_RELU: return x > f.alpha ? x : 0;
    case RNN_SCALED_TANH: return f.alpha * tanhf(f.beta * x);
    case RNN_HARD_SIGMOID: return fminf(fmaxf(f.alpha * x + f.beta, 0), 1);
    case RNN_ELU: return x < 0 ? f.alpha * expm1f(x) : x;
    case RNN_SOFTSIGN: return x / (1 + fabsf(x));
    default: return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
    }
}

OH_SHARED float rnn_activation_slope(rnn_activation f, float x) {
    const float y = rnn_activate(f, x);
    switch (f.curve) {
    case RNN_SIGMOID: return y * (1 - y);
    case RNN_TANH: return 1 - y * y;
    case RNN_RELU: return x > 0 ? 1 : 0;
    case RNN_AFFINE: return f.alpha;
    case RNN_LEAKY_RELU: return x < 0 ? f.alpha : 1;
    case RNN_THRESHOLDED_RELU: return x > f.alpha ? 1 : 0;
    case RNN_SCALED_TANH: return f.alpha == 0 ? 0 : f.beta * (f.alpha - y * y / f.alpha);
    case RNN_HARD_SIGMOID: return y > 0 && y < 1 ? f.alpha : 0;
    case RNN_ELU: return x < 0 ? y + f.alpha : 1;
    case RNN_SOFTSIGN: return (1 - fabsf(y)) * (1 - fabsf(y));
    default: return -expm1f(-y);
    }
}
