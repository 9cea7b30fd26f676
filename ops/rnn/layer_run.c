/* A recurrent layer step by step, so that its temporaries do not grow with the sequence. */
#include "harness/op/launch.h"
#include "ops/rnn/layer.h"

/* One direction's work. */
typedef struct {
    oh_call *c;
    const oh_layer *layer;
    const layer_rule *rule;
    int64_t direction;
    int64_t units, rows; /* batch x hidden, and gates x hidden */
    int64_t plain_rows;  /* of R: those that multiply the state as it is */
    layer_tensors tensors;
    layer_buffers buffers;
} pass;

static float *part_of(const pass *p, const oh_tensor *tensor) {
    float *data = tensor->data;
    return data ? data + oh_tensor_count(tensor) / p->layer->directions * p->direction : NULL;
}

static float *strided_part(const pass *p, const oh_tensor *tensor, layer_strides strides) {
    return tensor->data ? (float *)tensor->data + strides.direction * p->direction : NULL;
}

static float *temp_floats(oh_call *c, int64_t count) {
    return oh_run_temp(c, oh_size_mul(count, sizeof(float)));
}

static pass start_pass(oh_call *c, int64_t direction, const oh_tensor *y,
                       const oh_tensor *reserve) {
    const oh_layer *layer = c->state;
    const layer_rule *rule = &layer->rule[direction];
    const bool resets_first = rule->kind == LAYER_GRU && !rule->resets_last;
    pass p = {.c = c,
              .layer = layer,
              .rule = rule,
              .direction = direction,
              .units = rule->batch * rule->hidden,
              .rows = rule->gates * rule->hidden,
              .plain_rows = (rule->gates - resets_first) * rule->hidden};
    p.tensors = (layer_tensors){.lengths = c->in[LENGTHS].data,
                                .bias = part_of(&p, &c->in[BIAS]),
                                .peepholes = part_of(&p, &c->in[PEEPHOLES]),
                                .first_h = strided_part(&p, &c->in[FIRST_H], rule->state),
                                .first_c = strided_part(&p, &c->in[FIRST_C], rule->state),
                                .y = strided_part(&p, y, rule->y),
                                .reserve = part_of(&p, reserve)};
    p.buffers = (layer_buffers){.h = temp_floats(c, p.units),
                                .c = temp_floats(c, p.units),
                                .from_x = temp_floats(c, p.units * rule->gates),
                                .from_h = temp_floats(c, p.units * rule->gates),
                                .reset_h = resets_first ? temp_floats(c, p.units) : NULL};
    return p;
}

/* Each handles two tensors in a row: the state, and then the cell. */
static void load_states(const pass *p, const oh_tensor *from) {
    for (int i = 0; i < 2; i++)
        OH_LAUNCH(p->c, layer_move_state, p->units,
                  .from = strided_part(p, &from[i], p->rule->state),
                  .to = i ? p->buffers.c : p->buffers.h, .hidden = p->rule->hidden,
                  .from_row = p->rule->state.sequence, .to_row = p->rule->hidden);
}

static void store_states(const pass *p, const oh_tensor *to) {
    for (int i = 0; i < 2; i++)
        OH_LAUNCH(p->c, layer_move_state, to[i].data ? p->units : 0,
                  .from = i ? p->buffers.c : p->buffers.h,
                  .to = strided_part(p, &to[i], p->rule->state), .hidden = p->rule->hidden,
                  .from_row = p->rule->hidden, .to_row = p->rule->state.sequence);
}

/* A matrix with a row for each sequence, and the rows of W or R that it is multiplied with. */
typedef struct {
    float *data;
    int64_t width, row_length;
    int64_t first, count;
} operand;

static operand input_at(const pass *p, const oh_tensor *x, int64_t step) {
    return (operand){.data = (float *)x->data + step * p->layer->x.step,
                     .width = p->layer->input,
                     .row_length = p->layer->x.sequence,
                     .count = p->rows};
}

static operand plain_state(const pass *p, float *state) {
    const int64_t hidden = p->rule->hidden;
    return (operand){.data = state, .width = hidden, .row_length = hidden, .count = p->plain_rows};
}

static operand reset_state(const pass *p) {
    operand state = plain_state(p, p->buffers.reset_h);
    state.first = p->plain_rows, state.count = p->rule->hidden;
    return state;
}

/* sums = x W' */
static void project(const pass *p, operand x, int weights, float *sums) {
    oh_run_gemm(p->c, (oh_gemm){.a = x.data,
                                .b = part_of(p, &p->c->in[weights]) + x.first * x.width,
                                .c = sums + x.first,
                                .transpose_b = true,
                                .m = p->rule->batch,
                                .n = x.count,
                                .k = x.width,
                                .alpha = 1,
                                .lda = x.row_length,
                                .ldc = p->rows});
}

