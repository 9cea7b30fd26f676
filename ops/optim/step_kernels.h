#pragma once

#include "harness/op/kernel.h"

/* Caffe2 keeps the rate inside the momentum. `weight` may be absent. */
OH_KERNEL(momentum_step, 7, const float *gradient, *moment, *rate, *weight;
          float *step, *new_moment, *new_weight; float momentum, weight_decay; bool nesterov;) {
    const float g = a.gradient[i] + (a.weight_decay != 0 ? a.weight_decay * a.weight[i] : 0);
    const float old = a.moment[i], next = a.momentum * old + a.rate[0] * g;
    const float step = a.nesterov ? (1 + a.momentum) * next - a.momentum * old : next;
    a.new_moment[i] = next;
    a.step[i] = step;
    if (a.weight) a.new_weight[i] = a.weight[i] - step;
}

/* `direction` may be absent. */
OH_KERNEL(adam_step, 10, const float *weight, *mean, *square, *gradient, *rate;
          const int64_t *iteration; float *new_weight, *new_mean, *new_square, *direction; float beta1, beta2, epsilon;) {
    const float t = (float)a.iteration[0] + 1, g = a.gradient[i];
    const float correction = sqrtf(1 - powf(a.beta2, t)) / (1 - powf(a.beta1, t));
    const float mean = a.beta1 * a.mean[i] + (1 - a.beta1) * g;
    const float square = a.beta2 * a.square[i] + (1 - a.beta2) * g * g;
    a.new_mean[i] = mean;
    a.new_square[i] = square;
    const float direction = correction * mean / (sqrtf(square) + a.epsilon);
    a.new_weight[i] = a.weight[i] + a.rate[0] * direction;
    if (a.direction) a.direction[i] = direction;
}

/* `own_rate` and `step` may be absent. */
OH_KERNEL(adagrad_step, 8, const float *weight, *square, *gradient, *rate;
          float *new_weight, *new_square, *own_rate, *step; float decay, epsilon, weight_decay;) {
    const float g = a.gradient[i] + a.weight_decay * a.weight[i];
    const float square = a.decay * a.square[i] + g * g,
                rate = a.rate[0] / (sqrtf(square) + a.epsilon);
    a.new_square[i] = square;
    a.new_weight[i] = a.weight[i] + rate * g;
    if (a.own_rate) a.own_rate[i] = rate;
    if (a.step) a.step[i] = rate * g;
}

OH_KERNEL(rms_prop_step, 7, const float *gradient, *square, *moment, *rate;
          float *step, *new_square, *new_moment; float decay, momentum, epsilon;) {
    const float g = a.gradient[i], square = a.square[i] + (1 - a.decay) * (g * g - a.square[i]);
    const float step = a.momentum * a.moment[i] + a.rate[0] * g / sqrtf(a.epsilon + square);
    a.new_square[i] = square;
    a.new_moment[i] = step;
    a.step[i] = step;
}

/* y = p * p_weight + q * q_weight. An absent weight is 1, and an absent q is 0. */
OH_KERNEL(weighted_pair, 5, const float *p, *p_weight, *q, *q_weight; float *y;) {
    a.y[i] = a.p[i] * (a.p_weight ? a.p_weight[0] : 1) +
             (a.q ? a.q[i] * (a.q_weight ? a.q_weight[0] : 1) : 0);
}

/* PyTorch's buffers do not exist before the first step. */
OH_KERNEL(torch_sgd, 5, const float *weight, *gradient, *moment; float *new_weight, *new_moment;
          float rate, momentum;) {
    const float step = a.gradient[i] + (a.moment ? a.momentum * a.moment[i] : 0);
    if (a.new_moment) a.new_moment[i] = step;
    a.new_weight[i] = a.weight[i] - a.rate * step;
}

/* With PyTorch's defaults: betas 0.9 and 0.999, epsilon 1e-8. */
OH_KERNEL(torch_adam_moments, 7, const float *gradient, *mean, *square; const int64_t *steps;
          float *new_mean, *new_square, *denominator;) {
    const float g = a.gradient[i], t = (float)a.steps[0];
    const float square = (a.square ? 0.999f * a.square[i] : 0) + 0.001f * g * g;
    a.new_mean[i] = (a.mean ? 0.9f * a.mean[i] : 0) + 0.1f * g;
    a.new_square[i] = square;
    a.denominator[i] = (sqrtf(square / (1 - powf(0.999f, t))) + 1e-8f) * (1 - powf(0.9f, t));
}

OH_KERNEL(torch_adam_step, 4, const float *weight, *mean, *denominator; float *new_weight;
          float rate;) {
    a.new_weight[i] = a.weight[i] - a.rate * a.mean[i] / a.denominator[i];
}
