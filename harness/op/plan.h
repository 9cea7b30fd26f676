/* What an operator's `plan` is written with. */
#pragma once

#include "harness/op/op.h"

/* Give the bad value and the rule. The runner adds the file, the operator and its inputs. */
#define oh_plan_fail(c, ...) oh_fail((c)->err, OH_INVALID, __VA_ARGS__)

/* Each sets output `index`, and does nothing if the node does not ask for it. The runner refuses
 * negative and overflowing shapes. */
void oh_plan_output(oh_call *c, int index, oh_dtype dtype, oh_shape shape);
void oh_plan_like(oh_call *c, int index, int input);
/* The input's elements in order, in memory of its own: Caffe2's Reshape. The runner copies. */
void oh_plan_copy(oh_call *c, int index, int input, oh_shape shape);
/* The same in the input's memory, or a copy where its strides forbid that: PyTorch's reshape. */
void oh_plan_view(oh_call *c, int index, int input, oh_shape shape);
/* Element (i, j, ...) is the input's memory at offset + i * stride[0] + j * stride[1] + ... */
void oh_plan_strided_view(oh_call *c, int index, int input, oh_shape shape, const int64_t *stride,
                          int64_t offset);
/* Integers that the plan works out, such as a shape. The runner writes them. */
void oh_plan_known_ints(oh_call *c, int index, oh_dtype dtype, oh_shape shape,
                        const int64_t *values);
/* Values from the file, of any size. Only a real run reads large ones; absent ones are random. */
void oh_plan_constant(oh_call *c, int index, const oh_constant *values);
/* Even a CUDA operator keeps this output on the host. */
void oh_plan_on_host(oh_call *c, int index);
/* The blob loses its memory and its shape. */
void oh_plan_free(oh_call *c, int index);

/* Memory that the framework's kernel would take, whether or not ours needs it. */
void oh_plan_scratch(oh_call *c, oh_scratch_role role, int64_t bytes);
/* Zeroed memory for what `run` would otherwise work out again; `run` finds it in c->state. */
void *oh_plan_state(oh_call *c, size_t bytes);

/* A whole plan: output 0 is like input 0. */
oh_status oh_plan_like_input(oh_call *c);
/* A whole plan: all inputs agree in type and shape, and output 0 is like them. */
oh_status oh_plan_like_inputs(oh_call *c);

/* `role` names the input in the message: "the bias". */
oh_status oh_expect_rank(oh_call *c, int input, const char *role, int least, int most);
oh_status oh_expect_shape(oh_call *c, int input, const char *role, oh_shape shape);
oh_status oh_expect_count(oh_call *c, int input, const char *role, int64_t count);
oh_status oh_expect_dtype(oh_call *c, int input, const char *role, oh_dtype dtype);
oh_status oh_expect_float(oh_call *c, int input, const char *role);
oh_status oh_expect_index(oh_call *c, int input, const char *role); /* int32 or int64 */

/* Turns an axis in -rank..rank-1 into one in 0..rank-1. */
oh_status oh_plan_axis(oh_call *c, int64_t given, int rank, int *axis);
/* Caffe2's `order` argument; ONNX is always NCHW. */
oh_status oh_plan_order(oh_call *c, bool *nhwc);
/* The values of a small input, which must be known while planning and at most `capacity`. */
oh_status oh_known_ints(oh_call *c, int input, const char *role, int64_t *values, int capacity,
                        int *count);
oh_status oh_known_floats(oh_call *c, int input, const char *role, double *values, int capacity,
                          int *count);
/* For OH_OP_SIZED_BY_DATA: the length of an axis of an output, which is at most `bound`. A
 * prediction takes it from --input if that gives the output; a run has room for the bound. */
int64_t oh_plan_bounded(oh_call *c, int output, int axis, int64_t bound);
/* The tensor's strides, whether or not it is contiguous. */
void oh_tensor_strides(const oh_tensor *tensor, int64_t stride[OH_MAX_RANK]);
/* Whether the tensor can take `shape` without a copy, by PyTorch's rule; sets `stride` if so. */
bool oh_tensor_can_view(const oh_tensor *tensor, const oh_shape *shape,
                        int64_t stride[OH_MAX_RANK]);

/* An assumption that could turn the verdict. */
#define oh_plan_warn(c, ...)                                                                       \
    oh_notes_add_to_both((c)->env->assumptions, (c)->env->warnings, __VA_ARGS__)
