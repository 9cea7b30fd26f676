/* What an operator's `run` is written with. After a failure every call here does nothing, so
 * `run` needs no checks of its own unless host code reads a result. Empty work is skipped. */
#pragma once

#include "harness/op/op.h"

/* OH_LAUNCH(c, relu, count, .x = ..., .y = ...) runs OH_KERNEL(relu, ...) for `count` items. */
#define OH_LAUNCH(c, name, count, ...) OH_LAUNCH_COSTLY(c, name, count, 1, __VA_ARGS__)
/* For items of about `cost` operations each, so that the CPU uses threads on fewer of them. */
#define OH_LAUNCH_COSTLY(c, name, count, cost, ...)                                                \
    oh_launch(c, &name##_kernel, count, cost, &(name##_args){__VA_ARGS__})

void oh_launch(oh_call *c, const oh_kernel *kernel, int64_t count, int64_t cost, const void *args);
void oh_run_gemm(oh_call *c, oh_gemm gemm);
/* Skipped if `to` is `from`. */
void oh_run_copy(oh_call *c, void *to, const void *from, int64_t bytes, oh_direction direction);
void oh_run_zero(oh_call *c, void *address, int64_t bytes);
/* Adds `part` to `total`. A shorter part is repeated; of a longer one, each piece is added. */
void oh_run_accumulate(oh_call *c, const oh_tensor *total, const oh_tensor *part);
/* Gathers `from`, laid out by `stride` (in elements), into the contiguous `to`. */
void oh_run_pack(oh_call *c, void *to, const void *from, oh_dtype dtype, const oh_shape *shape,
                 const int64_t *stride);

/* Between float types. */
void oh_run_convert(oh_call *c, const oh_tensor *to, const oh_tensor *from);

/* Device memory for our own kernels, uninitialised, until the call ends. It is in no figure, as
 * the framework would not take it, but a real card must have room: keep it small. NULL after a
 * failure. */
void *oh_run_temp(oh_call *c, int64_t bytes);
/* For the runner. */
void oh_run_release_temps(oh_call *c);

/* Bad data, found by host code. */
#define oh_run_fail(c, ...) ((void)((c)->status = oh_fail((c)->err, OH_INVALID, __VA_ARGS__)))
