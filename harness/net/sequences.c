/* The inputs of a net with a RecurrentNetwork, which no file of Caffe2's gives. Their widths follow
 * from the weights, and all else from the length of the sequences and the batch, which is axis 1.
 */
#include <stdlib.h>

#include "harness/graph/recurrence.h"
#include "harness/graph/values.h"
#include "harness/net/resolver.h"

#define STEPS_NAME "seq"
#define PASSES_SEQUENCES "Dropout ReversePackedSegs Copy CopyCPUToGPU StopGradient Scale"

enum { ASSUMED_STEPS = 64 };

/* The input that a RecurrentNetwork's sequence is made of. */
typedef struct {
    int blob;       /* or OH_NO_BLOB */
    bool is_tokens; /* indices into a table, and not vectors */
    int64_t width;  /* of the vectors; 0: unknown */
} origin;

static int64_t weight_size(const oh_resolver *r, int blob, int axis) {
    const oh_graph *graph = r->job->graph;
    const oh_feed *feed = blob == OH_NO_BLOB ? NULL : oh_shape_given_to(r, blob);
    if (feed) return axis < feed->value.shape.rank ? feed->value.shape.dim[axis] : 0;
    for (int at = 0; at < graph->init.count; at++) {
        const oh_node *fill = graph->init.items[at];
        const oh_numbers shape = oh_node_numbers(fill, "shape");
        if (fill->output_count == 1 && fill->outputs[0] == blob && axis < shape.count)
            return oh_max(0, shape.items[axis]);
    }
    return 0;
}

static bool is_layer_of_steps(const oh_node *node) {
    return node->op && oh_equal(node->type, "FC") && oh_node_int(node, "axis", 1) == 2;
}

static origin origin_of(const oh_resolver *r, const oh_values *values, int position) {
    origin found = {OH_NO_BLOB};
    for (int input = 0;;) {
        const oh_value *value = &values->items[oh_value_read(values, position, input)];
        const oh_node *writer = value->writer;
        if (!writer || oh_is_opaque(writer)) {
            found.blob = value->blob;
            return found;
        }
        const bool looks_up = oh_equal(writer->type, "Gather") && !found.is_tokens;
        if (value->in_subnet ||
            !(looks_up || is_layer_of_steps(writer) || oh_has_word(PASSES_SEQUENCES, writer->type)))
            return found;
        if (is_layer_of_steps(writer)) found.width = weight_size(r, writer->inputs[1], 1);
        found.is_tokens |= looks_up;
        position = value->position;
        input = looks_up;
    }
}

/* Calls `visit` with the origin of each RecurrentNetwork's sequence, where it has one. */
static oh_status visit_origins(oh_resolver *r, oh_status (*visit)(oh_resolver *, origin)) {
    const oh_graph *graph = r->job->graph;
    oh_values values = oh_values_of(graph, &graph->nodes);
    oh_status status = OH_OK;
    for (int at = 0; at < graph->nodes.count && status == OH_OK; at++) {
        if (!oh_is_recurrent(graph->nodes.items[at])) continue;
        const origin found = origin_of(r, &values, at);
        if (found.blob != OH_NO_BLOB) status = visit(r, found);
    }
    oh_values_free(&values);
    return status;
}

static oh_status note_given_sequence(oh_resolver *r, origin from) {
    oh_feed *feed = oh_shape_given_to(r, from.blob);
    if (!feed || feed->value.shape.rank < 2) return OH_OK;
    feed->batch_axis = 1;
    if (!r->sequence.rank) r->sequence = feed->value.shape;
    return OH_OK;
}

static bool user_sets_steps(const oh_request *options) {
    for (int i = 0; i < options->dims.count; i++)
        if (oh_starts_with(options->dims.items[i], STEPS_NAME "=")) return true;
    return options->over && oh_equal(options->over, STEPS_NAME);
}

static oh_status assume_sequence(oh_resolver *r, origin from) {
    oh_job *job = r->job;
    if (!oh_is_open(&r->uses[from.blob]) || (!from.is_tokens && !from.width)) return OH_OK;
    const bool has_sibling = r->sequence.rank;
    const int64_t steps = has_sibling ? r->sequence.dim[0] : ASSUMED_STEPS;
    const int64_t batch = has_sibling ? r->sequence.dim[1] : oh_max(job->options.batch, 1);
    const oh_constant value = {from.is_tokens ? OH_I32 : OH_F32,
                               from.is_tokens ? OH_SHAPE(steps, batch)
                                              : OH_SHAPE(steps, batch, from.width)};
    OH_TRY(oh_give_shape(r, from.blob, value));
    oh_feed *feed = oh_shape_given_to(r, from.blob);
    feed->batch_axis = 1;
    feed->dim_names[0] = STEPS_NAME;
    if (!user_sets_steps(&job->options))
        oh_source_warn(&job->source,
                       "The net does not hold the length of its sequences, so it is %" PRId64
                       "; give the longest with --dim " STEPS_NAME "=N.",
                       steps);
    if (!has_sibling) oh_note_open_batch(job);
    return OH_OK;
}

