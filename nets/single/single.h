/* One operator as a net of its own, for `ophunt op`. */
#pragma once

#include "harness/net/job.h"

extern const oh_frontend oh_single_frontend;

typedef struct {
    oh_job *job;
    const oh_op *op;
    oh_node *node;
    oh_shape shape; /* of the first input */
    oh_dtype dtype;
    bool trains;
    int64_t out_channels; /* from --arg dim_out; 0: not given */
} oh_single;

/* operands.c: gives the node the inputs that follow from its first, and the arguments and outputs
 * that it cannot do without. */
oh_status oh_single_complete(oh_single *s, oh_error *err);
/* Whether the operator has a number of outputs to choose. */
bool oh_single_takes_dim_out(const char *type);
/* ONNX has only lists for kernel=3, stride=2 and the like. False if the argument is none of those.
 */
bool oh_single_set_on_each_axis(oh_single *s, const char *name, const char *value);
