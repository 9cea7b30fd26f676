/* Caffe2's optimizers. */
#include "harness/op/gradient.h"
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/math/binary.h"
#include "ops/optim/step_kernels.h"

/* `roles` has a letter for each input: t a tensor like the first, r a rate, i the iteration.
 * Every output is like the first input. */
static oh_status plan_step(oh_call *c, const char *roles) {
    OH_TRY(oh_expect_float(c, 0, "the first input"));
    for (int i = 0; i < c->in_count; i++) {
        const char role = roles[i % strlen(roles)];
        const char *what = role == 't' ? "each tensor" : role == 'r' ? "the rate" : "the iteration";
        OH_TRY(oh_expect_count(c, i, what, role == 't' ? oh_tensor_count(&c->in[0]) : 1));
        OH_TRY(role == 'i' ? oh_expect_dtype(c, i, what, OH_I64) : oh_expect_float(c, i, what));
    }
    for (int i = 0; i < c->out_count; i++) oh_plan_like(c, i, 0);
    return OH_OK;
}

enum { DECAYS = 1 }; /* the variant of a momentum step that has its own weight decay */

static oh_status momentum_plan(oh_call *c) {
    OH_TRY(plan_step(c, "ttrt"));
    oh_plan_like(c, 1, 1);
    oh_plan_like(c, 2, 3);
    return OH_OK;
}

static void momentum_run(oh_call *c) {
    OH_LAUNCH(c, momentum_step, oh_tensor_count(&c->in[0]), c->in[0].data, c->in[1].data,
              c->in[2].data, c->in[3].data, c->out[0].data, c->out[1].data, c->out[2].data,
              oh_node_float(c->node, "momentum", 0),
              oh_variant(c) == DECAYS ? oh_node_float(c->node, "weight_decay", 0) : 0,
              oh_node_int(c->node, "nesterov", 0));
}

static const oh_case momentum_cases[] = {
    {"one step", "momentum=0.5", .in = {"1 = 2", "1 = 4", "1 = 0.1"},
     .out = {"1 = 2.2", "1 = 2.2"}},
};

const oh_op oh_op_momentum_sgd = {
    .name = "MomentumSGD",
    .doc = "The step and the new momentum, from the gradient, the momentum and the rate.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, 3),
    OH_OUTPUTS(2, 2),
    .args = "momentum nesterov",
    .in_place = "0:0 1:1",
    .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32,
    .state_inputs = 1 << 1 | 1 << 2,
    .plan = momentum_plan,
    .run = momentum_run,
    OH_CASES(momentum_cases),
};

static const oh_case momentum_update_cases[] = {
    {"Nesterov", "momentum=0.5 nesterov=1", .in = {"1 = 2", "1 = 4", "1 = 0.1", "1 = 10"},
     .out = {"1 = 1.3", "1 = 2.2", "1 = 8.7"}, .names = "g m lr w -> g m w"},
};

const oh_op oh_op_momentum_sgd_update = {
    .name = "MomentumSGDUpdate",
    .doc = "MomentumSGD that also subtracts the step from the parameter.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(3, 3),
    .args = "momentum nesterov",
    .in_place = "0:0 1:1 3:2",
    .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32,
    .state_inputs = 1 << 1 | 1 << 2,
    .plan = momentum_plan,
    .run = momentum_run,
    OH_CASES(momentum_update_cases),
};

