#include <stdlib.h>

#include "caffe2.pb-c.h"
#include "harness/format/formats.h"
#include "harness/format/import.h"
#include "harness/format/netdef.h"
#include "harness/format/prepass.h"
#include "harness/format/text_proto.h"
#include "harness/graph/recurrence.h"

enum { ARGUMENT_S = 4, ARGUMENT_FLOATS = 5, ARGUMENT_INTS = 6 };
enum { TENSOR_VARINTS = 1 << 4 | 1 << 10 };

typedef struct {
    oh_import im;
    int default_gpu; /* for a file that names no GPU; else OH_HOST */
    oh_nodes read;   /* the file's own operators so far, which ophunt_forward counts */
    bool keeps_originals;
} reader;

static oh_status read_tensor(oh_import *im, const Caffe2__TensorProto *proto, oh_constant *tensor) {
    *tensor = (oh_constant){oh_dtype_from_caffe2(proto->data_type)};
    if (tensor->dtype == OH_UNSET)
        return oh_fail(im->err, OH_INVALID, "tensors of type %d are not supported",
                       (int)proto->data_type);
    OH_TRY(oh_import_shape(im, proto->dims, proto->n_dims, &tensor->shape));
    return oh_import_values(im, proto->stored, proto->n_stored, TENSOR_VARINTS, tensor);
}

static oh_status read_long_list(oh_import *im, const Caffe2__Argument *proto, oh_constant *tensor) {
    const Ophunt__Stored *stored = proto->stored[0];
    *tensor = (oh_constant){stored->field == ARGUMENT_S        ? OH_U8
                            : stored->field == ARGUMENT_FLOATS ? OH_F32
                                                               : OH_I64,
                            OH_SHAPE(stored->count)};
    return oh_import_values(im, proto->stored, proto->n_stored, 1 << ARGUMENT_INTS, tensor);
}

static oh_status read_operator(reader *r, const Caffe2__OperatorDef *proto, int gpu,
                               oh_node **made);

static oh_status read_subnet(reader *r, const Caffe2__NetDef *proto, int gpu, oh_subnet *net) {
    oh_graph *graph = r->im.graph;
    net->nodes = oh_arena_alloc(&graph->arena, proto->n_op, sizeof *net->nodes);
    for (; net->count < (int)proto->n_op; net->count++)
        OH_TRY(read_operator(r, proto->op[net->count], gpu, &net->nodes[net->count]));
    if (graph->opset == OH_CAFFE2_OPSET) return OH_OK;
    net->outputs = oh_arena_alloc(&graph->arena, proto->n_external_output, sizeof(int));
    for (size_t i = 0; i < proto->n_external_output; i++)
        net->outputs[net->output_count++] = oh_graph_blob(graph, proto->external_output[i]);
    return OH_OK;
}

static oh_status read_argument(reader *r, const Caffe2__Argument *proto, int gpu, oh_arg *arg) {
    oh_arena *arena = &r->im.graph->arena;
    *arg = oh_import_plain_arg(&r->im, proto->name, OH_PLAIN_VALUE(proto));
    if (r->keeps_originals) arg->original = proto;
    if (proto->n) {
        oh_subnet *net = oh_arena_alloc(arena, 1, sizeof *net);
        arg->type = OH_ARG_NET;
        arg->net = net;
        return read_subnet(r, proto->n, gpu, net);
    }
    if (!proto->t && !proto->n_stored) return OH_OK;
    oh_constant *tensor = oh_arena_alloc(arena, 1, sizeof *tensor);
    arg->type = OH_ARG_TENSOR;
    arg->tensor = tensor;
    return proto->t ? read_tensor(&r->im, proto->t, tensor) : read_long_list(&r->im, proto, tensor);
}

static oh_status read_place(reader *r, const Caffe2__DeviceOption *option, int *gpu) {
    if (!option) return OH_OK;
    *gpu = oh_netdef_names_gpu(option) ? option->device_id : r->default_gpu;
    if (!oh_netdef_names_gpu(option) || (*gpu >= 0 && *gpu < OH_MAX_GPUS)) return OH_OK;
    return oh_fail(r->im.err, OH_INVALID, "it is on GPU %d, but GPUs count from 0 to %d", *gpu,
                   OH_MAX_GPUS - 1);
}

