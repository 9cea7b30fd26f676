/* Builds Caffe2 nets layer by layer, with brew's names for parameters. */
#pragma once

#include "harness/base/text.h"
#include "harness/graph/args.h"

typedef struct {
    oh_graph *graph;
    const char *scope; /* before every blob's name */
    oh_node *last;
} oh_builder;

/* A blob, by its name without the scope. */
typedef struct {
    const char *name;
    int64_t channels;
} oh_layer;

/* In the graph's arena. */
#define OH_NAME(b, ...) oh_arena_printf(&(b)->graph->arena, __VA_ARGS__)
/* Arguments for the last operator, as for oh_node_setf. */
#define OH_ARGS(b, ...) oh_node_setf((b)->graph, (b)->last, __VA_ARGS__)

int oh_net_blob(oh_builder *b, const char *name);
/* `inputs` and `outputs` are space-separated names. */
void oh_net_op(oh_builder *b, const char *type, const char *inputs, const char *outputs);
/* Adds a fill to the init net, unless the blob is there already. `fill` is the operator's type and
 * then its arguments: "GaussianFill std=0.01". Returns `name`. */
const char *oh_net_parameter(oh_builder *b, const char *name, const char *fill, oh_shape shape);

/* Zeroes mean the usual: stride, dilation and groups of 1, Xavier's fill, a bias of zeros. */
typedef struct {
    int64_t channels, kernel, stride, pad, dilation, groups;
    bool no_bias, transposed;
    const char *weights; /* the layer whose parameters it shares */
    const char *fill, *bias_fill;
} oh_conv_spec;

oh_layer oh_net_conv(oh_builder *b, oh_layer in, const char *name, oh_conv_spec spec);
/* Uses `channels`, `weights` and `fill`. `in.channels` counts all of a row's features. */
oh_layer oh_net_fc(oh_builder *b, oh_layer in, const char *name, oh_conv_spec spec);
/* `name` names the parameters, which never train. */
oh_layer oh_net_affine(oh_builder *b, oh_layer in, const char *name, bool in_place);
oh_layer oh_net_relu(oh_builder *b, oh_layer in);
/* An operator of one input that keeps the channels. */
oh_layer oh_net_apply(oh_builder *b, const char *type, oh_layer in, const char *name);
oh_layer oh_net_sum(oh_builder *b, oh_layer first, oh_layer second, const char *name);
