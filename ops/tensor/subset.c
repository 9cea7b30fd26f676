/* Compress and ONNX's Unique: some of the slices along an axis, or some of all elements. */
#include <stdlib.h>

#include "ops/tensor/common.h"
#include "ops/tensor/elements.h"

typedef struct {
    const oh_tensor *x;
    oh_shape shape; /* the input's, flat without an axis */
    int axis;
    int64_t outer, length, inner;
} slices;

static oh_status plan_slices(oh_call *c) {
    slices *s = oh_plan_state(c, sizeof *s);
    s->shape = oh_node_arg(c->node, "axis") ? c->in[0].shape : OH_SHAPE(oh_tensor_count(&c->in[0]));
    if (c->in[0].dtype == OH_OPAQUE) return oh_plan_fail(c, "the input must be a tensor");
    OH_TRY(oh_plan_axis(c, oh_node_int(c->node, "axis", 0), s->shape.rank, &s->axis));
    s->outer = oh_shape_span(&s->shape, 0, s->axis);
    s->length = s->shape.dim[s->axis];
    s->inner = oh_shape_span(&s->shape, s->axis + 1, s->shape.rank);
    return OH_OK;
}

static int64_t plan_subset(oh_call *c, int64_t bound) {
    const slices *s = c->state;
    oh_shape shape = s->shape;
    shape.dim[s->axis] = oh_plan_bounded(c, 0, s->axis, bound);
    oh_plan_output(c, 0, c->in[0].dtype, shape);
    return shape.dim[s->axis];
}

/* Between the whole tensor and the part that holds the `count` chosen slices. */
static void move_slices(const oh_call *c, const int64_t *chosen, int64_t count, char *whole,
                        char *part, bool to_whole) {
    const slices *s = c->state;
    const int64_t bytes = s->inner * oh_dtype_bytes(c->in[0].dtype);
    for (int64_t i = 0; whole && part && i < s->outer * count; i++, part += bytes) {
        char *place = whole + (i / count * s->length + chosen[i % count]) * bytes;
        memcpy(to_whole ? place : part, to_whole ? part : place, (size_t)bytes);
    }
}

static void take_slices(oh_call *c, const int64_t *chosen, int64_t count) {
    move_slices(c, chosen, count, c->in[0].data, c->out[0].data, false);
    if (oh_is_set(&c->out[0])) c->out[0].shape.dim[((slices *)c->state)->axis] = count;
}

static int64_t *new_list(oh_call *c, int64_t length) {
    return oh_arena_alloc(c->arena, (size_t)length + 1, sizeof(int64_t));
}

enum { CONDITION = 1, DY };

static oh_status plan_condition(oh_call *c) {
    OH_TRY(plan_slices(c));
    return oh_expect_dtype(c, CONDITION, "the condition", OH_BOOL);
}

/* A short condition leaves out the rest. */
static int64_t condition_length(const oh_call *c) {
    return oh_min(((slices *)c->state)->length, oh_tensor_count(&c->in[CONDITION]));
}

static int64_t *find_chosen(oh_call *c, const uint8_t *condition, int64_t *count) {
    int64_t *chosen = new_list(c, condition_length(c));
    *count = 0;
    for (int64_t i = 0; i < condition_length(c); i++)
        if (condition[i]) chosen[(*count)++] = i;
    return chosen;
}

static oh_status compress_plan(oh_call *c) {
    OH_TRY(plan_condition(c));
    const int64_t count = plan_subset(c, condition_length(c));
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_dtype_size(OH_I64, count)); /* from nonzero() */
    return OH_OK;
}

static void compress_run(oh_call *c) {
    int64_t count;
    const int64_t *chosen = find_chosen(c, c->in[CONDITION].data, &count);
    take_slices(c, chosen, count);
}

static oh_status compress_gradient_plan(oh_call *c) {
    OH_TRY(plan_condition(c));
    OH_TRY(oh_expect_dtype(c, DY, "the output's gradient", c->in[0].dtype));
    return oh_plan_like_input(c);
}

static void compress_gradient_run(oh_call *c) {
    const slices *s = c->state;
    int64_t count;
    const int64_t *chosen = find_chosen(c, c->in[CONDITION].data, &count);
    if (oh_tensor_count(&c->in[DY]) != s->outer * count * s->inner) {
        oh_run_fail(c, "the output's gradient must have the %" PRId64 " chosen slices", count);
        return;
    }
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    move_slices(c, chosen, count, c->out[0].data, c->in[DY].data, true);
}

