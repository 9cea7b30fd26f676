/* The bundled nets, and Detectron's model families. */
#pragma once

#include "harness/base/text.h"
#include "harness/graph/config.h"
#include "harness/graph/graph.h"

typedef struct {
    const char *name, *about;
    const char *caveat;         /* listed as an assumption; or NULL */
    const char *const *options; /* its defaults, ended by NULL */
    void (*build)(oh_graph *graph);
    const char *const *config; /* without `build`: Detectron's keys and values, ended by NULL */
} oh_bundled_net;

extern const oh_bundled_net oh_bundled_nets[];
extern const int oh_bundled_net_count;
/* NULL if there is none. */
const oh_bundled_net *oh_bundled_net_named(const char *name);

/* The net that Detectron would build from a checked config: for training on NUM_GPUS, or with
 * OPHUNT.INFERENCE for inference, the mask and keypoint nets after the main one. */
oh_status oh_detectron_build(oh_graph *graph, oh_config *config, oh_notes *assumptions,
                             oh_error *err);
/* Refuses a key that neither Detectron nor its Cascade fork has, if it could change memory. */
oh_status oh_detectron_check_key(const char *key, oh_error *err);

void oh_build_small_convnet(oh_graph *graph);
void oh_build_deeplab(oh_graph *graph);
void oh_build_rfcn(oh_graph *graph);
void oh_build_leaking_rfcn(oh_graph *graph);
void oh_build_ce2p(oh_graph *graph);
void oh_build_fcn(oh_graph *graph);
