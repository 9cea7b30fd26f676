#include <stdlib.h>

#include "harness/run/state.h"

static void copy_tensor(oh_tensor *to, const oh_tensor *from) {
    void *known = NULL;
    if (from->known) {
        const size_t bytes = (size_t)oh_tensor_bytes(from);
        known = memcpy(oh_alloc(bytes + 1, 1), from->known, bytes);
    }
    free((void *)to->known);
    *to = *from;
    to->known = known;
    to->data = NULL;
}

static void drop_actual(oh_slot *slot) {
    if (!slot->actual) return;
    free((void *)slot->actual->known);
    free(slot->actual);
    slot->actual = NULL;
}

void oh_slot_describe(oh_slot *slot, const oh_tensor *planned, const oh_tensor *actual) {
    copy_tensor(&slot->planned, planned);
    const bool differs = actual && (!oh_shape_equal(&actual->shape, &planned->shape) ||
                                    actual->known != planned->known || actual->strided);
    if (!differs) {
        drop_actual(slot);
        return;
    }
    if (!slot->actual) slot->actual = oh_alloc(1, sizeof *slot->actual);
    copy_tensor(slot->actual, actual);
}

void oh_slot_store(oh_slot *slot, int blob, oh_storage *storage, int64_t offset, int place) {
    oh_storage_release(&slot->storage);
    slot->storage = storage;
    slot->offset = offset;
    slot->place = place;
    slot->held_bytes = storage ? storage->bytes : 0;
    slot->owner = storage ? storage->owner.blob : blob;
}

void oh_slot_clear(oh_slot *slot) {
    oh_storage_release(&slot->storage);
    drop_actual(slot);
    free((void *)slot->planned.known);
    *slot = (oh_slot){0};
}

void oh_storages_release(oh_storages *storages) {
    for (int i = 0; i < storages->count; i++) oh_storage_release(&storages->items[i]);
    storages->count = 0;
}

oh_shape oh_runner_shape(const oh_runner *r, int blob) {
    return r->slots[blob].planned.shape;
}
