#include "nets/bundled/modules.h"

enum { OPSET = 17 };

oh_maps oh_torch_input(oh_modules *t, int64_t batch, int64_t height, int64_t width) {
    t->graph->opset = OPSET;
    oh_feed *feed = oh_graph_add_feed(t->graph, oh_graph_blob(t->graph, "input"));
    feed->value = (oh_constant){OH_F32, OH_SHAPE(batch, 3, height, width)};
    feed->dim_names[0] = "batch";
    return (oh_maps){feed->blob, 3};
}

int oh_torch_op(oh_modules *t, const char *path, const char *type, const int *inputs, int count) {
    const char *name = OH_NAME(t, "/%s/%s", path, type);
    const int output = oh_graph_fresh_blob(t->graph, name);
    t->last = oh_graph_add_node(t->graph, &t->graph->nodes, type, inputs, count, OH_IDS(output));
    t->last->name = name;
    return output;
}

int oh_torch_floats(oh_modules *t, const char *path, const char *values) {
    const int blob = oh_torch_op(t, path, "Constant", OH_NO_IDS);
    OH_ARGS(t, "value_floats=[%s]", values);
    return blob;
}

/* Named as in a state_dict. A module that is called again finds its own. */
static int parameter(oh_modules *t, const char *path, const char *name, oh_shape shape,
                     bool frozen) {
    char *dotted = OH_NAME(t, "%s.%s", path, name);
    for (char *slash = strchr(dotted, '/'); slash; slash = strchr(slash, '/')) *slash = '.';
    if (oh_graph_find(t->graph, dotted) != OH_NO_BLOB) return oh_graph_find(t->graph, dotted);
    oh_feed *feed = oh_graph_add_feed(t->graph, oh_graph_blob(t->graph, dotted));
    feed->value = (oh_constant){OH_F32, shape};
    feed->is_weight = true;
    t->graph->blobs.items[feed->blob].frozen = frozen || t->frozen;
    return feed->blob;
}

oh_maps oh_torch_conv(oh_modules *t, const char *path, oh_maps in, oh_conv_spec spec) {
    const int k = (int)spec.kernel, stride = (int)oh_max(spec.stride, 1),
              dilation = (int)oh_max(spec.dilation, 1);
    const int pad = k / 2 * dilation;
    const int weight =
        parameter(t, path, "weight", OH_SHAPE(spec.channels, in.channels, k, k), false);
    const int bias =
        spec.no_bias ? OH_NO_BLOB : parameter(t, path, "bias", OH_SHAPE(spec.channels), false);
    const int out =
        oh_torch_op(t, path, "Conv", (const int[]){in.blob, weight, bias}, spec.no_bias ? 2 : 3);
    OH_ARGS(t, "kernel_shape=[%d,%d] strides=[%d,%d] dilations=[%d,%d] pads=[%d,%d,%d,%d]", k, k,
            stride, stride, dilation, dilation, pad, pad, pad, pad);
    return (oh_maps){out, spec.channels};
}

static oh_maps batch_norm(oh_modules *t, const char *path, oh_maps in) {
    static const char *const names[] = {"weight", "bias", "running_mean", "running_var"};
    int inputs[1 + OH_COUNT(names)] = {in.blob};
    for (int i = 0; i < OH_COUNT(names); i++)
        inputs[i + 1] =
            parameter(t, path, names[i], OH_SHAPE(in.channels), t->frozen_norms || i >= 2);
    in.blob = oh_torch_op(t, path, "BatchNormalization", inputs, OH_COUNT(inputs));
    if (t->frozen_norms) return in;
    OH_ARGS(t, "training_mode=1");
    for (int i = 2; i < OH_COUNT(names); i++)
        oh_node_add_output(t->graph, t->last,
                           oh_graph_fresh_blob(t->graph, OH_NAME(t, "/%s/%s", path, names[i])));
    return in;
}

oh_maps oh_torch_apply(oh_modules *t, const char *path, const char *type, oh_maps in) {
    return (oh_maps){oh_torch_op(t, path, type, OH_IDS(in.blob)), in.channels};
}

