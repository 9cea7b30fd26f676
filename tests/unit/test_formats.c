/* The parsers, the NetDef writer and redaction. */
#include <stdlib.h>

#include "caffe2.pb-c.h"
#include "harness/base/decode.h"
#include "harness/format/formats.h"
#include "harness/format/redact.h"
#include "harness/format/text_proto.h"
#include "harness/format/wire.h"
#include "harness/graph/args.h"
#include "tests/unit/text_net.h"
#include "tests/unit/unit.h"

#define BYTES(literal) ((oh_file){.bytes = (uint8_t *)(literal), .length = sizeof(literal) - 1})

/* The examples of protobuf's own page on its encoding. */
static void wire_fields_are_read_one_by_one(void **state) {
    (void)state;
    const oh_file file = BYTES("\x08\x96\x01\x12\x07testing");
    const uint8_t *at = file.bytes, *end = at + file.length;
    oh_wire_field field;
    assert_true(oh_wire_next(&at, end, &field));
    assert_int_equal(field.number, 1);
    assert_int_equal(field.value, 150);
    const uint8_t *second = at;
    assert_true(oh_wire_next(&at, end, &field));
    assert_memory_equal(field.bytes, "testing", field.value);
    assert_ptr_equal(at, end);
    assert_false(oh_wire_next(&second, end - 1, &field));
}

static oh_status parse(const char *text, oh_text *wire, oh_notes *warnings, oh_error *err) {
    return oh_text_proto_parse(&caffe2__argument__descriptor, text, wire, warnings, err);
}

static void text_becomes_wire(void **state) {
    (void)state;
    oh_text wire = {0};
    oh_notes warnings = {0};
    oh_error err;
    assert_int_equal(
        parse("name: 'a' \"\\x62\\143\\u00e9\" # note\n f: 1.5f, ints: [1, 0x96]; intz: 3", &wire,
              &warnings, &err),
        OH_OK);
    const oh_file expected = BYTES("\x0a\x05"
                                   "abc\xc3\xa9\x15\x00\x00\xc0\x3f\x30\x01\x30\x96\x01");
    assert_int_equal(wire.length, expected.length);
    assert_memory_equal(wire.bytes, expected.bytes, wire.length);
    assert_non_null(strstr(warnings.lines.items[0], "no field 'intz'"));
    assert_int_equal(parse("i: 1\ni: 1.5", &wire, NULL, &err), OH_INVALID);
    assert_non_null(strstr(err.text, "line 2: expected a whole number"));
    oh_text_free(&wire);
    oh_notes_free(&warnings);
}

static void utf16_is_decoded_around_its_damage(void **state) {
    (void)state;
    const oh_file file = BYTES("\xff\xfe"
                               "a\0\x3d\xd8\x00\xde\x00\xdc"
                               "b\0\x3d\xd8");
    oh_text text = {0};
    oh_decode_text(file.bytes, file.length, &text);
    assert_string_equal(text.bytes, "a\xf0\x9f\x98\x80"
                                    "b\n");
    oh_text_free(&text);
}

static void onnx_becomes_a_graph(void **state) {
    (void)state;
    /* A node Add(x, w) -> y; w is two floats; x is float [n, 2]; operator set 13. */
    const oh_file file =
        BYTES("\x08\x07\x3a\x3c"
              "\x0a\x0e\x0a\x01x\x0a\x01w\x12\x01y\x22\x03"
              "Add"
              "\x2a\x11\x08\x02\x10\x01\x42\x01w\x4a\x08\0\0\x80\x3f\0\0\0\x40"
              "\x5a\x12\x0a\x01x\x12\x0d\x0a\x0b\x08\x01\x12\x07\x0a\x03\x12\x01n\x0a\x00"
              "\x62\x03\x0a\x01y"
              "\x42\x02\x10\x0d");
    oh_graph *graph = oh_graph_new();
    oh_error err;
    assert_int_equal(oh_onnx_read(graph, &file, NULL, NULL, &err), OH_OK);
    assert_string_equal(lines_of(graph, 0), "Add x w -> y");
    assert_int_equal(graph->opset, 13);
    float values[2];
    assert_int_equal(oh_constant_read(&graph->feeds.items[0].value, values, &err), OH_OK);
    assert_true(values[0] == 1 && values[1] == 2);
    assert_string_equal(graph->feeds.items[1].dim_names[0], "n");
    assert_int_equal(graph->feeds.items[1].value.shape.dim[0], -1);
    oh_graph_free(graph);
    for (size_t length = 1; length < file.length; length++) {
        graph = oh_graph_new();
        assert_int_equal(oh_onnx_read(graph, &(oh_file){file.bytes, length}, NULL, NULL, &err),
                         OH_INVALID);
        oh_graph_free(graph);
    }
}

static oh_graph *read_net(const oh_text *bytes, bool is_text) {
    oh_graph *graph = oh_graph_new();
    oh_error err;
    oh_notes warnings = {0};
    const oh_file file = {(uint8_t *)bytes->bytes, bytes->length};
    assert_int_equal(
        oh_netdef_read(graph, &file, is_text ? bytes : NULL, false, NULL, &warnings, &err), OH_OK);
    assert_int_equal(warnings.lines.count, 0);
    return graph;
}

static oh_text written(const oh_graph *graph, bool as_text) {
    oh_text out = {0};
    oh_error err;
    assert_int_equal(oh_netdef_write(graph, NULL, as_text, &out, &err), OH_OK);
    return out;
}

enum { LONG_LIST = 2000 };

