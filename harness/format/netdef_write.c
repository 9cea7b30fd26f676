/* Builds the messages of a NetDef, and lets protobuf-c pack them. Each starts as a copy of the one
 * that it was read from, so what the graph has no member for is written as it was. */
#include <stdlib.h>

#include "harness/format/formats.h"
#include "harness/format/netdef.h"
#include "harness/format/text_proto.h"
#include "harness/graph/args.h"

enum { MOST_OWN_ARGS = 8 }; /* that one node or net gets besides its own */

typedef struct {
    const oh_graph *graph;
    bool names_gpus; /* else no option names one, which stands for GPU 0 */
    int *positions;  /* by node id: where it was written, from 1 */
    oh_arena arena;
    oh_status status;
    oh_error *err;
} writer;

#define NEW(w, count, type) ((type *)oh_arena_alloc(&(w)->arena, (size_t)(count), sizeof(type)))

static ProtobufCBinaryData binary(const void *bytes, size_t length) {
    return (ProtobufCBinaryData){.len = length, .data = (uint8_t *)bytes};
}

static char **names_of(writer *w, const int *blobs, int count) {
    char **names = NEW(w, count, char *);
    for (int i = 0; i < count; i++) names[i] = (char *)oh_graph_name(w->graph, blobs[i]);
    return names;
}

static Caffe2__TensorProto *tensor_message(writer *w, const oh_constant *tensor) {
    Caffe2__TensorProto *proto = NEW(w, 1, Caffe2__TensorProto);
    caffe2__tensor_proto__init(proto);
    proto->dims = oh_arena_copy(&w->arena, tensor->shape.dim, sizeof tensor->shape.dim);
    proto->n_dims = (size_t)tensor->shape.rank;
    proto->has_data_type = true;
    proto->data_type = (Caffe2__TensorProto__DataType)oh_dtype_to_caffe2(tensor->dtype);
    if (!oh_constant_has_values(tensor) || w->status != OH_OK) return proto;
    proto->has_raw_data = true;
    const int64_t count = oh_shape_count(&tensor->shape);
    const int64_t bytes = oh_dtype_size(tensor->dtype, count);
    if (tensor->format == OH_STORED_RAW && !tensor->tagged) {
        proto->raw_data = binary(tensor->bytes, (size_t)tensor->length);
    } else if (tensor->format == OH_STORED_EXTERNAL ? bytes > INT32_MAX : count > tensor->length) {
        w->status = oh_fail(w->err, OH_INVALID, "a NetDef cannot hold the values of a %s tensor",
                            oh_shape_text(&tensor->shape).text);
    } else {
        proto->raw_data = binary(NEW(w, bytes, char), (size_t)bytes);
        w->status = oh_constant_read(tensor, proto->raw_data.data, w->err);
    }
    return proto;
}

static Caffe2__OperatorDef *operator_message(writer *w, const oh_node *node, int inherited_gpu);

static Caffe2__NetDef *net_like(writer *w, const Caffe2__NetDef *original, int room) {
    Caffe2__NetDef *net = NEW(w, 1, Caffe2__NetDef);
    caffe2__net_def__init(net);
    if (original) *net = *original;
    net->op = NEW(w, room, Caffe2__OperatorDef *);
    net->n_op = 0;
    return net;
}

static Caffe2__NetDef *subnet_message(writer *w, const oh_arg *arg, int gpu) {
    const Caffe2__Argument *original = arg->original;
    const oh_subnet *subnet = arg->net;
    Caffe2__NetDef *net = net_like(w, original ? original->n : NULL, subnet->count);
    for (int i = 0; i < subnet->count; i++)
        net->op[net->n_op++] = operator_message(w, subnet->nodes[i], gpu);
    if (!subnet->output_count) return net;
    net->external_output = names_of(w, subnet->outputs, subnet->output_count);
    net->n_external_output = (size_t)subnet->output_count;
    return net;
}

static void set_value(writer *w, const oh_arg *arg, Caffe2__Argument *proto) {
    const size_t count = (size_t)arg->count;
    switch (arg->type) {
    case OH_ARG_INT: proto->has_i = true, proto->i = arg->i; break;
    case OH_ARG_FLOAT: proto->has_f = true, proto->f = arg->f; break;
    case OH_ARG_STRING: proto->has_s = true, proto->s = binary(arg->s, count); break;
    case OH_ARG_INTS: proto->n_ints = count, proto->ints = (int64_t *)arg->ints; break;
    case OH_ARG_FLOATS: proto->n_floats = count, proto->floats = (float *)arg->floats; break;
    case OH_ARG_STRINGS:
        proto->n_strings = count, proto->strings = NEW(w, count, ProtobufCBinaryData);
        for (size_t i = 0; i < count; i++)
            proto->strings[i] = binary(arg->strings[i], strlen(arg->strings[i]));
        break;
    case OH_ARG_TENSOR: proto->t = tensor_message(w, arg->tensor); break;
    case OH_ARG_NET: break;
    }
}

