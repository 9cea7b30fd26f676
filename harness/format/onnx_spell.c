#include "harness/format/onnx_spell.h"

#include <stdlib.h>

#include "harness/base/text.h"
#include "harness/graph/args.h"

/* Before ReduceMean took its axes as an input, and after Shape learnt `start`. */
enum { SPELLING_OPSET = 17, FIRST_SCAN_WITHOUT_BATCH = 9 };

typedef struct {
    oh_graph *graph;
    oh_node *node;
    oh_nodes *list;
    oh_error *err;
} speller;

static int fresh(const speller *s, const char *role) {
    const char *name = oh_node_output_name(s->graph, s->node);
    return oh_graph_fresh_blob(s->graph,
                               oh_arena_printf(&s->graph->arena, "%.200s_%s", name, role));
}

/* It writes `output`, or else a new blob. */
static oh_node *add(const speller *s, const char *type, const int *inputs, int count, int output) {
    if (output == OH_NO_BLOB) output = fresh(s, type);
    oh_node *node = oh_graph_add_node(s->graph, s->list, type, inputs, count, &output, 1);
    node->name = s->node->name;
    node->opset = SPELLING_OPSET;
    return node;
}

static int apply(const speller *s, const char *type, const int *inputs, int count) {
    return add(s, type, inputs, count, OH_NO_BLOB)->outputs[0];
}

static oh_status spell_swiglu(const speller *s) {
    oh_node *gate = add(s, "Swish", s->node->inputs, 1, OH_NO_BLOB);
    oh_node_set_float(s->graph, gate, "alpha", oh_node_float(s->node, "alpha", 1));
    add(s, "Mul", OH_IDS(gate->outputs[0], s->node->inputs[1]), s->node->outputs[0]);
    return OH_OK;
}

static int mean_of(const speller *s, int blob) {
    oh_node *mean = add(s, "ReduceMean", &blob, 1, OH_NO_BLOB);
    oh_node_setf(s->graph, mean, "axes=[0,2,3]");
    if (oh_node_arg(s->node, "axes")) oh_node_set(s->graph, mean, *oh_node_arg(s->node, "axes"));
    return mean->outputs[0];
}

static oh_status spell_mean_variance(const speller *s) {
    const int x = s->node->inputs[0], mean = mean_of(s, x);
    const int centred = apply(s, "Sub", OH_IDS(x, mean));
    const int variance = mean_of(s, apply(s, "Mul", OH_IDS(centred, centred)));
    const int deviation = apply(s, "Sqrt", &variance, 1);
    oh_node *epsilon = add(s, "Constant", OH_NO_IDS, OH_NO_BLOB);
    oh_node_set_float(s->graph, epsilon, "value_float", 1e-9f);
    const int least = apply(s, "CastLike", OH_IDS(epsilon->outputs[0], x));
    const int divisor = apply(s, "Add", OH_IDS(deviation, least));
    add(s, "Div", OH_IDS(centred, divisor), s->node->outputs[0]);
    return OH_OK;
}

/* 0 where the list ends. */
static int64_t item_of(const oh_node *node, const char *name, int index) {
    const int64_t *items;
    return index < oh_node_ints(node, name, &items) ? items[index] : 0;
}

static oh_status check_scan(const speller *s, const oh_arg *body, int64_t scanned) {
    const oh_node *scan = s->node;
    const oh_node *inputs =
        body && body->type == OH_ARG_NET && body->net->count ? body->net->nodes[0] : NULL;
    if (scan->opset < FIRST_SCAN_WITHOUT_BATCH)
        return oh_fail(s->err, OH_UNSUPPORTED,
                       "Scan needs operator set 9 or newer; export it again");
    if (!inputs || !oh_equal(inputs->type, OH_BODY_INPUTS) ||
        inputs->output_count != scan->input_count || scanned < 1 || scanned > scan->input_count)
        return oh_fail(s->err, OH_INVALID,
                       "Scan needs num_scan_inputs, and a body with its inputs");
    for (int i = 0; i < oh_max(scan->input_count, scan->output_count); i++)
        if (item_of(scan, "scan_input_directions", i) || item_of(scan, "scan_output_axes", i) ||
            item_of(scan, "scan_output_directions", i))
            return oh_fail(
                s->err, OH_UNSUPPORTED,
                "a Scan that runs backwards, or stacks on a later axis, is not supported");
    return OH_OK;
}

