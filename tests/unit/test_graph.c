/* Values, edits and liveness. */
#include "harness/graph/args.h"
#include "harness/graph/edit.h"
#include "harness/graph/liveness.h"
#include "harness/graph/values.h"
#include "tests/unit/text_net.h"
#include "tests/unit/unit.h"

static oh_subnet *add_branch(oh_graph *graph, oh_node *owner, const char *line) {
    oh_subnet *net = oh_arena_alloc(&graph->arena, 1, sizeof *net);
    net->nodes = oh_arena_alloc(&graph->arena, 1, sizeof *net->nodes);
    net->nodes[net->count++] = add_line(graph, NULL, line);
    oh_node_set(graph, owner, (oh_arg){.name = "then_net", .type = OH_ARG_NET, .net = net});
    return net;
}

static void each_write_makes_a_value(void **state) {
    (void)state;
    oh_graph *graph = graph_of("A x -> y; B y -> y; C y y x -> z; D z -> y");
    oh_values values = oh_values_of(graph, &graph->nodes);
    const int x = oh_graph_find(graph, "x"), y = oh_graph_find(graph, "y");
    assert_int_equal(values.count, graph->blobs.count + 4);
    const oh_value *first = oh_blob_first_write(&values, y), *second = &values.items[first->next];
    assert_int_equal(first->position, 0);
    assert_int_equal(first->use_count, 1);
    assert_int_equal(second->use_count, 2);
    assert_int_equal(oh_value_last_read(second)->index, 1);
    assert_int_equal(oh_value_read(&values, 2, 0), oh_value_written(&values, 1, 0));
    assert_string_equal(oh_blob_last_write(&values, y)->writer->type, "D");
    assert_null(oh_value_first_read(oh_blob_last_write(&values, y)));
    assert_true(oh_blob_comes_from_outside(&values, x));
    assert_false(oh_blob_comes_from_outside(&values, y));
    assert_null(oh_blob_first_write(&values, x));
    assert_null(oh_blob_first_read(&values, oh_graph_blob(graph, "newer")));
    oh_values_free(&values);
    oh_graph_free(graph);
}

static void a_subnet_acts_at_its_owners_position(void **state) {
    (void)state;
    oh_graph *graph = graph_of("A -> a; A -> b; If c ->; B b -> d");
    add_branch(graph, graph->nodes.items[2], "Inner a -> b");
    oh_values values = oh_values_of(graph, &graph->nodes);
    const oh_use *read = oh_blob_first_read(&values, oh_graph_find(graph, "a"));
    assert_true(read->in_subnet);
    assert_int_equal(read->position, 2);
    assert_int_equal(values.items[oh_value_written(&values, 1, 0)].uses[0].kind, OH_USE_FALLBACK);
    assert_string_equal(values.items[oh_value_read(&values, 3, 0)].writer->type, "Inner");
    oh_values_free(&values);
    oh_graph_free(graph);
}

static void an_edit_speaks_of_the_list_as_it_was(void **state) {
    (void)state;
    oh_graph *graph = graph_of("A ->; B ->; C ->");
    oh_edit edit = {.list = &graph->nodes};
    oh_edit_insert_before(&edit, 3, add_line(graph, NULL, "End ->"));
    oh_edit_insert_before(&edit, 1, add_line(graph, NULL, "First ->"));
    oh_edit_insert_before(&edit, 1, add_line(graph, NULL, "Second ->"));
    oh_edit_remove(&edit, 1);
    oh_edit_remove(&edit, 2);
    oh_edit_insert_after(&edit, 0, graph->nodes.items[2]);
    assert_string_equal(lines_of(graph, 0), "A ->; B ->; C ->");
    oh_edit_apply(&edit);
    assert_string_equal(lines_of(graph, 0), "A ->; C ->; First ->; Second ->; End ->");
    add_line(graph, &graph->nodes, "More ->");
    assert_string_equal(lines_of(graph, 4), "End ->; More ->");
    oh_graph_free(graph);
}

