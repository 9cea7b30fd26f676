/* The card that the virtual GPU is the twin of, and which of its devices a thread uses. */
#pragma once

#include "vgpu/api.h"
#include "vgpu/vgpu.h"

typedef struct {
    char name[96];
    int64_t capacity, context, others; /* bytes, on each device */
    int capability, sms;
    int devices;          /* that the program may use */
    int physical_devices; /* as NVML counts: up to the last that CUDA_VISIBLE_DEVICES picks */
    bool formula_for_cudnn;
} oh_twin;

const oh_twin *oh_twin_card(void);
/* By the number of a CUdevice_attribute, which the runtime shares. What it lacks is 0. */
int oh_twin_attribute(int attribute, int device);
bool oh_twin_has_device(int device);
void oh_twin_uuid(int device, unsigned char uuid[16]);

int oh_twin_current(void);
/* Makes the device this thread's, and starts its context. False if there is no such device. */
bool oh_twin_select(int device);
void oh_twin_start(int device);
bool oh_twin_started(int device);
