/* Derives the backward pass. Caffe2 names a blob's gradient after it and sums the parts when it is
 * needed; PyTorch makes a new tensor for each part and adds it at once. */
#include <stdlib.h>

#include "harness/graph/values.h"
#include "harness/op/gradient.h"
#include "harness/rewrite/rewrite.h"

typedef struct {
    oh_blob_ids parts; /* of the gradient of its value at this point of the walk */
    int splits;
    int first_reader, last_writer; /* positions in the forward pass, or OH_NO_POSITION */
} forward_blob;

typedef struct {
    oh_graph *graph;
    oh_backward_rules rules;
    forward_blob *blobs;
    int forward_blobs;
    oh_values values;      /* of the forward pass */
    bool *needs_gradient;  /* for each value: it depends on a parameter that trains */
    bool *captures;        /* for each forward node: its subnets read such a value */
    OH_VECTOR(int) claims; /* for each blob: how many gradients it is still a part of */
    oh_nodes backward;
    oh_trained_list *trained;
    oh_arena arena;
    oh_error *err;
} deriver;

static int *claims_on(deriver *d, int blob) {
    while (d->claims.count <= blob) (void)OH_PUSH(d->claims);
    return &d->claims.items[blob];
}

static int new_gradient(deriver *d, int blob) {
    oh_graph *graph = d->graph;
    const char *name = oh_arena_printf(&d->arena, "%s_grad", oh_graph_name(graph, blob));
    if (oh_runtimes[d->rules.runtime].is_eager) return oh_graph_fresh_blob(graph, name);
    const int plain = oh_graph_blob(graph, name);
    if (!*claims_on(d, plain) && plain >= d->forward_blobs) return plain;
    return oh_graph_fresh_blob(
        graph, oh_arena_printf(&d->arena, "_%s_autosplit_%d", name, d->blobs[blob].splits++));
}

static int name_gradient(oh_grad *g, int input) {
    deriver *d = g->context;
    const int gradient = new_gradient(d, g->node->inputs[input]);
    ++*claims_on(d, gradient); /* until the rule is done, so that it is not given out twice */
    return gradient;
}

static oh_node *add_node(deriver *d, const char *type, int opset, int gpu, const int *inputs,
                         int count, int output) {
    oh_node *node = oh_graph_add_node(d->graph, &d->backward, type, inputs, count, OH_IDS(output));
    node->opset = opset;
    node->gpu = gpu;
    node->flags = OH_NODE_BACKWARD;
    return node;
}

/* The whole gradient of the blob's current value, which then has no parts left. */
static int take_gradient(deriver *d, int blob, int gpu) {
    if (blob == OH_NO_BLOB || blob >= d->forward_blobs) return OH_NO_BLOB;
    oh_blob_ids *parts = &d->blobs[blob].parts;
    const int count = parts->count;
    for (int i = 0; i < count; i++) --*claims_on(d, parts->items[i]);
    parts->count = 0;
    if (count <= 1) return count ? parts->items[0] : OH_NO_BLOB;
    int total = new_gradient(d, blob), repeats = 0;
    for (int i = 0; i < count; i++) {
        if (parts->items[i] != total) continue;
        parts->items[i] = parts->items[0]; /* Sum works in place on its first input only */
        parts->items[0] = total;
        repeats++;
    }
    if (repeats > 1) total = oh_graph_fresh_blob(d->graph, oh_graph_name(d->graph, total));
    if (!oh_runtimes[d->rules.runtime].is_eager)
        add_node(d, "Sum", OH_CAFFE2_OPSET, gpu, parts->items, count, total);
    else
        add_node(d, "Add", OH_NEWEST_OPSET, gpu, parts->items, count, total)->flags |=
            OH_NODE_IN_PLACE;
    return total;
}

static void add_part(deriver *d, int blob, int part, int gpu) {
    oh_blob_ids *parts = &d->blobs[blob].parts;
    *OH_PUSH(*parts) = part;
    ++*claims_on(d, part);
    if (oh_runtimes[d->rules.runtime].is_eager && parts->count > 1)
        add_part(d, blob, take_gradient(d, blob, gpu), gpu);
}

static bool passes_gradient(const oh_node *node) {
    return !node->op || node->op->derive || !node->op->gradient || *node->op->gradient;
}

/* Whether a gradient has anywhere to go from that input. */
static bool leads_to_parameter(const deriver *d, int at, int input) {
    const oh_node *node = d->graph->nodes.items[at];
    return oh_reads_values(node, input) && passes_gradient(node) &&
           d->needs_gradient[oh_value_read(&d->values, at, input)];
}

