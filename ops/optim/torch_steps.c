/* What PyTorch does to `.grad` and in optimizer.step(). State that is not there yet is unset. */
#include "ops/math/binary.h"
#include "ops/optim/step_kernels.h"

/* Inputs from 1 to `count` - 1 are unset, or like input 0. */
static oh_status expect_alike(oh_call *c, int count) {
    OH_TRY(oh_expect_float(c, 0, "the first input"));
    for (int i = 1; i < count; i++) {
        if (!oh_is_set(&c->in[i])) continue;
        OH_TRY(oh_expect_shape(c, i, "each input", c->in[0].shape));
        OH_TRY(oh_expect_dtype(c, i, "each input", c->in[0].dtype));
    }
    for (int i = 0; i < c->out_count; i++) oh_plan_like(c, i, 0);
    return OH_OK;
}

/* PyTorch keeps the first gradient itself, and adds later ones to it. */
static oh_status accumulate_plan(oh_call *c) {
    OH_TRY(expect_alike(c, 2));
    int64_t stride[OH_MAX_RANK];
    oh_tensor_strides(&c->in[0], stride);
    if (oh_is_set(&c->in[1])) return OH_OK;
    if (c->env->runtime == OH_PYTORCH)
        oh_plan_strided_view(c, 0, 0, c->in[0].shape, stride, 0);
    else
        oh_plan_copy(c, 0, 0, c->in[0].shape);
    return OH_OK;
}

static void accumulate_run(oh_call *c) {
    oh_run_binary(c, BINARY_ADD, &c->in[1], &c->in[0], 1, &c->out[0]);
}

static const oh_case accumulate_cases[] = {
    {"the first", .in = {"2 = 1 2", ""}, .out = {"2 = 1 2"}},
    {"a later one", .in = {"2 = 1 2", "2 = 3 4"}, .out = {"2 = 4 6"}, .names = "new sum -> sum"},
};

const oh_op oh_op_accumulate_grad = {
    .name = "AccumulateGrad",
    .doc = "Adds a gradient to a parameter's .grad.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(1, 2),
    OH_OUTPUTS(1, 1),
    .in_place = "1:0",
    .flags = OH_OP_UNSET_INPUTS,
    .plan = accumulate_plan,
    .run = accumulate_run,
    OH_CASES(accumulate_cases),
};

static oh_status zero_grad_plan(oh_call *c) {
    const bool frees = oh_node_int(c->node, "set_to_none", 0);
    if (c->out_count != c->in_count) return oh_plan_fail(c, "it needs an output for each input");
    for (int i = 0; i < c->out_count; i++) {
        if (frees)
            oh_plan_free(c, i);
        else
            oh_plan_like(c, i, i);
    }
    return OH_OK;
}

static void zero_grad_run(oh_call *c) {
    for (int i = 0; i < c->out_count; i++)
        oh_run_zero(c, c->out[i].data, oh_tensor_bytes(&c->out[i]));
}

static const oh_case zero_grad_cases[] = {
    {"zeroes", .in = {"2 = 1 2"}, .out = {"2 = 0 0"}, .names = "g -> g"},
};

const oh_op oh_op_zero_grad = {
    .name = "ZeroGrad",
    .doc = "optimizer.zero_grad(): zeroes the gradients, or frees them.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(0, OH_MANY),
    OH_OUTPUTS(0, OH_MANY),
    .args = "set_to_none",
    .in_place = "any",
    .flags = OH_OP_UNSET_INPUTS,
    .plan = zero_grad_plan,
    .run = zero_grad_run,
    OH_CASES(zero_grad_cases),
};

static oh_status step_plan(oh_call *c) {
    OH_TRY(oh_expect_float(c, 1, "the second input"));
    return expect_alike(c, 3);
}

static void sgd_run(oh_call *c) {
    OH_LAUNCH(c, torch_sgd, oh_tensor_count(&c->in[0]), c->in[0].data, c->in[1].data, c->in[2].data,
              c->out[0].data, c->out[1].data, oh_node_float(c->node, "lr", 0),
              oh_node_float(c->node, "momentum", 0));
}

