/* Einstein summation of one or two tensors. */
#include <ctype.h>

#include "ops/math/broadcast.h"
#include "ops/math/product_kernels.h"

/* A label is a letter, or a number below OH_MAX_RANK for an axis of the ellipsis. */
enum { LABELS = 128, RESULT = 2 };

typedef struct {
    int64_t size[LABELS];
    bool used[LABELS];
    int label[WALK_TENSORS][OH_MAX_RANK];
    oh_shape shape[WALK_TENSORS];
} equation;

/* Reads the labels of one term, where "..." stands for `spare` axes. */
static bool read_term(const char **at, int spare, int *labels, int *count) {
    for (*count = 0; **at && **at != ',' && **at != '-'; ++*at) {
        const bool ellipsis = oh_starts_with(*at, "..."), letter = isalpha((unsigned char)**at);
        if (*count + (ellipsis ? spare : letter) > OH_MAX_RANK) return false;
        if (letter) labels[(*count)++] = (unsigned char)**at;
        for (int i = 0; ellipsis && i < spare; i++) labels[(*count)++] = OH_MAX_RANK - spare + i;
        if (ellipsis) *at += 2;
        if (!letter && !ellipsis && **at != ' ') return false;
    }
    return true;
}

static bool read_operand(const char **at, equation *e, int operand, int *uses) {
    const char *probe = *at;
    const oh_shape *shape = &e->shape[operand];
    int count;
    if (!read_term(&probe, 0, e->label[operand], &count) || count > shape->rank) return false;
    if (!read_term(at, shape->rank - count, e->label[operand], &count)) return false;
    for (int axis = 0; axis < count; axis++) {
        const int label = e->label[operand][axis];
        if (count != shape->rank) return false;
        if (!e->used[label] || e->size[label] == 1) e->size[label] = shape->dim[axis];
        if (shape->dim[axis] != 1 && shape->dim[axis] != e->size[label]) return false;
        e->used[label] = true;
        uses[label]++;
    }
    *at += **at == ',';
    return count == shape->rank;
}

static bool read_equation(const char *at, equation *e, int operands) {
    int uses[LABELS] = {0}, spare = 0, *result = e->label[RESULT], *rank = &e->shape[RESULT].rank;
    for (int i = 0; i < operands; i++)
        if (!read_operand(&at, e, i, uses)) return false;
    for (int label = 0; label < OH_MAX_RANK; label++) spare += e->used[label];
    if (oh_starts_with(at, "->")) {
        at += 2;
        if (!read_term(&at, spare, result, rank)) return false;
    } else {
        for (int label = 0; label < LABELS; label++) {
            if (label < OH_MAX_RANK ? !uses[label] : uses[label] != 1) continue;
            if (*rank == OH_MAX_RANK) return false;
            result[(*rank)++] = label;
        }
    }
    for (int axis = 0; axis < *rank; axis++) {
        if (!uses[result[axis]]) return false;
        uses[result[axis]] = 0;
        e->shape[RESULT].dim[axis] = e->size[result[axis]];
    }
    int labels = 0;
    for (int label = 0; label < LABELS; label++) labels += e->used[label];
    return !*at && labels <= OH_MAX_RANK;
}

/* The operands start at input `first`. */
static oh_status plan_equation(oh_call *c, int first) {
    equation *e = oh_plan_state(c, sizeof *e);
    const char *text = oh_node_string(c->node, "equation", "");
    for (int i = 0; i < c->in_count; i++)
        OH_TRY(oh_expect_dtype(c, i, "each input", c->in[0].dtype));
    for (int i = first; i < c->in_count; i++) e->shape[i - first] = c->in[i].shape;
    if (read_equation(text, e, c->in_count - first)) return OH_OK;
    return oh_plan_fail(c, "the equation '%.80s' does not suit the inputs, or has over %d indices",
                        text, OH_MAX_RANK);
}

static int64_t label_stride(const equation *e, int tensor, int label) {
    const oh_shape *shape = &e->shape[tensor];
    int64_t stride = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (e->label[tensor][axis] == label && shape->dim[axis] != 1)
            stride += oh_shape_span(shape, axis + 1, shape->rank);
    return stride;
}

/* Computes tensor `role[2]` from the other two. */
static void contract(oh_call *c, const int role[3], const void *p, const void *q,
                     const oh_tensor *y) {
    const equation *e = c->state;
    math_walk kept = {.count = 1}, summed = {.count = 1};
    for (int label = 0; label < LABELS && y->data; label++) {
        if (!e->used[label]) continue;
        math_walk *walk = label_stride(e, role[2], label) ? &kept : &summed;
        for (int t = 0; t < WALK_TENSORS; t++)
            walk->stride[t][walk->rank] = label_stride(e, role[t], label);
        walk->dim[walk->rank++] = e->size[label];
        walk->count = oh_size_mul(walk->count, e->size[label]);
    }
    oh_run_zero(c, y->data, oh_tensor_bytes(y)); /* what is off a diagonal */
    OH_LAUNCH_COSTLY(c, contract, y->data ? kept.count : 0, summed.count, .p = p, .q = q,
                     .y = y->data, .dtype = y->dtype, .kept = kept, .summed = summed);
}

static oh_status einsum_plan(oh_call *c) {
    OH_TRY(plan_equation(c, 0));
    oh_plan_output(c, 0, c->in[0].dtype, ((equation *)c->state)->shape[RESULT]);
    return OH_OK;
}

static void einsum_run(oh_call *c) {
    contract(c, (const int[]){0, 1, RESULT}, c->in[0].data, c->in[1].data, &c->out[0]);
}

static oh_status gradient_plan(oh_call *c) {
    OH_TRY(plan_equation(c, 1));
    for (int i = 0; i < c->out_count; i++) oh_plan_like(c, i, i + 1);
    return oh_expect_shape(c, 0, "the gradient", ((equation *)c->state)->shape[RESULT]);
}

static void gradient_run(oh_call *c) {
    contract(c, (const int[]){RESULT, 1, 0}, c->in[0].data, c->in[2].data, &c->out[0]);
    contract(c, (const int[]){RESULT, 0, 1}, c->in[0].data, c->in[1].data, &c->out[1]);
}

static const oh_case einsum_cases[] = {
    {"a product", "equation=ij,jk->ik", .in = {"1x2 = 1 2", "2x2 = 1 2 3 4"},
     .out = {"1x2 = 7 10"}},
    {"diagonals", "equation=...ii->...i", .in = {"1x2x2 = 1 2 3 4"}, .out = {"1x2 = 1 4"}},
    {"no result given", "equation=ji", .in = {"1x2 = 1 2"}, .out = {"2x1 = 1 2"}},
    {"wrong sizes", "equation=ij,jk", .in = {"1x2", "3x2"}, .fails = "does not suit"},
};

const oh_op oh_op_einsum = {
    .name = "Einsum",
    .doc = "Einstein summation of one or two tensors.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 2),
    OH_OUTPUTS(1, 1),
    .args = "equation",
    .flags = OH_OP_USES_BLAS,
    .plan = einsum_plan,
    .run = einsum_run,
    .gradient = "EinsumGradient(G0 I*) -> D*",
    OH_CASES(einsum_cases),
};

const oh_op oh_op_einsum_gradient = {
    .name = "EinsumGradient",
    .doc = "The gradients of Einsum's inputs.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 2),
    .args = "equation",
    .flags = OH_OP_USES_BLAS,
    .plan = gradient_plan,
    .run = gradient_run,
};
