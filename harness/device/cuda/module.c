#include <stdio.h>

#include "harness/device/cuda/cuda_device.h"

static oh_status count_gpus(int *count, oh_error *err) {
    *count = 0;
    const cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaSuccess && *count > 0) return OH_OK;
    return oh_fail(err, OH_DEVICE_FAILED, "there is no usable GPU (%s)",
                   cudaGetErrorString(result == cudaSuccess ? cudaErrorNoDevice : result));
}

static oh_status describe(int index, oh_gpu_facts *facts, oh_error *err) {
    struct cudaDeviceProp properties;
    OH_TRY(
        oh_cuda_check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties", err));
    *facts = (oh_gpu_facts){.compute_capability = 10 * properties.major + properties.minor,
                            .total_bytes = (int64_t)properties.totalGlobalMem};
    snprintf(facts->name, sizeof facts->name, "%s", properties.name);
    oh_nvml_others(index, &facts->others_bytes, &facts->other_processes);
    return OH_OK;
}

static void versions(int *driver, int *runtime, int *cudnn) {
    *driver = *runtime = 0;
    cudaDriverGetVersion(driver);
    cudaRuntimeGetVersion(runtime);
    *cudnn = (int)cudnnGetVersion();
}

__attribute__((visibility("default"))) const oh_cuda_module oh_cuda_module_table = {
    OH_CUDA_MODULE_VERSION, OH_VERSION, count_gpus, describe, oh_nvml_link, oh_cuda_open, versions};
