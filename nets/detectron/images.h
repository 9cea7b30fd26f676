/* The images that Detectron's loader hands to one GPU. */
#pragma once

#include "harness/op/op.h"
#include "nets/detectron/config.h"

typedef struct {
    int64_t count;
    int64_t height, width; /* of the `data` blob, padded */
    int64_t max_size;      /* TRAIN.MAX_SIZE at this scale, which sizes the RPN's label blobs */
} oh_images;

/* The user's `data` or else the config's largest input: for training or, with OPHUNT.INFERENCE, for
 * inference with its test-time augmentation. The scale applies before the sides are padded. */
oh_images oh_images_of_run(const oh_env *env);
