#include "nets/detectron/config.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "harness/base/suggest.h"

typedef enum { FLAG, COUNT, INTEGER, NUMBER, TUPLE, STRING } value_type; /* COUNT: 1 or more */
enum { LARGEST_NUMBER = 1 << 24, LONGEST_TUPLE = 256 };

static const struct known_key {
    const char *key;
    value_type type;
    const char *fallback;
} known_keys[] = {
#include "nets/detectron/config_keys.inc"
};

static const struct known_key *find_known(const char *key) {
    for (int i = 0; i < OH_COUNT(known_keys); i++)
        if (oh_equal(known_keys[i].key, key)) return &known_keys[i];
    return NULL;
}

bool oh_config_key_is_read(const char *key) {
    return find_known(key) != NULL;
}

bool oh_config_has_section(const char *section) {
    for (int i = 0; i < OH_COUNT(known_keys); i++)
        if (oh_starts_with(known_keys[i].key, section) && known_keys[i].key[strlen(section)] == '.')
            return true;
    return false;
}

static const char *last_part(const char *key) {
    return strrchr(key, '.') ? strrchr(key, '.') + 1 : key;
}

/* Most questions are about training, so that section comes first. */
const char *oh_config_key_elsewhere(const char *key) {
    const char *found = NULL;
    for (int i = 0; i < OH_COUNT(known_keys); i++)
        if (oh_equal(last_part(known_keys[i].key), last_part(key)) &&
            (!found || oh_starts_with(known_keys[i].key, "TRAIN.")))
            found = known_keys[i].key;
    return found;
}

const char *oh_config_nearest_key(const char *key) {
    oh_suggestion suggestion = {.word = key};
    for (int i = 0; i < OH_COUNT(known_keys); i++) oh_suggest_offer(&suggestion, known_keys[i].key);
    return suggestion.best;
}

const char *oh_config_string(const oh_config *config, const char *key) {
    const char *value = oh_config_find(config, key);
    if (value) return value;
    const struct known_key *known = find_known(key);
    assert(known && "add the key to config_keys.inc");
    return known ? known->fallback : "";
}

static bool is_true(const char *value) {
    return oh_has_word("True true TRUE Yes yes YES On on ON 1", value);
}

/* The numbers of a Python tuple or list, flattened; -1 if the text holds anything else. */
static int read_tuple(const char *at, double items[LONGEST_TUPLE]) {
    for (int count = 0;; count++) {
        at += strspn(at, "()[], \t");
        if (!*at) return count;
        if (count == LONGEST_TUPLE) return -1;
        char *end;
        items[count] = strtod(at, &end);
        if (end == at || !(fabs(items[count]) <= LARGEST_NUMBER)) return -1;
        at = end;
    }
}

/* What the value must be, or NULL if it is that. */
static const char *unmet_rule(value_type type, const char *value) {
    double items[LONGEST_TUPLE];
    const int count = type == STRING || type == FLAG ? 0 : read_tuple(value, items);
    const bool number = count == 1 && !strpbrk(value, "([,");
    const bool whole = number && items[0] == floor(items[0]);
    switch (type) {
    case FLAG:
        return is_true(value) || oh_has_word("False false FALSE No no NO Off off OFF 0", value)
                   ? NULL
                   : "True or False";
    case COUNT: return whole && items[0] >= 1 ? NULL : "a whole number from 1 to 16777216";
    case INTEGER: return whole ? NULL : "a whole number up to 16777216";
    case NUMBER: return number && items[0] >= 0 ? NULL : "a number from 0 to 16777216";
    case TUPLE: return count >= 0 ? NULL : "a tuple of numbers, such as (800,)";
    default: return NULL;
    }
}

oh_status oh_config_check(const oh_config *config, oh_error *err) {
    for (int i = 0; i < config->entries.count; i++) {
        const oh_config_entry *entry = &config->entries.items[i];
        const struct known_key *known = find_known(entry->key);
        const char *rule = known ? unmet_rule(known->type, entry->value) : NULL;
        if (rule)
            return oh_fail(err, OH_INVALID, "%s is '%.80s', but must be %s", entry->key,
                           entry->value, rule);
    }
    return OH_OK;
}

bool oh_config_bool(const oh_config *config, const char *key) {
    return is_true(oh_config_string(config, key));
}

double oh_config_float(const oh_config *config, const char *key) {
    return strtod(oh_config_string(config, key), NULL);
}

int64_t oh_config_int(const oh_config *config, const char *key) {
    return oh_size_from_double(oh_config_float(config, key));
}

int oh_config_length(const oh_config *config, const char *key) {
    double items[LONGEST_TUPLE];
    return (int)oh_max(0, read_tuple(oh_config_string(config, key), items));
}

double oh_config_item(const oh_config *config, const char *key, int index) {
    double items[LONGEST_TUPLE];
    return index >= 0 && index < read_tuple(oh_config_string(config, key), items) ? items[index]
                                                                                  : 0;
}

double oh_config_largest(const oh_config *config, const char *key) {
    double items[LONGEST_TUPLE], largest = 0;
    const int count = read_tuple(oh_config_string(config, key), items);
    for (int i = 0; i < count; i++) largest = fmax(largest, items[i]);
    return largest;
}
