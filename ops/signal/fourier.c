/* DFT and STFT. A DFT is an STFT with one frame. */
#include "ops/signal/fourier_kernels.h"
#include "ops/tensor/common.h"

typedef enum { DFT, STFT } transform;

enum { DFT_LENGTH = 1, DFT_AXIS };
enum { HOP = 1, WINDOW, FRAME_LENGTH };
enum { DY = 4 }; /* of the gradient, after the forward inputs */
enum { FIRST_WITH_AXIS_INPUT = 20, LONGEST = INT32_MAX };

static oh_status plan_dft(oh_call *c, fourier_layout *l, oh_shape *y) {
    const oh_shape *x = &c->in[0].shape;
    const bool onesided = oh_node_int(c->node, "onesided", 0);
    int64_t given = c->node->opset < FIRST_WITH_AXIS_INPUT ? 1 : -2;
    int axis;
    OH_TRY(oh_read_int(c, DFT_AXIS, "axis", &given));
    OH_TRY(oh_plan_axis(c, given, x->rank, &axis));
    if (axis == x->rank - 1) return oh_plan_fail(c, "the last axis holds the parts of a number");
    l->inverse = oh_node_int(c->node, "inverse", 0);
    l->mirrors = l->inverse && onesided;
    l->samples = x->dim[axis];
    l->inner = oh_shape_span(x, axis + 1, x->rank - 1);
    l->length = l->mirrors ? 2 * (l->samples - 1) : l->samples;
    OH_TRY(oh_read_int(c, DFT_LENGTH, "dft_length", &l->length));
    l->taken = oh_min(l->samples, l->mirrors ? l->length / 2 + 1 : l->length);
    l->bins = onesided && !l->inverse ? l->length / 2 + 1 : l->length;
    l->y_parts = l->mirrors ? 1 : 2;
    *y = *x;
    y->dim[axis] = l->bins;
    y->dim[y->rank - 1] = l->y_parts;
    return OH_OK;
}

static oh_status plan_stft(oh_call *c, fourier_layout *l, oh_shape *y) {
    const bool windowed = oh_is_set(&c->in[WINDOW]);
    l->samples = c->in[0].shape.dim[1];
    l->length = windowed ? oh_tensor_count(&c->in[WINDOW]) : l->samples;
    OH_TRY(oh_read_int(c, HOP, "frame_step", &l->hop));
    OH_TRY(oh_read_int(c, FRAME_LENGTH, "frame_length", &l->length));
    if (l->hop < 1 || l->hop > LONGEST || l->length < 1 || l->length > l->samples)
        return oh_plan_fail(
            c, "frames of %" PRId64 " samples, %" PRId64 " apart, do not fit a signal of %" PRId64,
            l->length, l->hop, l->samples);
    if (windowed) {
        OH_TRY(oh_expect_float(c, WINDOW, "the window"));
        OH_TRY(oh_expect_count(c, WINDOW, "the window", l->length));
    }
    l->taken = l->length;
    l->frames = (l->samples - l->length) / l->hop + 1;
    l->bins = oh_node_int(c->node, "onesided", 1) ? l->length / 2 + 1 : l->length;
    *y = OH_SHAPE(c->in[0].shape.dim[0], l->frames, l->bins, l->y_parts);
    return OH_OK;
}

static oh_status plan_layout(oh_call *c, oh_shape *y) {
    const oh_shape *x = &c->in[0].shape;
    const bool framed = oh_variant(c) == STFT;
    OH_TRY(oh_expect_float(c, 0, "the signal"));
    OH_TRY(oh_expect_rank(c, 0, "the signal", 2, framed ? 3 : OH_MAX_RANK));
    /* PyTorch exports a real signal for STFT without that axis. */
    const int64_t parts = framed && x->rank == 2 ? 1 : x->dim[x->rank - 1];
    if (parts != 1 && parts != 2)
        return oh_plan_fail(c, "the last axis must be 1 for real numbers, or 2 for complex ones");
    fourier_layout *l = oh_plan_state(c, sizeof *l);
    *l = (fourier_layout){.frames = 1, .inner = 1, .x_parts = parts, .y_parts = 2, .hop = 1};
    OH_TRY(framed ? plan_stft(c, l, y) : plan_dft(c, l, y));
    if (l->length < 1 || l->length > LONGEST)
        return oh_plan_fail(c, "the length must be from 1 to %d, but is %" PRId64, LONGEST,
                            l->length);
    return OH_OK;
}

/* Of all frames, with `parts` numbers for each sample. */
static int64_t frame_bytes(const oh_call *c, const oh_shape *y, int64_t parts) {
    const fourier_layout *l = c->state;
    const int64_t lines = oh_shape_count(y) / l->bins / l->y_parts;
    return oh_dtype_size(c->in[0].dtype, oh_size_mul(lines, l->length * parts));
}

