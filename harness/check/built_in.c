/* Makes a test of an operator's own case: see oh_case. */
#include <stdlib.h>

#include "harness/check/check.h"
#include "harness/op/narrow.h"
#include "harness/op/random.h"

enum { DRAWS = 4 }; /* of each case that has variables */

typedef struct {
    oh_graph *graph;
    int64_t variables[26];
    uint64_t seed;
    oh_error *err;
} maker;

static void draw_variables(maker *m, const char *at) {
    for (char *end; at && *at; at = end + strspn(end, " ")) {
        const int64_t low = strtoll(at + 2, &end, 10), high = strtoll(end + 2, &end, 10);
        m->variables[*at - 'a'] = low + oh_random_below(m->seed, *at, high - low + 1);
    }
}

static char *substitute(maker *m, const char *text) {
    oh_text filled = {0};
    for (; *text; text++) {
        if (*text == '$')
            oh_text_printf(&filled, "%" PRId64, m->variables[*++text - 'a']);
        else
            oh_text_putc(&filled, *text);
    }
    char *copy = oh_arena_string(&m->graph->arena, oh_text_string(&filled));
    oh_text_free(&filled);
    return copy;
}

static oh_status read_values(maker *m, const char *at, oh_tensor *tensor) {
    for (int64_t i = 0; i < oh_tensor_count(tensor); i++) {
        char *end;
        if (oh_dtype_is_float(tensor->dtype) || oh_dtype_is_narrow(tensor->dtype))
            oh_store_any(tensor->data, tensor->dtype, i, strtod(at, &end), true);
        else
            oh_store_int(tensor->data, tensor->dtype, i, strtoll(at, &end, 10));
        if (end == at) return oh_fail(m->err, OH_INVALID, "the case lists too few values");
        at = end;
    }
    return at[strspn(at, " ")] ? oh_fail(m->err, OH_INVALID, "the case lists too many values")
                               : OH_OK;
}

static void draw_values(maker *m, const char *range, oh_tensor *tensor) {
    const bool real = oh_dtype_is_float(tensor->dtype);
    char *end;
    const double low = range  ? strtod(range, &end)
                       : real ? -1
                              : 0,
                 high = range ? strtod(end, NULL) : 1;
    const uint64_t seed = oh_random_bits(m->seed, m->graph->blobs.count);
    for (int64_t i = 0; i < oh_tensor_count(tensor); i++)
        oh_store_any(tensor->data, tensor->dtype, i,
                     low + (real ? (high - low) * oh_random_uniform(seed, i)
                                 : (double)oh_random_below(seed, i, (int64_t)(high - low) + 1)),
                     true);
}

static oh_status read_tensor(maker *m, const char *spec, bool is_input, oh_tensor *tensor) {
    char *text = substitute(m, spec);
    const size_t length = strcspn(text, "=~");
    const char mark = text[length], *rest = mark ? text + length + 1 : NULL;
    text[length - (length && text[length - 1] == ' ')] = 0;
    *tensor = (oh_tensor){0};
    OH_TRY(oh_shape_parse(text, &tensor->shape, &tensor->dtype, m->err));
    if (!tensor->dtype) tensor->dtype = OH_F32;
    if (mark != '=' && !is_input) return OH_OK;
    if (oh_tensor_bytes(tensor) > 64 * OH_MIB) return OH_OK; /* only ever planned */
    tensor->data = oh_arena_alloc(&m->graph->arena, (size_t)oh_tensor_bytes(tensor) + 1, 1);
    if (mark == '=') return read_values(m, rest, tensor);
    draw_values(m, rest, tensor);
    return OH_OK;
}

/* The next of the case's names, or one of our own. */
static int next_blob(maker *m, const char **names, const char *kind, int index) {
    if (!*names) return oh_graph_blobf(m->graph, "%s%d", kind, index);
    *names += strspn(*names, " ");
    const size_t length = strcspn(*names, " ");
    const int blob = oh_graph_blobf(m->graph, "%.*s", (int)length, *names);
    *names += length;
    return blob;
}

