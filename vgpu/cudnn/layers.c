/* cuDNN's handle, and the layers that PyTorch runs through the older API, but for RNNs. */
#include <stdlib.h>

#include "vgpu/cudnn/real.h"
#include "vgpu/notes.h"

/* The longest that cuDNN takes. */
enum { LONGEST_CTC_LABEL = 256 };

typedef struct {
    void *stream;
} handle_state;

int cudnnCreate(handle_state **handle) {
    *handle = calloc(1, sizeof **handle);
    return *handle ? SUCCESS : CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
}

int cudnnDestroy(handle_state *handle) {
    free(handle);
    return SUCCESS;
}

int cudnnSetStream(handle_state *handle, void *stream) {
    handle->stream = stream;
    return SUCCESS;
}

int cudnnGetStream(const handle_state *handle, void **stream) {
    *stream = handle->stream;
    return SUCCESS;
}

/* Batch norm has buffers only in its persistent mode, which channels-last data gets. They hold
 * partial sums for each channel, and do not grow with the batch. */
static int give_no_buffer(int mode, size_t *bytes) {
    if (mode == CUDNN_BATCHNORM_SPATIAL_PERSISTENT)
        oh_notes_add(OH_VGPU_ASSUMPTION, "cuDNN's channels-last batch norm takes no workspace.");
    *bytes = 0;
    return SUCCESS;
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(void *handle, int mode, int fusion,
                                                             void *x, void *z, void *y, void *scale,
                                                             void *activation, size_t *bytes) {
    return give_no_buffer(mode, bytes);
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(void *handle, int mode, int fusion, void *x,
                                                      void *y, void *dy, void *dz, void *dx,
                                                      void *scale, void *activation,
                                                      size_t *bytes) {
    return give_no_buffer(mode, bytes);
}

int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void *handle, int mode, int fusion,
                                                         void *activation, void *x, size_t *bytes) {
    return give_no_buffer(mode, bytes);
}

/* The softmax of the scores, and the forward and backward variables of Graves's algorithm: one for
 * each time, and each label with the blanks around it. */
static int give_ctc_workspace(const void *scores, const int *label_lengths, size_t *bytes) {
    int type, rank, sizes[3] = {0}, strides[3];
    const int status = oh_cudnn_real()->get_tensor(scores, 3, &type, &rank, sizes, strides);
    const int64_t times = sizes[0], batch = sizes[1], classes = sizes[2];
    int64_t longest = label_lengths ? 0 : LONGEST_CTC_LABEL;
    for (int i = 0; label_lengths && i < batch; i++) longest = oh_max(longest, label_lengths[i]);
    *bytes = oh_size_mul(times * batch, (classes + 2 * (2 * longest + 1)) * (int64_t)sizeof(float));
    oh_notes_estimate("cuDNN's CTC workspace", *bytes);
    return status;
}

int cudnnGetCTCLossWorkspaceSize(void *handle, const void *scores, const void *gradients,
                                 const int *labels, const int *label_lengths,
                                 const int *input_lengths, int algorithm, void *loss,
                                 size_t *bytes) {
    return give_ctc_workspace(scores, label_lengths, bytes);
}

int cudnnGetCTCLossWorkspaceSize_v8(void *handle, int algorithm, void *loss, const void *scores,
                                    const void *gradients, size_t *bytes) {
    return give_ctc_workspace(scores, NULL, bytes);
}

NO_EFFECT(cudnnBatchNormalizationBackward)
NO_EFFECT(cudnnBatchNormalizationBackwardEx)
NO_EFFECT(cudnnBatchNormalizationForwardInference)
NO_EFFECT(cudnnBatchNormalizationForwardTraining)
NO_EFFECT(cudnnBatchNormalizationForwardTrainingEx)
NO_EFFECT(cudnnCTCLoss)
NO_EFFECT(cudnnCTCLoss_v8)
NO_EFFECT(cudnnPoolingForward)
NO_EFFECT(cudnnSpatialTfGridGeneratorBackward)
NO_EFFECT(cudnnSpatialTfGridGeneratorForward)
NO_EFFECT(cudnnSpatialTfSamplerBackward)
NO_EFFECT(cudnnSpatialTfSamplerForward)
