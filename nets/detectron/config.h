/* Detectron's keys, such as "TRAIN.SCALES", with their types and defaults. */
#pragma once

#include "harness/base/text.h"
#include "harness/graph/config.h"

/* yaml_read.c */
oh_status oh_yaml_read(const oh_text *text, oh_config *config, oh_notes *warnings, oh_error *err);

typedef enum {
    OH_KEY_DECIDES,     /* the net is built from it, or the user typed it */
    OH_KEY_ACCOMPANIES, /* the net is given, and already shows what a fork's keys did */
} oh_key_use;

/* keys.c: refuses a key that neither Detectron nor its Cascade fork has, if it could change memory.
 */
oh_status oh_detectron_check_key(const char *key, oh_key_use use, oh_notes *warnings,
                                 oh_error *err);
/* Refuses the config of a framework that descends from Detectron, and says what serves it. */
oh_status oh_refuse_relatives(const oh_config *config, const char *path, oh_error *err);

/* Checks that each key that we read has a value of the right type and range. */
oh_status oh_config_check(const oh_config *config, oh_error *err);
/* Whether config_keys.inc lists the key. */
bool oh_config_key_is_read(const char *key);
/* Whether a listed key is in that section. */
bool oh_config_has_section(const char *section);
/* A listed key that ends as this one does, in another section; or NULL. */
const char *oh_config_key_elsewhere(const char *key);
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
