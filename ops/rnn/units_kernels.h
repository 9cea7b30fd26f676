/* One item for each element of the state. */
#pragma once

#include "harness/op/element.h"

typedef struct {
    int64_t width; /* of the state; the gates are three or four times as wide */
    float forget_bias;
    bool drops_states;
} unit_layout;

OH_SHARED float unit_sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

/* Whether the item's sequence has ended. `lengths` may be absent. */
OH_SHARED bool unit_is_past(const unit_layout *l, const int32_t *lengths, const int32_t *step,
                            int64_t i) {
    return lengths && step[0] >= lengths[i / l->width];
}

OH_SHARED int64_t unit_gate_at(const unit_layout *l, int gates, int gate, int64_t i) {
    return (i / l->width * gates + gate) * l->width + i % l->width;
}

typedef struct {
    float input, forget, output, update; /* in Caffe2's order */
} lstm_unit_gates;

OH_SHARED lstm_unit_gates lstm_unit_gates_at(const unit_layout *l, const float *gates, int64_t i) {
    const float *x = gates + unit_gate_at(l, 4, 0, i);
    const lstm_unit_gates open = {unit_sigmoid(x[0]), unit_sigmoid(x[l->width] + l->forget_bias),
                                  unit_sigmoid(x[2 * l->width]), tanhf(x[3 * l->width])};
    return open;
}

OH_KERNEL(lstm_unit, 7, const float *hidden, *cell, *gates; const int32_t *lengths, *step;
          float *new_hidden, *new_cell; unit_layout layout;) {
    float hidden = a.layout.drops_states ? 0 : a.hidden[i];
    float cell = a.layout.drops_states ? 0 : a.cell[i];
    if (!unit_is_past(&a.layout, a.lengths, a.step, i)) {
        const lstm_unit_gates g = lstm_unit_gates_at(&a.layout, a.gates, i);
        cell = g.forget * a.cell[i] + g.input * g.update;
        hidden = g.output * tanhf(cell);
    }
    if (a.new_hidden) a.new_hidden[i] = hidden;
    if (a.new_cell) a.new_cell[i] = cell;
}

/* Any gradient may be absent. */
OH_KERNEL(lstm_unit_gradient, 9, const float *cell, *gates; const int32_t *lengths, *step;
          const float *d_new_hidden, *d_new_cell; float *d_hidden, *d_cell, *d_gates;
          unit_layout layout;) {
    const float dh = a.d_new_hidden ? a.d_new_hidden[i] : 0,
                dc = a.d_new_cell ? a.d_new_cell[i] : 0;
    float d_hidden = a.layout.drops_states ? 0 : dh, d_cell = a.layout.drops_states ? 0 : dc;
    float d_gates[4] = {0, 0, 0, 0};
    if (!unit_is_past(&a.layout, a.lengths, a.step, i)) {
        const lstm_unit_gates g = lstm_unit_gates_at(&a.layout, a.gates, i);
        const float squashed = tanhf(g.forget * a.cell[i] + g.input * g.update);
        const float total = dc + dh * g.output * (1 - squashed * squashed);
        d_hidden = 0;
        d_cell = total * g.forget;
        d_gates[0] = total * g.update * g.input * (1 - g.input);
        d_gates[1] = total * a.cell[i] * g.forget * (1 - g.forget);
        d_gates[2] = dh * squashed * g.output * (1 - g.output);
        d_gates[3] = total * g.input * (1 - g.update * g.update);
    }
    if (a.d_hidden) a.d_hidden[i] = d_hidden;
    if (a.d_cell) a.d_cell[i] = d_cell;
    for (int gate = 0; a.d_gates && gate < 4; gate++)
        a.d_gates[unit_gate_at(&a.layout, 4, gate, i)] = d_gates[gate];
}

/* The gates are reset, which earlier operators have applied, keep and candidate. */
OH_KERNEL(gru_unit, 5, const float *hidden, *gates; const int32_t *lengths, *step;
          float *new_hidden; unit_layout layout;) {
    const float keep = unit_sigmoid(a.gates[unit_gate_at(&a.layout, 3, 1, i)]);
    const float candidate = tanhf(a.gates[unit_gate_at(&a.layout, 3, 2, i)]);
    if (unit_is_past(&a.layout, a.lengths, a.step, i))
        a.new_hidden[i] = a.layout.drops_states ? 0 : a.hidden[i];
    else
        a.new_hidden[i] = keep * a.hidden[i] + (1 - keep) * candidate;
}

OH_KERNEL(gru_unit_gradient, 7, const float *hidden, *gates; const int32_t *lengths, *step;
          const float *d_new_hidden; float *d_hidden, *d_gates; unit_layout layout;) {
    const float keep = unit_sigmoid(a.gates[unit_gate_at(&a.layout, 3, 1, i)]);
    const float candidate = tanhf(a.gates[unit_gate_at(&a.layout, 3, 2, i)]);
    const bool past = unit_is_past(&a.layout, a.lengths, a.step, i);
    const float dh = a.d_new_hidden[i], through = past ? 0 : dh * (1 - keep);
    if (a.d_hidden) a.d_hidden[i] = !past ? dh * keep : a.layout.drops_states ? 0 : dh;
    if (!a.d_gates) return;
    a.d_gates[unit_gate_at(&a.layout, 3, 0, i)] = 0;
    a.d_gates[unit_gate_at(&a.layout, 3, 1, i)] = through * keep * (a.hidden[i] - candidate);
    a.d_gates[unit_gate_at(&a.layout, 3, 2, i)] = through * (1 - candidate * candidate);
}
