/* Random tensors. They follow the run's seed, so no framework's own numbers come out. */
#include "ops/tensor/fill.h"
#include "ops/tensor/random_kernels.h"

void oh_run_uniform(oh_call *c, const oh_tensor *to, uint64_t seed, double low, double high) {
    OH_LAUNCH_COSTLY(c, tensor_uniform, oh_tensor_count(to), 8, .y = to->data, .dtype = to->dtype,
                     .seed = seed, .low = low, .high = high);
}

static void run_normal(oh_call *c, float mean, float deviation) {
    const oh_tensor *y = &c->out[0];
    OH_LAUNCH_COSTLY(c, tensor_normal, oh_tensor_count(y), 40, .y = y->data, .dtype = y->dtype,
                     .seed = oh_call_seed(c), .mean = mean, .deviation = deviation);
}

/* Caffe2's random fills have one type each, whatever `dtype` says. */
static oh_status plan_fill(oh_call *c, oh_dtype dtype, int least_rank) {
    oh_shape shape;
    OH_TRY(oh_fill_shape(c, &shape));
    if (shape.rank < least_rank)
        return oh_plan_fail(c, "the shape must have rank %d or more, but is %s", least_rank,
                            oh_shape_text(&shape).text);
    oh_plan_output(c, 0, dtype, shape);
    return OH_OK;
}

static oh_status plan_uniform(oh_call *c, oh_dtype dtype) {
    if (c->in_count > 1) {
        for (int i = 1; i <= 2; i++) {
            OH_TRY(oh_expect_count(c, i, "each bound", 1));
            OH_TRY(oh_expect_dtype(c, i, "each bound", dtype));
        }
    }
    const float low = oh_node_float(c->node, "min", 0), high = oh_node_float(c->node, "max", 1);
    if (!(low <= high)) return oh_plan_fail(c, "min (%g) must not exceed max (%g)", low, high);
    return plan_fill(c, dtype, 0);
}

static oh_status uniform_fill_plan(oh_call *c) {
    return plan_uniform(c, OH_F32);
}

static oh_status uniform_int_fill_plan(oh_call *c) {
    return plan_uniform(c, OH_I32);
}

static double uniform_bound(const oh_call *c, const char *name, int fallback) {
    if (c->out[0].dtype == OH_I32) return (double)oh_node_int(c->node, name, fallback);
    return oh_node_float(c->node, name, (float)fallback);
}

static void uniform_fill_run(oh_call *c) {
    const oh_tensor *y = &c->out[0];
    OH_LAUNCH_COSTLY(c, tensor_uniform, oh_tensor_count(y), 8, .low_at = c->in[1].data,
                     .high_at = c->in[2].data, .y = y->data, .dtype = y->dtype,
                     .seed = oh_call_seed(c), .low = uniform_bound(c, "min", 0),
                     .high = uniform_bound(c, "max", 1));
}

static oh_status gaussian_fill_plan(oh_call *c) {
    return plan_fill(c, OH_F32, 0);
}

static void gaussian_fill_run(oh_call *c) {
    run_normal(c, oh_node_float(c->node, "mean", 0), oh_node_float(c->node, "std", 1));
}

static oh_status xavier_fill_plan(oh_call *c) {
    return plan_fill(c, OH_F32, 1);
}

/* The elements of a weight for each position along `axis`. */
static double fan(const oh_tensor *weight, int axis) {
    return fmax((double)oh_tensor_count(weight), 1) / fmax((double)weight->shape.dim[axis], 1);
}

static void xavier_fill_run(oh_call *c) {
    const double bound = sqrt(3 / fan(&c->out[0], 0));
    oh_run_uniform(c, &c->out[0], oh_call_seed(c), -bound, bound);
}

static oh_status msra_fill_plan(oh_call *c) {
    return plan_fill(c, OH_F32, 2);
}

static void msra_fill_run(oh_call *c) {
    run_normal(c, 0, (float)sqrt(2 / fan(&c->out[0], 1)));
}

