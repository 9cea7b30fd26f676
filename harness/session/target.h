/* Where something runs, and what it must fit into. */
#pragma once

#include "harness/device/cuda_module.h"
#include "harness/memory/cards.h"
#include "harness/run/settings.h"
#include "harness/session/request.h"

typedef struct {
    /* The limit. */
    bool limited;
    bool limit_is_real; /* the GPU's own, which only cudaMalloc enforces */
    const oh_card *card;
    char name[300];
    int64_t capacity, context, others;
    bool context_is_given;
    int compute_capability;

    /* The devices of a measured run. */
    bool cpu;
    int gpu_count;
    int indices[OH_MAX_GPUS];
    oh_device *gpus[OH_MAX_GPUS];
    const oh_cuda_module *cuda;
    oh_gpu_facts facts; /* of the first GPU */
    oh_notes assumptions, warnings;
} oh_target;

/* Close it whatever the status. */
oh_status oh_target_open(oh_target *target, const oh_request *request, oh_runtime runtime,
                         oh_error *err);
/* Creates no context. */
typedef oh_status oh_describe_gpu(int index, oh_gpu_facts *facts, oh_error *err);
/* For a source whose own process opens the GPUs of --gpu, and measures their context. */
oh_status oh_target_describe(oh_target *target, const oh_request *request, oh_runtime runtime,
                             oh_describe_gpu *describe, oh_error *err);
void oh_target_close(oh_target *target);

static inline bool oh_target_is_real(const oh_target *target) {
    return target->cpu || target->gpu_count;
}

/* A source's own settings for a prediction within the limit. */
oh_settings oh_target_settings(const oh_target *target, const oh_settings *own);
/* Gives those settings the devices. With fewer cards than the net has GPUs, `fullest` gets one. */
void oh_target_attach(const oh_target *target, int net_gpus, int fullest, oh_settings *settings);
const char *oh_link_name(oh_link link);
