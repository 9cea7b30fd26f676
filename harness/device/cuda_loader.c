#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "harness/base/file.h"
#include "harness/device/cuda_module.h"

static const char *module_name = "";

void oh_cuda_use_module(const char *file_name) {
    module_name = file_name;
}

static oh_status find_module(char *path, size_t size, oh_error *err) {
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) program[0] = 0;
    const int folder = (int)(oh_path_name(program) - program);
    static const char *const places[] = {"", OH_MODULE_FOLDER "/"};
    for (int i = 0; i < OH_COUNT(places) && folder; i++) {
        snprintf(path, size, "%.*s%s%s", folder, program, places[i], module_name);
        if (oh_file_exists(path)) return OH_OK;
    }
    return oh_fail(err, OH_DEVICE_FAILED,
                   "this ophunt was built without CUDA; install the CUDA Toolkit and cuDNN, and "
                   "build it again");
}

oh_status oh_cuda_load(const oh_cuda_module **module, int *gpu_count, oh_error *err) {
    char path[2 * PATH_MAX];
    OH_TRY(find_module(path, sizeof path, err));
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *module = library ? dlsym(library, "oh_cuda_module_table") : NULL;
    if (!*module)
        return oh_fail(err, OH_DEVICE_FAILED, "cannot load the CUDA module: %s", dlerror());
    if ((*module)->version != OH_CUDA_MODULE_VERSION ||
        strcmp((*module)->ophunt_version, OH_VERSION) != 0)
        return oh_fail(err, OH_DEVICE_FAILED,
                       "%s is from another version of ophunt; install it again", path);
    return (*module)->count(gpu_count, err);
}
