/* Field numbers are those of protos/caffe2.proto. */
#include <stdlib.h>

#include "caffe2.pb-c.h"
#include "harness/format/formats.h"
#include "harness/format/text_proto.h"
#include "harness/format/wire.h"
#include "harness/graph/args.h"

enum { NET_OP = 2, NET_ARG = 6, NET_OUTPUT = 8, OP_ARG = 5, MOST_KEPT = 64 /* elements */ };

typedef struct {
    const oh_graph *graph;
    bool *learnt; /* for each blob: a layer takes it as its weights */
    oh_text *out;
} writer;

/* Only what shapes may depend on is kept: a few integers, or scales. */
static bool keeps_values(const writer *w, const oh_constant *tensor, int blob) {
    const int64_t count = oh_shape_count(&tensor->shape);
    if (!oh_dtype_is_float(tensor->dtype)) return count <= MOST_KEPT;
    if (blob != OH_NO_BLOB && w->learnt[blob]) return false;
    return tensor->shape.rank <= 1 && count <= 2 * OH_MAX_RANK;
}

static void write_tensor(writer *w, const oh_constant *tensor, int blob) {
    const size_t opened = oh_wire_open(w->out, 10);
    for (int i = 0; i < tensor->shape.rank; i++) oh_wire_int(w->out, 1, tensor->shape.dim[i]);
    oh_wire_int(w->out, 2, oh_dtype_to_caffe2(tensor->dtype));
    int64_t values[MOST_KEPT];
    oh_error unread;
    if (keeps_values(w, tensor, blob) && oh_constant_has_values(tensor) &&
        oh_constant_read(tensor, values, &unread) == OH_OK)
        oh_wire_bytes(w->out, 13, values,
                      (size_t)(oh_shape_count(&tensor->shape) * oh_dtype_bytes(tensor->dtype)));
    oh_wire_close(w->out, opened);
}

static void write_node(writer *w, const oh_node *node);

static void write_subnet(writer *w, const oh_subnet *net) {
    const size_t opened = oh_wire_open(w->out, 8);
    for (int i = 0; i < net->count; i++) write_node(w, net->nodes[i]);
    for (int i = 0; i < net->output_count; i++)
        oh_wire_string(w->out, NET_OUTPUT, oh_graph_name(w->graph, net->outputs[i]));
    oh_wire_close(w->out, opened);
}

static void write_arg(writer *w, uint32_t number, const oh_arg *arg, int blob) {
    oh_text *out = w->out;
    const size_t opened = oh_wire_open(out, number);
    oh_wire_string(out, 1, arg->name);
    if (arg->type == OH_ARG_FLOAT) oh_wire_float(out, 2, arg->f);
    if (arg->type == OH_ARG_INT) oh_wire_int(out, 3, arg->i);
    if (arg->type == OH_ARG_STRING) oh_wire_bytes(out, 4, arg->s, (size_t)arg->count);
    for (int i = 0; i < arg->count; i++) {
        if (arg->type == OH_ARG_FLOATS) oh_wire_float(out, 5, arg->floats[i]);
        if (arg->type == OH_ARG_INTS) oh_wire_int(out, 6, arg->ints[i]);
        if (arg->type == OH_ARG_STRINGS) oh_wire_string(out, 7, arg->strings[i]);
    }
    if (arg->type == OH_ARG_NET) write_subnet(w, arg->net);
    if (arg->type == OH_ARG_TENSOR) write_tensor(w, arg->tensor, blob);
    oh_wire_close(out, opened);
}

/* Weights, and what may hold a path. */
static bool is_private(const writer *w, const oh_node *node, const oh_arg *arg, int blob) {
    oh_constant values;
    if (oh_equal(arg->name, "values") && oh_node_constant(node, "values", &values))
        return arg->type == OH_ARG_TENSOR || !keeps_values(w, &values, blob);
    if (oh_equal(arg->name, "pickled_builder")) return true;
    if (oh_equal(arg->name, "equation")) return false;
    const char *text = arg->type == OH_ARG_STRING ? arg->s : "";
    if (arg->type == OH_ARG_STRINGS && arg->count && !oh_starts_with(arg->name, "ophunt_"))
        text = arg->strings[0];
    return strpbrk(text, "/\\") != NULL;
}

