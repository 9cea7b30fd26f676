/* ONNX's Resize, and Upsample before it. */
#include "ops/image/resample.h"
#include "ops/tensor/common.h"

enum { FIRST_WITH_ROI = 11 };

static oh_status read_rules(oh_call *c, const oh_shape *shape) {
    static const char *const filters[] = {"nearest", "linear", "cubic", "bilinear", NULL};
    static const char *const mappings[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    int filter, mapping, rounding;
    OH_TRY(oh_image_choice(c, "mode", filters, &filter));
    OH_TRY(oh_image_choice(c, "coordinate_transformation_mode", mappings, &mapping));
    OH_TRY(oh_image_choice(c, "nearest_mode", roundings, &rounding));
    const bool old = c->node->opset < FIRST_WITH_ROI;
    oh_resampling *r = oh_resample_start(c, shape, old ? OH_ASYMMETRIC : (oh_mapping)mapping,
                                         filter > OH_CUBIC ? OH_LINEAR : (oh_filter)filter);
    r->rounding = old ? OH_ROUND_CEIL_IF_SHRINKING : (oh_rounding)rounding;
    r->cubic_a = oh_node_float(c->node, "cubic_coeff_a", -0.75f);
    r->antialias = oh_node_int(c->node, "antialias", 0);
    r->exclude_outside = oh_node_int(c->node, "exclude_outside", 0);
    r->fill = oh_node_float(c->node, "extrapolation_value", 0);
    return OH_OK;
}

static oh_status resize_to_sizes(oh_call *c, const oh_int_list *axes, int input) {
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    oh_resampling *r = c->state;
    oh_int_list sizes;
    int policy;
    OH_TRY(oh_need_int_list(c, input, "sizes", OH_MAX_RANK, &sizes));
    OH_TRY(oh_image_choice(c, "keep_aspect_ratio_policy", policies, &policy));
    if (sizes.count != axes->count)
        return oh_plan_fail(c, "it needs a size for each of %d axes", axes->count);
    double scale = policy == 1 ? INFINITY : 0;
    for (int i = 0; i < axes->count; i++)
        scale = (policy == 1 ? fmin : fmax)(scale, (double)sizes.item[i] /
                                                       (double)r->in.dim[axes->item[i]]);
    for (int i = 0; i < axes->count; i++) {
        const double length = scale * (double)r->in.dim[axes->item[i]];
        OH_TRY(oh_resample_to_size(c, (int)axes->item[i],
                                   policy ? oh_size_from_double(round(length)) : sizes.item[i]));
        if (policy) r->axis[axes->item[i]].length = length;
    }
    return OH_OK;
}

static oh_status resize_by_scales(oh_call *c, const oh_int_list *axes, int input) {
    double scales[OH_MAX_RANK];
    const float *listed;
    int count = oh_node_floats(c->node, "scales", &listed);
    for (int i = 0; i < count && i < OH_MAX_RANK; i++) scales[i] = listed[i];
    if (count < 0) OH_TRY(oh_known_floats(c, input, "the scales", scales, OH_MAX_RANK, &count));
    if (count != axes->count)
        return oh_plan_fail(c, "it needs a scale for each of %d axes", axes->count);
    for (int i = 0; i < count; i++) OH_TRY(oh_resample_by_scale(c, (int)axes->item[i], scales[i]));
    return OH_OK;
}

static oh_status read_crop(oh_call *c, const oh_int_list *axes, int input) {
    oh_resampling *r = c->state;
    double roi[2 * OH_MAX_RANK];
    int count;
    OH_TRY(oh_known_floats(c, input, "the region", roi, OH_COUNT(roi), &count));
    if (count != 2 * axes->count)
        return oh_plan_fail(c, "the region needs two values for each of %d axes", axes->count);
    for (int i = 0; i < axes->count; i++) {
        oh_resampled_axis *axis = &r->axis[axes->item[i]];
        axis->start = roi[i];
        axis->end = roi[axes->count + i];
        axis->changed |= axis->start != 0 || axis->end != 1;
    }
    return OH_OK;
}

/* The gradient has dY before the same inputs. */
static oh_status resize_plan(oh_call *c) {
    const int x = oh_variant(c), rank = c->in[x].shape.rank;
    const int scales = x + (c->node->opset < FIRST_WITH_ROI ? 1 : 2);
    oh_int_list axes;
    OH_TRY(oh_expect_rank(c, x, "the input", 1, OH_MAX_RANK));
    OH_TRY(read_rules(c, &c->in[x].shape));
    OH_TRY(oh_read_int_list(c, OH_NO_INPUT, "axes", OH_MAX_RANK, &axes));
    for (; !axes.given && axes.count < rank; axes.count++) axes.item[axes.count] = axes.count;
    OH_TRY(oh_check_axes(c, &axes, rank));
    OH_TRY(oh_tensor_count(&c->in[scales + 1]) ? resize_to_sizes(c, &axes, scales + 1)
                                               : resize_by_scales(c, &axes, scales));
    if (((oh_resampling *)c->state)->mapping == OH_CROP_AND_RESIZE)
        OH_TRY(read_crop(c, &axes, x + 1));
    return x ? oh_resample_plan_gradient(c, 0) : oh_resample_plan_output(c);
}

#define RESIZE_ARGS                                                                                \
    "mode coordinate_transformation_mode nearest_mode cubic_coeff_a antialias exclude_outside "    \
    "extrapolation_value axes keep_aspect_ratio_policy scales"
#define RESIZE_OP(id, type, sentence)                                                              \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_ONNX,                                              \
                              OH_INPUTS(1, 4),                                                     \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = RESIZE_ARGS,                                                 \
                              .buffer_inputs = 1 << 1 | 1 << 2,                                    \
                              .plan = resize_plan,                                                 \
                              .run = oh_resample_run,                                              \
                              .gradient = "ResizeGradient(G0 S0 I1 I2 I3) -> D0",                  \
                              OH_CASES(id##_cases)}

static const oh_case resize_cases[] = {
    {"nearest", .in = {"1x2 = 1 2", "", "2 = 1 2"}, .out = {"1x4 = 1 1 2 2"}},
    {"linear, half pixels", "mode=linear", .in = {"2 = 0 4", "", "", "1:int64 = 4"},
     .out = {"4 = 0 1 3 4"}},
    {"aligned corners", "mode=linear coordinate_transformation_mode=align_corners",
     .in = {"2 = 0 6", "", "", "1:int64 = 4"}, .out = {"4 = 0 2 4 6"}},
};
RESIZE_OP(resize, "Resize", "Resamples to a size or by scales.");

static const oh_case upsample_cases[] = {
    {"nearest", .in = {"1x2 = 1 2", "2 = 2 1"}, .out = {"2x2 = 1 2 1 2"}, .opset = 9}};
RESIZE_OP(upsample, "Upsample", "Resize, before operator set 10.");

const oh_op oh_op_resize_gradient = {
    .name = "ResizeGradient",
    .doc = "The gradient of Resize.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(2, 5),
    OH_OUTPUTS(1, 1),
    .args = RESIZE_ARGS,
    .flags = OH_OP_FLOAT32,
    .variant = 1,
    .plan = resize_plan,
    .run = oh_resample_gradient_run,
};
