#include "harness/op/plan.h"

#include <assert.h>

#include "harness/op/element.h"
#include "harness/op/random.h"

void oh_plan_output(oh_call *c, int index, oh_dtype dtype, oh_shape shape) {
    if (!oh_wants_output(c, index)) return;
    c->out[index].dtype = dtype;
    c->out[index].shape = shape;
}

void oh_plan_like(oh_call *c, int index, int input) {
    oh_plan_output(c, index, c->in[input].dtype, c->in[input].shape);
}

void oh_plan_copy(oh_call *c, int index, int input, oh_shape shape) {
    if (!oh_wants_output(c, index)) return;
    oh_plan_output(c, index, c->in[input].dtype, shape);
    c->out_plan[index].origin = OH_COPY_OF;
    c->out_plan[index].input = input;
}

void oh_tensor_strides(const oh_tensor *tensor, int64_t stride[OH_MAX_RANK]) {
    if (tensor->strided)
        memcpy(stride, tensor->stride, sizeof tensor->stride);
    else
        oh_shape_strides(&tensor->shape, stride);
}

/* The old axes fall into runs that are contiguous among themselves. A view exists if the new
 * axes can be cut at the same places. */
bool oh_tensor_can_view(const oh_tensor *tensor, const oh_shape *shape,
                        int64_t stride[OH_MAX_RANK]) {
    oh_shape_strides(shape, stride);
    if (!tensor->strided || oh_shape_count(shape) <= 1) return true;
    const int64_t *dim = tensor->shape.dim;
    int new_axis = shape->rank - 1;
    for (int axis = tensor->shape.rank - 1; axis >= 0;) {
        if (dim[axis] == 1) {
            axis--;
            continue;
        }
        const int64_t step = tensor->stride[axis];
        int64_t run = 1, covered = 1;
        for (; axis >= 0 && (dim[axis] == 1 || tensor->stride[axis] == oh_size_mul(run, step));
             axis--)
            run *= dim[axis];
        for (; new_axis >= 0 && covered < run; new_axis--) {
            stride[new_axis] = oh_size_mul(covered, step);
            covered = oh_size_mul(covered, shape->dim[new_axis]);
        }
        if (covered != run) return false;
    }
    return true;
}

void oh_plan_view(oh_call *c, int index, int input, oh_shape shape) {
    int64_t stride[OH_MAX_RANK];
    if (oh_tensor_can_view(&c->in[input], &shape, stride))
        oh_plan_strided_view(c, index, input, shape, stride, 0);
    else
        oh_plan_copy(c, index, input, shape);
}

void oh_plan_strided_view(oh_call *c, int index, int input, oh_shape shape, const int64_t *stride,
                          int64_t offset) {
    if (!oh_wants_output(c, index)) return;
    oh_plan_output(c, index, c->in[input].dtype, shape);
    c->out_plan[index] = (oh_output_plan){.origin = OH_VIEW_OF, .input = input, .offset = offset};
    oh_tensor *view = &c->out[index];
    int64_t dense[OH_MAX_RANK];
    oh_shape_strides(&shape, dense);
    view->strided = false;
    for (int i = 0; i < shape.rank; i++) {
        view->stride[i] = stride[i];
        view->strided |= shape.dim[i] > 1 && stride[i] != dense[i];
    }
}

void oh_plan_known_ints(oh_call *c, int index, oh_dtype dtype, oh_shape shape,
                        const int64_t *values) {
    if (!oh_wants_output(c, index)) return;
    const int64_t count = oh_shape_count(&shape), item = oh_dtype_bytes(dtype);
    uint8_t *bytes = oh_arena_alloc(c->arena, (size_t)count, (size_t)item);
    for (int64_t i = 0; i < count; i++) oh_store_int(bytes, dtype, i, values[i]);
    const oh_constant constant = {dtype, shape, OH_STORED_RAW, .bytes = bytes,
                                  .length = count * item};
    oh_plan_constant(c, index, &constant);
}

void oh_plan_constant(oh_call *c, int index, const oh_constant *values) {
    if (!oh_wants_output(c, index)) return;
    oh_plan_output(c, index, values->dtype, values->shape);
    c->out_plan[index].values = oh_arena_copy(c->arena, values, sizeof *values);
}

void oh_plan_on_host(oh_call *c, int index) {
    if (oh_wants_output(c, index)) c->out_plan[index].on_host = true;
}

void oh_plan_free(oh_call *c, int index) {
    if (oh_wants_output(c, index)) c->out_plan[index].origin = OH_FREED;
}

void oh_plan_scratch(oh_call *c, oh_scratch_role role, int64_t bytes) {
    assert(c->scratch_count < OH_MAX_SCRATCH);
    c->scratch[c->scratch_count].role = role;
    c->scratch[c->scratch_count++].bytes = bytes;
}

void *oh_plan_state(oh_call *c, size_t bytes) {
    c->state = oh_arena_alloc(c->arena, 1, bytes);
    return c->state;
}

oh_status oh_plan_like_input(oh_call *c) {
    oh_plan_like(c, 0, 0);
    return OH_OK;
}

oh_status oh_plan_like_inputs(oh_call *c) {
    for (int i = 1; i < c->in_count; i++) {
        OH_TRY(oh_expect_shape(c, i, "each input", c->in[0].shape));
        OH_TRY(oh_expect_dtype(c, i, "each input", c->in[0].dtype));
    }
    return oh_plan_like_input(c);
}

static oh_status expect_present(oh_call *c, int input, const char *role) {
    return oh_is_set(&c->in[input]) ? OH_OK
                                    : oh_plan_fail(c, "%s (input %d) is missing", role, input);
}

