#include "harness/run/workload.h"

oh_shape oh_workload_feed_shape(const oh_workload *workload, const oh_feed *feed, int64_t batch,
                                double scale) {
    oh_shape shape = feed->value.shape;
    if (feed->batched && batch) shape.dim[0] = oh_size_mul(shape.dim[0] / workload->batch, batch);
    for (int axis = feed->image_axis; axis < feed->image_axis + feed->scaled_axes; axis++)
        shape.dim[axis] = oh_scaled_side(shape.dim[axis], scale, workload->stride);
    return shape;
}
