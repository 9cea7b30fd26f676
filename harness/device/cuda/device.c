#include <stdlib.h>

#include "harness/device/cuda/cuda_device.h"
#include "harness/device/cuda/kernel_table.h"

enum { BLOCK_THREADS = 256, MOST_BLOCKS = 1 << 16, FIRST_HOPPER = 9 };

#define SELECT(device) OH_TRY(oh_cuda_select((oh_cuda_device *)(device), err))

oh_status oh_cuda_select(oh_cuda_device *cuda, oh_error *err) {
    return oh_cuda_check(cudaSetDevice(cuda->index), "cudaSetDevice", err);
}

static oh_status cuda_alloc(oh_device *device, int64_t bytes, void **address, oh_error *err) {
    SELECT(device);
    return oh_cuda_check(cudaMalloc(address, (size_t)bytes), "cudaMalloc", err);
}

static void cuda_release(oh_device *device, void *address) {
    oh_error ignored; /* after a fault everything fails, and the fault has been reported */
    if (oh_cuda_select((oh_cuda_device *)device, &ignored) == OH_OK) cudaFree(address);
}

static oh_status cuda_copy(oh_device *device, void *to, const void *from, int64_t bytes,
                           oh_direction direction, oh_error *err) {
    static const enum cudaMemcpyKind kinds[] = {[OH_TO_DEVICE] = cudaMemcpyHostToDevice,
                                                [OH_TO_HOST] = cudaMemcpyDeviceToHost,
                                                [OH_WITHIN_DEVICE] = cudaMemcpyDeviceToDevice};
    SELECT(device);
    return oh_cuda_check(cudaMemcpy(to, from, (size_t)bytes, kinds[direction]), "cudaMemcpy", err);
}

static oh_status cuda_zero(oh_device *device, void *address, int64_t bytes, oh_error *err) {
    SELECT(device);
    return oh_cuda_check(cudaMemset(address, 0, (size_t)bytes), "cudaMemset", err);
}

static int by_kernel_name(const void *name, const void *kernel) {
    return strcmp(name, ((const oh_cuda_kernel *)kernel)->name);
}

static oh_status cuda_launch(oh_device *device, const oh_kernel *kernel, int64_t count,
                             int64_t cost, const void *args, oh_error *err) {
    (void)cost;
    SELECT(device);
    const oh_cuda_kernel *found = bsearch(
        kernel->name, oh_cuda_kernels, (size_t)oh_cuda_kernel_count, sizeof *found, by_kernel_name);
    if (!found)
        return oh_fail(err, OH_DEVICE_FAILED, "the CUDA module lacks the kernel %s; build it again",
                       kernel->name);
    const dim3 grid = {(unsigned)oh_min(oh_ceil_div(count, BLOCK_THREADS), MOST_BLOCKS), 1, 1},
               block = {BLOCK_THREADS, 1, 1};
    void *parameters[] = {&count, (void *)args};
    return oh_cuda_check(cudaLaunchKernel(found->function, grid, block, parameters, 0, NULL),
                         kernel->name, err);
}

/* cuBLAS is column-major, so it computes the transpose: C' = B' A'. */
static oh_status cuda_gemm(oh_device *device, const oh_gemm *g, oh_error *err) {
    SELECT(device);
    device->last_library = "cuBLAS";
    const int64_t sizes[] = {g->m, g->n, g->k, g->lda, g->ldb, g->ldc, g->batch};
    for (int i = 0; i < OH_COUNT(sizes); i++)
        if (sizes[i] > INT32_MAX)
            return oh_fail(err, OH_LIBRARY_LIMIT,
                           "cuBLAS takes no matrix with a side of 2^31 or more");
    return oh_cublas_check(
        cublasSgemmStridedBatched(
            ((oh_cuda_device *)device)->blas, g->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
            g->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N, (int)g->n, (int)g->m, (int)g->k, &g->alpha,
            g->b, (int)g->ldb, g->stride_b, g->a, (int)g->lda, g->stride_a, &g->beta, g->c,
            (int)g->ldc, g->stride_c, (int)g->batch),
        "cublasSgemmStridedBatched", err);
}

static oh_status cuda_finish(oh_device *device, oh_error *err) {
    SELECT(device);
    return oh_cuda_check(cudaDeviceSynchronize(), "cudaDeviceSynchronize", err);
}

