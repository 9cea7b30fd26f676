#include "harness/op/registry.h"

#include <stdlib.h>

#include "harness/base/suggest.h"
#include "harness/graph/recurrence.h"

/* Caffe2's helpers copy these onto any operator. Where one matters, the operator reads it. */
static const char harmless_args[] =
    "order use_cudnn cudnn_exhaustive_search exhaustive_search ws_nbytes_limit is_test engine "
    "cudnn_state deterministic enable_tensor_core float16_compute net_pos algo shared_buffer "
    "convolution_transform_strategy force_algo force_algo_fwd force_algo_wgrad force_algo_dgrad "
    "no_gradient_to_input use_gpu_transform consumed_inputs " OH_ROWS_PER_ITEM " " OH_FOLDED_NORM;

enum { CAFFE2_NAMES, ONNX_NAMES };

void oh_registry_add_as(oh_registry *registry, const char *type, const oh_op *op) {
    if (op->dialects & OH_IN_CAFFE2)
        oh_map_put(&registry->positions[CAFFE2_NAMES], type, registry->ops.count);
    if (op->dialects & OH_IN_ONNX)
        oh_map_put(&registry->positions[ONNX_NAMES], type, registry->ops.count);
    *OH_PUSH(registry->ops) = op;
}

void oh_registry_add(oh_registry *registry, const oh_op *op) {
    oh_registry_add_as(registry, op->name, op);
}

void oh_registry_free(oh_registry *registry) {
    free(registry->ops.items);
    for (int i = 0; i < OH_COUNT(registry->positions); i++) oh_map_free(&registry->positions[i]);
    *registry = (oh_registry){0};
}

const oh_op *oh_registry_find(const oh_registry *registry, const char *type, int opset) {
    const int position = oh_map_get(
        &registry->positions[opset == OH_CAFFE2_OPSET ? CAFFE2_NAMES : ONNX_NAMES], type);
    return position < 0 ? NULL : registry->ops.items[position];
}

const oh_op *oh_registry_find_either(const oh_registry *registry, const char *type, int opset) {
    const oh_op *op = oh_registry_find(registry, type, opset);
    const int other = opset == OH_CAFFE2_OPSET ? OH_NEWEST_OPSET : OH_CAFFE2_OPSET;
    return op ? op : oh_registry_find(registry, type, other);
}

oh_status oh_registry_refuse(const oh_registry *registry, const char *type, oh_error *err) {
    oh_suggestion near = {.word = type};
    for (int i = 0; i < registry->ops.count; i++)
        oh_suggest_offer(&near, registry->ops.items[i]->name);
    return oh_fail(err, OH_INVALID, "there is no operator %s%s", type,
                   near.best ? oh_suggest_phrase(&near) : "; `ophunt ops` lists them");
}

bool oh_op_allows_in_place(const oh_op *op, int input, int output) {
    if (!op->in_place) return false;
    if (oh_equal(op->in_place, "any")) return true;
    for (const char *pair = op->in_place; *pair; pair += strspn(pair, " ")) {
        char *colon;
        if (strtol(pair, &colon, 10) == input && *colon == ':' &&
            strtol(colon + 1, NULL, 10) == output)
            return true;
        pair += strcspn(pair, " ");
    }
    return false;
}

bool oh_op_takes_arg(const oh_op *op, const char *name) {
    if (oh_ends_with(name, ".rename") && oh_has_word(op->args, OH_RENAMES)) return true;
    return (op->flags & OH_OP_ANY_ARGS) || oh_has_word(op->args, name) ||
           oh_has_word(harmless_args, name);
}

static oh_status check_count(const char *what, int count, int least, int most, oh_error *err) {
    if (count >= least && count <= most) return OH_OK;
    return oh_fail(err, OH_INVALID, "it has %d %s, but takes at %s %d", count, what,
                   count < least ? "least" : "most", count < least ? least : most);
}

static oh_status check_in_place(const oh_graph *graph, const oh_node *node, oh_error *err) {
    for (int out = 0; out < node->output_count; out++) {
        bool shared = false, allowed = false;
        for (int in = 0; in < node->input_count && !allowed; in++) {
            if (node->inputs[in] != node->outputs[out] || node->inputs[in] == OH_NO_BLOB) continue;
            shared = true;
            allowed = oh_op_allows_in_place(node->op, in, out);
        }
        if (shared && !allowed)
            return oh_fail(err, OH_INVALID,
                           "it cannot write %s in place; give output %d a name of its own",
                           oh_graph_name(graph, node->outputs[out]), out);
    }
    return OH_OK;
}

typedef struct {
    oh_graph *graph;
    bool any_arg;
    const oh_registry *registry;
    oh_error *err;
} binder;

static oh_status check_node(const binder *b, const oh_node *node) {
    const oh_op *op = node->op;
    OH_TRY(check_count("inputs", node->input_count, op->min_inputs, op->max_inputs, b->err));
    OH_TRY(check_count("outputs", node->output_count, op->min_outputs, op->max_outputs, b->err));
    for (int i = 0; i < op->min_inputs && !node->forward; i++)
        if (node->inputs[i] == OH_NO_BLOB)
            return oh_fail(b->err, OH_INVALID, "input %d is required, but has no name", i);
    /* A derived node has the arguments of its forward node, which were checked there. */
    for (int i = 0; i < node->arg_count && !node->forward; i++) {
        const char *name = node->args[i].name;
        if (!b->any_arg && !oh_op_takes_arg(op, name))
            return oh_fail(b->err, OH_INVALID, "argument '%s' is not supported", name);
    }
    return check_in_place(b->graph, node, b->err);
}

static oh_status bind_node(oh_node *node, void *context) {
    binder *b = context;
    if (node->op) return OH_OK;
    node->op = oh_registry_find(b->registry, node->type, node->opset);
    if (!node->op && node->forward) {
        node->opset = node->opset == OH_CAFFE2_OPSET ? OH_NEWEST_OPSET : OH_CAFFE2_OPSET;
        node->op = oh_registry_find(b->registry, node->type, node->opset);
    }
    node->reads_only_shapes = node->op && (node->op->flags & OH_OP_SHAPE_ONLY);
    if (!node->op || check_node(b, node) == OH_OK) return OH_OK;
    return oh_wrap(b->err, OH_INVALID, "operator %s -> %s", node->type,
                   oh_node_output_name(b->graph, node));
}

oh_status oh_registry_bind(const oh_registry *registry, oh_graph *graph, oh_argument_check check,
                           oh_error *err) {
    binder b = {
        .graph = graph, .any_arg = check == OH_ANY_ARGUMENTS, .registry = registry, .err = err};
    OH_TRY(oh_nodes_visit(graph->init.items, graph->init.count, bind_node, &b));
    return oh_nodes_visit(graph->nodes.items, graph->nodes.count, bind_node, &b);
}
