/* Long sums that vectorise and stay accurate: blocks are summed in float lanes, and the blocks'
 * totals in double. */
#pragma once

#include "harness/op/kernel.h"

enum { NORM_LANES = 8, NORM_BLOCK = 64 * NORM_LANES };

/* The sum of (u - u_center) * (v - v_center), or of u - u_center if `v` is NULL. */
OH_SHARED float norm_block_sum(const float *u, float u_center, const float *v, float v_center,
                               int64_t count) {
    float lane[NORM_LANES] = {0}, total = 0;
    int64_t at = 0;
    if (v) {
        for (; at + NORM_LANES <= count; at += NORM_LANES)
            for (int k = 0; k < NORM_LANES; k++)
                lane[k] += (u[at + k] - u_center) * (v[at + k] - v_center);
    } else {
        for (; at + NORM_LANES <= count; at += NORM_LANES)
            for (int k = 0; k < NORM_LANES; k++) lane[k] += u[at + k] - u_center;
    }
    for (; at < count; at++) total += (u[at] - u_center) * (v ? v[at] - v_center : 1);
    for (int k = 0; k < NORM_LANES; k++) total += lane[k];
    return total;
}

/* The same over any number of elements, `step` apart. */
OH_SHARED double norm_dot(const float *u, float u_center, const float *v, float v_center,
                          int64_t count, int64_t step) {
    double total = 0;
    if (step != 1) {
        for (int64_t at = 0; at < count * step; at += step)
            total += (u[at] - u_center) * (v ? v[at] - v_center : 1);
        return total;
    }
    for (int64_t at = 0; at < count; at += NORM_BLOCK) {
        const int64_t left = count - at;
        total += norm_block_sum(u + at, u_center, v ? v + at : v, v_center,
                                left < NORM_BLOCK ? left : (int64_t)NORM_BLOCK);
    }
    return total;
}

OH_SHARED double norm_sum(const float *u, int64_t count, int64_t step) {
    return norm_dot(u, 0, NULL, 0, count, step);
}
