/* Facts about a tensor's shape, as tensors. PyTorch has them as Python numbers, on the host. */
#include "ops/tensor/common.h"

static oh_status plan_fact(oh_call *c, oh_dtype dtype, oh_shape shape, const int64_t *values) {
    oh_plan_known_ints(c, 0, dtype, shape, values);
    if (oh_is_onnx(c)) oh_plan_on_host(c, 0);
    return OH_OK;
}

static int clamped_axis(int64_t axis, int rank) {
    return (int)oh_max(0, oh_min(axis < 0 ? axis + rank : axis, rank));
}

static oh_status shape_plan(oh_call *c) {
    const oh_shape *x = &c->in[0].shape;
    oh_int_list picked;
    OH_TRY(oh_read_int_list(c, OH_NO_INPUT, "axes", OH_MAX_RANK, &picked));
    for (int i = 0; i < picked.count; i++) {
        int axis;
        OH_TRY(oh_plan_axis(c, picked.item[i], x->rank, &axis));
        picked.item[i] = x->dim[axis];
    }
    if (picked.count) return plan_fact(c, OH_I64, OH_SHAPE(picked.count), picked.item);
    const int start = clamped_axis(oh_node_int(c->node, "start", 0), x->rank);
    const int end = clamped_axis(oh_node_int(c->node, "end", x->rank), x->rank);
    return plan_fact(c, OH_I64, OH_SHAPE(oh_max(end - start, 0)), x->dim + start);
}

static oh_status size_plan(oh_call *c) {
    const int64_t count = oh_tensor_count(&c->in[0]);
    return plan_fact(c, OH_I64, OH_SCALAR, &count);
}

static oh_status is_empty_plan(oh_call *c) {
    const int64_t empty = oh_tensor_count(&c->in[0]) == 0;
    return plan_fact(c, OH_BOOL, OH_SCALAR, &empty);
}

static const oh_case shape_cases[] = {
    {"any shape", .in = {"$nx$d"}, .out = {"2:int64 = $n $d"}, .vary = "n=0..4 d=1..9"},
    {"a scalar", .in = {"scalar"}, .out = {"0:int64"}},
    {"chosen axes", "axes=[2,0]", {"2x3x4"}, {"2:int64 = 4 2"}},
    {"a clamped range", "start=-2 end=9", {"2x3x4"}, {"2:int64 = 3 4"}, .opset = 15},
    {"past the rank", "axes=[2]", {"2x3"}, .fails = "axis 2"},
};
static const oh_case size_cases[] = {
    {"a matrix", .in = {"2x3"}, .out = {"scalar:int64 = 6"}},
};
static const oh_case is_empty_cases[] = {
    {"empty", .in = {"0x4"}, .out = {"scalar:bool = 1"}},
    {"a scalar", .in = {"scalar"}, .out = {"scalar:bool = 0"}},
};

#define MEASURE(id, type, dialect, arguments, sentence)                                            \
    const oh_op oh_op_##id = {                                                                     \
        .name = type,                                                                              \
        .doc = sentence,                                                                           \
        .dialects = dialect,                                                                       \
        OH_INPUTS(1, 1),                                                                           \
        OH_OUTPUTS(1, 1),                                                                          \
        .args = arguments,                                                                         \
        .flags = OH_OP_SHAPE_ONLY,                                                                 \
        .plan = id##_plan,                                                                         \
        .gradient = OH_NO_GRADIENT,                                                                \
        OH_CASES(id##_cases),                                                                      \
    }

MEASURE(shape, "Shape", OH_IN_BOTH, "axes start end", "The input's dimensions.");
MEASURE(size, "Size", OH_IN_BOTH, NULL, "The number of elements.");
MEASURE(is_empty, "IsEmpty", OH_IN_CAFFE2, NULL, "Whether the input has no elements.");
