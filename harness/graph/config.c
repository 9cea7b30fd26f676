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

void oh_config_set_typed(oh_config *config, const char *key, const char *value) {
    oh_config_set(config, key, value);
    oh_config_entry *entry = &config->entries.items[oh_map_get(&config->positions, key)];
    entry->typed = entry->value;
}

void oh_config_set_int(oh_config *config, const char *key, int64_t value) {
    oh_config_set(config, key, oh_arena_printf(&config->arena, "%" PRId64, value));
}

bool oh_config_has(const oh_config *config, const char *key) {
    return oh_map_get(&config->positions, key) >= 0;
}

const char *oh_config_find(const oh_config *config, const char *key) {
    const int at = oh_map_get(&config->positions, key);
    if (at < 0) return NULL;
    config->entries.items[at].was_read = true;
    return config->entries.items[at].value;
}

void oh_config_warn_of_unused(const oh_config *config, oh_notes *warnings) {
    for (int i = 0; i < config->entries.count; i++) {
        const oh_config_entry *entry = &config->entries.items[i];
        if (!entry->typed) continue;
        if (!oh_equal(entry->typed, entry->value))
            oh_notes_add(warnings, "--set %s is ignored: the net or another option makes it %s.",
                         entry->key, entry->value);
        else if (!entry->was_read)
            oh_notes_add(warnings,
                         "--set %s changes nothing here. A key for inference needs --infer, and "
                         "one that changes the net needs the config as NET.",
                         entry->key);
    }
}
