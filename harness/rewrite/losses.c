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

enum { LEADS_TO_LOSS = 1, LEARNS = 2, LEARNS_UNSEEN = 4 }; /* marks on blobs */

static void mark_ancestors(const oh_graph *graph, const oh_blob_ids *losses, uint8_t *marks) {
    for (int i = 0; i < losses->count; i++) marks[losses->items[i]] |= LEADS_TO_LOSS;
    for (int at = graph->nodes.count - 1; at >= 0; at--) {
        const oh_node *node = graph->nodes.items[at];
        bool leads = false;
        for (int i = 0; i < node->output_count; i++)
            leads |= node->outputs[i] != OH_NO_BLOB && (marks[node->outputs[i]] & LEADS_TO_LOSS);
        for (int i = 0; leads && has_gradient(node) && i < node->input_count; i++)
            if (node->inputs[i] != OH_NO_BLOB) marks[node->inputs[i]] |= LEADS_TO_LOSS;
    }
}

/* LEARNS: a gradient would reach a parameter from here. LEARNS_UNSEEN: one that no loss reaches
 * yet. */
static void mark_descendants(const oh_graph *graph, uint8_t *marks) {
    for (int id = 0; id < graph->blobs.count; id++) {
        const oh_blob *blob = &graph->blobs.items[id];
        marks[id] &= LEADS_TO_LOSS;
        if (blob->kind == OH_KIND_PARAMETER && !blob->frozen)
            marks[id] |= LEARNS | (marks[id] & LEADS_TO_LOSS ? 0 : LEARNS_UNSEEN);
    }
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        uint8_t inherited = 0;
        for (int i = 0; has_gradient(node) && i < node->input_count; i++)
            if (node->inputs[i] != OH_NO_BLOB)
                inherited |= marks[node->inputs[i]] & (LEARNS | LEARNS_UNSEEN);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] != OH_NO_BLOB) marks[node->outputs[i]] |= inherited;
    }
}

typedef struct {
    oh_graph *graph;
    const oh_blob_state *shapes;
    oh_values values;
    int image; /* to whose size scores are resized; or OH_NO_BLOB */
} loss_maker;

/* A scalar is a loss, a vector holds one for each sample, and anything larger holds class scores.
 */
static int add_loss_on(const loss_maker *m, int output) {
    const int rank = m->shapes[output].shape.rank;
    if (rank == 0) return output;
    const oh_node *writer = oh_blob_last_write(&m->values, output)->writer;
    const bool onnx = m->graph->opset != OH_CAFFE2_OPSET;
    chain c = {.graph = m->graph,
               .stem = oh_graph_name(m->graph, output),
               .gpu = writer->gpu,
               .opset = onnx ? OH_NEWEST_OPSET : OH_CAFFE2_OPSET};
    if (rank == 1) {
        const int mean = add(&c, onnx ? "ReduceMean" : "AveragedLoss", "loss", OH_IDS(output));
        if (onnx) oh_node_setf(m->graph, c.last, "keepdims=0");
        return mean;
    }
    const int scores =
        rank == 4 && m->image != OH_NO_BLOB ? resize_to(&c, output, m->image) : output;
    return onnx ? add_torch_loss(&c, scores, rank)
                : add_caffe2_loss(&c, scores, rank, oh_equal(oh_node_acts_as(writer), "Softmax"));
}

static bool is_computed_float(const loss_maker *m, int blob) {
    return oh_blob_last_write(&m->values, blob) && oh_dtype_is_float(m->shapes[blob].dtype);
}

int oh_add_losses(oh_graph *graph, const oh_blob_state *shapes, bool at_input_size,
                  oh_blob_ids *losses) {
    loss_maker m = {.graph = graph,
                    .shapes = shapes,
                    .values = oh_values_of(graph, &graph->nodes),
                    .image = OH_NO_BLOB};
    for (int i = graph->feeds.count - 1; i >= 0 && at_input_size; i--)
        if (!graph->feeds.items[i].is_weight && graph->feeds.items[i].value.shape.rank == 4)
            m.image = graph->feeds.items[i].blob;
    const bool has_loss_operator = losses->count > 0;
    uint8_t *marks = oh_alloc((size_t)graph->blobs.count + 1, sizeof *marks);
    mark_ancestors(graph, losses, marks);
    mark_descendants(graph, marks);
    oh_blob_ids chosen = {0};
    for (int i = 0; i < graph->outputs.count; i++) {
        const int output = graph->outputs.items[i];
        if (is_computed_float(&m, output) && shapes[output].shape.rank < 2 &&
            (marks[output] & LEARNS) && !(marks[output] & LEADS_TO_LOSS))
            *OH_PUSH(chosen) = output;
    }
    const int returned = chosen.count;
    mark_ancestors(graph, &chosen, marks);
    mark_descendants(graph, marks);
    /* Beside a loss operator, scores are usually only shown; not so if they have layers of their
     * own. */
    for (int i = 0; i < graph->outputs.count; i++) {
        const int output = graph->outputs.items[i];
        if (is_computed_float(&m, output) && shapes[output].shape.rank >= 2 &&
            !(marks[output] & LEADS_TO_LOSS) &&
            (!has_loss_operator || (marks[output] & LEARNS_UNSEEN)))
            *OH_PUSH(chosen) = output;
    }
    for (int i = 0; i < chosen.count; i++) {
        const int loss = add_loss_on(&m, chosen.items[i]);
        *OH_PUSH(*losses) = loss;
    }
    free(chosen.items);
    free(marks);
    oh_values_free(&m.values);
    return chosen.count - returned;
}
