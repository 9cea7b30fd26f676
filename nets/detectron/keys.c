#include "nets/detectron/config.h"

static const struct {
    const char *section, *keys;
} harmless[] = {
#include "nets/detectron/harmless_keys.inc"
};

static const char harmless_without_section[] =
    "BBOX_XFORM_CLIP DEBUG DEDUP_BOXES DOWNLOAD_CACHE EPS EXPECTED_RESULTS EXPECTED_RESULTS_ATOL "
    "EXPECTED_RESULTS_EMAIL EXPECTED_RESULTS_RTOL EXPECTED_RESULTS_SIGMA_TOL FINAL_MSG MATLAB "
    "OUTPUT_DIR "
    "PIXEL_MEANS RNG_SEED ROOT_DIR USE_TFBOARD VIS VIS_TH";

/* Sections that change no size, but for the keys in config_keys.inc. */
static const char harmless_sections[] = "SOLVER CLUSTER DATA_LOADER";

/* Frameworks whose configs look like Detectron's, by a key that only they have. */
static const struct {
    const char *key, *framework, *command;
} relatives[] = {
    {"_BASE_", "Detectron2", "python tools/train_net.py --config-file"},
    {"MODEL.BACKBONE.CONV_BODY", "maskrcnn-benchmark", "python tools/train_net.py --config-file"},
    {"MODEL.WEIGHT", "maskrcnn-benchmark", "python tools/train_net.py --config-file"},
    {"MODEL.META_ARCHITECTURE", "Detectron2", "python tools/train_net.py --config-file"},
    {"MODEL.BACKBONE.NAME", "Detectron2", "python tools/train_net.py --config-file"},
    {"MODEL.WEIGHTS", "Detectron2", "python tools/train_net.py --config-file"},
    {"RESNETS.IMAGENET_PRETRAINED_WEIGHTS", "Detectron.pytorch",
     "python tools/train_net_step.py --dataset coco2017 --cfg"},
    {"MODEL.LOAD_IMAGENET_PRETRAINED_WEIGHTS", "Detectron.pytorch",
     "python tools/train_net_step.py --dataset coco2017 --cfg"},
    {"MODEL.MODEL_NAME", "PySlowFast", "python tools/run_net.py --cfg"},
};

oh_status oh_refuse_relatives(const oh_config *config, const char *path, oh_error *err) {
    for (int i = 0; i < OH_COUNT(relatives); i++)
        if (oh_config_has(config, relatives[i].key))
            return oh_fail(err, OH_INVALID,
                           "this is a config of %s, a PyTorch program, and not of Caffe2's "
                           "Detectron; give the "
                           "program: ophunt --card NAME -- %s %s",
                           relatives[i].framework, relatives[i].command, path);
    return OH_OK;
}

static bool is_in_harmless_section(const char *key, char section[64]) {
    memcpy(section, key, (size_t)oh_min((int64_t)strcspn(key, "."), 63));
    return oh_has_word(harmless_sections, section);
}

static bool is_listed_as_harmless(const char *key, const char *section) {
    const char *dot = strchr(key, '.');
    if (!dot) return oh_has_word(harmless_without_section, key);
    char name[64] = "";
    memcpy(name, dot + 1, (size_t)oh_min((int64_t)strcspn(dot + 1, "."), sizeof name - 1));
    for (int i = 0; i < OH_COUNT(harmless); i++)
        if (oh_equal(harmless[i].section, section)) return oh_has_word(harmless[i].keys, name);
    return false;
}

/* A heading with nothing under it. */
static bool is_section(const char *key) {
    return oh_has_word(harmless_sections, key) || oh_config_has_section(key);
}

oh_status oh_detectron_check_key(const char *key, oh_key_use use, oh_notes *warnings,
                                 oh_error *err) {
    char section[64] = "";
    const bool in_harmless_section = is_in_harmless_section(key, section);
    if (oh_config_key_is_read(key) || is_listed_as_harmless(key, section) || is_section(key))
        return OH_OK;
    const bool has_section = strchr(key, '.') != NULL;
    const char *moved = oh_config_key_elsewhere(key), *near = oh_config_nearest_key(key);
    if (moved && (use == OH_KEY_DECIDES || !has_section || in_harmless_section))
        return oh_fail(err, OH_INVALID, "the key %s is outside its section; did you mean '%s'?",
                       key, moved);
    if (in_harmless_section || use == OH_KEY_ACCOMPANIES) return OH_OK;
    /* Forks add paths and switches of their own at the top. */
    const bool is_switch = strstr(key, "_ON") || oh_starts_with(key, "USE_");
    if (!has_section && !is_switch && (!near || strchr(near, '.'))) {
        oh_notes_add(warnings,
                     "The key %s is not stock Detectron's, and is taken to change no size.", key);
        return OH_OK;
    }
    if (near)
        return oh_fail(err, OH_INVALID, "Detectron has no key %s; did you mean '%s'?", key, near);
    return oh_fail(err, OH_INVALID,
                   "the key %s is not stock Detectron's, and may change memory; remove it if it "
                   "does not, or give the net.pbtxt that your code wrote",
                   key);
}
