#include "vgpu/card.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vgpu/notes.h"

enum { USUAL_CAPABILITY = 80, RESERVED_SHARED_BYTES = 1024, FIRST_AMPERE = 80, FIRST_HOPPER = 90 };

/* From "Technical Specifications per Compute Capability", in the CUDA Programming Guide. The SM
 * count is that of a common card, for when the launcher gives none. */
typedef struct {
    int first_capability, sms;
    int shared_kib; /* for each SM */
    int threads, blocks;
} architecture;

static const architecture architectures[] = {
    {.first_capability = 120, .sms = 170, .shared_kib = 100, .threads = 1536, .blocks = 24},
    {.first_capability = 100, .sms = 148, .shared_kib = 228, .threads = 2048, .blocks = 32},
    {.first_capability = 90, .sms = 132, .shared_kib = 228, .threads = 2048, .blocks = 32},
    {.first_capability = 89, .sms = 128, .shared_kib = 100, .threads = 1536, .blocks = 24},
    {.first_capability = 86, .sms = 82, .shared_kib = 100, .threads = 1536, .blocks = 16},
    {.first_capability = 80, .sms = 108, .shared_kib = 164, .threads = 2048, .blocks = 32},
    {.first_capability = 75, .sms = 40, .shared_kib = 64, .threads = 1024, .blocks = 16},
    {.first_capability = 70, .sms = 80, .shared_kib = 96, .threads = 2048, .blocks = 32},
    {.first_capability = 0, .sms = 28, .shared_kib = 48, .threads = 2048, .blocks = 32},
};

static oh_twin card;
static pthread_once_t read_once = PTHREAD_ONCE_INIT;
static _Thread_local int current;
static atomic_bool started[OH_VGPU_MAX_DEVICES];

static const architecture *architecture_of(int capability) {
    const architecture *found = architectures;
    while (capability < found->first_capability) found++;
    return found;
}

/* A card that differs from the one asked for would give a wrong answer, so this ends the process.
 */
static int64_t number(const char *variable, int64_t usual, int64_t most) {
    const char *text = getenv(variable);
    if (!text || !*text) return usual;
    char *end;
    const int64_t value = strtoll(text, &end, 10);
    if (!*end && value >= 0 && value <= most) return value;
    fprintf(stderr, "ophunt: %s must be a number from 0 to %" PRId64 "\n", variable, most);
    _Exit(2);
}

/* A program that picks GPU 3 of its own machine gets a device here too. */
static void apply_visible_devices(const char *list) {
    int count = 0;
    card.physical_devices = 0;
    for (const char *at = list; count < card.devices; at++) {
        at += strspn(at, " ");
        if (!isalnum((unsigned char)*at)) break;
        const int64_t ordinal = oh_min(strtoll(at, NULL, 10), OH_VGPU_MAX_DEVICES);
        card.physical_devices = (int)oh_max(oh_max(card.physical_devices, ordinal + 1), ++count);
        if (!(at = strchr(at, ','))) break;
    }
    card.devices = count;
}

static void read_card(void) {
    const char *name = getenv(OH_VGPU_NAME), *cudnn = getenv(OH_VGPU_CUDNN);
    snprintf(card.name, sizeof card.name, "NVIDIA %s", name && *name ? name : "virtual GPU");
    card.capacity = number(OH_VGPU_CAPACITY, OH_VGPU_ROOMY, OH_SIZE_LIMIT);
    card.context = number(OH_VGPU_CONTEXT, 0, OH_SIZE_LIMIT);
    card.others = number(OH_VGPU_OTHERS, 0, OH_SIZE_LIMIT);
    card.capability = (int)number(OH_VGPU_CAPABILITY, 0, 999);
    if (!card.capability) card.capability = USUAL_CAPABILITY;
    card.sms = (int)number(OH_VGPU_SMS, 0, 9999);
    if (!card.sms) card.sms = architecture_of(card.capability)->sms;
    card.physical_devices = card.devices = (int)number(OH_VGPU_DEVICES, 1, OH_VGPU_MAX_DEVICES);
    card.formula_for_cudnn = cudnn && strcmp(cudnn, "formula") == 0;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible) apply_visible_devices(visible);
}

const oh_twin *oh_twin_card(void) {
    pthread_once(&read_once, read_card);
    return &card;
}

void oh_vgpu_configure(void) {
    oh_twin_card();
    read_card();
}

int oh_twin_attribute(int attribute, int device) {
    const int capability = oh_twin_card()->capability;
    const architecture *sm = architecture_of(capability);
    const int reserved = capability >= FIRST_AMPERE ? RESERVED_SHARED_BYTES : 0;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return capability % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return card.sms;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: return device + 1;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return sm->threads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return sm->blocks;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return sm->shared_kib * 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return sm->shared_kib * 1024 - reserved;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: return reserved;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED: return capability >= FIRST_HOPPER;

    /* The same on every card. */
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return 48 * 1024;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return 65536;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT: return 512;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT: return 2;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: return 1;

    /* An H100's, for every card: they bear on speed alone. */
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return 1980000;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return 2619000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return 5120;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 50 * 1024 * 1024;
    default: return 0;
    }
}

bool oh_twin_has_device(int device) {
    return device >= 0 && device < oh_twin_card()->devices;
}

void oh_twin_uuid(int device, unsigned char uuid[16]) {
    memset(uuid, 0, 16);
    uuid[15] = (unsigned char)(device + 1);
}

int oh_twin_current(void) {
    return current;
}

bool oh_twin_select(int device) {
    if (!oh_twin_has_device(device)) {
        if (device > 0)
            oh_notes_add(OH_VGPU_WARNING, "The program asked for GPU %d: give --gpus %d.", device,
                         device + 1);
        return false;
    }
    current = device;
    oh_twin_start(device);
    return true;
}

void oh_twin_start(int device) {
    started[device] = true;
}

bool oh_twin_started(int device) {
    return started[device];
}
