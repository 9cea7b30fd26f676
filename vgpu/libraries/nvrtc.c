/* NVRTC, with which PyTorch compiles its rarer kernels at first use. That takes seconds, and the
 * result would never run. */
#include <stdlib.h>

#include "vgpu/api.h"

int nvrtcVersion(int *major, int *minor) {
    const int runtime = oh_api_runtime_version();
    *major = runtime / 1000;
    *minor = runtime % 1000 / 10;
    return SUCCESS;
}

/* PyTorch would keep the empty kernel on disk, and load it on a real card. It reads this variable
 * once, before it first compiles. */
__attribute__((constructor)) static void keep_out_of_the_kernel_cache(void) {
    setenv("USE_PYTORCH_KERNEL_CACHE", "0", 1);
}

const char *nvrtcGetErrorString(int error) {
    return error ? "not provided by the virtual GPU" : "success";
}

int nvrtcCreateProgram(void **program) {
    *program = oh_api_token();
    return SUCCESS;
}

int nvrtcGetLoweredName(void *program, const char *name, const char **lowered) {
    *lowered = "kernel";
    return SUCCESS;
}

/* The code and the log are empty strings. */

int nvrtcGetPTXSize(void *program, size_t *bytes) {
    *bytes = 1;
    return SUCCESS;
}

int nvrtcGetPTX(void *program, char *text) {
    *text = 0;
    return SUCCESS;
}

ALIAS(nvrtcGetCUBIN, nvrtcGetPTX)
ALIAS(nvrtcGetCUBINSize, nvrtcGetPTXSize)
ALIAS(nvrtcGetProgramLog, nvrtcGetPTX)
ALIAS(nvrtcGetProgramLogSize, nvrtcGetPTXSize)
NO_EFFECT(nvrtcAddNameExpression)
NO_EFFECT(nvrtcCompileProgram)
NO_EFFECT(nvrtcDestroyProgram)
