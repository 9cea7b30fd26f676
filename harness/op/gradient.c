#include "harness/op/gradient.h"

#include <assert.h>
#include <stdlib.h>

static int fresh_blob_like(oh_grad *g, const char *suffix, int number) {
    const char *name = oh_arena_printf(&g->graph->arena, "%s_%s%d",
                                       oh_node_output_name(g->graph, g->node), suffix, number);
    return oh_graph_fresh_blob(g->graph, name);
}

int oh_grad_of_input(oh_grad *g, int input) {
    if (g->node->inputs[input] == OH_NO_BLOB) return OH_NO_BLOB;
    if (g->runtime != OH_CAFFE2 && !g->wanted[input]) return OH_NO_BLOB;
    if (g->input_grads[input] == OH_NO_BLOB) g->input_grads[input] = g->name_gradient(g, input);
    return g->input_grads[input];
}

int oh_grad_temp(oh_grad *g, int index) {
    assert(index < OH_GRAD_TEMPS);
    if (g->temps[index] == OH_NO_BLOB) g->temps[index] = fresh_blob_like(g, "grad_temp", index);
    return g->temps[index];
}

void oh_grad_pass(oh_grad *g, int input, int blob) {
    if (input < g->node->input_count && g->wanted[input]) g->input_grads[input] = blob;
}

static int saved_output(oh_grad *g, int index) {
    while (g->node->output_count <= index) oh_node_add_output(g->graph, g->node, OH_NO_BLOB);
    if (g->node->outputs[index] == OH_NO_BLOB)
        g->node->outputs[index] = fresh_blob_like(g, "saved", index);
    return g->node->outputs[index];
}

static int token_blob(oh_grad *g, char letter, int index) {
    switch (letter) {
    case 'I':
    case 'S': return g->node->inputs[index];
    case 'O': return saved_output(g, index);
    case 'G': return index < g->node->output_count ? g->output_grads[index] : OH_NO_BLOB;
    case 'D': return oh_grad_of_input(g, index);
    case 'T': return oh_grad_temp(g, index);
    default: assert(letter == '_'); return OH_NO_BLOB;
    }
}

/* Reads tokens up to ')' or the end; returns a bit for each that is a shape alone. */
static uint32_t read_tokens(oh_grad *g, const char *at, oh_blob_ids *blobs) {
    uint32_t shape_only = 0;
    for (at += strspn(at, " "); *at && *at != ')'; at += strspn(at, " ")) {
        const char letter = *at;
        const bool all = at[1] == '*', of_input = strchr("ISD", letter) != NULL;
        const int first = all || letter == '_' ? 0 : (int)strtol(at + 1, NULL, 10);
        int end = all ? g->node->output_count : first + 1;
        if (of_input && (all || end > g->node->input_count)) end = g->node->input_count;
        for (int index = first; index < end; index++) {
            if (letter == 'S' && blobs->count < 32) shape_only |= 1u << blobs->count;
            const int blob = token_blob(g, letter, index);
            *OH_PUSH(*blobs) = blob;
        }
        at += strcspn(at, " )");
    }
    return shape_only;
}

oh_node *oh_grad_add_node(oh_grad *g, const char *type, const int *inputs, int input_count,
                          const int *outputs, int output_count) {
    bool writes = false;
    for (int i = 0; i < output_count; i++) writes |= outputs[i] != OH_NO_BLOB;
    oh_node *node = oh_graph_add_node(g->graph, writes ? g->backward : NULL, type, inputs,
                                      input_count, outputs, output_count);
    node->opset = g->node->opset;
    node->gpu = g->node->gpu;
    node->name = g->node->name;
    node->flags = OH_NODE_BACKWARD;
    node->forward = g->node;
    return node;
}

oh_node *oh_grad_emit(oh_grad *g, const char *recipe) {
    const bool bare = *recipe == '!';
    const char *open = strchr(recipe, '('), *arrow = strstr(recipe, "->");
    assert(open && arrow);
    const char *type =
        oh_arena_copy(&g->graph->arena, recipe + bare, (size_t)(open - recipe - bare));
    oh_blob_ids inputs = {0}, outputs = {0};
    const uint32_t shape_only = read_tokens(g, open + 1, &inputs);
    read_tokens(g, arrow + 2, &outputs);
    oh_node *node =
        oh_grad_add_node(g, type, inputs.items, inputs.count, outputs.items, outputs.count);
    free(inputs.items);
    free(outputs.items);
    node->shape_only = shape_only;
    if (!bare) {
        node->args = g->node->args;
        node->arg_count = g->node->arg_count;
        node->engine = g->node->engine;
    }
    return node;
}

oh_node *oh_grad_emit_padded(oh_grad *g, const char *inputs, int count, const char *rest) {
    oh_text recipe = {0};
    oh_text_printf(&recipe, "%sGradient(%s ", g->node->op->name, inputs);
    for (int i = g->node->input_count; i < count; i++) oh_text_printf(&recipe, "_ ");
    oh_text_printf(&recipe, "%s", rest);
    oh_node *node = oh_grad_emit(g, oh_text_string(&recipe));
    oh_text_free(&recipe);
    return node;
}
