#include <stdlib.h>
#include <time.h>

#include "harness/device/cpu_gemm.h"
#include "harness/device/devices.h"
#include "harness/device/threads.h"

enum { ALIGNMENT = 64, WORK_PER_PART = 1 << 15 /* operations */ };

static oh_status cpu_alloc(oh_device *device, int64_t bytes, void **address, oh_error *err) {
    (void)device;
    if (posix_memalign(address, ALIGNMENT, (size_t)bytes) == 0) return OH_OK;
    return oh_fail(err, OH_DEVICE_FAILED,
                   "the host has no %s left; use a smaller --scale or --batch, or predict",
                   oh_size_text(bytes).text);
}

static void cpu_release(oh_device *device, void *address) {
    (void)device;
    free(address);
}

static oh_status cpu_copy(oh_device *device, void *to, const void *from, int64_t bytes,
                          oh_direction direction, oh_error *err) {
    (void)device, (void)direction, (void)err;
    memmove(to, from, (size_t)bytes);
    return OH_OK;
}

static oh_status cpu_zero(oh_device *device, void *address, int64_t bytes, oh_error *err) {
    (void)device, (void)err;
    memset(address, 0, (size_t)bytes);
    return OH_OK;
}

static oh_status cpu_launch(oh_device *device, const oh_kernel *kernel, int64_t count, int64_t cost,
                            const void *args, oh_error *err) {
    (void)device, (void)err;
    const int64_t worthwhile = oh_min(count, oh_size_mul(count, cost) / WORK_PER_PART);
    const bool alone = kernel->scatters || worthwhile <= 1;
    oh_threads_run(kernel->loop, count, alone ? 1 : oh_min(worthwhile, 4 * oh_thread_count()),
                   args);
    return OH_OK;
}

static oh_status cpu_gemm(oh_device *device, const oh_gemm *gemm, oh_error *err) {
    (void)err;
    device->last_library = oh_cpu_gemm(gemm);
    return OH_OK;
}

static oh_status cpu_finish(oh_device *device, oh_error *err) {
    (void)device, (void)err;
    return OH_OK;
}

static oh_status cpu_lap(oh_device *device, double *seconds, oh_error *err) {
    (void)device, (void)err;
    static struct timespec last;
    const struct timespec before = last;
    clock_gettime(CLOCK_MONOTONIC, &last);
    *seconds =
        (double)(last.tv_sec - before.tv_sec) + (double)(last.tv_nsec - before.tv_nsec) / 1e9;
    return OH_OK;
}

static void cpu_close(oh_device *device) {
    (void)device;
}

oh_device *oh_cpu_device(void) {
    static oh_device cpu = {.computes = true,
                            .host_memory = true,
                            .alloc = cpu_alloc,
                            .release = cpu_release,
                            .copy = cpu_copy,
                            .zero = cpu_zero,
                            .launch = cpu_launch,
                            .gemm = cpu_gemm,
                            .finish = cpu_finish,
                            .lap = cpu_lap,
                            .close = cpu_close};
    return &cpu;
}
