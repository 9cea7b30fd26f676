#pragma once

#include "harness/op/element.h"

/* clang-format off */
typedef enum {
    UNARY_ABS, UNARY_ACOS, UNARY_ACOSH, UNARY_ASIN, UNARY_ASINH, UNARY_ATAN, UNARY_ATANH,
    UNARY_CEIL, UNARY_CELU, UNARY_COS, UNARY_COSH, UNARY_ELU, UNARY_ERF, UNARY_EXP, UNARY_FLOOR,
    UNARY_GELU, UNARY_GELU_TANH, UNARY_HARD_SIGMOID, UNARY_HARD_SWISH, UNARY_IS_INF, UNARY_IS_NAN,
    UNARY_LEAKY_RELU, UNARY_LOG, UNARY_MISH, UNARY_NEGATE, UNARY_NOT, UNARY_RECIPROCAL,
    UNARY_ROUND, UNARY_RSQRT, UNARY_SCALE, UNARY_SELU, UNARY_SHRINK, UNARY_SIGMOID, UNARY_SIGN,
    UNARY_SILU, UNARY_SIN, UNARY_SINH, UNARY_SOFTPLUS, UNARY_SOFTSIGN, UNARY_SQRT, UNARY_SQUARE,
    UNARY_TAN, UNARY_TANH, UNARY_THRESHOLDED_RELU,
} unary_function;
/* clang-format on */

/* The meaning of the two constants is in unary.c. */
typedef struct {
    unary_function function;
    float first, second;
} unary_rule;

OH_SHARED double unary_logistic(double x) {
    return 1 / (1 + exp(-x));
}

OH_SHARED double unary_softplus(double x) {
    return fmax(x, 0.0) + log1p(exp(-fabs(x)));
}

OH_SHARED double unary_gelu_angle(double x) {
    return 0.7978845608028654 * (x + 0.044715 * x * x * x); /* sqrt(2 / pi) */
}

OH_SHARED double unary_value(unary_rule rule, double x) {
    const double p = rule.first, q = rule.second;
    switch (rule.function) {
    case UNARY_ABS: return fabs(x);
    case UNARY_ACOS: return acos(x);
    case UNARY_ACOSH: return acosh(x);
    case UNARY_ASIN: return asin(x);
    case UNARY_ASINH: return asinh(x);
    case UNARY_ATAN: return atan(x);
    case UNARY_ATANH: return atanh(x);
    case UNARY_CEIL: return ceil(x);
    case UNARY_CELU: return x > 0 ? x : p * expm1(x / p);
    case UNARY_COS: return cos(x);
    case UNARY_COSH: return cosh(x);
    case UNARY_ELU: return x > 0 ? x : p * expm1(x);
    case UNARY_ERF: return erf(x);
    case UNARY_EXP: return exp(x);
    case UNARY_FLOOR: return floor(x);
    case UNARY_GELU: return x * (1 + erf(x * 0.7071067811865476)) / 2;
    case UNARY_GELU_TANH: return x * (1 + tanh(unary_gelu_angle(x))) / 2;
    case UNARY_HARD_SIGMOID: return fmin(fmax(p * x + q, 0.0), 1.0);
    case UNARY_HARD_SWISH: return x * fmin(fmax(x / 6 + 0.5, 0.0), 1.0);
    case UNARY_IS_INF: return isinf(x) && (x < 0 ? p : q) != 0;
    case UNARY_IS_NAN: return isnan(x) != 0;
    case UNARY_LEAKY_RELU: return x < 0 ? p * x : x;
    case UNARY_LOG: return log(x);
    case UNARY_MISH: return x * tanh(unary_softplus(x));
    case UNARY_NEGATE: return -x;
    case UNARY_NOT: return x == 0;
    case UNARY_RECIPROCAL: return 1 / x;
    case UNARY_ROUND: return rint(x);
    case UNARY_RSQRT: return 1 / sqrt(x);
    case UNARY_SCALE: return p * x;
    case UNARY_SELU: return q * (x > 0 ? x : p * expm1(x));
    case UNARY_SHRINK: return x < -p ? x + q : x > p ? x - q : 0;
    case UNARY_SIGMOID: return unary_logistic(x);
    case UNARY_SIGN: return (x > 0) - (x < 0);
    case UNARY_SILU: return x * unary_logistic(p * x);
    case UNARY_SIN: return sin(x);
    case UNARY_SINH: return sinh(x);
    case UNARY_SOFTPLUS: return unary_softplus(x);
    case UNARY_SOFTSIGN: return x / (1 + fabs(x));
    case UNARY_SQRT: return sqrt(x);
    case UNARY_SQUARE: return x * x;
    case UNARY_TAN: return tan(x);
    case UNARY_TANH: return tanh(x);
    default: return x > p ? x : 0;
    }
}

