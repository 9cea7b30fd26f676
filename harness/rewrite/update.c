/* The optimizer's step. The rates only keep a real run's stand-in training stable. */
#include <stdlib.h>

#include "harness/graph/edit.h"
#include "harness/rewrite/rewrite.h"

#define RATE 0.001f
#define DECAY 0.0001f

oh_map oh_written_by_init(const oh_graph *graph) {
    oh_map written = {0};
    for (int at = 0; at < graph->init.count; at++)
        for (int i = 0; i < graph->init.items[at]->output_count; i++)
            oh_map_put(&written, oh_graph_name(graph, graph->init.items[at]->outputs[i]), at);
    return written;
}

int oh_add_state(oh_graph *graph, const oh_map *written, const char *name, int like, float value,
                 int gpu) {
    if (oh_map_get(written, name) >= 0) return oh_graph_find(graph, name);
    const int blob = oh_graph_fresh_blob(graph, name);
    oh_node *fill = oh_graph_add_node(graph, &graph->init, "ConstantFill", &like,
                                      like != OH_NO_BLOB, OH_IDS(blob));
    fill->opset = OH_CAFFE2_OPSET;
    fill->gpu = gpu;
    oh_node_set_float(graph, fill, "value", value);
    if (like == OH_NO_BLOB) oh_node_setf(graph, fill, "shape=[1]");
    return blob;
}

typedef struct {
    oh_graph *graph;
    oh_update_rules rules;
    oh_map written;
    int rate[OH_MAX_GPUS + 1], one[OH_MAX_GPUS + 1]; /* the host's first; 0: not made yet */
    int counter;
} updater;

static oh_node *add_step(updater *u, const char *type, int gpu, const int *inputs, int input_count,
                         const int *outputs, int output_count) {
    oh_node *node = oh_graph_add_node(u->graph, &u->graph->nodes, type, inputs, input_count,
                                      outputs, output_count);
    node->opset = OH_CAFFE2_OPSET;
    node->gpu = gpu;
    node->flags = OH_NODE_UPDATE;
    node->name = "/optimizer/";
    return node;
}

static int state_of(updater *u, const oh_trained *t, const char *suffix) {
    oh_graph *graph = u->graph;
    const char *name =
        oh_arena_printf(&graph->arena, "%s%s", oh_graph_name(graph, t->parameter), suffix);
    if (oh_runtimes[u->rules.runtime].is_eager && oh_map_get(&u->written, name) < 0)
        return oh_graph_fresh_blob(graph, name); /* PyTorch makes it in the first step */
    return oh_add_state(graph, &u->written, name, t->parameter, 0, t->gpu);
}

static void add_caffe2_step(updater *u, const oh_trained *t) {
    const oh_optimizer optimizer = u->rules.optimizer;
    const int place = t->gpu - OH_HOST, w = t->parameter, g = t->gradient;
    if (!u->rate[place]) {
        const oh_map none = {0};
        u->rate[place] = oh_add_state(u->graph, &none, "rate", OH_NO_BLOB,
                                      optimizer == OH_MOMENTUM ? RATE : -RATE, t->gpu);
        if (optimizer == OH_SGD)
            u->one[place] = oh_add_state(u->graph, &none, "one", OH_NO_BLOB, 1, t->gpu);
    }
    const int rate = u->rate[place];
    if (optimizer == OH_SGD) {
        add_step(u, "WeightedSum", t->gpu, OH_IDS(w, u->one[place], g, rate), OH_IDS(w));
    } else if (optimizer == OH_MOMENTUM) {
        const int m = state_of(u, t, "_momentum");
        oh_node_setf(
            u->graph,
            add_step(u, "MomentumSGDUpdate", t->gpu, OH_IDS(g, m, rate, w), OH_IDS(g, m, w)),
            "momentum=0.9");
    } else {
        const int m = state_of(u, t, "_first_moment"), v = state_of(u, t, "_second_moment");
        add_step(u, "Adam", t->gpu, OH_IDS(w, m, v, g, rate, u->counter), OH_IDS(w, m, v));
    }
}

static void add_torch_sgd(updater *u, const oh_trained *t, oh_blob_ids *temporaries) {
    oh_node *node =
        add_step(u, "TorchSGD", t->gpu, OH_IDS(t->parameter, t->gradient), OH_IDS(t->parameter));
    oh_node_set_float(u->graph, node, "lr", RATE);
    if (u->rules.optimizer == OH_SGD) return;
    const int buffer = state_of(u, t, "_momentum");
    oh_node_setf(u->graph, node, "momentum=0.9");
    oh_node_add_output(u->graph, node, buffer);
    if (u->rules.forgets_state)
        *OH_PUSH(*temporaries) = buffer;
    else
        oh_node_add_input(u->graph, node, buffer);
}