static const oh_case uniform_fill_cases[] = {
    {"any shape", "shape=[$n,$d] min=-1.0 max=2.0", .out = {"$nx$d"}, .vary = "n=0..3 d=1..9"},
    {"bounds from inputs", .in = {"2", "scalar = 3", "scalar = 3"}, .out = {"2 = 3 3"}},
    {"crossed bounds", "shape=[2] min=2.0 max=1.0", .fails = "must not exceed"},
};
static const oh_case uniform_int_fill_cases[] = {
    {"any shape", "shape=[$n] min=0 max=9", .out = {"$n:int32"}, .vary = "n=0..9"},
    {"both ends count", "shape=[3] min=-4 max=-4", .out = {"3:int32 = -4 -4 -4"}},
};
static const oh_case gaussian_fill_cases[] = {
    {"any shape", "shape=[$n,$d] std=0.01", .out = {"$nx$d"}, .vary = "n=0..3 d=1..9"},
    {"no spread", "shape=[2] mean=3.0 std=0.0", .out = {"2 = 3 3"}},
};
static const oh_case xavier_fill_cases[] = {
    {"any shape", "shape=[$n,$d]", .out = {"$nx$d"}, .vary = "n=0..3 d=1..9"},
    {"a scalar", .fails = "rank 1 or more"},
};
static const oh_case msra_fill_cases[] = {
    {"any shape", "shape=[$n,$d,3,3]", .out = {"$nx$dx3x3"}, .vary = "n=1..3 d=0..3"},
    {"a vector", "shape=[4]", .fails = "rank 2 or more"},
};

#define RANDOM_FILL(id, type, most_inputs, more_args, run_function, sentence)                      \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = OH_IN_CAFFE2,                                                                  \
        OH_INPUTS(0, most_inputs),                                                                 \
        OH_OUTPUTS(1, 1),                                                                          \
        .args = OH_FILL_ARGS more_args,                                                            \
        .in_place = "0:0",                                                                         \
        .flags = OH_OP_RANDOM,                                                                     \
        .plan = id##_plan,                                                                         \
        .run = run_function,                                                                       \
        .gradient = OH_NO_GRADIENT,                                                                \
        OH_CASES(id##_cases),                                                                      \
    }

RANDOM_FILL(uniform_fill, "UniformFill", 3, " min max", uniform_fill_run,
            "Uniform floats between min and max.");
RANDOM_FILL(uniform_int_fill, "UniformIntFill", 3, " min max", uniform_fill_run,
            "Uniform integers from min to max, inclusive.");
RANDOM_FILL(gaussian_fill, "GaussianFill", 1, " mean std", gaussian_fill_run,
            "Normally distributed floats.");
/* Detectron passes `std` to whichever fill its config names; these two do not read it. */
RANDOM_FILL(xavier_fill, "XavierFill", 1, " std", xavier_fill_run,
            "Uniform weights with a variance of 1 / fan-in.");
RANDOM_FILL(msra_fill, "MSRAFill", 1, " std", msra_fill_run,
            "Normal weights with a variance of 2 / fan-out.");

static oh_status onnx_random_plan(oh_call *c) {
    const bool like = oh_is_set(&c->in[0]);
    oh_dtype dtype;
    oh_shape shape = like ? c->in[0].shape : OH_SCALAR;
    OH_TRY(oh_read_dtype(c, "dtype", like ? c->in[0].dtype : OH_F32, &dtype));
    if (!oh_dtype_is_float(dtype))
        return oh_plan_fail(c, "dtype must be a float type, but is %s", oh_dtype_name(dtype));
    if (!like) {
        oh_int_list dims;
        OH_TRY(oh_need_int_list(c, OH_NO_INPUT, "shape", OH_MAX_RANK, &dims));
        OH_TRY(oh_append_dims(c, &shape, dims.item, dims.count));
    }
    oh_plan_output(c, 0, dtype, shape);
    return OH_OK;
}