/* PyTorch copies the frames, windowed or padded. cuFFT's workspace is taken to be as large. */
static oh_status fourier_plan(oh_call *c) {
    oh_shape y;
    OH_TRY(plan_layout(c, &y));
    const fourier_layout *l = c->state;
    oh_plan_output(c, 0, c->in[0].dtype, y);
    if (oh_variant(c) == STFT || l->length != l->samples || l->inner > 1)
        oh_plan_scratch(c, OH_SCRATCH_PRIVATE, frame_bytes(c, &y, l->x_parts));
    oh_plan_scratch(c, OH_SCRATCH_PRIVATE, frame_bytes(c, &y, l->x_parts));
    return OH_OK;
}

static const float *window_of(const oh_call *c) {
    return oh_variant(c) == STFT ? c->in[WINDOW].data : NULL;
}

static void fourier_run(oh_call *c) {
    const fourier_layout *l = c->state;
    OH_LAUNCH_COSTLY(c, fourier, oh_tensor_count(&c->out[0]), 32 * l->length, .x = c->in[0].data,
                     .window = window_of(c), .y = c->out[0].data, .l = *l);
}

static oh_status derive_fourier(oh_grad *g) {
    const oh_node *node = g->node;
    if (node->op->variant == STFT && node->input_count > WINDOW && g->wanted[WINDOW])
        return oh_fail(g->err, OH_INVALID, "its window has no gradient; --freeze what makes it");
    oh_grad_emit_padded(g, "S0 I1 I2 I3", DY, "G0) -> D0");
    return OH_OK;
}

/* PyTorch fills up the whole spectrum, and transforms it back as complex numbers. */
static oh_status gradient_plan(oh_call *c) {
    oh_shape y;
    OH_TRY(plan_layout(c, &y));
    OH_TRY(oh_expect_float(c, DY, "the output's gradient"));
    OH_TRY(oh_expect_shape(c, DY, "the output's gradient", y));
    for (int i = 0; i < 2; i++) oh_plan_scratch(c, OH_SCRATCH_PRIVATE, frame_bytes(c, &y, 2));
    return oh_plan_like_input(c);
}

static void gradient_run(oh_call *c) {
    const fourier_layout *l = c->state;
    OH_LAUNCH_COSTLY(c, fourier_gradient, oh_tensor_count(&c->out[0]), 32 * l->bins,
                     .dy = c->in[DY].data, .window = window_of(c), .dx = c->out[0].data, .l = *l);
}

static const oh_case dft_cases[] = {
    {"a ramp", .in = {"1x4x1 = 0 1 2 3"}, .out = {"1x4x2 = 6 0 -2 2 -2 0 -2 -2"}},
    {"back from half of it", "inverse=1 onesided=1", .in = {"1x3x2 = 6 0 -2 2 -2 0"},
     .out = {"1x4x1 = 0 1 2 3"}},
    {"padded or cut, on another axis", .vary = "n=1..5",
     .in = {"3x2x2", "scalar:int64 = $n", "scalar:int64 = 0"}, .out = {"$nx2x2"}},
    {"no parts", .in = {"1x4x3"}, .fails = "1 for real"},
};

static const oh_case stft_cases[] = {
    {"sums and differences", .in = {"1x4x1 = 1 2 4 8", "scalar:int64 = 2", "2 = 1 0.5"},
     .out = {"1x2x2x2 = 2 0 0 0 8 0 0 0"}},
    {"frames that overlap", .in = {"2x8", "scalar:int64 = 2", "", "scalar:int64 = 5"},
     .out = {"2x2x3x2"}},
    {"a long frame", .in = {"1x2x1", "scalar:int64 = 1", "3"}, .fails = "do not fit"},
};

#define FOURIER_OPS(id, kind, least, most, arguments, sentence)                                    \
    const oh_op oh_op_##id = {.name = #kind,                                                       \
                              .doc = sentence,                                                     \
                              .dialects = OH_IN_ONNX,                                              \
                              OH_INPUTS(least, most),                                              \
                              OH_OUTPUTS(1, 1),                                                    \
                              .args = arguments,                                                   \
                              .flags = OH_OP_FLOAT32,                                              \
                              .buffer_inputs = 1 << WINDOW,                                        \
                              .variant = kind,                                                     \
                              .plan = fourier_plan,                                                \
                              .run = fourier_run,                                                  \
                              .derive = derive_fourier,                                            \
                              OH_CASES(id##_cases)};                                               \
    const oh_op oh_op_##id##_gradient = {.name = #kind "Gradient",                                 \
                                         .doc = "The gradient of the signal.",                     \
                                         .dialects = OH_IN_ONNX,                                   \
                                         OH_INPUTS(1, DY + 1),                                     \
                                         OH_OUTPUTS(1, 1),                                         \
                                         .args = arguments,                                        \
                                         .flags = OH_OP_FLOAT32,                                   \
                                         .variant = kind,                                          \
                                         .plan = gradient_plan,                                    \
                                         .run = gradient_run}

FOURIER_OPS(dft, DFT, 1, 3, "axis inverse onesided", "The discrete Fourier transform on one axis.");
FOURIER_OPS(stft, STFT, 2, 4, "onesided", "The Fourier transform of each windowed frame.");
