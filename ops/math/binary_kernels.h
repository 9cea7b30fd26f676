#pragma once

#include "ops/math/walk.h"

/* clang-format off */
typedef enum {
    BINARY_ADD, BINARY_SUB, BINARY_MUL, BINARY_DIV, BINARY_POW, BINARY_PRELU, BINARY_MOD,
    BINARY_FMOD, BINARY_MAX, BINARY_MIN, BINARY_QUOTIENT, BINARY_AND, BINARY_OR, BINARY_LEFT,
    BINARY_RIGHT, BINARY_SIGNED_RIGHT, BINARY_XOR,
    /* From here on the result is bool. */
    BINARY_EQUAL, BINARY_UNEQUAL, BINARY_LESS, BINARY_AT_MOST, BINARY_GREATER, BINARY_AT_LEAST,
} binary_function;
/* clang-format on */

OH_SHARED double binary_of_reals(binary_function function, double p, double q) {
    switch (function) {
    case BINARY_ADD: return p + q;
    case BINARY_SUB: return p - q;
    case BINARY_MUL: return p * q;
    case BINARY_DIV: return p / q;
    case BINARY_POW: return pow(p, q);
    case BINARY_PRELU: return p > 0 ? p : p * q;
    case BINARY_MOD: {
        const double rest = fmod(p, q);
        return rest != 0 && (rest < 0) != (q < 0) ? rest + q : rest;
    }
    case BINARY_FMOD: return fmod(p, q);
    case BINARY_MAX: return p > q || isnan(p) ? p : q;
    case BINARY_MIN: return p < q || isnan(p) ? p : q;
    case BINARY_EQUAL: return p == q;
    case BINARY_UNEQUAL: return p != q;
    case BINARY_LESS: return p < q;
    case BINARY_AT_MOST: return p <= q;
    case BINARY_GREATER: return p > q;
    default: return p >= q;
    }
}

/* Wraps on overflow; a division by zero gives 0. */
OH_SHARED int64_t binary_of_integers(binary_function function, int64_t p, int64_t q) {
    switch (function) {
    case BINARY_ADD: return (int64_t)((uint64_t)p + (uint64_t)q);
    case BINARY_SUB: return (int64_t)((uint64_t)p - (uint64_t)q);
    case BINARY_MUL: return (int64_t)((uint64_t)p * (uint64_t)q);
    case BINARY_DIV: return q == -1 ? (int64_t)(0 - (uint64_t)p) : q ? p / q : 0;
    case BINARY_MOD:
    case BINARY_FMOD: {
        const int64_t rest = q == 0 || q == -1 ? 0 : p % q;
        return function == BINARY_MOD && rest && (rest < 0) != (q < 0) ? rest + q : rest;
    }
    case BINARY_MAX: return p > q ? p : q;
    case BINARY_MIN: return p < q ? p : q;
    case BINARY_AND: return p & q;
    case BINARY_OR: return p | q;
    case BINARY_XOR: return p ^ q;
    case BINARY_LEFT: return (uint64_t)q < 64 ? (int64_t)((uint64_t)p << q) : 0;
    case BINARY_RIGHT: return (uint64_t)q < 64 ? (int64_t)((uint64_t)p >> q) : 0;
    case BINARY_SIGNED_RIGHT: return p >> ((uint64_t)q < 64 ? q : 63);
    case BINARY_POW:
    case BINARY_PRELU: return oh_truncate(binary_of_reals(function, (double)p, (double)q));
    default: return (int64_t)binary_of_reals(function, (p > q) - (p < q), 0);
    }
}

/* Without `q`, the second operand is `constant`. The result is multiplied by `factor`. */
OH_KERNEL(binary, 3, const void *p, *q; void *y; oh_dtype p_type, q_type, y_type; bool integers;
          binary_function function; double constant, factor; math_walk walk;) {
    const math_offsets o = math_walk_at(&a.walk, i);
    if (a.integers) {
        oh_store_int(a.y, a.y_type, i,
                     binary_of_integers(a.function, oh_load_int(a.p, a.p_type, o.at[0]),
                                        oh_load_int(a.q, a.q_type, o.at[1])));
        return;
    }
    const double q = a.q ? oh_load(a.q, a.q_type, o.at[1]) : a.constant;
    oh_store(a.y, a.y_type, i,
             a.factor * binary_of_reals(a.function, oh_load(a.p, a.p_type, o.at[0]), q));
}

/* The commonest case, in a form that the compiler vectorises. */
OH_KERNEL(add_floats, 3, const float *p, *q; float *y;) {
    a.y[i] = a.p[i] + a.q[i];
}

/* For the maximum and minimum, `q` is the result; for the quotient, `p` is. */
OH_SHARED double binary_slope(binary_function function, bool by_q, double p, double q) {
    switch (function) {
    case BINARY_ADD: return 1;
    case BINARY_SUB: return by_q ? -1 : 1;
    case BINARY_MUL: return by_q ? p : q;
    case BINARY_DIV: return by_q ? -p / (q * q) : 1 / q;
    case BINARY_QUOTIENT: return by_q ? -p / q : 1 / q;
    case BINARY_POW: return by_q ? (p > 0 ? pow(p, q) * log(p) : 0) : q * pow(p, q - 1);
    case BINARY_PRELU: return p > 0 ? !by_q : by_q ? p : q;
    default: return p == q;
    }
}

/* One item for each element of an operand. Offsets are into p, q and dy. An operand that the
 * slope does not need may be absent. */
OH_KERNEL(binary_gradient, 4, const void *p, *q, *dy; void *d; oh_dtype dtype, q_type; bool by_q;
          binary_function function; double constant, factor; math_walk kept, summed;) {
    const math_offsets start = math_walk_at(&a.kept, i);
    double total = 0;
    for (int64_t j = 0; j < a.summed.count; j++) {
        const math_offsets o = math_walk_to(&a.summed, j, start);
        const double p = a.p ? oh_load(a.p, a.dtype, o.at[0]) : 0;
        const double q = a.q ? oh_load(a.q, a.q_type, o.at[1]) : a.constant;
        total += binary_slope(a.function, a.by_q, p, q) * oh_load(a.dy, a.dtype, o.at[2]);
    }
    oh_store(a.d, a.dtype, i, a.factor * total);
}

/* An absent choice is 0. */
OH_KERNEL(where, 4, const uint8_t *condition; const void *p, *q; void *y; oh_dtype dtype;
          int64_t item_bytes; math_walk walk;) {
    const math_offsets o = math_walk_at(&a.walk, i);
    const bool first = a.condition[o.at[2]] != 0;
    if (first ? a.p : a.q)
        oh_move(a.y, i, first ? a.p : a.q, o.at[first ? 0 : 1], a.item_bytes);
    else
        oh_store_int(a.y, a.dtype, i, 0);
}
