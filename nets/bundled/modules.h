/* Builds PyTorch nets as their ONNX export would look. `path` is a module's: "layer1/0/conv1". */
#pragma once

#include "nets/builder.h"

typedef struct {
    int blob;
    int64_t channels;
} oh_maps;

typedef struct {
    oh_graph *graph;
    oh_node *last;
    bool frozen;       /* new parameters do not train */
    bool frozen_norms; /* BatchNorm is in eval mode, and does not train */
} oh_modules;

/* Starts the graph with its input image. */
oh_maps oh_torch_input(oh_modules *t, int64_t batch, int64_t height, int64_t width);
/* A node with one new output. */
int oh_torch_op(oh_modules *t, const char *path, const char *type, const int *inputs, int count);
int oh_torch_floats(oh_modules *t, const char *path, const char *values);
/* Pads to keep the size, whatever `spec.pad` says. */
oh_maps oh_torch_conv(oh_modules *t, const char *path, oh_maps in, oh_conv_spec spec);
/* A convolution without a bias, BatchNorm, and then `activation` unless that is NULL. */
oh_maps oh_torch_block(oh_modules *t, const char *path, oh_maps in, oh_conv_spec spec,
                       const char *activation);
oh_maps oh_torch_apply(oh_modules *t, const char *path, const char *type, oh_maps in);
oh_maps oh_torch_pair(oh_modules *t, const char *path, const char *type, oh_maps first,
                      oh_maps second);
oh_maps oh_torch_concat(oh_modules *t, const char *path, const oh_maps *parts, int count);
/* Bilinear, to the height and width of `like`. */
oh_maps oh_torch_resize(oh_modules *t, const char *path, oh_maps in, oh_maps like);

typedef struct {
    int blocks[4];
    int64_t strides[4], dilations[4];
    bool strides_first_conv, ceil_mode;
    int frozen_stages; /* with the stem */
} oh_resnet_spec;

/* Bottleneck blocks. `stages` gets the output of each stage. */
void oh_torch_resnet(oh_modules *t, const char *path, oh_maps image, oh_resnet_spec spec,
                     oh_maps stages[4]);
