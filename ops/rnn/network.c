/* Caffe2's RecurrentNetwork. It has no plan: the runner executes its step net. */
#include <stdlib.h>

#include "harness/graph/recurrence.h"
#include "ops/tensor/common.h"

static void add_gradients(oh_grad *g, const char *list, oh_blob_ids *outputs) {
    const int64_t *inputs;
    const int count = oh_node_ints(g->node, list, &inputs);
    for (int i = 0; i < count; i++) *OH_PUSH(*outputs) = oh_grad_of_input(g, (int)inputs[i]);
}

static oh_status derive_network(oh_grad *g) {
    const oh_node *node = g->node;
    if (!oh_step_net(node, OH_BACKWARD_STEP))
        return oh_fail(g->err, OH_INVALID,
                       "it has no backward_step_net; build the net without forward_only");
    OH_TRY(oh_check_recurrence(node, g->err));
    oh_blob_ids inputs = {0}, outputs = {0};
    int64_t *reached = oh_arena_alloc(&g->graph->arena, node->output_count, sizeof *reached);
    for (int i = 0; i < node->output_count - 1; i++) {
        if (g->output_grads[i] == OH_NO_BLOB) continue;
        reached[inputs.count] = i;
        *OH_PUSH(inputs) = g->output_grads[i];
    }
    const int reached_count = inputs.count;
    for (int i = 0; i < node->input_count; i++) *OH_PUSH(inputs) = node->inputs[i];
    for (int i = 0; i < node->output_count; i++) *OH_PUSH(inputs) = node->outputs[i];
    /* The step net writes the sequence's gradient, whether or not it is wanted. */
    const int of_sequence = oh_grad_of_input(g, 0);
    *OH_PUSH(outputs) = of_sequence == OH_NO_BLOB ? oh_grad_temp(g, 0) : of_sequence;
    add_gradients(g, "param", &outputs);
    add_gradients(g, "initial_recurrent_state_ids", &outputs);
    oh_node *gradient = oh_grad_add_node(g, "RecurrentNetworkGradient", inputs.items, inputs.count,
                                         outputs.items, outputs.count);
    free(inputs.items);
    free(outputs.items);
    for (int i = 0; i < node->arg_count; i++) oh_node_set(g->graph, gradient, node->args[i]);
    oh_node_set_ints(g->graph, gradient, "outputs_with_grads", reached, reached_count);
    return OH_OK;
}

#define ARGUMENTS                                                                                  \
    "step_net backward_step_net timestep recurrent_states initial_recurrent_state_ids alias_src "  \
    "alias_dst alias_offset link_internal link_external link_offset link_window "                  \
    "backward_link_internal backward_link_external backward_link_offset param param_grads "        \
    "outputs_with_grads recompute_blobs_on_backward enable_rnn_executor rnn_executor_debug "       \
    "rnn_executor.num_threads rnn_executor.max_cuda_streams " OH_RENAMES

const oh_op oh_op_recurrent_network = {
    .name = "RecurrentNetwork",
    .doc = "Runs a step net once for each item of a sequence: any of Caffe2's RNN cells.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(1, OH_MANY),
    OH_OUTPUTS(2, OH_MANY),
    .args = ARGUMENTS,
    .derive = derive_network,
};

const oh_op oh_op_recurrent_network_gradient = {
    .name = "RecurrentNetworkGradient",
    .doc = "Runs the backward step net from the last item to the first.",
    .dialects = OH_IN_CAFFE2,
    OH_INPUTS(2, OH_MANY),
    OH_OUTPUTS(1, OH_MANY),
    .args = ARGUMENTS,
};
