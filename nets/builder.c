#include "nets/builder.h"

#include <stdlib.h>

int oh_net_blob(oh_builder *b, const char *name) {
    oh_text scoped = {0};
    oh_text_puts(&scoped, b->scope);
    oh_text_add(&scoped, name, strcspn(name, " "));
    const int blob = oh_graph_blob(b->graph, oh_text_string(&scoped));
    oh_text_free(&scoped);
    return blob;
}

static oh_blob_ids blobs_named(oh_builder *b, const char *names) {
    oh_blob_ids blobs = {0};
    for (names += strspn(names, " "); *names;
         names += strcspn(names, " "), names += strspn(names, " ")) {
        const int blob = oh_net_blob(b, names);
        *OH_PUSH(blobs) = blob;
    }
    return blobs;
}

void oh_net_op(oh_builder *b, const char *type, const char *inputs, const char *outputs) {
    const oh_blob_ids in = blobs_named(b, inputs), out = blobs_named(b, outputs);
    b->last = oh_graph_add_node(b->graph, &b->graph->nodes, type, in.items, in.count, out.items,
                                out.count);
    free(in.items);
    free(out.items);
}

const char *oh_net_parameter(oh_builder *b, const char *name, const char *fill, oh_shape shape) {
    const int known = b->graph->blobs.count, blob = oh_net_blob(b, name);
    if (blob < known) return name;
    const int length = (int)strcspn(fill, " ");
    oh_node *node = oh_graph_add_node(b->graph, &b->graph->init, OH_NAME(b, "%.*s", length, fill),
                                      OH_NO_IDS, OH_IDS(blob));
    oh_node_set_ints(b->graph, node, "shape", shape.dim, shape.rank);
    if (fill[length]) oh_node_setf(b->graph, node, "%s", fill + length + 1);
    return name;
}

static oh_layer add_weighted(oh_builder *b, const char *type, oh_layer in, const char *name,
                             oh_conv_spec spec, oh_shape weights) {
    const char *owner = spec.weights ? spec.weights : name;
    const char *w = oh_net_parameter(b, OH_NAME(b, "%s_w", owner),
                                     spec.fill ? spec.fill : "XavierFill", weights);
    const char *bias = spec.no_bias
                           ? ""
                           : oh_net_parameter(b, OH_NAME(b, "%s_b", owner),
                                              spec.bias_fill ? spec.bias_fill : "ConstantFill",
                                              OH_SHAPE(spec.channels));
    oh_net_op(b, type, OH_NAME(b, "%s %s %s", in.name, w, bias), name);
    return (oh_layer){name, spec.channels};
}

oh_layer oh_net_conv(oh_builder *b, oh_layer in, const char *name, oh_conv_spec spec) {
    const int64_t k = spec.kernel, groups = oh_max(spec.groups, 1);
    const oh_layer out = spec.transposed
                             ? add_weighted(b, "ConvTranspose", in, name, spec,
                                            OH_SHAPE(in.channels, spec.channels, k, k))
                             : add_weighted(b, "Conv", in, name, spec,
                                            OH_SHAPE(spec.channels, in.channels / groups, k, k));
    b->last->engine = "CUDNN";
    OH_ARGS(b, "kernel=%" PRId64 " stride=%" PRId64 " pad=%" PRId64, k, oh_max(spec.stride, 1),
            spec.pad);
    if (spec.dilation > 1) OH_ARGS(b, "dilation=%" PRId64, spec.dilation);
    if (groups > 1) OH_ARGS(b, "group=%" PRId64, groups);
    return out;
}

oh_layer oh_net_fc(oh_builder *b, oh_layer in, const char *name, oh_conv_spec spec) {
    return add_weighted(b, "FC", in, name, spec, OH_SHAPE(spec.channels, in.channels));
}

oh_layer oh_net_affine(oh_builder *b, oh_layer in, const char *name, bool in_place) {
    const char *scale = oh_net_parameter(b, OH_NAME(b, "%s_s", name), "ConstantFill value=1.0",
                                         OH_SHAPE(in.channels));
    const char *bias =
        oh_net_parameter(b, OH_NAME(b, "%s_b", name), "ConstantFill", OH_SHAPE(in.channels));
    oh_net_op(b, "AffineChannel", OH_NAME(b, "%s %s %s", in.name, scale, bias),
              in_place ? in.name : name);
    for (int i = 1; i <= 2; i++) b->graph->blobs.items[b->last->inputs[i]].frozen = true;
    return (oh_layer){in_place ? in.name : name, in.channels};
}

oh_layer oh_net_apply(oh_builder *b, const char *type, oh_layer in, const char *name) {
    oh_net_op(b, type, in.name, name);
    return (oh_layer){name, in.channels};
}

oh_layer oh_net_relu(oh_builder *b, oh_layer in) {
    return oh_net_apply(b, "Relu", in, in.name);
}

oh_layer oh_net_sum(oh_builder *b, oh_layer first, oh_layer second, const char *name) {
    oh_net_op(b, "Sum", OH_NAME(b, "%s %s", first.name, second.name), name);
    return (oh_layer){name, first.channels};
}
