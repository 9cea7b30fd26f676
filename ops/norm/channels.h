/* The engine behind AffineChannel and batch, group and instance normalisation. */
#pragma once

#include "ops/norm/channels_kernels.h"
#include "ops/norm/common.h"

/* What to normalise, and with what. A NULL mean or bias is 0, and a NULL inverse_std or scale 1. */
typedef struct {
    const float *x, *mean, *inverse_std, *scale, *bias;
} oh_norm_operands;

/* Each is skipped if NULL. */
typedef struct {
    float *dx, *dscale, *dbias;
} oh_norm_gradients;

/* Reads the layout of an input, with one set for each channel of each part, and leaves it in
 * c->state, where the functions below find it. */
oh_status oh_channels_plan(oh_call *c, int input, bool across_batch, norm_layout **layout);
/* Divides the channels into fewer sets. */
oh_status oh_channels_group(oh_call *c, norm_layout *layout, int64_t groups);

static inline int64_t oh_channels_set_count(const norm_layout *layout) {
    return oh_size_mul(norm_parts(layout), layout->groups);
}

void oh_channels_moments(oh_call *c, const float *x, float *mean, float *inverse_std);
void oh_channels_apply(oh_call *c, oh_norm_operands operands, float *y);
/* With `fixed`, the statistics are constants rather than functions of x. */
void oh_channels_backward(oh_call *c, oh_norm_operands operands, bool fixed, const float *dy,
                          oh_norm_gradients gradients);

/* Outputs 0, 1 and 2. */
static inline oh_norm_gradients oh_channels_gradient_outputs(const oh_call *c) {
    return (oh_norm_gradients){c->out[0].data, c->out[1].data, c->out[2].data};
}
