/* The two layers of state-space and linear-attention models. */
#pragma once

#include "harness/op/kernel.h"

/* A line is one channel of one image: taps - 1 values of the past, and then `length` new ones. */
typedef struct {
    const float *x, *weights, *bias, *past;
    int64_t channels, length, taps;
    bool activates;
} causal_conv;

OH_SHARED float causal_value(const causal_conv *p, int64_t line, int64_t at) {
    const int64_t kept = p->taps - 1;
    if (at >= kept) return p->x[line * p->length + at - kept];
    return p->past ? p->past[line * kept + at] : 0;
}

OH_SHARED float causal_sum(const causal_conv *p, int64_t line, int64_t step) {
    const int64_t channel = line % p->channels;
    float sum = p->bias ? p->bias[channel] : 0;
    for (int64_t tap = 0; tap < p->taps; tap++)
        sum += p->weights[channel * p->taps + tap] * causal_value(p, line, step + tap);
    return sum;
}

OH_KERNEL(causal_convolve, 5, float *y; causal_conv p;) {
    const float sum = causal_sum(&a.p, i / a.p.length, i % a.p.length);
    a.y[i] = a.p.activates ? sum / (1 + expf(-sum)) : sum;
}

OH_KERNEL(causal_keep_state, 5, float *state; causal_conv p;) {
    a.state[i] = causal_value(&a.p, i / (a.p.taps - 1), a.p.length + i % (a.p.taps - 1));
}

/* One item for each element of dY. Adds to those of the gradients that are there. */
OH_SCATTER_KERNEL(causal_gradient, 9, const float *dy; float *dx, *dweights, *dbias, *dpast; causal_conv p;) {
    const int64_t line = i / a.p.length, step = i % a.p.length, channel = line % a.p.channels;
    const int64_t kept = a.p.taps - 1;
    const float sum = causal_sum(&a.p, line, step), gate = 1 / (1 + expf(-sum));
    const float slope = a.p.activates ? a.dy[i] * gate * (1 + sum * (1 - gate)) : a.dy[i];
    if (a.dbias) OH_ATOMIC_ADD(&a.dbias[channel], slope);
    for (int64_t tap = 0, at = step; tap < a.p.taps; tap++, at++) {
        const int64_t weight = channel * a.p.taps + tap;
        if (a.dweights) OH_ATOMIC_ADD(&a.dweights[weight], slope * causal_value(&a.p, line, at));
        if (a.dx && at >= kept) OH_ATOMIC_ADD(&a.dx[i + tap - kept], slope * a.p.weights[weight]);
        if (a.dpast && at < kept)
            OH_ATOMIC_ADD(&a.dpast[line * kept + at], slope * a.p.weights[weight]);
    }
}

/* Each of `heads` has a state of depth x width, which `group` heads of queries read. */
typedef struct {
    int64_t steps, heads, group, depth, width;
    bool decays_by_key, rate_by_head;
    float scale;
} linear_layout;

/* One item for each column of a state, through all steps. With `rate`, it is the delta rule. */
OH_KERNEL(linear_attention, 7, const float *q, *k, *v, *decay, *rate; float *state, *y; linear_layout l;) {
    const int64_t column = i % a.l.width, head = i / a.l.width % a.l.heads;
    float *state = a.state + i / a.l.width * a.l.depth * a.l.width + column;
    for (int64_t step = 0; step < a.l.steps; step++) {
        const int64_t token = i / a.l.width / a.l.heads * a.l.steps + step,
                      own = token * a.l.heads + head;
        const float *key = a.k + own * a.l.depth;
        float value = a.v[own * a.l.width + column];
        for (int64_t d = 0; d < a.l.depth; d++) {
            if (a.decay)
                state[d * a.l.width] *=
                    expf(a.decay[a.l.decays_by_key ? own * a.l.depth + d : own]);
            if (a.rate) value -= state[d * a.l.width] * key[d];
        }
        if (a.rate) value *= a.rate[a.l.rate_by_head ? own : token];
        for (int64_t d = 0; d < a.l.depth; d++) state[d * a.l.width] += key[d] * value;
        for (int64_t query = own * a.l.group; a.y && query < (own + 1) * a.l.group; query++) {
            float sum = 0;
            for (int64_t d = 0; d < a.l.depth; d++)
                sum += a.q[query * a.l.depth + d] * state[d * a.l.width];
            a.y[query * a.l.width + column] = a.l.scale * sum;
        }
    }
}
