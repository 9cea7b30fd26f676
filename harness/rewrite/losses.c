#include <stdlib.h>

#include "harness/graph/values.h"
#include "harness/rewrite/rewrite.h"

static bool has_gradient(const oh_node *node) {
    return node->op && (node->op->derive || (node->op->gradient && *node->op->gradient));
}

/* A loss may be scaled, averaged or added to others; what counts is the end of that chain. */
oh_blob_ids oh_find_losses(const oh_graph *graph) {
    enum { NO, LOSS, USED } *state = oh_alloc((size_t)graph->blobs.count + 1, sizeof *state);
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (!has_gradient(node) || !node->output_count) continue;
        bool makes_loss = node->op->flags & OH_OP_LOSS;
        for (int i = 0; i < node->input_count; i++) {
            if (node->inputs[i] == OH_NO_BLOB || state[node->inputs[i]] == NO) continue;
            state[node->inputs[i]] = USED;
            makes_loss = true;
        }
        const int output = node->outputs[node->op->loss_output];
        if (makes_loss && output != OH_NO_BLOB) state[output] = LOSS;
    }
    oh_blob_ids losses = {0};
    for (int blob = 0; blob < graph->blobs.count; blob++)
        if (state[blob] == LOSS) *OH_PUSH(losses) = blob;
    free(state);
    return losses;
}

typedef struct {
    oh_graph *graph;
    const char *stem; /* of the new blobs' names */
    int gpu, opset;
    oh_node *last;
} chain;

static int add(chain *c, const char *type, const char *suffix, const int *inputs, int count) {
    oh_graph *graph = c->graph;
    const int output =
        oh_graph_fresh_blob(graph, oh_arena_printf(&graph->arena, "%s_%s", c->stem, suffix));
    c->last = oh_graph_add_node(graph, &graph->nodes, type, inputs, count, OH_IDS(output));
    c->last->gpu = c->gpu;
    c->last->opset = c->opset;
    c->last->name = "/loss/";
    return output;
}

static int resize_to(chain *c, int scores, int image) {
    const int opset = c->opset;
    c->opset = OH_NEWEST_OPSET;
    const int leading = add(c, "Shape", "leading", OH_IDS(scores));
    oh_node_setf(c->graph, c->last, "end=2");
    const int sides = add(c, "Shape", "sides", OH_IDS(image));
    oh_node_setf(c->graph, c->last, "start=2");
    const int sizes = add(c, "Concat", "sizes", OH_IDS(leading, sides));
    oh_node_setf(c->graph, c->last, "axis=0");
    scores = add(c, "Resize", "resized", OH_IDS(scores, OH_NO_BLOB, OH_NO_BLOB, sizes));
    oh_node_setf(c->graph, c->last, "mode=linear");
    c->opset = opset;
    return scores;
}

static int add_torch_loss(chain *c, int scores, int rank) {
    if (rank == 3) { /* tokens: the classes come last */
        scores = add(c, "Flatten", "rows", OH_IDS(scores));
        oh_node_setf(c->graph, c->last, "axis=2");
    }
    const int labels = add(c, "StandInLabels", "label", OH_IDS(scores));
    const int logs = add(c, "LogSoftmax", "log_prob", OH_IDS(scores));
    oh_node_setf(c->graph, c->last, "axis=1");
    return add(c, "NegativeLogLikelihoodLoss", "loss", OH_IDS(logs, labels));
}

static int add_caffe2_loss(chain *c, int scores, int rank, bool probabilities) {
    const int labels = add(c, "StandInLabels", "label", OH_IDS(scores));
    if (probabilities || rank != 4) oh_node_setf(c->graph, c->last, "one_per_image=1");
    if (probabilities) {
        const int terms = add(c, "LabelCrossEntropy", "xent", OH_IDS(scores, labels));
        return add(c, "AveragedLoss", "loss", OH_IDS(terms));
    }
    add(c, rank == 4 ? "SpatialSoftmaxWithLoss" : "SoftmaxWithLoss", "prob",
        OH_IDS(scores, labels));
    const int loss =
        oh_graph_fresh_blob(c->graph, oh_arena_printf(&c->graph->arena, "%s_loss", c->stem));
    oh_node_add_output(c->graph, c->last, loss);
    return loss;
}

oh_status oh_add_losses(oh_graph *graph, const oh_blob_state *shapes, bool at_input_size,
                        oh_blob_ids *losses, oh_error *err) {
    int image = OH_NO_BLOB;
    for (int i = graph->feeds.count - 1; i >= 0; i--)
        if (!graph->feeds.items[i].is_weight && graph->feeds.items[i].value.shape.rank == 4)
            image = graph->feeds.items[i].blob;
    oh_values values = oh_values_of(graph, &graph->nodes);
    for (int i = 0; i < graph->outputs.count; i++) {
        int scores = graph->outputs.items[i];
        const int rank = shapes[scores].shape.rank;
        const oh_value *value = oh_blob_last_write(&values, scores);
        if (!value || rank < 2 || !oh_dtype_is_float(shapes[scores].dtype)) continue;
        const oh_node *writer = value->writer;
        const bool onnx = graph->opset != OH_CAFFE2_OPSET;
        chain c = {.graph = graph,
                   .stem = oh_graph_name(graph, scores),
                   .gpu = writer->gpu,
                   .opset = onnx ? OH_NEWEST_OPSET : OH_CAFFE2_OPSET};
        if (at_input_size && rank == 4 && image != OH_NO_BLOB)
            scores = resize_to(&c, scores, image);
        const int loss = onnx
                             ? add_torch_loss(&c, scores, rank)
                             : add_caffe2_loss(&c, scores, rank, oh_equal(writer->type, "Softmax"));
        *OH_PUSH(*losses) = loss;
    }
    oh_values_free(&values);
    if (losses->count) return OH_OK;
    return oh_fail(err, OH_INVALID,
                   "--train found no loss, and no float output with a class axis to put one on; "
                   "add a loss to the net");
}
