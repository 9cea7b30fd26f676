/* NOLINTNEXTLINE(bugprone-suspicious-include): the kernels' bodies, as C loops */
#include "harness/device/cuda/kernels.cu"
