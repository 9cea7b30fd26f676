/* Tensors as the real libcudnn's descriptors hold them. */
#pragma once

#include <cudnn.h>

#include "tests/standin/standin.h"

/* Always N, C, D, H, W; a 4-D tensor has a depth of 1. */
typedef struct {
    int64_t dim[5], stride[5];
    int64_t count;
    float *data;
} standin_tensor;

/* Opens the memory too, unless `data` is NULL. */
bool standin_tensor_of(cudnnTensorDescriptor_t descriptor, const void *data,
                       standin_tensor *tensor);
/* The coordinates of element `index`, and its address. */
float *standin_element(const standin_tensor *tensor, int64_t index, int64_t position[5]);
float *standin_at(const standin_tensor *tensor, const int64_t position[5]);
/* Closes device memory, and gives the status. */
cudnnStatus_t standin_finish(bool valid);
