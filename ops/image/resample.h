/* The engine behind every resize, and behind image padding: a rule for each axis says where each
 * output coordinate reads. */
#pragma once

#include "harness/op/launch.h"
#include "harness/op/plan.h"

typedef enum { OH_NEAREST, OH_LINEAR, OH_CUBIC } oh_filter;

typedef enum {
    OH_ROUND_PREFER_FLOOR,
    OH_ROUND_PREFER_CEIL,
    OH_ROUND_FLOOR,
    OH_ROUND_CEIL,
    OH_ROUND_CEIL_IF_SHRINKING, /* else floor: Resize of opset 10 */
} oh_rounding;

/* From an output coordinate to an input coordinate: ONNX's transformations, then the paddings. */
typedef enum {
    OH_HALF_PIXEL,
    OH_HALF_PIXEL_SYMMETRIC,
    OH_PYTORCH_HALF_PIXEL,
    OH_ALIGN_CORNERS,
    OH_ASYMMETRIC,
    OH_TF_HALF_PIXEL,
    OH_CROP_AND_RESIZE,
    OH_PAD_CONSTANT,
    OH_PAD_REFLECT,
    OH_PAD_EDGE,
} oh_mapping;

typedef struct {
    bool changed;
    double length;     /* of the output before it is rounded: the input's times the scale */
    double start, end; /* of a crop, as fractions; for padding, `start` is the leading pad */
} oh_resampled_axis;

typedef struct {
    oh_shape in, out;
    oh_resampled_axis axis[OH_MAX_RANK];
    oh_mapping mapping;
    oh_filter filter;
    oh_rounding rounding;
    double cubic_a;
    bool antialias, exclude_outside;
    float fill;
} oh_resampling;

/* Starts one in c->state that changes no axis of `shape`. */
oh_resampling *oh_resample_start(oh_call *c, const oh_shape *shape, oh_mapping mapping,
                                 oh_filter filter);
oh_status oh_resample_to_size(oh_call *c, int axis, int64_t size);
/* The size is the input's times `scale`, rounded down. */
oh_status oh_resample_by_scale(oh_call *c, int axis, double scale);

/* Each ends a plan: output 0 from input 0, or dX from input `dy`. */
oh_status oh_resample_plan_output(oh_call *c);
oh_status oh_resample_plan_gradient(oh_call *c, int dy);

void oh_resample_run(oh_call *c);
void oh_resample_run_gradient(oh_call *c, int dy);
/* Where dY is input 0. */
void oh_resample_gradient_run(oh_call *c);

/* The position of a string argument in a NULL-ended list, whose first entry is the default. */
oh_status oh_image_choice(oh_call *c, const char *name, const char *const *choices, int *index);
