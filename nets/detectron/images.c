#include "nets/detectron/images.h"

#include <math.h>

static int64_t scaled_side(double pixels, double scale) {
    return oh_max(1, oh_min(oh_size_from_double(round(pixels * scale)), OH_SIZE_LIMIT));
}

/* The widest image reaches both limits at once. */
static oh_images widest_image(const oh_config *config, double short_side, double long_side,
                              double scale) {
    const int64_t multiple =
        oh_config_bool(config, "FPN.FPN_ON") ? oh_config_int(config, "FPN.COARSEST_STRIDE") : 1;
    const int64_t width = scaled_side(long_side, scale);
    const int64_t height = short_side >= 1 ? oh_min(scaled_side(short_side, scale), width) : width;
    return (oh_images){1, oh_round_up(height, multiple), oh_round_up(width, multiple), width};
}

static oh_images largest_test_image(const oh_config *config, double scale) {
    static const struct {
        const char *enabled, *scales, *max_size;
    } augmentations[] = {
        {"TEST.BBOX_AUG.ENABLED", "TEST.BBOX_AUG.SCALES", "TEST.BBOX_AUG.MAX_SIZE"},
        {"TEST.MASK_AUG.ENABLED", "TEST.MASK_AUG.SCALES", "TEST.MASK_AUG.MAX_SIZE"},
        {"TEST.KPS_AUG.ENABLED", "TEST.KPS_AUG.SCALES", "TEST.KPS_AUG.MAX_SIZE"},
    };
    const bool old_name =
        !oh_config_has(config, "TEST.SCALE") && oh_config_length(config, "TEST.SCALES") > 0;
    oh_images largest =
        widest_image(config, oh_config_largest(config, old_name ? "TEST.SCALES" : "TEST.SCALE"),
                     oh_config_float(config, "TEST.MAX_SIZE"), scale);
    for (int i = 0; i < OH_COUNT(augmentations); i++) {
        const double short_side = oh_config_largest(config, augmentations[i].scales);
        if (!oh_config_bool(config, augmentations[i].enabled) || short_side < 1) continue;
        const oh_images image = widest_image(
            config, short_side, oh_config_float(config, augmentations[i].max_size), scale);
        if (oh_size_mul(image.height, image.width) > oh_size_mul(largest.height, largest.width))
            largest = image;
    }
    return largest;
}

static oh_images largest_training_image(const oh_config *config, int64_t count, double scale) {
    oh_images images = widest_image(config, oh_config_largest(config, "TRAIN.SCALES"),
                                    oh_config_float(config, "TRAIN.MAX_SIZE"), scale);
    /* Without grouping, a portrait and a landscape image can share a batch. */
    if (count > 1 && !oh_config_bool(config, "TRAIN.ASPECT_GROUPING")) images.height = images.width;
    return images;
}

oh_images oh_images_of_run(const oh_env *env) {
    const oh_config *config = env->config;
    const bool infers = oh_config_bool(config, "OPHUNT.INFERENCE");
    const int64_t count = env->batch        ? env->batch
                          : env->input.rank ? env->input.dim[0]
                          : infers          ? 1
                                            : oh_config_int(config, "TRAIN.IMS_PER_BATCH");
    oh_images images = infers ? largest_test_image(config, env->scale)
                              : largest_training_image(config, count, env->scale);
    images.count = count;
    if (!env->input.rank) return images;
    images.height = oh_scaled_side(env->input.dim[2], env->scale, env->stride);
    images.width = oh_scaled_side(env->input.dim[3], env->scale, env->stride);
    const int64_t longest = oh_max(images.height, images.width);
    if (longest > oh_round_up(images.max_size, env->stride)) images.max_size = longest;
    return images;
}
