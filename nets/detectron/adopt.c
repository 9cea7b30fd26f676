#include "nets/detectron/adopt.h"

#include <math.h>
#include <stdlib.h>

#include "harness/graph/edit.h"
#include "harness/graph/values.h"
#include "nets/detectron/net_facts.h"
#include "nets/detectron/operators/blob_names.h"

static bool is_dequeue(const oh_node *node) {
    return oh_equal(node->type, "DequeueBlobs");
}

static oh_blob_role role_of(const oh_graph *graph, int blob) {
    return oh_blob_meaning_of(oh_graph_name(graph, blob)).role;
}

/* A `data` blob alone could be any net's. */
static bool dequeues_detection_blobs(const oh_graph *graph, const oh_node *node) {
    bool image = false, regions = false;
    for (int i = 0; i < node->output_count; i++) {
        const oh_blob_role role = role_of(graph, node->outputs[i]);
        image |= role == OH_ROLE_IMAGE;
        regions |= role == OH_ROLE_IMAGE_INFO || role == OH_ROLE_ROIS;
    }
    return image && regions;
}

/* Detectron always scopes its blobs; a net converted for deployment does not. */
static bool is_test_input(const char *name) {
    if (oh_name_without_gpu(name) == name) return false;
    const oh_blob_role role = oh_blob_meaning_of(name).role;
    return role == OH_ROLE_IMAGE || role == OH_ROLE_IMAGE_INFO || role == OH_ROLE_ROIS ||
           role == OH_ROLE_RESTORE;
}

typedef void fed_visitor(const oh_node *reader, int blob, void *context);

/* Visits each blob that Detectron's test code would feed and that is read before it is written. */
static void visit_test_inputs(const oh_graph *graph, fed_visitor *visit, void *context) {
    oh_values init = oh_values_of(graph, &graph->init), each = oh_values_of(graph, &graph->nodes);
    for (int blob = 0; blob < each.blob_count; blob++) {
        const oh_use *read = oh_value_first_read(&each.items[blob]);
        if (read && !oh_blob_first_write(&init, blob) && is_test_input(oh_graph_name(graph, blob)))
            visit(read->node, blob, context);
    }
    oh_values_free(&init);
    oh_values_free(&each);
}

static bool pools_regions(const oh_node *node) {
    return oh_has_word("RoIAlign RoIPoolF PSRoIPool", node->type);
}

static void note_pooled_regions(const oh_node *reader, int blob, void *context) {
    if (pools_regions(reader) && blob != reader->inputs[0]) *(bool *)context = true;
}

bool oh_detectron_is_net(const oh_graph *graph) {
    if (graph->opset != OH_CAFFE2_OPSET) return false;
    bool pools = false, pools_fed_regions = false;
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (is_dequeue(node) && dequeues_detection_blobs(graph, node)) return true;
        if (oh_equal(node->type, "Python") && oh_python_class_of(node) != OH_PYTHON_UNKNOWN)
            return true;
        if (oh_starts_with(oh_node_output_name(graph, node), "gpu_0/retnet_")) return true;
        pools |= pools_regions(node);
    }
    if (pools) visit_test_inputs(graph, note_pooled_regions, &pools_fed_regions);
    return pools_fed_regions;
}

typedef struct {
    oh_graph *graph;
    oh_node *by_gpu[OH_MAX_GPUS + 1]; /* the host's comes first */
} feed_nodes;

static void add_to_feed_node(const oh_node *reader, int blob, void *context) {
    feed_nodes *nodes = context;
    oh_graph *graph = nodes->graph;
    oh_feed *feed = oh_graph_feed(graph, blob);
    if (feed && feed->value.dtype != OH_UNSET) return;
    if (reader->gpu < OH_HOST || reader->gpu >= OH_MAX_GPUS) return;
    if (feed) {
        const oh_feed *end = graph->feeds.items + graph->feeds.count--;
        memmove(feed, feed + 1, (size_t)(end - feed - 1) * sizeof *feed);
    }
    oh_node **node = &nodes->by_gpu[reader->gpu + 1];
    if (!*node) {
        *node = oh_graph_add_node(graph, NULL, "Python", OH_NO_IDS, OH_NO_IDS);
        (*node)->name = "Feed";
        (*node)->gpu = reader->gpu;
    }
    oh_node_add_output(graph, *node, blob);
    graph->blobs.items[blob].kind = OH_KIND_INPUT;
}

static void prepend_feed_nodes(oh_graph *graph) {
    feed_nodes nodes = {graph};
    visit_test_inputs(graph, add_to_feed_node, &nodes);
    oh_edit edit = {.list = &graph->nodes};
    for (int i = 0; i < OH_COUNT(nodes.by_gpu); i++)
        if (nodes.by_gpu[i]) oh_edit_insert_before(&edit, 0, nodes.by_gpu[i]);
    oh_edit_apply(&edit);
}