#define DECAYING_MOMENTUM_OP(id, type, more_args, sentence)                                        \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_CAFFE2,                                            \
                              OH_INPUTS(4, 4),                                                     \
                              OH_OUTPUTS(3, 3),                                                    \
                              .args = "momentum nesterov weight_decay" more_args,                  \
                              .in_place = "0:0 1:1 3:2",                                           \
                              .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32,                            \
                              .state_inputs = 1 << 1 | 1 << 2,                                     \
                              .variant = DECAYS,                                                   \
                              .plan = momentum_plan,                                               \
                              .run = momentum_run,                                                 \
                              OH_CASES(id##_cases)}

/* The step is momentum * m + rate * (g + weight_decay * w). */
static const oh_case fp32_momentum_sgd_update_cases[] = {
    {"decays", "momentum=0.5 weight_decay=0.25", .in = {"1 = 2", "1 = 4", "1 = 0.5", "1 = 8"},
     .out = {"1 = 4", "1 = 4", "1 = 4"}, .names = "g m lr w -> g m w"},
    {"Nesterov", "momentum=0.5 weight_decay=0.25 nesterov=1",
     .in = {"1 = 2", "1 = 2", "1 = 0.5", "1 = 8"}, .out = {"1 = 3.5", "1 = 3", "1 = 4.5"},
     .names = "g m lr w -> g m w"},
};
DECAYING_MOMENTUM_OP(fp32_momentum_sgd_update, "FP32MomentumSGDUpdate", "",
                     "MomentumSGDUpdate with weight decay.");

static const oh_case fp16_momentum_sgd_update_cases[] = {
    {"decays", "momentum=0.5 weight_decay=0.25",
     .in = {"1:float16 = 2", "1:float16 = 2", "1 = 0.5", "1:float16 = 8"},
     .out = {"1:float16 = 3", "1:float16 = 3", "1:float16 = 5"}, .names = "g m lr w -> g m w"},
};
DECAYING_MOMENTUM_OP(fp16_momentum_sgd_update, "FP16MomentumSGDUpdate", " fp32_update",
                     "MomentumSGDUpdate with weight decay, on float16 tensors.");

static oh_status rms_prop_plan(oh_call *c) {
    return plan_step(c, "tttr");
}

static void rms_prop_run(oh_call *c) {
    OH_LAUNCH(c, rms_prop_step, oh_tensor_count(&c->in[0]), c->in[0].data, c->in[1].data,
              c->in[2].data, c->in[3].data, c->out[0].data, c->out[1].data, c->out[2].data,
              oh_node_float(c->node, "decay", 0.9f), oh_node_float(c->node, "momentum", 0),
              oh_node_float(c->node, "epsilon", 1e-5f));
}

static const oh_case rms_prop_cases[] = {
    {"one step", "decay=0.5 momentum=0.5 epsilon=0.0", .in = {"1 = 4", "1 = 2", "1 = 2", "1 = 3"},
     .out = {"1 = 5", "1 = 9", "1 = 5"}},
};

const oh_op oh_op_rms_prop = {
    .name = "RmsProp",
    .doc = "The step, the new mean square and the new momentum of RMSProp.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(3, 3),
    .args = "decay momentum epsilon",
    .in_place = "0:0 1:1 2:2",
    .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32,
    .state_inputs = 1 << 1 | 1 << 2 | 1 << 3,
    .plan = rms_prop_plan,
    .run = rms_prop_run,
    OH_CASES(rms_prop_cases),
};

static oh_status adam_plan(oh_call *c) {
    return plan_step(c, "ttttri");
}

static void adam_run(oh_call *c) {
    OH_LAUNCH_COSTLY(c, adam_step, oh_tensor_count(&c->in[0]), 16, c->in[0].data, c->in[1].data,
                     c->in[2].data, c->in[3].data, c->in[4].data, c->in[5].data, c->out[0].data,
                     c->out[1].data, c->out[2].data, c->out[3].data,
                     oh_node_float(c->node, "beta1", 0.9f), oh_node_float(c->node, "beta2", 0.999f),
                     oh_node_float(c->node, "epsilon", 1e-5f));
}

static const oh_case adam_cases[] = {
    {"the first step is the rate", "epsilon=0.0",
     .in = {"1 = 1", "1 = 0", "1 = 0", "1 = 3", "1 = -0.1", "1:int64 = 0"},
     .out = {"1 = 0.9", "1 = 0.3", "1 = 0.009", "1 = 1"}},
};

const oh_op oh_op_adam = {
    .name = "Adam",
    .doc = "One step of Adam; the rate is negative.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(6, 6),
    OH_OUTPUTS(3, 4),
    .args = "beta1 beta2 epsilon",
    .in_place = "0:0 1:1 2:2",
    .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32,
    .state_inputs = 1 << 1 | 1 << 2 | 1 << 4 | 1 << 5,
    .plan = adam_plan,
    .run = adam_run,
    OH_CASES(adam_cases),
};

static oh_status adagrad_plan(oh_call *c) {
    return plan_step(c, "tttr");
}

static void adagrad_run(oh_call *c) {
    OH_LAUNCH(c, adagrad_step, oh_tensor_count(&c->in[0]), c->in[0].data, c->in[1].data,
              c->in[2].data, c->in[3].data, c->out[0].data, c->out[1].data, c->out[2].data,
              c->out[3].data, oh_node_float(c->node, "decay", 1),
              oh_node_float(c->node, "epsilon", 1e-5f), oh_node_float(c->node, "weight_decay", 0));
}

static const oh_case adagrad_cases[] = {
    {"one step", "epsilon=0.0", .in = {"1 = 1", "1 = 16", "1 = 3", "1 = -0.5"},
     .out = {"1 = 0.7", "1 = 25"}},
    {"weight decay, and every output", "epsilon=0.0 weight_decay=2.0",
     .in = {"1 = 1", "1 = 16", "1 = 1", "1 = -0.5"},
     .out = {"1 = 0.7", "1 = 25", "1 = -0.1", "1 = -0.3"}},
};

const oh_op oh_op_adagrad = {
    .name = "Adagrad",
    .doc = "One step of Adagrad; the rate is negative.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(4, 4),
    OH_OUTPUTS(2, 4),
    .args = "decay epsilon weight_decay decay_ weight_decay_", /* DLRM's, which Caffe2 ignores */
    .in_place = "0:0 1:1",
    .flags = OH_OP_OPTIMIZER | OH_OP_FLOAT32,
    .state_inputs = 1 << 1 | 1 << 3,
    .plan = adagrad_plan,
    .run = adagrad_run,
    OH_CASES(adagrad_cases),
};

static oh_status weighted_sum_plan(oh_call *c) {
    return c->in_count % 2 ? oh_plan_fail(c, "each tensor needs a weight") : plan_step(c, "tr");
}

static void weighted_sum_run(oh_call *c) {
    float *y = c->out[0].data;
    for (int i = 2; i == 2 || i < c->in_count; i += 2)
        OH_LAUNCH(c, weighted_pair, oh_tensor_count(&c->out[0]), i == 2 ? c->in[0].data : y,
                  i == 2 ? c->in[1].data : NULL, c->in[i].data, c->in[i + 1].data, y);
}

static oh_status derive_weighted_sum(oh_grad *g) {
    if (oh_node_int(g->node, "grad_on_w", 0))
        return oh_fail(g->err, OH_INVALID,
                       "--train cannot train the weights of a sum (grad_on_w); give the net with "
                       "its backward pass");
    oh_node *node = oh_grad_emit(g, "WeightedSumGradient(G0 I*) -> D0");
    for (int i = 2; i < g->node->input_count; i += 2)
        oh_node_add_output(g->graph, node, oh_grad_of_input(g, i));
    return OH_OK;
}

/* The outputs are the tensors' gradients and then, with grad_on_w, the weights'. */
static oh_status weighted_sum_gradient_plan(oh_call *c) {
    const int pairs = c->in_count / 2,
              outputs = oh_node_int(c->node, "grad_on_w", 0) ? 2 * pairs : pairs;
    if (c->in_count % 2 == 0 || c->out_count != outputs)
        return oh_plan_fail(c, "it needs dY and pairs of a tensor and a weight, and %d outputs",
                            outputs);
    for (int i = 0; i < c->in_count; i++) {
        const bool weight = i && i % 2 == 0;
        OH_TRY(oh_expect_float(c, i, "each input"));
        OH_TRY(oh_expect_count(c, i, weight ? "each weight" : "each tensor",
                               weight ? 1 : oh_tensor_count(&c->in[0])));
    }
    for (int i = 0; i < outputs; i++) oh_plan_like(c, i, i < pairs ? 0 : 2 * (i - pairs) + 2);
    return OH_OK;
}

static void weighted_sum_gradient_run(oh_call *c) {
    const int pairs = c->in_count / 2;
    const oh_tensor *dy = &c->in[0], weight = {.shape = OH_SCALAR};
    for (int i = pairs; i < c->out_count; i++) {
        const oh_tensor x = {dy->dtype, dy->shape, c->in[2 * (i - pairs) + 1].data};
        oh_run_binary_gradient(c, BINARY_MUL, &x, &weight, true, dy, 1, &c->out[i]);
    }
    for (int i = pairs - 1; i >= 0; i--) /* output 0 may overwrite dY */
        OH_LAUNCH(c, weighted_pair, oh_tensor_count(&c->out[i]), .p = dy->data,
                  .p_weight = c->in[2 * i + 2].data, .y = c->out[i].data);
}

static const oh_case weighted_sum_cases[] = {
    {"three", .in = {"2 = 1 2", "1 = 2", "2 = 3 4", "1 = -1", "2 = 1 1", "1 = 10"},
     .out = {"2 = 9 10"}},
};

const oh_op oh_op_weighted_sum = {
    .name = "WeightedSum",
    .doc = "X0 w0 + X1 w1 + ...: plain SGD and weight decay.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, OH_MANY),
    OH_OUTPUTS(1, 1),
    .args = "grad_on_w",
    .in_place = "0:0",
    .flags = OH_OP_FLOAT32,
    .buffer_inputs = 0xaaaaaaaa,
    .plan = weighted_sum_plan,
    .run = weighted_sum_run,
    .derive = derive_weighted_sum,
    OH_CASES(weighted_sum_cases),
};

static const oh_case weighted_sum_gradient_cases[] = {
    {"with the weights'", "grad_on_w=1",
     .in = {"2 = 1 10", "2 = 1 2", "1 = 2", "2 = 3 4", "1 = -1"},
     .out = {"2 = 2 20", "2 = -1 -10", "1 = 21", "1 = 43"}},
};

const oh_op oh_op_weighted_sum_gradient = {
    .name = "WeightedSumGradient",
    .doc = "dY times each weight.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(3, OH_MANY),
    OH_OUTPUTS(1, OH_MANY),
    .args = "grad_on_w",
    .in_place = "0:0",
    .flags = OH_OP_FLOAT32,
    .plan = weighted_sum_gradient_plan,
    .run = weighted_sum_gradient_run,
    OH_CASES(weighted_sum_gradient_cases),
};
