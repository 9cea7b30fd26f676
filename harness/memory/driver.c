#include "harness/memory/driver.h"

/* From Pascal on, a request above 1 MiB takes whole 2 MiB pages; before, it is aligned to 128 KiB
 * (pytorch/pytorch issue 17120). Smaller ones share pages, 512-byte aligned (cupy/cupy issue 176).
 */
#define PAGE (2 * OH_MIB)
#define ALIGNMENT_BEFORE_PASCAL (128 * OH_KIB)
#define LARGEST_SHARED OH_MIB
#define SHARED_ALIGNMENT 512

int64_t oh_driver_bytes(const oh_driver *driver) {
    return driver->large_bytes + oh_round_up(driver->small_bytes, PAGE);
}

int64_t oh_driver_rounded(int64_t bytes, bool before_pascal) {
    if (bytes <= LARGEST_SHARED) return oh_round_up(bytes, SHARED_ALIGNMENT);
    return oh_round_up(bytes, before_pascal ? ALIGNMENT_BEFORE_PASCAL : PAGE);
}

static void charge(oh_driver *driver, int64_t bytes, int sign) {
    int64_t *total = bytes > LARGEST_SHARED ? &driver->large_bytes : &driver->small_bytes;
    *total += sign * oh_driver_rounded(bytes, driver->before_pascal);
}

oh_status oh_driver_alloc(oh_driver *driver, int64_t bytes, void **address, oh_error *err) {
    charge(driver, bytes, 1);
    const oh_status status = oh_driver_bytes(driver) > driver->limit
                                 ? oh_fail(err, OH_DEVICE_OOM, "out of memory")
                                 : driver->device->alloc(driver->device, bytes, address, err);
    if (status != OH_OK) charge(driver, bytes, -1);
    return status;
}

void oh_driver_release(oh_driver *driver, void *address, int64_t bytes) {
    driver->device->release(driver->device, address);
    charge(driver, bytes, -1);
}