static const oh_case sgd_cases[] = {
    {"the first step", "lr=0.1 momentum=0.5", .in = {"1 = 1", "1 = 2"},
     .out = {"1 = 0.8", "1 = 2"}},
    {"a later step", "lr=0.1 momentum=0.5", .in = {"1 = 1", "1 = 2", "1 = 4"},
     .out = {"1 = 0.6", "1 = 4"}},
};

const oh_op oh_op_torch_sgd = {
    .name = "TorchSGD",
    .doc = "torch.optim.SGD on one parameter, its gradient and its momentum buffer.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(2, 3),
    OH_OUTPUTS(1, 2),
    .args = "lr momentum",
    .in_place = "0:0 2:1",
    .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32 | OH_OP_UNSET_INPUTS,
    .state_inputs = 1 << 2,
    .plan = step_plan,
    .run = sgd_run,
    OH_CASES(sgd_cases),
};

static void decay_run(oh_call *c) {
    OH_LAUNCH(c, torch_sgd, oh_tensor_count(&c->in[0]), c->in[0].data, c->in[1].data, NULL,
              c->out[0].data, NULL, -oh_node_float(c->node, "weight_decay", 0), 0);
}

static const oh_case decay_cases[] = {
    {"adds a share of the parameter", "weight_decay=0.5", .in = {"2 = 1 2", "2 = 4 -2"},
     .out = {"2 = 3 1"}},
};

const oh_op oh_op_weight_decay = {
    .name = "WeightDecay",
    .doc = "A gradient plus weight_decay times its parameter.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .args = "weight_decay",
    .in_place = "0:0",
    .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32,
    .plan = step_plan,
    .run = decay_run,
    OH_CASES(decay_cases),
};

static oh_status moments_plan(oh_call *c) {
    OH_TRY(oh_expect_dtype(c, 3, "the step count", OH_I64));
    OH_TRY(oh_expect_count(c, 3, "the step count", 1));
    return expect_alike(c, 3);
}

static void moments_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, torch_adam_moments, oh_tensor_count(&c->in[0]), 16, c->in[0].data,
                     c->in[1].data, c->in[2].data, c->in[3].data, c->out[0].data, c->out[1].data,
                     c->out[2].data);
}

static const oh_case moments_cases[] = {
    {"the first step", .in = {"1 = 3", "1 = 0", "1 = 0", "1:int64 = 1"},
     .out = {"1 = 0.3", "1 = 0.009", "1 = 0.3"}},
};

const oh_op oh_op_torch_adam_moments = {
    .name = "TorchAdamMoments",
    .doc = "torch.optim.Adam's two moments, and the denominator of its step.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(3, 3),
    .in_place = "1:0 2:1",
    .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32 | OH_OP_UNSET_INPUTS,
    .state_inputs = 1 << 1 | 1 << 2 | 1 << 3,
    .plan = moments_plan,
    .run = moments_run,
    OH_CASES(moments_cases),
};

static void adam_step_run(oh_call *c) {
    OH_LAUNCH(c, torch_adam_step, oh_tensor_count(&c->in[0]), c->in[0].data, c->in[1].data,
              c->in[2].data, c->out[0].data, oh_node_float(c->node, "lr", 0));
}

static const oh_case adam_step_cases[] = {
    {"one step", "lr=0.1", .in = {"1 = 1", "1 = 0.3", "1 = 0.6"}, .out = {"1 = 0.95"}},
};

const oh_op oh_op_torch_adam_step = {
    .name = "TorchAdamStep",
    .doc = "Moves a parameter by Adam's first moment over its denominator.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(1, 1),
    .args = "lr",
    .in_place = "0:0",
    .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32,
    .state_inputs = 1 << 1,
    .plan = step_plan,
    .run = adam_step_run,
    OH_CASES(adam_step_cases),
};
