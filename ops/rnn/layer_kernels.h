/* One step of one direction of ONNX's RNN, GRU and LSTM. Each item is one hidden unit of one
 * sequence, unless a kernel says otherwise. */
#pragma once

#include "ops/rnn/activation.h"

typedef enum { LAYER_RNN, LAYER_GRU, LAYER_LSTM } layer_kind;

/* The gates in ONNX's order, and what else a step keeps for the backward pass. */
enum { LSTM_IN, LSTM_OUT, LSTM_FORGET, LSTM_NEW, LSTM_CELL };
enum { GRU_UPDATE, GRU_RESET, GRU_NEW, GRU_RECALLED };
enum { MOST_GATES = 4 };

typedef struct {
    int64_t step, sequence, direction; /* in elements */
} layer_strides;

typedef struct {
    layer_kind kind;
    int64_t steps, batch, hidden, gates;
    int64_t kept;                /* vectors in the reserve, for each step and sequence */
    int64_t gate_at[MOST_GATES]; /* where each gate starts among the rows of W and R */
    layer_strides y, state;
    rnn_activation f, g, h;
    float clip;
    bool reversed, resets_last, couples_gates;
} layer_rule;

/* All start at the direction's own part. */
typedef struct {
    const int32_t *lengths;
    const float *bias, *peepholes, *first_h, *first_c;
    float *y, *reserve;
} layer_tensors;

/* batch x hidden, or batch x gates x hidden for the sums; in the backward pass, their gradients. */
typedef struct {
    float *h, *c;
    float *from_x, *from_h;
    float *reset_h; /* a GRU's state after its reset gate, where that comes before the product */
} layer_buffers;

typedef struct {
    int64_t sequence, unit;
    int64_t sums, y, state, reserve; /* its offsets in those tensors */
    bool active, first;
} layer_item;

OH_SHARED layer_item layer_item_at(const layer_rule *r, const layer_tensors *t, int64_t step,
                                   int64_t i) {
    layer_item at;
    at.sequence = i / r->hidden, at.unit = i % r->hidden;
    at.sums = at.sequence * r->gates * r->hidden + at.unit;
    at.y = step * r->y.step + at.sequence * r->y.sequence + at.unit;
    at.state = at.sequence * r->state.sequence + at.unit;
    at.reserve = (step * r->batch + at.sequence) * r->kept * r->hidden + at.unit;
    const int64_t length =
        t->lengths && t->lengths[at.sequence] < r->steps ? t->lengths[at.sequence] : r->steps;
    at.active = step < length;
    at.first = step == (r->reversed ? length - 1 : 0);
    return at;
}

OH_SHARED float layer_gate(const layer_rule *r, rnn_activation f, float sum) {
    return rnn_activate(f, fabsf(sum) > r->clip ? copysignf(r->clip, sum) : sum);
}

OH_SHARED float layer_gate_slope(const layer_rule *r, rnn_activation f, float sum) {
    return fabsf(sum) > r->clip ? 0 : rnn_activation_slope(f, sum);
}

/* A gate's product with the input or with the state, and that side's bias. */
OH_SHARED float layer_term(const layer_rule *r, const layer_tensors *t, const layer_buffers *b,
                           const layer_item *at, int gate, bool of_state) {
    const int64_t row = r->gate_at[gate], side = of_state ? r->gates * r->hidden : 0;
    return (of_state ? b->from_h : b->from_x)[at->sums + row] +
           (t->bias ? t->bias[side + row + at->unit] : 0);
}

OH_SHARED float layer_sum(const layer_rule *r, const layer_tensors *t, const layer_buffers *b,
                          const layer_item *at, int gate) {
    return layer_term(r, t, b, at, gate, false) + layer_term(r, t, b, at, gate, true);
}

OH_SHARED float lstm_peephole(const layer_rule *r, const layer_tensors *t, int64_t unit, int gate) {
    return t->peepholes ? t->peepholes[gate * r->hidden + unit] : 0;
}

OH_SHARED float lstm_forgetting(const layer_rule *r, const float *kept) {
    return r->couples_gates ? 1 - layer_gate(r, r->f, kept[LSTM_IN])
                            : layer_gate(r, r->f, kept[LSTM_FORGET]);
}

/* These two fill `kept`, with the gates before their activations, and give the new state. */
OH_SHARED float lstm_advance(const layer_rule *r, const layer_tensors *t, const layer_buffers *b,
                             const layer_item *at, float old_cell, float *kept) {
    for (int gate = 0; gate < MOST_GATES; gate++) kept[gate] = layer_sum(r, t, b, at, gate);
    kept[LSTM_IN] += lstm_peephole(r, t, at->unit, LSTM_IN) * old_cell;
    kept[LSTM_FORGET] += lstm_peephole(r, t, at->unit, LSTM_FORGET) * old_cell;
    kept[LSTM_CELL] = lstm_forgetting(r, kept) * old_cell +
                      layer_gate(r, r->f, kept[LSTM_IN]) * layer_gate(r, r->g, kept[LSTM_NEW]);
    kept[LSTM_OUT] += lstm_peephole(r, t, at->unit, LSTM_OUT) * kept[LSTM_CELL];
    return layer_gate(r, r->f, kept[LSTM_OUT]) * rnn_activate(r->h, kept[LSTM_CELL]);
}