static void write_names(writer *w, uint32_t number, const char *name, const int *blobs, int count) {
    if (!count) return;
    const size_t opened = oh_wire_open(w->out, number);
    oh_wire_string(w->out, 1, name);
    for (int i = 0; i < count; i++) oh_wire_string(w->out, 7, oh_graph_name(w->graph, blobs[i]));
    oh_wire_close(w->out, opened);
}

static void write_node(writer *w, const oh_node *node) {
    oh_text *out = w->out;
    const size_t opened = oh_wire_open(out, NET_OP);
    const int blob = node->output_count ? node->outputs[0] : OH_NO_BLOB;
    for (int i = 0; i < node->input_count; i++)
        oh_wire_string(out, 1, oh_graph_name(w->graph, node->inputs[i]));
    for (int i = 0; i < node->output_count; i++)
        oh_wire_string(out, 2, oh_graph_name(w->graph, node->outputs[i]));
    if (*node->name) oh_wire_string(out, 3, node->name);
    oh_wire_string(out, 4, node->type);
    for (int i = 0; i < node->arg_count; i++)
        if (!is_private(w, node, &node->args[i], blob)) write_arg(w, OP_ARG, &node->args[i], blob);
    if (node->flags & ~OH_NODE_BACKWARD)
        write_arg(w, OP_ARG, &(oh_arg){"ophunt_flags", OH_ARG_INT, .i = node->flags}, blob);
    write_names(w, OP_ARG, "ophunt_holds", node->holds, node->hold_count);
    const size_t device = oh_wire_open(out, 6);
    oh_wire_int(out, 1, node->gpu != OH_HOST);
    if (node->gpu > 0) oh_wire_int(out, 2, node->gpu);
    oh_wire_close(out, device);
    if (*node->engine) oh_wire_string(out, 7, node->engine);
    if (node->flags & OH_NODE_BACKWARD) oh_wire_int(out, 9, true);
    if (node->opset != OH_CAFFE2_OPSET) {
        oh_wire_string(out, 11, "ai.onnx");
        oh_wire_int(out, 12, node->opset);
    }
    oh_wire_close(out, opened);
}

/* As a fill, so that Caffe2 itself can run the net. */
static void write_feed(writer *w, const oh_feed *feed) {
    const oh_constant *value = &feed->value;
    const char *names[OH_MAX_RANK];
    bool named = false;
    for (int i = 0; i < value->shape.rank; i++) {
        names[i] = feed->dim_names[i] ? feed->dim_names[i] : "";
        named |= *names[i] != 0;
    }
    const int64_t facts[] = {oh_dtype_to_onnx(value->dtype), feed->is_weight, feed->classes};
    oh_arg args[5] = {{"shape", OH_ARG_INTS, value->shape.rank, .ints = value->shape.dim},
                      {"ophunt_feed", OH_ARG_INTS, OH_COUNT(facts), .ints = facts}};
    int blob = feed->blob, count = 2;
    if (value->dtype != OH_F32)
        args[count++] = (oh_arg){"dtype", OH_ARG_INT, .i = oh_dtype_to_caffe2(value->dtype)};
    if (named)
        args[count++] =
            (oh_arg){"ophunt_dims", OH_ARG_STRINGS, value->shape.rank, .strings = names};
    if (feed->is_weight && oh_constant_has_values(value) && keeps_values(w, value, blob))
        args[count++] = (oh_arg){"ophunt_values", OH_ARG_TENSOR, .tensor = value};
    write_node(w, &(oh_node){.type = value->dtype == OH_F32 ? "GaussianFill" : "ConstantFill",
                             .name = "",
                             .engine = "",
                             .gpu = feed->gpu,
                             .outputs = &blob,
                             .output_count = 1,
                             .args = args,
                             .arg_count = count});
}

