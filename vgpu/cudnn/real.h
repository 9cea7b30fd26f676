/* The program's own cuDNN. Its descriptors and heuristics need no GPU. */
#pragma once

#include "vgpu/cudnn/backend.h"

enum { OH_CUDNN_MOST_DIMENSIONS = 8 };

typedef struct {
    size_t (*version)(void);
    size_t (*newest_device)(void);
    oh_backend graph;
    int (*set_tensor)(void *tensor, int type, int rank, const int *sizes, const int *strides);
    int (*get_tensor)(const void *tensor, int room, int *type, int *rank, int *sizes, int *strides);
    /* Describes the card to the heuristics. NULL where they cannot be asked. */
    void *device;
} oh_cudnn;

const oh_cudnn *oh_cudnn_real(void);
int64_t oh_cudnn_type_bytes(int type);
