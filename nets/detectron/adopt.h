/* What Detectron's Python does around a net: the sizes and values that the NetDef does not hold. */
#pragma once

#include "harness/session/source.h"
#include "nets/detectron/config.h"

/* Whether Detectron built this training or inference net, going by its operators and blobs. */
bool oh_detectron_is_net(const oh_graph *graph);

/* Call before oh_registry_bind, with the init net loaded and the config checked.
 *  - Sizes that the net's layers fix (classes, anchors, mask resolution) replace the config's.
 *  - Without a config file, keys that are not yet set get the model zoo's usual values.
 *  - An inference net gets OPHUNT.INFERENCE, and a Python `Feed` operator in place of the feeds
 *    that have no shape.
 *  - Each `lr` blob gets the learning rate of iteration 0.
 * What it assumed goes to `notes`, unless that is NULL. */
oh_status oh_detectron_adopt_net(oh_graph *graph, oh_config *config, oh_source *notes,
                                 oh_error *err);
