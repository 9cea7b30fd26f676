/* A hash table from strings to non-negative integers. Zeroed is empty; keys are borrowed. */
#pragma once

#include <stdint.h>

typedef struct {
    struct oh_map_entry *entries;
    uint32_t count, capacity;
} oh_map;

/* -1 if absent. */
int oh_map_get(const oh_map *map, const char *key);
void oh_map_put(oh_map *map, const char *key, int value);
oh_map oh_map_copy(const oh_map *map);
void oh_map_free(oh_map *map);
uint64_t oh_hash(const char *text);
