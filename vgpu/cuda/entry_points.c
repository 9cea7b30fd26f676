/* Finding the driver's calls by name. */
#include <dlfcn.h>
#include <string.h>

#include "vgpu/api.h"
#include "vgpu/notes.h"

/* Its second version came with CUDA 13, and takes one more argument. */
static void *entry_point(const char *name, int version) {
    const bool is_first_get_device = version < 13000 && strcmp(name, "cuCtxGetDevice") == 0;
    return oh_api_entry_point(is_first_get_device ? "cudaGetDevice" : name);
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                        int *result) {
    *function = entry_point(name, version);
    if (result)
        *result = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return SUCCESS;
}

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
    cuGetProcAddress_v2(name, function, version, flags, NULL);
    return *function ? SUCCESS : CUDA_ERROR_NOT_FOUND;
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                     uint64_t flags, int *result) {
    return cuGetProcAddress_v2(name, function, (int)version, flags, result);
}

int cudaGetDriverEntryPoint(const char *name, void **function, uint64_t flags, int *result) {
    return cuGetProcAddress_v2(name, function, oh_api_runtime_version(), flags, result);
}

/* The tables are private, so a CUDA runtime that is linked into a library finds no driver here.
 * NVIDIA's own libraries get by without; another's kernels will fail. */
int cuGetExportTable(const void **table, const void *id) {
    static const char *const nvidias[] = {"libcu", "libnv", "libnccl"};
    *table = NULL;
    Dl_info caller;
    if (!dladdr(__builtin_return_address(0), &caller)) return CUDA_ERROR_NOT_SUPPORTED;
    const char *file = basename(caller.dli_fname);
    if (strstr(file, "libcudart") == file)
        return oh_notes_missing("a call that only a newer CUDA runtime has",
                                CUDA_ERROR_NOT_SUPPORTED);
    for (int i = 0; i < OH_COUNT(nvidias); i++)
        if (strncmp(file, nvidias[i], strlen(nvidias[i])) == 0) return CUDA_ERROR_NOT_SUPPORTED;
    oh_notes_add(OH_VGPU_WARNING, "%s has a CUDA runtime built in, which finds no GPU here.", file);
    return CUDA_ERROR_NOT_SUPPORTED;
}
