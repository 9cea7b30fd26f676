/* Small tensors that follow from shapes and constants are computed while planning, by the
 * operators' own CPU kernels, because later shapes may depend on them. */
#include "harness/device/devices.h"
#include "harness/op/launch.h"
#include "harness/run/state.h"

enum { MOST_KNOWN_FLOATS = 16 }; /* enough for scales and regions of interest */

bool oh_is_small(const oh_tensor *tensor) {
    if (tensor->dtype == OH_OPAQUE || oh_dtype_is_narrow(tensor->dtype)) return false;
    return oh_tensor_count(tensor) <=
           (oh_dtype_is_float(tensor->dtype) ? MOST_KNOWN_FLOATS : OH_MAX_KNOWN);
}

static void *room_for(oh_call *c, const oh_tensor *tensor) {
    return oh_arena_alloc(c->arena, (size_t)oh_tensor_bytes(tensor) + 1, 1);
}

static bool is_computed(const oh_call *c, int index) {
    return oh_is_set(&c->out[index]) && c->out_plan[index].origin == OH_COMPUTED &&
           !c->out_plan[index].values;
}

static oh_status fold_derived(oh_call *c, int index) {
    oh_tensor *out = &c->out[index];
    const oh_output_plan *plan = &c->out_plan[index];
    if (plan->values) {
        if (!oh_constant_has_values(plan->values)) return OH_OK;
        void *values = room_for(c, out);
        out->known = values;
        return oh_constant_read(plan->values, values, c->err);
    }
    const oh_tensor *in = &c->in[plan->input];
    if (!in->known || (plan->origin == OH_VIEW_OF && in->strided)) return OH_OK;
    void *values = room_for(c, out);
    const char *from = (const char *)in->known + plan->offset * oh_dtype_bytes(in->dtype);
    if (out->strided)
        oh_run_pack(c, values, from, out->dtype, &out->shape, out->stride);
    else
        oh_run_copy(c, values, from, oh_tensor_bytes(out), OH_WITHIN_DEVICE);
    out->known = values;
    return c->status;
}

static bool can_compute(const oh_call *c) {
    const oh_op *op = c->node->op;
    if (!op || !op->run || (op->flags & (OH_OP_RANDOM | OH_OP_READS_DATA))) return false;
    bool any = false;
    for (int i = 0; i < c->out_count; i++) {
        if (!is_computed(c, i)) continue;
        /* Real values might not fit a size from --input. */
        if (!oh_is_small(&c->out[i]) || c->given[i]) return false;
        if ((op->flags & OH_OP_FLOAT32) && oh_dtype_is_float(c->out[i].dtype) &&
            c->out[i].dtype != OH_F32)
            return false;
        any = true;
    }
    for (int i = 0; i < c->in_count; i++) {
        const oh_tensor *in = &c->in[i];
        if (!oh_is_set(in) || !oh_reads_values(c->node, i)) continue;
        if (!in->known) return false;
        if ((op->flags & OH_OP_FLOAT32) && oh_dtype_is_float(in->dtype) && in->dtype != OH_F32)
            return false;
    }
    return any && !c->workspace_bytes;
}

static oh_status compute(oh_call *c) {
    oh_call host = *c;
    host.in = oh_arena_copy(c->arena, c->in, ((size_t)c->in_count + 8) * sizeof *c->in);
    for (int i = 0; i < c->in_count; i++) {
        oh_tensor *in = &host.in[i];
        in->strided = false;
        /* A copy, as some kernels update an input. */
        if (in->known && oh_tensor_count(in))
            in->data = oh_arena_copy(c->arena, in->known, (size_t)oh_tensor_bytes(in));
    }
    for (int i = 0; i < c->out_count; i++) {
        if (!is_computed(c, i) || !oh_tensor_count(&c->out[i])) continue;
        c->out[i].data = room_for(c, &c->out[i]);
        for (int j = 0; j < c->in_count; j++)
            if (c->node->inputs[j] == c->node->outputs[i] && host.in[j].data &&
                oh_tensor_bytes(&c->in[j]) == oh_tensor_bytes(&c->out[i]))
                c->out[i].data = host.in[j].data;
    }
    c->node->op->run(&host);
    oh_run_release_temps(&host);
    for (int i = 0; i < c->out_count; i++) {
        if (is_computed(c, i)) c->out[i].known = c->out[i].data ? c->out[i].data : "";
        c->out[i].data = NULL;
    }
    return host.status;
}

oh_status oh_fold(oh_call *c) {
    oh_device *device = c->device;
    c->device = oh_cpu_device();
    oh_status status = OH_OK;
    for (int i = 0; i < c->out_count && status == OH_OK; i++)
        if (oh_is_set(&c->out[i]) && !is_computed(c, i) && oh_is_small(&c->out[i]))
            status = fold_derived(c, i);
    if (status == OH_OK && can_compute(c)) status = compute(c);
    c->device = device;
    return status;
}
