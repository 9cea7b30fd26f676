/* NVML: PyTorch counts devices with it, and names processes in its out-of-memory message. Callers
 * look each call up by name, and report one that is not here. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "vgpu/card.h"
#include "vgpu/memory.h"

/* From nvml.h, which neither a toolkit's usual parts nor PyTorch's wheels hold. */
enum { INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7 };

typedef struct {
    uint64_t total, free, used;
} memory_info;

typedef struct {
    unsigned version;
    uint64_t total, reserved, free, used;
} memory_info_v2;

typedef struct {
    unsigned pid;
    uint64_t used;
} process_info;

typedef struct {
    process_info first;
    unsigned gpu_instance, compute_instance;
} process_info_v2;

/* A handle points into this. CUDA_VISIBLE_DEVICES can name more devices than there are. */
static char handles[OH_VGPU_MAX_DEVICES + 1];

static int device_of(const char *handle) {
    return (int)oh_min(handle - handles, oh_twin_card()->devices - 1);
}

NO_EFFECT(nvmlInit)
NO_EFFECT(nvmlInitWithFlags)
NO_EFFECT(nvmlInit_v2)
NO_EFFECT(nvmlShutdown)

const char *nvmlErrorString(int error) {
    return error ? "not provided by the virtual GPU" : "no error";
}

int nvmlSystemGetCudaDriverVersion(int *version) {
    *version = OH_API_DRIVER_VERSION;
    return SUCCESS;
}

int nvmlSystemGetDriverVersion(char *text, unsigned room) {
    snprintf(text, room, "999.0");
    return SUCCESS;
}

int nvmlDeviceGetCount(unsigned *count) {
    *count = oh_twin_card()->physical_devices;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex(unsigned index, char **handle) {
    const bool exists = index < (unsigned)oh_twin_card()->physical_devices;
    *handle = exists ? &handles[index] : NULL;
    return exists ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, char **handle) {
    const char *bus = strchr(id, ':');
    return nvmlDeviceGetHandleByIndex(bus ? (unsigned)strtoul(bus + 1, NULL, 16) - 1 : ~0U, handle);
}

int nvmlDeviceGetName(const char *handle, char *name, unsigned room) {
    snprintf(name, room, "%s", oh_twin_card()->name);
    return SUCCESS;
}

int nvmlDeviceGetUUID(const char *handle, char *text, unsigned room) {
    snprintf(text, room, "GPU-00000000-0000-0000-0000-%012x", device_of(handle) + 1);
    return SUCCESS;
}

int nvmlDeviceGetCudaComputeCapability(const char *handle, int *major, int *minor) {
    *major = oh_twin_card()->capability / 10;
    *minor = oh_twin_card()->capability % 10;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(const char *handle, memory_info *out) {
    const int64_t total = oh_twin_card()->capacity,
                  unused = oh_memory_free_bytes(device_of(handle));
    *out = (memory_info){.total = total, .free = unused, .used = total - unused};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(const char *handle, memory_info_v2 *out) {
    memory_info info;
    nvmlDeviceGetMemoryInfo(handle, &info);
    *out = (memory_info_v2){
        .version = out->version, .total = info.total, .free = info.free, .used = info.used};
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses(const char *handle, unsigned *count, process_info *out) {
    const bool has_room = *count && out;
    *count = 1;
    if (!has_room) return INSUFFICIENT_SIZE;
    *out = (process_info){getpid(), oh_vgpu_used_bytes(device_of(handle))};
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v2(const char *handle, unsigned *count,
                                            process_info_v2 *out) {
    const int status =
        nvmlDeviceGetComputeRunningProcesses(handle, count, out ? &out->first : NULL);
    if (status == SUCCESS) out->gpu_instance = out->compute_instance = ~0U;
    return status;
}

/* Loggers ask for these; the card is always idle and cold. */

int nvmlDeviceGetUtilizationRates(const char *handle, unsigned percent[2]) {
    percent[0] = percent[1] = 0;
    return SUCCESS;
}

int nvmlDeviceGetPowerUsage(const char *handle, unsigned *milliwatts) {
    *milliwatts = 0;
    return SUCCESS;
}

int nvmlDeviceGetTemperature(const char *handle, int sensor, unsigned *reading) {
    *reading = 0;
    return SUCCESS;
}

/* As on a card without NVLink. */
int nvmlDeviceGetNvLinkRemoteDeviceType(void) {
    return NOT_SUPPORTED;
}

ALIAS(nvmlDeviceGetClockInfo, nvmlDeviceGetTemperature)
ALIAS(nvmlDeviceGetComputeRunningProcesses_v3, nvmlDeviceGetComputeRunningProcesses_v2)
ALIAS(nvmlDeviceGetCount_v2, nvmlDeviceGetCount)
ALIAS(nvmlDeviceGetGpuFabricInfoV, nvmlDeviceGetNvLinkRemoteDeviceType)
ALIAS(nvmlDeviceGetHandleByIndex_v2, nvmlDeviceGetHandleByIndex)
ALIAS(nvmlDeviceGetNvLinkRemotePciInfo_v2, nvmlDeviceGetNvLinkRemoteDeviceType)
ALIAS(nvmlSystemGetCudaDriverVersion_v2, nvmlSystemGetCudaDriverVersion)
