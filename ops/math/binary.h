/* Launches the broadcast kernels, for operators of two inputs and of many. */
#pragma once

#include "ops/math/binary_kernels.h"
#include "ops/math/broadcast.h"

/* y = factor * function(p, q). Without `q`, the node's `exponent` takes its place. */
void oh_run_binary(oh_call *c, binary_function function, const oh_tensor *p, const oh_tensor *q,
                   double factor, const oh_tensor *y);
/* Writes the gradient of `q` or `p` to `d`, if that has memory. */
void oh_run_binary_gradient(oh_call *c, binary_function function, const oh_tensor *p,
                            const oh_tensor *q, bool by_q, const oh_tensor *dy, double factor,
                            const oh_tensor *d);
/* Sets `q` to input `second`, in a shape that broadcasts against input `first` by NumPy's rule,
 * even where the node uses Caffe2's older one. */
oh_status oh_align_operand(oh_call *c, int first, int second, bool older_rule, oh_tensor *q);
