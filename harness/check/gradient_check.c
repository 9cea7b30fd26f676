/* The derived backward pass against central differences of sum(weights * output). */
#include <stdlib.h>

#include "harness/check/check.h"
#include "harness/device/devices.h"
#include "harness/op/element.h"
#include "harness/op/random.h"
#include "harness/rewrite/rewrite.h"

enum { MOST_PROBED = 24 }; /* elements of each input */
#define STEP 0.004f
#define TOLERANCE 0.02

typedef struct {
    oh_test *test;
    uint64_t seed;
    int output;
    oh_tensor weights;
    oh_error *err;
} checker;

static oh_status run_and_read(checker *k, oh_device *device, int blob, oh_tensor *tensor) {
    oh_bench bench;
    oh_status status = oh_bench_open(&bench, k->test, device, k->seed, k->err);
    if (status == OH_OK) status = oh_runner_iterate(bench.runner, 1, k->err);
    if (status == OH_OK)
        status = oh_runner_read(bench.runner, blob, &k->test->graph->arena, tensor, k->err);
    oh_bench_close(&bench);
    return status;
}

/* Also gives the sum of the terms' magnitudes, which sets the rounding noise. */
static oh_status objective(checker *k, double *value, double *size) {
    oh_tensor y;
    OH_TRY(run_and_read(k, oh_cpu_device(), k->output, &y));
    const float *weights = k->weights.data;
    const int64_t weight_count = oh_shape_count(&k->weights.shape);
    *value = *size = 0;
    for (int64_t i = 0; i < oh_tensor_count(&y); i++) {
        const double term = oh_load(y.data, y.dtype, i) * weights[i % weight_count];
        *value += term;
        *size += fabs(term);
    }
    return OH_OK;
}

typedef struct {
    double left, right, noise;
} slopes;

static oh_status find_slopes(checker *k, float *x, float least_step, slopes *found) {
    const float original = *x,
                step = (original + fmaxf(least_step, 8 * FLT_EPSILON * fabsf(original))) - original;
    double values[3], size = 0;
    for (int side = 0; side < 3; side++) {
        *x = original + (float)(side - 1) * step;
        const oh_status status = objective(k, &values[side], &size);
        *x = original;
        OH_TRY(status);
    }
    *found = (slopes){(values[1] - values[0]) / step, (values[2] - values[1]) / step,
                      4 * FLT_EPSILON * size / step};
    return OH_OK;
}

/* At a kink the one-sided slopes differ, and any value between them is right. */
static bool lies_between(const slopes *s, double derived, double slack) {
    return !isfinite(s->left + s->right) || (derived >= fmin(s->left, s->right) - slack &&
                                             derived <= fmax(s->left, s->right) + slack);
}

/* A step can cross several kinks, so a miss is tried with a shorter one, but with no more slack. */
static oh_status probe(checker *k, const char *name, float *x, int64_t at, double derived) {
    slopes wide, narrow;
    OH_TRY(find_slopes(k, x + at, STEP, &wide));
    const double slack = TOLERANCE * fabs(derived) + wide.noise + 1e-3;
    if (lies_between(&wide, derived, slack)) return OH_OK;
    OH_TRY(find_slopes(k, x + at, STEP / 256, &narrow));
    if (lies_between(&narrow, derived, slack) && fabs(narrow.left - narrow.right) <= slack)
        return OH_OK;
    return oh_fail(k->err, OH_INVALID,
                   "gradient check: for element %" PRId64
                   " of %s the rule gives %.6g, but differences give %.6g",
                   at, name, derived, (wide.left + wide.right) / 2);
}

static oh_status probe_input(checker *k, const oh_trained *trained, const oh_tensor *gradient) {
    oh_graph *graph = k->test->graph;
    oh_constant *value = &oh_graph_feed(graph, trained->parameter)->value;
    const int64_t count = oh_shape_count(&value->shape);
    const char *name = oh_graph_name(graph, trained->parameter);
    if (oh_tensor_count(gradient) != count)
        return oh_fail(k->err, OH_INVALID, "gradient check: the gradient of %s is %s", name,
                       oh_shape_text(&gradient->shape).text);
    float *x = oh_arena_alloc(&graph->arena, (size_t)count + 1, sizeof *x);
    OH_TRY(oh_constant_read(value, x, k->err));
    *value = (oh_constant){OH_F32, value->shape, OH_STORED_RAW, .bytes = (const uint8_t *)x,
                           .length = count * (int64_t)sizeof *x};
    for (int64_t i = 0; i < oh_min(count, MOST_PROBED); i++) {
        const int64_t at = count <= MOST_PROBED ? i : oh_random_below(k->seed, i, count);
        OH_TRY(probe(k, name, x, at, oh_load(gradient->data, gradient->dtype, at)));
    }
    return OH_OK;
}

