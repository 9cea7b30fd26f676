/* The same values under another name or in another place. */
#include "ops/tensor/common.h"

static oh_status copy_plan(oh_call *c) {
    oh_plan_copy(c, 0, 0, c->in[0].shape);
    return OH_OK;
}

static oh_status copy_to_host_plan(oh_call *c) {
    oh_plan_copy(c, 0, 0, c->in[0].shape);
    oh_plan_on_host(c, 0);
    return OH_OK;
}

static oh_status alias_plan(oh_call *c) {
    oh_plan_view(c, 0, 0, c->in[0].shape);
    return OH_OK;
}

static oh_status contiguous_plan(oh_call *c) {
    return c->in[0].strided ? copy_plan(c) : alias_plan(c);
}

static const oh_case same_cases[] = {
    {"keeps the values", .in = {"3 = 1 -2 0.5"}, .out = {"3 = 1 -2 0.5"}},
    {"keeps the type", .in = {"2:int32 = 4 5"}, .out = {"2:int32 = 4 5"}},
    {"any shape", .in = {"$nx$d"}, .out = {"$nx$d"}, .vary = "n=0..4 d=1..30"},
};

#define SAME_VALUES(id, type, dialect, plan_function, sentence, ...)                               \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = dialect,                                                                       \
        OH_INPUTS(1, 1),                                                                           \
        OH_OUTPUTS(1, 1),                                                                          \
        .plan = plan_function,                                                                     \
        OH_CASES(same_cases),                                                                      \
        __VA_ARGS__,                                                                               \
    }

SAME_VALUES(copy, "Copy", OH_IN_CAFFE2, copy_plan, "A copy, which may come from another GPU.",
            .gradient = "CopyOnDeviceLike(G0 I0) -> D0");
SAME_VALUES(copy_cpu_to_gpu, "CopyCPUToGPU", OH_IN_CAFFE2, copy_plan,
            "A copy of a host tensor on the GPU.", .gradient = "CopyGPUToCPU(G0) -> D0");
SAME_VALUES(copy_gpu_to_cpu, "CopyGPUToCPU", OH_IN_CAFFE2, copy_to_host_plan,
            "A copy of a GPU tensor on the host.", .gradient = "CopyCPUToGPU(G0) -> D0");
SAME_VALUES(copy_from_cpu_input, "CopyFromCPUInput", OH_IN_CAFFE2, copy_plan,
            "A copy of a host tensor on the operator's device.",
            .gradient = "EnsureCPUOutput(G0) -> D0");
SAME_VALUES(ensure_cpu_output, "EnsureCPUOutput", OH_IN_CAFFE2, copy_to_host_plan,
            "A copy on the host, from any device.", .gradient = "CopyFromCPUInput(G0) -> D0");
SAME_VALUES(ensure_dense, "EnsureDense", OH_IN_CAFFE2, copy_plan,
            "The input, marked as having a dense gradient.", .in_place = "0:0",
            .derive = oh_derive_unchanged);
SAME_VALUES(stop_gradient, "StopGradient", OH_IN_CAFFE2, copy_plan,
            "The input, through which no gradient flows back.", .in_place = "0:0",
            .gradient = OH_NO_GRADIENT);
SAME_VALUES(alias, "Alias", OH_IN_CAFFE2, alias_plan, "A second name for the input's memory.",
            .derive = oh_derive_unchanged);
SAME_VALUES(identity, "Identity", OH_IN_ONNX, alias_plan, "A second name for the input's memory.",
            .derive = oh_derive_unchanged);
SAME_VALUES(contiguous, "Contiguous", OH_IN_ONNX, contiguous_plan,
            "PyTorch's contiguous(): a copy only if the input is a strided view.",
            .derive = oh_derive_unchanged);

static const oh_case copy_on_device_like_cases[] = {
    {"copies the first input", .in = {"2 = 1 2", "5"}, .out = {"2 = 1 2"}},
};

const oh_op oh_op_copy_on_device_like = {
    .name = "CopyOnDeviceLike",
    .doc = "A copy of the first input, for the device of the second.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, 2),
    OH_OUTPUTS(1, 1),
    .plan = copy_plan,
    .gradient = "CopyOnDeviceLike(G0 I0) -> D0",
    OH_CASES(copy_on_device_like_cases),
};

static oh_status free_plan(oh_call *c) {
    if (c->in_count != c->out_count)
        return oh_plan_fail(c, "it has %d inputs and %d outputs, but they must be the same blobs",
                            c->in_count, c->out_count);
    for (int i = 0; i < c->out_count; i++) {
        if (c->node->inputs[i] != c->node->outputs[i])
            return oh_plan_fail(c, "it works in place, so output %d must have its input's name", i);
        oh_plan_free(c, i);
    }
    return OH_OK;
}

static const oh_case free_cases[] = {
    {"in place", .in = {"3x2"}, .out = {"?"}, .names = "x -> x"},
    {"under a new name", .in = {"3x2"}, .fails = "in place"},
};

const oh_op oh_op_free = {
    .name = "Free",
    .doc = "Gives the blobs' memory back.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, OH_MANY),
    OH_OUTPUTS(1, OH_MANY),
    .in_place = "any",
    .flags = OH_OP_SHAPE_ONLY | OH_OP_UNSET_INPUTS,
    .plan = free_plan,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(free_cases),
};
