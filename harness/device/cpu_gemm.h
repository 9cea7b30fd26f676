#pragma once

#include "harness/op/device.h"

/* With OpenBLAS if it can be loaded and the product is large; else in plain C. */
/* Returns the name of the library that computed it; NULL if our own loop did. */
const char *oh_cpu_gemm(const oh_gemm *gemm);
