#pragma once

#include "ops/math/walk.h"

/* clang-format off */
typedef enum {
    REDUCE_SUM, REDUCE_MEAN, REDUCE_MAX, REDUCE_MIN, REDUCE_PROD, REDUCE_L1, REDUCE_L2,
    REDUCE_LOG_SUM, REDUCE_LOG_SUM_EXP, REDUCE_SUM_SQUARE, REDUCE_ARG_MAX, REDUCE_ARG_MIN,
} reduce_function;
/* clang-format on */

OH_SHARED double reduce_step(reduce_function function, double total, double x) {
    switch (function) {
    case REDUCE_MAX: return x > total || isnan(x) ? x : total;
    case REDUCE_MIN: return x < total || isnan(x) ? x : total;
    case REDUCE_PROD: return total * x;
    case REDUCE_L1: return total + fabs(x);
    case REDUCE_L2:
    case REDUCE_SUM_SQUARE: return total + x * x;
    case REDUCE_LOG_SUM_EXP:
        return isinf(x) ? fmax(total, x) : fmax(total, x) + log1p(exp(-fabs(total - x)));
    default: return total + x;
    }
}

/* How many of its `count` elements result `at` takes. `lengths` may be absent. */
OH_SHARED int64_t reduce_length(const int32_t *lengths, int64_t at, int64_t count) {
    return lengths && lengths[at] < count ? lengths[at] : count;
}

/* One item for each result. */
OH_KERNEL(reduce, 3, const void *x; const int32_t *lengths; void *y; oh_dtype dtype; reduce_function function;
          math_walk kept, summed;) {
    const math_offsets start = math_walk_at(&a.kept, i);
    const int64_t count = reduce_length(a.lengths, i, a.summed.count);
    double total = a.function == REDUCE_PROD;
    if (a.function == REDUCE_MAX || a.function == REDUCE_LOG_SUM_EXP) total = -INFINITY;
    if (a.function == REDUCE_MIN) total = INFINITY;
    for (int64_t j = 0; j < count; j++)
        total = reduce_step(a.function, total,
                            oh_load(a.x, a.dtype, math_walk_to(&a.summed, j, start).at[0]));
    if (a.function == REDUCE_MEAN) total /= (double)count;
    if (a.function == REDUCE_L2) total = sqrt(total);
    if (a.function == REDUCE_LOG_SUM) total = log(total);
    oh_store(a.y, a.dtype, i, a.dtype == OH_BOOL ? total > 0 : total);
}

OH_KERNEL(reduce_position, 2, const void *x; int64_t *y; oh_dtype dtype; bool largest, last;
          math_walk kept, summed;) {
    const math_offsets start = math_walk_at(&a.kept, i);
    double best = 0;
    for (int64_t j = 0; j < a.summed.count; j++) {
        const double x = oh_load(a.x, a.dtype, math_walk_to(&a.summed, j, start).at[0]);
        if (j == 0 || (a.largest ? x > best : x < best) || (a.last && x == best))
            best = x, a.y[i] = j;
    }
}

OH_SHARED double reduce_slope(reduce_function function, double x, double y, int64_t count) {
    switch (function) {
    case REDUCE_SUM: return 1;
    case REDUCE_MEAN: return 1 / (double)count;
    case REDUCE_PROD: return y / x;
    case REDUCE_L1: return (x > 0) - (x < 0);
    case REDUCE_L2: return y > 0 ? x / y : 0;
    case REDUCE_LOG_SUM: return exp(-y);
    case REDUCE_LOG_SUM_EXP: return exp(x - y);
    case REDUCE_SUM_SQUARE: return 2 * x;
    default: return x == y;
    }
}

/* One item for each element of x; the walk gives its place in y, and among those summed. */
OH_KERNEL(reduce_gradient, 5, const void *x, *y, *dy; const int32_t *lengths; void *dx; oh_dtype dtype;
          reduce_function function; int64_t summed; math_walk walk;) {
    const math_offsets o = math_walk_at(&a.walk, i);
    const int64_t at = o.at[0], count = reduce_length(a.lengths, at, a.summed);
    const double slope = reduce_slope(a.function, a.x ? oh_load(a.x, a.dtype, i) : 0,
                                      a.y ? oh_load(a.y, a.dtype, at) : 0, count);
    oh_store(a.dx, a.dtype, i, o.at[1] < count ? slope * oh_load(a.dy, a.dtype, at) : 0);
}

OH_KERNEL(running_sum, 2, const void *x; void *y; oh_dtype dtype; bool exclusive, reverse;
          math_walk kept, summed;) {
    const math_offsets start = math_walk_at(&a.kept, i);
    double total = 0;
    for (int64_t j = 0; j < a.summed.count; j++) {
        const int64_t at =
            math_walk_to(&a.summed, a.reverse ? a.summed.count - 1 - j : j, start).at[0];
        const double next = total + oh_load(a.x, a.dtype, at);
        oh_store(a.y, a.dtype, at, a.exclusive ? total : next);
        total = next;
    }
}

OH_KERNEL(running_product, 2, const void *x; void *y; oh_dtype dtype; bool exclusive, reverse;
          math_walk kept, summed;) {
    const math_offsets start = math_walk_at(&a.kept, i);
    double total = 1;
    for (int64_t j = 0; j < a.summed.count; j++) {
        const int64_t at =
            math_walk_to(&a.summed, a.reverse ? a.summed.count - 1 - j : j, start).at[0];
        const double next = total * oh_load(a.x, a.dtype, at);
        oh_store(a.y, a.dtype, at, a.exclusive ? total : next);
        total = next;
    }
}

/* dX starts as the exclusive products. Against their direction, each is multiplied by what the
 * later outputs make of it, so that nothing is divided by a zero of X. */
OH_KERNEL(running_product_gradient, 3, const void *x, *dy; void *dx; oh_dtype dtype; bool exclusive, reverse;
          math_walk kept, summed;) {
    const math_offsets start = math_walk_at(&a.kept, i);
    double later = 0;
    for (int64_t j = 0; j < a.summed.count; j++) {
        const int64_t at =
            math_walk_to(&a.summed, a.reverse ? j : a.summed.count - 1 - j, start).at[0];
        const double dy = oh_load(a.dy, a.dtype, at);
        if (!a.exclusive) later += dy;
        oh_store(a.dx, a.dtype, at, later * oh_load(a.dx, a.dtype, at));
        later = later * oh_load(a.x, a.dtype, at) + (a.exclusive ? dy : 0);
    }
}
