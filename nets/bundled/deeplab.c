/* isht7/pytorch-deeplab-resnet as of May 2017: three trunks with weights of their own. */
#include "nets/bundled/bundled.h"
#include "nets/bundled/modules.h"

enum { SIDE = 321, CLASSES = 21 };

static oh_maps trunk(oh_modules *t, const char *name, oh_maps image) {
    oh_maps stages[4], sum = {0};
    oh_torch_resnet(t, OH_NAME(t, "%s/", name), image,
                    (oh_resnet_spec){{3, 4, 23, 3}, {1, 2, 1, 1}, {1, 1, 2, 4}, true, true},
                    stages);
    for (int i = 0; i < 4; i++) {
        const oh_maps scores = oh_torch_conv(t, OH_NAME(t, "%s/head/%d", name, i), stages[3],
                                             (oh_conv_spec){CLASSES, 3, .dilation = 6 * (i + 1)});
        sum = i ? oh_torch_pair(t, OH_NAME(t, "%s/head", name), "Add", sum, scores) : scores;
    }
    return sum;
}

static oh_maps shrink(oh_modules *t, oh_maps image, const char *scales) {
    const int factors = oh_torch_floats(t, "interp", scales);
    image.blob = oh_torch_op(t, "interp", "Resize", OH_IDS(image.blob, OH_NO_BLOB, factors));
    OH_ARGS(t, "mode=linear coordinate_transformation_mode=align_corners");
    return image;
}

void oh_build_deeplab(oh_graph *graph) {
    oh_modules modules = {graph, .frozen_norms = true}, *t = &modules;
    const oh_maps image = oh_torch_input(t, 1, SIDE, SIDE);
    const oh_maps middle = shrink(t, image, "1.0,1.0,0.75,0.75"),
                  small = shrink(t, image, "1.0,1.0,0.5,0.5");
    const oh_maps first = trunk(t, "Scale1", image);
    const oh_maps second = oh_torch_resize(t, "fuse", trunk(t, "Scale2", middle), first);
    const oh_maps third = trunk(t, "Scale3", small);
    const oh_maps enlarged = oh_torch_resize(t, "fuse", third, first);
    const oh_maps fused =
        oh_torch_pair(t, "fuse", "Max", oh_torch_pair(t, "fuse", "Max", first, second), enlarged);
    const int outputs[] = {first.blob, second.blob, third.blob, fused.blob};
    for (int i = 0; i < OH_COUNT(outputs); i++) *OH_PUSH(graph->outputs) = outputs[i];
}
