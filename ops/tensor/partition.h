/* What Concat and Split share. */
#pragma once

#include "ops/tensor/common.h"

/* A whole tensor, and the length of each part along one of its axes. */
typedef struct {
    oh_shape whole;
    int axis;
    bool stacked; /* the parts lack the axis */
    int count;
    int64_t *length;
} oh_partition;

bool oh_parts_are_stacked(const oh_call *c);
oh_status oh_plan_partition(oh_call *c, int rank, int count, oh_partition **made);
oh_shape oh_part_shape(const oh_partition *p, int part);
/* Copies each part into the whole, or out of it. */
void oh_run_move_parts(oh_call *c, const oh_tensor *whole, const oh_tensor *parts, bool joining);
/* Each part becomes an output that is a view of input 0. */
void oh_plan_part_views(oh_call *c, const oh_partition *p);
