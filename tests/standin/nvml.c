/* NVML. GPUs share a PCIe switch in pairs, and a host bridge in fours. */
#include <stdlib.h>

#include "harness/device/cuda/cuda_device.h"
#include "tests/standin/standin.h"

#define EXPORTED __attribute__((visibility("default")))

typedef struct {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
} process;

const char *const oh_nvml_library = OH_STANDIN_MODULE;

EXPORTED int nvmlInit_v2(void);
EXPORTED int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, intptr_t *gpu);
EXPORTED int nvmlDeviceGetTopologyCommonAncestor(intptr_t first, intptr_t second, int *level);
EXPORTED int nvmlDeviceGetComputeRunningProcesses_v3(intptr_t gpu, unsigned *count, process *list);
EXPORTED int nvmlDeviceGetGraphicsRunningProcesses_v3(intptr_t gpu, unsigned *count, process *list);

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
    *count = list->bytes > 0;
    return 0;
}

/* The same process, as NVML lists one that both computes and draws. */
int nvmlDeviceGetGraphicsRunningProcesses_v3(intptr_t gpu, unsigned *count, process *list) {
    return nvmlDeviceGetComputeRunningProcesses_v3(gpu, count, list);
}
