/* What a plug-in's operator can ask of its call. */
#include "harness/include/ophunt/plugin.h"
#include "harness/op/plan.h"
#include "harness/op/plugin.h"

_Static_assert(OPHUNT_MAX_RANK == OH_MAX_RANK, "a plug-in's tensors hold ours");

struct ophunt_call {
    oh_call *call;
    bool plans, gave_reason;
};

static int32_t public_type(oh_dtype dtype) {
    enum { LAST_ONNX_TYPE = 32 };
    for (int32_t type = 1; type <= LAST_ONNX_TYPE && dtype != OH_UNSET; type++)
        if (oh_dtype_from_onnx(type) == dtype) return type;
    return OPHUNT_ABSENT;
}

static ophunt_tensor public_tensor(const oh_tensor *tensors, int count, int index) {
    if (index < 0 || index >= count) return (ophunt_tensor){0};
    const oh_tensor *own = &tensors[index];
    ophunt_tensor tensor = {.type = public_type(own->dtype),
                            .rank = own->shape.rank,
                            .count = oh_tensor_count(own),
                            .data = own->data};
    memcpy(tensor.dim, own->shape.dim, sizeof tensor.dim);
    return tensor;
}

static ophunt_tensor input(const ophunt_call *call, int index) {
    return public_tensor(call->call->in, call->call->in_count, index);
}

static ophunt_tensor output(const ophunt_call *call, int index) {
    return public_tensor(call->call->out, call->call->out_count, index);
}

static int64_t int_argument(const ophunt_call *call, const char *name, int64_t fallback) {
    return oh_node_int(call->call->node, name, fallback);
}

static float float_argument(const ophunt_call *call, const char *name, float fallback) {
    return oh_node_float(call->call->node, name, fallback);
}

static const char *string_argument(const ophunt_call *call, const char *name,
                                   const char *fallback) {
    return oh_node_string(call->call->node, name, fallback);
}

static int fail(ophunt_call *call, const char *reason) {
    oh_error_set(call->call->err, "%s", reason ? reason : "its plug-in refuses it");
    call->gave_reason = true;
    return 1;
}

static int plan_output(ophunt_call *call, int index, const ophunt_tensor *like) {
    const oh_dtype dtype = oh_dtype_from_onnx(like->type);
    if (!call->plans || index < 0 || dtype == OH_UNSET || like->rank < 0 ||
        like->rank > OH_MAX_RANK)
        return fail(
            call,
            "its plug-in plans an output outside `plan`, or one without a valid type and rank");
    oh_shape shape = {.rank = like->rank};
    memcpy(shape.dim, like->dim, like->rank * sizeof *shape.dim);
    oh_plan_output(call->call, index, dtype, shape);
    return 0;
}

static int plan_scratch(ophunt_call *call, int64_t bytes) {
    if (!call->plans || bytes < 0 || call->call->scratch_count == OH_MAX_SCRATCH)
        return fail(call,
                    "its plug-in plans scratch outside `plan`, too often, or of a negative size");
    oh_plan_scratch(call->call, OH_SCRATCH_PRIVATE, bytes);
    return 0;
}

static const ophunt_api api = {.input = input,
                               .output = output,
                               .int_argument = int_argument,
                               .float_argument = float_argument,
                               .string_argument = string_argument,
                               .plan_output = plan_output,
                               .plan_scratch = plan_scratch,
                               .fail = fail};

static const ophunt_operator *definition_of(const oh_call *c) {
    return ((const oh_plugin_op *)c->node->op)->definition;
}

static oh_status status_of(const ophunt_call *call, int result) {
    if (call->gave_reason) return OH_INVALID;
    return result ? oh_fail(call->call->err, OH_INVALID, "its plug-in returned %d", result) : OH_OK;
}

oh_status oh_plugin_plan(oh_call *c) {
    ophunt_call call = {.call = c, .plans = true};
    OH_TRY(status_of(&call, definition_of(c)->plan(&api, &call)));
    for (int i = 0; i < c->out_count; i++)
        if (oh_wants_output(c, i) && !oh_is_set(&c->out[i]))
            return oh_plan_fail(c, "its plug-in does not plan output %d", i);
    return OH_OK;
}

void oh_plugin_run(oh_call *c) {
    ophunt_call call = {.call = c};
    if (definition_of(c)->run)
        c->status = status_of(&call, definition_of(c)->run(&api, &call));
    else
        c->status = oh_fail(c->err, OH_UNSUPPORTED,
                            "its plug-in has no kernel; leave out --cpu and --gpu to predict");
}
