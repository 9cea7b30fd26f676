#include "harness/device/cuda/cuda_device.h"

oh_status oh_cuda_check(cudaError_t result, const char *call, oh_error *err) {
    if (result == cudaSuccess) return OH_OK;
    cudaGetLastError(); /* or the next launch would report it again */
    if (result == cudaErrorNoKernelImageForDevice)
        return oh_fail(err, OH_DEVICE_FAILED,
                       "%s: this build has no code for the card; see docs/cuda.md", call);
    if (result == cudaErrorUnsupportedPtxVersion || result == cudaErrorInsufficientDriver)
        return oh_fail(err, OH_DEVICE_FAILED,
                       "%s: the driver is too old for this build's CUDA; update it, or build with "
                       "an older toolkit",
                       call);
    const bool fault = result >= cudaErrorIllegalAddress && result <= cudaErrorLaunchFailure;
    return oh_fail(err, result == cudaErrorMemoryAllocation ? OH_DEVICE_OOM : OH_DEVICE_FAILED,
                   "%s%s: %s", fault ? "a kernel fault, not a lack of memory: " : "", call,
                   cudaGetErrorString(result));
}

oh_status oh_cublas_check(cublasStatus_t result, const char *call, oh_error *err) {
    if (result == CUBLAS_STATUS_SUCCESS) return OH_OK;
    cudaGetLastError();
    return oh_fail(err,
                   result == CUBLAS_STATUS_ALLOC_FAILED    ? OH_DEVICE_OOM
                   : result == CUBLAS_STATUS_NOT_SUPPORTED ? OH_LIBRARY_LIMIT
                                                           : OH_DEVICE_FAILED,
                   "%s: %s", call, cublasGetStatusString(result));
}

/* cuDNN 9 groups its statuses by thousands. Its ALLOC_FAILED means the host. */
oh_status oh_cudnn_check(cudnnStatus_t result, const char *call, oh_error *err) {
    if (result == CUDNN_STATUS_SUCCESS) return OH_OK;
    const bool exhausted = cudaGetLastError() == cudaErrorMemoryAllocation ||
                           result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    const bool is_installation = result >= CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER &&
                                 result <= CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
    char detail[512] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    if (is_installation)
        return oh_fail(err, OH_DEVICE_FAILED,
                       "%s: this installation of cuDNN is incomplete, or does not suit the driver "
                       "or the card: %s %s",
                       call, cudnnGetErrorString(result), detail);
    return oh_fail(err,
                   exhausted                                                 ? OH_DEVICE_OOM
                   : (int)result / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000 ? OH_LIBRARY_LIMIT
                                                                             : OH_DEVICE_FAILED,
                   "%s: %s %s", call, cudnnGetErrorString(result), detail);
}
