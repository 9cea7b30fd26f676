#include "harness/device/devices.h"
#include "harness/op/element.h"
#include "harness/op/random.h"
#include "harness/run/state.h"

/* Values that keep a deep net finite: weights scaled by their fan-in, and vectors that are
 * positive, as one may be a variance. */
static void make_stand_in(void *host, const oh_constant *like, const oh_feed *feed, uint64_t seed) {
    const int64_t count = oh_shape_count(&like->shape);
    float low = -1, high = 1;
    if ((!feed || feed->is_weight) && like->shape.rank > 1) {
        high = sqrtf(3 / (float)oh_shape_span(&like->shape, 1, like->shape.rank));
        low = -high;
    } else if (!feed || feed->is_weight) {
        low = 0.25f, high = 0.5f;
    }
    for (int64_t i = 0; i < count; i++) {
        if (oh_dtype_is_float(like->dtype))
            oh_store(host, like->dtype, i, low + (high - low) * oh_random_uniform(seed, i));
        else
            oh_store_int(host, like->dtype, i, oh_random_below(seed, i, feed ? feed->classes : 0));
    }
}

oh_status oh_write_values(oh_device *device, void *address, const oh_constant *values,
                          const oh_feed *feed, uint64_t seed, oh_error *err) {
    const int64_t bytes = oh_shape_count(&values->shape) * oh_dtype_bytes(values->dtype);
    if (!bytes || !device->computes) return OH_OK;
    oh_device *cpu = oh_cpu_device();
    void *host = address;
    if (!device->host_memory) OH_TRY(cpu->alloc(cpu, bytes, &host, err));
    oh_status status = OH_OK;
    if (oh_constant_has_values(values))
        status = oh_constant_read(values, host, err);
    else
        make_stand_in(host, values, feed, seed);
    if (device->host_memory) return status;
    if (status == OH_OK) status = device->copy(device, address, host, bytes, OH_TO_DEVICE, err);
    cpu->release(cpu, host);
    return status;
}

static oh_status feed_blob(oh_runner *r, const oh_feed *feed) {
    oh_constant values = feed->value;
    values.shape = oh_workload_feed_shape(r->workload, feed, r->settings->batch, r->env.scale);
    if (!oh_shape_equal(&values.shape, &feed->value.shape)) values.format = OH_STORED_NOWHERE;
    oh_tensor tensor = {.dtype = values.dtype, .shape = values.shape};
    OH_TRY(oh_check_size(r, &tensor, feed->blob));
    int64_t known[OH_MAX_KNOWN];
    if (oh_is_small(&tensor) && oh_constant_has_values(&values)) {
        OH_TRY(oh_constant_read(&values, known, r->err));
        tensor.known = known;
    }
    oh_slot *slot = &r->slots[feed->blob];
    oh_binding binding = {.place = feed->gpu};
    const oh_status status = oh_bind_blob(r, NULL, feed->blob, oh_tensor_bytes(&tensor), &binding);
    oh_slot_describe(slot, &tensor, NULL);
    if (status == OH_DEVICE_OOM) oh_record_row(r, NULL, feed->blob);
    OH_TRY(status);
    oh_slot_store(slot, feed->blob, binding.storage, binding.offset, binding.place);
    const uint64_t seed = oh_random_bits(r->settings->seed, feed->blob) + (uint64_t)r->iteration;
    return oh_write_values(oh_device_of(r, feed->gpu), oh_slot_address(slot), &values, feed,
                           oh_random_bits(seed, 0), r->err);
}

oh_status oh_feed_blob(oh_runner *r, const oh_feed *feed) {
    const oh_status status = feed_blob(r, feed);
    if (status == OH_OK) return OH_OK;
    return oh_wrap(r->err, status, "input %s", oh_graph_name(r->graph, feed->blob));
}
