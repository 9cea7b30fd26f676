/* Small things that every normalisation needs. */
#pragma once

#include "harness/op/gradient.h"
#include "harness/op/launch.h"
#include "harness/op/plan.h"

static inline float oh_norm_epsilon(const oh_call *c) {
    return oh_node_float(c->node, "epsilon", 1e-5f);
}

/* The statistics of 16-bit tensors are float32. */
static inline oh_dtype oh_norm_statistics_type(const oh_tensor *x) {
    return x->dtype == OH_F64 ? OH_F64 : OH_F32;
}

/* A float input of `count` elements. */
static inline oh_status oh_norm_expect_floats(oh_call *c, int input, const char *role,
                                              int64_t count) {
    OH_TRY(oh_expect_float(c, input, role));
    return oh_expect_count(c, input, role, count);
}

/* A float input with the shape and type of input `like`. */
static inline oh_status oh_norm_expect_like(oh_call *c, int input, const char *role, int like) {
    OH_TRY(oh_expect_float(c, input, role));
    OH_TRY(oh_expect_dtype(c, input, role, c->in[like].dtype));
    return oh_expect_shape(c, input, role, c->in[like].shape);
}

/* Output `index` is the gradient of a parameter, which may be absent unless that is wanted. */
static inline oh_status oh_norm_plan_parameter_gradient(oh_call *c, int index, int input,
                                                        const char *role) {
    if (!oh_wants_output(c, index)) return OH_OK;
    OH_TRY(oh_expect_float(c, input, role));
    oh_plan_like(c, index, input);
    return OH_OK;
}

/* A buffer that Caffe2 keeps with the operator. */
static inline void oh_norm_plan_floats(oh_call *c, int64_t count) {
    if (!oh_is_onnx(c)) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, oh_size_mul(count, sizeof(float)));
}

static inline float *oh_norm_temp_floats(oh_call *c, int64_t count) {
    return oh_run_temp(c, count * (int64_t)sizeof(float));
}

/* Room for a result that we need whether or not the node asks for it. */
static inline float *oh_norm_output_or_temp(oh_call *c, int index, int64_t count) {
    return c->out[index].data ? c->out[index].data : oh_norm_temp_floats(c, count);
}
