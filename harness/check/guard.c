#include <stdlib.h>

#include "harness/check/check.h"

enum { GUARD_BYTES = 256, GUARD_VALUE = 0xa5, POISON = 0xff };

typedef struct {
    char *address;
    int64_t bytes;
} block;

/* The inner device keeps its identity, which its libraries rely on, and lends us two entries. */
struct oh_guard {
    oh_device *device;
    oh_device original;
    OH_VECTOR(block) blocks;
    int64_t damaged_bytes; /* the size of the first block that was overrun */
    oh_guard *outer;
};

static oh_guard *guards;

static oh_guard *guard_of(const oh_device *device) {
    oh_guard *guard = guards;
    while (guard->device != device) guard = guard->outer;
    return guard;
}

static oh_status guarded_alloc(oh_device *device, int64_t bytes, void **address, oh_error *err) {
    oh_guard *guard = guard_of(device);
    const int64_t whole = bytes + 2 * GUARD_BYTES;
    OH_TRY(guard->original.alloc(device, whole, address, err));
    char *pattern = memset(oh_alloc((size_t)whole, 1), GUARD_VALUE, (size_t)whole);
    memset(pattern + GUARD_BYTES, POISON, (size_t)bytes);
    const oh_status status = device->copy(device, *address, pattern, whole, OH_TO_DEVICE, err);
    free(pattern);
    *address = (char *)*address + GUARD_BYTES;
    *OH_PUSH(guard->blocks) = (block){*address, bytes};
    return status;
}

static bool is_intact(oh_device *device, const char *address) {
    uint8_t seen[GUARD_BYTES];
    oh_error ignored;
    if (device->copy(device, seen, address, GUARD_BYTES, OH_TO_HOST, &ignored) != OH_OK)
        return false;
    for (int i = 0; i < GUARD_BYTES; i++)
        if (seen[i] != GUARD_VALUE) return false;
    return true;
}

static void guarded_release(oh_device *device, void *address) {
    oh_guard *guard = guard_of(device);
    int at = guard->blocks.count - 1;
    while (guard->blocks.items[at].address != address) at--;
    const block freed = guard->blocks.items[at];
    guard->blocks.items[at] = guard->blocks.items[--guard->blocks.count];
    if (!is_intact(device, freed.address - GUARD_BYTES) ||
        !is_intact(device, freed.address + freed.bytes))
        guard->damaged_bytes = freed.bytes;
    guard->original.release(device, freed.address - GUARD_BYTES);
}

oh_guard *oh_guard_new(oh_device *inner) {
    oh_guard *guard = oh_alloc(1, sizeof *guard);
    *guard = (oh_guard){inner, *inner, .outer = guards};
    inner->alloc = guarded_alloc;
    inner->release = guarded_release;
    return guards = guard;
}

int64_t oh_guard_blocks(const oh_guard *guard) {
    return guard->blocks.count;
}

oh_status oh_guard_finish(oh_guard *guard, oh_error *err) {
    const int held = guard->blocks.count;
    while (guard->blocks.count) guarded_release(guard->device, guard->blocks.items[0].address);
    const int64_t damaged = guard->damaged_bytes;
    *guard->device = guard->original;
    guards = guard->outer;
    free(guard->blocks.items);
    free(guard);
    if (damaged)
        return oh_fail(err, OH_INVALID,
                       "memory check: a write outside a block of %" PRId64 " bytes", damaged);
    return held ? oh_fail(err, OH_INVALID, "memory check: %d blocks are still held", held) : OH_OK;
}
