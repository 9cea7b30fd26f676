#include "harness/run/settings.h"

#include "ops/detect/detectron_net.h"

oh_settings oh_default_settings(void) {
    return (oh_settings){.cudnn = true,
                         .workspace_limit = -1,
                         .compute_capability = 61,
                         .scale_low = 1,
                         .scale_high = 1,
                         .accumulate = 1,
                         .limit = OH_NO_LIMIT};
}

bool oh_settings_are_real(const oh_settings *settings) {
    for (int gpu = 0; gpu < OH_MAX_GPUS; gpu++)
        if (settings->devices[gpu]) return true;
    return false;
}

oh_pool_kind oh_runtime_pool(oh_runtime runtime) {
    return runtime == OH_CAFFE2 ? OH_POOL_NONE : runtime == OH_PYTORCH ? OH_POOL_C10 : OH_POOL_THC;
}

const char *oh_runtime_name(oh_runtime runtime) {
    static const char *const names[] = {"caffe2", "pytorch", "pytorch-0.4", "pytorch-0.3"};
    return names[runtime];
}

static int64_t scaled_side(int64_t side, double scale, int64_t stride) {
    if (scale == 1) return side;
    /* 0.29 * 100 must give 29, although the double is a little less. */
    return oh_round_up(oh_max(1, oh_size_from_double((double)side * scale + 1e-6)), stride);
}

oh_images oh_workload_images(const oh_workload *workload, int64_t batch, double scale) {
    oh_images images = oh_detectron_images(workload->config, scale);
    images.count = batch ? batch : workload->batch;
    const oh_shape *data = &workload->detectron_data;
    if (!data->rank) return images;
    images.height = scaled_side(data->dim[2], scale, workload->stride);
    images.width = scaled_side(data->dim[3], scale, workload->stride);
    const int64_t longest = oh_max(images.height, images.width);
    if (longest > oh_round_up(images.max_size, workload->stride)) images.max_size = longest;
    return images;
}

oh_shape oh_workload_feed_shape(const oh_workload *workload, const oh_feed *feed, int64_t batch,
                                double scale) {
    oh_shape shape = feed->value.shape;
    if (feed->batched && batch) shape.dim[0] = oh_size_mul(shape.dim[0] / workload->batch, batch);
    for (int axis = feed->image_axis; axis && axis < feed->image_axis + 2; axis++)
        shape.dim[axis] = scaled_side(shape.dim[axis], scale, workload->stride);
    return shape;
}
