/* NCCL's collectives. Each blob stays on its own GPU; the runner moves the values. */
#include "ops/math/binary.h"

static oh_status collective_plan(oh_call *c) {
    if (c->out_count != c->in_count) return oh_plan_fail(c, "it needs an output for each input");
    const int64_t root = oh_node_int(c->node, "root", 0);
    if (root < 0 || root >= c->in_count) return oh_plan_fail(c, "root must be one of the inputs");
    if (oh_variant(c)) OH_TRY(oh_plan_like_inputs(c));
    for (int i = 0; i < c->out_count; i++) oh_plan_like(c, i, (int)root);
    return OH_OK;
}

static void collective_run(oh_call *c) {
    const int root = (int)oh_node_int(c->node, "root", 0);
    const int64_t bytes = oh_tensor_bytes(&c->out[root]);
    oh_run_copy(c, c->out[root].data, c->in[root].data, bytes, OH_WITHIN_DEVICE);
    for (int i = 1; oh_variant(c) && i < c->in_count; i++)
        oh_run_binary(c, BINARY_ADD, &c->out[0], &c->in[i], 1, &c->out[0]);
    for (int i = 0; i < c->out_count; i++)
        oh_run_copy(c, c->out[i].data, c->out[root].data, bytes, OH_WITHIN_DEVICE);
}

static const oh_case allreduce_cases[] = {
    {"two", .in = {"2 = 1 2", "2 = 3 4"}, .out = {"2 = 4 6", "2 = 4 6"}, .names = "a b -> a b"},
};

const oh_op oh_op_nccl_allreduce = {
    .name = "NCCLAllreduce",
    .doc = "Gives each GPU the sum of all inputs.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, OH_MAX_GPUS),
    OH_OUTPUTS(1, OH_MAX_GPUS),
    .in_place = "any",
    .variant = true,
    .plan = collective_plan,
    .run = collective_run,
    OH_CASES(allreduce_cases),
};

static const oh_case broadcast_cases[] = {
    {"from the second", "root=1", .in = {"1 = 1", "1 = 3"}, .out = {"1 = 3", "1 = 3"},
     .names = "a b -> a b"},
};

const oh_op oh_op_nccl_broadcast = {
    .name = "NCCLBroadcast",
    .doc = "Gives each GPU the root's input.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, OH_MAX_GPUS),
    OH_OUTPUTS(1, OH_MAX_GPUS),
    .args = "root",
    .in_place = "any",
    .plan = collective_plan,
    .run = collective_run,
    OH_CASES(broadcast_cases),
};
