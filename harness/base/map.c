#include "harness/base/map.h"

#include <stdlib.h>
#include <string.h>

#include "harness/base/alloc.h"

struct oh_map_entry {
    const char *key;
    uint32_t hash;
    int value;
};

/* FNV-1a, with the high half folded in because the table uses the low bits. */
uint64_t oh_hash(const char *text) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash ^ hash >> 32;
}

static struct oh_map_entry *find(const oh_map *map, const char *key, uint32_t hash) {
    for (uint32_t at = hash;; at++) {
        struct oh_map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && strcmp(entry->key, key) == 0)) return entry;
    }
}

int oh_map_get(const oh_map *map, const char *key) {
    if (!map->count) return -1;
    const struct oh_map_entry *entry = find(map, key, (uint32_t)oh_hash(key));
    return entry->key ? entry->value : -1;
}

static void grow(oh_map *map) {
    const oh_map old = *map;
    const uint32_t capacity = old.capacity ? 2 * old.capacity : 64;
    map->entries = oh_alloc(capacity, sizeof *map->entries);
    map->capacity = capacity;
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *find(map, old.entries[i].key, old.entries[i].hash) = old.entries[i];
    free(old.entries);
}

void oh_map_put(oh_map *map, const char *key, int value) {
    if (2 * map->count >= map->capacity) grow(map);
    const uint32_t hash = (uint32_t)oh_hash(key);
    struct oh_map_entry *entry = find(map, key, hash);
    map->count += !entry->key;
    *entry = (struct oh_map_entry){.key = key, .hash = hash, .value = value};
}

oh_map oh_map_copy(const oh_map *map) {
    oh_map copy = *map;
    copy.entries = oh_alloc(map->capacity, sizeof *map->entries);
    if (map->capacity) memcpy(copy.entries, map->entries, map->capacity * sizeof *map->entries);
    return copy;
}

void oh_map_free(oh_map *map) {
    free(map->entries);
    *map = (oh_map){0};
}
