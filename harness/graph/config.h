/* A net's config: flat keys with values as the user wrote them. Its front end gives them meaning.
 */
#pragma once

#include "harness/base/alloc.h"
#include "harness/base/map.h"
#include "harness/base/size.h"
#include "harness/base/text.h"

typedef struct {
    const char *key, *value;
    const char *typed; /* its value on the command line, or NULL */
    bool was_read;     /* by oh_config_find, which sets this in a const config too */
} oh_config_entry;

/* Zeroed is empty. */
typedef struct {
    oh_arena arena;
    OH_VECTOR(oh_config_entry) entries;
    oh_map positions;
    bool from_file; /* false: there was no config, and the values are assumed */
} oh_config;

void oh_config_free(oh_config *config);
void oh_config_set(oh_config *config, const char *key, const char *value);
void oh_config_set_typed(oh_config *config, const char *key, const char *value);
void oh_config_set_int(oh_config *config, const char *key, int64_t value);
bool oh_config_has(const oh_config *config, const char *key);
/* NULL if it is absent. */
const char *oh_config_find(const oh_config *config, const char *key);
/* After a whole run: names the typed values that were replaced, or that nothing has read. */
void oh_config_warn_of_unused(const oh_config *config, oh_notes *warnings);
