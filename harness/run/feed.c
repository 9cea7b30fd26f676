#include "harness/op/random.h"
#include "harness/run/state.h"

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
    const uint64_t seed = oh_random_bits(r->settings->seed, oh_blob_seed(r->graph, feed->blob)) +
                          (uint64_t)r->iteration;
    return oh_write_values(r, oh_device_of(r, feed->gpu), oh_slot_address(slot), &values, feed,
                           oh_random_bits(seed, 0), r->err);
}

oh_status oh_feed_blob(oh_runner *r, const oh_feed *feed) {
    const oh_status status = feed_blob(r, feed);
    if (status == OH_OK) return OH_OK;
    return oh_wrap(r->err, status, "input %s", oh_graph_name(r->graph, feed->blob));
}
