/* Allocating and freeing, through the runtime and through the driver. */
#include "vgpu/card.h"
#include "vgpu/cuda/errors.h"
#include "vgpu/memory.h"
#include "vgpu/notes.h"

/* How cudaPointerAttributes starts; the rest is reserved. */
typedef struct {
    int type, device;
    const void *device_address, *host_address;
} pointer_attributes;

static int raised(int error) {
    return error ? oh_errors_raise(error) : SUCCESS;
}

int cuMemAlloc_v2(void **address, size_t bytes) {
    *address = bytes ? oh_memory_alloc(oh_twin_current(), bytes) : NULL;
    return *address || !bytes ? SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

int cuMemFree_v2(void *address) {
    oh_twin_start(oh_twin_current());
    return !address || oh_memory_free(address) ? SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int cudaMalloc(void **address, size_t bytes) {
    return raised(cuMemAlloc_v2(address, bytes));
}

int cudaFree(void *address) {
    return raised(cuMemFree_v2(address));
}

int cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    oh_twin_start(oh_twin_current());
    if (free_bytes) *free_bytes = oh_memory_free_bytes(oh_twin_current());
    if (total_bytes) *total_bytes = oh_twin_card()->capacity;
    return SUCCESS;
}

ALIAS(cuMemGetInfo_v2, cudaMemGetInfo)

/* Host memory. */

static int alloc_host(void **address, oh_range_kind kind, size_t bytes) {
    *address = bytes ? oh_memory_alloc_host(kind, bytes) : NULL;
    return *address || !bytes ? SUCCESS : oh_errors_raise(cudaErrorMemoryAllocation);
}

int cudaMallocHost(void **address, size_t bytes) {
    return alloc_host(address, OH_RANGE_PINNED, bytes);
}

int cudaHostAlloc(void **address, size_t bytes, unsigned flags) {
    return alloc_host(address, OH_RANGE_PINNED, bytes);
}

int cudaMallocManaged(void **address, size_t bytes, unsigned flags) {
    oh_notes_add(OH_VGPU_ASSUMPTION, "Managed memory, such as a paged optimizer's, is not counted: "
                                     "the driver moves it to the host when the card is full.");
    return alloc_host(address, OH_RANGE_MANAGED, bytes);
}

int cudaHostRegister(void *address, size_t bytes, unsigned flags) {
    return oh_memory_register(address, bytes) ? SUCCESS
                                              : oh_errors_raise(cudaErrorMemoryAllocation);
}

int cudaHostGetDevicePointer(void **on_device, void *on_host, unsigned flags) {
    *on_device = on_host;
    return SUCCESS;
}

ALIAS(cudaFreeHost, cudaFree)
ALIAS(cudaHostUnregister, cudaFree)
NO_EFFECT(cudaMemAdvise)
NO_EFFECT(cudaMemAdvise_v2)
NO_EFFECT(cudaMemPrefetchAsync)
NO_EFFECT(cudaMemPrefetchAsync_v2)

/* What an address is. */

int cudaPointerGetAttributes(pointer_attributes *out, const void *address) {
    static const int types[] = {
        [OH_RANGE_NONE] = cudaMemoryTypeUnregistered, [OH_RANGE_DEVICE] = cudaMemoryTypeDevice,
        [OH_RANGE_RESERVED] = cudaMemoryTypeDevice,   [OH_RANGE_PINNED] = cudaMemoryTypeHost,
        [OH_RANGE_MANAGED] = cudaMemoryTypeManaged,   [OH_RANGE_REGISTERED] = cudaMemoryTypeHost,
    };
    const oh_range range = oh_memory_find(address);
    *out = (pointer_attributes){
        .type = types[range.kind],
        .device = range.device,
        .device_address = range.kind == OH_RANGE_NONE ? NULL : address,
        .host_address = types[range.kind] == cudaMemoryTypeDevice ? NULL : address,
    };
    return SUCCESS;
}

int cuPointerGetAttribute(void *value, int attribute, const void *address) {
    pointer_attributes found;
    cudaPointerGetAttributes(&found, address);
    if (!found.device_address) return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: *(const void **)value = address; return SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)value = found.device; return SUCCESS;
    default: return oh_notes_missing(__func__, CUDA_ERROR_NOT_SUPPORTED);
    }
}

/* The driver's own pool, which PyTorch's cudaMallocAsync backend uses. A handle points into this.
 */
static char pools[OH_VGPU_MAX_DEVICES];

int cudaMallocAsync(void **address, size_t bytes, void *stream) {
    oh_notes_add(OH_VGPU_WARNING, "The pool of cudaMallocAsync is taken to cache nothing.");
    return cudaMalloc(address, bytes);
}

int cudaFreeAsync(void *address, void *stream) {
    return cudaFree(address);
}

int cudaDeviceGetDefaultMemPool(char **pool, int device) {
    if (!oh_twin_has_device(device)) return oh_errors_raise(cudaErrorInvalidDevice);
    *pool = &pools[device];
    return SUCCESS;
}

int cudaMemPoolGetAttribute(const char *pool, int attribute, void *value) {
    const bool now = attribute == cudaMemPoolAttrReservedMemCurrent ||
                     attribute == cudaMemPoolAttrUsedMemCurrent;
    const bool peak =
        attribute == cudaMemPoolAttrReservedMemHigh || attribute == cudaMemPoolAttrUsedMemHigh;
    if (!now && !peak) return oh_errors_raise(oh_notes_missing(__func__, cudaErrorNotSupported));
    *(uint64_t *)value = oh_memory_allocated((int)(pool - pools), peak);
    return SUCCESS;
}

NO_EFFECT(cudaMemPoolSetAccess)
NO_EFFECT(cudaMemPoolSetAttribute)
NO_EFFECT(cudaMemPoolTrimTo)
