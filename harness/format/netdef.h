/* What the NetDef reader and writer share. docs/formats.md lists our own arguments. */
#pragma once

#include <stdbool.h>

#include "caffe2.pb-c.h"

#define OH_OWN_PREFIX "ophunt_"

enum { OH_DEVICE_CPU = 0, OH_DEVICE_CUDA = 1, OH_DEVICE_HIP = 6 };

/* A net in which no option does so is taken to run on GPU 0. */
static inline bool oh_netdef_names_gpu(const Caffe2__DeviceOption *option) {
    return option &&
           (option->device_type == OH_DEVICE_CUDA || option->device_type == OH_DEVICE_HIP);
}