oh_status oh_expect_rank(oh_call *c, int input, const char *role, int least, int most) {
    OH_TRY(expect_present(c, input, role));
    const int rank = c->in[input].shape.rank;
    if (rank >= least && rank <= most) return OH_OK;
    if (least == most)
        return oh_plan_fail(c, "%s must have rank %d, but has rank %d", role, least, rank);
    return oh_plan_fail(c, "%s must have rank %d to %d, but has rank %d", role, least, most, rank);
}

oh_status oh_expect_shape(oh_call *c, int input, const char *role, oh_shape shape) {
    OH_TRY(expect_present(c, input, role));
    if (oh_shape_equal(&c->in[input].shape, &shape)) return OH_OK;
    return oh_plan_fail(c, "%s must be %s, but is %s", role, oh_shape_text(&shape).text,
                        oh_shape_text(&c->in[input].shape).text);
}

oh_status oh_expect_count(oh_call *c, int input, const char *role, int64_t count) {
    OH_TRY(expect_present(c, input, role));
    if (oh_tensor_count(&c->in[input]) == count) return OH_OK;
    return oh_plan_fail(c, "%s must have %" PRId64 " elements, but is %s", role, count,
                        oh_shape_text(&c->in[input].shape).text);
}

static oh_status expect_type(oh_call *c, int input, const char *role, bool right,
                             const char *wanted) {
    OH_TRY(expect_present(c, input, role));
    return right ? OH_OK
                 : oh_plan_fail(c, "%s must be %s, but is %s", role, wanted,
                                oh_dtype_name(c->in[input].dtype));
}

oh_status oh_expect_dtype(oh_call *c, int input, const char *role, oh_dtype dtype) {
    return expect_type(c, input, role, c->in[input].dtype == dtype, oh_dtype_name(dtype));
}

oh_status oh_expect_float(oh_call *c, int input, const char *role) {
    return expect_type(c, input, role, oh_dtype_is_float(c->in[input].dtype), "a float tensor");
}

oh_status oh_expect_index(oh_call *c, int input, const char *role) {
    const oh_dtype dtype = c->in[input].dtype;
    return expect_type(c, input, role, dtype == OH_I32 || dtype == OH_I64, "int32 or int64");
}

oh_status oh_plan_axis(oh_call *c, int64_t given, int rank, int *axis) {
    if (given < -rank || given >= rank)
        return oh_plan_fail(c, "axis %" PRId64 " is outside a tensor of rank %d", given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return OH_OK;
}

oh_status oh_plan_order(oh_call *c, bool *nhwc) {
    const char *order = oh_node_string(c->node, "order", "NCHW");
    *nhwc = oh_has_word("NHWC nhwc", order);
    if (*nhwc || oh_has_word("NCHW nchw", order)) return OH_OK;
    return oh_plan_fail(c, "order must be NCHW or NHWC, but is '%s'", order);
}

static oh_status expect_known(oh_call *c, int input, const char *role, int capacity, int *count) {
    OH_TRY(expect_present(c, input, role));
    const int64_t length = oh_tensor_count(&c->in[input]);
    if (length > capacity)
        return oh_plan_fail(c, "%s has %" PRId64 " values, but may have at most %d", role, length,
                            capacity);
    if (length && !c->in[input].known)
        return oh_plan_fail(c,
                            "%s depends on data or on absent weights, so the output's size "
                            "cannot be planned; make it a constant",
                            role);
    *count = (int)length;
    return OH_OK;
}

oh_status oh_known_ints(oh_call *c, int input, const char *role, int64_t *values, int capacity,
                        int *count) {
    OH_TRY(expect_known(c, input, role, capacity, count));
    const oh_tensor *from = &c->in[input];
    for (int i = 0; i < *count; i++)
        values[i] = oh_dtype_is_float(from->dtype)
                        ? oh_truncate(oh_load(from->known, from->dtype, i))
                        : oh_load_int(from->known, from->dtype, i);
    return OH_OK;
}

oh_status oh_known_floats(oh_call *c, int input, const char *role, double *values, int capacity,
                          int *count) {
    OH_TRY(expect_known(c, input, role, capacity, count));
    for (int i = 0; i < *count; i++) values[i] = oh_load(c->in[input].known, c->in[input].dtype, i);
    return OH_OK;
}

int64_t oh_plan_bounded(oh_call *c, int output, int axis, int64_t bound) {
    const oh_constant *given = c->given[output];
    const char *type = c->node->type, *name = oh_graph_name(c->graph, c->node->outputs[output]);
    if (!given || given->shape.rank <= axis) {
        oh_notes_add(c->env->assumptions,
                     "%s gives the most that it can; --input OUTPUT=SHAPE sets another size.",
                     type);
        if (given) oh_plan_warn(c, "--input %.200s has too few axes, and is ignored.", name);
        return bound;
    }
    if (c->device->computes) {
        oh_plan_warn(c, "In a real run the data sets the size of %.200s, and not --input.", name);
        return bound;
    }
    oh_plan_warn(c, "The size of %.200s is that of --input.", name);
    return oh_min(bound, given->shape.dim[axis]);
}

int64_t oh_scaled_side(int64_t side, double scale, int64_t stride) {
    if (scale == 1) return side;
    /* 0.29 * 100 must give 29, although the double is a little less. */
    return oh_round_up(oh_max(1, oh_size_from_double((double)side * scale + 1e-6)), stride);
}

uint64_t oh_call_seed(const oh_call *c) {
    const uint64_t of_node = oh_random_bits(c->run_seed, oh_node_seed(c->graph, c->node));
    return oh_random_bits(of_node, c->iteration);
}
