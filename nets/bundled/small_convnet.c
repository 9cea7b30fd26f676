/* A net that is small enough to run anywhere, with each kind of library call in it. */
#include "nets/builder.h"
#include "nets/bundled/bundled.h"

enum { BATCH = 8, SIDE = 64, CLASSES = 10 };

static oh_layer batch_norm(oh_builder *b, oh_layer in, const char *name) {
    static const char *const parameters[][2] = {{"s", "ConstantFill value=1.0"},
                                                {"b", "ConstantFill"},
                                                {"rm", "ConstantFill"},
                                                {"riv", "ConstantFill value=1.0"}};
    const char *inputs = in.name;
    for (int i = 0; i < OH_COUNT(parameters); i++)
        inputs = OH_NAME(b, "%s %s", inputs,
                         oh_net_parameter(b, OH_NAME(b, "%s_%s", name, parameters[i][0]),
                                          parameters[i][1], OH_SHAPE(in.channels)));
    oh_net_op(b, "SpatialBN", inputs,
              OH_NAME(b, "%s %s_rm %s_riv %s_sm %s_siv", name, name, name, name, name));
    OH_ARGS(b, "is_test=0");
    return (oh_layer){name, in.channels};
}

void oh_build_small_convnet(oh_graph *graph) {
    oh_builder builder = {graph, ""}, *b = &builder;
    oh_graph_add_feed(graph, oh_net_blob(b, "data"))->value =
        (oh_constant){OH_F32, OH_SHAPE(BATCH, 3, SIDE, SIDE)};
    oh_layer x = oh_net_conv(b, (oh_layer){"data", 3}, "conv1",
                             (oh_conv_spec){32, 3, .pad = 1, .no_bias = true});
    x = oh_net_relu(b, batch_norm(b, x, "conv1_bn"));
    const oh_layer pooled = oh_net_apply(b, "MaxPool", x, "pool1");
    OH_ARGS(b, "kernel=2 stride=2");
    x = oh_net_conv(b, pooled, "conv2", (oh_conv_spec){32, 3, .pad = 1, .no_bias = true});
    x = oh_net_affine(b, x, "conv2_bn", false);
    x = oh_net_relu(b, oh_net_sum(b, x, pooled, "res2"));
    x = oh_net_apply(b, "AveragePool", x, "pool2");
    OH_ARGS(b, "global_pooling=1");
    x = oh_net_apply(b, "Softmax", oh_net_fc(b, x, "score", (oh_conv_spec){CLASSES}), "prob");
    *OH_PUSH(graph->outputs) = oh_net_blob(b, x.name);
}
