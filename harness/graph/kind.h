/* Where a tensor is, and what it is for. */
#pragma once

enum {
    OH_HOST = -1, /* as a place: not on any GPU */
    OH_MAX_GPUS = 64,
};

typedef enum {
    OH_KIND_ACTIVATION,
    OH_KIND_INPUT,
    OH_KIND_PARAMETER,
    OH_KIND_GRADIENT,
    OH_KIND_OPTIMIZER,
    OH_KIND_SCRATCH,
    OH_KIND_WORKSPACE,
    OH_KIND_OTHER, /* only in a recording, which cannot always tell */
    OH_KIND_COUNT,
} oh_kind;

const char *oh_kind_name(oh_kind kind);
