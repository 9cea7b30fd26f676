#pragma once

#include "harness/op/device.h"

/* With OpenBLAS if it can be loaded and the product is large; else in plain C. */
void oh_cpu_gemm(const oh_gemm *gemm);
