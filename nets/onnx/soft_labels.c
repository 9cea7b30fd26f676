/* cross_entropy() also takes probabilities for labels, and PyTorch exports that as it is, although
 * ONNX forbids it. This spells out what PyTorch then runs. */
#include "harness/graph/edit.h"
#include "nets/onnx/onnx.h"

enum { OPSET_WITH_AXES_ARGUMENT = 11 };

typedef struct {
    oh_graph *graph;
    oh_edit edit;
    int position;
    oh_node *last;
} speller;

static int add(speller *s, const char *type, int opset, const int *inputs, int count) {
    const oh_node *loss = s->graph->nodes.items[s->position];
    const int output =
        oh_graph_fresh_blob(s->graph, oh_arena_printf(&s->graph->arena, "%s_%s",
                                                      oh_node_output_name(s->graph, loss), type));
    s->last = oh_graph_add_node(s->graph, NULL, type, inputs, count, OH_IDS(output));
    s->last->opset = opset;
    s->last->name = loss->name;
    oh_edit_insert_before(&s->edit, s->position, s->last);
    return output;
}

static int weigh_classes(speller *s, int terms, int weights, int rank) {
    if (rank > 2) {
        static const int64_t axes[OH_MAX_RANK] = {1, 2, 3, 4, 5, 6};
        weights = add(s, "Unsqueeze", OPSET_WITH_AXES_ARGUMENT, OH_IDS(weights));
        oh_node_set_ints(s->graph, s->last, "axes", axes, rank - 2);
    }
    return add(s, "Mul", OH_NEWEST_OPSET, OH_IDS(terms, weights));
}

static void spell_out(oh_graph *graph, int position, int rank) {
    const oh_node *loss = graph->nodes.items[position];
    speller s = {.graph = graph, .edit.list = &graph->nodes, .position = position};
    int logs = add(&s, "LogSoftmax", OH_NEWEST_OPSET, OH_IDS(loss->inputs[0]));
    oh_node_setf(graph, s.last, "axis=1");
    if (loss->output_count > 1 && loss->outputs[1] != OH_NO_BLOB)
        logs = s.last->outputs[0] = loss->outputs[1];
    int terms = add(&s, "Mul", OH_NEWEST_OPSET, OH_IDS(logs, loss->inputs[1]));
    if (loss->input_count > 2 && loss->inputs[2] != OH_NO_BLOB)
        terms = weigh_classes(&s, terms, loss->inputs[2], rank);
    terms = add(&s, "ReduceSum", OPSET_WITH_AXES_ARGUMENT, OH_IDS(terms));
    oh_node_setf(graph, s.last, "axes=[1] keepdims=0");
    const char *reduction = oh_node_string(loss, "reduction", "mean");
    if (!oh_equal(reduction, "none")) {
        terms = add(&s, oh_equal(reduction, "sum") ? "ReduceSum" : "ReduceMean",
                    OPSET_WITH_AXES_ARGUMENT, OH_IDS(terms));
        oh_node_setf(graph, s.last, "keepdims=0");
    }
    add(&s, "Neg", OH_NEWEST_OPSET, OH_IDS(terms));
    s.last->outputs[0] = loss->outputs[0];
    oh_edit_remove(&s.edit, position);
    oh_edit_apply(&s.edit);
}

/* The labels may be computed, as in mixup, so their type is known only from a run up to the loss.
 */
static oh_status examine(oh_job *job, int position, oh_error *err) {
    oh_graph *graph = job->graph;
    const int count = graph->nodes.count, labels = graph->nodes.items[position]->inputs[1];
    oh_trace shapes;
    graph->nodes.count = position;
    const oh_status status = oh_job_shapes(job, &shapes, err);
    graph->nodes.count = count;
    const bool is_soft = status == OH_OK && oh_dtype_is_float(shapes.blobs[labels].dtype) &&
                         shapes.blobs[labels].shape.rank >= 2;
    if (is_soft) spell_out(graph, position, shapes.blobs[labels].shape.rank);
    oh_trace_free(&shapes);
    return is_soft ? oh_job_refresh(job, err) : status;
}

oh_status oh_onnx_spell_out_soft_labels(oh_job *job, oh_error *err) {
    enum { MOST_EXAMINED = 64 }; /* each costs a run */
    for (int at = 0, examined = 0; at < job->graph->nodes.count && examined < MOST_EXAMINED; at++) {
        const oh_node *node = job->graph->nodes.items[at];
        if (!node->op || !oh_equal(node->type, "SoftmaxCrossEntropyLoss")) continue;
        examined++;
        OH_TRY(examine(job, at, err));
    }
    return OH_OK;
}
