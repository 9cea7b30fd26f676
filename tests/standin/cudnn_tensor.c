#include "tests/standin/cudnn_tensor.h"

#include <stdlib.h>

struct cudnnContext {
    int device;
};

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    if (standin_setting("CUDNN_ERROR", 0)) return (cudnnStatus_t)standin_setting("CUDNN_ERROR", 0);
    *handle = malloc(sizeof **handle);
    if (!*handle) return CUDNN_STATUS_ALLOC_FAILED;
    (*handle)->device = standin_current_device();
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

bool standin_is_cudnn_handle(const void *handle) {
    return handle && ((const struct cudnnContext *)handle)->device == standin_current_device();
}

cudnnStatus_t standin_finish(bool valid) {
    standin_close_all();
    return valid ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

bool standin_tensor_of(cudnnTensorDescriptor_t descriptor, const void *data,
                       standin_tensor *tensor) {
    cudnnDataType_t type;
    int rank, dims[5], strides[5];
    if (cudnnGetTensorNdDescriptor(descriptor, 5, &type, &rank, dims, strides) !=
            CUDNN_STATUS_SUCCESS ||
        type != CUDNN_DATA_FLOAT || rank < 4 || rank > 5)
        return false;
    *tensor = (standin_tensor){{1, 1, 1, 1, 1}, .count = 1, .data = (float *)data};
    int64_t last = 0;
    for (int i = 0; i < rank; i++) {
        const int axis = i < 2 ? i : i + 5 - rank;
        tensor->count *= tensor->dim[axis] = dims[i];
        tensor->stride[axis] = strides[i];
        last += (int64_t)(dims[i] - 1) * strides[i];
    }
    return !data || standin_open(data, (last + 1) * (int64_t)sizeof(float), "a cuDNN tensor");
}

float *standin_at(const standin_tensor *tensor, const int64_t position[5]) {
    float *address = tensor->data;
    for (int axis = 0; axis < 5; axis++) address += position[axis] * tensor->stride[axis];
    return address;
}

float *standin_element(const standin_tensor *tensor, int64_t index, int64_t position[5]) {
    for (int axis = 4; axis >= 0; index /= tensor->dim[axis--])
        position[axis] = index % tensor->dim[axis];
    return standin_at(tensor, position);
}