OH_SHARED float gru_advance(const layer_rule *r, const layer_tensors *t, const layer_buffers *b,
                            const layer_item *at, float old, float *kept) {
    kept[GRU_UPDATE] = layer_sum(r, t, b, at, GRU_UPDATE);
    kept[GRU_RESET] = layer_sum(r, t, b, at, GRU_RESET);
    kept[GRU_RECALLED] = layer_term(r, t, b, at, GRU_NEW, true);
    const float reset = r->resets_last ? layer_gate(r, r->f, kept[GRU_RESET]) : 1;
    kept[GRU_NEW] = layer_term(r, t, b, at, GRU_NEW, false) + reset * kept[GRU_RECALLED];
    const float update = layer_gate(r, r->f, kept[GRU_UPDATE]);
    return (1 - update) * layer_gate(r, r->g, kept[GRU_NEW]) + update * old;
}

/* Between a dense state and one direction of an input or output. An absent `from` is zeros. */
OH_KERNEL(layer_move_state, 2, const float *from; float *to; int64_t hidden, from_row, to_row;) {
    const int64_t sequence = i / a.hidden, unit = i % a.hidden;
    a.to[sequence * a.to_row + unit] = a.from ? a.from[sequence * a.from_row + unit] : 0;
}

OH_KERNEL(layer_reset, 12, layer_tensors t; layer_buffers b; int64_t step; layer_rule r;) {
    const layer_item at = layer_item_at(&a.r, &a.t, a.step, i);
    a.b.reset_h[i] =
        a.b.h[i] * layer_gate(&a.r, a.r.f, layer_sum(&a.r, &a.t, &a.b, &at, GRU_RESET));
}

/* Past its length, a sequence keeps its state and gives zeros. */
OH_KERNEL(layer_step, 12, layer_tensors t; layer_buffers b; int64_t step; layer_rule r;) {
    const layer_item at = layer_item_at(&a.r, &a.t, a.step, i);
    float kept[MOST_GATES + 2] = {0};
    if (at.active && a.r.kind == LAYER_LSTM) {
        a.b.h[i] = lstm_advance(&a.r, &a.t, &a.b, &at, a.b.c[i], kept);
        a.b.c[i] = kept[LSTM_CELL];
    } else if (at.active && a.r.kind == LAYER_GRU) {
        a.b.h[i] = gru_advance(&a.r, &a.t, &a.b, &at, a.b.h[i], kept);
    } else if (at.active) {
        kept[0] = layer_sum(&a.r, &a.t, &a.b, &at, 0);
        a.b.h[i] = layer_gate(&a.r, a.r.f, kept[0]);
    }
    if (a.t.y) a.t.y[at.y] = at.active ? a.b.h[i] : 0;
    for (int k = 0; a.t.reserve && k < a.r.kept; k++)
        a.t.reserve[at.reserve + k * a.r.hidden] = kept[k];
}

OH_SHARED float layer_old_state(const layer_rule *r, const layer_tensors *t, const layer_item *at) {
    if (at->first) return t->first_h ? t->first_h[at->state] : 0;
    return t->y[at->y + (r->reversed ? r->y.step : -r->y.step)];
}

OH_SHARED float lstm_old_cell(const layer_rule *r, const layer_tensors *t, const layer_item *at) {
    if (at->first) return t->first_c ? t->first_c[at->state] : 0;
    const int64_t step = r->batch * r->kept * r->hidden;
    return t->reserve[at->reserve + LSTM_CELL * r->hidden + (r->reversed ? step : -step)];
}

/* Fills `d`, the gradients of the gates' sums, and gives that of the old cell. */
OH_SHARED float lstm_retreat(const layer_rule *r, const layer_tensors *t, const layer_item *at,
                             const float *kept, float dh, float dc, float *d) {
    d[LSTM_OUT] =
        dh * rnn_activate(r->h, kept[LSTM_CELL]) * layer_gate_slope(r, r->f, kept[LSTM_OUT]);
    dc += dh * layer_gate(r, r->f, kept[LSTM_OUT]) * rnn_activation_slope(r->h, kept[LSTM_CELL]) +
          d[LSTM_OUT] * lstm_peephole(r, t, at->unit, LSTM_OUT);
    const float forgetting = dc * lstm_old_cell(r, t, at),
                admitting = dc * layer_gate(r, r->g, kept[LSTM_NEW]);
    d[LSTM_IN] = (r->couples_gates ? admitting - forgetting : admitting) *
                 layer_gate_slope(r, r->f, kept[LSTM_IN]);
    d[LSTM_FORGET] =
        r->couples_gates ? 0 : forgetting * layer_gate_slope(r, r->f, kept[LSTM_FORGET]);
    d[LSTM_NEW] =
        dc * layer_gate(r, r->f, kept[LSTM_IN]) * layer_gate_slope(r, r->g, kept[LSTM_NEW]);
    return dc * lstm_forgetting(r, kept) + d[LSTM_IN] * lstm_peephole(r, t, at->unit, LSTM_IN) +
           d[LSTM_FORGET] * lstm_peephole(r, t, at->unit, LSTM_FORGET);
}

