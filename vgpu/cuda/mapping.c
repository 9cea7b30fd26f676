/* Addresses and memory that are had apart, as for expandable segments. Memory lasts until its
 * handle has been released and its last mapping is gone, in either order. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "vgpu/card.h"
#include "vgpu/memory.h"

/* How CUmemAllocationProp starts. */
typedef struct {
    int type, handle_types, location_type, device;
} allocation_properties;

typedef struct {
    size_t bytes;
    int device;
    atomic_int users; /* the handle, and each mapping */
} physical_memory;

typedef struct mapping {
    uintptr_t start;
    physical_memory *memory;
    struct mapping *next;
} mapping;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mapping *mappings;

int cuMemGetAllocationGranularity(size_t *bytes, const void *properties, int option) {
    *bytes = OH_MEMORY_PAGE;
    return SUCCESS;
}

int cuMemAddressReserve(void **address, size_t bytes, size_t alignment, void *hint,
                        uint64_t flags) {
    *address = oh_memory_reserve(oh_twin_current(), bytes);
    return *address ? SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

int cuMemAddressFree(void *address, size_t bytes) {
    return oh_memory_free(address) ? SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int cuMemCreate(physical_memory **handle, size_t bytes, const allocation_properties *properties,
                uint64_t flags) {
    *handle = NULL;
    if (!oh_twin_has_device(properties->device)) return CUDA_ERROR_INVALID_DEVICE;
    if (properties->handle_types & CU_MEM_HANDLE_TYPE_FABRIC) return CUDA_ERROR_NOT_SUPPORTED;
    physical_memory *memory = malloc(sizeof *memory);
    if (!memory || !oh_memory_charge(properties->device, bytes)) {
        free(memory);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *memory = (physical_memory){.bytes = bytes, .device = properties->device, .users = 1};
    *handle = memory;
    return SUCCESS;
}

static void drop_user(physical_memory *memory) {
    if (--memory->users) return;
    oh_memory_refund(memory->device, memory->bytes);
    free(memory);
}

int cuMemRelease(physical_memory *memory) {
    drop_user(memory);
    return SUCCESS;
}

int cuMemMap(void *address, size_t bytes, size_t offset, physical_memory *memory) {
    mapping *added = malloc(sizeof *added);
    if (!added) return CUDA_ERROR_OUT_OF_MEMORY;
    memory->users++;
    pthread_mutex_lock(&lock);
    *added = (mapping){.start = (uintptr_t)address, .memory = memory, .next = mappings};
    mappings = added;
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

/* The range holds whole mappings, one or more. */
int cuMemUnmap(void *address, size_t bytes) {
    oh_vgpu_zero(address, bytes);
    pthread_mutex_lock(&lock);
    for (mapping **link = &mappings; *link;) {
        mapping *each = *link;
        if (each->start - (uintptr_t)address >= bytes) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        drop_user(each->memory);
        free(each);
    }
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

NO_EFFECT(cuMemSetAccess)
