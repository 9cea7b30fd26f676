/* An ordinary segmentation net: a dilated ResNet-50 and a small head. */
#include "nets/bundled/bundled.h"
#include "nets/bundled/modules.h"

enum { BATCH = 4, SIDE = 512, CLASSES = 21 };

void oh_build_fcn(oh_graph *graph) {
    oh_modules modules = {graph}, *t = &modules;
    const oh_maps image = oh_torch_input(t, BATCH, SIDE, SIDE);
    oh_maps stages[4];
    oh_torch_resnet(t, "", image, (oh_resnet_spec){{3, 4, 6, 3}, {1, 2, 1, 1}, {1, 1, 2, 4}},
                    stages);
    const oh_maps hidden = oh_torch_block(t, "head/1", stages[3], (oh_conv_spec){512, 3}, "Relu");
    const oh_maps scores = oh_torch_resize(
        t, "head", oh_torch_conv(t, "head/score", hidden, (oh_conv_spec){CLASSES, 1}), image);
    *OH_PUSH(graph->outputs) = scores.blob;
}