/* For functions whose gradient reads the output. */
OH_SHARED double unary_slope_from_output(unary_rule rule, double y) {
    const double p = rule.first, q = rule.second;
    switch (rule.function) {
    case UNARY_CELU: return y > 0 ? 1 : y / p + 1;
    case UNARY_ELU: return y > 0 ? 1 : y + p;
    case UNARY_EXP: return y;
    case UNARY_LEAKY_RELU: return y >= 0 && (y > 0 || p != 0) ? 1 : p;
    case UNARY_RECIPROCAL: return -y * y;
    case UNARY_RSQRT: return -y * y * y / 2;
    case UNARY_SELU: return y > 0 ? q : y + p * q;
    case UNARY_SIGMOID: return y * (1 - y);
    case UNARY_SQRT: return 0.5 / y;
    case UNARY_TANH: return 1 - y * y;
    default: return y != 0;
    }
}

OH_SHARED double unary_slope(unary_rule rule, double x) {
    const double p = rule.first, q = rule.second;
    switch (rule.function) {
    case UNARY_ABS: return (x > 0) - (x < 0);
    case UNARY_ACOS: return -1 / sqrt(1 - x * x);
    case UNARY_ACOSH: return 1 / sqrt(x * x - 1);
    case UNARY_ASIN: return 1 / sqrt(1 - x * x);
    case UNARY_ASINH: return 1 / sqrt(x * x + 1);
    case UNARY_ATAN: return 1 / (1 + x * x);
    case UNARY_ATANH: return 1 / (1 - x * x);
    case UNARY_COS: return -sin(x);
    case UNARY_COSH: return sinh(x);
    case UNARY_ERF: return 1.1283791670955126 * exp(-x * x); /* 2 / sqrt(pi) */
    case UNARY_GELU:
        return (1 + erf(x * 0.7071067811865476)) / 2 + x * 0.3989422804014327 * exp(-x * x / 2);
    case UNARY_GELU_TANH: {
        const double t = tanh(unary_gelu_angle(x));
        return (1 + t + x * (1 - t * t) * 0.7978845608028654 * (1 + 3 * 0.044715 * x * x)) / 2;
    }
    case UNARY_HARD_SIGMOID: return p * x + q > 0 && p * x + q < 1 ? p : 0;
    case UNARY_HARD_SWISH: return x < -3 ? 0 : x > 3 ? 1 : x / 3 + 0.5;
    case UNARY_LOG: return 1 / x;
    case UNARY_MISH: {
        const double t = tanh(unary_softplus(x));
        return t + x * (1 - t * t) * unary_logistic(x);
    }
    case UNARY_SHRINK: return fabs(x) > p;
    case UNARY_SILU: return unary_logistic(p * x) * (1 + p * x * (1 - unary_logistic(p * x)));
    case UNARY_SIN: return cos(x);
    case UNARY_SINH: return cosh(x);
    case UNARY_SOFTPLUS: return unary_logistic(x);
    case UNARY_SOFTSIGN: return 1 / ((1 + fabs(x)) * (1 + fabs(x)));
    case UNARY_SQUARE: return 2 * x;
    case UNARY_TAN: return 1 / (cos(x) * cos(x));
    default: return unary_slope_from_output(rule, x);
    }
}

OH_KERNEL(unary, 2, const void *x; void *y; oh_dtype x_type, y_type; unary_rule rule;) {
    oh_store(a.y, a.y_type, i, unary_value(a.rule, oh_load(a.x, a.x_type, i)));
}

OH_KERNEL(unary_gradient, 3, const void *saved, *dy; void *dx; oh_dtype dtype; unary_rule rule;) {
    const double slope = unary_slope(a.rule, oh_load(a.saved, a.dtype, i));
    oh_store(a.dx, a.dtype, i, slope * oh_load(a.dy, a.dtype, i));
}

/* A bound is its tensor if there is one, else its number. With `dy`: the gradient. */
OH_KERNEL(clip, 5, const void *x, *low, *high, *dy; void *y; oh_dtype dtype;
          double lowest, highest;) {
    const double low = a.low ? oh_load(a.low, a.dtype, 0) : a.lowest;
    const double high = a.high ? oh_load(a.high, a.dtype, 0) : a.highest;
    const double x = oh_load(a.x, a.dtype, i), raised = x < low ? low : x;
    if (a.dy)
        oh_store(a.y, a.dtype, i, x > low && x < high ? oh_load(a.dy, a.dtype, i) : 0);
    else
        oh_store(a.y, a.dtype, i, raised > high ? high : raised);
}
