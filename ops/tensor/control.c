/* Operators that compute nothing themselves. */
#include "ops/tensor/common.h"

/* It has no plan: the runner executes the branch. */
const oh_op oh_op_if = {
    .name = "If",
    .doc = "Runs one of two subnets.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, OH_MANY),
    OH_OUTPUTS(0, OH_MANY),
    .args = "then_net else_net then_branch else_branch",
    .in_place = "any",
};

/* Likewise. */
const oh_op oh_op_loop = {
    .name = "Loop",
    .doc = "Runs a subnet so many times, or while a condition holds.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(0, OH_MANY),
    OH_OUTPUTS(1, OH_MANY),
    .args = "body",
    .flags = OH_OP_SIZED_BY_DATA,
};

static oh_status nothing_plan(oh_call *c) {
    (void)c;
    return OH_OK;
}

const oh_op oh_op_body_inputs = {
    .name = OH_BODY_INPUTS,
    .doc = "Names the inputs of a loop's body.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(0, 0),
    OH_OUTPUTS(1, OH_MANY),
    .plan = nothing_plan,
};

static const oh_case nothing_cases[] = {
    {"writes nothing", .in = {"2x3"}},
};

#define SKIPPED(id, type, most_inputs, arguments, sentence)                                        \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = OH_IN_CAFFE2,                                                                  \
        OH_INPUTS(1, most_inputs),                                                                 \
        OH_OUTPUTS(0, 0),                                                                          \
        .args = arguments,                                                                         \
        .flags = OH_OP_SHAPE_ONLY | OH_OP_UNSET_INPUTS,                                            \
        .plan = nothing_plan,                                                                      \
        .gradient = OH_NO_GRADIENT,                                                                \
        OH_CASES(nothing_cases),                                                                   \
    }

#define SAVE_ARGS "db db_type absolute_path strip_prefix blob_name_overrides chunk_size options"

SKIPPED(print, "Print", 1, "to_file limit every_n", "Skipped: it only logs a tensor.");
SKIPPED(zero_gradient, "ZeroGradient", 1, NULL, "Skipped: it only makes Caffe2 derive a gradient.");
SKIPPED(assert, "Assert", 1, "error_msg", "Skipped: stand-in data need not meet the condition.");
SKIPPED(save, "Save", OH_MANY, SAVE_ARGS, "Skipped: it only writes blobs to disk.");
SKIPPED(checkpoint, "Checkpoint", OH_MANY, SAVE_ARGS " every",
        "Skipped: it only writes blobs to disk.");
SKIPPED(snapshot, "Snapshot", OH_MANY, SAVE_ARGS " every", "Skipped: the old name of Checkpoint.");
SKIPPED(close_blobs_queue, "CloseBlobsQueue", 1, NULL, "Skipped: it only ends a queue's readers.");