/* Marks each node whose subnets read that value, which they do without naming it as an input. */
static void note_captures(deriver *d, int value) {
    const oh_value *read = &d->values.items[value];
    for (int i = 0; d->needs_gradient[value] && i < read->use_count; i++) {
        const oh_use *use = &read->uses[i];
        const bool reads = use->kind == OH_USE_INPUT && oh_reads_values(use->node, use->index);
        d->captures[use->position] |= (use->in_subnet && reads) || use->kind == OH_USE_RESULT;
    }
}

static bool trains_in_subnet(const deriver *d, int at) {
    return d->captures[at] && d->graph->nodes.items[at]->opset != OH_CAFFE2_OPSET;
}

static void find_needs(deriver *d) {
    const oh_graph *graph = d->graph;
    for (int blob = 0; blob < d->forward_blobs; blob++)
        d->needs_gradient[blob] =
            graph->blobs.items[blob].kind == OH_KIND_PARAMETER && !graph->blobs.items[blob].frozen;
    for (int blob = 0; blob < d->forward_blobs; blob++) note_captures(d, blob);
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        bool any = trains_in_subnet(d, at);
        for (int i = 0; i < node->input_count; i++) any |= leads_to_parameter(d, at, i);
        for (int i = 0; i < node->output_count; i++) {
            if (node->outputs[i] == OH_NO_BLOB) continue;
            d->needs_gradient[oh_value_written(&d->values, at, i)] = any;
            note_captures(d, oh_value_written(&d->values, at, i));
        }
    }
}

/* No gradient flows through a branch. Caffe2 lets a gradient read what Dropout has written over. */
static void find_ends(deriver *d, int blob) {
    forward_blob *ends = &d->blobs[blob];
    ends->first_reader = ends->last_writer = OH_NO_POSITION;
    for (int v = blob; v != OH_NO_VALUE; v = d->values.items[v].next) {
        const oh_value *value = &d->values.items[v];
        if (value->writer && !value->in_subnet &&
            !oh_has_word("Dropout StopGradient", oh_node_acts_as(value->writer)))
            ends->last_writer = value->position;
        for (int i = 0; i < value->use_count && ends->first_reader == OH_NO_POSITION; i++)
            if (value->uses[i].kind == OH_USE_INPUT && !value->uses[i].in_subnet)
                ends->first_reader = value->uses[i].position;
    }
}

static oh_status check_saved_values(deriver *d, int at, int first_new) {
    for (int n = first_new; n < d->backward.count; n++) {
        const oh_node *node = d->backward.items[n];
        for (int i = 0; i < node->input_count; i++) {
            const int blob = node->inputs[i];
            if (!oh_reads_values(node, i) || blob >= d->forward_blobs ||
                d->blobs[blob].last_writer <= at || d->graph->blobs.items[blob].frozen)
                continue;
            return oh_fail(d->err, OH_INVALID,
                           "its gradient needs %s, which operator %d overwrites; train a net "
                           "that does not reuse or free that blob",
                           oh_graph_name(d->graph, blob), d->blobs[blob].last_writer);
        }
    }
    return OH_OK;
}

static oh_status apply_rule(deriver *d, oh_grad *g, int at) {
    const oh_op *op = g->node->op;
    const int first_new = d->backward.count;
    if (!op || (!op->derive && !op->gradient))
        return oh_fail(d->err, OH_INVALID,
                       "it has no gradient rule; --freeze the parameters that come before it");
    if (op->derive)
        OH_TRY(op->derive(g));
    else
        oh_grad_emit(g, op->gradient);
    return check_saved_values(d, at, first_new);
}

static oh_status derive_node(deriver *d, int at) {
    oh_node *node = d->graph->nodes.items[at];
    const size_t inputs = (size_t)node->input_count + 1;
    int *output_grads =
        oh_arena_alloc(&d->arena, (size_t)node->output_count + OH_MAX_RANK, sizeof(int));
    bool reached = false, needed = trains_in_subnet(d, at);
    for (int i = 0; i < node->output_count + OH_MAX_RANK; i++) {
        output_grads[i] =
            take_gradient(d, i < node->output_count ? node->outputs[i] : -1, node->gpu);
        reached |= output_grads[i] != OH_NO_BLOB;
    }
    bool *wanted = oh_arena_alloc(&d->arena, inputs, sizeof *wanted);
    int *input_grads = oh_arena_alloc(&d->arena, inputs, sizeof *input_grads);
    for (int i = 0; i < node->input_count; i++) {
        const bool leads_on = leads_to_parameter(d, at, i);
        needed |= leads_on;
        input_grads[i] = OH_NO_BLOB;
        wanted[i] =
            leads_on || (!oh_runtimes[d->rules.runtime].is_eager && node->inputs[i] != OH_NO_BLOB &&
                         !d->graph->blobs.items[node->inputs[i]].frozen);
    }
    if (!reached || !needed) return OH_OK;
    oh_grad g = {.graph = d->graph,
                 .node = node,
                 .runtime = d->rules.runtime,
                 .output_grads = output_grads,
                 .wanted = wanted,
                 .input_grads = input_grads,
                 .backward = &d->backward,
                 .err = d->err,
                 .name_gradient = name_gradient,
                 .context = d};
    for (int i = 0; i < OH_GRAD_TEMPS; i++) g.temps[i] = OH_NO_BLOB;
    const int first_gradient = d->backward.count;
    if (apply_rule(d, &g, at) != OH_OK)
        return oh_wrap(d->err, OH_INVALID, "cannot train through operator %d, %s -> %s", at,
                       node->type, oh_node_output_name(d->graph, node));
    for (int n = first_gradient; n < d->backward.count; n++)
        for (int i = 0; i < d->backward.items[n]->output_count; i++)
            if (d->backward.items[n]->outputs[i] != OH_NO_BLOB)
                *claims_on(d, d->backward.items[n]->outputs[i]) = 0;
    const int gpu =
        d->backward.count > first_gradient ? d->backward.items[first_gradient]->gpu : node->gpu;
    for (int i = 0; i < node->input_count; i++)
        if (wanted[i] && input_grads[i] != OH_NO_BLOB)
            add_part(d, node->inputs[i], input_grads[i], gpu);
    return OH_OK;
}

