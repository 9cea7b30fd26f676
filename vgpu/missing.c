/* The calls of missing.txt. Each fails, and leaves its name. Without them, a library that merely
 * imports one would not load, or would hand one of our handles to NVIDIA's code. */
#include <string.h>

#include "vgpu/api.h"
#include "vgpu/cuda/errors.h"
#include "vgpu/notes.h"

static const struct {
    const char *prefix;
    int status;
} refusals[] = {
    {"cublas", CUBLAS_STATUS_NOT_SUPPORTED},
    {"cudnn", CUDNN_STATUS_NOT_SUPPORTED},
    {"cufft", CUFFT_NOT_SUPPORTED},
    {"cusolver", CUSOLVER_STATUS_NOT_SUPPORTED},
    {"cusparse", CUSPARSE_STATUS_NOT_SUPPORTED},
    {"nccl", ncclInvalidUsage},
};

__attribute__((noinline)) static int refuse(const char *call) {
    for (int i = 0; i < OH_COUNT(refusals); i++)
        if (strncmp(call, refusals[i].prefix, strlen(refusals[i].prefix)) == 0)
            return oh_notes_missing(call, refusals[i].status);
    if (strstr(call, "cuda")) oh_errors_raise(cudaErrorNotSupported);
    return oh_notes_missing(call, CUDA_ERROR_NOT_SUPPORTED);
}

#define MISSING(name)                                                                              \
    int name(void) {                                                                               \
        return refuse(#name);                                                                      \
    }
#include "vgpu_missing.inc"