static oh_status add_inputs(maker *m, const oh_case *spec, oh_node *node) {
    const char *names = spec->names;
    for (int i = 0; i < OH_COUNT(spec->in) && spec->in[i]; i++) {
        const int blob = next_blob(m, &names, "in", i);
        oh_node_add_input(m->graph, node, *spec->in[i] || spec->names ? blob : OH_NO_BLOB);
        if (!*spec->in[i] || oh_graph_feed(m->graph, blob)) continue;
        oh_tensor tensor;
        OH_TRY(read_tensor(m, spec->in[i], true, &tensor));
        oh_graph_add_feed(m->graph, blob)->value = (oh_constant){
            tensor.dtype, tensor.shape, tensor.data ? OH_STORED_RAW : OH_STORED_NOWHERE,
            .bytes = tensor.data, .length = oh_tensor_bytes(&tensor)};
    }
    return OH_OK;
}

static oh_status add_outputs(maker *m, const oh_op *op, const oh_case *spec, oh_node *node,
                             oh_test *test) {
    const char *names = spec->names ? strstr(spec->names, "->") + 2 : NULL;
    for (int i = 0;
         i < OH_COUNT(spec->out) && (spec->out[i] || i < op->min_outputs || (names && *names));
         i++) {
        const int blob = next_blob(m, &names, "out", i);
        oh_node_add_output(m->graph, node, spec->out[i] && !*spec->out[i] ? OH_NO_BLOB : blob);
        if (!spec->out[i] || !*spec->out[i] || oh_equal(spec->out[i], "?")) continue;
        oh_expected *expected = OH_PUSH(test->expected);
        expected->name = oh_graph_name(m->graph, blob);
        OH_TRY(read_tensor(m, spec->out[i], false, &expected->tensor));
    }
    return OH_OK;
}

/* `seed` chooses the values of the case's variables. */
static oh_status make_test(oh_test *test, const oh_registry *registry, const oh_op *op,
                           const oh_case *spec, uint64_t seed, oh_error *err) {
    *test = (oh_test){.graph = oh_graph_new(),
                      .registry = registry,
                      .iterations = 1,
                      .fails = spec->fails,
                      .skip_gradient = spec->skip_gradient};
    maker m = {test->graph, .seed = seed, .err = err};
    draw_variables(&m, spec->vary);
    test->graph->opset = spec->opset                   ? spec->opset
                         : op->dialects & OH_IN_CAFFE2 ? OH_CAFFE2_OPSET
                                                       : OH_NEWEST_OPSET;
    oh_node *node =
        oh_graph_add_node(test->graph, &test->graph->nodes, op->name, OH_NO_IDS, OH_NO_IDS);
    if (spec->node_name) node->name = spec->node_name;
    if (spec->args) oh_node_setf(test->graph, node, "%s", substitute(&m, spec->args));
    char *rest, *pairs = spec->config ? substitute(&m, spec->config) : NULL;
    for (char *pair = pairs ? strtok_r(pairs, " ", &rest) : NULL; pair;
         pair = strtok_r(NULL, " ", &rest)) {
        char *value = strchr(pair, '=');
        *value++ = 0;
        oh_config_set(&test->config, pair, value);
        test->config.from_file = true;
    }
    OH_TRY(add_inputs(&m, spec, node));
    return add_outputs(&m, op, spec, node, test);
}

oh_status oh_test_case(const oh_registry *registry, const oh_op *op, const oh_case *spec,
                       oh_device *gpu, uint64_t seed, oh_error *err) {
    oh_status status = OH_OK;
    for (int draw = 0; draw < (spec->vary ? DRAWS : 1) && status == OH_OK; draw++) {
        const uint64_t drawn = oh_random_bits(seed, draw);
        oh_test test;
        status = make_test(&test, registry, op, spec, drawn, err);
        if (status == OH_OK) status = oh_test_run(&test, gpu, drawn, err);
        oh_test_free(&test);
    }
    return status;
}