static bool is_smaller_than_planned(checker *k, const oh_tensor *y) {
    oh_bench bench;
    oh_tensor planned = *y;
    if (oh_bench_open(&bench, k->test, oh_sim_device(), k->seed, k->err) == OH_OK &&
        oh_runner_iterate(bench.runner, 1, k->err) == OH_OK)
        planned.shape = oh_runner_shape(bench.runner, k->output);
    oh_bench_close(&bench);
    return !oh_shape_equal(&planned.shape, &y->shape);
}

/* Appends weights * output; its gradient of ones is the objective's. */
static int add_objective(checker *k, const oh_tensor *y) {
    oh_graph *graph = k->test->graph;
    const int64_t count = oh_tensor_count(y);
    float *weights = oh_arena_alloc(&graph->arena, (size_t)count + 1, sizeof *weights);
    for (int64_t i = 0; i < count; i++) weights[i] = 0.5f + oh_random_uniform(k->seed + 1, i);
    k->weights = (oh_tensor){OH_F32, y->shape, weights};
    oh_feed *feed = oh_graph_add_feed(graph, oh_graph_fresh_blob(graph, "check_weights"));
    feed->value = (oh_constant){OH_F32, y->shape, OH_STORED_RAW, .bytes = (const uint8_t *)weights,
                                .length = count * (int64_t)sizeof *weights};
    const int factor = feed->blob, product = oh_graph_fresh_blob(graph, "check_objective");
    oh_graph_add_node(graph, &graph->nodes, "Mul", OH_IDS(k->output, factor), OH_IDS(product));
    return product;
}

static oh_status derive_and_compare(checker *k, oh_device *device, int loss,
                                    oh_trained_list *trained) {
    oh_graph *graph = k->test->graph;
    const oh_blob_ids losses = {&loss, 1};
    const oh_backward_rules rules = {graph->opset == OH_CAFFE2_OPSET ? OH_CAFFE2 : OH_PYTORCH};
    OH_TRY(oh_registry_bind(k->test->registry, graph, OH_KNOWN_ARGUMENTS, k->err));
    /* A rule may refuse some arguments. An operator's own case then says `skip_gradient`, which
     * one of ONNX's cannot. */
    if (oh_add_backward(graph, &losses, rules, trained, k->err) != OH_OK)
        return oh_wrap(k->err, k->test->from_onnx ? OH_UNSUPPORTED : OH_INVALID,
                       "gradient check, while deriving");
    OH_TRY(oh_registry_bind(k->test->registry, graph, OH_KNOWN_ARGUMENTS, k->err));
    oh_tensor *gradients =
        oh_arena_alloc(&graph->arena, (size_t)trained->count + 1, sizeof *gradients);
    for (int i = 0; i < trained->count; i++)
        OH_TRY(run_and_read(k, device, trained->items[i].gradient, &gradients[i]));
    graph->nodes.count = 1;
    for (int i = 0; i < trained->count; i++)
        OH_TRY(probe_input(k, &trained->items[i], &gradients[i]));
    return OH_OK;
}

oh_status oh_check_gradient(oh_test *test, oh_device *device, uint64_t seed, oh_error *err) {
    oh_graph *graph = test->graph;
    const oh_node *node = graph->nodes.count == 1 ? graph->nodes.items[0] : NULL;
    if (!node || !node->op || !(node->op->derive || (node->op->gradient && *node->op->gradient)))
        return OH_OK;
    checker k = {test, seed, node->outputs[node->op->loss_output], .err = err};
    oh_tensor y;
    if (k.output == OH_NO_BLOB) return OH_OK;
    if (oh_graph_feed(graph, k.output)) /* in place, it would overwrite what differences need */
        k.output = node->outputs[node->op->loss_output] =
            oh_graph_fresh_blob(graph, "check_output");
    *OH_PUSH(graph->outputs) = k.output;
    OH_TRY(run_and_read(&k, oh_cpu_device(), k.output, &y));
    if (y.dtype != OH_F32 || !oh_tensor_count(&y)) return OH_OK;
    for (int i = 0; i < graph->feeds.count; i++) {
        const oh_feed *feed = &graph->feeds.items[i];
        graph->blobs.items[feed->blob].kind = OH_KIND_PARAMETER;
        graph->blobs.items[feed->blob].frozen |= feed->value.dtype != OH_F32;
    }
    if (is_smaller_than_planned(&k, &y)) y.shape = OH_SCALAR;
    oh_trained_list trained = {0};
    const oh_status status = derive_and_compare(&k, device, add_objective(&k, &y), &trained);
    free(trained.items);
    return status;
}
