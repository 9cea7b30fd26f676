/* Every OH_KERNEL, by name. CMake lists them from the sources. */
#pragma once

typedef struct {
    const char *name;
    const void *function; /* for cudaLaunchKernel, with the parameters (count, args) */
} oh_cuda_kernel;

#ifdef __cplusplus
extern "C" {
#endif
/* Sorted by name. */
extern const oh_cuda_kernel oh_cuda_kernels[];
extern const int oh_cuda_kernel_count;
#ifdef __cplusplus
}
#endif