/* A Loop, whose body begins by taking one slice of each scanned input. */
static oh_status spell_scan(const speller *s) {
    oh_graph *graph = s->graph;
    const oh_node *scan = s->node;
    const oh_arg *arg = oh_node_arg(scan, "body");
    const int64_t scanned = oh_node_int(scan, "num_scan_inputs", 0);
    OH_TRY(check_scan(s, arg, scanned));
    const int carried = scan->input_count - (int)scanned, *own = arg->net->nodes[0]->outputs;
    const int shape = apply(s, "Shape", &scan->inputs[carried], 1);
    oh_node *axis = add(s, "Constant", OH_NO_IDS, OH_NO_BLOB);
    oh_node_set_int(graph, axis, "value_int", item_of(scan, "scan_input_axes", 0));
    const int trips = apply(s, "Gather", OH_IDS(shape, axis->outputs[0]));
    oh_node *loop = add(s, "Loop", OH_IDS(trips, OH_NO_BLOB), scan->outputs[0]);
    loop->outputs = scan->outputs, loop->output_count = scan->output_count;

    oh_nodes nodes = {0};
    const speller inner = {.graph = graph, .node = s->node, .list = &nodes};
    const int trip = fresh(s, "trip"), goes_on = fresh(s, "goes_on");
    oh_node *inputs = add(&inner, OH_BODY_INPUTS, OH_NO_IDS, trip);
    oh_node_add_output(graph, inputs, goes_on);
    for (int i = 0; i < carried; i++) {
        oh_node_add_input(graph, loop, scan->inputs[i]);
        oh_node_add_output(graph, inputs, own[i]);
    }
    for (int i = carried; i < scan->input_count; i++)
        oh_node_set_int(graph, add(&inner, "Gather", OH_IDS(scan->inputs[i], trip), own[i]), "axis",
                        item_of(scan, "scan_input_axes", i - carried));
    for (int i = 1; i < arg->net->count; i++) *OH_PUSH(nodes) = arg->net->nodes[i];
    oh_subnet *body = oh_arena_alloc(&graph->arena, 1, sizeof *body);
    body->nodes = oh_arena_copy(&graph->arena, nodes.items, nodes.count * sizeof *nodes.items);
    body->count = nodes.count;
    free(nodes.items);
    body->output_count = arg->net->output_count + 1;
    body->outputs = oh_arena_alloc(&graph->arena, (size_t)body->output_count, sizeof(int));
    for (int i = 0; i < body->output_count; i++)
        body->outputs[i] = i ? arg->net->outputs[i - 1] : goes_on;
    oh_node_set(graph, loop, (oh_arg){.name = "body", .type = OH_ARG_NET, .net = body});
    return OH_OK;
}

static const struct {
    const char *type, *args;
    int inputs; /* 0: any number, and any number of outputs */
    oh_status (*spell)(const speller *s);
} spellings[] = {
    {.type = "SwiGLU", .args = "alpha", .inputs = 2, .spell = spell_swiglu},
    {.type = "MeanVarianceNormalization",
     .args = "axes",
     .inputs = 1,
     .spell = spell_mean_variance},
    {.type = "Scan",
     .args = "body directions num_scan_inputs scan_input_axes scan_input_directions "
             "scan_output_axes scan_output_directions",
     .spell = spell_scan},
};

oh_status oh_onnx_spell_out(oh_import *im, oh_node *node, oh_nodes *list) {
    for (int i = 0; i < OH_COUNT(spellings); i++) {
        if (!oh_equal(node->type, spellings[i].type)) continue;
        const int inputs = spellings[i].inputs;
        if (!node->output_count ||
            (inputs && (node->input_count != inputs || node->output_count > 1)))
            return oh_fail(im->err, OH_INVALID, "%s has the wrong number of inputs or outputs",
                           node->type);
        for (int a = 0; a < node->arg_count; a++)
            if (!oh_has_word(spellings[i].args, node->args[a].name))
                return oh_fail(im->err, OH_INVALID, "%s takes no attribute '%.100s'", node->type,
                               node->args[a].name);
        return spellings[i].spell(
            &(speller){.graph = im->graph, .node = node, .list = list, .err = im->err});
    }
    *OH_PUSH(*list) = node;
    return OH_OK;
}
