#include "vgpu/cudnn/real.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "vgpu/card.h"

enum { FIRST_WITH_DESCRIPTIONS = 90800, FIRST_WITHOUT_VOLTA = 91100, FIRST_TURING = 75 };
/* In 9.10, an engine for the B200 reads the handle, which is not there. 9.19 is seen to work. */
enum { B200_MAJOR = 10, FIRST_SAFE_FOR_B200 = 91900 };

/* The keys grow from release to release, and an older cuDNN ignores those that it does not know.
 * CUDNN_LOGLEVEL_DBG=3 with CUDNN_LOGDEST_DBG=stdout names one that is missing. */
static const struct {
    const char *key;
    int attribute;
} described[] = {
    {"multiProcessorCount", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
    {"warpSize", CU_DEVICE_ATTRIBUTE_WARP_SIZE},
    {"maxSharedMemoryPerBlock", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK},
    {"maxSharedMemoryPerBlockOptin", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
    {"reservedSharedMemoryPerBlock", CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK},
    {"maxRegistersPerSM", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR},
    {"regsPerBlock", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK},
    {"maxCtasPerSM", CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR},
    {"maxThreadsPerBlock", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
    {"maxThreadsPerSM", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
    {"smClockRateKHz", CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
    {"memClockRateKHz", CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
    {"memoryBusWidth", CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
    {"l2CacheSize", CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
    {"supportCoopLaunch", CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH},
};

static oh_cudnn cudnn;

/* Only numbers and fixed words go in, so the buffer is large enough and nothing needs quoting. */
static int write_description(char *json, size_t room) {
    const oh_twin *card = oh_twin_card();
    int length = snprintf(json, room, "{\"deviceVer\":%d,\"totalGlobalMem\":%" PRId64 ",",
                          card->capability * 10, card->capacity);
    for (int i = 0; i < OH_COUNT(described); i++)
        length += snprintf(json + length, room - length, "\"%s\":%d,", described[i].key,
                           oh_twin_attribute(described[i].attribute, 0));
    return length + snprintf(json + length, room - length,
                             "\"maxBlockSize\":[1024,1024,64],"
                             "\"maxGridSize\":[2147483647,65535,65535],"
                             "\"oversizedSharedMemoryPerBlock\":0,\"smCountOrigin\":0,"
                             "\"pciDeviceId\":0,\"isTccDriver\":0,\"cudaDeviceId\":0,"
                             "\"driverVer\":%d,\"deviceName\":\"virtual GPU\"}",
                             OH_API_DRIVER_VERSION);
}

static bool knows_the_card(void) {
    const int capability = oh_twin_card()->capability;
    const size_t version = cudnn.version();
    const bool was_dropped = version >= FIRST_WITHOUT_VOLTA && capability < FIRST_TURING;
    const bool crashes = capability / 10 == B200_MAJOR && version < FIRST_SAFE_FOR_B200;
    return version >= FIRST_WITH_DESCRIPTIONS && !was_dropped && !crashes &&
           (size_t)capability * 10 <= cudnn.newest_device();
}

static void *describe_device(void) {
    char json[2048];
    const int length = write_description(json, sizeof json);
    void *device;
    if (cudnn.graph.create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device) != SUCCESS) return NULL;
    if (cudnn.graph.set(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                        length + 1, json) == SUCCESS &&
        cudnn.graph.finalize(device) == SUCCESS)
        return device;
    cudnn.graph.destroy(device);
    return NULL;
}

static oh_api_function require(const char *name) {
    const oh_api_function function = oh_api_real("libcudnn.so.9", name);
    if (function) return function;
    fprintf(stderr, "ophunt: the virtual GPU needs %s from cuDNN 9, which is not loaded\n", name);
    _Exit(2);
}

#define LOAD(field, name) cudnn.field = (__typeof__(cudnn.field))require(name)

static void load(void) {
    LOAD(version, "cudnnGetVersion");
    LOAD(newest_device, "cudnnGetMaxDeviceVersion");
    LOAD(graph.create, "cudnnBackendCreateDescriptor");
    LOAD(graph.destroy, "cudnnBackendDestroyDescriptor");
    LOAD(graph.set, "cudnnBackendSetAttribute");
    LOAD(graph.get, "cudnnBackendGetAttribute");
    LOAD(graph.finalize, "cudnnBackendFinalize");
    LOAD(set_tensor, "cudnnSetTensorNdDescriptor");
    LOAD(get_tensor, "cudnnGetTensorNdDescriptor");
    if (!oh_twin_card()->formula_for_cudnn && knows_the_card()) cudnn.device = describe_device();
}

const oh_cudnn *oh_cudnn_real(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return &cudnn;
}

int64_t oh_cudnn_type_bytes(int type) {
    switch (type) {
    case CUDNN_DATA_HALF:
    case CUDNN_DATA_BFLOAT16: return 2;
    case CUDNN_DATA_DOUBLE: return 8;
    default: return 4;
    }
}
