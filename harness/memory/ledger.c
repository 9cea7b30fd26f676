#include "harness/memory/ledger.h"

#include <stdlib.h>

/* Keeps every sum far from overflow, whatever the number of blocks. */
#define MOST_HELD (INT64_C(1) << 56)

oh_usage oh_ledger_usage(const oh_ledger *ledger) {
    const int64_t *held = ledger->held.bytes, driver = oh_driver_bytes(&ledger->pool.driver);
    return (oh_usage){
        .live = ledger->tensor_bytes - held[OH_KIND_SCRATCH] - held[OH_KIND_WORKSPACE],
        .tensor = ledger->tensor_bytes,
        .allocated = ledger->pool.allocated,
        .reserved = ledger->pool.reserved,
        .device = driver + ledger->context,
        .driver = driver,
    };
}

void oh_usage_raise(oh_usage *peak, const oh_usage *usage) {
    peak->live = oh_max(peak->live, usage->live);
    peak->tensor = oh_max(peak->tensor, usage->tensor);
    peak->allocated = oh_max(peak->allocated, usage->allocated);
    peak->reserved = oh_max(peak->reserved, usage->reserved);
    peak->device = oh_max(peak->device, usage->device);
    peak->driver = oh_max(peak->driver, usage->driver);
}

static void raise_peak(oh_ledger *ledger) {
    const oh_usage now = oh_ledger_usage(ledger);
    if (now.tensor > ledger->peak.tensor) ledger->at_peak = ledger->held;
    oh_usage_raise(&ledger->peak, &now);
}

void oh_ledger_restart_peak(oh_ledger *ledger) {
    ledger->peak = oh_ledger_usage(ledger);
    ledger->at_peak = ledger->held;
}

oh_status oh_ledger_take(oh_ledger *ledger, int64_t bytes, oh_owner owner, oh_storage **storage,
                         oh_error *err) {
    if (ledger->pool.reserved > MOST_HELD)
        return oh_fail(err, OH_INVALID, "the net's total size overflows; check its shapes");
    oh_block *block = NULL;
    OH_TRY(oh_pool_alloc(&ledger->pool, bytes, &block, err));
    *storage = oh_realloc(NULL, 1, sizeof **storage);
    **storage = (oh_storage){NULL, ledger->newest, ledger, block, bytes, 1, owner};
    if (ledger->newest) ledger->newest->newer = *storage;
    ledger->newest = *storage;
    ledger->held.bytes[owner.kind] += bytes;
    ledger->tensor_bytes += bytes;
    raise_peak(ledger);
    return OH_OK;
}

oh_storage *oh_storage_share(oh_storage *storage) {
    if (storage) storage->references++;
    return storage;
}

static void give_back(oh_ledger *ledger, oh_storage *storage) {
    ledger->held.bytes[storage->owner.kind] -= storage->bytes;
    ledger->tensor_bytes -= storage->bytes;
    oh_pool_release(&ledger->pool, storage->block);
    free(storage);
}

void oh_storage_release(oh_storage **storage) {
    oh_storage *held = *storage;
    *storage = NULL;
    if (!held || --held->references > 0) return;
    if (held->older) held->older->newer = held->newer;
    *(held->newer ? &held->newer->older : &held->ledger->newest) = held->older;
    give_back(held->ledger, held);
}

oh_status oh_ledger_measure(oh_ledger *ledger, oh_error *err) {
    oh_device *device = ledger->pool.driver.device;
    if (!device->measure) return OH_OK;
    int64_t bytes = 0;
    OH_TRY(device->measure(device, &bytes, err));
    ledger->context = bytes - oh_driver_bytes(&ledger->pool.driver);
    raise_peak(ledger);
    return OH_OK;
}

void oh_ledger_close(oh_ledger *ledger) {
    while (ledger->newest) {
        oh_storage *storage = ledger->newest;
        ledger->newest = storage->older;
        give_back(ledger, storage);
    }
    oh_pool_close(&ledger->pool);
}
