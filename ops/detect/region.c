#include "ops/detect/region.h"

#include "harness/op/plan.h"

oh_status oh_region_layout(oh_call *c, int64_t out_height, int64_t out_width,
                           region_layout *layout) {
    bool nhwc;
    OH_TRY(oh_plan_order(c, &nhwc));
    OH_TRY(oh_expect_rank(c, 0, "the feature map", 4, 4));
    OH_TRY(oh_expect_float(c, 0, "the feature map"));
    OH_TRY(oh_expect_rank(c, 1, "the regions", 2, 2));
    OH_TRY(oh_expect_float(c, 1, "the regions"));
    const int64_t *dim = c->in[0].shape.dim, columns = c->in[1].shape.dim[1];
    if (columns != 4 && columns != 5 && c->in[1].shape.dim[0] > 0)
        return oh_plan_fail(c, "the regions have %" PRId64 " columns, but must have 4 or 5",
                            columns);
    if (out_height < 1 || out_width < 1)
        return oh_plan_fail(c, "the pooled size is %" PRId64 "x%" PRId64 ", but must be positive",
                            out_height, out_width);
    const float scale = oh_node_float(c->node, "spatial_scale", 1);
    if (!(scale > 0)) return oh_plan_fail(c, "spatial_scale is %g, but must be positive", scale);
    *layout = (region_layout){
        .images = dim[0],
        .channels = dim[nhwc ? 3 : 1],
        .height = dim[nhwc ? 1 : 2],
        .width = dim[nhwc ? 2 : 3],
        .out_channels = dim[nhwc ? 3 : 1],
        .out_height = out_height,
        .out_width = out_width,
        .columns = columns,
        .scale = scale,
        .nhwc = nhwc,
    };
    return OH_OK;
}

oh_shape oh_region_output_shape(const oh_call *c, const region_layout *l) {
    const int64_t regions = c->in[1].shape.dim[0];
    return l->nhwc ? OH_SHAPE(regions, l->out_height, l->out_width, l->out_channels)
                   : OH_SHAPE(regions, l->out_channels, l->out_height, l->out_width);
}

oh_status oh_region_plan_gradient(oh_call *c, int dy, const region_layout *layout) {
    OH_TRY(oh_expect_shape(c, dy, "the output's gradient", oh_region_output_shape(c, layout)));
    OH_TRY(oh_expect_dtype(c, dy, "the output's gradient", c->in[0].dtype));
    return oh_plan_like_input(c);
}
