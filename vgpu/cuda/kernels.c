/* Kernels are registered, loaded and asked about as usual, and never run. */
#include <string.h>

#include "vgpu/card.h"

enum { REGISTERS = 32, TENSOR_MAP_BYTES = 128 };
enum { TURING = 75, LATE_AMPERE = 86, HOPPER = 90, FIRST_TO_DROP_CARDS = 12080 };

typedef struct {
    unsigned x, y, z;
} dimensions;

/* cudaFuncAttributes. */
typedef struct {
    size_t shared_bytes, constant_bytes, local_bytes;
    int most_threads, registers, ptx_version, binary_version, cache_mode, most_dynamic_shared;
    int rest[23];
} function_attributes;

static int attribute(int which) {
    return oh_twin_attribute(which, oh_twin_current());
}

/* What nvcc's host code calls, as crt/host_runtime.h and crt/device_functions.h declare it. */

static _Thread_local struct {
    dimensions grid, block;
    size_t shared_bytes;
    void *stream;
} launch;

unsigned __cudaPushCallConfiguration(dimensions grid, dimensions block, size_t shared_bytes,
                                     void *stream) {
    launch.grid = grid;
    launch.block = block;
    launch.shared_bytes = shared_bytes;
    launch.stream = stream;
    return SUCCESS;
}

int __cudaPopCallConfiguration(dimensions *grid, dimensions *block, size_t *shared_bytes,
                               void **stream) {
    *grid = launch.grid;
    *block = launch.block;
    *shared_bytes = launch.shared_bytes;
    *stream = launch.stream;
    return SUCCESS;
}

void **__cudaRegisterFatBinary(void *binary) {
    static void *handle;
    return &handle;
}

int __cudaGetKernel(const void **kernel, const void *function) {
    *kernel = function;
    return SUCCESS;
}

ALIAS(cudaGetKernel, __cudaGetKernel)
ALIAS(cudaGetFuncBySymbol, __cudaGetKernel)
NO_EFFECT(__cudaInitModule)
NO_EFFECT(__cudaRegisterFatBinaryEnd)
NO_EFFECT(__cudaRegisterFunction)
NO_EFFECT(__cudaRegisterVar)
NO_EFFECT(__cudaUnregisterFatBinary)

/* Modules, which Triton and PyTorch's run-time kernels load. */

int cuModuleLoad(void **loaded) {
    *loaded = oh_api_token();
    return SUCCESS;
}

ALIAS(cuKernelGetFunction, cuModuleLoad)
ALIAS(cuLibraryGetKernel, cuModuleLoad)
ALIAS(cuLibraryLoadData, cuModuleLoad)
ALIAS(cuModuleGetFunction, cuModuleLoad)
ALIAS(cuModuleLoadData, cuModuleLoad)
ALIAS(cuModuleLoadDataEx, cuModuleLoad)
ALIAS(cuModuleLoadFatBinary, cuModuleLoad)
ALIAS(cudaLibraryGetKernel, cuModuleLoad)
ALIAS(cudaLibraryLoadData, cuModuleLoad)
NO_EFFECT(cuLibraryUnload)
NO_EFFECT(cuModuleUnload)
NO_EFFECT(cudaLibraryUnload)

int cuTensorMapEncodeTiled(void *map) {
    memset(map, 0, TENSOR_MAP_BYTES);
    return SUCCESS;
}

ALIAS(cuTensorMapEncodeIm2col, cuTensorMapEncodeTiled)

/* Which of a wheel's images the card would run: CUB fails on any that the wheel lacks. Wheels have
 * one for each major version, and 7.5 and 8.6. A card that they have dropped gets their oldest. */
static int image_version(void) {
    const int capability = oh_twin_card()->capability;
    if (capability == TURING) return TURING;
    if (capability >= LATE_AMPERE && capability < HOPPER) return LATE_AMPERE;
    if (capability < TURING && oh_api_runtime_version() >= FIRST_TO_DROP_CARDS) return TURING;
    return capability / 10 * 10;
}

/* Every kernel is taken to be light enough for a full SM. */

int cudaFuncGetAttributes(function_attributes *out, const void *function) {
    *out = (function_attributes){
        .most_threads = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        .registers = REGISTERS,
        .ptx_version = image_version(),
        .binary_version = image_version(),
        .most_dynamic_shared = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
    };
    return SUCCESS;
}

int cuFuncGetAttribute(int *value, int which, const void *function) {
    function_attributes all;
    cudaFuncGetAttributes(&all, function);
    switch (which) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = all.most_threads; break;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = all.registers; break;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: *value = all.ptx_version; break;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: *value = all.binary_version; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = all.most_dynamic_shared; break;
    default: *value = 0;
    }
    return SUCCESS;
}

int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *function, int threads,
                                                  size_t shared_bytes) {
    const int64_t by_threads =
        attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / oh_max(threads, 1);
    const int64_t by_shared = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) /
                              oh_max(shared_bytes, 1);
    const int64_t most = attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
    *blocks = (int)oh_max(1, oh_min(most, oh_min(by_threads, by_shared)));
    return SUCCESS;
}

int cudaOccupancyMaxActiveClusters(int *clusters) {
    *clusters = oh_twin_card()->sms / 2;
    return SUCCESS;
}

ALIAS(cuOccupancyMaxActiveBlocksPerMultiprocessor, cudaOccupancyMaxActiveBlocksPerMultiprocessor)
ALIAS(cuOccupancyMaxActiveClusters, cudaOccupancyMaxActiveClusters)
ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
      cudaOccupancyMaxActiveBlocksPerMultiprocessor)

NO_EFFECT(__cudaLaunchKernel)
NO_EFFECT(cuFuncSetAttribute)
NO_EFFECT(cuFuncSetCacheConfig)
NO_EFFECT(cuLaunchCooperativeKernel)
NO_EFFECT(cuLaunchKernel)
NO_EFFECT(cuLaunchKernelEx)
NO_EFFECT(cudaFuncSetAttribute)
NO_EFFECT(cudaFuncSetCacheConfig)
NO_EFFECT(cudaLaunchCooperativeKernel)
NO_EFFECT(cudaLaunchKernel)
NO_EFFECT(cudaLaunchKernelExC)