static bool read_opset(int64_t version, int *opset) {
    if (version < 1 || version > INT16_MAX) return false;
    *opset = (int)version;
    return true;
}

static int *read_blobs(reader *r, const char *const *names, int count) {
    int *blobs = count ? oh_arena_alloc(&r->im.graph->arena, (size_t)count, sizeof *blobs) : NULL;
    for (int i = 0; i < count; i++) blobs[i] = oh_graph_blob(r->im.graph, names[i]);
    return blobs;
}

static bool is_arg(const oh_arg *arg, const char *name, oh_arg_type type) {
    return arg->type == type && oh_equal(arg->name, name);
}

/* Takes the arguments that netdef_write.c adds for a node's own members. */
static bool take_member(reader *r, oh_node *node, const oh_arg *arg) {
    if (!oh_starts_with(arg->name, OH_OWN_PREFIX)) return false;
    if (is_arg(arg, "ophunt_flags", OH_ARG_INT)) {
        node->flags |= (unsigned)arg->i;
    } else if (is_arg(arg, "ophunt_shape_only", OH_ARG_INT)) {
        node->shape_only = (uint32_t)arg->i;
    } else if (is_arg(arg, "ophunt_forward", OH_ARG_INT) && arg->i >= 0 && arg->i < r->read.count) {
        node->forward = r->read.items[arg->i];
    } else if (is_arg(arg, "ophunt_holds", OH_ARG_STRINGS)) {
        node->holds = read_blobs(r, arg->strings, arg->count);
        node->hold_count = arg->count;
    } else {
        return false;
    }
    return true;
}

static oh_status read_operator(reader *r, const Caffe2__OperatorDef *proto, int gpu,
                               oh_node **made) {
    OH_TRY(oh_import_node(&r->im, proto->type, proto->input, proto->n_input, proto->output,
                          proto->n_output, proto->n_arg, made));
    oh_node *node = *made;
    if (r->keeps_originals) node->original = proto;
    node->name = oh_import_string(&r->im, proto->name);
    node->engine = oh_import_string(&r->im, proto->engine);
    node->control_count = (int)proto->n_control_input;
    node->controls = read_blobs(r, (const char *const *)proto->control_input, node->control_count);
    node->flags = proto->is_gradient_op ? OH_NODE_BACKWARD : 0;
    node->opset = OH_CAFFE2_OPSET;
    if (proto->domain && oh_equal(proto->domain, "ai.onnx"))
        read_opset(proto->op_version, &node->opset);
    node->gpu = gpu;
    OH_TRY(read_place(r, proto->device_option, &node->gpu));
    for (size_t i = 0; i < proto->n_arg; i++) {
        oh_arg *arg = &node->args[node->arg_count];
        OH_TRY(read_argument(r, proto->arg[i], node->gpu, arg));
        node->arg_count += !take_member(r, node, arg);
    }
    oh_declare_recurrence(r->im.graph, node);
    return OH_OK;
}

/* A fill that netdef_write.c made of a feed. */
static oh_status restore_feed(reader *r, const oh_node *fill) {
    oh_graph *graph = r->im.graph;
    const int64_t *facts, *dims;
    const int rank = oh_node_ints(fill, "shape", &dims);
    if (oh_node_ints(fill, "ophunt_feed", &facts) < 3 || rank > OH_MAX_RANK ||
        fill->output_count != 1 || fill->outputs[0] == OH_NO_BLOB || facts[2] < 0)
        return oh_fail(r->im.err, OH_INVALID, "its ophunt_feed is damaged");
    oh_feed *feed = oh_graph_add_feed(graph, fill->outputs[0]);
    const oh_arg *values = oh_node_arg(fill, "ophunt_values");
    const oh_arg *names = oh_node_arg(fill, "ophunt_dims");
    if (values && values->type == OH_ARG_TENSOR) feed->value = *values->tensor;
    feed->value.dtype = oh_dtype_from_onnx(facts[0]);
    feed->value.shape.rank = (int)oh_max(rank, 0);
    for (int axis = 0; axis < rank; axis++) {
        feed->value.shape.dim[axis] = oh_max(dims[axis], -1);
        if (names && names->type == OH_ARG_STRINGS && axis < names->count && *names->strings[axis])
            feed->dim_names[axis] = names->strings[axis];
    }
    feed->is_weight = facts[1];
    feed->classes = facts[2];
    feed->gpu = fill->gpu;
    return OH_OK;
}

