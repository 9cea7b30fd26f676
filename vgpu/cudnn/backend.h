/* The two ways to answer cuDNN's graph API, through which PyTorch runs convolutions and attention.
 */
#pragma once

#include "vgpu/api.h"

typedef struct {
    int (*create)(int type, void **descriptor);
    int (*destroy)(void *descriptor);
    int (*set)(void *descriptor, int attribute, int type, int64_t count, const void *values);
    int (*get)(void *descriptor, int attribute, int type, int64_t room, int64_t *count,
               void *values);
    int (*finalize)(void *descriptor);
} oh_backend;

extern const oh_backend oh_backend_heuristics; /* cuDNN's own, for the described card */
extern const oh_backend oh_backend_formula;

/* For an attribute that cannot be read here. */
int oh_backend_refuse(int attribute);
