#include "nets/detectron/config.h"

static const struct {
    const char *section, *keys;
} harmless[] = {
#include "nets/detectron/harmless_keys.inc"
};

static bool is_harmless(const char *key) {
    char section[64] = "", name[64] = "";
    const size_t length = strcspn(key, ".");
    memcpy(section, key, (size_t)oh_min((int64_t)length, sizeof section - 1));
    if (!key[length]) /* paths, seeds and test expectations; a switch could be a fork's */
        return !strstr(key, "_ON") &&
               (!oh_starts_with(key, "USE_") || oh_equal(key, "USE_TFBOARD"));
    if (oh_has_word("SOLVER CLUSTER DATA_LOADER", section)) return true;
    memcpy(name, key + length + 1,
           (size_t)oh_min((int64_t)strcspn(key + length + 1, "."), sizeof name - 1));
    for (int i = 0; i < OH_COUNT(harmless); i++)
        if (oh_equal(harmless[i].section, section)) return oh_has_word(harmless[i].keys, name);
    return false;
}

oh_status oh_detectron_check_key(const char *key, oh_error *err) {
    const char *near = oh_config_key_is_read(key) ? NULL : oh_config_nearest_key(key);
    const bool mistyped = near && !strchr(key, '.') && !strchr(near, '.');
    if (oh_config_key_is_read(key) || (is_harmless(key) && !mistyped)) return OH_OK;
    if (near)
        return oh_fail(err, OH_INVALID, "Detectron has no key %s; did you mean '%s'?", key, near);
    return oh_fail(err, OH_INVALID,
                   "the key %s is not stock Detectron's, and may change memory; remove it if it "
                   "does not, or give the net.pbtxt that your code wrote",
                   key);
}
