#include "harness/device/devices.h"
#include "harness/op/narrow.h"
#include "harness/op/random.h"
#include "harness/run/state.h"

static bool is_weight(const oh_feed *feed) {
    return !feed || feed->is_weight;
}

/* Values that keep a deep net finite: weights scaled by their fan-in, and vectors that are
 * positive, as one may be a variance. */
static void make_stand_in(void *host, const oh_constant *like, const oh_feed *feed, uint64_t seed) {
    const int64_t count = oh_shape_count(&like->shape);
    float low = -1, high = 1;
    if (is_weight(feed) && like->shape.rank > 1) {
        high = sqrtf(3 / (float)oh_shape_span(&like->shape, 1, like->shape.rank));
        low = -high;
    } else if (is_weight(feed)) {
        low = 0.25f, high = 0.5f;
    }
    for (int64_t i = 0; i < count; i++) {
        if (oh_dtype_is_narrow(like->dtype))
            oh_store_any(host, like->dtype, i, oh_random_uniform(seed, i), true);
        else if (oh_dtype_is_float(like->dtype))
            oh_store(host, like->dtype, i, low + (high - low) * oh_random_uniform(seed, i));
        else
            oh_store_int(host, like->dtype, i,
                         feed ? feed->least + oh_random_below(seed, i, feed->classes) : 0);
    }
}

oh_status oh_write_values(oh_runner *r, oh_device *device, void *address, const oh_constant *values,
                          const oh_feed *feed, uint64_t seed, oh_error *err) {
    const int64_t bytes = oh_dtype_size(values->dtype, oh_shape_count(&values->shape));
    if (!bytes || !device->computes) return OH_OK;
    if (is_weight(feed) && !oh_constant_has_values(values))
        oh_notes_add(r->env.assumptions,
                     "Weights that no file gives were made up from --seed, so the loss and the "
                     "outputs are not those of your trained net.");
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
