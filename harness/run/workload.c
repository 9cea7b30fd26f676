#include "harness/run/workload.h"

oh_shape oh_workload_feed_shape(const oh_workload *workload, const oh_feed *feed, int64_t batch,
                                double scale) {
    oh_shape shape = feed->value.shape;
    int64_t *rows = &shape.dim[feed->batch_axis];
    if (feed->batched && batch) *rows = oh_ceil_div(oh_size_mul(*rows, batch), workload->batch);
    for (int axis = feed->image_axis; axis < feed->image_axis + feed->scaled_axes; axis++)
        shape.dim[axis] = oh_scaled_side(shape.dim[axis], scale, workload->stride);
    return shape;
}