/* dx = dsums W + beta dx */
static void project_back(const pass *p, operand dx, int weights, const float *dsums, float beta) {
    oh_run_gemm(p->c, (oh_gemm){.a = dsums + dx.first,
                                .b = part_of(p, &p->c->in[weights]) + dx.first * dx.width,
                                .c = dx.data,
                                .m = p->rule->batch,
                                .n = dx.width,
                                .k = dx.count,
                                .alpha = 1,
                                .beta = beta,
                                .lda = p->rows,
                                .ldc = dx.row_length});
}

/* dW += dsums' x */
static void add_to_weights(const pass *p, operand x, int weights, const float *dsums) {
    if (!p->c->out[weights].data) return;
    oh_run_gemm(p->c, (oh_gemm){.a = dsums + x.first,
                                .b = x.data,
                                .c = part_of(p, &p->c->out[weights]) + x.first * x.width,
                                .transpose_a = true,
                                .m = x.count,
                                .n = x.width,
                                .k = p->rule->batch,
                                .alpha = 1,
                                .beta = 1,
                                .lda = p->rows,
                                .ldb = x.row_length});
}

enum { STEP_COST = 64 };

static void advance(const pass *p, int64_t step) {
    const layer_buffers *b = &p->buffers;
    project(p, input_at(p, &p->c->in[X], step), W, b->from_x);
    project(p, plain_state(p, b->h), R, b->from_h);
    if (b->reset_h) {
        OH_LAUNCH(p->c, layer_reset, p->units, p->tensors, *b, step, *p->rule);
        project(p, reset_state(p), R, b->from_h);
    }
    OH_LAUNCH_COSTLY(p->c, layer_step, p->units, STEP_COST, p->tensors, *b, step, *p->rule);
}

void oh_layer_run(oh_call *c) {
    const oh_layer *layer = c->state;
    for (int64_t direction = 0; direction < layer->directions && layer->rule->batch; direction++) {
        const pass p = start_pass(c, direction, &c->out[Y], &c->out[RESERVE]);
        const int64_t steps = p.rule->steps;
        load_states(&p, &c->in[FIRST_H]);
        for (int64_t i = 0; i < steps && c->status == OH_OK; i++)
            advance(&p, p.rule->reversed ? steps - 1 - i : i);
        store_states(&p, &c->out[LAST_H]);
    }
}

static void retreat(const pass *p, int64_t step, float *old_h) {
    oh_call *c = p->c;
    const layer_buffers *d = &p->buffers;
    OH_LAUNCH_COSTLY(c, layer_step_gradient, p->units, STEP_COST, p->tensors, *d,
                     strided_part(p, &c->in[DY], p->rule->y), old_h, step, *p->rule);
    if (d->reset_h) {
        project_back(p, reset_state(p), R, d->from_h, 0);
        OH_LAUNCH(c, layer_reset_gradient, p->units, p->tensors, *d, old_h, step, *p->rule);
        add_to_weights(p, reset_state(p), R, d->from_h);
    }
    project_back(p, plain_state(p, d->h), R, d->from_h, 1);
    add_to_weights(p, plain_state(p, old_h), R, d->from_h);
    if (c->out[X].data) project_back(p, input_at(p, &c->out[X], step), W, d->from_x, 1);
    add_to_weights(p, input_at(p, &c->in[X], step), W, d->from_x);
    OH_LAUNCH(c, layer_bias_gradient, c->out[BIAS].data ? 2 * p->rows : 0, *d,
              part_of(p, &c->out[BIAS]), p->rule->batch, p->rows);
    OH_LAUNCH(c, layer_peephole_gradient,
              oh_tensor_count(&c->out[PEEPHOLES]) / p->layer->directions, p->tensors, d->from_x,
              part_of(p, &c->out[PEEPHOLES]), step, *p->rule);
}

void oh_layer_gradient_run(oh_call *c) {
    const oh_layer *layer = c->state;
    for (int i = 0; i < c->out_count; i++)
        oh_run_zero(c, c->out[i].data, oh_tensor_bytes(&c->out[i]));
    for (int64_t direction = 0; direction < layer->directions && layer->rule->batch; direction++) {
        const pass p = start_pass(c, direction, &c->in[SAVED_Y], &c->in[SAVED_RESERVE]);
        const int64_t steps = p.rule->steps;
        float *old_h = temp_floats(c, p.units);
        load_states(&p, &c->in[DH]);
        for (int64_t i = 0; i < steps && c->status == OH_OK; i++)
            retreat(&p, p.rule->reversed ? i : steps - 1 - i, old_h);
        store_states(&p, &c->out[FIRST_H]);
    }
}
