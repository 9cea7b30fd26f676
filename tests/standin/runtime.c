/* The CUDA runtime. Each allocation is a closed mapping that ends at a guard page. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "harness/base/size.h"
#include "harness/op/kernel.h"
#include "tests/standin/standin.h"

enum {
    HOST_PAGE = 4096,
    ALIGNMENT = 256,
    MOST_DEVICES = 16,
    MOST_OPEN = 32,
    LARGEST_KEPT = 1 << 16
};
#define DEVICE_PAGE (2 * OH_MIB)

typedef struct allocation {
    struct allocation *older;
    char *mapping, *address;
    int64_t mapped, bytes;
    int device;
} allocation;

static allocation *newest, *opened[MOST_OPEN];
static int open_count, current;
static int64_t large_bytes[MOST_DEVICES], small_bytes[MOST_DEVICES], allocations, launches;
static cudaError_t last_error, fault;

int64_t standin_setting(const char *name, int64_t fallback) {
    char variable[64];
    snprintf(variable, sizeof variable, "OPHUNT_STANDIN_%s", name);
    const char *value = getenv(variable);
    return value ? strtoll(value, NULL, 10) : fallback;
}

bool standin_computes(void) {
    return !standin_setting("SKIP_MATH", 0);
}

int standin_current_device(void) {
    return current;
}

static cudaError_t fail(cudaError_t error) {
    return last_error = error;
}

static allocation *containing(const void *address) {
    allocation *a = newest;
    while (a &&
           ((const char *)address < a->address || (const char *)address > a->address + a->bytes))
        a = a->older;
    return a;
}

bool standin_open(const void *address, int64_t bytes, const char *what) {
    if (!bytes) return true;
    allocation *a = containing(address);
    if (!a || a->device != current || (const char *)address + bytes > a->address + a->bytes ||
        open_count == MOST_OPEN) {
        fprintf(stderr, "stand-in: %s is not %" PRId64 " bytes of this device's memory\n", what,
                bytes);
        return false;
    }
    opened[open_count++] = a;
    return mprotect(a->mapping, (size_t)a->mapped, PROT_READ | PROT_WRITE) == 0;
}

/* The slack before the guard page is never written, so it stays zero. */
void standin_close_all(void) {
    for (int i = 0; i < open_count; i++) {
        const allocation *a = opened[i];
        for (const char *slack = a->address + a->bytes;
             standin_computes() && slack < a->mapping + a->mapped; slack++)
            if (*slack) fault = cudaErrorIllegalAddress;
    }
    for (; open_count; open_count--)
        mprotect(opened[open_count - 1]->mapping, (size_t)opened[open_count - 1]->mapped,
                 PROT_NONE);
}

static int64_t used_bytes(void) {
    return large_bytes[current] + oh_round_up(small_bytes[current], DEVICE_PAGE) +
           (standin_setting("CONTEXT_MIB", 496) + standin_setting("OTHERS_MIB", 0)) * OH_MIB;
}

static int64_t total_bytes(void) {
    return standin_setting("MIB", 11178) * OH_MIB;
}

static void charge(int device, int64_t bytes, int sign) {
    if (bytes > OH_MIB)
        large_bytes[device] += sign * oh_round_up(bytes, DEVICE_PAGE);
    else
        small_bytes[device] += sign * oh_round_up(bytes, 512);
}

cudaError_t cudaMalloc(void **address, size_t size) {
    if (fault) return fault;
    const int64_t bytes = (int64_t)size, aligned = oh_round_up(bytes, ALIGNMENT),
                  mapped = oh_round_up(aligned, HOST_PAGE);
    if (bytes <= 0) return fail(cudaErrorInvalidValue);
    charge(current, bytes, 1);
    const bool refused =
        ++allocations == standin_setting("FAIL_ALLOC", 0) || used_bytes() > total_bytes();
    char *mapping = refused ? MAP_FAILED
                            : mmap(NULL, (size_t)mapped + HOST_PAGE, PROT_NONE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) {
        charge(current, bytes, -1);
        return fail(cudaErrorMemoryAllocation);
    }
    allocation *a = malloc(sizeof *a);
    if (!a) abort();
    *a = (allocation){newest, mapping, mapping + mapped - aligned, mapped, bytes, current};
    newest = a;
    *address = a->address;
    return cudaSuccess;
}

cudaError_t cudaFree(void *address) {
    allocation **link = &newest;
    while (*link && (*link)->address != address) link = &(*link)->older;
    allocation *a = *link;
    if (!a) {
        fputs("stand-in: cudaFree of an address that is not allocated\n", stderr);
        abort();
    }
    *link = a->older;
    charge(a->device, a->bytes, -1);
    munmap(a->mapping, (size_t)a->mapped + HOST_PAGE);
    free(a);
    return fault;
}

