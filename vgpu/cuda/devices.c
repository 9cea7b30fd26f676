/* Devices and their contexts, through the runtime and through the driver. */
#include <stdio.h>
#include <string.h>

#include "vgpu/card.h"
#include "vgpu/cuda/errors.h"
#include "vgpu/notes.h"

enum { CUDA_12, CUDA_13, LAYOUTS };
enum { STACK_BYTES = 1024, BUFFER_BYTES = 8 << 20, GREATEST_PRIORITY = -5 };

/* How cudaDeviceProp starts, in both layouts. */
typedef struct {
    char name[256];
    unsigned char uuid[16];
    char luid[8];
    unsigned node_mask;
    size_t total_bytes;
} first_properties;

static const size_t properties_bytes[LAYOUTS] = {[CUDA_12] = 1032, [CUDA_13] = 1008};

static const struct {
    size_t bytes, offset[LAYOUTS];
    int attribute;
} properties[] = {
#define PROPERTY(name, width, in_12, in_13, which)                                                 \
    {.bytes = width, .offset = {in_12, in_13}, .attribute = CU_DEVICE_ATTRIBUTE_##which},
#include "vgpu/cuda/properties.inc"
};

static int write_properties(first_properties *out, int device, int layout) {
    if (!oh_twin_has_device(device)) return oh_errors_raise(cudaErrorInvalidDevice);
    memset(out, 0, properties_bytes[layout]);
    snprintf(out->name, sizeof out->name, "%s", oh_twin_card()->name);
    oh_twin_uuid(device, out->uuid);
    out->total_bytes = oh_twin_card()->capacity;
    for (int i = 0; i < OH_COUNT(properties); i++) {
        void *field = (char *)out + properties[i].offset[layout];
        const int value = oh_twin_attribute(properties[i].attribute, device);
        if (properties[i].bytes == sizeof(size_t))
            *(size_t *)field = value;
        else
            *(int *)field = value;
    }
    return SUCCESS;
}

/* CUDA 12's header turns the plain name into this one. */
int cudaGetDeviceProperties_v2(first_properties *out, int device) {
    return write_properties(out, device, CUDA_12);
}

int cudaGetDeviceProperties(first_properties *out, int device) {
    return write_properties(out, device, CUDA_13);
}

int cudaGetDeviceCount(int *count) {
    *count = oh_twin_card()->devices;
    return *count ? SUCCESS : oh_errors_raise(cudaErrorNoDevice);
}

int cudaGetDevice(int *device) {
    *device = oh_twin_current();
    return SUCCESS;
}

int cudaSetDevice(int device) {
    return oh_twin_select(device) ? SUCCESS : oh_errors_raise(cudaErrorInvalidDevice);
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    if (!oh_twin_has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
    *value = oh_twin_attribute(attribute, device);
    return SUCCESS;
}

int cudaDeviceGetAttribute(int *value, int attribute, int device) {
    const int error = cuDeviceGetAttribute(value, attribute, device);
    return error ? oh_errors_raise(error) : SUCCESS;
}

int cudaDeviceGetPCIBusId(char *text, int room, int device) {
    snprintf(text, room, "0000:%02x:00.0",
             oh_twin_attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device));
    return SUCCESS;
}

/* Copies between devices take the same memory either way. */
int cudaDeviceCanAccessPeer(int *can, int device, int peer) {
    *can = 0;
    return SUCCESS;
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = GREATEST_PRIORITY;
    return SUCCESS;
}

int cudaDeviceGetLimit(size_t *value, int limit) {
    *value = limit == cudaLimitStackSize ? STACK_BYTES : BUFFER_BYTES;
    return SUCCESS;
}

int cudaDeviceSetLimit(int limit, size_t value) {
    size_t usual;
    cudaDeviceGetLimit(&usual, limit);
    if (value > usual)
        oh_notes_add(OH_VGPU_WARNING, "The program raises a limit of CUDA's, such as its stack or "
                                      "heap. What that takes is not counted; add it to --context.");
    return SUCCESS;
}

int cudaDriverGetVersion(int *version) {
    *version = OH_API_DRIVER_VERSION;
    return SUCCESS;
}

int cudaRuntimeGetVersion(int *version) {
    *version = oh_api_runtime_version();
    return SUCCESS;
}

ALIAS(cuCtxGetDevice, cudaGetDevice)
ALIAS(cuCtxGetLimit, cudaDeviceGetLimit)
ALIAS(cuCtxGetStreamPriorityRange, cudaDeviceGetStreamPriorityRange)
ALIAS(cuDeviceCanAccessPeer, cudaDeviceCanAccessPeer)
ALIAS(cuCtxSetLimit, cudaDeviceSetLimit)
ALIAS(cuDeviceGetPCIBusId, cudaDeviceGetPCIBusId)
ALIAS(cuDriverGetVersion, cudaDriverGetVersion)

int cuDeviceGetCount(int *count) {
    *count = oh_twin_card()->devices;
    return SUCCESS;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return oh_twin_has_device(ordinal) ? SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

int cuDeviceGetName(char *name, int room, int device) {
    snprintf(name, room, "%s", oh_twin_card()->name);
    return SUCCESS;
}

int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    oh_twin_uuid(device, uuid);
    return SUCCESS;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    *bytes = oh_twin_card()->capacity;
    return SUCCESS;
}

/* Each device has its primary context and no other. A handle points into this array. */
static char contexts[OH_VGPU_MAX_DEVICES];

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    if (!oh_twin_has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
    *flags = 0;
    *active = oh_twin_started(device);
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(char **context, int device) {
    if (!oh_twin_has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
    oh_twin_start(device);
    *context = &contexts[device];
    return SUCCESS;
}

int cuCtxGetCurrent(char **context) {
    *context = &contexts[oh_twin_current()];
    return SUCCESS;
}

int cuCtxSetCurrent(const char *context) {
    return !context || oh_twin_select((int)(context - contexts)) ? SUCCESS
                                                                 : CUDA_ERROR_INVALID_VALUE;
}

int cuCtxGetDevice_v2(int *device, const char *context) {
    *device = context ? (int)(context - contexts) : oh_twin_current();
    return SUCCESS;
}

NO_EFFECT(cuCtxSynchronize)
NO_EFFECT(cuCtxSynchronize_v2)
NO_EFFECT(cuDevicePrimaryCtxRelease_v2)
NO_EFFECT(cuInit)
NO_EFFECT(cudaDeviceSetCacheConfig)
NO_EFFECT(cudaDeviceSynchronize)
NO_EFFECT(cudaProfilerStart)
NO_EFFECT(cudaProfilerStop)
NO_EFFECT(cudaSetDeviceFlags)
