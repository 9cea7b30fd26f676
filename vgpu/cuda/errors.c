/* The runtime and the driver give these errors the same numbers. */
#include "vgpu/cuda/errors.h"

#include "vgpu/api.h"

typedef struct {
    int error;
    const char *runtime_name, *driver_name, *text;
} description;

#define DESCRIBE(runtime, driver, words)                                                           \
    { .error = runtime, .runtime_name = #runtime, .driver_name = #driver, .text = words }

static const description descriptions[] = {
    DESCRIBE(cudaSuccess, CUDA_SUCCESS, "no error"),
    DESCRIBE(cudaErrorInvalidValue, CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    DESCRIBE(cudaErrorMemoryAllocation, CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    DESCRIBE(cudaErrorNoDevice, CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    DESCRIBE(cudaErrorInvalidDevice, CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    DESCRIBE(cudaErrorIllegalState, CUDA_ERROR_ILLEGAL_STATE, "the stream is in the wrong state"),
    DESCRIBE(cudaErrorNotSupported, CUDA_ERROR_NOT_SUPPORTED, "not provided by the virtual GPU"),
    DESCRIBE(cudaErrorUnknown, CUDA_ERROR_UNKNOWN, "unknown error"),
};

static _Thread_local int last_error;

static const description *describe(int error) {
    int i = 0;
    while (i < OH_COUNT(descriptions) - 1 && descriptions[i].error != error) i++;
    return &descriptions[i];
}

int oh_errors_raise(int error) {
    last_error = error;
    return error;
}

int cudaPeekAtLastError(void) {
    return last_error;
}

int cudaGetLastError(void) {
    const int error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(int error) {
    return describe(error)->runtime_name;
}

const char *cudaGetErrorString(int error) {
    return describe(error)->text;
}

int cuGetErrorName(int error, const char **name) {
    *name = describe(error)->driver_name;
    return SUCCESS;
}

int cuGetErrorString(int error, const char **text) {
    *text = describe(error)->text;
    return SUCCESS;
}

/* The driver's log stays empty. */
int cuLogsRegisterCallback(void *function, void *data, void **handle) {
    if (handle) *handle = oh_api_token();
    return SUCCESS;
}

NO_EFFECT(cuLogsUnregisterCallback)
