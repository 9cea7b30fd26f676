#pragma once

#include "ops/math/walk.h"

OH_KERNEL(spread_bias, 2, const float *bias; float *y; float factor; math_walk walk;) {
    a.y[i] = a.factor * a.bias[math_walk_at(&a.walk, i).at[0]];
}

/* y = the sum of p * q over `summed`. Offsets are into p, q and y; `q` may be absent. */
OH_KERNEL(contract, 3, const void *p, *q; void *y; oh_dtype dtype; math_walk kept, summed;) {
    const math_offsets start = math_walk_at(&a.kept, i);
    double total = 0;
    for (int64_t j = 0; j < a.summed.count; j++) {
        const math_offsets o = math_walk_to(&a.summed, j, start);
        total += oh_load(a.p, a.dtype, o.at[0]) * (a.q ? oh_load(a.q, a.dtype, o.at[1]) : 1);
    }
    oh_store(a.y, a.dtype, start.at[2], total);
}