static Caffe2__Argument *argument_message(writer *w, oh_arg arg, int gpu) {
    Caffe2__Argument *proto = NEW(w, 1, Caffe2__Argument);
    if (arg.original) {
        *proto = *(const Caffe2__Argument *)arg.original;
    } else {
        caffe2__argument__init(proto);
        proto->name = (char *)arg.name;
        set_value(w, &arg, proto);
    }
    if (arg.type == OH_ARG_NET) proto->n = subnet_message(w, &arg, gpu);
    return proto;
}

static Caffe2__Argument *int_argument(writer *w, const char *name, int64_t value) {
    return argument_message(w, (oh_arg){.name = name, .type = OH_ARG_INT, .i = value}, OH_HOST);
}

static oh_arg strings_arg(const char *name, const void *strings, int count) {
    return (oh_arg){.name = name, .type = OH_ARG_STRINGS, .count = count, .strings = strings};
}

static Caffe2__Argument *strings_argument(writer *w, const char *name, const void *strings,
                                          int count) {
    return argument_message(w, strings_arg(name, strings, count), OH_HOST);
}

/* Where the reader will put what has this option. */
static int place_of(const writer *w, const Caffe2__DeviceOption *option, int inherited_gpu) {
    if (!option) return inherited_gpu;
    if (oh_netdef_names_gpu(option)) return option->device_id;
    return w->names_gpus ? OH_HOST : 0;
}

static void set_place(writer *w, const oh_node *node, int inherited_gpu, Caffe2__OperatorDef *op) {
    const bool may_stay = node->original || !w->names_gpus;
    if (may_stay && place_of(w, op->device_option, inherited_gpu) == node->gpu) return;
    Caffe2__DeviceOption *option = NEW(w, 1, Caffe2__DeviceOption);
    caffe2__device_option__init(option);
    if (op->device_option) *option = *op->device_option;
    option->has_device_type = true;
    if (node->gpu == OH_HOST || !oh_netdef_names_gpu(option))
        option->device_type = node->gpu == OH_HOST ? OH_DEVICE_CPU : OH_DEVICE_CUDA;
    option->has_device_id = node->gpu > 0;
    option->device_id = (int)oh_max(node->gpu, 0);
    op->device_option = option;
}

/* The phase of an operator that was read stays as the file had it: oh_assign_roles finds the rest
 * again. */
static unsigned flags_to_write(const oh_node *node) {
    const Caffe2__OperatorDef *original = node->original;
    if (!original) return node->flags;
    const unsigned phase = OH_NODE_BACKWARD | OH_NODE_UPDATE;
    unsigned flags = (node->flags & ~phase) | (original->is_gradient_op ? OH_NODE_BACKWARD : 0);
    for (size_t i = 0; i < original->n_arg; i++)
        if (original->arg[i]->name && oh_equal(original->arg[i]->name, "ophunt_flags"))
            flags |= (unsigned)original->arg[i]->i & phase;
    return flags;
}

static void set_arguments(writer *w, const oh_node *node, Caffe2__OperatorDef *op) {
    op->arg = NEW(w, node->arg_count + MOST_OWN_ARGS, Caffe2__Argument *);
    op->n_arg = 0;
    for (int i = 0; i < node->arg_count; i++)
        op->arg[op->n_arg++] = argument_message(w, node->args[i], node->gpu);
    const unsigned flags = flags_to_write(node);
    if (flags & OH_NODE_BACKWARD) op->has_is_gradient_op = op->is_gradient_op = true;
    if (flags & ~OH_NODE_BACKWARD) op->arg[op->n_arg++] = int_argument(w, "ophunt_flags", flags);
    if (node->hold_count)
        op->arg[op->n_arg++] = strings_argument(
            w, "ophunt_holds", names_of(w, node->holds, node->hold_count), node->hold_count);
    if (node->shape_only)
        op->arg[op->n_arg++] = int_argument(w, "ophunt_shape_only", node->shape_only);
    const int forward = node->forward ? w->positions[node->forward->id] : 0;
    if (forward) op->arg[op->n_arg++] = int_argument(w, "ophunt_forward", forward - 1);
}

