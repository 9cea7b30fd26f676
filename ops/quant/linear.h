/* Linear quantisation: real = (stored - zero) * scale. */
#pragma once

#include "ops/quant/linear_kernels.h"
#include "ops/tensor/common.h"

/* The inputs that hold a scale and a zero point. Either may be OH_NO_INPUT. */
typedef struct {
    int scale, zero;
    int64_t axis, block; /* of the tensor, if they have more than one element */
} oh_quant_inputs;

oh_status oh_quant_plan_scheme(oh_call *c, oh_quant_inputs inputs, const oh_shape *shape,
                               quant_scheme *scheme);
/* The planned scheme with the inputs' addresses. */
quant_scheme oh_quant_bind(const oh_call *c, oh_quant_inputs inputs, quant_scheme scheme);
oh_status oh_quant_expect_type(oh_call *c, oh_dtype dtype, const char *role);

void oh_run_quantize(oh_call *c, const oh_tensor *x, quant_scheme scheme, oh_dtype precision,
                     const oh_tensor *y);
void oh_run_dequantize(oh_call *c, const oh_tensor *x, quant_scheme scheme, const oh_tensor *y);
