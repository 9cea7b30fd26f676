/* One item for each probability. */
#pragma once

#include "harness/op/kernel.h"

OH_KERNEL(two_classes, 2, const float *p; float *y;) {
    a.y[2 * i] = 1 - a.p[i];
    a.y[2 * i + 1] = a.p[i];
}

OH_KERNEL(two_classes_gradient, 2, const float *dy; float *dp;) {
    a.dp[i] = a.dy[2 * i + 1] - a.dy[2 * i];
}