static void take_net_strings(oh_graph *graph, const oh_arg *arg, oh_net_extras *extras) {
    for (int i = 0; arg->type == OH_ARG_STRINGS && i < arg->count; i++) {
        const char *item = arg->strings[i], *equals = strchr(item, '=');
        if (oh_equal(arg->name, "ophunt_frozen") && *item) {
            const int blob = oh_graph_blob(graph, item);
            graph->blobs.items[blob].frozen = true;
        }
        if (extras && oh_equal(arg->name, "ophunt_options")) *OH_PUSH(extras->options) = item;
        if (extras && oh_equal(arg->name, "ophunt_config") && equals) {
            oh_config_set(extras->config, oh_arena_copy(&graph->arena, item, equals - item),
                          equals + 1);
            extras->config->from_file = true;
        }
    }
}

/* After the operators, so that a list of seeds changes no blob's id. */
static void take_seeds(oh_graph *graph, const oh_arg *arg) {
    for (int i = 0; i < arg->count; i++) {
        char *name;
        const long seed = strtol(arg->strings[i], &name, 10);
        const int blob = *name == ' ' ? oh_graph_blob(graph, name + 1) : OH_NO_BLOB;
        if (blob != OH_NO_BLOB && seed >= 0 && seed < INT32_MAX)
            graph->blobs.items[blob].seed = (int)seed + 1;
    }
}

static oh_status read_outline_of_init(reader *r, const oh_arg *arg, oh_net_extras *extras) {
    const bool in_file = arg->type == OH_ARG_TENSOR;
    if (!in_file && arg->type != OH_ARG_STRING) return OH_OK;
    const oh_file init = {.bytes = (uint8_t *)(in_file ? arg->tensor->bytes : (const void *)arg->s),
                          .length = (size_t)(in_file ? arg->tensor->length : arg->count)};
    if (oh_netdef_read(r->im.graph, &init, NULL, true, NULL, NULL, r->im.err) != OH_OK)
        return oh_wrap(r->im.err, OH_INVALID, "its ophunt_init");
    if (extras) extras->init_is_outline = true;
    return OH_OK;
}

static oh_status read_late_arguments(reader *r, const Caffe2__NetDef *net, oh_net_extras *extras) {
    for (size_t i = 0; i < net->n_arg; i++) {
        const char *name = net->arg[i]->name ? net->arg[i]->name : "";
        if (!oh_has_word("ophunt_seeds ophunt_init", name)) continue;
        oh_arg arg;
        OH_TRY(read_argument(r, net->arg[i], OH_HOST, &arg));
        if (is_arg(&arg, "ophunt_seeds", OH_ARG_STRINGS)) take_seeds(r->im.graph, &arg);
        if (oh_equal(name, "ophunt_init")) OH_TRY(read_outline_of_init(r, &arg, extras));
    }
    return OH_OK;
}