static Caffe2__OperatorDef *operator_message(writer *w, const oh_node *node, int inherited_gpu) {
    Caffe2__OperatorDef *op = NEW(w, 1, Caffe2__OperatorDef);
    caffe2__operator_def__init(op);
    if (node->original) *op = *(const Caffe2__OperatorDef *)node->original;
    op->type = (char *)node->type;
    op->input = names_of(w, node->inputs, node->input_count);
    op->n_input = (size_t)node->input_count;
    op->output = names_of(w, node->outputs, node->output_count);
    op->n_output = (size_t)node->output_count;
    op->control_input = names_of(w, node->controls, node->control_count);
    op->n_control_input = (size_t)node->control_count;
    if (*node->name || op->name) op->name = (char *)node->name;
    if (*node->engine || op->engine) op->engine = (char *)node->engine;
    if (node->opset != OH_CAFFE2_OPSET) {
        op->domain = (char *)"ai.onnx";
        op->has_op_version = true;
        op->op_version = node->opset;
    }
    set_arguments(w, node, op);
    set_place(w, node, inherited_gpu, op);
    return op;
}

/* As a fill, so that Caffe2 itself can run the net. */
static oh_node fill_for(writer *w, const oh_feed *feed) {
    const oh_constant *value = &feed->value;
    const int rank = value->shape.rank;
    const char **names = NEW(w, rank, const char *);
    bool named = false;
    for (int i = 0; i < rank; i++) {
        names[i] = feed->dim_names[i] ? feed->dim_names[i] : "";
        named |= *names[i] != 0;
    }
    const int64_t facts[] = {oh_dtype_to_onnx(value->dtype), feed->is_weight, feed->classes};
    oh_arg *args = NEW(w, MOST_OWN_ARGS, oh_arg), *next = args;
    *next++ =
        (oh_arg){.name = "shape", .type = OH_ARG_INTS, .count = rank, .ints = value->shape.dim};
    *next++ = (oh_arg){.name = "ophunt_feed",
                       .type = OH_ARG_INTS,
                       .count = OH_COUNT(facts),
                       .ints = oh_arena_copy(&w->arena, facts, sizeof facts)};
    if (value->dtype != OH_F32)
        *next++ =
            (oh_arg){.name = "dtype", .type = OH_ARG_INT, .i = oh_dtype_to_caffe2(value->dtype)};
    if (named) *next++ = strings_arg("ophunt_dims", names, rank);
    if (oh_constant_has_values(value))
        *next++ = (oh_arg){.name = "ophunt_values", .type = OH_ARG_TENSOR, .tensor = value};
    return (oh_node){.type = value->dtype == OH_F32 ? "GaussianFill" : "ConstantFill",
                     .name = "",
                     .engine = "",
                     .gpu = feed->gpu,
                     .outputs = (int *)&feed->blob,
                     .output_count = 1,
                     .args = args,
                     .arg_count = (int)(next - args)};
}

static void add_operator(writer *w, const oh_node *node, Caffe2__NetDef *net) {
    const int inherited_gpu = place_of(w, net->device_option, w->names_gpus ? OH_HOST : 0);
    net->op[net->n_op++] = operator_message(w, node, inherited_gpu);
}

static void add_list(writer *w, const oh_nodes *list, Caffe2__NetDef *net) {
    for (int i = 0; i < list->count; i++) {
        add_operator(w, list->items[i], net);
        w->positions[list->items[i]->id] = (int)net->n_op;
    }
}

static bool needs_named_gpus(const oh_nodes *list) {
    for (int i = 0; i < list->count; i++) {
        const Caffe2__OperatorDef *original = list->items[i]->original;
        if (list->items[i]->gpu != 0 || (original && oh_netdef_names_gpu(original->device_option)))
            return true;
    }
    return false;
}

/* A file that named no GPU stays so if it can, for Caffe2 runs it on the CPU. */
static bool names_gpus(const oh_graph *graph) {
    const Caffe2__NetDef *original = graph->original;
    bool named = !original || oh_netdef_names_gpu(original->device_option);
    for (int i = 0; i < graph->feeds.count; i++) named |= graph->feeds.items[i].gpu != 0;
    return named || needs_named_gpus(&graph->init) || needs_named_gpus(&graph->nodes);
}

/* Appends to a NetDef's list of names those of `blobs` that it lacks. */
static void complete_names(writer *w, const oh_blob_ids *blobs, char ***names, size_t *count) {
    bool *listed = NEW(w, w->graph->blobs.count, bool);
    char **all = NEW(w, *count + blobs->count, char *);
    for (size_t i = 0; i < *count; i++) {
        const int blob = oh_graph_find(w->graph, all[i] = (*names)[i]);
        if (blob != OH_NO_BLOB) listed[blob] = true;
    }
    for (int i = 0; i < blobs->count; i++)
        if (!listed[blobs->items[i]])
            all[(*count)++] = (char *)oh_graph_name(w->graph, blobs->items[i]);
    *names = all;
}