static void random_uniform_run(oh_call *c) {
    oh_run_uniform(c, &c->out[0], oh_call_seed(c), oh_node_float(c->node, "low", 0),
                   oh_node_float(c->node, "high", 1));
}

static void random_normal_run(oh_call *c) {
    run_normal(c, oh_node_float(c->node, "mean", 0), oh_node_float(c->node, "scale", 1));
}

static const oh_case random_uniform_cases[] = {
    {"any shape", "shape=[$n,$d]", .out = {"$nx$d"}, .vary = "n=0..3 d=1..9"},
    {"no spread", "shape=[2] low=3.0 high=3.0", .out = {"2 = 3 3"}},
    {"no shape", .fails = "shape is missing"},
};
static const oh_case random_normal_cases[] = {
    {"any shape", "shape=[$n,$d]", .out = {"$nx$d"}, .vary = "n=0..3 d=1..9"},
    {"no spread", "shape=[2] mean=3.0 scale=0.0", .out = {"2 = 3 3"}},
};
static const oh_case random_like_cases[] = {
    {"any shape", .in = {"$nx$d"}, .out = {"$nx$d"}, .vary = "n=0..3 d=1..9"},
    {"another type", "dtype=1", {"3:int64"}, {"3"}},
    {"integers", .in = {"3:int64"}, .fails = "must be a float type"},
};

#define ONNX_RANDOM(id, type, inputs, more_args, run_function, table, sentence)                    \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = OH_IN_ONNX,                                                                    \
        OH_INPUTS(inputs, inputs),                                                                 \
        OH_OUTPUTS(1, 1),                                                                          \
        .args = "dtype seed " more_args,                                                           \
        .flags = OH_OP_RANDOM | OH_OP_SHAPE_ONLY,                                                  \
        .plan = onnx_random_plan,                                                                  \
        .run = run_function,                                                                       \
        .gradient = OH_NO_GRADIENT,                                                                \
        OH_CASES(table),                                                                           \
    }

ONNX_RANDOM(random_uniform, "RandomUniform", 0, "low high shape", random_uniform_run,
            random_uniform_cases, "Uniform floats between low and high.");
ONNX_RANDOM(random_uniform_like, "RandomUniformLike", 1, "low high", random_uniform_run,
            random_like_cases, "Uniform floats in the input's shape.");
ONNX_RANDOM(random_normal, "RandomNormal", 0, "mean scale shape", random_normal_run,
            random_normal_cases, "Normally distributed floats.");
ONNX_RANDOM(random_normal_like, "RandomNormalLike", 1, "mean scale", random_normal_run,
            random_like_cases, "Normally distributed floats in the input's shape.");

static oh_status bernoulli_plan(oh_call *c) {
    oh_dtype dtype;
    OH_TRY(oh_expect_float(c, 0, "the probabilities"));
    OH_TRY(oh_read_dtype(c, "dtype", c->in[0].dtype, &dtype));
    oh_plan_output(c, 0, dtype, c->in[0].shape);
    return OH_OK;
}

static void bernoulli_run(oh_call *c) {
    const oh_tensor *y = &c->out[0];
    OH_LAUNCH_COSTLY(c, tensor_bernoulli, oh_tensor_count(y), 8, .chance = c->in[0].data,
                     .y = y->data, .chance_type = c->in[0].dtype, .dtype = y->dtype,
                     .seed = oh_call_seed(c));
}

static const oh_case bernoulli_cases[] = {
    {"certain outcomes", "dtype=9", {"3 = 1 0 1"}, {"3:bool = 1 0 1"}},
    {"any shape", .in = {"$nx$d ~ 0 1"}, .out = {"$nx$d"}, .vary = "n=0..3 d=1..9"},
};

const oh_op oh_op_bernoulli = {
    .name = "Bernoulli",
    .doc = "1 with the input's probability, else 0.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(1, 1),
    OH_OUTPUTS(1, 1),
    .args = "dtype seed",
    .flags = OH_OP_RANDOM,
    .plan = bernoulli_plan,
    .run = bernoulli_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(bernoulli_cases),
};
