/* A hash table from addresses, or any 64-bit keys, to indices. Zeroed is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    struct oh_address_entry *entries;
    size_t count, capacity;
} oh_addresses;

/* -1 if absent. */
int oh_addresses_get(const oh_addresses *table, uint64_t address);
/* An index of -1 makes the address absent. */
void oh_addresses_put(oh_addresses *table, uint64_t address, int index);
void oh_addresses_free(oh_addresses *table);