static void a_clone_changes_alone(void **state) {
    (void)state;
    oh_graph *graph = graph_of("A x -> y; If y ->; AGradient y -> dx");
    const oh_subnet *branch = add_branch(graph, graph->nodes.items[1], "Inner y -> z");
    graph->nodes.items[2]->forward = graph->nodes.items[0];
    oh_graph *clone = oh_graph_clone(graph);
    assert_ptr_equal(clone->nodes.items[2]->forward, clone->nodes.items[0]);
    assert_int_equal(clone->nodes.items[2]->id, graph->nodes.items[2]->id);
    assert_int_equal(clone->node_count, graph->node_count);
    const int added = oh_graph_blob(clone, "added");
    clone->nodes.items[0]->inputs[0] = clone->nodes.items[1]->args[0].net->nodes[0]->inputs[0] =
        added;
    assert_string_equal(lines_of(clone, 0), "A added -> y; If y ->; AGradient y -> dx");
    oh_graph_free(clone);
    assert_string_equal(lines_of(graph, 0), "A x -> y; If y ->; AGradient y -> dx");
    assert_string_equal(oh_graph_name(graph, branch->nodes[0]->inputs[0]), "y");
    assert_int_equal(oh_graph_find(graph, "added"), OH_NO_BLOB);
    oh_graph_free(graph);
}

/* `expected` lists what dies at each operator: "|a|b c". */
static void check_deaths(oh_graph *graph, oh_release_rule rule, const char *expected) {
    oh_liveness liveness = oh_liveness_of(graph, rule);
    oh_text text = {0};
    for (int at = 0; at < graph->nodes.count; at++) {
        const int *blobs = NULL;
        const int count = oh_liveness_at(&liveness, at, &blobs);
        if (at) oh_text_putc(&text, '|');
        for (int i = 0; i < count; i++)
            oh_text_printf(&text, "%s%s", i ? " " : "", oh_graph_name(graph, blobs[i]));
    }
    assert_string_equal(oh_text_string(&text), expected);
    oh_text_free(&text);
    oh_liveness_free(&liveness);
}

static void a_value_dies_at_its_last_reader(void **state) {
    (void)state;
    oh_graph *graph = graph_of("A x -> a; B a -> a; C a -> b unread; D a b -> y");
    *OH_PUSH(graph->outputs) = oh_graph_find(graph, "y");
    check_deaths(graph, OH_EACH_VALUE, "||unread|a b");
    check_deaths(graph, OH_EACH_NAME, "|||a b");
    graph->nodes.items[3]->shape_only = 1 << 0;
    check_deaths(graph, OH_EACH_VALUE, "||a unread|b");
    oh_node_add_hold(graph, graph->nodes.items[3], oh_graph_find(graph, "unread"));
    check_deaths(graph, OH_EACH_VALUE, "||a|b unread");
    oh_graph_free(graph);
}

static void caffe2_frees_each_name_once(void **state) {
    (void)state;
    oh_graph *graph = graph_of("A -> m; B m -> a; C a -> m; Alias a -> view; Update m view -> m");
    check_deaths(graph, OH_EACH_NAME, "||||m");
    oh_graph_free(graph);
}

static void what_an_iteration_hands_on_never_dies(void **state) {
    (void)state;
    oh_graph *graph = graph_of("A sum -> part; B part -> sum weight; C sum weight ->");
    graph->blobs.items[oh_graph_find(graph, "weight")].persistent = true;
    check_deaths(graph, OH_EACH_VALUE, "|part|");
    oh_graph_free(graph);
}

static void a_branch_keeps_all_that_it_touches(void **state) {
    (void)state;
    oh_graph *graph = graph_of("A -> a; A -> b; If c ->; B b ->");
    add_branch(graph, graph->nodes.items[2], "Inner a -> b own");
    check_deaths(graph, OH_EACH_VALUE, "||a own|b");
    oh_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_write_makes_a_value),
        cmocka_unit_test(a_subnet_acts_at_its_owners_position),
        cmocka_unit_test(an_edit_speaks_of_the_list_as_it_was),
        cmocka_unit_test(a_clone_changes_alone),
        cmocka_unit_test(a_value_dies_at_its_last_reader),
        cmocka_unit_test(caffe2_frees_each_name_once),
        cmocka_unit_test(what_an_iteration_hands_on_never_dies),
        cmocka_unit_test(a_branch_keeps_all_that_it_touches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