/* The foreach kernels make every denominator before they move any parameter. */
static void add_torch_adam(updater *u, const oh_trained_list *trained, oh_blob_ids *temporaries) {
    const int first = u->graph->nodes.count;
    for (int i = 0; i < trained->count; i++) {
        const oh_trained *t = &trained->items[i];
        const int m = state_of(u, t, "_first_moment"), v = state_of(u, t, "_second_moment");
        const int denominator = state_of(u, t, "_denominator");
        add_step(u, "TorchAdamMoments", t->gpu, OH_IDS(t->gradient, m, v, u->counter),
                 OH_IDS(m, v, denominator));
        *OH_PUSH(*temporaries) = denominator;
    }
    for (int i = 0; i < trained->count; i++) {
        const int *made = u->graph->nodes.items[first + i]->outputs,
                  w = trained->items[i].parameter;
        oh_node *node = add_step(u, "TorchAdamStep", trained->items[i].gpu,
                                 OH_IDS(w, made[0], made[2]), OH_IDS(w));
        oh_node_set_float(u->graph, node, "lr", RATE);
    }
}

static void prepend_zero_grad(updater *u, const oh_trained_list *trained) {
    oh_graph *graph = u->graph;
    oh_node *node =
        add_step(u, "ZeroGrad", trained->items[0].gpu, NULL, trained->count, NULL, trained->count);
    for (int i = 0; i < trained->count; i++)
        node->inputs[i] = node->outputs[i] = trained->items[i].gradient;
    node->flags = OH_NODE_CYCLE_START;
    if (oh_runtimes[u->rules.runtime].zero_grad_frees && !u->rules.keeps_gradients)
        oh_node_setf(graph, node, "set_to_none=1");
    oh_edit edit = {.list = &graph->nodes};
    oh_edit_remove(&edit, graph->nodes.count - 1);
    oh_edit_insert_before(&edit, 0, node);
    oh_edit_apply(&edit);
}

/* Gives the same parameters with decayed gradients. The foreach kernels make a copy of every
 * gradient before they move any parameter; others decay in place. Free `items`. */
static oh_trained_list add_decay(updater *u, const oh_trained_list *trained,
                                 oh_blob_ids *temporaries) {
    oh_trained_list decayed = {0};
    for (int i = 0; i < trained->count; i++) {
        const oh_trained *t = &trained->items[i];
        oh_trained *result = OH_PUSH(decayed);
        *result = *t;
        if (!u->rules.decays) continue;
        if (oh_runtimes[u->rules.runtime].copies_gradients_for_decay)
            result->gradient = *OH_PUSH(*temporaries) = state_of(u, t, "_decayed_grad");
        oh_node *node = add_step(u, "WeightDecay", t->gpu, OH_IDS(t->gradient, t->parameter),
                                 OH_IDS(result->gradient));
        oh_node_set_float(u->graph, node, "weight_decay", DECAY);
    }
    return decayed;
}

void oh_add_update(oh_graph *graph, const oh_trained_list *trained, oh_update_rules rules) {
    updater u = {.graph = graph, .rules = rules, .written = oh_written_by_init(graph)};
    oh_blob_ids temporaries = {0};
    const bool torch = oh_runtimes[rules.runtime].is_eager;
    if (rules.optimizer == OH_ADAM) {
        u.counter = oh_graph_fresh_blob(graph, "optimizer_steps");
        add_step(&u, "Iter", OH_HOST, OH_IDS(u.counter), OH_IDS(u.counter));
    }
    const oh_trained_list stepped = add_decay(&u, trained, &temporaries);
    if (torch && rules.optimizer == OH_ADAM) add_torch_adam(&u, &stepped, &temporaries);
    for (int i = 0; i < trained->count; i++) {
        if (!torch)
            add_caffe2_step(&u, &stepped.items[i]);
        else if (rules.optimizer != OH_ADAM)
            add_torch_sgd(&u, &stepped.items[i], &temporaries);
    }
    oh_node *last = graph->nodes.items[graph->nodes.count - 1];
    last->holds = oh_arena_copy(&graph->arena, temporaries.items, temporaries.count * sizeof(int));
    last->hold_count = temporaries.count;
    if (torch || rules.accumulates) prepend_zero_grad(&u, trained);
    free(stepped.items);
    free(temporaries.items);
    oh_map_free(&u.written);
}