oh_status oh_assume_sequences(oh_resolver *r) {
    if (!r->has_steps) return OH_OK;
    OH_TRY(visit_origins(r, note_given_sequence));
    return visit_origins(r, assume_sequence);
}

static bool reads(const oh_node *node, int first, int end, int blob) {
    for (int i = first; i < end && i < node->input_count; i++)
        if (node->inputs[i] == blob) return true;
    return false;
}

/* The width of what the nearest layer before `position` makes of that blob's first inputs. */
static int64_t width_made(const oh_resolver *r, const oh_subnet *net, int position, int blob) {
    while (position-- > 0) {
        const oh_node *node = net->nodes[position];
        if (!node->input_count || !node->output_count || node->outputs[0] != blob) continue;
        if (is_layer_of_steps(node)) return weight_size(r, node->inputs[1], 0);
        blob = node->inputs[0];
    }
    return 0;
}

/* From a layer that reads the step's view of a state, or from an LSTM's gates. 0: unknown. */
static int64_t width_of_view(const oh_resolver *r, const oh_subnet *net, int view) {
    enum { LSTM_GATES = 4 };
    for (int at = 0; at < net->count; at++) {
        const oh_node *node = net->nodes[at];
        if (is_layer_of_steps(node) && node->inputs[0] == view)
            return weight_size(r, node->inputs[1], 1);
        if (!node->op || !oh_equal(node->type, "LSTMUnit") || !reads(node, 0, 2, view)) continue;
        const int64_t like_hidden =
            node->inputs[0] == view
                ? 0
                : width_of_view(r, &(oh_subnet){net->nodes, at}, node->inputs[0]);
        return like_hidden ? like_hidden : width_made(r, net, at, node->inputs[2]) / LSTM_GATES;
    }
    return 0;
}

static int64_t width_of_state(const oh_resolver *r, const oh_node *node, const char *state) {
    const oh_names internal = oh_node_names(node, "link_internal");
    int64_t width = 0;
    for (int i = 0; i < internal.count && !width; i++)
        if (oh_equal(oh_node_names(node, "link_external").items[i], state))
            width = width_of_view(r, oh_step_net(node, OH_FORWARD_STEP),
                                  oh_graph_find(r->job->graph, internal.items[i]));
    return width;
}

typedef struct {
    oh_resolver *r;
    const oh_blob_state *shapes; /* of what can be planned so far */
    oh_shape last;               /* the sequence of the latest RecurrentNetwork */
    bool gave_any;
} deduction;

static oh_status give(deduction *d, int blob, oh_dtype dtype, oh_shape shape) {
    if (blob == OH_NO_BLOB || !oh_is_open(&d->r->uses[blob])) return OH_OK;
    d->gave_any = true;
    return oh_give_shape(d->r, blob, (oh_constant){dtype, shape});
}

static oh_status give_lengths(deduction *d, const oh_node *node, const oh_shape *sequence) {
    for (int i = 1; i < node->input_count; i++) {
        const int blob = node->inputs[i];
        if (blob == OH_NO_BLOB || !d->r->uses[blob].holds_lengths) continue;
        OH_TRY(give(d, blob, OH_I32, OH_SHAPE(sequence->dim[1])));
        oh_feed *feed = oh_shape_given_to(d->r, blob);
        if (feed && !feed->least) feed->least = sequence->dim[0];
    }
    return OH_OK;
}

static oh_status give_states(deduction *d, const oh_node *node, const oh_blob_state *sequence) {
    const oh_names states = oh_node_names(node, "recurrent_states");
    for (int i = 0; i < states.count; i++) {
        const int blob =
            node->inputs[oh_node_numbers(node, "initial_recurrent_state_ids").items[i]];
        const int64_t width = width_of_state(d->r, node, states.items[i]);
        if (width)
            OH_TRY(give(d, blob, sequence->dtype, OH_SHAPE(1, sequence->shape.dim[1], width)));
        oh_feed *feed = blob == OH_NO_BLOB ? NULL : oh_shape_given_to(d->r, blob);
        if (feed && feed->value.shape.rank == 3) feed->batch_axis = 1;
        if (feed && feed->value.shape.rank == 1) feed->is_weight = true;
    }
    return OH_OK;
}

