/* Makes a test of a folder that Caffe2 or the ONNX project wrote. */
#include <stdio.h>
#include <stdlib.h>

#include "harness/check/check.h"

typedef struct {
    oh_test *test;
    const char *folder;
    oh_named_tensors inputs, outputs;
    oh_error *err;
} loader;

static bool has_file(const char *folder, const char *name) {
    char path[4200];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return oh_file_exists(path);
}

bool oh_is_test_folder(const char *folder) {
    return (has_file(folder, "net.pb") && has_file(folder, "outputs.pb")) ||
           (has_file(folder, "model.onnx") && has_file(folder, "test_data_set_0/output_0.pb"));
}

static oh_status open_file(loader *l, const char *name, const oh_file **file) {
    oh_files *files = &l->test->files;
    return oh_files_get(files, oh_arena_printf(&files->arena, "%s/%s", l->folder, name), file,
                        l->err);
}

static oh_status read_caffe2(loader *l) {
    oh_graph *graph = l->test->graph;
    const oh_file *file;
    OH_TRY(open_file(l, "net.pb", &file));
    OH_TRY(oh_netdef_read(graph, file, NULL, false, NULL, NULL, l->err));
    if (has_file(l->folder, "init_net.pb")) {
        OH_TRY(open_file(l, "init_net.pb", &file));
        OH_TRY(oh_netdef_read(graph, file, NULL, true, NULL, NULL, l->err));
    }
    if (has_file(l->folder, "inputs.pb")) {
        OH_TRY(open_file(l, "inputs.pb", &file));
        OH_TRY(oh_caffe2_tensors_read(graph, file, &l->inputs, l->err));
    }
    for (int i = 0; i < l->inputs.count; i++) {
        if (!*l->inputs.items[i].name)
            return oh_fail(l->err, OH_INVALID, "input %d has no name", i);
        oh_graph_add_feed(graph, oh_graph_blob(graph, l->inputs.items[i].name))->value =
            l->inputs.items[i].value;
    }
    OH_TRY(open_file(l, "outputs.pb", &file));
    return oh_caffe2_tensors_read(graph, file, &l->outputs, l->err);
}

static oh_status read_onnx_tensor(loader *l, const char *kind, oh_named_tensors *tensors) {
    const oh_file *file;
    OH_TRY(open_file(
        l,
        oh_arena_printf(&l->test->graph->arena, "test_data_set_0/%s_%d.pb", kind, tensors->count),
        &file));
    return oh_onnx_tensor_read(l->test->graph, file, tensors, l->err);
}

static oh_status read_onnx(loader *l) {
    oh_graph *graph = l->test->graph;
    const oh_file *file;
    OH_TRY(open_file(l, "model.onnx", &file));
    OH_TRY(
        oh_onnx_read(graph, file, oh_arena_printf(&graph->arena, "%s/", l->folder), NULL, l->err));
    for (int i = 0; i < graph->feeds.count; i++) {
        if (graph->feeds.items[i].is_weight) continue;
        if (!graph->feeds.items[i].value.dtype)
            return oh_fail(l->err, OH_UNSUPPORTED, "an input that is no tensor is not supported");
        OH_TRY(read_onnx_tensor(l, "input", &l->inputs));
        oh_constant *value = &graph->feeds.items[i].value;
        const oh_dtype declared = value->dtype;
        *value = l->inputs.items[l->inputs.count - 1].value;
        if (declared == OH_BF16 && value->dtype == OH_U16) value->dtype = OH_BF16;
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        OH_TRY(read_onnx_tensor(l, "output", &l->outputs));
        l->outputs.items[i].name = oh_graph_name(graph, graph->outputs.items[i]);
    }
    return OH_OK;
}

/* "loss_step2" is `loss` after the second iteration; other outputs are as after the last. */
static oh_status expect_outputs(loader *l) {
    oh_test *test = l->test;
    oh_arena *arena = &test->graph->arena;
    for (int i = 0; i < l->outputs.count; i++) {
        const oh_constant *value = &l->outputs.items[i].value;
        oh_expected *expected = OH_PUSH(test->expected);
        *expected = (oh_expected){l->outputs.items[i].name, {value->dtype, value->shape}, -1};
        const int64_t bytes = oh_tensor_bytes(&expected->tensor);
        if (oh_min(bytes, oh_tensor_count(&expected->tensor)) > value->length)
            return oh_fail(l->err, OH_INVALID, "the expected %s lacks its values", expected->name);
        expected->tensor.data = oh_arena_alloc(arena, (size_t)bytes + 1, 1);
        OH_TRY(oh_constant_read(value, expected->tensor.data, l->err));
        const char *step = strstr(expected->name, "_step");
        const long number = step ? strtol(step + strlen("_step"), NULL, 10) : 0;
        if (number < 1 || number > 1000 || oh_graph_find(test->graph, expected->name) != OH_NO_BLOB)
            continue;
        expected->name = oh_arena_copy(arena, expected->name, (size_t)(step - expected->name));
        expected->iteration = (int)number - 1;
        test->iterations = (int)oh_max(test->iterations, number);
    }
    for (int i = 0; i < test->expected.count; i++)
        if (test->expected.items[i].iteration < 0)
            test->expected.items[i].iteration = test->iterations - 1;
    return OH_OK;
}

static bool drops_some(const oh_graph *graph, const oh_node *dropout) {
    if (dropout->opset == OH_CAFFE2_OPSET)
        return !oh_node_int(dropout, "is_test", 0) && oh_node_float(dropout, "ratio", 0.5f) > 0;
    const oh_feed *ratio =
        dropout->input_count == 3 ? oh_graph_feed(graph, dropout->inputs[1]) : NULL;
    return ratio && ratio->value.length >= 4 && memcmp(ratio->value.bytes, "\0\0\0", 4) != 0;
}

/* No generator of ours gives the reference's numbers, so only shapes can be compared. */
static bool draws_at_random(const oh_test *test) {
    const oh_graph *graph = test->graph;
    for (int at = 0; at < graph->nodes.count; at++) {
        const oh_node *node = graph->nodes.items[at];
        if (oh_equal(node->type, "Dropout")
                ? drops_some(graph, node)
                : (oh_registry_find(test->registry, node->type, node->opset)->flags &
                   OH_OP_RANDOM) != 0)
            return true;
    }
    return false;
}

static oh_status refuse_unknown(oh_node *node, void *context) {
    const loader *l = context;
    if (oh_registry_find(l->test->registry, node->type, node->opset)) return OH_OK;
    return oh_fail(l->err, OH_UNSUPPORTED, "operator %s is not supported", node->type);
}

oh_status oh_test_from_folder(oh_test *test, const oh_registry *registry, const char *folder,
                              oh_error *err) {
    *test = (oh_test){.graph = oh_graph_new(), .registry = registry, .iterations = 1};
    loader l = {test, folder, .err = err};
    const bool onnx = test->from_onnx = !has_file(folder, "net.pb");
    oh_status status = onnx ? read_onnx(&l) : read_caffe2(&l);
    if (oh_nodes_visit(test->graph->nodes.items, test->graph->nodes.count, refuse_unknown, &l) !=
        OH_OK)
        status = OH_UNSUPPORTED;
    if (status == OH_OK) status = expect_outputs(&l);
    for (int i = 0; status == OH_OK && draws_at_random(test) && i < test->expected.count; i++)
        test->expected.items[i].tensor.data = NULL;
    free(l.inputs.items);
    free(l.outputs.items);
    return status;
}
