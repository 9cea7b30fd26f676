#include <stdlib.h>

#include "nets/load.h"
#include "nets/single/single.h"

static bool recognises(const oh_opening *opening) {
    return !opening->exists && oh_starts_with(opening->name, OH_SINGLE_OPERATOR);
}

/* The last --input of that name; NULL if there is none. */
static const char *given_shape(const oh_request *request, const char *name) {
    for (int i = request->inputs.count - 1; i >= 0; i--) {
        const char *word = request->inputs.items[i];
        if (oh_starts_with(word, name) && word[strlen(name)] == '=') return word + strlen(name) + 1;
    }
    return NULL;
}

static oh_status add_given_inputs(oh_single *s, oh_error *err) {
    oh_graph *graph = s->job->graph;
    for (int index = 0;; index++) {
        const char *name = index ? oh_arena_printf(&graph->arena, "X%d", index) : "X";
        const char *text = given_shape(s->job->source.request, name);
        if (!text)
            return index ? OH_OK
                         : oh_fail(err, OH_INVALID,
                                   "give its first input's shape, as --input 2x64x56x56");
        oh_feed *feed = oh_graph_add_feed(graph, oh_graph_blob(graph, name));
        OH_TRY(oh_shape_parse(text, &feed->value.shape, &feed->value.dtype, err));
        if (!feed->value.dtype) feed->value.dtype = index ? s->dtype : OH_F32;
        if (!index) s->shape = feed->value.shape, s->dtype = feed->value.dtype;
        oh_node_add_input(graph, s->node, feed->blob);
    }
}

static oh_status set_out_channels(oh_single *s, const char *value, oh_error *err) {
    char *end;
    s->out_channels = strtoll(value, &end, 10);
    if (!*end && s->out_channels > 0 && s->out_channels <= OH_SIZE_LIMIT) return OH_OK;
    return oh_fail(err, OH_INVALID, "--arg dim_out=%s: it must be a whole number, at least 1",
                   value);
}

static oh_status add_argument(oh_single *s, const char *word, oh_error *err) {
    oh_graph *graph = s->job->graph;
    const size_t length = strcspn(word, "=");
    if (!length || !word[length] || !word[length + 1])
        return oh_fail(err, OH_INVALID,
                       "--arg %s: write it as NAME=VALUE, as kernel=3 or pads=1,1,1,1", word);
    const char *name = oh_arena_copy(&graph->arena, word, length);
    oh_text value = {0};
    for (const char *at = word + length + 1; *at; at++)
        if (!strchr(" []()", *at)) oh_text_putc(&value, *at);
    const char *plain = oh_arena_string(&graph->arena, oh_text_string(&value));
    oh_text_free(&value);
    if (oh_has_word("dim_out num_output out_channels", name) &&
        oh_single_takes_dim_out(s->node->type))
        return set_out_channels(s, plain, err);
    const bool is_list = strchr(plain, ',') || strpbrk(word + length, "[(");
    if (!is_list && oh_single_set_on_each_axis(s, name, plain)) return OH_OK;
    oh_node_setf(graph, s->node, is_list ? "%s=[%s]" : "%s=%s", name, plain);
    return OH_OK;
}

/* From a gradient of ones to that of every float input, as in the middle of a net. */
static oh_status add_backward(oh_single *s, oh_runtime runtime, oh_error *err) {
    oh_graph *graph = s->job->graph;
    OH_TRY(oh_job_bind(s->job, err));
    oh_assign_roles(graph);
    for (int i = 0; i < graph->feeds.count; i++)
        if (oh_dtype_is_float(graph->feeds.items[i].value.dtype) &&
            oh_starts_with(oh_graph_name(graph, graph->feeds.items[i].blob), "X"))
            graph->blobs.items[graph->feeds.items[i].blob].kind = OH_KIND_PARAMETER;
    const oh_blob_ids outputs = {&s->node->outputs[s->op->loss_output], 1};
    oh_trained_list trained = {0};
    oh_status status =
        oh_add_backward(graph, &outputs, (oh_backward_rules){runtime}, &trained, err);
    if (status == OH_OK && !trained.count)
        status = oh_fail(err, OH_INVALID, "it has no gradient; leave out --train");
    free(trained.items);
    return status;
}

static oh_status build(oh_job *job, const char *type, oh_error *err) {
    const oh_request *request = job->source.request;
    const oh_registry *registry = &job->source.context->registry;
    oh_graph *graph = job->graph;
    const bool wants_torch = oh_runtimes[request->runtime].is_eager;
    const oh_op *op =
        oh_registry_find_either(registry, type, wants_torch ? OH_NEWEST_OPSET : OH_CAFFE2_OPSET);
    if (!op) return oh_registry_refuse(registry, type, err);
    const bool is_onnx =
        (op->dialects & OH_IN_ONNX) && (wants_torch || !(op->dialects & OH_IN_CAFFE2));
    graph->opset = is_onnx ? OH_NEWEST_OPSET : OH_CAFFE2_OPSET;
    graph->name = op->name;
    const int output = *OH_PUSH(graph->outputs) = oh_graph_blob(graph, "Y");
    oh_single s = {.job = job,
                   .op = op,
                   .node =
                       oh_graph_add_node(graph, &graph->nodes, op->name, OH_NO_IDS, OH_IDS(output)),
                   .trains = request->train};
    OH_TRY(add_given_inputs(&s, err));
    for (int i = 0; i < request->arguments.count; i++)
        OH_TRY(add_argument(&s, request->arguments.items[i], err));
    OH_TRY(oh_single_complete(&s, err));
    const oh_runtime runtime = oh_request_gives(request, "--runtime") ? request->runtime
                               : is_onnx                              ? OH_PYTORCH
                                                                      : OH_CAFFE2;
    return s.trains ? add_backward(&s, runtime, err) : OH_OK;
}

static oh_status open_operator(const oh_opening *opening, oh_source **source, oh_error *err) {
    oh_job *job = oh_job_new(opening);
    *source = &job->source;
    job->source.name += strlen(OH_SINGLE_OPERATOR);
    job->is_bundled = true;
    const oh_status status = build(job, job->source.name, err);
    return status == OH_OK ? oh_finish_loading(job, err)
                           : oh_wrap(err, status, "%s", job->source.name);
}

const oh_frontend oh_single_frontend = {.recognises = recognises, .open = open_operator};