static void finish_parameter(deriver *d, int blob, int gpu) {
    if (d->graph->blobs.items[blob].kind != OH_KIND_PARAMETER) return;
    int gradient = take_gradient(d, blob, gpu);
    if (gradient == OH_NO_BLOB) return;
    ++*claims_on(d, gradient);
    if (oh_runtimes[d->rules.runtime].is_eager || d->rules.accumulates) {
        const int total = oh_graph_fresh_blob(
            d->graph, oh_arena_printf(&d->arena, "%s.grad", oh_graph_name(d->graph, blob)));
        add_node(d, "AccumulateGrad", d->graph->opset, gpu, OH_IDS(gradient, total), total);
        gradient = total;
    }
    *OH_PUSH(*d->trained) = (oh_trained){.parameter = blob, .gradient = gradient, .gpu = gpu};
}

static void seed(deriver *d, int loss) {
    oh_graph *graph = d->graph;
    const int gpu = graph->nodes.items[oh_max(d->blobs[loss].last_writer, 0)]->gpu;
    const int one = oh_graph_fresh_blob(
        graph, oh_arena_printf(&d->arena, "%s%s", oh_graph_name(graph, loss),
                               d->rules.seed_name ? d->rules.seed_name : "_autogen_grad"));
    const bool onnx = graph->opset != OH_CAFFE2_OPSET;
    oh_node *node =
        add_node(d, onnx ? "OnesLike" : "ConstantFill", graph->opset, gpu, OH_IDS(loss), one);
    if (!onnx) oh_node_set_float(graph, node, "value", 1);
    add_part(d, loss, one, gpu);
}

oh_status oh_add_backward(oh_graph *graph, const oh_blob_ids *losses, oh_backward_rules rules,
                          oh_trained_list *trained, oh_error *err) {
    deriver d = {.graph = graph,
                 .rules = rules,
                 .blobs = oh_alloc((size_t)graph->blobs.count, sizeof(forward_blob)),
                 .forward_blobs = graph->blobs.count,
                 .values = oh_values_of(graph, &graph->nodes),
                 .trained = trained,
                 .err = err};
    d.needs_gradient = oh_arena_alloc(&d.arena, (size_t)d.values.count, sizeof(bool));
    d.captures = oh_arena_alloc(&d.arena, (size_t)graph->nodes.count + 1, sizeof(bool));
    find_needs(&d);
    for (int blob = 0; blob < d.forward_blobs; blob++) find_ends(&d, blob);
    for (int i = 0; i < losses->count; i++) seed(&d, losses->items[i]);
    oh_status status = OH_OK;
    for (int at = graph->nodes.count - 1; at >= 0 && status == OH_OK; at--) {
        const oh_node *node = graph->nodes.items[at];
        status = derive_node(&d, at);
        const int gpu = oh_equal(node->type, "Transfer") ? 0 : node->gpu;
        for (int i = node->input_count - 1; i >= 0; i--)
            if (node->inputs[i] != OH_NO_BLOB && d.blobs[node->inputs[i]].first_reader == at)
                finish_parameter(&d, node->inputs[i], gpu);
    }
    oh_values_free(&d.values);
    for (int i = 0; i < d.backward.count; i++) *OH_PUSH(graph->nodes) = d.backward.items[i];
    for (int blob = 0; blob < d.forward_blobs; blob++) free(d.blobs[blob].parts.items);
    free(d.blobs);
    free(d.claims.items);
    free(d.backward.items);
    oh_arena_free(&d.arena);
    return status;
}
