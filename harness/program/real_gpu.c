#include <dlfcn.h>

#include "harness/program/program.h"

/* From the driver's API, whose calls give 0 for success. */
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

typedef struct {
    int (*start)(unsigned flags);
    int (*count)(int *count);
    int (*get)(int *device, int index);
    int (*name)(char *name, int size, int device);
    int (*total)(size_t *bytes, int device);
    int (*attribute)(int *value, int attribute, int device);
} driver_calls;

static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

/* None of these calls makes a context, so ophunt holds nothing of the card. */
oh_status oh_program_describe_gpu(int index, oh_gpu_facts *facts, oh_error *err) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    driver_calls driver;
    if (!library || !find(library, "cuInit", &driver.start) ||
        !find(library, "cuDeviceGetCount", &driver.count) ||
        !find(library, "cuDeviceGet", &driver.get) ||
        !find(library, "cuDeviceGetName", &driver.name) ||
        !find(library, "cuDeviceTotalMem_v2", &driver.total) ||
        !find(library, "cuDeviceGetAttribute", &driver.attribute))
        return oh_fail(err, OH_DEVICE_FAILED, "no usable GPU: NVIDIA's driver is not installed");
    int present = 0, device = 0, major = 0, minor = 0, code = driver.start(0);
    if (!code) code = driver.count(&present);
    if (code)
        return oh_fail(err, OH_DEVICE_FAILED, "no usable GPU: the driver gives error %d", code);
    if (index >= present)
        return oh_fail(err, OH_DEVICE_FAILED,
                       "there is no GPU %d: this machine has %d, counted from 0", index, present);
    size_t total = 0;
    *facts = (oh_gpu_facts){.others_bytes = -1};
    if (driver.get(&device, index) || driver.name(facts->name, sizeof facts->name, device) ||
        driver.total(&total, device) || driver.attribute(&major, CAPABILITY_MAJOR, device) ||
        driver.attribute(&minor, CAPABILITY_MINOR, device))
        return oh_fail(err, OH_DEVICE_FAILED, "the driver cannot describe GPU %d", index);
    facts->total_bytes = (int64_t)total;
    facts->compute_capability = 10 * major + minor;
    return OH_OK;
}
