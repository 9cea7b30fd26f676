/* cuDNN's RNNs. The weights are laid out as cuDNN does it: all matrices, then all biases. */
#include <stdlib.h>

#include "vgpu/card.h"
#include "vgpu/cudnn/real.h"
#include "vgpu/notes.h"

/* cuRAND's XORWOW state, for each thread that draws. */
enum { RANDOM_STATE_BYTES = 48, DRAWING_THREADS_PER_SM = 1024 };

typedef struct {
    int64_t gates;
    /* Vectors that backward needs, for each step and layer, beside the layer's output. An LSTM's
     * and a GRU's are those that give the reserve sizes in pytorch/pytorch issue 2895. */
    int64_t kept;
} cell;

static const cell cells[] = {
    [CUDNN_RNN_RELU] = {.gates = 1, .kept = 1},
    [CUDNN_RNN_TANH] = {.gates = 1, .kept = 1},
    [CUDNN_LSTM] = {.gates = 4, .kept = 5},
    [CUDNN_GRU] = {.gates = 3, .kept = 6},
};

typedef struct {
    float probability;
} dropout_state;

typedef struct {
    cell cell;
    int type;
    int64_t input, hidden, output; /* output is less than hidden where there is a projection */
    int64_t layers, directions;
    bool drops;
} rnn_state;

typedef struct {
    int64_t steps; /* of all sequences together, padding included */
} sequences_state;

static int create(void *out, size_t bytes) {
    void *created = calloc(1, bytes);
    *(void **)out = created;
    return created ? SUCCESS : CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
}

int cudnnCreateDropoutDescriptor(dropout_state **dropout) {
    return create(dropout, sizeof **dropout);
}

int cudnnCreateRNNDescriptor(rnn_state **rnn) {
    return create(rnn, sizeof **rnn);
}

int cudnnCreateRNNDataDescriptor(sequences_state **sequences) {
    return create(sequences, sizeof **sequences);
}

int cudnnDestroyRNNDescriptor(void *descriptor) {
    free(descriptor);
    return SUCCESS;
}

int cudnnDropoutGetStatesSize(void *handle, size_t *bytes) {
    *bytes = (size_t)oh_twin_card()->sms * DRAWING_THREADS_PER_SM * RANDOM_STATE_BYTES;
    return SUCCESS;
}

int cudnnSetDropoutDescriptor(dropout_state *dropout, void *handle, float probability) {
    dropout->probability = probability;
    return SUCCESS;
}

int cudnnSetRNNDescriptor_v8(rnn_state *rnn, int algorithm, int mode, int bias_mode, int direction,
                             int input_mode, int type, int math_precision, int math_type, int input,
                             int hidden, int projection, int layers, const dropout_state *dropout) {
    if (mode < 0 || mode >= OH_COUNT(cells)) return CUDNN_STATUS_BAD_PARAM;
    if (bias_mode != CUDNN_RNN_DOUBLE_BIAS || input_mode != CUDNN_LINEAR_INPUT)
        return oh_notes_missing(__func__, CUDNN_STATUS_NOT_SUPPORTED);
    *rnn = (rnn_state){
        .cell = cells[mode],
        .type = type,
        .input = input,
        .hidden = hidden,
        .output = projection ? projection : hidden,
        .layers = layers,
        .directions = direction == CUDNN_BIDIRECTIONAL ? 2 : 1,
        .drops = dropout && dropout->probability > 0,
    };
    return SUCCESS;
}

int cudnnSetRNNDataDescriptor(sequences_state *sequences, int type, int layout, int longest,
                              int batch) {
    sequences->steps = (int64_t)longest * batch;
    return SUCCESS;
}

/* A pass is one direction of one layer. */
static int64_t input_of(const rnn_state *rnn, int64_t pass) {
    return pass < rnn->directions ? rnn->input : rnn->output * rnn->directions;
}

static int64_t projection_elements(const rnn_state *rnn) {
    return rnn->output < rnn->hidden ? rnn->output * rnn->hidden : 0;
}