/* Every field of Caffe2's schema, in the order in which the writer puts them. */
static oh_text every_field(void) {
    oh_text text = {0};
    oh_text_puts(
        &text,
        "name: 'all' op { output: 'w' name: '' type: 'GivenTensorFill' arg { name: 'values'");
    for (int i = 0; i < LONG_LIST; i++) oh_text_printf(&text, " floats: %d.25", i);
    oh_text_puts(
        &text,
        "} } op { input: 'w' output: 'y' name: 'n' type: 'Custom' arg { name: 'a' f: 0.1 i: -3 s: "
        "'\\000/x' "
        "ints: 1 strings: 'p\\000q' } arg { name: 'b' n { name: 'inner' op { input: 'w' type: 'I' "
        "debug_info: 'd' } external_input: 'w' } nets { name: 'other' } } arg { name: 'c' t { "
        "dims: 2 "
        "data_type: INT64 name: 't' device_detail { device_type: 1 } segment { begin: 1 end: 2 } "
        "data_format: 1 int64_data: 5 int64_data: -6 } tensors { data_type: STRING string_data: "
        "'s' } "
        "tensors { double_data: 0.1 } qtensors { dims: 1 precision: 8 scale: 0.5 bias: 1 "
        "is_signed: true "
        "name: 'q' data_type: INT8 scales: 2 biases: 3 axis: 1 is_multiparam: false } } "
        "device_option { device_type: 6 device_id: 1 random_seed: 7 node_name: 'host' "
        "numa_node_id: 1 "
        "extra_info: 'e' } engine: '' control_input: 'w' is_gradient_op: false debug_info: "
        "'/home/me' "
        "domain: 'mine' op_version: 2 } type: 'dag' num_workers: 4 device_option { device_type: 1 "
        "} "
        "arg { name: 'mine' i: 1 } external_input: 'unread' external_output: 'y' external_output: "
        "'absent' "
        "partition_info { name: 'p' device_id: 1 extra_info: 'x' backend_options { backend_name: "
        "'b' "
        "option { key: 'k' val: 'v' } } }");
    return text;
}

static oh_text wire_of(const oh_text *text) {
    oh_text wire = {0};
    oh_error err;
    assert_int_equal(
        oh_text_proto_parse(&caffe2__net_def__descriptor, text->bytes, &wire, NULL, &err), OH_OK);
    return wire;
}

static void check_same(oh_text *found, const oh_text *expected) {
    assert_int_equal(found->length, expected->length);
    assert_memory_equal(found->bytes, expected->bytes, expected->length);
    oh_text_free(found);
}

static void a_net_is_written_as_it_was_read(void **state) {
    (void)state;
    oh_text text = every_field(), wire = wire_of(&text);
    oh_graph *graph = read_net(&wire, false);
    oh_text binary = written(graph, false), printed = written(graph, true),
            again = wire_of(&printed);
    check_same(&binary, &wire);
    check_same(&again, &wire);
    oh_graph_free(graph);
    oh_wire_int(&wire, 77, 5); /* a fork's own field */
    graph = read_net(&wire, false);
    binary = written(graph, false);
    check_same(&binary, &wire);
    oh_graph_free(graph);
    oh_text_free(&printed);
    oh_text_free(&wire);
    oh_text_free(&text);
}

static void redaction_leaves_no_weight_path_or_host(void **state) {
    (void)state;
    oh_text text = every_field();
    oh_graph *graph = read_net(&text, true);
    oh_node_set(graph, graph->nodes.items[1],
                (oh_arg){.name = "files",
                         .type = OH_ARG_STRINGS,
                         .count = 2,
                         .strings = (const char *[]){"a", "/b"}});
    oh_redact(graph);
    oh_text shared = written(graph, true);
    static const char *const secrets[] = {".25", "/", "host"};
    for (int i = 0; i < OH_COUNT(secrets); i++) assert_null(strstr(shared.bytes, secrets[i]));
    assert_non_null(strstr(shared.bytes, "control_input: \"w\""));
    oh_text_free(&shared);
    oh_text_free(&text);
    oh_graph_free(graph);
}

static void our_own_members_survive(void **state) {
    (void)state;
    enum { HOLDS = 500 };
    oh_graph *graph = graph_of("A x -> y; AGradient x y -> dx");
    add_line(graph, &graph->init, "Fill -> x");
    oh_node *node = graph->nodes.items[1];
    node->forward = graph->nodes.items[0];
    node->shape_only = 1 << 1;
    node->flags = OH_NODE_BACKWARD | OH_NODE_IN_PLACE;
    node->gpu = OH_HOST;
    for (int i = 0; i < HOLDS; i++)
        oh_node_add_hold(graph, node, oh_graph_blobf(graph, "held%d", i));
    oh_text wire = written(graph, false);
    oh_graph *again = read_net(&wire, false);
    const oh_node *read = again->nodes.items[1];
    assert_ptr_equal(read->forward, again->nodes.items[0]);
    assert_int_equal(read->shape_only, node->shape_only);
    assert_int_equal(read->flags, node->flags);
    assert_int_equal(read->gpu, OH_HOST);
    assert_int_equal(read->hold_count, HOLDS);
    assert_int_equal(read->arg_count, 0);
    oh_text second = written(again, false);
    check_same(&second, &wire);
    oh_graph_free(again);
    oh_graph_free(graph);
    oh_text_free(&wire);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wire_fields_are_read_one_by_one),
        cmocka_unit_test(text_becomes_wire),
        cmocka_unit_test(utf16_is_decoded_around_its_damage),
        cmocka_unit_test(onnx_becomes_a_graph),
        cmocka_unit_test(a_net_is_written_as_it_was_read),
        cmocka_unit_test(redaction_leaves_no_weight_path_or_host),
        cmocka_unit_test(our_own_members_survive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
