/* Caffe2's Unique, with which optimizers merge the gradients of a row that was read twice. */
#include <stdlib.h>

#include "harness/op/element.h"
#include "ops/tensor/common.h"

/* Caffe2's CUDA kernel sorts a copy of the input, with two lists of positions. */
static oh_status unique_plan(oh_call *c) {
    const oh_tensor *x = &c->in[0];
    const int64_t count = oh_tensor_count(x);
    OH_TRY(oh_expect_index(c, 0, "the input"));
    OH_TRY(oh_expect_rank(c, 0, "the input", 1, 1));
    if (c->given[1]) return oh_plan_fail(c, "--input can give only its first output");
    oh_plan_output(c, 0, x->dtype, OH_SHAPE(oh_plan_bounded(c, 0, 0, count)));
    oh_plan_output(c, 1, OH_I32, x->shape);
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_tensor_bytes(x));
    for (int list = 0; list < 2; list++)
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_size_mul(count, sizeof(int32_t)));
    return OH_OK;
}

static int compare_values(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void unique_run(oh_call *c) {
    const oh_tensor *x = &c->in[0];
    const int64_t count = oh_tensor_count(x);
    int64_t *values = oh_arena_alloc(c->arena, (size_t)count + 1, sizeof *values), distinct = 0;
    for (int64_t i = 0; i < count; i++) values[i] = oh_load_int(x->data, x->dtype, i);
    qsort(values, (size_t)count, sizeof *values, compare_values);
    for (int64_t i = 0; i < count; i++)
        if (!distinct || values[i] != values[distinct - 1]) values[distinct++] = values[i];
    c->out[0].shape.dim[0] = distinct;
    for (int64_t i = 0; i < distinct; i++) oh_store_int(c->out[0].data, x->dtype, i, values[i]);
    for (int64_t i = 0; i < oh_tensor_count(&c->out[1]); i++) {
        const int64_t value = oh_load_int(x->data, x->dtype, i);
        const int64_t *found =
            bsearch(&value, values, (size_t)distinct, sizeof *values, compare_values);
        oh_store_int(c->out[1].data, OH_I32, i, found - values);
    }
}

static const oh_case unique_cases[] = {
    {"sorted, with each value's place", .in = {"5:int64 = 7 3 7 -1 3"},
     .out = {"3:int64 = -1 3 7", "5:int32 = 2 1 2 0 1"}},
    {"a matrix", .in = {"2x2:int32"}, .fails = "rank"},
};

const oh_op oh_op_unique = {
    .name = "Unique",
    .doc = "The different values of a list, and where each item's is among them.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 2),
    .flags = OH_OP_HOST_CODE | OH_OP_SIZED_BY_DATA,
    .index_inputs = 1 << 0,
    .plan = unique_plan,
    .run = unique_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(unique_cases),
};