static bool trains(const oh_graph *graph) {
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (is_dequeue(node) || oh_ends_with(node->type, "Loss")) return true;
    }
    return false;
}

/* A config, and lists of what has been put into it, for the user. */
typedef struct {
    oh_config *config;
    oh_text usual, shown;
} config_changes;

static void record(oh_text *list, const char *key, const char *value) {
    oh_text_printf(list, "%s%s %s", list->length ? ", " : "", key, value);
}

static void assume(config_changes *changes, const char *key, const char *value) {
    if (oh_config_has(changes->config, key)) return;
    oh_config_set(changes->config, key, value);
    record(&changes->usual, key, value);
}

static void correct_number(config_changes *changes, const char *key, int64_t value) {
    if (!value || oh_config_int(changes->config, key) == value) return;
    oh_config_set_int(changes->config, key, value);
    record(&changes->shown, key, oh_config_string(changes->config, key));
}

static void correct_flag(config_changes *changes, const char *key, bool value) {
    if (oh_config_bool(changes->config, key) == value) return;
    oh_config_set(changes->config, key, value ? "True" : "False");
    record(&changes->shown, key, oh_config_string(changes->config, key));
}

static void apply_facts(config_changes *changes, const oh_net_facts *facts) {
    correct_number(changes, "MODEL.NUM_CLASSES", facts->classes);
    correct_number(changes, "MRCNN.RESOLUTION", facts->mask_resolution);
    correct_number(changes, "KRCNN.NUM_KEYPOINTS", facts->keypoints);
    correct_number(changes, "KRCNN.HEATMAP_SIZE", facts->heatmap_size);
    if (facts->mask_classes)
        correct_flag(changes, "MRCNN.CLS_SPECIFIC_MASK", facts->mask_classes > 1);
    if (facts->box_classes && facts->box_classes != facts->classes)
        correct_flag(changes, "MODEL.CLS_AGNOSTIC_BBOX_REG", facts->box_classes <= 2);
    if (facts->fpn) correct_flag(changes, "FPN.FPN_ON", true);
    if (facts->box_classes)
        oh_config_set_int(changes->config, "OPHUNT.BOX_CLASSES", facts->box_classes);
    if (facts->body_heatmap_size)
        oh_config_set_int(changes->config, "OPHUNT.BODY_HEATMAP_SIZE", facts->body_heatmap_size);
    if (facts->body_patches)
        oh_config_set_int(changes->config, "OPHUNT.BODY_PATCHES", facts->body_patches);
    if (facts->anchors) oh_config_set_int(changes->config, "OPHUNT.ANCHORS", facts->anchors);
    if (facts->anchors && !changes->config->from_file)
        record(&changes->shown, "anchors for each cell", oh_grouped_text(facts->anchors).text);
}

/* 0 if the net does not show it. */
static int64_t images_shown(const oh_config *config, const oh_net_facts *facts) {
    const int64_t per_image = oh_config_int(config, "TRAIN.RPN_BATCH_SIZE_PER_IM");
    return facts->rpn_samples % per_image == 0 ? facts->rpn_samples / per_image : 0;
}

/* The values of nearly every config in Detectron's configs/12_2017_baselines. */
static void assume_training_values(config_changes *changes, const oh_net_facts *facts) {
    oh_config *config = changes->config;
    if (!oh_config_has(config, "TRAIN.IMS_PER_BATCH") && images_shown(config, facts)) {
        oh_config_set_int(config, "TRAIN.IMS_PER_BATCH", images_shown(config, facts));
        record(&changes->shown, "TRAIN.IMS_PER_BATCH",
               oh_config_string(config, "TRAIN.IMS_PER_BATCH"));
    }
    assume(changes, "TRAIN.IMS_PER_BATCH", "2");
    assume(changes, "TRAIN.SCALES", "(800,)");
    assume(changes, "TRAIN.MAX_SIZE", "1333");
    if (!facts->retinanet) assume(changes, "TRAIN.BATCH_SIZE_PER_IM", "512");
    if (facts->fpn && !facts->retinanet) assume(changes, "TRAIN.RPN_PRE_NMS_TOP_N", "2000");
    /* The zoo's rate is 0.02 for 16 images, and in proportion for others. */
    const double images =
        oh_config_float(config, "TRAIN.IMS_PER_BATCH") * oh_config_float(config, "NUM_GPUS");
    assume(changes, "SOLVER.BASE_LR", oh_arena_printf(&config->arena, "%g", 0.02 * images / 16));
}

