/* The only file that nvcc compiles. The stand-in compiles the same text as C. */
#include "harness/device/cuda/kernel_table.h"

#include "kernel_headers.inc"

#define OH_LISTED_KERNEL(name) {#name, (const void *)&name##_kernel},
const oh_cuda_kernel oh_cuda_kernels[] = {
#include "kernel_names.inc"
};
const int oh_cuda_kernel_count = (int)(sizeof oh_cuda_kernels / sizeof oh_cuda_kernels[0]);
