/* The derived backward pass, and gradient sharing. Caffe2's are as caffe2.python.core makes them.
 */
#include <stdlib.h>

#include "harness/op/registry.h"
#include "harness/rewrite/ancestors.h"
#include "harness/rewrite/rewrite.h"
#include "ops/ops.h"
#include "tests/unit/text_net.h"
#include "tests/unit/unit.h"

typedef struct {
    oh_graph *graph;
    int first; /* of the backward pass */
    int trained;
    oh_status status;
    oh_error err;
} derived;

/* Blobs whose names start with "w" or "b" are parameters, and the last output is the loss. */
static derived derive(const char *lines, oh_runtime runtime, const char *frozen) {
    derived d = {.graph = graph_of(lines)};
    oh_graph *graph = d.graph;
    d.first = graph->nodes.count;
    for (oh_blob *blob = graph->blobs.items; blob < graph->blobs.items + graph->blobs.count;
         blob++) {
        if (strchr("wb", *blob->name)) blob->kind = OH_KIND_PARAMETER;
        blob->frozen = oh_has_word(frozen, blob->name);
    }
    oh_registry registry = {0};
    oh_ops_register(&registry);
    assert_int_equal(oh_registry_bind(&registry, graph, OH_KNOWN_ARGUMENTS, &d.err), OH_OK);
    oh_registry_free(&registry);
    const oh_blob_ids losses = {.items = graph->nodes.items[d.first - 1]->outputs, .count = 1};
    oh_trained_list trained = {0};
    d.status =
        oh_add_backward(graph, &losses, (oh_backward_rules){.runtime = runtime}, &trained, &d.err);
    d.trained = trained.count;
    free(trained.items);
    return d;
}

static void caffe2_names_gradients_after_their_blobs(void **state) {
    (void)state;
    derived d = derive("FC x w b -> h; Relu h -> h; AveragedLoss h -> loss", OH_CAFFE2, "");
    assert_string_equal(lines_of(d.graph, d.first),
                        "ConstantFill loss -> loss_autogen_grad; "
                        "AveragedLossGradient h loss_autogen_grad -> h_grad; "
                        "ReluGradient h h_grad -> h_grad; "
                        "FCGradient x w h_grad -> w_grad b_grad x_grad");
    assert_int_equal(d.trained, 2);
    assert_ptr_equal(d.graph->nodes.items[d.first + 2]->forward, d.graph->nodes.items[1]);
    oh_graph_free(d.graph);
}

static void caffe2_sums_the_parts_of_a_blob_with_two_readers(void **state) {
    (void)state;
    derived d =
        derive("FC x w b -> h; Tanh h -> p; Sigmoid h -> q; Sum p q -> y; AveragedLoss y -> loss",
               OH_CAFFE2, "");
    assert_string_equal(lines_of(d.graph, d.first + 2),
                        "SigmoidGradient q y_grad -> h_grad; "
                        "TanhGradient p y_grad -> _h_grad_autosplit_0; "
                        "Sum h_grad _h_grad_autosplit_0 -> h_grad; "
                        "FCGradient x w h_grad -> w_grad b_grad x_grad");
    oh_graph_free(d.graph);
}

static void pytorch_stops_where_nothing_trains(void **state) {
    (void)state;
    derived d = derive("FC x w0 b0 -> h; Relu h -> r; FC r w1 b1 -> y; AveragedLoss y -> loss",
                       OH_PYTORCH, "w0 b0");
    assert_int_equal(d.trained, 2);
    assert_null(strstr(lines_of(d.graph, d.first), "Relu"));
    assert_int_equal(oh_graph_find(d.graph, "r_grad"), OH_NO_BLOB);
    assert_non_null(
        strstr(lines_of(d.graph, d.first), "AccumulateGrad w1_grad w1.grad -> w1.grad"));
    oh_graph_free(d.graph);
}

static void a_saved_value_may_not_be_overwritten(void **state) {
    (void)state;
    derived d =
        derive("FC x w b -> h; Tanh h -> y; Scale y -> y; AveragedLoss y -> loss", OH_CAFFE2, "");
    assert_int_equal(d.status, OH_INVALID);
    assert_non_null(strstr(d.err.text, "needs y, which operator 2 overwrites"));
    oh_graph_free(d.graph);
}

static void a_chain_of_any_length_shares_two_gradients(void **state) {
    (void)state;
    enum { LENGTH = OH_REMEMBERED_VISITS + 1000 };
    oh_text lines = {0};
    oh_text_puts(&lines, "FC x w b -> h0;");
    for (int i = 0; i < LENGTH; i++) oh_text_printf(&lines, "Tanh h%d -> h%d;", i, i + 1);
    oh_text_printf(&lines, "AveragedLoss h%d -> loss", LENGTH);
    derived d = derive(lines.bytes, OH_CAFFE2, "");
    const int unshared = d.graph->blobs.count;
    oh_share_gradients(d.graph, false);
    assert_int_equal(d.graph->blobs.count - unshared, 2);
    for (int at = d.first + 2; at < d.first + 2 + LENGTH; at++) {
        const oh_node *node = d.graph->nodes.items[at];
        assert_true(node->outputs[0] >= unshared && node->outputs[0] != node->inputs[1]);
    }
    oh_text_free(&lines);
    oh_graph_free(d.graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(caffe2_names_gradients_after_their_blobs),
        cmocka_unit_test(caffe2_sums_the_parts_of_a_blob_with_two_readers),
        cmocka_unit_test(pytorch_stops_where_nothing_trains),
        cmocka_unit_test(a_saved_value_may_not_be_overwritten),
        cmocka_unit_test(a_chain_of_any_length_shares_two_gradients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
