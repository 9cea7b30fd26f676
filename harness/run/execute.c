#include "harness/device/devices.h"
#include "harness/op/launch.h"
#include "harness/run/state.h"

static bool share_memory(const oh_device *a, const oh_device *b) {
    return a == b || (a->host_memory && b->host_memory);
}

static void *temp_on(oh_call *c, oh_device *device, int64_t bytes) {
    oh_device *own = c->device;
    c->device = device;
    void *address = oh_run_temp(c, bytes);
    c->device = own;
    return address;
}

static void copy_with(oh_call *c, oh_device *device, void *to, const void *from, int64_t bytes,
                      oh_direction direction) {
    if (c->status == OH_OK && bytes > 0 && to != from)
        c->status = device->copy(device, to, from, bytes, direction, c->err);
}

/* A simulated GPU has no values: it gives zeros and takes nothing. */
static void transfer(oh_call *c, oh_device *target, void *to, oh_device *source, const void *from,
                     int64_t bytes) {
    if (!target->computes || c->status != OH_OK || bytes <= 0) return;
    if (!source->computes || !from) {
        c->status = target->zero(target, to, bytes, c->err);
    } else if (share_memory(source, target)) {
        copy_with(c, target, to, from, bytes, OH_WITHIN_DEVICE);
    } else if (source->host_memory) {
        copy_with(c, target, to, from, bytes, OH_TO_DEVICE);
    } else {
        void *host = target->host_memory ? to : temp_on(c, oh_cpu_device(), bytes);
        copy_with(c, source, host, from, bytes, OH_TO_HOST);
        copy_with(c, target, to, host, bytes, OH_TO_DEVICE);
    }
}

/* The slot's values, contiguous and on the call's device. */
static void *stage(oh_runner *r, oh_call *c, const oh_slot *slot) {
    const oh_tensor *tensor = oh_slot_tensor(slot);
    const int64_t bytes = oh_tensor_bytes(tensor);
    if (!bytes) return NULL;
    oh_device *source = oh_device_of(r, slot->place), *target = c->device;
    void *address = oh_slot_address(slot);
    if (tensor->strided && address) {
        c->device = source;
        void *packed = oh_run_temp(c, bytes);
        oh_run_pack(c, packed, address, tensor->dtype, &tensor->shape, tensor->stride);
        c->device = target;
        address = packed;
    }
    if (address && share_memory(source, target)) return address;
    void *moved = oh_run_temp(c, bytes);
    transfer(c, target, moved, source, address, bytes);
    return moved;
}

static void *bound_address(const oh_binding *binding) {
    char *address = binding->storage ? binding->storage->block->address : NULL;
    return address ? address + binding->offset : NULL;
}

static bool is_kernel_output(const oh_call *c, const oh_binding *bindings, int index) {
    return oh_is_set(&c->out[index]) && c->out_plan[index].origin == OH_COMPUTED &&
           !c->out_plan[index].values && !bindings[index].folded;
}

static void write_derived(oh_runner *r, oh_call *c, int index, const oh_binding *binding) {
    const oh_output_plan *plan = &c->out_plan[index];
    const int64_t bytes = oh_tensor_bytes(&c->out[index]);
    oh_device *target = oh_device_of(r, binding->place);
    void *to = bound_address(binding);
    if (!bytes || !to || c->status != OH_OK) return;
    if (binding->folded) {
        memcpy(to, c->out[index].known, (size_t)bytes);
    } else if (plan->values) {
        c->status = oh_write_values(r, target, to, plan->values, NULL, oh_call_seed(c), c->err);
    } else if (plan->origin == OH_COPY_OF) {
        oh_timing_start(r, c);
        const void *from = stage(r, c, &r->slots[c->node->inputs[plan->input]]);
        transfer(c, target, to, c->device, from, bytes);
        oh_timing_stop(r, c);
    }
}

static oh_status check_types(const oh_call *c) {
    for (int i = 0; (c->node->op->flags & OH_OP_FLOAT32) && i < c->in_count + c->out_count; i++) {
        const oh_dtype dtype = (i < c->in_count ? &c->in[i] : &c->out[i - c->in_count])->dtype;
        if (dtype == OH_F64)
            return oh_fail(c->err, OH_UNSUPPORTED,
                           "its kernel does not take %s; leave out --cpu and --gpu to predict",
                           oh_dtype_name(dtype));
    }
    return OH_OK;
}

