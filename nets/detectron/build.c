/* A whole net from a config: inputs, body, heads, and the training around them. */
#include <stdlib.h>

#include "harness/rewrite/rewrite.h"
#include "nets/detectron/model.h"

enum { MOST_STAGES = 8, MOST_STACKED = 64 };

static void add_input_queue(oh_model *m) {
    oh_builder *b = &m->net;
    const bool retina = OH_KEY_ON(m, "RETINANET.RETINANET_ON"), rpn = OH_KEY_ON(m, "RPN.RPN_ON");
    const bool levels = OH_KEY_ON(m, "FPN.FPN_ON") && OH_KEY_ON(m, "FPN.MULTILEVEL_RPN");
    const char *list = rpn      ? "data im_info roidb"
                       : retina ? "data im_info retnet_fg_num retnet_bg_num"
                                : OH_NAME(b, "data %s", oh_model_roi_blobs(m, 1));
    const int64_t first = OH_KEY_INT(m, "FPN.RPN_MIN_LEVEL"),
                  last = levels ? OH_KEY_INT(m, "FPN.RPN_MAX_LEVEL") : first;
    for (int64_t level = first; level <= last && (rpn || retina); level++) {
        const char *s = levels ? OH_NAME(b, "_fpn%" PRId64, level) : "";
        list =
            rpn ? OH_NAME(b,
                          "%s rpn_labels_int32_wide%s rpn_bbox_targets_wide%s "
                          "rpn_bbox_inside_weights_wide%s rpn_bbox_outside_weights_wide%s",
                          list, s, s, s, s)
                : OH_NAME(
                      b,
                      "%s retnet_cls_labels%s retnet_roi_bbox_targets%s retnet_roi_fg_bbox_locs%s",
                      list, s, s, s);
    }
    oh_net_op(b, "DequeueBlobs", "roi_blobs_queue", list);
}

static void check_range(oh_model *m, const char *key, int64_t least, int64_t most) {
    if (OH_KEY_INT(m, key) < least || OH_KEY_INT(m, key) > most)
        oh_model_fail(m, "%s is %s, but must be from %" PRId64 " to %" PRId64, key, OH_KEY(m, key),
                      least, most);
}

static void check_config(oh_model *m) {
    check_range(m, "NUM_GPUS", 1, OH_MAX_GPUS);
    check_range(m, "OPHUNT.BACKBONES", 1, 2);
    check_range(m, "FPN.RPN_MIN_LEVEL", 2, 5);
    check_range(m, "FPN.RPN_MAX_LEVEL", OH_KEY_INT(m, "FPN.RPN_MIN_LEVEL"), OH_LEVELS - 1);
    check_range(m, "FPN.ROI_MIN_LEVEL", 2, 5);
    check_range(m, "FPN.ROI_MAX_LEVEL", OH_KEY_INT(m, "FPN.ROI_MIN_LEVEL"), OH_LEVELS - 1);
    check_range(m, "CASCADE_RCNN.NUM_STAGE", 1, MOST_STAGES);
    static const char *const stacks[] = {"FAST_RCNN.NUM_STACKED_CONVS", "KRCNN.NUM_STACKED_CONVS",
                                         "RETINANET.NUM_CONVS"};
    for (int i = 0; i < OH_COUNT(stacks); i++) check_range(m, stacks[i], 1, MOST_STACKED);
    if (!OH_KEY_ON(m, "MODEL.RPN_ONLY")) check_range(m, "MODEL.NUM_CLASSES", 2, INT32_MAX);
    if (OH_KEY_ON(m, "MODEL.CASCADE_ON")) {
        check_range(m, "MRCNN.AT_STAGE", 1, OH_KEY_INT(m, "CASCADE_RCNN.NUM_STAGE"));
        check_range(m, "KRCNN.AT_STAGE", 1, OH_KEY_INT(m, "CASCADE_RCNN.NUM_STAGE"));
    }
}

/* The older model types are names for settings of generalized_rcnn. */
static void add_forward(oh_model *m) {
    enum { GENERALIZED, RETINANET, RFCN, RPN, FPN_RPN, FAST, MASK, KEYPOINT, BOTH, FASTER };
    const int type =
        oh_model_function(m, "MODEL.TYPE",
                          "generalized_rcnn retinanet rfcn rpn fpn_rpn fast_rcnn mask_rcnn "
                          "keypoint_rcnn mask_and_keypoint_rcnn faster_rcnn");
    if (type == RPN || type == FPN_RPN) oh_config_set(m->config, "MODEL.RPN_ONLY", "True");
    if (type == FASTER) oh_config_set(m->config, "MODEL.FASTER_RCNN", "True");
    if (type == RETINANET) oh_config_set(m->config, "RETINANET.RETINANET_ON", "True");
    if (OH_KEY_ON(m, "MODEL.RPN_ONLY") || OH_KEY_ON(m, "MODEL.FASTER_RCNN"))
        oh_config_set(m->config, "RPN.RPN_ON", "True");
    check_config(m);
    if (m->status != OH_OK) return;
    if (m->trains) add_input_queue(m);
    oh_model_add_body(m);
    if (m->status != OH_OK) return;
    if (type == RETINANET) oh_model_add_retinanet(m);
    if (type == RFCN) oh_model_add_rfcn_head(m);
    if (type == RETINANET || type == RFCN) return;
    if (OH_KEY_ON(m, "RPN.RPN_ON")) oh_model_add_rpn(m);
    if (!OH_KEY_ON(m, "MODEL.RPN_ONLY")) oh_model_add_box_heads(m);
    if (OH_KEY_ON(m, "MODEL.MASK_ON")) oh_model_add_mask_head(m);
    if (OH_KEY_ON(m, "MODEL.KEYPOINTS_ON")) oh_model_add_keypoint_head(m);
}

