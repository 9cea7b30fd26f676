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
    **storage = (oh_storage){.older = ledger->newest,
                             .ledger = ledger,
                             .block = block,
                             .bytes = bytes,
                             .serial = ledger->given++,
                             .references = 1,
                             .owner = owner};
    if (ledger->newest) ledger->newest->newer = *storage;
    ledger->newest = *storage;
    ledger->held.bytes[owner.kind] += bytes;
    ledger->tensor_bytes += bytes;
    if (ledger->tensor_bytes > ledger->top_bytes) {
        ledger->top_bytes = ledger->tensor_bytes;
        ledger->given_at_top = ledger->given;
        ledger->gone_since_top.count = 0;
    }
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
    if (held->ledger->remembers_top && held->serial < held->ledger->given_at_top)
        *OH_PUSH(held->ledger->gone_since_top) = (oh_holding){held->owner, held->bytes};
    give_back(held->ledger, held);
}

oh_holdings oh_ledger_holdings_at_top(const oh_ledger *ledger) {
    oh_holdings holdings = {0};
    for (const oh_storage *storage = ledger->newest; storage; storage = storage->older)
        if (storage->serial < ledger->given_at_top)
            *OH_PUSH(holdings) = (oh_holding){storage->owner, storage->bytes};
    for (int i = 0; i < ledger->gone_since_top.count; i++)
        *OH_PUSH(holdings) = ledger->gone_since_top.items[i];
    return holdings;
}

oh_status oh_ledger_measure(oh_ledger *ledger, oh_error *err) {
    oh_device *device = ledger->pool.driver.device;
    if (!device->measure || ledger->context_is_assumed) return OH_OK;
    int64_t bytes = 0;
    OH_TRY(device->measure(device, &bytes, err));
    /* Another process that gives memory back makes ours seem less. */
    ledger->context = oh_max(0, bytes - oh_driver_bytes(&ledger->pool.driver));
    raise_peak(ledger);
    return OH_OK;
}

void oh_ledger_close(oh_ledger *ledger) {
    while (ledger->newest) {
        oh_storage *storage = ledger->newest;
        ledger->newest = storage->older;
        give_back(ledger, storage);
    }
    free(ledger->gone_since_top.items);
    oh_pool_close(&ledger->pool);
}
