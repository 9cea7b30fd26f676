#include "harness/graph/recurrence.h"

#include <stdlib.h>

#include "harness/base/text.h"

oh_names oh_node_names(const oh_node *node, const char *name) {
    const oh_arg *arg = oh_node_arg(node, name);
    return arg && arg->type == OH_ARG_STRINGS ? (oh_names){arg->strings, arg->count}
                                              : (oh_names){0};
}

oh_numbers oh_node_numbers(const oh_node *node, const char *name) {
    const oh_arg *arg = oh_node_arg(node, name);
    return arg && arg->type == OH_ARG_INTS ? (oh_numbers){arg->ints, arg->count} : (oh_numbers){0};
}

bool oh_is_recurrent_gradient(const oh_node *node) {
    return node->opset == OH_CAFFE2_OPSET && oh_equal(node->type, "RecurrentNetworkGradient");
}

bool oh_is_recurrent(const oh_node *node) {
    return node->opset == OH_CAFFE2_OPSET && oh_equal(node->type, "RecurrentNetwork");
}

const oh_subnet *oh_step_net(const oh_node *node, const char *which) {
    const oh_arg *arg = oh_node_arg(node, which);
    return arg && arg->type == OH_ARG_NET ? arg->net : NULL;
}

const char *oh_renamed(const oh_node *node, const char *name) {
    for (const oh_arg *arg = node->args; arg < node->args + node->arg_count; arg++)
        if (arg->type == OH_ARG_STRING && oh_starts_with(arg->name, name) &&
            oh_equal(arg->name + strlen(name), ".rename"))
            return arg->s;
    return name;
}

const char *oh_state_gradient_name(const oh_node *node, const char *state, oh_arena *arena) {
    return oh_renamed(node, oh_arena_printf(arena, "%s_grad", state));
}

static void add_blob(oh_graph *graph, const char *name, oh_blob_ids *blobs) {
    const int blob = oh_graph_blob(graph, name);
    if (blob != OH_NO_BLOB) *OH_PUSH(*blobs) = blob;
}

static void add_listed(oh_graph *graph, const oh_node *node, const char *list, oh_blob_ids *blobs) {
    const oh_names names = oh_node_names(node, list);
    for (int i = 0; i < names.count; i++) add_blob(graph, oh_renamed(node, names.items[i]), blobs);
}

static void provide(oh_graph *graph, oh_node *node, const char *which, const oh_blob_ids *blobs) {
    if (!oh_step_net(node, which)) return;
    oh_arg arg = *oh_node_arg(node, which);
    oh_subnet *net = oh_arena_copy(&graph->arena, arg.net, sizeof *net);
    net->provided = oh_arena_copy(&graph->arena, blobs->items, blobs->count * sizeof(int));
    net->provided_count = blobs->count;
    node->args[oh_node_arg(node, which) - node->args].net = net;
}

void oh_declare_recurrence(oh_graph *graph, oh_node *node) {
    if (!oh_is_recurrent(node) && !oh_is_recurrent_gradient(node)) return;
    oh_blob_ids blobs = {0};
    add_blob(graph, oh_node_string(node, "timestep", "timestep"), &blobs);
    add_listed(graph, node, "link_internal", &blobs);
    add_listed(graph, node, "recurrent_states", &blobs);
    provide(graph, node, OH_FORWARD_STEP, &blobs);

    /* The backward step also finds what the forward step left in its workspace. */
    const oh_subnet *forward = oh_step_net(node, OH_FORWARD_STEP);
    for (int at = 0; forward && at < forward->count; at++)
        for (int i = 0; i < forward->nodes[at]->output_count; i++)
            add_blob(graph, oh_graph_name(graph, forward->nodes[at]->outputs[i]), &blobs);
    add_listed(graph, node, "backward_link_internal", &blobs);
    const oh_names states = oh_node_names(node, "recurrent_states");
    for (int i = 0; oh_step_net(node, OH_BACKWARD_STEP) && i < states.count; i++)
        add_blob(graph, oh_state_gradient_name(node, states.items[i], &graph->arena), &blobs);
    provide(graph, node, OH_BACKWARD_STEP, &blobs);
    free(blobs.items);
}

static int length_of(const oh_node *node, const char *list) {
    return oh_node_names(node, list).count + oh_node_numbers(node, list).count;
}

static oh_status check_lists(const oh_node *node, oh_error *err) {
    static const struct {
        const char *names, *beside;
        bool numbers, optional;
    } pairs[] = {
        {"recurrent_states", "initial_recurrent_state_ids", .numbers = true},
        {"alias_src", "alias_dst"},
        {"alias_src", "alias_offset", .numbers = true},
        {"link_internal", "link_external"},
        {"link_internal", "link_offset", .numbers = true},
        {"link_internal", "link_window", .numbers = true, .optional = true},
        {"backward_link_internal", "backward_link_external"},
        {"backward_link_internal", "backward_link_offset", .numbers = true},
    };
    for (int i = 0; i < OH_COUNT(pairs); i++) {
        const int found = pairs[i].numbers ? oh_node_numbers(node, pairs[i].beside).count
                                           : oh_node_names(node, pairs[i].beside).count;
        if (found != oh_node_names(node, pairs[i].names).count && (found || !pairs[i].optional))
            return oh_fail(err, OH_INVALID, "%s must have an item for each name in %s",
                           pairs[i].beside, pairs[i].names);
    }
    const int gradients = oh_node_names(node, "param_grads").count;
    if (gradients && gradients != length_of(node, "param"))
        return oh_fail(err, OH_INVALID, "param_grads must have a name for each item of param");
    return OH_OK;
}

static oh_status check_positions(const oh_node *node, const char *list, int count, oh_error *err) {
    const oh_numbers positions = oh_node_numbers(node, list);
    for (int i = 0; i < positions.count; i++)
        if (positions.items[i] < 0 || positions.items[i] >= count)
            return oh_fail(err, OH_INVALID, "%s holds %" PRId64 ", but must lie in 0..%d", list,
                           positions.items[i], count - 1);
    return OH_OK;
}

oh_status oh_check_recurrence(const oh_node *node, oh_error *err) {
    const bool backward = oh_is_recurrent_gradient(node);
    const char *step = backward ? OH_BACKWARD_STEP : OH_FORWARD_STEP;
    if (!oh_step_net(node, step))
        return oh_fail(
            err, OH_INVALID,
            *oh_node_string(node, step, "")
                ? "its %s is text, as Caffe2 once wrote it; build the net with a later one"
                : "it has no %s",
            step);
    OH_TRY(check_lists(node, err));
    const int gradients = backward ? oh_node_numbers(node, "outputs_with_grads").count : 0;
    const int inputs = node->input_count - gradients;
    if (inputs < 1 + backward)
        return oh_fail(err, OH_INVALID, "it has too few inputs for its outputs_with_grads");
    OH_TRY(check_positions(node, "initial_recurrent_state_ids", inputs, err));
    OH_TRY(check_positions(node, "param", inputs, err));
    if (!backward) return OH_OK;
    const int outputs =
        1 + oh_node_numbers(node, "param").count + oh_node_names(node, "recurrent_states").count;
    if (node->output_count != outputs)
        return oh_fail(err, OH_INVALID, "it needs %d outputs: sequence, parameters, initial states",
                       outputs);
    return check_positions(node, "outputs_with_grads", length_of(node, "alias_src"), err);
}