static void add_blob_facts(writer *w, Caffe2__NetDef *net) {
    const char **frozen = NEW(w, w->graph->blobs.count, const char *);
    const char **seeds = NEW(w, w->graph->blobs.count, const char *);
    int frozen_count = 0, seed_count = 0;
    for (int i = 0; i < w->graph->blobs.count; i++) {
        const oh_blob *blob = &w->graph->blobs.items[i];
        if (blob->frozen) frozen[frozen_count++] = blob->name;
        if (blob->seed)
            seeds[seed_count++] = oh_arena_printf(&w->arena, "%d %s", blob->seed - 1, blob->name);
    }
    if (frozen_count)
        net->arg[net->n_arg++] = strings_argument(w, "ophunt_frozen", frozen, frozen_count);
    if (seed_count) net->arg[net->n_arg++] = strings_argument(w, "ophunt_seeds", seeds, seed_count);
}

static void add_extras(writer *w, const oh_net_extras *extras, Caffe2__NetDef *net) {
    if (extras->options.count)
        net->arg[net->n_arg++] =
            strings_argument(w, "ophunt_options", extras->options.items, extras->options.count);
    if (extras->outline_of_init) {
        const oh_arg outline = {.name = "ophunt_init",
                                .type = OH_ARG_STRING,
                                .count = (int)extras->outline_of_init->length,
                                .s = oh_text_string(extras->outline_of_init)};
        net->arg[net->n_arg++] = argument_message(w, outline, OH_HOST);
    }
    const oh_config *config = extras->config;
    if (!config || !config->from_file) return;
    const char **items = NEW(w, config->entries.count, const char *);
    for (int i = 0; i < config->entries.count; i++)
        items[i] = oh_arena_printf(&w->arena, "%s=%s", config->entries.items[i].key,
                                   config->entries.items[i].value);
    net->arg[net->n_arg++] = strings_argument(w, "ophunt_config", items, config->entries.count);
}

static void set_net_arguments(writer *w, const oh_net_extras *extras, Caffe2__NetDef *net) {
    const oh_graph *graph = w->graph;
    Caffe2__Argument **read = net->arg;
    const size_t count = net->n_arg;
    net->arg = NEW(w, count + MOST_OWN_ARGS, Caffe2__Argument *);
    net->n_arg = 0;
    for (size_t i = 0; i < count; i++)
        if (!read[i]->name || !oh_starts_with(read[i]->name, OH_OWN_PREFIX))
            net->arg[net->n_arg++] = read[i];
    if (graph->init.count)
        net->arg[net->n_arg++] = int_argument(w, "ophunt_init_ops", graph->init.count);
    if (graph->opset != OH_CAFFE2_OPSET)
        net->arg[net->n_arg++] = int_argument(w, "ophunt_opset", graph->opset);
    add_blob_facts(w, net);
    if (extras) add_extras(w, extras, net);
}

static Caffe2__NetDef *net_message(writer *w, const oh_net_extras *extras) {
    const oh_graph *graph = w->graph;
    Caffe2__NetDef *net =
        net_like(w, graph->original, graph->init.count + graph->feeds.count + graph->nodes.count);
    if (*graph->name || net->name || !graph->original) net->name = (char *)graph->name;
    add_list(w, &graph->init, net);
    for (int i = 0; i < graph->feeds.count; i++) {
        const oh_node fill = fill_for(w, &graph->feeds.items[i]);
        add_operator(w, &fill, net);
    }
    add_list(w, &graph->nodes, net);
    set_net_arguments(w, extras, net);
    complete_names(w, &graph->outputs, &net->external_output, &net->n_external_output);
    return net;
}

typedef struct {
    ProtobufCBuffer base;
    oh_text *text;
} text_buffer;

static void append(ProtobufCBuffer *buffer, size_t length, const uint8_t *bytes) {
    oh_text_add(((text_buffer *)buffer)->text, bytes, length);
}

oh_status oh_netdef_write(const oh_graph *graph, const oh_net_extras *extras, bool as_text,
                          oh_text *out, oh_error *err) {
    writer w = {.graph = graph, .names_gpus = names_gpus(graph), .err = err};
    w.positions = NEW(&w, graph->node_count, int);
    const Caffe2__NetDef *net = net_message(&w, extras);
    if (w.status == OH_OK && caffe2__net_def__get_packed_size(net) > INT32_MAX)
        w.status =
            oh_fail(err, OH_INVALID, "a NetDef may have at most 2 GiB; leave out the weights");
    oh_text wire = {0};
    text_buffer buffer = {{append}, as_text ? &wire : out};
    if (w.status == OH_OK) caffe2__net_def__pack_to_buffer(net, &buffer.base);
    if (w.status == OH_OK && as_text) oh_text_proto_print(&caffe2__net_def__descriptor, &wire, out);
    oh_text_free(&wire);
    oh_arena_free(&w.arena);
    return w.status;
}