static const oh_case compress_cases[] = {
    {"columns", "axis=1", .in = {"2x3 = 1 2 3 4 5 6", "3:bool = 1 0 1"}, .out = {"2x2 = 1 3 4 6"}},
    {"elements, by a short condition", .in = {"2x2 = 1 2 3 4", "3:bool = 0 1 1"},
     .out = {"2 = 2 3"}},
};

const oh_op oh_op_compress = {
    .name = "Compress",
    .doc = "The slices along an axis for which a condition holds.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "axis",
    .flags = OH_OP_HOST_CODE | OH_OP_SIZED_BY_DATA,
    .plan = compress_plan,
    .run = compress_run,
    .gradient = "CompressGradient(S0 I1 G0) -> D0",
    OH_CASES(compress_cases),
};

const oh_op oh_op_compress_gradient = {
    .name = "CompressGradient",
    .doc = "dY in the chosen slices, and zeros in the others.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "axis",
    .flags = OH_OP_HOST_CODE,
    .plan = compress_gradient_plan,
    .run = compress_gradient_run,
};

enum { FIRSTS = 1, INVERSE, COUNTS };

static oh_status unique_plan(oh_call *c) {
    OH_TRY(plan_slices(c));
    const int64_t length = ((slices *)c->state)->length, count = plan_subset(c, length);
    oh_plan_output(c, FIRSTS, OH_I64, OH_SHAPE(count));
    oh_plan_output(c, INVERSE, OH_I64, OH_SHAPE(length));
    oh_plan_output(c, COUNTS, OH_I64, OH_SHAPE(count));
    /* PyTorch sorts a copy, with its positions. */
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(&c->in[0]));
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_dtype_size(OH_I64, length));
    return OH_OK;
}

typedef struct {
    const slices *of;
    int64_t index;
} slice;

static int compare_values(const slice *a, const slice *b) {
    const slices *s = a->of;
    for (int64_t i = 0; i < s->outer * s->inner; i++) {
        const int64_t start = i / s->inner * s->length * s->inner + i % s->inner;
        const int64_t left = start + a->index * s->inner, right = start + b->index * s->inner;
        if (tensor_above(s->x->data, left, s->x->data, right, s->x->dtype)) return 1;
        if (tensor_above(s->x->data, right, s->x->data, left, s->x->dtype)) return -1;
    }
    return 0;
}

static int by_value_then_index(const void *left, const void *right) {
    const slice *a = left, *b = right;
    const int order = compare_values(a, b);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static void write_list(oh_call *c, int output, const int64_t *items, int64_t count) {
    if (!c->out[output].data) return;
    memcpy(c->out[output].data, items, (size_t)count * sizeof *items);
    c->out[output].shape.dim[0] = count;
}

static void unique_run(oh_call *c) {
    slices *s = c->state;
    s->x = &c->in[0];
    slice *order = oh_arena_alloc(c->arena, (size_t)s->length + 1, sizeof *order);
    for (int64_t i = 0; i < s->length; i++) order[i] = (slice){s, i};
    qsort(order, (size_t)s->length, sizeof *order, by_value_then_index);
    int64_t *first_equal = new_list(c, s->length), *firsts = new_list(c, s->length),
            *inverse = new_list(c, s->length), *counts = new_list(c, s->length), count = 0;
    for (int64_t i = 0; i < s->length; i++)
        first_equal[order[i].index] = i && !compare_values(&order[i - 1], &order[i])
                                          ? first_equal[order[i - 1].index]
                                          : order[i].index;
    const bool sorted = oh_node_int(c->node, "sorted", 1);
    for (int64_t i = 0; i < s->length; i++) {
        const int64_t at = sorted ? order[i].index : i;
        if (first_equal[at] == at) firsts[count] = at, inverse[at] = count++;
        inverse[at] = inverse[first_equal[at]];
        counts[inverse[at]]++;
    }
    take_slices(c, firsts, count);
    write_list(c, FIRSTS, firsts, count);
    write_list(c, INVERSE, inverse, s->length);
    write_list(c, COUNTS, counts, count);
}

static const oh_case unique_cases[] = {
    {"sorted", .in = {"4 = 5 2 5 1"},
     .out = {"3 = 1 2 5", "3:int64 = 3 1 0", "4:int64 = 2 1 2 0", "3:int64 = 1 1 2"}},
    {"rows as they come", "axis=0 sorted=0", .in = {"3x2:int32 = 1 1 1 0 1 1"},
     .out = {"2x2:int32 = 1 1 1 0"}},
};

const oh_op oh_op_onnx_unique = {
    .name = "Unique",
    .doc = "The different elements or slices, where each first is, and how often.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 4),
    .args = "axis sorted",
    .flags = OH_OP_HOST_CODE | OH_OP_SIZED_BY_DATA,
    .plan = unique_plan,
    .run = unique_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(unique_cases),
};
