#include "vgpu/api.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { OLDEST_RUNTIME = 12000 };

void *oh_api_token(void) {
    /* Above the handles with a meaning of their own, such as the default streams'. */
    static atomic_uintptr_t last = 0x10000;
    return (void *)(atomic_fetch_add(&last, 64) + 64);
}

int64_t oh_api_type_bytes(int type) {
    switch (type) {
    case CUDA_R_16F:
    case CUDA_R_16BF: return 2;
    case CUDA_R_64F:
    case CUDA_C_32F: return 8;
    case CUDA_C_64F: return 16;
    default: return 4;
    }
}

static void *find_symbol(const char *library, const char *name) {
    void *loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (!loaded) return NULL;
    void *symbol = dlsym(loaded, name);
    dlclose(loaded);
    return symbol;
}

oh_api_function oh_api_real(const char *library, const char *name) {
    const void *symbol = find_symbol(library, name);
    oh_api_function function;
    memcpy(&function, &symbol, sizeof function);
    return function;
}

void *oh_api_entry_point(const char *name) {
    char later[128];
    snprintf(later, sizeof later, "%s_v2", name);
    void *symbol = find_symbol("libcuda.so.1", later);
    return symbol ? symbol : find_symbol("libcuda.so.1", name);
}

int oh_api_runtime_version(void) {
    static const char *const runtimes[] = {"libcudart.so.13", "libcudart.so.12"};
    for (int i = 0; i < OH_COUNT(runtimes); i++) {
        int (*const ask)(int *) = (int (*)(int *))oh_api_real(runtimes[i], "cudaRuntimeGetVersion");
        int version = 0;
        if (ask && ask(&version) == SUCCESS && version) return version;
    }
    return OLDEST_RUNTIME;
}
