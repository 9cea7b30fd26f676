/* Shapes for broadcasts and reductions. */
#pragma once

#include "harness/op/gradient.h"
#include "harness/op/launch.h"
#include "harness/op/plan.h"
#include "ops/math/walk.h"

enum { OH_ALL_AXES = (1 << OH_MAX_RANK) - 1 };

/* Widens `result` to hold `shape`, by NumPy's rule. */
oh_status oh_broadcast_into(oh_call *c, oh_shape *result, const oh_shape *shape);
/* A walk over the axes of `full` that have a bit in `axes`. The shapes broadcast to `full`; one
 * may be NULL. */
math_walk oh_walk_over(const oh_shape *full, unsigned axes, const oh_shape *first,
                       const oh_shape *second, const oh_shape *third);
/* A bit for each axis of `full` along which `shape` is repeated. */
unsigned oh_repeated_axes(const oh_shape *full, const oh_shape *shape);
/* Sets the gradient of an input to `blob`, summed over the axes along which it was repeated. */
void oh_grad_sum_to(oh_grad *g, int input, int blob);
