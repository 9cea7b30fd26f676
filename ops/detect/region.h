/* Planning for the operators that pool input 0, a feature map, over the regions in input 1. */
#pragma once

#include "harness/op/op.h"
#include "ops/detect/region_kernels.h"

/* Checks both inputs and `spatial_scale`. The output has as many channels as the map. */
oh_status oh_region_layout(oh_call *c, int64_t out_height, int64_t out_width,
                           region_layout *layout);
oh_shape oh_region_output_shape(const oh_call *c, const region_layout *layout);
/* The end of a gradient's plan: checks input `dy`, and makes output 0 like the map. */
oh_status oh_region_plan_gradient(oh_call *c, int dy, const region_layout *layout);