static oh_status cuda_measure(oh_device *device, int64_t *bytes, oh_error *err) {
    SELECT(device);
    size_t available = 0, total = 0;
    OH_TRY(oh_cuda_check(cudaMemGetInfo(&available, &total), "cudaMemGetInfo", err));
    *bytes = oh_max(0, (int64_t)(total - available) - ((oh_cuda_device *)device)->bytes_of_others);
    return OH_OK;
}

static oh_status start_clock(oh_cuda_device *cuda, oh_error *err) {
    OH_TRY(oh_cuda_check(cudaEventCreate(&cuda->last_lap), "cudaEventCreate", err));
    OH_TRY(oh_cuda_check(cudaEventCreate(&cuda->next_lap), "cudaEventCreate", err));
    return oh_cuda_check(cudaEventRecord(cuda->last_lap, NULL), "cudaEventRecord", err);
}

static oh_status cuda_lap(oh_device *device, double *seconds, oh_error *err) {
    SELECT(device);
    oh_cuda_device *cuda = (oh_cuda_device *)device;
    if (!cuda->next_lap) OH_TRY(start_clock(cuda, err));
    cudaEvent_t before = cuda->last_lap, now = cuda->next_lap;
    float milliseconds = 0;
    OH_TRY(oh_cuda_check(cudaEventRecord(now, NULL), "cudaEventRecord", err));
    OH_TRY(oh_cuda_check(cudaEventSynchronize(now), "cudaEventSynchronize", err));
    OH_TRY(oh_cuda_check(cudaEventElapsedTime(&milliseconds, before, now), "cudaEventElapsedTime",
                         err));
    cuda->last_lap = now;
    cuda->next_lap = before;
    *seconds = (double)milliseconds / 1000;
    return OH_OK;
}

static void cuda_close(oh_device *device) {
    oh_cuda_device *cuda = (oh_cuda_device *)device;
    cudaSetDevice(cuda->index);
    if (cuda->last_lap) cudaEventDestroy(cuda->last_lap);
    if (cuda->next_lap) cudaEventDestroy(cuda->next_lap);
    if (cuda->dnn) cudnnDestroy(cuda->dnn);
    if (cuda->blas) cublasDestroy(cuda->blas);
    if (cuda->blas_workspace) cudaFree(cuda->blas_workspace);
    free(cuda);
}

/* The libraries come first, so that they never allocate on a full card. */
static oh_status create_handles(oh_cuda_device *cuda, oh_error *err) {
    int major = 0;
    SELECT(cuda);
    OH_TRY(oh_cuda_check(
        cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, cuda->index),
        "cudaDeviceGetAttribute", err));
    const int64_t workspace =
        (major >= FIRST_HOPPER ? 32 : 4) * OH_MIB; /* as cublasSetWorkspace advises */
    OH_TRY(cuda_alloc(&cuda->device, workspace, &cuda->blas_workspace, err));
    OH_TRY(oh_cublas_check(cublasCreate(&cuda->blas), "cublasCreate", err));
    OH_TRY(oh_cublas_check(cublasSetWorkspace(cuda->blas, cuda->blas_workspace, (size_t)workspace),
                           "cublasSetWorkspace", err));
    return oh_cudnn_check(cudnnCreate(&cuda->dnn), "cudnnCreate", err);
}

oh_status oh_cuda_open(int index, oh_device **device, oh_error *err) {
    oh_cuda_device *cuda = calloc(1, sizeof *cuda);
    if (!cuda) return oh_fail(err, OH_DEVICE_FAILED, "the host has no memory left");
    cuda->device = (oh_device){.computes = true,
                               .alloc = cuda_alloc,
                               .release = cuda_release,
                               .copy = cuda_copy,
                               .zero = cuda_zero,
                               .launch = cuda_launch,
                               .gemm = cuda_gemm,
                               .finish = cuda_finish,
                               .measure = cuda_measure,
                               .lap = cuda_lap,
                               .close = cuda_close,
                               .window_library = oh_cudnn_window_library,
                               .norm_library = oh_cudnn_norm_library};
    cuda->index = index;
    int processes;
    oh_nvml_others(index, &cuda->bytes_of_others, &processes);
    cuda->bytes_of_others = oh_max(cuda->bytes_of_others, 0);
    const oh_status status = create_handles(cuda, err);
    if (status == OH_OK) {
        *device = &cuda->device;
        return OH_OK;
    }
    cuda_close(&cuda->device);
    return oh_wrap(err, OH_DEVICE_FAILED, "GPU %d %s", index,
                   status == OH_DEVICE_OOM ? "is too full even to start on" : "cannot be used");
}
