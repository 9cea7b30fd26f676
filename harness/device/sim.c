#include "harness/device/devices.h"

static oh_status sim_alloc(oh_device *device, int64_t bytes, void **address, oh_error *err) {
    (void)device, (void)bytes, (void)err;
    *address = 0;
    return OH_OK;
}

static void sim_release(oh_device *device, void *address) {
    (void)device, (void)address;
}

static void sim_close(oh_device *device) {
    (void)device;
}

oh_device *oh_sim_device(void) {
    static oh_device sim = {.alloc = sim_alloc, .release = sim_release, .close = sim_close};
    return &sim;
}