static void *kernel_output(oh_runner *r, oh_call *c, int index, const oh_binding *binding) {
    const int64_t bytes = oh_tensor_bytes(&c->out[index]);
    if (!bytes) return NULL;
    /* In place stays in place, wherever the input was staged. */
    for (int i = 0; i < c->in_count; i++)
        if (c->node->inputs[i] == c->node->outputs[index] && c->in[i].data &&
            oh_tensor_bytes(&c->in[i]) == bytes &&
            r->slots[c->node->inputs[i]].storage == binding->storage)
            return c->in[i].data;
    void *address = bound_address(binding);
    const bool here = address && share_memory(oh_device_of(r, binding->place), c->device);
    void *data = here ? address : oh_run_temp(c, bytes);
    /* An update in place that got new memory starts from the old values. */
    for (int i = 0; i < c->in_count; i++)
        if (c->node->inputs[i] == c->node->outputs[index] && c->in[i].data &&
            oh_tensor_bytes(&c->in[i]) == bytes)
            oh_run_copy(c, data, c->in[i].data, bytes, OH_WITHIN_DEVICE);
    return data;
}

static void run_kernel(oh_runner *r, oh_call *c, const oh_binding *bindings) {
    for (int i = 0; i < c->in_count; i++) {
        if (oh_reads_values(c->node, i)) c->in[i].data = stage(r, c, &r->slots[c->node->inputs[i]]);
        c->in[i].strided = false;
    }
    for (int i = 0; i < c->out_count; i++)
        if (is_kernel_output(c, bindings, i)) c->out[i].data = kernel_output(r, c, i, &bindings[i]);
    if (c->status == OH_OK && c->node->op) {
        oh_timing_start(r, c);
        oh_run_operator(c);
        oh_timing_stop(r, c);
    }
    for (int i = 0; i < c->out_count; i++) {
        if (!is_kernel_output(c, bindings, i)) continue;
        const int64_t bytes = oh_tensor_bytes(&c->out[i]);
        if (!c->node->op) oh_run_zero(c, c->out[i].data, bytes);
        transfer(c, oh_device_of(r, bindings[i].place), bound_address(&bindings[i]), c->device,
                 c->out[i].data, bytes);
    }
}

oh_status oh_execute(oh_runner *r, oh_call *c, const oh_binding *bindings) {
    const oh_op *op = c->node->op;
    oh_device *own = c->device;
    if (op && (op->flags & OH_OP_HOST_CODE)) c->device = oh_device_of(r, OH_HOST);
    bool computes = false;
    for (int i = 0; i < c->out_count; i++) {
        if (is_kernel_output(c, bindings, i))
            computes |= !op || op->run;
        else if (oh_is_set(&c->out[i]))
            write_derived(r, c, i, &bindings[i]);
        computes |= c->out_plan[i].rewritten;
    }
    if (computes && op && c->status == OH_OK) c->status = check_types(c);
    if (computes && c->status == OH_OK) run_kernel(r, c, bindings);
    if (c->status == OH_OK) c->status = own->finish(own, c->err);
    oh_run_release_temps(c);
    return c->status;
}

oh_status oh_runner_read(oh_runner *r, int blob, oh_arena *arena, oh_tensor *tensor,
                         oh_error *err) {
    const oh_slot *slot = &r->slots[blob];
    const oh_tensor *held = oh_slot_tensor(slot);
    const int64_t bytes = oh_tensor_bytes(held);
    *tensor = (oh_tensor){.dtype = bytes && !slot->storage ? OH_UNSET : held->dtype, held->shape};
    if (!oh_is_set(tensor)) return OH_OK;
    oh_call c = {.device = oh_cpu_device(), .arena = arena, .err = err};
    const void *values = stage(r, &c, slot);
    if (values && c.status == OH_OK) tensor->data = oh_arena_copy(arena, values, (size_t)bytes);
    oh_run_release_temps(&c);
    return c.status;
}