static oh_status read_net(reader *r, const Caffe2__NetDef *net, bool as_init,
                          oh_net_extras *extras) {
    oh_graph *graph = r->im.graph;
    bool any_gpu = oh_netdef_names_gpu(net->device_option);
    for (size_t i = 0; i < net->n_op; i++)
        any_gpu |= oh_netdef_names_gpu(net->op[i]->device_option);
    for (int i = 0; i < graph->nodes.count && r->default_gpu == OH_HOST; i++)
        r->default_gpu = graph->nodes.items[i]->gpu;
    r->default_gpu = any_gpu ? OH_HOST : (int)oh_max(r->default_gpu, 0);
    int gpu = r->default_gpu;
    OH_TRY(read_place(r, net->device_option, &gpu));

    int64_t init_count = as_init ? INT64_MAX : 0;
    for (size_t i = 0; i < net->n_arg && !as_init; i++) {
        const oh_arg arg =
            oh_import_plain_arg(&r->im, net->arg[i]->name, OH_PLAIN_VALUE(net->arg[i]));
        if (oh_equal(arg.name, "ophunt_init_ops") && arg.type == OH_ARG_INT) init_count = arg.i;
        if (oh_equal(arg.name, "ophunt_opset") && arg.type == OH_ARG_INT)
            read_opset(arg.i, &graph->opset);
        take_net_strings(graph, &arg, extras);
    }
    for (size_t i = 0; i < net->n_op; i++) {
        oh_node *node;
        oh_status status = read_operator(r, net->op[i], gpu, &node);
        if (status == OH_OK && oh_node_arg(node, "ophunt_feed"))
            status = restore_feed(r, node);
        else if (status == OH_OK && (int64_t)i < init_count)
            *OH_PUSH(graph->init) = node;
        else if (status == OH_OK)
            *OH_PUSH(graph->nodes) = node;
        if (status != OH_OK) return oh_wrap(r->im.err, status, "operator %zu", i);
        *OH_PUSH(r->read) = node;
    }
    if (as_init) return OH_OK;
    if (extras) extras->holds_init = init_count > 0;
    if (r->keeps_originals) graph->original = net;
    graph->name = oh_import_string(&r->im, net->name);
    for (size_t i = 0; i < net->n_external_output; i++) {
        const int blob = oh_graph_find(graph, net->external_output[i]);
        if (blob != OH_NO_BLOB) *OH_PUSH(graph->outputs) = blob;
    }
    if (extras)
        extras->is_parallel = net->type && *net->type && !oh_starts_with(net->type, "simple");
    if (extras && net->type && oh_equal(net->type, "simple_refcount"))
        *OH_PUSH(extras->options) = "--free-dead";
    return read_late_arguments(r, net, extras);
}

oh_status oh_netdef_encode(const oh_text *text, oh_file *binary, oh_notes *warnings,
                           oh_error *err) {
    oh_text wire = {0};
    const oh_status status = oh_text_proto_parse(&caffe2__net_def__descriptor, oh_text_string(text),
                                                 &wire, warnings, err);
    *binary = (oh_file){.bytes = (uint8_t *)wire.bytes, .length = wire.length};
    return status;
}

oh_status oh_netdef_read(oh_graph *graph, const oh_file *file, const oh_text *text, bool as_init,
                         oh_net_extras *extras, oh_notes *warnings, oh_error *err) {
    oh_file encoded;
    if (text) {
        const oh_status status = oh_netdef_encode(text, &encoded, warnings, err);
        *OH_PUSH(graph->files) = encoded;
        OH_TRY(status);
        file = &encoded;
    }
    if (as_init && extras && extras->init_is_outline) {
        graph->init.count = 0;
        extras->init_is_outline = false;
    }
    reader r = {.im = {.graph = graph, .file = file, .err = err},
                .default_gpu = OH_HOST,
                .keeps_originals = !extras || !extras->is_only_run};
    oh_arena passing = {0}, *arena = r.keeps_originals ? &graph->arena : &passing;
    Caffe2__NetDef *net;
    oh_status status = oh_proto_unpack(&caffe2__net_def__descriptor, file, arena, &net, err);
    if (status == OH_OK && !net->n_op && !as_init)
        status = oh_fail(err, OH_INVALID,
                         "it holds no operators; give a Caffe2 NetDef, an ONNX model or a config");
    if (status == OH_OK) status = read_net(&r, net, as_init, extras);
    if (status == OH_OK && r.keeps_originals) oh_proto_restore_values(&net->base, file, arena);
    free(r.read.items);
    oh_arena_free(&passing);
    return status;
}

oh_status oh_caffe2_tensors_read(oh_graph *graph, const oh_file *file, oh_named_tensors *tensors,
                                 oh_error *err) {
    oh_arena arena = {0};
    oh_import im = {.graph = graph, .file = file, .err = err};
    Caffe2__TensorProtos *list;
    oh_status status =
        oh_proto_unpack(&caffe2__tensor_protos__descriptor, file, &arena, &list, err);
    for (size_t i = 0; status == OH_OK && i < list->n_protos; i++) {
        oh_named_tensor *tensor = OH_PUSH(*tensors);
        tensor->name = oh_import_string(&im, list->protos[i]->name);
        status = read_tensor(&im, list->protos[i], &tensor->value);
    }
    oh_arena_free(&arena);
    return status;
}