/* A float is a weight unless all its readers use it to work out a shape, or as a plain number. */
static oh_status mark_learnt(oh_node *node, void *context) {
    static const char readers_of_numbers[] =
        "Resize Upsample Reshape Range Cast Clip Concat Slice Pad Dropout Pow Tile Expand Gather "
        "Unsqueeze Squeeze ConstantOfShape Mul Div Add Sub Where Equal Less Greater Mod Split TopK "
        "ReduceMean ReduceSum ReduceMax ReduceMin ReduceL2 CumSum Trilu OneHot Sqrt Identity If "
        "ResizeGradient CastLike ResizeNearest UpsampleBilinear ConstantFill Max Min Neg Floor "
        "Ceil";
    writer *w = context;
    const bool by_name = oh_has_word(readers_of_numbers, node->type);
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == OH_NO_BLOB) continue;
        const char *name = oh_graph_name(w->graph, node->inputs[i]);
        w->learnt[node->inputs[i]] |= !by_name || strstr(name, "weight") || strstr(name, "bias") ||
                                      oh_ends_with(name, "_w") || oh_ends_with(name, "_b");
    }
    return OH_OK;
}

static void write_extras(writer *w, const oh_net_extras *extras) {
    if (extras->options.count)
        write_arg(w, NET_ARG,
                  &(oh_arg){"ophunt_options", OH_ARG_STRINGS, extras->options.count,
                            .strings = extras->options.items},
                  OH_NO_BLOB);
    if (!extras->config || !extras->config->from_file) return;
    const size_t opened = oh_wire_open(w->out, NET_ARG);
    oh_wire_string(w->out, 1, "ophunt_config");
    for (int i = 0; i < extras->config->entries.count; i++) {
        const oh_config_entry *entry = &extras->config->entries.items[i];
        const size_t item = oh_wire_open(w->out, 7);
        oh_text_printf(w->out, "%s=%s", entry->key, entry->value);
        oh_wire_close(w->out, item);
    }
    oh_wire_close(w->out, opened);
}

void oh_netdef_write(const oh_graph *graph, const oh_net_extras *extras, bool as_text,
                     oh_text *out) {
    oh_text wire = {0};
    writer w = {graph, oh_alloc((size_t)graph->blobs.count + 1, sizeof(bool)),
                as_text ? &wire : out};
    oh_nodes_visit(graph->nodes.items, graph->nodes.count, mark_learnt, &w);
    oh_wire_string(w.out, 1, oh_path_name(graph->name));
    for (int i = 0; i < graph->init.count; i++) write_node(&w, graph->init.items[i]);
    for (int i = 0; i < graph->feeds.count; i++) write_feed(&w, &graph->feeds.items[i]);
    for (int i = 0; i < graph->nodes.count; i++) write_node(&w, graph->nodes.items[i]);
    if (graph->init.count)
        write_arg(&w, NET_ARG, &(oh_arg){"ophunt_init_ops", OH_ARG_INT, .i = graph->init.count},
                  -1);
    if (graph->opset != OH_CAFFE2_OPSET)
        write_arg(&w, NET_ARG, &(oh_arg){"ophunt_opset", OH_ARG_INT, .i = graph->opset}, -1);
    oh_blob_ids frozen = {0};
    for (int blob = 0; blob < graph->blobs.count; blob++)
        if (graph->blobs.items[blob].frozen) *OH_PUSH(frozen) = blob;
    write_names(&w, NET_ARG, "ophunt_frozen", frozen.items, frozen.count);
    if (extras) write_extras(&w, extras);
    for (int i = 0; i < graph->outputs.count; i++)
        oh_wire_string(w.out, NET_OUTPUT, oh_graph_name(graph, graph->outputs.items[i]));
    if (as_text) oh_text_proto_print(&caffe2__net_def__descriptor, &wire, out);
    oh_text_free(&wire);
    free(frozen.items);
    free(w.learnt);
}
