/* NVML. GPUs share a PCIe switch in pairs, and a host bridge in fours. NVLink may join them all. */
#include <stdlib.h>

#include "harness/device/cuda/cuda_device.h"
#include "tests/standin/standin.h"

#define EXPORTED __attribute__((visibility("default")))

typedef struct {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
} process;

typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} memory_info;

const char *const oh_nvml_library = OH_STANDIN_MODULE;

EXPORTED int nvmlInit_v2(void);
EXPORTED int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, intptr_t *gpu);
EXPORTED int nvmlDeviceGetTopologyCommonAncestor(intptr_t first, intptr_t second, int *level);
EXPORTED int nvmlDeviceGetComputeRunningProcesses_v3(intptr_t gpu, unsigned *count, process *list);
EXPORTED int nvmlDeviceGetGraphicsRunningProcesses_v3(intptr_t gpu, unsigned *count, process *list);
EXPORTED int nvmlDeviceGetP2PStatus(intptr_t first, intptr_t second, int capability, int *status);
EXPORTED int nvmlDeviceGetMemoryInfo_v2(intptr_t gpu, memory_info *memory);

int nvmlInit_v2(void) {
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, intptr_t *gpu) {
    *gpu = strtol(bus_id + strlen("0000:"), NULL, 16);
    return 0;
}

int nvmlDeviceGetTopologyCommonAncestor(intptr_t first, intptr_t second, int *level) {
    *level = (first - 1) / 2 == (second - 1) / 2   ? 10
             : (first - 1) / 4 == (second - 1) / 4 ? 30
                                                   : 50;
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(intptr_t gpu, unsigned *count, process *list) {
    *list = (process){(unsigned)gpu + 4000000, (unsigned long long)standin_setting("OTHERS_MIB", 0)
                                                   << 20};
    *count = list->bytes > 0 && !standin_setting("CONTAINER", 0);
    return 0;
}

/* The same process, as NVML lists one that both computes and draws. */
int nvmlDeviceGetGraphicsRunningProcesses_v3(intptr_t gpu, unsigned *count, process *list) {
    return nvmlDeviceGetComputeRunningProcesses_v3(gpu, count, list);
}

int nvmlDeviceGetP2PStatus(intptr_t first, intptr_t second, int capability, int *status) {
    enum { NVLINK = 2, NOT_SUPPORTED = 5 };
    (void)first, (void)second;
    *status = capability == NVLINK && standin_setting("NVLINK", 0) ? 0 : NOT_SUPPORTED;
    return 0;
}

int nvmlDeviceGetMemoryInfo_v2(intptr_t gpu, memory_info *memory) {
    enum { VERSION_MISMATCH = 25 };
    struct cudaDeviceProp slice;
    if (memory->version != (2 << 24 | sizeof *memory)) return VERSION_MISMATCH;
    cudaGetDeviceProperties(&slice, (int)gpu - 1);
    const int64_t slices = standin_setting("MIG_SLICES", 1);
    memory->total = slice.totalGlobalMem * (size_t)slices;
    /* Under MIG, every other slice is full. */
    memory->used =
        ((size_t)standin_setting("OTHERS_MIB", 0) << 20) + memory->total - slice.totalGlobalMem;
    memory->free = memory->total - memory->used;
    return 0;
}