__attribute__((destructor)) static void report_leaks(void) {
    if (newest) fputs("stand-in: device memory was left behind\n", stderr);
}

static cudaError_t finish_call(bool valid) {
    standin_close_all();
    return valid ? cudaSuccess : fail(cudaErrorInvalidValue);
}

/* Without the arithmetic only small blocks keep their values; the others read as zeros. */
cudaError_t cudaMemcpy(void *to, const void *from, size_t count, enum cudaMemcpyKind kind) {
    if (fault) return fault;
    const bool valid = (kind == cudaMemcpyDeviceToHost
                            ? !containing(to)
                            : standin_open(to, (int64_t)count, "cudaMemcpy's target")) &&
                       (kind == cudaMemcpyHostToDevice
                            ? !containing(from)
                            : standin_open(from, (int64_t)count, "cudaMemcpy's source"));
    const bool overlaps = (const char *)to < (const char *)from + count &&
                          (const char *)from < (const char *)to + count;
    if (valid && !overlaps && (standin_computes() || count <= LARGEST_KEPT))
        memcpy(to, from, count);
    else if (valid && kind == cudaMemcpyDeviceToHost)
        memset(to, 0, count);
    return finish_call(valid && !overlaps);
}

cudaError_t cudaMemset(void *address, int value, size_t count) {
    if (fault) return fault;
    const bool valid = standin_open(address, (int64_t)count, "cudaMemset's target");
    if (valid && (standin_computes() || count <= LARGEST_KEPT)) memset(address, value, count);
    return finish_call(valid);
}

static bool open_pointers(const oh_kernel *kernel, void *const *pointers) {
    for (int i = 0; i < kernel->pointer_count; i++) {
        const allocation *a = containing(pointers[i]);
        if (pointers[i] && !standin_open(a ? a->address : pointers[i], 1, kernel->name))
            return false;
    }
    return true;
}

/* As on a card, a fault shows only at the next call that waits, and then stays. */
cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **args,
                             size_t shared, cudaStream_t stream) {
    const oh_kernel *kernel = function;
    if (fault) return fault;
    if (standin_setting("LAUNCH_ERROR", 0))
        return fail((cudaError_t)standin_setting("LAUNCH_ERROR", 0));
    if (!grid.x || !block.x || block.x > 1024 || shared || stream || kernel->args_bytes > 4096 - 8)
        return fail(cudaErrorInvalidConfiguration);
    if (!open_pointers(kernel, args[1]) || ++launches == standin_setting("FAULT_KERNEL", 0))
        fault = cudaErrorIllegalAddress;
    else if (standin_computes()) /* backwards, as no kernel may rely on an order */
        for (int64_t i = *(const int64_t *)args[0]; i > 0; i--) kernel->loop(i - 1, i, args[1]);
    return finish_call(true);
}

cudaError_t cudaDeviceSynchronize(void) {
    return fault;
}

cudaError_t cudaGetLastError(void) {
    const cudaError_t error = fault ? fault : last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorMemoryAllocation ? "out of memory"
           : error == cudaErrorIllegalAddress ? "an illegal memory access was encountered"
           : error == cudaErrorNoDevice       ? "no CUDA-capable device is detected"
                                              : "invalid argument";
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    *total = (size_t)total_bytes();
    *available = (size_t)oh_max(0, total_bytes() - used_bytes());
    return fault;
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = (int)oh_min(standin_setting("GPUS", 1), MOST_DEVICES);
    return *count ? cudaSuccess : fail(cudaErrorNoDevice);
}

static cudaError_t check_index(int device) {
    return device >= 0 && device < oh_min(standin_setting("GPUS", 1), MOST_DEVICES)
               ? cudaSuccess
               : fail(cudaErrorInvalidDevice);
}

cudaError_t cudaSetDevice(int device) {
    if (check_index(device) == cudaSuccess) current = device;
    return check_index(device);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    *value = (int)standin_setting("CAPABILITY", 61) / 10;
    return attribute == cudaDevAttrComputeCapabilityMajor ? check_index(device)
                                                          : fail(cudaErrorInvalidValue);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    const int capability = (int)standin_setting("CAPABILITY", 61);
    *properties = (struct cudaDeviceProp){.name = "Stand-in GPU",
                                          .totalGlobalMem = (size_t)total_bytes(),
                                          .major = capability / 10,
                                          .minor = capability % 10};
    return check_index(device);
}

cudaError_t cudaDeviceGetPCIBusId(char *bus_id, int length, int device) {
    snprintf(bus_id, (size_t)length, "0000:%02x:00.0", device + 1);
    return check_index(device);
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version) {
    return cudaDriverGetVersion(version);
}