/* Biases learn twice as fast and do not decay. */
static void add_update(oh_model *m, const oh_trained_list *trained) {
    oh_builder *b = &m->net;
    oh_graph *graph = b->graph;
    const oh_map none = {0};
    oh_add_state(graph, &none, "gpu_0/lr", OH_NO_BLOB, 0, 0);
    oh_add_state(graph, &none, "gpu_0/one", OH_NO_BLOB, 1, 0);
    oh_add_state(graph, &none, "gpu_0/wd", OH_NO_BLOB,
                 (float)oh_config_float(m->config, "SOLVER.WEIGHT_DECAY"), 0);
    oh_add_state(graph, &none, "gpu_0/wd_gn", OH_NO_BLOB, 0, 0);
    for (int i = trained->count - 1; i >= 0; i--) {
        const char *w = oh_name_without_gpu(oh_graph_name(graph, trained->items[i].parameter));
        const char *g = oh_name_without_gpu(oh_graph_name(graph, trained->items[i].gradient));
        const bool of_norm = oh_ends_with(w, "_gn_s") || oh_ends_with(w, "_gn_b");
        oh_add_state(graph, &none, OH_NAME(b, "gpu_0/%s_momentum", w), trained->items[i].parameter,
                     0, 0);
        if (oh_ends_with(w, "_b")) {
            oh_net_op(b, "Scale", g, g);
            OH_ARGS(b, "scale=2.0");
        } else {
            oh_net_op(b, "WeightedSum", OH_NAME(b, "%s one %s %s", g, w, of_norm ? "wd_gn" : "wd"),
                      g);
        }
        b->last->flags = OH_NODE_UPDATE;
        oh_net_op(b, "MomentumSGDUpdate", OH_NAME(b, "%s %s_momentum lr %s", g, w, w),
                  OH_NAME(b, "%s %s_momentum %s", g, w, w));
        oh_node_set_float(graph, b->last, "momentum",
                          (float)oh_config_float(m->config, "SOLVER.MOMENTUM"));
    }
}

static oh_status add_training(oh_model *m, oh_trained_list *trained) {
    oh_graph *graph = m->net.graph;
    OH_TRY(oh_registry_bind(m->registry, graph, OH_KNOWN_ARGUMENTS, m->err));
    oh_assign_roles(graph);
    OH_TRY(oh_add_backward(graph, &m->losses, (oh_backward_rules){OH_CAFFE2, .seed_name = "_grad"},
                           trained, m->err));
    add_update(m, trained);
    OH_TRY(oh_registry_bind(m->registry, graph, OH_KNOWN_ARGUMENTS, m->err));
    oh_assign_roles(graph);
    if (OH_KEY_ON(m, "MEMONGER"))
        oh_share_gradients(graph, OH_KEY_ON(m, "MEMONGER_SHARE_ACTIVATIONS"));
    const int gpus = (int)OH_KEY_INT(m, "NUM_GPUS");
    return gpus > 1 ? oh_replicate(graph, gpus, OH_KEY_ON(m, "USE_NCCL"), m->err) : OH_OK;
}

oh_status oh_detectron_build(const oh_registry *registry, oh_graph *graph, oh_config *config,
                             oh_notes *assumptions, oh_error *err) {
    oh_model m = {.net = {graph, "gpu_0/"},
                  .config = config,
                  .registry = registry,
                  .trains = !oh_config_bool(config, "OPHUNT.INFERENCE"),
                  .err = err};
    oh_trained_list trained = {0};
    add_forward(&m);
    if (m.status == OH_OK && m.trains) m.status = add_training(&m, &trained);
    if (oh_config_int(config, "OPHUNT.BACKBONES") == 1)
        oh_notes_add(assumptions,
                     "The net is what stock Detectron code builds from this config. For a fork's "
                     "changed code give its net.pbtxt; for CBNet add --set OPHUNT.BACKBONES=2.");
    else
        oh_notes_add(assumptions, "The net is what stock Detectron code builds, with CBNet's "
                                  "second backbone. For other changes give the net.pbtxt.");
    free(trained.items);
    free(m.losses.items);
    return m.status;
}
