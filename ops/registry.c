#include "ops/registry.h"

#include <stdio.h>

#define OH_OP(name) extern const oh_op oh_op_##name;
#include "ops/list.inc"
#undef OH_OP

const oh_op *const oh_registry[] = {
#define OH_OP(name) &oh_op_##name,
#include "ops/list.inc"
#undef OH_OP
};
const int oh_registry_count = OH_COUNT(oh_registry);

/* Caffe2's helpers copy these onto any operator. Where one matters, the operator reads it. */
static const char harmless_args[] =
    "order use_cudnn cudnn_exhaustive_search exhaustive_search ws_nbytes_limit is_test engine "
    "cudnn_state deterministic enable_tensor_core float16_compute net_pos algo shared_buffer "
    "convolution_transform_strategy force_algo force_algo_fwd force_algo_wgrad force_algo_dgrad "
    "no_gradient_to_input use_gpu_transform consumed_inputs";

const oh_op *oh_registry_find(const char *type, int opset) {
    const oh_dialects dialect = opset == OH_CAFFE2_OPSET ? OH_IN_CAFFE2 : OH_IN_ONNX;
    for (int i = 0; i < oh_registry_count; i++)
        if ((oh_registry[i]->dialects & dialect) && oh_equal(oh_registry[i]->name, type))
            return oh_registry[i];
    return NULL;
}

bool oh_op_allows_in_place(const oh_op *op, int input, int output) {
    char pair[32];
    snprintf(pair, sizeof pair, "%d:%d", input, output);
    return oh_has_word(op->in_place, pair) || oh_has_word(op->in_place, "any");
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
    const char *ignored_args;
    oh_map seen[2]; /* by dialect: type to the position in the registry */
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
        if (!oh_has_word(op->args, name) && !oh_has_word(harmless_args, name) &&
            !oh_has_word(b->ignored_args, name))
            return oh_fail(b->err, OH_INVALID,
                           "argument '%s' is not supported; if it changes nothing, add "
                           "--ignore-arg %s",
                           name, name);
    }
    return check_in_place(b->graph, node, b->err);
}

static const oh_op *find_again(binder *b, const char *type, int opset) {
    oh_map *seen = &b->seen[opset != OH_CAFFE2_OPSET];
    const int position = oh_map_get(seen, type);
    if (position >= 0) return oh_registry[position];
    const oh_op *op = oh_registry_find(type, opset);
    for (int i = 0; op && i < oh_registry_count; i++)
        if (oh_registry[i] == op) oh_map_put(seen, op->name, i);
    return op;
}

static oh_status bind_node(oh_node *node, void *context) {
    binder *b = context;
    if (node->op) return OH_OK;
    node->op = find_again(b, node->type, node->opset);
    if (!node->op && node->forward) {
        node->opset = node->opset == OH_CAFFE2_OPSET ? OH_NEWEST_OPSET : OH_CAFFE2_OPSET;
        node->op = find_again(b, node->type, node->opset);
    }
    if (!node->op || check_node(b, node) == OH_OK) return OH_OK;
    return oh_wrap(b->err, OH_INVALID, "operator %s -> %s", node->type,
                   oh_node_output_name(b->graph, node));
}

oh_status oh_registry_bind(oh_graph *graph, const char *ignored_args, oh_error *err) {
    binder b = {.graph = graph, .ignored_args = ignored_args, .err = err};
    oh_status status = oh_nodes_visit(graph->init.items, graph->init.count, bind_node, &b);
    if (status == OH_OK)
        status = oh_nodes_visit(graph->nodes.items, graph->nodes.count, bind_node, &b);
    oh_map_free(&b.seen[0]);
    oh_map_free(&b.seen[1]);
    return status;
}
