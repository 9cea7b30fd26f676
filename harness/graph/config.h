/* A Detectron config: flat keys such as "TRAIN.SCALES", with values as the user wrote them. */
#pragma once

#include "harness/base/alloc.h"
#include "harness/base/map.h"
#include "harness/base/size.h"

typedef struct {
    const char *key, *value;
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
void oh_config_set_int(oh_config *config, const char *key, int64_t value);
bool oh_config_has(const oh_config *config, const char *key);

/* Checks that each key that we read has a value of the right type and range. */
oh_status oh_config_check(const oh_config *config, oh_error *err);
/* Whether config_keys.inc lists the key. */
bool oh_config_key_is_read(const char *key);
/* The listed key nearest to a mistyped one, or NULL. */
const char *oh_config_nearest_key(const char *key);

/* For the keys in config_keys.inc, after oh_config_check. An absent key has Detectron's default. */
const char *oh_config_string(const oh_config *config, const char *key);
bool oh_config_bool(const oh_config *config, const char *key);
int64_t oh_config_int(const oh_config *config, const char *key);
double oh_config_float(const oh_config *config, const char *key);
/* The length of a tuple, and its largest number (0 if it is empty). */
int oh_config_length(const oh_config *config, const char *key);
double oh_config_largest(const oh_config *config, const char *key);
/* Item `index` of a tuple. */
double oh_config_item(const oh_config *config, const char *key, int index);