/* Likewise, and gives what reaches the old state past the gates. */
OH_SHARED float gru_retreat(const layer_rule *r, const float *kept, float old, float dh, float *d) {
    const float update = layer_gate(r, r->f, kept[GRU_UPDATE]);
    d[GRU_UPDATE] = dh * (old - layer_gate(r, r->g, kept[GRU_NEW])) *
                    layer_gate_slope(r, r->f, kept[GRU_UPDATE]);
    d[GRU_NEW] = dh * (1 - update) * layer_gate_slope(r, r->g, kept[GRU_NEW]);
    if (r->resets_last)
        d[GRU_RESET] = d[GRU_NEW] * kept[GRU_RECALLED] * layer_gate_slope(r, r->f, kept[GRU_RESET]);
    return dh * update;
}

/* Leaves in d.h what does not pass through R, and in `old_h` the state that the step began with. */
OH_KERNEL(layer_step_gradient, 14, layer_tensors t; layer_buffers d; const float *dy; float *old_h; int64_t step; layer_rule r;) {
    const layer_item at = layer_item_at(&a.r, &a.t, a.step, i);
    float kept[MOST_GATES + 2] = {0}, d[MOST_GATES] = {0};
    a.old_h[i] = at.active ? layer_old_state(&a.r, &a.t, &at) : 0;
    if (at.active) {
        for (int k = 0; k < a.r.kept; k++) kept[k] = a.t.reserve[at.reserve + k * a.r.hidden];
        const float dh = a.d.h[i] + (a.dy ? a.dy[at.y] : 0);
        a.d.h[i] = a.r.kind == LAYER_GRU ? gru_retreat(&a.r, kept, a.old_h[i], dh, d) : 0;
        if (a.r.kind == LAYER_LSTM) a.d.c[i] = lstm_retreat(&a.r, &a.t, &at, kept, dh, a.d.c[i], d);
        if (a.r.kind == LAYER_RNN) d[0] = dh * layer_gate_slope(&a.r, a.r.f, kept[0]);
    }
    for (int gate = 0; gate < a.r.gates; gate++) {
        const bool is_reset = a.r.resets_last && gate == GRU_NEW;
        a.d.from_x[at.sums + a.r.gate_at[gate]] = d[gate];
        a.d.from_h[at.sums + a.r.gate_at[gate]] =
            is_reset ? d[gate] * layer_gate(&a.r, a.r.f, kept[GRU_RESET]) : d[gate];
    }
}

/* Takes the gradient in d.reset_h back through the reset gate, and leaves the value there. */
OH_KERNEL(layer_reset_gradient, 13, layer_tensors t; layer_buffers d; const float *old_h; int64_t step; layer_rule r;) {
    const layer_item at = layer_item_at(&a.r, &a.t, a.step, i);
    const float sum = a.t.reserve[at.reserve + GRU_RESET * a.r.hidden], slope = a.d.reset_h[i];
    const float reset = layer_gate(&a.r, a.r.f, sum);
    const int64_t place = at.sums + a.r.gate_at[GRU_RESET];
    a.d.from_x[place] = a.d.from_h[place] = slope * a.old_h[i] * layer_gate_slope(&a.r, a.r.f, sum);
    a.d.h[i] += slope * reset;
    a.d.reset_h[i] = reset * a.old_h[i];
}

/* One item for each element of the direction's bias. */
OH_KERNEL(layer_bias_gradient, 6, layer_buffers d; float *dbias; int64_t batch, rows;) {
    const float *sums = i < a.rows ? a.d.from_x + i : a.d.from_h + (i - a.rows);
    for (int64_t sequence = 0; sequence < a.batch; sequence++)
        a.dbias[i] += sums[sequence * a.rows];
}

/* One item for each of the direction's peepholes. */
OH_KERNEL(layer_peephole_gradient, 9, layer_tensors t; const float *dsums; float *dpeepholes; int64_t step; layer_rule r;) {
    const int64_t gate = i / a.r.hidden;
    for (int64_t sequence = 0; sequence < a.r.batch; sequence++) {
        const layer_item at =
            layer_item_at(&a.r, &a.t, a.step, sequence * a.r.hidden + i % a.r.hidden);
        if (!at.active) continue;
        const float cell = gate == LSTM_OUT ? a.t.reserve[at.reserve + LSTM_CELL * a.r.hidden]
                                            : lstm_old_cell(&a.r, &a.t, &at);
        a.dpeepholes[i] += a.dsums[at.sums + a.r.gate_at[gate]] * cell;
    }
}
