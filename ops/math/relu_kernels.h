#pragma once

#include "harness/op/kernel.h"

OH_KERNEL(relu, 2, const float *x; float *y;) {
    a.y[i] = a.x[i] < 0 ? 0 : a.x[i];
}

OH_KERNEL(relu_gradient, 3, const float *y, *dy; float *dx;) {
    a.dx[i] = a.y[i] > 0 ? a.dy[i] : 0;
}
