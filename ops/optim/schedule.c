/* The iteration counter and the learning rate. */
#include "harness/op/launch.h"
#include "harness/op/plan.h"

static oh_status mutex_plan(oh_call *c) {
    oh_plan_output(c, 0, OH_OPAQUE, OH_SCALAR);
    return OH_OK;
}

const oh_op oh_op_create_mutex = {
    .name = "CreateMutex",
    .doc = "A lock, which takes no device memory.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(0, 0),
    OH_OUTPUTS(1, 1),
    .plan = mutex_plan,
    .gradient = OH_NO_GRADIENT,
};

/* The counter is the last input. Without one, the first call gives 1. */
static oh_status iter_plan(oh_call *c) {
    const int counter = (int)oh_max(c->in_count - 1, 0);
    oh_plan_output(c, 0, OH_I64, oh_is_set(&c->in[counter]) ? c->in[counter].shape : OH_SHAPE(1));
    oh_plan_on_host(c, 0);
    if (!oh_is_set(&c->in[counter])) return OH_OK;
    OH_TRY(oh_expect_dtype(c, counter, "the counter", OH_I64));
    return oh_expect_count(c, counter, "the counter", 1);
}

static void iter_run(oh_call *c) {
    const uint64_t *counter = c->in[oh_max(c->in_count - 1, 0)].data;
    *(uint64_t *)c->out[0].data = (counter ? *counter : 0) + 1;
}

static const oh_case iter_cases[] = {
    {"counts", .in = {"1:int64 = 4"}, .out = {"1:int64 = 5"}, .names = "it -> it"},
};

const oh_op oh_op_iter = {
    .name = "Iter",
    .doc = "Adds 1 to a counter on the host.",
    .dialects = OH_IN_BOTH,
    OH_INPUTS(0, 1),
    OH_OUTPUTS(1, 1),
    .in_place = "0:0",
    .flags = OH_OP_HOST_CODE | OH_OP_UNSET_INPUTS | OH_OP_OPTIMIZER,
    .state_inputs = 1,
    .plan = iter_plan,
    .run = iter_run,
    OH_CASES(iter_cases),
};

const oh_op oh_op_atomic_iter = {
    .name = "AtomicIter",
    .doc = "Iter under a lock.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .in_place = "1:0",
    .flags = OH_OP_HOST_CODE | OH_OP_UNSET_INPUTS | OH_OP_OPTIMIZER,
    .state_inputs = 3,
    .plan = iter_plan,
    .run = iter_run,
};

#define POLICIES "fixed step exp inv poly linearWarmup constantWarmup alter gate hill slope"

static oh_status rate_plan(oh_call *c) {
    const char *policy = oh_node_string(c->node, "policy", "fixed");
    if (!oh_has_word(POLICIES, policy))
        return oh_plan_fail(c, "policy '%s' is not one of: " POLICIES, policy);
    OH_TRY(oh_expect_dtype(c, 0, "the iteration", OH_I64));
    oh_plan_output(c, 0, OH_F32, OH_SCALAR);
    return oh_expect_count(c, 0, "the iteration", 1);
}

static double alternating_factor(const oh_node *node, double iteration) {
    const double on = oh_node_float(node, "active_period", 1),
                 off = oh_node_float(node, "inactive_period", 1);
    const double phase = fmod(iteration, on + off);
    return oh_node_int(node, "active_first", 1) ? phase < on : phase >= off;
}

static double gate_factor(const oh_node *node, double iteration) {
    const bool before = iteration < oh_node_float(node, "num_iter", 0);
    return oh_node_float(node, before ? "multiplier_1" : "multiplier_2", 1);
}

static double slope_factor(const oh_node *node, double iteration) {
    const double first = oh_node_float(node, "multiplier_1", 0),
                 second = oh_node_float(node, "multiplier_2", 0);
    const double from = oh_node_float(node, "num_iter_1", 0),
                 to = oh_node_float(node, "num_iter_2", 0);
    if (iteration < from) return first;
    return fmax(second, first + (second - first) * (iteration - from) / (to - from));
}

static double rate_factor(const oh_node *node, double iteration) {
    const char *policy = oh_node_string(node, "policy", "fixed");
    const double gamma = oh_node_float(node, "gamma", 0), power = oh_node_float(node, "power", 0);
    const double warm_up = oh_node_float(node, "num_iter", 0);
    const double start = oh_node_float(node, "start_multiplier", 0);
    if (oh_equal(policy, "step"))
        return pow(gamma, floor(iteration / oh_node_float(node, "stepsize", 1)));
    if (oh_equal(policy, "exp")) return pow(gamma, iteration);
    if (oh_equal(policy, "inv")) return pow(1 + gamma * iteration, -power);
    if (oh_equal(policy, "poly"))
        return pow(1 - iteration / oh_node_float(node, "max_iter", 1), power);
    if (oh_equal(policy, "alter")) return alternating_factor(node, iteration);
    if (oh_equal(policy, "gate")) return gate_factor(node, iteration);
    if (oh_equal(policy, "slope")) return slope_factor(node, iteration);
    if (oh_equal(policy, "hill") && iteration >= warm_up)
        return fmax(oh_node_float(node, "end_multiplier", 0),
                    pow(1 + gamma * (iteration - warm_up), -power));
    if (oh_equal(policy, "fixed") || iteration >= warm_up) return 1;
    return oh_equal(policy, "constantWarmup") ? oh_node_float(node, "multiplier", 0.5f)
                                              : start + (1 - start) * iteration / warm_up;
}

static void rate_run(oh_call *c) {
    const double iteration = (double)*(const int64_t *)c->in[0].data;
    *(float *)c->out[0].data =
        (float)(oh_node_float(c->node, "base_lr", 0) * rate_factor(c->node, iteration));
}

static const oh_case rate_cases[] = {
    {"steps", "base_lr=0.1 policy=step stepsize=10 gamma=0.5", .in = {"1:int64 = 25"},
     .out = {"scalar = 0.025"}},
    {"inverse", "base_lr=1.0 policy=inv gamma=1.0 power=2.0", .in = {"1:int64 = 3"},
     .out = {"scalar = 0.0625"}},
    {"resting", "base_lr=1.0 policy=alter active_period=2 inactive_period=3", .in = {"1:int64 = 7"},
     .out = {"scalar = 0"}},
    {"past the gate", "base_lr=1.0 policy=gate num_iter=5 multiplier_2=0.5", .in = {"1:int64 = 5"},
     .out = {"scalar = 0.5"}},
    {"past the hill", "base_lr=1.0 policy=hill num_iter=5 gamma=1.0 power=2.0",
     .in = {"1:int64 = 8"}, .out = {"scalar = 0.0625"}},
    {"on the slope", "base_lr=1.0 policy=slope num_iter_1=2 num_iter_2=6 multiplier_1=1.0",
     .in = {"1:int64 = 3"}, .out = {"scalar = 0.75"}},
    {"unknown policy", "policy=wild", .in = {"1:int64"}, .fails = "is not one of"},
};

const oh_op oh_op_learning_rate = {
    .name = "LearningRate",
    .doc = "The rate of an iteration.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .args = "base_lr policy gamma stepsize power max_iter num_iter start_multiplier multiplier "
            "end_multiplier multiplier_1 multiplier_2 num_iter_1 num_iter_2 active_first "
            "active_period inactive_period",
    .flags = OH_OP_HOST_CODE | OH_OP_OPTIMIZER,
    .state_inputs = 1,
    .plan = rate_plan,
    .run = rate_run,
    OH_CASES(rate_cases),
};