oh_maps oh_torch_block(oh_modules *t, const char *path, oh_maps in, oh_conv_spec spec,
                       const char *activation) {
    spec.no_bias = true;
    in = batch_norm(t, OH_NAME(t, "%s/bn", path),
                    oh_torch_conv(t, OH_NAME(t, "%s/conv", path), in, spec));
    return activation ? oh_torch_apply(t, path, activation, in) : in;
}

oh_maps oh_torch_pair(oh_modules *t, const char *path, const char *type, oh_maps first,
                      oh_maps second) {
    return (oh_maps){oh_torch_op(t, path, type, OH_IDS(first.blob, second.blob)), first.channels};
}

oh_maps oh_torch_concat(oh_modules *t, const char *path, const oh_maps *parts, int count) {
    oh_maps whole = {oh_torch_op(t, path, "Concat", OH_NO_IDS)};
    OH_ARGS(t, "axis=1");
    for (int i = 0; i < count; i++) {
        oh_node_add_input(t->graph, t->last, parts[i].blob);
        whole.channels += parts[i].channels;
    }
    return whole;
}

oh_maps oh_torch_resize(oh_modules *t, const char *path, oh_maps in, oh_maps like) {
    const int leading = oh_torch_op(t, path, "Shape", OH_IDS(in.blob));
    OH_ARGS(t, "end=2");
    const int sides = oh_torch_op(t, path, "Shape", OH_IDS(like.blob));
    OH_ARGS(t, "start=2");
    const int sizes = oh_torch_op(t, path, "Concat", OH_IDS(leading, sides));
    OH_ARGS(t, "axis=0");
    in.blob = oh_torch_op(t, path, "Resize", OH_IDS(in.blob, OH_NO_BLOB, OH_NO_BLOB, sizes));
    OH_ARGS(t, "mode=linear coordinate_transformation_mode=align_corners");
    return in;
}

static oh_maps bottleneck(oh_modules *t, const char *path, oh_maps in, oh_conv_spec middle,
                          bool strides_first) {
    const int64_t width = middle.channels, stride = middle.stride;
    if (strides_first) middle.stride = 1;
    oh_maps x = oh_torch_block(t, OH_NAME(t, "%s/1", path), in,
                               (oh_conv_spec){width, 1, strides_first ? stride : 1}, "Relu");
    x = oh_torch_block(t, OH_NAME(t, "%s/2", path), x, middle, "Relu");
    x = oh_torch_block(t, OH_NAME(t, "%s/3", path), x, (oh_conv_spec){4 * width, 1}, NULL);
    if (in.channels != x.channels)
        in = oh_torch_block(t, OH_NAME(t, "%s/downsample", path), in,
                            (oh_conv_spec){4 * width, 1, stride}, NULL);
    return oh_torch_apply(t, path, "Relu", oh_torch_pair(t, path, "Add", x, in));
}

void oh_torch_resnet(oh_modules *t, const char *path, oh_maps image, oh_resnet_spec spec,
                     oh_maps stages[4]) {
    t->frozen = spec.frozen_stages > 0;
    oh_maps x =
        oh_torch_block(t, OH_NAME(t, "%sstem", path), image, (oh_conv_spec){64, 7, 2}, "Relu");
    x = oh_torch_apply(t, OH_NAME(t, "%sstem", path), "MaxPool", x);
    OH_ARGS(t, "kernel_shape=[3,3] strides=[2,2] pads=[1,1,1,1] ceil_mode=%d", spec.ceil_mode);
    for (int stage = 0; stage < 4; stage++) {
        t->frozen = stage < spec.frozen_stages;
        for (int i = 0; i < spec.blocks[stage]; i++)
            x = bottleneck(t, OH_NAME(t, "%slayer%d/%d", path, stage + 1, i), x,
                           (oh_conv_spec){64 << stage, 3, i ? 1 : spec.strides[stage],
                                          .dilation = spec.dilations[stage]},
                           spec.strides_first_conv);
        stages[stage] = x;
    }
}