/* One label or weight for each row of the scores. Where a Reshape flattens it, it had steps. */
static oh_status give_target(deduction *d, int blob, oh_dtype dtype, int64_t rows) {
    if (blob == OH_NO_BLOB || !d->last.rank) return OH_OK;
    const oh_node *writer = d->r->uses[blob].writer;
    const bool flattened = writer && oh_has_word("Reshape FlattenToVec", writer->type);
    const int64_t batch = d->last.dim[1];
    const int source = flattened ? writer->inputs[0] : blob;
    const bool has_steps = flattened && rows % batch == 0;
    OH_TRY(give(d, source, dtype, has_steps ? OH_SHAPE(rows / batch, batch) : OH_SHAPE(rows)));
    oh_feed *feed = oh_shape_given_to(d->r, source);
    if (feed && feed->value.shape.rank == 2 && feed->value.shape.dim[1] == batch &&
        oh_shape_count(&feed->value.shape) == rows && (has_steps || rows != batch))
        feed->batch_axis = 1;
    return OH_OK;
}

static oh_status deduce_from(deduction *d, const oh_node *node) {
    if (!node->op || !node->input_count || node->inputs[0] == OH_NO_BLOB) return OH_OK;
    const oh_blob_state *first = &d->shapes[node->inputs[0]];
    if (!first->dtype || first->shape.rank < 2 || !oh_shape_count(&first->shape)) return OH_OK;
    if (oh_equal(node->type, "ReversePackedSegs")) return give_lengths(d, node, &first->shape);
    if (oh_is_recurrent(node)) {
        OH_TRY(oh_check_recurrence(node, d->r->err));
        d->last = first->shape;
        OH_TRY(give_states(d, node, first));
        return give_lengths(d, node, &first->shape);
    }
    if (!oh_has_word("SoftmaxWithLoss LabelCrossEntropy", node->type) ||
        oh_node_int(node, "label_prob", 0))
        return OH_OK;
    const int64_t axis = oh_min(oh_max(1, oh_node_int(node, "axis", 1)), first->shape.rank);
    const int64_t rows = oh_shape_span(&first->shape, 0, (int)axis);
    OH_TRY(give_target(d, node->inputs[1], OH_I32, rows));
    return node->input_count > 2 ? give_target(d, node->inputs[2], first->dtype, rows) : OH_OK;
}

/* The forward operators that need no input without a shape. */
static oh_nodes plannable_nodes(const oh_resolver *r) {
    const oh_graph *graph = r->job->graph;
    bool *blocked = oh_alloc((size_t)graph->blobs.count, sizeof *blocked);
    for (int blob = 0; blob < graph->blobs.count; blob++)
        blocked[blob] = oh_is_open(&r->uses[blob]);
    oh_nodes nodes = {0};
    for (int at = 0; at < graph->nodes.count; at++) {
        oh_node *node = graph->nodes.items[at];
        bool waits = node->flags & (OH_NODE_BACKWARD | OH_NODE_UPDATE);
        for (int i = 0; i < node->input_count; i++)
            waits |= node->inputs[i] != OH_NO_BLOB && blocked[node->inputs[i]];
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] != OH_NO_BLOB) blocked[node->outputs[i]] = waits;
        if (!waits) *OH_PUSH(nodes) = node;
    }
    free(blocked);
    return nodes;
}

static oh_status deduce_once(oh_resolver *r, bool *gave_any) {
    oh_graph *graph = r->job->graph;
    OH_TRY(oh_job_refresh(r->job, r->err));
    const oh_nodes all = graph->nodes;
    graph->nodes = plannable_nodes(r);
    oh_trace trace;
    oh_status status = oh_job_shapes(r->job, &trace, r->err);
    free(graph->nodes.items);
    graph->nodes = all;
    deduction d = {r, trace.blobs};
    for (int at = 0; at < all.count && status == OH_OK; at++)
        status = deduce_from(&d, all.items[at]);
    oh_trace_free(&trace);
    *gave_any = d.gave_any;
    return status;
}

oh_status oh_deduce_from_sequences(oh_resolver *r) {
    for (bool gave_any = r->has_steps; gave_any;) OH_TRY(deduce_once(r, &gave_any));
    return OH_OK;
}
