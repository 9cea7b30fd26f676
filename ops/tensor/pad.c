/* Padding, and tiling, which is padding that wraps round. */
#include "ops/tensor/common.h"
#include "ops/tensor/pad_kernels.h"

enum { PAD, PAD_IMAGE, TILE, KINDS = 3, BACKWARD = 4 };

/* What is added to each axis; for a tiling, the number of copies. */
typedef struct {
    int64_t before[OH_MAX_RANK], after[OH_MAX_RANK];
} margins;

static oh_status read_mode(oh_call *c, pad_mode *mode) {
    static const char *const names[] = {"constant", "reflect", "edge", "wrap"};
    const char *name = oh_node_string(c->node, "mode", "constant");
    for (*mode = PAD_CONSTANT; *mode <= PAD_WRAP; ++*mode)
        if (oh_equal(name, names[*mode])) return OH_OK;
    return oh_plan_fail(c, "mode must be constant, reflect, edge or wrap, but is '%s'", name);
}

static oh_status read_pads(oh_call *c, int rank, margins *m) {
    oh_int_list pads, axes;
    OH_TRY(oh_need_int_list(c, 1, "pads", 2 * OH_MAX_RANK, &pads));
    OH_TRY(oh_read_int_list(c, 3, "axes", OH_MAX_RANK, &axes));
    for (; !axes.given && axes.count < rank; axes.count++) axes.item[axes.count] = axes.count;
    OH_TRY(oh_check_axes(c, &axes, rank));
    if (pads.count != 2 * axes.count)
        return oh_plan_fail(c, "it needs two pads for each of %d axes", axes.count);
    for (int i = 0; i < axes.count; i++) {
        m->before[axes.item[i]] = pads.item[i];
        m->after[axes.item[i]] = pads.item[axes.count + i];
    }
    return OH_OK;
}

static oh_status read_image_pads(oh_call *c, margins *m) {
    static const char *const sides[] = {"pad_t", "pad_l", "pad_b", "pad_r"};
    bool nhwc;
    oh_int_list pads;
    OH_TRY(oh_expect_rank(c, 0, "the image", 4, 4));
    OH_TRY(oh_plan_order(c, &nhwc));
    OH_TRY(oh_read_int_list(c, OH_NO_INPUT, "pads", OH_COUNT(sides), &pads));
    if (pads.given && pads.count != OH_COUNT(sides))
        return oh_plan_fail(c, "pads must have 4 values");
    if (oh_node_int(c->node, "legacy_pad", 0))
        return oh_plan_fail(c, "legacy_pad is not supported");
    for (int i = 0; i < OH_COUNT(sides); i++)
        (i < 2 ? m->before : m->after)[2 - nhwc + i % 2] =
            pads.given ? pads.item[i]
                       : oh_node_int(c->node, sides[i], oh_node_int(c->node, "pad", 0));
    return OH_OK;
}

static oh_status read_tiles(oh_call *c, int rank, margins *m) {
    oh_int_list repeats;
    for (int i = 0; i < rank; i++) m->after[i] = 1;
    if (oh_is_onnx(c)) {
        OH_TRY(oh_need_int_list(c, 1, "repeats", OH_MAX_RANK, &repeats));
        memcpy(m->after, repeats.item, sizeof m->after);
        return repeats.count == rank
                   ? OH_OK
                   : oh_plan_fail(c, "it needs a repeat for each of %d axes", rank);
    }
    int64_t tiles = 1, given = 0;
    int axis;
    OH_TRY(oh_read_int(c, 1, "tiles", &tiles));
    OH_TRY(oh_read_int(c, 2, "axis", &given));
    OH_TRY(oh_plan_axis(c, given, rank, &axis));
    m->after[axis] = tiles;
    return OH_OK;
}

/* A gradient has dY for X, and the same other inputs. */
static oh_status pad_plan(oh_call *c) {
    const int kind = oh_variant(c) & KINDS;
    const bool backward = oh_variant(c) & BACKWARD;
    oh_shape shape = c->in[0].shape;
    pad_layout *layout = oh_plan_state(c, sizeof *layout);
    *layout = (pad_layout){PAD_WRAP, shape.rank};
    margins m = {0};
    if (kind != TILE) OH_TRY(read_mode(c, &layout->mode));
    OH_TRY(kind == PAD    ? read_pads(c, shape.rank, &m)
           : kind == TILE ? read_tiles(c, shape.rank, &m)
                          : read_image_pads(c, &m));
    for (int axis = 0; axis < shape.rank; axis++) {
        const int64_t given = shape.dim[axis], before = m.before[axis], after = m.after[axis];
        if (oh_max(before, after) > OH_SIZE_LIMIT ||
            oh_min(before, after) < (kind == TILE ? 0 : -OH_SIZE_LIMIT))
            return oh_plan_fail(c, "a pad or repeat is out of range");
        if (kind == TILE)
            shape.dim[axis] = backward ? given / oh_max(after, 1) : oh_size_mul(given, after);
        else
            shape.dim[axis] += backward ? -before - after : before + after;
        layout->in[axis] = backward ? shape.dim[axis] : given;
        layout->out[axis] = backward ? given : shape.dim[axis];
        layout->before[axis] = before;
    }
    if (kind == PAD && oh_is_set(&c->in[2])) {
        OH_TRY(oh_expect_dtype(c, 2, "the constant", c->in[0].dtype));
        OH_TRY(oh_expect_count(c, 2, "the constant", 1));
    }
    oh_plan_output(c, 0, c->in[0].dtype, shape);
    return backward ? oh_expect_float(c, 0, "the gradient") : OH_OK;
}

