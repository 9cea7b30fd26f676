#include "harness/device/cuda/cuda_device.h"

const char *const oh_nvml_library = "libnvidia-ml.so.1";
