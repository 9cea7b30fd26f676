/* One kernel body for two compilers. A `*_kernels.h` file holds bodies such as
 *
 *     OH_KERNEL(relu, 2, const float *x; float *y;) {
 *         a.y[i] = fmaxf(a.x[i], 0);
 *     }
 *
 * The body computes work item `i` from the arguments `a`. The C compiler makes a loop of it and
 * nvcc a grid-stride kernel. Pointers come first, and the second parameter counts them, so that
 * the CUDA stand-in can check each. Write what is both C11 and C++: no compound literals, no
 * implicit casts from void *, no shared memory. Kernel names are global. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__

/* Marks a function that kernels call. */
#define OH_SHARED static __host__ __device__ __forceinline__
#define OH_ATOMIC_ADD(address, value) atomicAdd(address, value)
#define OH_DEFINE_KERNEL(name, pointers, scatters, ...)                                            \
    typedef struct {                                                                               \
        __VA_ARGS__                                                                                \
    } name##_args;                                                                                 \
    static __device__ __forceinline__ void name##_at(int64_t i, const name##_args &a);             \
    static __global__ void name##_kernel(int64_t count, const name##_args a) {                     \
        const int64_t step = (int64_t)gridDim.x * blockDim.x;                                      \
        for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step)     \
            name##_at(i, a);                                                                       \
    }                                                                                              \
    static __device__ __forceinline__ void name##_at(int64_t i, const name##_args &a)

#else

typedef struct {
    const char *name;
    void (*loop)(int64_t begin, int64_t end, const void *args);
    int args_bytes, pointer_count;
    bool scatters; /* uses OH_ATOMIC_ADD, so the CPU runs it on one thread */
} oh_kernel;

#define OH_SHARED static inline
#define OH_ATOMIC_ADD(address, value) (*(address) += (value))
#define OH_DEFINE_KERNEL(name, pointers, scatters, ...)                                            \
    typedef struct {                                                                               \
        __VA_ARGS__                                                                                \
    } name##_args;                                                                                 \
    static inline __attribute__((always_inline)) void name##_at(int64_t i, const name##_args a);   \
    static inline void name##_loop(int64_t begin, int64_t end, const void *args) {                 \
        const name##_args a = *(const name##_args *)args;                                          \
        for (int64_t i = begin; i < end; i++) name##_at(i, a);                                     \
    }                                                                                              \
    static const oh_kernel name##_kernel                                                           \
        __attribute__((unused)) = {#name, name##_loop, sizeof(name##_args), pointers, scatters};   \
    static inline void name##_at(int64_t i __attribute__((unused)), const name##_args a)

#endif

/* Work items write to separate addresses. */
#define OH_KERNEL(name, pointers, ...) OH_DEFINE_KERNEL(name, pointers, false, __VA_ARGS__)
/* Work items add floats to shared addresses, with OH_ATOMIC_ADD. */
#define OH_SCATTER_KERNEL(name, pointers, ...) OH_DEFINE_KERNEL(name, pointers, true, __VA_ARGS__)