static void pad_run(oh_call *c) {
    const oh_tensor *y = &c->out[0];
    OH_LAUNCH_COSTLY(c, pad, oh_tensor_count(y), 8, .x = c->in[0].data,
                     .fill = oh_variant(c) == PAD ? c->in[2].data : NULL, .y = y->data,
                     .fill_bits = oh_bits_of_real(y->dtype, oh_node_float(c->node, "value", 0)),
                     .item_bytes = oh_dtype_bytes(y->dtype), .layout = *(pad_layout *)c->state);
}

static void pad_gradient_run(oh_call *c) {
    oh_run_zero(c, c->out[0].data, oh_tensor_bytes(&c->out[0]));
    OH_LAUNCH(c, pad_gradient, oh_tensor_count(&c->in[0]), .dy = c->in[0].data,
              .dx = c->out[0].data, .layout = *(pad_layout *)c->state);
}

#define PAD_OPS(id, type, dialect, kind, most_inputs, arguments, sentence)                         \
    const oh_op oh_op_##id = {.name = type,                                                        \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_##dialect,                                         \
                              OH_INPUTS(1, most_inputs),                                           \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = arguments,                                                   \
                              .variant = kind,                                                     \
                              .plan = pad_plan,                                                    \
                              .run = pad_run,                                                      \
                              .gradient = type "Gradient(G0 I1 I2 I3) -> D0",                      \
                              OH_CASES(id##_cases)};                                               \
    const oh_op oh_op_##id##_gradient = {.name = type "Gradient",                                  \
                                         .doc = "The gradient of " type ".",                       \
                                         .dialects = OH_IN_##dialect,                              \
                                         OH_INPUTS(1, most_inputs),                                \
                                         OH_OUTPUTS(1, 1),                                         \
                                         .args = arguments,                                        \
                                         .flags = OH_OP_FLOAT32,                                   \
                                         .variant = (kind) | BACKWARD,                             \
                                         .plan = pad_plan,                                         \
                                         .run = pad_gradient_run}

static const oh_case pad_cases[] = {
    {"a constant, and a crop", .in = {"3 = 1 2 3", "2:int64 = 1 -1", "scalar = 9"},
     .out = {"3 = 9 1 2"}},
    {"reflect", "mode=reflect", .in = {"3 = 1 2 3", "2:int64 = 2 1"}, .out = {"6 = 3 2 1 2 3 2"}},
    {"wrap along one axis", "mode=wrap", .in = {"1x2 = 1 2", "2:int64 = 1 1", "", "1:int64 = -1"},
     .out = {"1x4 = 2 1 2 1"}},
};
PAD_OPS(pad, "Pad", ONNX, PAD, 4, "mode pads value", "Pads or crops any axes.");

static const oh_case pad_image_cases[] = {
    {"a constant", "pad_l=1 value=5.0", .in = {"1x1x1x2 = 1 2"}, .out = {"1x1x1x3 = 5 1 2"}},
    {"edges, NHWC", "pads=[1,0,0,0] mode=edge order=NHWC", .in = {"1x1x1x2 = 1 2"},
     .out = {"1x2x1x2 = 1 2 1 2"}},
};
PAD_OPS(pad_image, "PadImage", CAFFE2, PAD_IMAGE, 1,
        "mode value pad pads pad_t pad_l pad_b pad_r legacy_pad kernel", "Pads height and width.");

static const oh_case tile_cases[] = {
    {"one axis", "tiles=2 axis=1", .in = {"2x1 = 1 2"}, .out = {"2x2 = 1 1 2 2"}},
    {"each axis", .in = {"1x2 = 1 2", "2:int64 = 2 2"}, .out = {"2x4 = 1 2 1 2 1 2 1 2"},
     .opset = 13},
};
PAD_OPS(tile, "Tile", BOTH, TILE, 3, "tiles axis", "Repeats the tensor.");
