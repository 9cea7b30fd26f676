/* What the losses share: summing terms to one number, and common checks. */
#pragma once

#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/loss/totals_kernels.h"

typedef struct {
    loss_totals *items; /* on the device */
    int64_t count;      /* at least 1, so that an empty sum is written too */
} oh_loss_parts;

oh_loss_parts oh_loss_new_parts(oh_call *c, int64_t terms);
/* Returns one loss_totals on the device. */
const loss_totals *oh_loss_add_parts(oh_call *c, oh_loss_parts parts);
/* Output `index` becomes scale * totals->loss, over the total weight if `divides`. */
void oh_loss_write(oh_call *c, int index, const loss_totals *totals, float scale, bool divides);

/* Runs a kernel with the arguments `parts` and `count` over `terms` terms; sets `totals`. */
#define OH_LOSS_SUM(c, totals, kernel, terms, ...)                                                 \
    do {                                                                                           \
        const oh_loss_parts parts_ = oh_loss_new_parts(c, terms);                                  \
        OH_LAUNCH_COSTLY(c, kernel, parts_.count, 8 * LOSS_PART_LENGTH, .parts = parts_.items,     \
                         .count = (terms), __VA_ARGS__);                                           \
        (totals) = oh_loss_add_parts(c, parts_);                                                   \
    } while (0)

/* The input has the type of input 0 and `count` elements. */
oh_status oh_loss_expect_floats(oh_call *c, int input, const char *role, int64_t count);
/* The input has the type and shape of input 0. */
oh_status oh_loss_expect_alike(oh_call *c, int input, const char *role);
/* The `scale` argument, which Caffe2 refuses if it is negative. */
oh_status oh_loss_check_scale(oh_call *c);
/* The end of a gradient's plan: the last input is `loss_count` floats, and output 0 is like
 * input 0. */
oh_status oh_loss_plan_gradient(oh_call *c, int64_t loss_count);
/* A private buffer of the framework's kernel, of `count` elements of input 0's type. */
void oh_loss_plan_buffer(oh_call *c, int64_t count);

static inline float oh_loss_scale(const oh_call *c) {
    return oh_node_float(c->node, "scale", 1);
}
