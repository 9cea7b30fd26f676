/* What Caffe2's fills share. */
#pragma once

#include "ops/tensor/common.h"

#define OH_FILL_ARGS "shape extra_shape input_as_shape dtype"

/* From `shape`, or from input 0 and `extra_shape`. */
oh_status oh_fill_shape(oh_call *c, oh_shape *shape);

/* Seeded values between `low` and `high`; both ends count for integers. */
void oh_run_uniform(oh_call *c, const oh_tensor *to, uint64_t seed, double low, double high);