static int64_t matrix_elements_before(const rnn_state *rnn, int64_t pass) {
    int64_t elements = 0;
    for (int64_t earlier = 0; earlier < pass; earlier++)
        elements += rnn->cell.gates * rnn->hidden * (input_of(rnn, earlier) + rnn->output) +
                    projection_elements(rnn);
    return elements;
}

static int64_t bias_start(const rnn_state *rnn, int64_t pass, int64_t part) {
    return matrix_elements_before(rnn, rnn->layers * rnn->directions) +
           (pass * 2 * rnn->cell.gates + part) * rnn->hidden;
}

int cudnnGetRNNWeightSpaceSize(void *handle, const rnn_state *rnn, size_t *bytes) {
    *bytes = bias_start(rnn, rnn->layers * rnn->directions, 0) * oh_cudnn_type_bytes(rnn->type);
    return SUCCESS;
}

static int describe(void *tensor, int type, int64_t rows, int64_t columns) {
    const int sizes[] = {1, (int)rows, (int)columns};
    const int strides[] = {(int)(rows * columns), (int)columns, 1};
    return tensor ? oh_cudnn_real()->set_tensor(tensor, type, 3, sizes, strides) : SUCCESS;
}

/* A pass's parts are its gates for the input, its gates for the state, and its projection. */
int cudnnGetRNNWeightParams(void *handle, const rnn_state *rnn, int pass, size_t space_bytes,
                            char *space, int part, void *matrix, void **matrix_address, void *bias,
                            void **bias_address) {
    const int64_t gates = rnn->cell.gates, width = oh_cudnn_type_bytes(rnn->type);
    const int64_t for_input = oh_min(part, gates), for_state = part - for_input;
    const int64_t start = matrix_elements_before(rnn, pass) +
                          rnn->hidden * (for_input * input_of(rnn, pass) + for_state * rnn->output);
    const bool is_projection = part == 2 * gates;
    if (matrix_address) *matrix_address = space + start * width;
    if (bias_address)
        *bias_address = is_projection ? NULL : space + bias_start(rnn, pass, part) * width;
    if (is_projection) return describe(matrix, rnn->type, rnn->output, rnn->hidden);
    const int64_t columns = part < gates ? input_of(rnn, pass) : rnn->output;
    const int status = describe(matrix, rnn->type, rnn->hidden, columns);
    return status == SUCCESS ? describe(bias, rnn->type, rnn->hidden, 1) : status;
}

/* The workspace is taken to hold the weights transposed, and every gate and output of every step.
 */
int cudnnGetRNNTempSpaceSizes(void *handle, const rnn_state *rnn, int mode,
                              const sequences_state *sequences, size_t *workspace_bytes,
                              size_t *reserve_bytes) {
    const int64_t vector_bytes = oh_size_mul(sequences->steps, rnn->hidden * rnn->directions *
                                                                   oh_cudnn_type_bytes(rnn->type));
    const int64_t between_layers = (rnn->layers - 1) * (rnn->drops ? 2 : 1);
    const int64_t kept = rnn->layers * (rnn->cell.kept + !!projection_elements(rnn));
    const int64_t reserve =
        mode == CUDNN_FWD_MODE_TRAINING ? oh_size_mul(vector_bytes, kept + between_layers) : 0;
    size_t weight_bytes;
    cudnnGetRNNWeightSpaceSize(handle, rnn, &weight_bytes);
    const int64_t workspace =
        oh_size_add(weight_bytes, oh_size_mul(vector_bytes, rnn->layers * (rnn->cell.gates + 1)));
    if (workspace_bytes) *workspace_bytes = workspace;
    if (reserve_bytes) *reserve_bytes = reserve;
    oh_notes_estimate("cuDNN's RNN buffers", oh_size_add(workspace, reserve));
    return SUCCESS;
}

ALIAS(cudnnDestroyDropoutDescriptor, cudnnDestroyRNNDescriptor)
ALIAS(cudnnDestroyRNNDataDescriptor, cudnnDestroyRNNDescriptor)
ALIAS(cudnnRestoreDropoutDescriptor, cudnnSetDropoutDescriptor)
NO_EFFECT(cudnnRNNBackwardData_v8)
NO_EFFECT(cudnnRNNBackwardWeights_v8)
NO_EFFECT(cudnnRNNForward)
