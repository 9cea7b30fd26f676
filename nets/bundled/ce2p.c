/* liutinglt/CE2P as of autumn 2018. */
#include "nets/bundled/bundled.h"
#include "nets/bundled/modules.h"

enum { BATCH = 8, SIDE = 473, CLASSES = 20 };

static oh_maps pointwise(oh_modules *t, const char *path, oh_maps in, int64_t channels) {
    return oh_torch_block(t, path, in, (oh_conv_spec){channels, 1}, "Relu");
}

/* Returns the features; `*edge` gets the output. */
static oh_maps edge_branch(oh_modules *t, const oh_maps *stages, oh_maps *edge) {
    oh_maps features[3], scores[3];
    for (int i = 0; i < 3; i++) {
        features[i] = pointwise(t, OH_NAME(t, "edge/%d", i), stages[i], 256);
        scores[i] = oh_torch_conv(t, "edge/score", features[i], (oh_conv_spec){2, 3});
    }
    for (int i = 1; i < 3; i++) {
        features[i] = oh_torch_resize(t, "edge", features[i], stages[0]);
        scores[i] = oh_torch_resize(t, "edge", scores[i], stages[0]);
    }
    *edge =
        oh_torch_conv(t, "edge/fuse", oh_torch_concat(t, "edge", scores, 3), (oh_conv_spec){2, 1});
    return oh_torch_concat(t, "edge", features, 3);
}

static oh_maps pyramid(oh_modules *t, oh_maps in) {
    static const int cells[] = {1, 2, 3, 6};
    oh_maps parts[OH_COUNT(cells) + 1];
    for (int i = 0; i < OH_COUNT(cells); i++) {
        const char *path = OH_NAME(t, "pyramid/%d", i);
        const oh_maps pooled = oh_torch_apply(t, path, "AdaptiveAveragePool", in);
        OH_ARGS(t, "output_size=[%d,%d]", cells[i], cells[i]);
        parts[i] = oh_torch_resize(
            t, "pyramid", oh_torch_block(t, path, pooled, (oh_conv_spec){512, 1}, "LeakyRelu"), in);
    }
    parts[OH_COUNT(cells)] = in;
    return oh_torch_block(t, "pyramid/bottleneck",
                          oh_torch_concat(t, "pyramid", parts, OH_COUNT(parts)),
                          (oh_conv_spec){512, 3}, "LeakyRelu");
}

static oh_maps decoder(oh_modules *t, oh_maps coarse, oh_maps fine) {
    oh_maps parts[2];
    parts[0] = oh_torch_resize(t, "decoder", pointwise(t, "decoder/1", coarse, 256), fine);
    parts[1] = pointwise(t, "decoder/2", fine, 48);
    return pointwise(t, "decoder/4",
                     pointwise(t, "decoder/3", oh_torch_concat(t, "decoder", parts, 2), 256), 256);
}

void oh_build_ce2p(oh_graph *graph) {
    oh_modules modules = {graph}, *t = &modules;
    oh_maps stages[4], edge, parts[2];
    oh_torch_resnet(t, "", oh_torch_input(t, BATCH, SIDE, SIDE),
                    (oh_resnet_spec){{3, 4, 23, 3}, {1, 2, 2, 1}, {1, 1, 1, 2}, .ceil_mode = true},
                    stages);
    parts[1] = edge_branch(t, stages, &edge);
    parts[0] = decoder(t, pyramid(t, stages[3]), stages[0]);
    const oh_maps first = oh_torch_conv(t, "decoder/score", parts[0], (oh_conv_spec){CLASSES, 1});
    const oh_maps fused = pointwise(t, "fusion/1", oh_torch_concat(t, "fusion", parts, 2), 256);
    const int outputs[] = {first.blob,
                           oh_torch_conv(t, "fusion/score", fused, (oh_conv_spec){CLASSES, 1}).blob,
                           edge.blob};
    for (int i = 0; i < OH_COUNT(outputs); i++) *OH_PUSH(graph->outputs) = outputs[i];
}
