#include "harness/shrink/measure.h"

#include <stdlib.h>

#include "harness/memory/driver.h"
#include "harness/op/registry.h"

/* Only what every Caffe2 since 2017 allows, on CPUs and GPUs. Our own operators allow more. */
static int in_place_input(const oh_call *c) {
    static const char on_first[] = "Relu LeakyRelu Elu Sigmoid Tanh Clip Scale AffineChannel Sum "
                                   "Add Sub Mul Reshape Squeeze ExpandDims StopGradient";
    static const char on_second[] =
        "ReluGradient LeakyReluGradient EluGradient SigmoidGradient TanhGradient";
    const char *type = c->node->type;
    int input = oh_has_word(on_first, type) ? 0 : oh_has_word(on_second, type) ? 1 : -1;
    /* The older of its two forms takes the scale first, and Caffe2's own the gradient. */
    if (oh_equal(type, "AffineChannelGradient") && c->in_count == 2 && c->out_count == 1)
        input = c->in[0].shape.rank == 1;
    if (input < 0 || input >= c->in_count || !c->node->op) return -1;
    const bool alike = c->in[input].dtype == c->out[0].dtype &&
                       oh_tensor_count(&c->in[input]) == oh_tensor_count(&c->out[0]);
    return alike && oh_op_allows_in_place(c->node->op, input, 0) ? input : -1;
}

static double multiply_adds(const oh_call *c) {
    const char *type = c->node->type;
    const oh_tensor *x = &c->in[0], *y = &c->out[0];
    const oh_shape *filters = &c->in[oh_equal(type, "DeformConv") && !oh_is_onnx(c) ? 2 : 1].shape;
    const double filter = (double)oh_shape_span(filters, 1, filters->rank);
    if (oh_has_word("Conv Conv1D Conv2D Conv3D DeformConv", type))
        return (double)oh_tensor_count(y) * filter;
    if (oh_equal(type, "ConvTranspose")) return (double)oh_tensor_count(x) * filter;
    if (oh_has_word("FC FCTransposed MatMul BatchMatMul Gemm Linear", type) && y->shape.rank)
        return (double)oh_tensor_count(x) * (double)y->shape.dim[y->shape.rank - 1];
    return (double)oh_tensor_count(y);
}

static void watch(const oh_call *c, void *context) {
    oh_measures *measures = context;
    oh_measure *measure = &measures->by_id[c->node->id];
    *measure = (oh_measure){
        .planned = true,
        .in_place_input = in_place_input(c),
        .multiply_adds = multiply_adds(c),
        .output_bytes = oh_arena_alloc(&measures->arena, (size_t)c->out_count, sizeof(int64_t))};
    for (int i = 0; i < c->scratch_count; i++)
        if (c->scratch[i].role != OH_SCRATCH_SHARED_COLUMNS)
            measure->scratch_bytes = oh_size_add(measure->scratch_bytes, c->scratch[i].bytes);
    for (int i = 0; i < c->out_count; i++) {
        const oh_output_plan *plan = &c->out_plan[i];
        bool in_place = false;
        for (int j = 0; j < c->in_count && plan->origin == OH_VIEW_OF; j++)
            in_place |= c->node->inputs[j] == c->node->outputs[i];
        measure->shares |= plan->origin == OH_VIEW_OF && !in_place;
        measure->frees |= plan->origin == OH_FREED;
        if (plan->on_host) continue;
        measure->output_bytes[i] = oh_driver_rounded(oh_tensor_bytes(&c->out[i]),
                                                     c->env->compute_capability < OH_FIRST_PASCAL);
    }
}

oh_status oh_measure_net(const oh_workload *workload, const oh_settings *settings,
                         oh_measures *measures, oh_error *err) {
    const oh_graph *graph = workload->graph;
    *measures = (oh_measures){.by_id = oh_alloc((size_t)graph->node_count, sizeof(oh_measure))};
    oh_settings once = oh_unlimited(settings);
    once.iterations = 1;
    once.pool = OH_POOL_NONE;
    once.scale_low = once.scale_high;
    once.watch = watch;
    once.watch_context = measures;
    oh_trace trace;
    const oh_status status = oh_run(workload, &once, &trace, err);
    oh_trace_free(&trace);
    for (int at = 0; at < graph->nodes.count; at++)
        if (oh_is_forward(graph->nodes.items[at]))
            measures->forward_multiply_adds +=
                measures->by_id[graph->nodes.items[at]->id].multiply_adds;
    return status;
}

void oh_measures_free(oh_measures *measures) {
    oh_arena_free(&measures->arena);
    free(measures->by_id);
}

oh_status oh_run_changed(const oh_workload *workload, oh_graph *graph, const oh_settings *settings,
                         oh_trace *trace, oh_error *err) {
    oh_workload changed = *workload;
    changed.graph = graph;
    const oh_feed **given = NULL;
    if (workload->given) {
        changed.given = given = oh_alloc((size_t)graph->blobs.count, sizeof *given);
        memcpy(given, workload->given, workload->graph->blobs.count * sizeof *given);
    }
    const oh_settings plain = oh_unlimited(settings);
    const oh_status status = oh_run(&changed, &plain, trace, err);
    free(given);
    return status;
}