static void assume_usual_values(config_changes *changes, const oh_net_facts *facts, bool training) {
    if (training) {
        assume_training_values(changes, facts);
    } else {
        assume(changes, "TEST.SCALE", "800");
        assume(changes, "TEST.MAX_SIZE", "1333");
        if (!facts->retinanet) {
            assume(changes, "TEST.RPN_PRE_NMS_TOP_N", facts->fpn ? "1000" : "6000");
            assume(changes, "TEST.RPN_POST_NMS_TOP_N", "1000");
        }
    }
    /* RetinaNet pads to its deepest level; the other FPN nets only to the backbone's stride. */
    const bool deep = facts->retinanet && facts->deepest_level > 5 && facts->deepest_level <= 24;
    if (facts->fpn)
        assume(
            changes, "FPN.COARSEST_STRIDE",
            oh_arena_printf(&changes->config->arena, "%d", deep ? 1 << facts->deepest_level : 32));
}

static double first_learning_rate(const oh_config *config) {
    const bool listed = oh_equal(oh_config_string(config, "SOLVER.LR_POLICY"), "steps_with_lrs");
    const double rate = listed ? oh_config_item(config, "SOLVER.LRS", 0)
                               : oh_config_float(config, "SOLVER.BASE_LR");
    const bool warms_up = oh_config_int(config, "SOLVER.WARM_UP_ITERS") > 0;
    return warms_up ? rate * oh_config_float(config, "SOLVER.WARM_UP_FACTOR") : rate;
}

static void set_learning_rate(oh_graph *graph, const oh_config *config) {
    const float rate = (float)first_learning_rate(config);
    for (int at = 0; at < graph->init.count; at++) {
        oh_node *node = graph->init.items[at];
        if (oh_equal(node->type, "ConstantFill") &&
            oh_equal(oh_name_without_gpu(oh_node_output_name(graph, node)), "lr"))
            oh_node_set_float(graph, node, "value", rate);
    }
}

static void report_changes(config_changes *changes, oh_source *notes) {
    if (notes && changes->usual.length)
        oh_source_warn(notes,
                       "There is no config, so these have the model zoo's usual values: %s. Give "
                       "yours with --config or --set.",
                       oh_text_string(&changes->usual));
    if (notes && changes->shown.length)
        oh_notes_add(&notes->assumptions, "Taken from the net%s: %s.",
                     changes->config->from_file ? ", where the config disagrees" : "",
                     oh_text_string(&changes->shown));
    oh_text_free(&changes->usual);
    oh_text_free(&changes->shown);
}

/* For inference Detectron builds up to three nets, which share one workspace. */
static void note_missing_heads(const oh_graph *graph, const oh_config *config, oh_source *notes) {
    static const struct {
        const char *name, *key, *output;
    } heads[] = {{"mask", "MODEL.MASK_ON", "gpu_0/mask_fcn_probs"},
                 {"keypoint", "MODEL.KEYPOINTS_ON", "gpu_0/kps_score"}};
    for (int i = 0; i < OH_COUNT(heads); i++)
        if (oh_config_bool(config, heads[i].key) &&
            oh_graph_find(graph, heads[i].output) == OH_NO_BLOB)
            oh_source_warn(
                notes,
                "The %s net, which runs after this one, is not counted. To count it, give "
                "the config as NET, with --infer.",
                heads[i].name);
}

oh_status oh_detectron_adopt_net(oh_graph *graph, oh_config *config, oh_source *notes,
                                 oh_error *err) {
    const bool training = trains(graph);
    if (training && oh_config_largest(config, "TRAIN.SCALES") < 1)
        return oh_fail(err, OH_INVALID, "TRAIN.SCALES is '%.80s', but must hold a size, as (800,)",
                       oh_config_string(config, "TRAIN.SCALES"));
    const oh_net_facts facts = oh_net_facts_of(graph);
    config_changes changes = {config};
    oh_config_set(config, "OPHUNT.INFERENCE", training ? "False" : "True");
    if (training) correct_number(&changes, "NUM_GPUS", oh_graph_gpu_count(graph));
    apply_facts(&changes, &facts);
    if (!config->from_file) assume_usual_values(&changes, &facts, training);
    report_changes(&changes, notes);

    /* The batch is the user's to vary, so here the net only warns. */
    const int64_t images = images_shown(config, &facts);
    if (notes && images > oh_config_int(config, "TRAIN.IMS_PER_BATCH"))
        oh_source_warn(notes,
                       "The net's RPN losses are scaled for %" PRId64 " images on each GPU, more "
                       "than TRAIN.IMS_PER_BATCH; if it trains with that many, add --batch %" PRId64
                       ".",
                       images, images);
    if (training) {
        set_learning_rate(graph, config);
    } else {
        prepend_feed_nodes(graph);
        if (notes) note_missing_heads(graph, config, notes);
    }
    return OH_OK;
}
