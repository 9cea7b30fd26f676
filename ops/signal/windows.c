/* The tables that go with a short-time Fourier transform: its window, and the mel filters. */
#include "harness/op/element.h"
#include "ops/tensor/common.h"

typedef enum { HANN, HAMMING, BLACKMAN } window_kind;

static oh_status plan_table(oh_call *c, const int64_t *dims, int rank) {
    oh_shape shape = OH_SCALAR;
    oh_dtype dtype;
    OH_TRY(oh_append_dims(c, &shape, dims, rank));
    OH_TRY(oh_read_dtype(c, "output_datatype", OH_F32, &dtype));
    oh_plan_output(c, 0, dtype, shape);
    return OH_OK;
}

static oh_status window_plan(oh_call *c) {
    int64_t size = 0;
    OH_TRY(oh_read_int(c, 0, "the size", &size));
    return plan_table(c, &size, 1);
}

static void window_run(oh_call *c) {
    /* Of the cosines of 0, 1 and 2 turns. */
    static const double weights[][3] = {
        [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
    const int64_t size = oh_tensor_count(&c->out[0]);
    const double period = (double)oh_max(1, size - !oh_node_int(c->node, "periodic", 1));
    for (int64_t i = 0; i < size; i++) {
        double value = 0;
        for (int turns = 0; turns < 3; turns++)
            value += weights[oh_variant(c)][turns] * cos(2 * M_PI * turns * (double)i / period);
        oh_store(c->out[0].data, c->out[0].dtype, i, value);
    }
}

#define WINDOW_OP(id, name_, kind, values)                                                         \
    static const oh_case id##_cases[] = {                                                          \
        {"periodic", .in = {"scalar:int64 = 4"}, .out = {"4 = " values}}};                         \
    const oh_op oh_op_##id##_window = {.name = name_ "Window",                                     \
                                       .doc = "A " name_ " window.",                               \
                                       .dialects = OH_IN_ONNX,                                     \
                                       OH_INPUTS(1, 1),                                            \
                                       OH_OUTPUTS(1, 1),                                           \
                                       .args = "output_datatype periodic",                         \
                                       .flags = OH_OP_HOST_CODE,                                   \
                                       .variant = kind,                                            \
                                       .plan = window_plan,                                        \
                                       .run = window_run,                                          \
                                       .gradient = OH_NO_GRADIENT,                                 \
                                       OH_CASES(id##_cases)}

WINDOW_OP(hann, "Hann", HANN, "0 0.5 1 0.5");
WINDOW_OP(hamming, "Hamming", HAMMING, "0.0869565 0.5434783 1 0.5434783");
WINDOW_OP(blackman, "Blackman", BLACKMAN, "0 0.34 1 0.34");

enum { FILTERS, DFT_LENGTH, SAMPLE_RATE, LOWEST, HIGHEST };

static oh_status mel_plan(oh_call *c) {
    int64_t dims[2] = {0};
    OH_TRY(oh_read_int(c, DFT_LENGTH, "dft_length", &dims[0]));
    OH_TRY(oh_read_int(c, FILTERS, "num_mel_bins", &dims[1]));
    for (int i = SAMPLE_RATE; i <= HIGHEST; i++) OH_TRY(oh_expect_count(c, i, "each frequency", 1));
    dims[0] = dims[0] / 2 + 1;
    return plan_table(c, dims, 2);
}

static double scalar_input(const oh_call *c, int input) {
    return oh_load(c->in[input].data, c->in[input].dtype, 0);
}

/* The bin of one of the filters' corners, which lie evenly on the mel scale: 2595 log10(1 + f/700).
 */
static double corner(const oh_call *c, int64_t number) {
    const double lowest = log1p(scalar_input(c, LOWEST) / 700),
                 highest = log1p(scalar_input(c, HIGHEST) / 700);
    const double share = (double)number / (scalar_input(c, FILTERS) + 2);
    const double hertz = 700 * expm1(lowest + share * (highest - lowest));
    return floor((scalar_input(c, DFT_LENGTH) + 1) * hertz / scalar_input(c, SAMPLE_RATE));
}

static void mel_run(oh_call *c) {
    const oh_tensor *y = &c->out[0];
    const int64_t filters = y->shape.dim[1];
    for (int64_t i = 0; i < oh_tensor_count(y); i++) {
        const int64_t bin = i / filters, filter = i % filters;
        const double at = (double)bin, top = corner(c, filter + 1);
        const double foot = corner(c, at < top ? filter : filter + 2);
        oh_store(y->data, y->dtype, i,
                 at == top     ? 1
                 : foot == top ? 0
                               : fmax(0, (at - foot) / (top - foot)));
    }
}

/* From 0 to 4900 Hz in three steps, 1 + f/700 doubles each time: the corners are 0, 700 and 2100.
 */
static const oh_case mel_cases[] = {
    {"one triangle",
     .in = {"scalar:int64 = 1", "scalar:int64 = 8", "scalar:int64 = 6000", "scalar = 0",
            "scalar = 4900"},
     .out = {"5x1 = 0 1 0.5 0 0"}},
};

const oh_op oh_op_mel_weight_matrix = {
    .name = "MelWeightMatrix",
    .doc = "Triangular filters that take a one-sided spectrum to the mel scale.",
    .dialects = OH_IN_ONNX,
    OH_INPUTS(5, 5),
    OH_OUTPUTS(1, 1),
    .args = "output_datatype",
    .flags = OH_OP_HOST_CODE,
    .plan = mel_plan,
    .run = mel_run,
    .gradient = OH_NO_GRADIENT,
    OH_CASES(mel_cases),
};
