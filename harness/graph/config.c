#include "harness/graph/config.h"

#include <stdlib.h>

void oh_config_free(oh_config *config) {
    oh_arena_free(&config->arena);
    oh_map_free(&config->positions);
    free(config->entries.items);
    *config = (oh_config){0};
}

void oh_config_set(oh_config *config, const char *key, const char *value) {
    int at = oh_map_get(&config->positions, key);
    if (at < 0) {
        at = config->entries.count;
        const char *owned = oh_arena_string(&config->arena, key);
        OH_PUSH(config->entries)->key = owned;
        oh_map_put(&config->positions, owned, at);
    }
    config->entries.items[at].value = oh_arena_string(&config->arena, value);
}

void oh_config_set_int(oh_config *config, const char *key, int64_t value) {
    oh_config_set(config, key, oh_arena_printf(&config->arena, "%" PRId64, value));
}

bool oh_config_has(const oh_config *config, const char *key) {
    return oh_map_get(&config->positions, key) >= 0;
}

const char *oh_config_find(const oh_config *config, const char *key) {
    const int at = oh_map_get(&config->positions, key);
    return at < 0 ? NULL : config->entries.items[at].value;
}
