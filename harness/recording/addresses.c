#include "harness/recording/addresses.h"

#include <stdbool.h>
#include <stdlib.h>

#include "harness/base/alloc.h"

struct oh_address_entry {
    uint64_t address;
    int index;
    bool used;
};

/* SplitMix64's finaliser: addresses differ only in their middle bits. */
static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static struct oh_address_entry *find(const oh_addresses *table, uint64_t address) {
    for (uint64_t at = mix(address);; at++) {
        struct oh_address_entry *entry = &table->entries[at & (table->capacity - 1)];
        if (!entry->used || entry->address == address) return entry;
    }
}

int oh_addresses_get(const oh_addresses *table, uint64_t address) {
    if (!table->count) return -1;
    const struct oh_address_entry *entry = find(table, address);
    return entry->used ? entry->index : -1;
}

static void grow(oh_addresses *table) {
    const oh_addresses old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 64;
    table->entries = oh_alloc(table->capacity, sizeof *table->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].used) *find(table, old.entries[i].address) = old.entries[i];
    free(old.entries);
}

void oh_addresses_put(oh_addresses *table, uint64_t address, int index) {
    if (2 * table->count >= table->capacity) grow(table);
    struct oh_address_entry *entry = find(table, address);
    table->count += !entry->used;
    *entry = (struct oh_address_entry){.address = address, .index = index, .used = true};
}

void oh_addresses_free(oh_addresses *table) {
    free(table->entries);
    *table = (oh_addresses){0};
}
